//! Receive buffers, and the two kinds of queue that they are posted to.

use std::sync::Arc;
use std::{ptr, slice};

use ibverbs_sys::*;
use sendi_btl::Error;

use super::{Adapter, Arrival, BUFFER_LEN, Buffers, Owned, QueuePair, check};

/// A receive queue that many queue pairs draw from.
pub struct SharedQueue {
    pub(super) queue: Owned<ibv_srq>,
    adapter: Arc<Adapter>,
}

impl SharedQueue {
    /// An empty queue with room for `capacity` buffers.
    pub fn new(adapter: &Arc<Adapter>, capacity: usize) -> Result<Arc<Self>, Error> {
        let attr = ibv_srq_attr { max_wr: capacity as u32, max_sge: 1, srq_limit: 0 };
        let mut wanted = ibv_srq_init_attr { attr, ..Default::default() };
        // SAFETY: the domain is alive, and the result is paired with its destructor.
        let queue = unsafe {
            let raw = ibv_create_srq(adapter.domain.as_ptr(), &mut wanted);
            Owned::new(raw, ibv_destroy_srq, "create a shared receive queue")?
        };
        Ok(Arc::new(Self { queue, adapter: adapter.clone() }))
    }

    /// Asks for one event when fewer than `limit` buffers are left.
    pub fn set_limit(&self, limit: usize) -> Result<(), Error> {
        let mut attr = ibv_srq_attr { srq_limit: limit as u32, ..Default::default() };
        // SAFETY: the queue is alive.
        let code = unsafe { ibv_modify_srq(self.queue.as_ptr(), &mut attr, IBV_SRQ_LIMIT as _) };
        check(code, "set the limit of a shared receive queue")
    }
}

/// Where buffers are posted.
#[derive(Clone, Copy)]
pub enum ReceiveQueue<'a> {
    /// A queue pair's own.
    Own(&'a QueuePair),
    /// A shared one.
    Shared(&'a SharedQueue),
}

/// Receive buffers. Each is either posted, and then the adapter's alone, or spent.
#[derive(Default)]
pub struct Inbox {
    chunks: Vec<Buffers>,
    spent: Vec<ibv_sge>,
}

impl Inbox {
    /// Adds `count` buffers, as spent ones.
    pub fn grow(&mut self, adapter: &Arc<Adapter>, count: usize) -> Result<(), Error> {
        let chunk = Buffers::new(adapter, count)?;
        let addresses = (0..count).map(|index| chunk.map.as_ptr().addr() + index * BUFFER_LEN);
        self.spent.extend(addresses.map(|address| chunk.registration.span(address, BUFFER_LEN).0));
        self.chunks.push(chunk);
        Ok(())
    }

    /// How many buffers there are.
    pub fn buffers(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.map.len() / BUFFER_LEN).sum()
    }

    /// How many wait to be posted.
    #[inline]
    pub fn spent(&self) -> usize {
        self.spent.len()
    }

    /// The bytes that arrived, whose buffer is spent from now on. Panics if it is another inbox's.
    #[inline]
    pub fn open(&mut self, arrival: Arrival) -> &[u8] {
        let Arrival { address, len, .. } = arrival;
        let holds = |chunk: &&Buffers| address.wrapping_sub(chunk.map.as_ptr().addr()) < chunk.map.len();
        let chunk = self.chunks.iter().rfind(holds).expect("a buffer of this inbox");
        self.spent.push(chunk.registration.span(address, BUFFER_LEN).0);
        // SAFETY: the arrival proves that the adapter is done with this buffer, and the borrow of `self`
        // keeps it from being posted again.
        unsafe { slice::from_raw_parts(chunk.map.as_ptr().with_addr(address), len.min(BUFFER_LEN)) }
    }

    /// Posts the spent buffers, many to a call.
    pub fn post(&mut self, queue: ReceiveQueue<'_>) -> Result<(), Error> {
        const BATCH: usize = 16;
        let result = self.spent.chunks_mut(BATCH).try_for_each(|spans| {
            let mut requests = [ibv_recv_wr::default(); BATCH];
            let mut first = ptr::null_mut();
            for (request, span) in requests.iter_mut().zip(spans) {
                *request = ibv_recv_wr { wr_id: span.addr, next: first, sg_list: span, num_sge: 1 };
                first = request;
            }
            // SAFETY: the queue is alive, the list lasts for the call, and nothing borrows a spent buffer.
            let code = unsafe {
                match queue {
                    ReceiveQueue::Own(pair) => {
                        let post = pair.adapter().operations().post_recv.expect("every provider receives");
                        post(pair.pair.as_ptr(), first, &mut ptr::null_mut())
                    }
                    ReceiveQueue::Shared(SharedQueue { queue, adapter }) => {
                        let post = adapter.operations().post_srq_recv.expect("it made the queue");
                        post(queue.as_ptr(), first, &mut ptr::null_mut())
                    }
                }
            };
            check(code, "post RDMA receive buffers")
        });
        // Also after a failure, so that no buffer is ever posted twice.
        self.spent.clear();
        result
    }
}
