//! Ranks that act at random, and the plain matcher that says what each should have seen.

use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use sendi_btl::Rank;
use sendi_pml::{
    ANY_SOURCE, ANY_TAG, Config, Counters, Envelope, Immediate, Message, Mode, Outcome, Pml, Request,
    SEQUENCE_SPAN,
};

use crate::memory::Memory;
use crate::network::{Rail, SharedNetwork};

/// The last of each needs the long header.
const CONTEXTS: [u32; 3] = [0, (1 << 15) - 1, 1 << 15];
const TAGS: [i32; 6] = [0, 1, 2, (1 << 23) - 1, 1 << 23, i32::MAX];

struct Sent {
    /// As the receiver sees it.
    envelope: Envelope,
    content: Vec<u8>,
    mode: Mode,
    memory: Memory,
    /// `None` once it is complete.
    request: Option<Request>,
    recalled: bool,
}

struct Receive {
    envelope: Envelope,
    /// The source, tag and length that a probe gave just before it, if that found a message.
    foreseen: Option<(Rank, i32, usize)>,
    /// `None` leaves the buffer to the PML.
    memory: Option<Memory>,
    progress: Progress,
}

enum Progress {
    Claimed(Message),
    Started(Request),
    Ended(Outcome, Memory),
}

/// One rank, with the messages to it and its receives that have not been checked, in the order of the calls.
struct Process {
    pml: Pml,
    messages: Vec<Sent>,
    receives: Vec<Receive>,
}

pub struct Job {
    random: SmallRng,
    network: SharedNetwork,
    processes: Vec<Process>,
    budget: usize,
}

