//! Typed buffers as the untyped layer wants them, for the blocking and the owned forms alike.
//!
//! # Safety
//! Every function here asks that its buffers stay put, and are left alone, until the collective has ended.

use bytemuck::Pod;

use crate::data::element_size;
use crate::raw::collective::{Collective, Data, Op, Parts, Root};
use crate::{Communicator, Error, Result};

/// The elements in each rank's part of a buffer, if they may differ.
pub type Counts<'a> = Option<&'a [usize]>;

#[inline]
pub unsafe fn source(data: &(impl crate::Data + ?Sized)) -> Data {
    // SAFETY: the caller's promise.
    unsafe { data.span().for_collective() }
}

#[inline]
pub unsafe fn target(data: &mut (impl crate::DataMut + ?Sized)) -> Data {
    // SAFETY: the caller's promise.
    unsafe { data.span_mut().for_collective() }
}

impl Communicator {
    /// Splits `whole` into a part for each rank, end to end. Away from a `root` it is not looked at.
    #[inline]
    unsafe fn parts<T: Pod>(&self, whole: *const [T], counts: Counts, root: Option<usize>) -> Result<Parts> {
        if root.is_some_and(|root| root != self.rank()) {
            return Ok(counts.map_or(Parts::EMPTY, |_| Parts::uneven(Vec::new())));
        }
        let (mut start, element) = (whole.cast::<u8>(), element_size::<T>());
        let Some(counts) = counts else {
            let ranks = self.raw().peers().size();
            if !whole.len().is_multiple_of(ranks) {
                return Err(Error::Argument(format!(
                    "{} elements cannot be split evenly among {} ranks: use the `v` form, which takes counts",
                    whole.len(),
                    ranks
                )));
            }
            let len = whole.len() / ranks * element;
            // SAFETY: the parts make up `whole`.
            return Ok(unsafe { Parts::even(Data::bytes(start, len), len as isize) });
        };
        let total = counts.iter().fold(0, |sum, count| count.saturating_add(sum));
        if total != whole.len() {
            let message =
                format!("the counts add up to {total} elements, but the buffer has {}", whole.len());
            return Err(Error::Argument(message));
        }
        let part = |count: &usize| {
            // SAFETY: the parts make up `whole`.
            let part = unsafe { Data::bytes(start, count * element) };
            start = start.wrapping_add(count * element);
            part
        };
        Ok(Parts::uneven(counts.iter().map(part).collect()))
    }

    /// With no root, every rank gathers.
    #[inline]
    pub(super) unsafe fn plan_gather<T: Pod>(
        &self,
        from: &(impl crate::Data<Element = T> + ?Sized),
        into: &mut [T],
        counts: Counts,
        root: Option<usize>,
    ) -> Result<Collective> {
        // SAFETY: the caller's promise.
        let (from, into) = unsafe { (Some(source(from)), self.parts(&raw mut *into, counts, root)?) };
        Ok(match root {
            Some(root) => Collective::Gather { from, into, root: Root::Rank(root) },
            None => Collective::Allgather { from, into },
        })
    }

    #[inline]
    pub(super) unsafe fn plan_scatter<T: Pod>(
        &self,
        from: &[T],
        counts: Counts,
        into: &mut (impl crate::DataMut<Element = T> + ?Sized),
        root: usize,
    ) -> Result<Collective> {
        // SAFETY: the caller's promise.
        let (from, into) = unsafe { (self.parts(from, counts, Some(root))?, Some(target(into))) };
        Ok(Collective::Scatter { from, into, root: Root::Rank(root) })
    }

    #[inline]
    pub(super) unsafe fn plan_alltoall<T: Pod>(
        &self,
        (from, sent): (&[T], Counts),
        (into, received): (&mut [T], Counts),
    ) -> Result<Collective> {
        // SAFETY: the caller's promise.
        let (from, into) =
            unsafe { (self.parts(from, sent, None)?, self.parts(&raw mut *into, received, None)?) };
        Ok(Collective::Alltoall { from: Some(from), into })
    }
}

#[inline]
pub unsafe fn reduce_scatter<T: Pod>(from: &[T], counts: Counts, into: &mut [T], op: Op) -> Collective {
    let shares =
        counts.map(|counts| counts.iter().map(|count| count.saturating_mul(size_of::<T>())).collect());
    // SAFETY: the caller's promise.
    unsafe { Collective::ReduceScatter { from: source(from), into: target(into), shares, op } }
}
