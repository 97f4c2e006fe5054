//! The queue of posted receives or of unexpected messages. A search costs the same at any depth.
//!
//! Entries stand in arrival order, so the lowest position that matches is the one that MPI's ordering rule
//! picks. Taking an entry leaves a gap, and gaps are squeezed out once they outnumber the entries. Nothing
//! is hashed until a search gets past the first few positions.

mod index;
#[cfg(test)]
mod tests;

use index::{Index, Wildcards};
use sendi_btl::Rank;

use crate::Envelope;

/// A search looks at this many positions before it turns to an index.
const SCANNED: usize = 8;
/// An emptied queue gives back its memory beyond this many entries.
const KEPT: usize = 1 << 16;

pub struct Entry<T> {
    envelope: Envelope,
    /// Counts pushes, so that an entry can be found again after it has moved.
    number: u32,
    /// `None` is a gap.
    item: Option<T>,
}

pub struct Queue<T> {
    entries: Vec<Entry<T>>,
    /// All positions before this are gaps.
    first: usize,
    live: usize,
    pushed: u32,
    deepest: usize,
    /// One for each choice of wildcards, built when first needed.
    indexes: [Index; 4],
    indexed: bool,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let indexes = Wildcards::ALL.map(Index::new);
        Self { entries: Vec::new(), first: 0, live: 0, pushed: 0, deepest: 0, indexes, indexed: false }
    }
}

