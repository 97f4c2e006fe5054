//! Messages among some of the ranks.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use crate::{Data, Error, Ticket, View};

/// Ordered point-to-point messages that belong to one collective operation alone.
///
/// Peers are the ranks of the group, followed by those of the other group if there is one. A message that
/// is too long is cut short.
#[allow(async_fn_in_trait, reason = "a concrete port's futures are `Send` when the port is")]
pub trait Port {
    /// A send or receive in flight.
    type Request: Copy;

    /// Starts a send; `None` if it is already complete.
    fn start_send(&mut self, to: usize, data: View) -> Option<Self::Request>;

    /// Starts a receive.
    fn start_recv(&mut self, from: usize, into: View) -> Self::Request;

    /// Waits for a request. For a receive, gives the length that was sent.
    async fn finish(&mut self, request: Self::Request) -> usize;

    /// Receives a message, and gives the length that was sent.
    async fn recv(&mut self, from: usize, into: View<'_>) -> usize {
        let request = self.start_recv(from, into);
        self.finish(request).await
    }

    /// [`STAGE_BYTES`](crate::STAGE_BYTES) adjacent bytes that ranks on this host may [`visit`](Self::visit)
    /// until the operation ends, if they can be had. Every call gives the same bytes.
    fn stage(&mut self) -> Option<(Data, Ticket)>;

    /// The stage of `peer`, if it can be mapped. What a rank did to any stage before it sent a message
    /// happens before what the receiver does afterwards.
    fn visit(&mut self, peer: usize, ticket: Ticket) -> Option<Data>;

    /// Copies `data` to a parcel, if there is one to be had that all of `readers` can map. It lasts until each
    /// of them has [unpacked](Self::unpack) it, even past the end of the operation.
    fn pack(&mut self, data: View, readers: impl Iterator<Item = usize>) -> Option<Ticket>;

    /// Lends the `len` bytes that `peer` packed.
    fn unpack(&mut self, peer: usize, ticket: Ticket, len: usize, read: impl FnOnce(View));

    /// Says whether the messages that start from now on are labels of parcels. Those match only each other, so
    /// that ranks which disagree on a length never take the user's data for one.
    fn use_labels(&mut self, labels: bool);
}

/// Tells other ranks of a stage or a parcel, and of the length of the data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Label {
    pub ticket: Ticket,
    pub len: u64,
}

/// A port, and the worst thing that has come through it.
pub struct Link<'a, P> {
    pub port: &'a mut P,
    pub mismatch: Option<Error>,
}

/// Some peers in order, and this rank's place among them.
#[derive(Clone, Copy, Debug)]
pub struct Members<'a> {
    pub size: usize,
    pub me: usize,
    pub on_one_host: bool,
    peers: Peers<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Peers<'a> {
    From(usize),
    /// The listed peers, but for one place that another peer may take.
    List(&'a [u32], Option<(u32, u32)>),
}

impl<'a> Members<'a> {
    #[inline]
    pub fn range(peers: Range<usize>, me: usize, on_one_host: bool) -> Self {
        Self { size: peers.len(), me, on_one_host, peers: Peers::From(peers.start) }
    }

    pub fn list(peers: &'a [u32], me: usize, on_one_host: bool) -> Self {
        Self { size: peers.len(), me, on_one_host, peers: Peers::List(peers, None) }
    }

    pub fn with_stand_in(mut self, place: usize, peer: usize) -> Self {
        if let Peers::List(_, stand_in) = &mut self.peers {
            *stand_in = Some((place as u32, peer as u32));
        }
        self
    }

    #[inline]
    pub fn peer(&self, place: usize) -> usize {
        match self.peers {
            Peers::From(first) => first + place,
            Peers::List(_, Some((taken, peer))) if taken as usize == place => peer as usize,
            Peers::List(peers, _) => peers[place] as usize,
        }
    }

    /// The rank at `place`, as its own group numbers it.
    fn rank(&self, place: usize) -> usize {
        if matches!(self.peers, Peers::From(_)) { place } else { self.peer(place) }
    }
}

/// The members at work, addressed by their places.
pub struct Team<'a, P> {
    port: &'a mut P,
    mismatch: &'a mut Option<Error>,
    pub members: Members<'a>,
}

/// Requests in flight, each receive with its source and expected length.
pub type Batch<P> = SmallVec<(<P as Port>::Request, Option<(usize, usize)>), 16>;

impl<P> Link<'_, P> {
    #[inline]
    pub fn team<'a>(&'a mut self, members: Members<'a>) -> Team<'a, P> {
        Team { port: self.port, mismatch: &mut self.mismatch, members }
    }
}

