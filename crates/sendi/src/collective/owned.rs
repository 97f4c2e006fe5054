//! Collectives whose requests own their buffers, and are futures.

use std::pin::Pin;
use std::task::{Context, Poll};

use sendi_runtime::{self as runtime, Call, Pml, Task};

use super::op::Operation;
use super::plan::{self, target};
use crate::raw::collective::{Collective, Data, Root, start};
use crate::request::InFlight;
use crate::{Communicator, Owned, Result};

/// A collective in flight, which gives its buffers back when complete. Dropping it lets it finish by itself.
///
/// It advances while this rank waits for or tests anything. Several may be in flight on one communicator, if
/// every rank starts them in the same order.
///
/// ```
/// # let world = sendi::init()?;
/// let summing = world.iallreduce(vec![1; 100], sendi::op::Sum)?;
/// let meeting = world.ibarrier()?;
/// assert_eq!(summing.wait()?, [world.size(); 100]);
/// pollster::block_on(meeting)?;
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[must_use = "the result is lost when it is dropped"]
pub struct OwnedCollective<T>(Task<Result<T>>);

impl<T: Send> OwnedCollective<T> {
    /// Blocks until it is complete, and gives the buffers back.
    #[track_caller]
    pub fn wait(mut self) -> Result<T> {
        runtime::wait_until(Call::here("wait"), |_| self.0.take())?
    }
}

impl<T: Send> Future for OwnedCollective<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl<T: Send> InFlight for OwnedCollective<T> {
    fn is_complete(&self, _: &Pml) -> bool {
        self.0.is_done()
    }
}

/// # Nonblocking collectives
///
/// Each starts the collective of the same name without the `i`. It takes the buffers, and gives them back
/// through an [`OwnedCollective`]. Where it takes only one, the result replaces the data.
impl Communicator {
    /// Starts a [`barrier`](Self::barrier).
    pub fn ibarrier(&self) -> Result<OwnedCollective<()>> {
        self.launch(Collective::Barrier, ())
    }

    /// Starts a [`broadcast`](Self::broadcast).
    pub fn ibroadcast<B: Owned>(&self, data: B, root: usize) -> Result<OwnedCollective<B>> {
        self.launch_in_place(data, |data| Collective::Broadcast { data, root: Root::Rank(root) })
    }

    /// Starts a [`reduce`](Self::reduce). Away from the root, `data` comes back unchanged.
    pub fn ireduce<B: Owned>(
        &self,
        data: B,
        op: impl Operation<B::Element>,
        root: usize,
    ) -> Result<OwnedCollective<B>> {
        self.launch_in_place(data, |data| Collective::Reduce {
            from: data.clone(),
            into: data,
            op: op.into_op(),
            root: Root::Rank(root),
        })
    }

    /// Starts an [`allreduce`](Self::allreduce).
    pub fn iallreduce<B: Owned>(
        &self,
        data: B,
        op: impl Operation<B::Element>,
    ) -> Result<OwnedCollective<B>> {
        self.launch_in_place(data, |data| Collective::Allreduce {
            from: data.clone(),
            into: data,
            op: op.into_op(),
        })
    }

    /// Starts a [`scan`](Self::scan).
    pub fn iscan<B: Owned>(&self, data: B, op: impl Operation<B::Element>) -> Result<OwnedCollective<B>> {
        self.launch_in_place(data, |data| Collective::Scan {
            from: data.clone(),
            into: data,
            op: op.into_op(),
        })
    }

    /// Starts an [`exscan`](Self::exscan). On rank 0, `data` comes back unchanged.
    pub fn iexscan<B: Owned>(&self, data: B, op: impl Operation<B::Element>) -> Result<OwnedCollective<B>> {
        self.launch_in_place(data, |data| Collective::Exscan {
            from: data.clone(),
            into: data,
            op: op.into_op(),
        })
    }