impl Job {
    pub fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let rails = (0..random.random_range(1..=4)).map(|_| Rail::random(&mut random)).collect();
        let network = SharedNetwork::new(rails, seed);
        let size = random.random_range(1..=5);
        let budget = [0, 3000, 40_000, 4 << 20][random.random_range(0..4)];
        let first_sequence = SEQUENCE_SPAN - random.random_range(1..50);
        let start = |rank| {
            let immediate = [Immediate::Early, Immediate::Late, Immediate::Off][random.random_range(0..3)];
            let pml = crate::pml(&network, rank, Config { size, immediate, budget, first_sequence });
            Process { pml, messages: Vec::new(), receives: Vec::new() }
        };
        let processes = (0..size).map(start).collect();
        Self { random, network, processes, budget }
    }

    /// Rounds that lean towards sends or receives, so that either queue grows deep. Then all is received.
    pub fn run(mut self) -> Vec<Counters> {
        for _ in 0..4 {
            let sends = self.pick(&[0.05, 0.5, 0.5, 0.95]);
            let polls = self.pick(&[0.05, 0.5, 0.8]);
            for _ in 0..self.random.random_range(1..200) {
                let rank = self.any_rank();
                match self.random.random_range(0..20) {
                    0 => self.cancel(rank),
                    1 => self.recall(rank),
                    _ if self.random.random_bool(sends) => self.send(rank),
                    _ => self.receive_anything(rank),
                }
                while self.random.random_bool(polls) {
                    let rank = self.any_rank();
                    self.progress(rank);
                }
            }
            self.settle_and_check();
        }
        for rank in 0..self.processes.len() {
            let mut left: Vec<_> = self.processes[rank].messages.iter().map(|sent| sent.envelope).collect();
            while let Some(envelope) = left.pop() {
                self.receive(rank, envelope);
            }
        }
        self.settle_and_check();
        assert!(self.processes.iter().all(|process| process.messages.is_empty() && process.pml.is_settled()));
        assert_eq!(self.network.lock().exposed_keys(), 0);
        self.processes.iter().map(|process| process.pml.counters()).collect()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())]
    }

    fn any_rank(&mut self) -> usize {
        self.random.random_range(0..self.processes.len())
    }

    fn any_envelope(&mut self) -> Envelope {
        Envelope::new(self.pick(&CONTEXTS), self.any_rank() as Rank, self.pick(&TAGS))
    }

    fn any_memory(&mut self, len: usize, content: &[u8]) -> Memory {
        Memory::new(len, if len < 3000 { self.pick(&[1, 1, 1, 3]) } else { 1 }, content)
    }

    fn send(&mut self, rank: usize) {
        let to = self.any_envelope();
        let longest = match self.random.random_ratio(1, 100) {
            true => 90_000,
            false => self.pick(&[0, 16, 16, 70, 70, 320, 2200]),
        };
        let mut content = vec![0; self.random.random_range(0..=longest)];
        self.random.fill_bytes(&mut content);
        let mut memory = self.any_memory(content.len(), &content);
        let mode = self.pick(&[Mode::Standard, Mode::Standard, Mode::Standard, Mode::Synchronous]);
        let pml = &mut self.processes[rank].pml;
        let sent = mode == Mode::Standard && self.random.random_ratio(1, 5) && pml.try_send(to, &content);
        let request = if sent { None } else { pml.send(to, memory.lend(), mode) };
        if request.is_none() {
            memory.reuse();
        }
        let envelope = Envelope::new(to.context(), rank as Rank, to.tag);
        self.processes[to.peer() as usize].messages.push(Sent {
            envelope,
            content,
            mode,
            memory,
            request,
            recalled: false,
        });
    }

    fn receive_anything(&mut self, rank: usize) {
        let exact = self.any_envelope();
        let (context, peer, tag) = (exact.context(), exact.peer(), exact.tag);
        let (peer, tag) = (self.pick(&[peer, peer, ANY_SOURCE]), self.pick(&[tag, tag, ANY_TAG]));
        self.receive(rank, Envelope::new(context, peer, tag));
    }

    fn receive(&mut self, rank: usize, envelope: Envelope) {
        let longest = self.pick(&[0, 20, 400, 2900, 2900, 2900, 120_000]);
        let len = self.random.random_range(longest / 2..=longest);
        let mut memory = self.random.random_ratio(4, 5).then(|| self.any_memory(len, &[]));
        let Process { pml, receives, .. } = &mut self.processes[rank];
        let waiting = pml.unexpected().find(|(message, _)| accepts(envelope, *message));
        let probed = pml.probe(envelope).map(|found| (found.peer, found.tag, found.len));
        // A probe that names its source also sees a message that has only begun to arrive.
        if waiting.is_some() || envelope.peer() == ANY_SOURCE {
            assert_eq!(probed, waiting.map(|(message, len)| (message.peer(), message.tag, len)));
        }
        let claimed = if self.random.random_ratio(1, 4) { pml.claim(envelope) } else { None };
        let progress = match (claimed, &mut memory) {
            (Some(message), _) => Progress::Claimed(message),
            (None, Some(memory)) => Progress::Started(pml.recv(envelope, memory.lend())),
            (None, None) => Progress::Started(pml.recv_allocating(envelope, 8)),
        };
        receives.push(Receive { envelope, foreseen: probed, memory, progress });
    }

    fn cancel(&mut self, rank: usize) {
        let Process { pml, receives, .. } = &mut self.processes[rank];
        let place = self.random.random_range(0..=receives.len());
        if let Some(&Receive { progress: Progress::Started(request), foreseen, .. }) = receives.get(place)
            && pml.cancel(request)
        {
            assert!(foreseen.is_none() && pml.take(request).unwrap().cancelled);
            assert!(receives.remove(place).memory.is_none_or(|memory| memory.holds(&[])));
        }
    }

    /// Recalls one of the last sends to `rank`, which may be at any stage.
    fn recall(&mut self, rank: usize) {
        let age = self.random.random_range(0..4);
        let Some(sent) = self.processes[rank].messages.iter_mut().nth_back(age) else { return };
        sent.recalled = true;
        if let (sender, Some(request)) = (sent.envelope.peer() as usize, sent.request) {
            self.processes[sender].pml.recall(request);
        }
    }

    /// Polls, and takes whatever that completed at once.
    fn progress(&mut self, rank: usize) -> bool {
        let events = self.processes[rank].pml.events();
        let moved = self.processes[rank].pml.progress();
        assert_eq!(self.processes[rank].pml.fault(), None);
        if events != self.processes[rank].pml.events() {
            self.collect(rank);
        }
        moved
    }

    fn collect(&mut self, rank: usize) {
        for receiver in 0..self.processes.len() {
            let mut messages = std::mem::take(&mut self.processes[receiver].messages);
            messages.retain_mut(|sent| {
                let request = sent.request.filter(|_| sent.envelope.peer() as usize == rank);
                let Some(outcome) = request.and_then(|it| self.processes[rank].pml.take(it)) else {
                    return true;
                };
                sent.request = None;
                assert!(sent.memory.reuse().holds(&sent.content) && (sent.recalled || !outcome.cancelled));
                !outcome.cancelled
            });
            self.processes[receiver].messages = messages;
        }
        let Process { pml, receives, .. } = &mut self.processes[rank];
        *receives = std::mem::take(receives).into_iter().map(|receive| receive.advanced(pml)).collect();
    }

    fn settle_and_check(&mut self) {
        let ranks = 0..self.processes.len();
        ranks.clone().for_each(|rank| self.collect(rank));
        for round in 0.. {
            assert!(round < 1_000_000, "the job never settles");
            let moved = ranks.clone().fold(false, |moved, rank| self.progress(rank) | moved);
            if !moved && self.network.lock().is_empty() {
                break;
            }
        }
        ranks.for_each(|rank| self.collect(rank));
        let counters = self.processes.iter().map(|process| process.pml.counters());
        let in_flight: i64 = counters.map(|it| it.fragments_sent as i64 - it.fragments_received as i64).sum();
        assert_eq!(in_flight, 0, "the counts of fragments balance");
        self.processes.iter_mut().for_each(|process| process.check(self.budget));
    }
}