impl<P: Port> Team<'_, P> {
    #[inline]
    pub fn size(&self) -> usize {
        self.members.size
    }

    #[inline]
    pub fn me(&self) -> usize {
        self.members.me
    }

    pub fn stage(&mut self) -> Option<(Data, Ticket)> {
        self.port.stage()
    }

    /// After a message of the wrong length, a ticket may be any bytes, and is not followed.
    pub fn visit(&mut self, place: usize, ticket: Ticket) -> Option<Data> {
        let trusted = ticket != Ticket::default() && self.mismatch.is_none();
        trusted.then(|| self.port.visit(self.members.peer(place), ticket))?
    }

    pub fn pack(&mut self, data: View, readers: impl Iterator<Item = usize>) -> Option<Ticket> {
        self.port.pack(data, readers.map(|place| self.members.peer(place)))
    }

    /// Lends `read` the parcel itself or, if its length is wrong, `room` with what fits.
    pub fn unpack(&mut self, place: usize, label: Label, room: View, read: impl FnOnce(View)) {
        self.compare(place, label.len as usize, room.len());
        self.port.unpack(self.members.peer(place), label.ticket, label.len as usize, |parcel| {
            if parcel.len() == room.len() {
                return read(parcel);
            }
            room.copy_from(parcel);
            read(room);
        });
    }

    pub fn use_labels(&mut self, labels: bool) {
        self.port.use_labels(labels);
    }

    #[inline]
    pub async fn send(&mut self, to: usize, data: View<'_>) {
        if let Some(request) = self.port.start_send(self.members.peer(to), data) {
            self.port.finish(request).await;
        }
    }

    #[inline]
    pub async fn recv(&mut self, from: usize, into: View<'_>) {
        let sent = self.port.recv(self.members.peer(from), into).await;
        self.compare(from, sent, into.len());
    }

    #[inline]
    pub async fn sendrecv(&mut self, to: usize, data: View<'_>, from: usize, into: View<'_>) {
        let sending = self.port.start_send(self.members.peer(to), data);
        let sent = self.port.recv(self.members.peer(from), into).await;
        self.compare(from, sent, into.len());
        if let Some(request) = sending {
            self.port.finish(request).await;
        }
    }

    /// A message from this rank to itself.
    #[inline]
    pub fn keep(&mut self, data: View, into: View) {
        into.copy_from(data);
        self.compare(self.me(), data.len(), into.len());
    }

    #[inline]
    pub fn start_send(&mut self, batch: &mut Batch<P>, to: usize, data: View) {
        if let Some(request) = self.port.start_send(self.members.peer(to), data) {
            batch.push((request, None));
        }
    }

    #[inline]
    pub fn start_recv(&mut self, batch: &mut Batch<P>, from: usize, into: View) {
        batch.push((self.port.start_recv(self.members.peer(from), into), Some((from, into.len()))));
    }

    #[inline(always)]
    pub async fn finish(&mut self, batch: &mut Batch<P>) {
        while let Some((request, expected)) = batch.pop() {
            let sent = self.port.finish(request).await;
            if let Some((from, len)) = expected {
                self.compare(from, sent, len);
            }
        }
    }

    /// Sends `outgoing(place)` to every other member and receives `incoming(place)` from it, where there
    /// is one. Each rank starts with a different peer, so that none is everyone's target at once.
    #[inline]
    pub async fn exchange<'v>(
        &mut self,
        outgoing: impl Fn(usize) -> Option<View<'v>>,
        incoming: impl Fn(usize) -> Option<View<'v>>,
    ) {
        let (size, me) = (self.size(), self.me());
        let wrap = |place| if place < size { place } else { place - size };
        let mut batch = Batch::<P>::new();
        for step in 1..size {
            let (to, from) = (wrap(me + step), wrap(me + size - step));
            if let Some(data) = outgoing(to) {
                self.start_send(&mut batch, to, data);
            }
            match incoming(from) {
                Some(into) if step == size - 1 => self.recv(from, into).await,
                Some(into) => self.start_recv(&mut batch, from, into),
                None => {}
            }
        }
        self.finish(&mut batch).await;
    }

    #[inline]
    fn compare(&mut self, from: usize, sent: usize, expected: usize) {
        if sent != expected {
            note_length(self.mismatch, self.members.rank(from), sent, expected);
        }
    }
}

/// Keeps the worst mismatch: a message that was cut short is worse than one that was short.
#[inline(always)]
pub fn note_length(mismatch: &mut Option<Error>, rank: usize, sent: usize, expected: usize) {
    if sent > expected || sent < expected && mismatch.is_none() {
        std::hint::cold_path();
        *mismatch = Some(Error::Mismatch { rank, sent, expected });
    }
}
