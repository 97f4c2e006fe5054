//! Transports in memory that refuse, delay and reorder as far as the [`Btl`] contract allows.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use sendi_btl::{
    Access, Armed, Body, Btl, Endpoint, Error, Flow, Key, LatencyClass, Link, Rank, Refused, Region, Sink,
    Transfer,
};
use sendi_pml::Transport;

const NAMES: [&str; 3] = ["first", "second", "third"];
const MOST_RAILS: u32 = 4;

/// One rail between every two ranks.
#[derive(Debug, Clone)]
pub struct Rail {
    pub transport: usize,
    pub link: Link,
    /// The fragments that fit between two ranks.
    pub room: usize,
    /// The chance that a poll passes it over.
    pub delay: f64,
    /// The chance that it declines a `sendi`, a key, a `get` or a `put`.
    pub refusal: f64,
}

impl Rail {
    pub fn random(random: &mut SmallRng) -> Self {
        let fragment_limit = [Link::LEAST_FRAGMENT, 100, 512, 8192][random.random_range(0..4)];
        let link = Link {
            endpoint: Endpoint(0),
            id: 0,
            rail: String::new(),
            bandwidth: [1, 800, 1000, 5000][random.random_range(0..4)],
            sendi_limit: random.random_bool(0.6).then(|| random.random_range(0..=fragment_limit)),
            fragment_limit,
            eager_limit: [0, 48, 300, 2000, 2000][random.random_range(0..5)],
            get: random.random(),
            put: random.random(),
        };
        Self {
            transport: random.random_range(0..NAMES.len()),
            link,
            room: [1, 2, 8, 200][random.random_range(0..4)],
            delay: [0.0, 0.3, 0.9][random.random_range(0..3)],
            refusal: [0.0, 0.0, 0.3, 1.0][random.random_range(0..4)],
        }
    }
}

/// One direction of one rail: where it ends, which rail it is, and where it starts.
type Lane = (Rank, usize, Rank);

pub struct Network {
    rails: Vec<Rail>,
    /// Of every transport. Messages are cut up differently for memory.
    class: LatencyClass,
    random: SmallRng,
    lanes: BTreeMap<Lane, VecDeque<(u64, Vec<u8>)>>,
    /// By the lane towards the owner.
    keys: HashMap<Key, (Lane, Region, Access)>,
    last_key: u64,
    /// By the lane towards the key's owner.
    transfers: Vec<(Lane, Access, Transfer)>,
    /// Each time that a rank asked for a peer's address: who, and whose.
    pub lookups: Vec<(Rank, Rank)>,
}

#[derive(Clone)]
pub struct SharedNetwork(Arc<Mutex<Network>>);