impl<T> Queue<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    pub fn deepest(&self) -> usize {
        self.deepest
    }

    pub fn iter(&self) -> impl Iterator<Item = (Envelope, &T)> {
        self.entries[self.first..].iter().filter_map(|entry| Some((entry.envelope, entry.item.as_ref()?)))
    }

    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, item: T) -> u32 {
        if self.entries.len() == self.entries.capacity() {
            self.make_room();
        }
        self.pushed = self.pushed.wrapping_add(1);
        self.entries.push(Entry { envelope, number: self.pushed, item: Some(item) });
        self.live += 1;
        if self.live > self.deepest {
            self.deepen();
        }
        self.pushed
    }

    /// The number of an entry that is not pushed now, but may be [`restore`](Self::restore)d.
    #[inline(always)]
    pub fn skip(&mut self) -> u32 {
        self.pushed = self.pushed.wrapping_add(1);
        self.pushed
    }

    /// Puts an entry where its number says. Unless that is the end, it takes time in proportion to the queue.
    pub fn restore(&mut self, number: u32, envelope: Envelope, item: T) {
        let pushed = self.pushed;
        let age = |number: u32| pushed.wrapping_sub(number);
        if self.entries.last().is_some_and(|last| age(last.number) <= age(number)) {
            self.close_gaps();
        }
        let position = self.entries.partition_point(|entry| age(entry.number) > age(number));
        self.entries.insert(position, Entry { envelope, number, item: Some(item) });
        self.live += 1;
    }

    #[cold]
    fn deepen(&mut self) {
        self.deepest = self.live;
    }

    #[cold]
    fn make_room(&mut self) {
        if self.live <= self.entries.len() / 2 {
            self.close_gaps();
        }
    }

    fn close_gaps(&mut self) {
        self.entries.retain(|entry| entry.item.is_some());
        self.first = 0;
        self.forget_indexes();
    }

    #[inline]
    pub fn number_at(&self, position: usize) -> u32 {
        self.entries[position].number
    }

    /// Among messages: the position of the first that `receive` accepts.
    #[inline(always)]
    pub fn find_message(&mut self, receive: Envelope) -> Option<usize> {
        let head = self.entries.get(self.first)?;
        if receive.accepts(head.envelope) {
            Some(self.first)
        } else {
            self.search_messages(receive.context, receive.peer, receive.tag)
        }
    }

    /// The envelope comes in parts, here and below, so that callers can keep theirs in registers.
    fn search_messages(&mut self, context: u32, peer: Rank, tag: i32) -> Option<usize> {
        let receive = Envelope { context, peer, tag };
        if self.is_short() {
            return self.scan(|message| receive.accepts(message));
        }
        self.indexed = true;
        self.indexes[Wildcards::of(receive).number()].find(&self.entries, receive)
    }

    /// Among receives: the position of the first that accepts `message`.
    #[inline(always)]
    pub fn find_receive(&mut self, message: Envelope) -> Option<usize> {
        let head = self.entries.get(self.first)?;
        if head.envelope.accepts(message) {
            Some(self.first)
        } else if self.live == 1 {
            None
        } else {
            self.search_receives(message.context, message.peer, message.tag)
        }
    }

    fn search_receives(&mut self, context: u32, peer: Rank, tag: i32) -> Option<usize> {
        let message = Envelope { context, peer, tag };
        if self.is_short() {
            return self.scan(|receive| receive.accepts(message));
        }
        self.indexed = true;
        let index = &mut self.indexes[Wildcards::NONE.number()];
        let exact = index.find(&self.entries, message);
        if !index.holds_wildcards() {
            return exact;
        }
        let wild = Wildcards::ALL[1..].iter();
        wild.filter_map(|wild| index.find(&self.entries, wild.applied_to(message))).chain(exact).min()
    }

    /// The position of the entry that `push` gave this number.
    pub fn find_numbered(&self, number: u32, item: &T) -> Option<usize>
    where
        T: PartialEq,
    {
        let age = |number: u32| std::cmp::Reverse(self.pushed.wrapping_sub(number));
        let holds = |position: &usize| self.entries[*position].item.as_ref() == Some(item);
        let found = self.entries.binary_search_by_key(&age(number), |entry| age(entry.number));
        // An entry that has waited through 2^32 pushes upsets the order of the numbers.
        found.ok().filter(holds).or_else(|| (self.first..self.entries.len()).find(holds))
    }

    fn is_short(&self) -> bool {
        self.entries.len() - self.first <= SCANNED
    }

    fn scan(&self, wanted: impl Fn(Envelope) -> bool) -> Option<usize> {
        let fits = |entry: &Entry<T>| entry.item.is_some() && wanted(entry.envelope);
        Some(self.first + self.entries[self.first..].iter().position(fits)?)
    }

    #[inline]
    pub fn get(&self, position: usize) -> (Envelope, &T) {
        let entry = &self.entries[position];
        (entry.envelope, entry.item.as_ref().expect("a found position is no gap"))
    }

    #[inline(always)]
    pub fn take(&mut self, position: usize) -> (Envelope, T) {
        let entry = &mut self.entries[position];
        let taken = (entry.envelope, entry.item.take().expect("a found position is no gap"));
        self.note_gap(position);
        taken
    }

    /// [`take`](Self::take) for an item that is not wanted, and so need not be moved.
    #[inline(always)]
    pub fn remove(&mut self, position: usize) {
        self.entries[position].item = None;
        self.note_gap(position);
    }

    #[inline(always)]
    pub fn newest(&mut self) -> Option<&mut T> {
        self.entries.last_mut()?.item.as_mut()
    }

    #[inline(always)]
    fn note_gap(&mut self, position: usize) {
        self.live -= 1;
        if self.live == 0 {
            self.entries.clear();
            self.first = 0;
            if self.indexed || self.entries.capacity() > KEPT {
                self.entries.shrink_to(KEPT);
                self.forget_indexes();
            }
        } else if position == self.first {
            self.first = position + 1;
            if self.entries[self.first].item.is_none() {
                self.skip_gaps();
            }
        }
    }

    #[inline(never)]
    fn skip_gaps(&mut self) {
        while self.entries[self.first].item.is_none() {
            self.first += 1;
        }
    }

    #[cold]
    fn forget_indexes(&mut self) {
        self.indexes.iter_mut().for_each(|index| index.clear(KEPT));
        self.indexed = false;
    }
}
