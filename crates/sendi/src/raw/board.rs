//! Setting up a communicator's board, and waiting at it.

use parking_lot::Mutex;
use sendi_collective::{Attendant, Board, Collective, Data, Root, Ticket};
use sendi_runtime::{Buffer, Call, Mode};

use super::Comm;
use super::collective::{TICKET, run_by_messages, take_tag};
use super::shelf::{Loan, Shelf};
use crate::{Error, Result};

/// A communicator gets a board only after this many collectives, so a short-lived one pays nothing.
const COLLECTIVES_BEFORE: i32 = 32;

static BOARDS: Shelf = Shelf::new(16 << 20, usize::MAX);

/// A communicator's board. The lock is never waited for: it only finds out a program that races.
#[derive(Default)]
pub(super) struct LazyBoard(Mutex<State>);

/// After a panic the lock is free, and the board is as any unfinished collective leaves it.
impl std::panic::RefUnwindSafe for LazyBoard {}

#[derive(Default)]
enum State {
    #[default]
    Untried,
    Missing,
    Ready(Board, #[expect(dead_code, reason = "it holds the board's memory")] Loan),
}

impl LazyBoard {
    /// Runs a collective that suits a board and has passed its check. Gives `false` if there is no board.
    #[inline]
    pub fn run(&self, call: &Call, comm: &Comm, collective: &Collective) -> Result<bool> {
        let mut state = self.0.try_lock().ok_or(Error::Communicator(
            "another collective of this communicator is under way; give each thread a duplicate of its own",
        ))?;
        // The ranks' tags stay in step, so all set it up in the same call.
        if matches!(*state, State::Untried) && comm.collectives_begun() >= COLLECTIVES_BEFORE {
            *state = set_up(call, comm, collective)?;
        }
        let State::Ready(board, _) = &mut *state else { return Ok(false) };
        let mut waiter = Waiter { call, comm, result: Ok(()) };
        let result = board.run(collective, take_tag(comm, collective), &mut waiter);
        waiter.result?;
        Ok(result.map(|()| true)?)
    }
}

impl std::fmt::Debug for LazyBoard {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("LazyBoard").finish_non_exhaustive()
    }
}

/// One rank lends the memory. That is the root if there is one, which so still waits for nobody.
#[cold]
fn set_up(call: &Call, comm: &Comm, collective: &Collective) -> Result<State> {
    let lender = match *collective {
        Collective::Broadcast { root: Root::Rank(root), .. }
        | Collective::Scatter { root: Root::Rank(root), .. } => root,
        _ => 0,
    };
    let (made, ticket) = (comm.rank() == lender).then(|| make(comm)).flatten().unzip();
    let mut ticket = ticket.unwrap_or_default();
    // SAFETY: the ticket outlives the collective.
    let data = unsafe { Data::bytes(ticket.as_mut_ptr().cast(), size_of::<Ticket>()) };
    run_by_messages(call, comm, &Collective::Broadcast { data, root: Root::Rank(lender) }, TICKET)?;

    let loan = if comm.rank() == lender || ticket == Ticket::default() {
        made
    } else {
        Loan::borrow(comm.group().member(lender), ticket, Board::bytes(comm.size()))?
    };
    let Some(loan) = loan else { return Ok(State::Missing) };
    // SAFETY: `make` cleared it for this communicator, and the loan is kept beside the board.
    Ok(State::Ready(unsafe { Board::new(loan.view().base(), comm.topology()) }, loan))
}

fn make(comm: &Comm) -> Option<(Loan, Ticket)> {
    let others = (0..comm.size()).filter(|&rank| rank != comm.rank()).map(|rank| comm.group().member(rank));
    let (loan, ticket) = BOARDS.lend(Board::bytes(comm.size()), others)?;
    // SAFETY: it has so many bytes, and nobody else has it yet.
    unsafe { loan.view().base().write_bytes(0, Board::bytes_to_clear(comm.size())) };
    Some((loan, ticket))
}

/// Waits at a board on behalf of one collective.
struct Waiter<'a> {
    call: &'a Call,
    comm: &'a Comm,
    /// Fails if another thread finalizes meanwhile.
    result: Result<(), sendi_runtime::Error>,
}

impl Waiter<'_> {
    fn note<T>(&mut self, result: Result<T, sendi_runtime::Error>) -> Option<T> {
        result.map_err(|failure| self.result = Err(failure)).ok()
    }
}

impl Attendant for Waiter<'_> {
    fn core(&self) -> u16 {
        sendi_runtime::core() as u16
    }

    #[inline]
    fn linger(&mut self, missing: impl FnMut() -> Option<bool>) -> bool {
        self.note(sendi_runtime::linger(*self.call, missing)).unwrap_or(true)
    }

    fn make_progress(&mut self) {
        self.note(sendi_runtime::make_progress());
    }

    fn wake(&mut self, rank: usize, tag: i32) {
        let to = self.comm.collective_to(rank, tag);
        self.note(sendi_runtime::send(*self.call, to, Buffer::empty(), Mode::Standard));
    }

    fn sleep(&mut self, rank: usize, tag: i32) -> usize {
        let from = self.comm.collective_from(rank, tag);
        self.note(sendi_runtime::recv(*self.call, from, Buffer::empty())).map_or(0, |outcome| outcome.len)
    }
}
