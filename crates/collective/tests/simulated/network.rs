//! Ranks in one thread, scheduled at random, whose sends may wait for their receives.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use sendi_collective::{Collective, Data, Error, Port, STAGE_BYTES, Ticket, Topology, View};
use sendi_layout::Layout;

struct Posted {
    request: usize,
    base: *mut u8,
    len: usize,
    layout: Arc<Layout>,
}

#[derive(Default)]
pub struct Network {
    /// The unmatched sends and receives from one rank to another, of labels or not.
    queues: HashMap<(usize, usize, bool), [VecDeque<Posted>; 2]>,
    outcomes: Vec<Option<usize>>,
    stages: HashMap<usize, Vec<u8>>,
    /// Each with the ranks that have yet to unpack it.
    pub parcels: Vec<(Vec<u8>, Vec<usize>)>,
    /// The source, destination and length of each message.
    pub log: Vec<(usize, usize, usize)>,
    /// For each rank, how many ranks had begun when it ended.
    pub begun_at_end: Vec<usize>,
}

struct Endpoint<'a> {
    network: &'a RefCell<Network>,
    rank: usize,
    peers: Vec<usize>,
    hosts: &'a [u32],
    labels: bool,
    /// Which ranks lack a stage or a parcel, or cannot map a stage, depends on it.
    seed: u64,
}

impl Endpoint<'_> {
    fn stage_of(&self, rank: usize) -> Data {
        crate::data(self.network.borrow_mut().stages.entry(rank).or_insert_with(|| vec![0; STAGE_BYTES]))
    }

    /// Bytes move only once both sides are posted, so an algorithm that counts on buffering hangs.
    fn post(&self, pair: (usize, usize), side: usize, view: View) -> usize {
        let network = &mut *self.network.borrow_mut();
        let request = network.outcomes.len();
        network.outcomes.push(None);
        let layout = view.layout().cloned().unwrap_or_else(|| Arc::new(Layout::of::<u8>()));
        let queues = network.queues.entry((pair.0, pair.1, self.labels)).or_default();
        queues[side].push_back(Posted { request, base: view.base(), len: view.len(), layout });
        if queues.iter().all(|queue| !queue.is_empty()) {
            let [send, recv] = queues.each_mut().map(|queue| queue.pop_front().unwrap());
            let mut bytes = vec![0; send.len.min(recv.len)];
            // SAFETY: views are valid until their requests are finished.
            unsafe {
                send.layout.pack(send.base, 0, &mut bytes);
                recv.layout.unpack(recv.base, 0, &bytes);
            }
            (network.outcomes[send.request], network.outcomes[recv.request]) = (Some(0), Some(send.len));
            network.log.push((pair.0, pair.1, send.len));
        }
        request
    }
}

impl Port for Endpoint<'_> {
    type Request = usize;

    fn start_send(&mut self, to: usize, data: View) -> Option<usize> {
        Some(self.post((self.rank, self.peers[to]), 0, data))
    }

    fn start_recv(&mut self, from: usize, into: View) -> usize {
        self.post((self.peers[from], self.rank), 1, into)
    }

    async fn finish(&mut self, request: usize) -> usize {
        poll_fn(|_| self.network.borrow_mut().outcomes[request].take().map_or(Poll::Pending, Poll::Ready))
            .await
    }

    fn stage(&mut self) -> Option<(Data, Ticket)> {
        (self.seed % 31 != self.rank as u64).then(|| (self.stage_of(self.rank), [1, self.rank as u64]))
    }

    fn visit(&mut self, peer: usize, ticket: Ticket) -> Option<Data> {
        let owner = self.peers[peer];
        assert_eq!((ticket, self.hosts[owner]), ([1, owner as u64], self.hosts[self.rank]));
        (self.seed % 37 != self.rank as u64).then(|| self.stage_of(owner))
    }

    fn pack(&mut self, data: View, readers: impl Iterator<Item = usize>) -> Option<Ticket> {
        let (parcels, mut bytes) = (&mut self.network.borrow_mut().parcels, vec![0; data.len()]);
        // SAFETY: a view of the vector.
        unsafe { View::from_raw(bytes.as_mut_ptr(), bytes.len()) }.copy_from(data);
        (self.seed % 5 != (self.rank + parcels.len()) as u64 % 5).then(|| {
            parcels.push((bytes, readers.map(|reader| self.peers[reader]).collect()));
            [parcels.len() as u64, self.rank as u64]
        })
    }

    fn unpack(&mut self, peer: usize, [number, owner]: Ticket, len: usize, read: impl FnOnce(View)) {
        let (bytes, readers) = &mut self.network.borrow_mut().parcels[number as usize - 1];
        assert_eq!((owner as usize, len), (self.peers[peer], bytes.len()));
        assert_eq!(self.hosts[owner as usize], self.hosts[self.rank]);
        readers.remove(readers.iter().position(|&reader| reader == self.rank).expect("one of its readers"));
        // SAFETY: a view of the vector.
        read(unsafe { View::from_raw(bytes.as_mut_ptr(), len) });
    }

    fn use_labels(&mut self, labels: bool) {
        self.labels = labels;
    }
}

/// Runs each rank's part. The ranks from `first_group` on, if any, are a second group.
pub fn run(
    seed: u64,
    hosts: &[u32],
    first_group: usize,
    parts: &[&Collective],
) -> (Vec<Result<(), Error>>, Network) {
    let network = RefCell::new(Network::default());
    let ranks = hosts.len();
    let rank = async |rank: usize| {
        let (first, second) = (0..first_group, first_group..ranks);
        let (group, other) = if rank < first_group { (first, second) } else { (second, first) };
        let remote_size = Some(other.len()).filter(|&size| size > 0);
        let topology = Topology::new(rank - group.start, hosts[group.clone()].iter().copied(), remote_size);
        parts[rank].check(&topology)?;
        let peers = group.chain(other).collect();
        parts[rank]
            .run(&topology, &mut Endpoint { network: &network, rank, peers, hosts, labels: false, seed })
            .await
    };

    let mut random = SmallRng::seed_from_u64(seed);
    let mut running: Vec<_> = (0..ranks).map(|index| (index, Box::pin(rank(index)))).collect();
    let (mut results, mut begun, mut idle_polls) = (vec![Ok(()); ranks], vec![false; ranks], 0);
    while !running.is_empty() {
        let (pick, posted) = (random.random_range(0..running.len()), network.borrow().outcomes.len());
        let (index, future) = &mut running[pick];
        begun[*index] = true;
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            results[*index] = result;
            // The rank's next operation may use its stage at once.
            network.borrow_mut().stages.entry(*index).and_modify(|stage| stage.fill(0xaa));
            network.borrow_mut().begun_at_end.push(begun.iter().filter(|&&begun| begun).count());
            drop(running.swap_remove(pick));
        }
        idle_polls = if network.borrow().outcomes.len() == posted { idle_polls + 1 } else { 0 };
        assert!(idle_polls < 100 * ranks, "deadlock in {:?}", parts[0]);
    }
    let network = network.take();
    assert!(network.queues.values().flatten().all(VecDeque::is_empty), "a message was left unmatched");
    assert!(network.outcomes.iter().all(Option::is_none), "a request was left unfinished");
    assert!(network.parcels.iter().all(|(_, readers)| readers.is_empty()), "a parcel was left unread");
    (results, network)
}