    /// Starts a [`gather`](Self::gather).
    pub fn igather<B: Owned>(&self, from: B, mut into: B, root: usize) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe { self.plan_gather(&from[..], &mut into[..], None, Some(root))? };
        self.launch(plan, (from, into))
    }

    /// Starts a [`gatherv`](Self::gatherv).
    pub fn igatherv<B: Owned>(
        &self,
        from: B,
        mut into: B,
        counts: &[usize],
        root: usize,
    ) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe { self.plan_gather(&from[..], &mut into[..], Some(counts), Some(root))? };
        self.launch(plan, (from, into))
    }

    /// Starts a [`scatter`](Self::scatter).
    pub fn iscatter<B: Owned>(&self, from: B, mut into: B, root: usize) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe { self.plan_scatter(&from[..], None, &mut into[..], root)? };
        self.launch(plan, (from, into))
    }

    /// Starts a [`scatterv`](Self::scatterv).
    pub fn iscatterv<B: Owned>(
        &self,
        from: B,
        counts: &[usize],
        mut into: B,
        root: usize,
    ) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe { self.plan_scatter(&from[..], Some(counts), &mut into[..], root)? };
        self.launch(plan, (from, into))
    }

    /// Starts an [`allgather`](Self::allgather).
    pub fn iallgather<B: Owned>(&self, from: B, mut into: B) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe { self.plan_gather(&from[..], &mut into[..], None, None)? };
        self.launch(plan, (from, into))
    }

    /// Starts an [`allgatherv`](Self::allgatherv).
    pub fn iallgatherv<B: Owned>(
        &self,
        from: B,
        mut into: B,
        counts: &[usize],
    ) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe { self.plan_gather(&from[..], &mut into[..], Some(counts), None)? };
        self.launch(plan, (from, into))
    }

    /// Starts an [`alltoall`](Self::alltoall).
    pub fn ialltoall<B: Owned>(&self, from: B, mut into: B) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe { self.plan_alltoall((&from[..], None), (&mut into[..], None))? };
        self.launch(plan, (from, into))
    }

    /// Starts an [`alltoallv`](Self::alltoallv).
    pub fn ialltoallv<B: Owned>(
        &self,
        from: B,
        from_counts: &[usize],
        mut into: B,
        into_counts: &[usize],
    ) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe {
            self.plan_alltoall((&from[..], Some(from_counts)), (&mut into[..], Some(into_counts)))?
        };
        self.launch(plan, (from, into))
    }

    /// Starts a [`reduce_scatter`](Self::reduce_scatter).
    pub fn ireduce_scatter<B: Owned>(
        &self,
        from: B,
        mut into: B,
        op: impl Operation<B::Element>,
    ) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe { plan::reduce_scatter(&from[..], None, &mut into[..], op.into_op()) };
        self.launch(plan, (from, into))
    }

    /// Starts a [`reduce_scatterv`](Self::reduce_scatterv).
    pub fn ireduce_scatterv<B: Owned>(
        &self,
        from: B,
        counts: &[usize],
        mut into: B,
        op: impl Operation<B::Element>,
    ) -> Result<OwnedCollective<(B, B)>> {
        // SAFETY: see `launch`.
        let plan = unsafe { plan::reduce_scatter(&from[..], Some(counts), &mut into[..], op.into_op()) };
        self.launch(plan, (from, into))
    }

    fn launch_in_place<B: Owned>(
        &self,
        mut data: B,
        plan: impl FnOnce(Data) -> Collective,
    ) -> Result<OwnedCollective<B>> {
        // SAFETY: see `launch`.
        let plan = plan(unsafe { target(&mut data) });
        self.launch(plan, data)
    }

    /// The elements of owned buffers stay put when they move into the task, which keeps them to its end.
    fn launch<T: Send + 'static>(&self, plan: Collective, buffers: T) -> Result<OwnedCollective<T>> {
        start(self.raw(), plan, buffers).map(OwnedCollective)
    }
}