impl Receive {
    fn advanced(mut self, pml: &mut Pml) -> Self {
        self.progress = match (self.progress, &mut self.memory) {
            (Progress::Claimed(message), Some(memory)) => {
                Progress::Started(pml.recv_claimed(message, memory.lend()))
            }
            (Progress::Claimed(message), None) => Progress::Started(pml.recv_claimed_allocating(message, 1)),
            (Progress::Started(request), Some(memory)) if pml.is_complete(request) => {
                Progress::Ended(pml.take(request).unwrap(), memory.reuse())
            }
            (Progress::Started(request), None) if pml.is_complete(request) => {
                let (outcome, bytes) = pml.take_allocated(request).unwrap();
                Progress::Ended(outcome, Memory::new(bytes.len(), 1, &bytes))
            }
            (unchanged, _) => unchanged,
        };
        self
    }
}

impl Process {
    /// The reference matcher, for a job at rest. Which source a wildcard hears first is up to the network.
    /// Given that, each receive in turn takes the first message from there that it accepts.
    fn check(&mut self, budget: usize) {
        assert!(!self.pml.has_deferred_work());
        let messages = &mut self.messages;
        self.receives.retain(|receive| {
            let mut accepted =
                (0..messages.len()).filter(|&it| accepts(receive.envelope, messages[it].envelope));
            let Progress::Ended(outcome, memory) = &receive.progress else {
                assert_eq!(accepted.next(), None, "a receive of {:?} is stuck", receive.envelope);
                return true;
            };
            let first = accepted.find(|&it| messages[it].envelope.peer() == outcome.peer);
            let Sent { envelope, content, request, .. } = messages.remove(first.expect("it was sent"));
            let (peer, len) = (envelope.peer(), content.len());
            assert!(receive.foreseen.is_none_or(|foreseen| foreseen == (peer, envelope.tag, len)));
            let truncated = receive.memory.as_ref().is_some_and(|memory| memory.len() < len);
            assert_eq!(*outcome, Outcome { peer, tag: envelope.tag, len, truncated, cancelled: false });
            assert!(memory.holds(&content), "the bytes of {outcome:?}");
            assert_eq!(request, None, "the send of {outcome:?} is stuck");
            false
        });

        let mut expected: Vec<_> = messages.iter().map(|sent| (sent.envelope, sent.content.len())).collect();
        let mut waiting: Vec<_> = self.pml.unexpected().collect();
        for list in [&mut expected, &mut waiting] {
            list.sort_by_key(|(envelope, _)| envelope.peer());
        }
        assert_eq!(waiting, expected, "every envelope arrives, in order, whatever the budget");
        assert!(messages.iter().all(|sent| !sent.recalled || sent.request.is_none()), "a recall is stuck");
        let complete = messages.iter().filter(|sent| sent.request.is_none());
        assert!(complete.clone().all(|sent| sent.mode == Mode::Standard), "a synchronous send ended early");
        assert!(complete.map(|sent| sent.content.len()).sum::<usize>() <= budget, "over the budget");
    }
}

fn accepts(receive: Envelope, message: Envelope) -> bool {
    receive.context() == message.context()
        && [ANY_SOURCE, message.peer()].contains(&receive.peer())
        && [ANY_TAG, message.tag].contains(&receive.tag)
}
