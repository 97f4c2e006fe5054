//! The transport from a rank to itself: a queue in its own memory.

use sendi_btl::{
    Access, Armed, Body, Btl, Component, Endpoint, Error, Key, LatencyClass, Link, Rank, Refused, Region,
    Sink, Transfer,
};

/// Opened in every job.
pub const COMPONENT: Component = Component {
    name: "self",
    class: LatencyClass::Process,
    settings: &[],
    by_default: |_| true,
    open: |setup| Ok(Box::new(Loopback { rank: setup.job.rank, ..Loopback::default() })),
};

const FRAGMENT_LIMIT: usize = 64 << 10;
/// The queue refuses once it holds this many bytes.
const QUEUE_LIMIT: usize = 256 << 10;
/// Each queued fragment starts with its header word and its length.
const PREFIX: usize = 16;

#[derive(Default)]
struct Loopback {
    rank: Rank,
    queue: Vec<u8>,
    transfers_done: Vec<u64>,
}

impl Btl for Loopback {
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn reach(&mut self, peer: Rank) -> Result<Vec<Link>, Error> {
        let link = Link {
            endpoint: Endpoint(0),
            id: 0,
            rail: String::new(),
            bandwidth: 50_000,
            sendi_limit: Some(FRAGMENT_LIMIT),
            fragment_limit: FRAGMENT_LIMIT,
            eager_limit: FRAGMENT_LIMIT,
            get: true,
            put: false,
        };
        Ok(if peer == self.rank { vec![link] } else { Vec::new() })
    }

    fn sendi(&mut self, to: Endpoint, head: u64, body: Body<'_>) -> Result<(), Refused> {
        self.send(to, head, body)
    }

    fn send(&mut self, _: Endpoint, head: u64, body: Body<'_>) -> Result<(), Refused> {
        if body.len() > FRAGMENT_LIMIT {
            return Err(Refused::TooLarge);
        }
        if self.queue.len() >= QUEUE_LIMIT {
            return Err(Refused::NoRoom);
        }
        self.queue.extend_from_slice([head.to_ne_bytes(), (body.len() as u64).to_ne_bytes()].as_flattened());
        body.append_to(&mut self.queue);
        Ok(())
    }

    fn expose(&mut self, _: Endpoint, region: Region, _: Access) -> Option<Key> {
        Some(Key([region.start().expose_provenance() as u64, region.len() as u64]))
    }

    #[allow(unsafe_code)]
    fn get(&mut self, _: Endpoint, transfer: Transfer) -> Result<(), Refused> {
        let Transfer { local, remote: Key([start, len]), offset, token } = transfer;
        assert!(offset + local.len() <= len as usize, "a get stays inside the exposed region");
        let source = std::ptr::with_exposed_provenance::<u8>(start as usize + offset);
        // SAFETY: the key names a region that is still exposed, and both stay valid until the token is reported.
        unsafe { local.start().copy_from(source, local.len()) };
        self.transfers_done.push(token);
        Ok(())
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        if self.arm() != Armed::Busy {
            return false;
        }
        self.transfers_done.drain(..).for_each(|token| sink.transferred(token));
        let mut rest = &self.queue[..];
        while let Some((prefix, after)) = rest.split_first_chunk::<PREFIX>() {
            let (words, _) = prefix.as_chunks();
            let body;
            (body, rest) = after.split_at(u64::from_ne_bytes(words[1]) as usize);
            sink.fragment(self.rank, u64::from_ne_bytes(words[0]), body);
        }
        self.queue.clear();
        true
    }

    fn arm(&mut self) -> Armed {
        if self.queue.is_empty() && self.transfers_done.is_empty() {
            Armed::Indefinitely
        } else {
            Armed::Busy
        }
    }
}
