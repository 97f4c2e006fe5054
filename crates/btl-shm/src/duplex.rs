//! Both directions of a pair as one ordered stream each way, over two rings and their mailbox.

use sendi_btl::Body;

use crate::atomic::AtomicU64;
use crate::lines::Lines;
use crate::mailbox::Mailbox;
use crate::ring::{Reader, Writer};

/// The lines of a pair, as one of its ranks sees them.
pub struct PairLines {
    pub mailbox: Lines,
    pub incoming: Lines,
    pub outgoing: Lines,
}

pub struct Duplex {
    mailbox: Mailbox,
    pub writer: Writer,
    pub reader: Reader,
}

impl Duplex {
    /// `side` says whether this is the higher rank.
    pub fn new(lines: PairLines, capacity: usize, side: bool) -> Self {
        Self {
            mailbox: Mailbox::new(lines.mailbox, side),
            writer: Writer::new(lines.outgoing, capacity),
            reader: Reader::new(lines.incoming, capacity),
        }
    }

    /// Publishes a record, unless there is no room.
    #[inline(always)]
    pub fn push(&mut self, freed: &AtomicU64, head: u64, body: Body) -> bool {
        if self.mailbox.takes(body.len()) {
            self.mailbox.post(self.writer.tail(), head, body);
            return true;
        }
        self.writer.push(freed, false, head, body)
    }

    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.reader.peek().is_some() || self.mailbox.peek(self.reader.head()).is_some()
    }

    /// Lends the flag, header word and body of the next record, if there is one.
    #[inline(always)]
    pub fn pop<T>(&mut self, look: impl FnOnce(bool, u64, &[u8]) -> T) -> Option<T> {
        // The ring is looked at first: a letter that was sent before a visible record is then visible too.
        let record = self.reader.peek();
        if let Some(letter) = self.mailbox.peek(self.reader.head()) {
            return Some(self.mailbox.take(letter, |head, body| look(false, head, body)));
        }
        record.map(|record| self.reader.pop(record, |head, body| look(record.flag(), head, body)))
    }
}