impl SharedNetwork {
    pub fn new(rails: Vec<Rail>, seed: u64) -> Self {
        assert!(rails.len() <= MOST_RAILS as usize);
        Self(Arc::new(Mutex::new(Network {
            rails,
            class: if seed.is_multiple_of(2) { LatencyClass::Fabric } else { LatencyClass::Memory },
            random: SmallRng::seed_from_u64(seed),
            lanes: BTreeMap::new(),
            keys: HashMap::new(),
            last_key: 0,
            transfers: Vec::new(),
            lookups: Vec::new(),
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Network> {
        self.0.lock().unwrap()
    }

    pub fn transports(&self, rank: Rank) -> Vec<Transport> {
        let class = self.lock().class;
        let open = |(transport, name)| {
            let adapter = Adapter { network: self.clone(), rank, transport };
            Transport::new(name, class, Box::new(adapter))
        };
        NAMES.into_iter().enumerate().map(open).collect()
    }
}

impl Network {
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty() && self.transfers.is_empty()
    }

    pub fn exposed_keys(&self) -> usize {
        self.keys.len()
    }

    fn refuses(&mut self, rail: usize) -> bool {
        self.random.random_bool(self.rails[rail].refusal)
    }

    fn is_due(&mut self, rail: usize, transport: usize) -> bool {
        self.rails[rail].transport == transport && !self.random.random_bool(self.rails[rail].delay)
    }

    fn push(&mut self, lane: Lane, head: u64, body: Body) -> Result<(), Refused> {
        let Rail { link, room, .. } = &self.rails[lane.1];
        assert!(body.len() <= link.fragment_limit, "a fragment over the limit");
        let fragments = self.lanes.entry(lane).or_default();
        if fragments.len() == *room {
            return Err(Refused::NoRoom);
        }
        let mut bytes = Vec::new();
        body.append_to(&mut bytes);
        fragments.push_back((head, bytes));
        Ok(())
    }

    fn start(&mut self, lane: Lane, access: Access, transfer: Transfer) -> Result<(), Refused> {
        let link = &self.rails[lane.1].link;
        assert!(if access == Access::Read { link.get } else { link.put }, "a transfer that was not offered");
        if self.refuses(lane.1) {
            return Err(Refused::Unsupported);
        }
        self.transfers.push((lane, access, transfer));
        Ok(())
    }

    /// The bytes move only now, so a buffer or a key that was given back too early shows.
    fn finish(&self, lane: Lane, access: Access, transfer: Transfer) {
        let &(exposed_on, region, allowed) = self.keys.get(&transfer.remote).expect("a key still in use");
        assert_eq!((exposed_on, allowed), (lane, access), "a key used in another's place");
        let (near, far) = (transfer.local, region.part(transfer.offset, transfer.local.len()));
        let (from, to) = if access == Access::Read { (far, near) } else { (near, far) };
        // SAFETY: a region is valid until its transfer is reported or its key concealed.
        unsafe { std::ptr::copy(from.start(), to.start(), near.len()) }
    }
}

struct Adapter {
    network: SharedNetwork,
    rank: Rank,
    transport: usize,
}

impl Adapter {
    fn lane(&self, to: Endpoint) -> Lane {
        (to.0 / MOST_RAILS, (to.0 % MOST_RAILS) as usize, self.rank)
    }
}

impl Btl for Adapter {
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn reach(&mut self, peer: Rank) -> Result<Vec<Link>, Error> {
        let mut network = self.network.lock();
        network.lookups.push((self.rank, peer));
        let ours = network.rails.iter().zip(0..).filter(|(rail, _)| rail.transport == self.transport);
        let link = |(rail, id): (&Rail, u32)| Link {
            endpoint: Endpoint(peer * MOST_RAILS + id),
            id,
            ..rail.link.clone()
        };
        Ok(ours.map(link).collect())
    }

    fn sendi(&mut self, to: Endpoint, head: u64, body: Body) -> Result<(), Refused> {
        let (mut network, lane) = (self.network.lock(), self.lane(to));
        assert!(Some(body.len()) <= network.rails[lane.1].link.sendi_limit, "sendi over its limit");
        if network.refuses(lane.1) { Err(Refused::NoRoom) } else { network.push(lane, head, body) }
    }

    fn send(&mut self, to: Endpoint, head: u64, body: Body) -> Result<(), Refused> {
        self.network.lock().push(self.lane(to), head, body)
    }

    fn expose(&mut self, to: Endpoint, region: Region, access: Access) -> Option<Key> {
        let (mut network, (peer, rail, owner)) = (self.network.lock(), self.lane(to));
        network.last_key += 1;
        let key = (!network.refuses(rail)).then_some(Key([network.last_key, !network.last_key]))?;
        network.keys.insert(key, ((owner, rail, peer), region, access));
        Some(key)
    }

    fn conceal(&mut self, to: Endpoint, key: Key) {
        let (peer, rail, owner) = self.lane(to);
        let (lane, ..) = self.network.lock().keys.remove(&key).expect("a key is concealed once");
        assert_eq!(lane, (owner, rail, peer));
    }

    fn get(&mut self, from: Endpoint, transfer: Transfer) -> Result<(), Refused> {
        self.network.lock().start(self.lane(from), Access::Read, transfer)
    }

    fn put(&mut self, to: Endpoint, transfer: Transfer) -> Result<(), Refused> {
        self.network.lock().start(self.lane(to), Access::Write, transfer)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let network = &mut *self.network.lock();
        let mut moved = false;
        for place in (0..network.transfers.len()).rev() {
            let (lane, access, transfer) = network.transfers[place];
            if lane.2 == self.rank && network.is_due(lane.1, self.transport) {
                network.transfers.swap_remove(place);
                network.finish(lane, access, transfer);
                sink.transferred(transfer.token);
                moved = true;
            }
        }
        let incoming = network.lanes.range((self.rank, 0, 0)..(self.rank + 1, 0, 0));
        for lane in incoming.map(|(lane, _)| *lane).collect::<Vec<_>>() {
            while network.is_due(lane.1, self.transport)
                && let Some(mut fragments) = network.lanes.remove(&lane)
            {
                let (head, body) = fragments.pop_front().expect("an empty lane is removed");
                if !fragments.is_empty() {
                    network.lanes.insert(lane, fragments);
                }
                moved = true;
                if network.random.random_ratio(1, 500) {
                    network.rails[lane.1].link.bandwidth = network.random.random_range(1..5000);
                    sink.links_changed(lane.2);
                }
                if sink.fragment(lane.2, head, &body) == Flow::Enough && network.random.random() {
                    break;
                }
            }
        }
        moved
    }

    fn arm(&mut self) -> Armed {
        Armed::Busy
    }
}
