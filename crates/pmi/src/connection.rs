//! Requests and replies on the launcher's socket, also while a barrier is open.

use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use crate::wire::{Lines, Reply, Request};
use crate::{Error, sys};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Barrier {
    Outside,
    Entered,
    /// Its end arrived during another call. The reply to an idle request now stands in for it, so that the
    /// socket is readable all the same.
    Passed,
}

#[derive(Debug)]
pub struct Connection {
    pub socket: Arc<UnixStream>,
    lines: Lines,
    barrier: Barrier,
}

impl Connection {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket: Arc::new(socket), lines: Lines::default(), barrier: Barrier::Outside }
    }

    pub fn call(&mut self, request: &Request) -> Result<Reply, Error> {
        match self.barrier {
            Barrier::Outside => {}
            // Slurm takes whatever one read returns for one request, and `barrier_in` has no reply to wait for.
            Barrier::Entered => {
                while sys::has_unread_output(&self.socket) {
                    std::thread::sleep(Duration::from_micros(50));
                }
            }
            Barrier::Passed => drop(self.receive()?),
        }
        send(&self.socket, request)?;
        let mut reply = self.receive()?;
        if self.barrier == Barrier::Entered && (reply == Reply::BarrierOut || !self.lines.is_empty()) {
            self.barrier = Barrier::Passed;
            let second = self.receive()?;
            if reply == Reply::BarrierOut {
                reply = second;
            }
        }
        if self.barrier == Barrier::Passed {
            send(&self.socket, &Request::GetMaxes)?;
        }
        Ok(reply)
    }

    pub fn enter_barrier(&mut self) -> Result<(), Error> {
        self.leave_barrier()?;
        self.barrier = Barrier::Entered;
        Ok(send(&self.socket, &Request::BarrierIn)?)
    }

    pub fn leave_barrier(&mut self) -> Result<(), Error> {
        if std::mem::replace(&mut self.barrier, Barrier::Outside) == Barrier::Outside {
            return Ok(());
        }
        match self.receive()? {
            Reply::BarrierOut | Reply::Maxes => Ok(()),
            other => Err(unexpected(&other)),
        }
    }

    fn receive(&mut self) -> Result<Reply, Error> {
        loop {
            if let Some(reply) = self.lines.take()? {
                return Ok(reply);
            }
            match self.lines.fill(&*self.socket) {
                Ok(0) => return Err(io::Error::other("it has gone").into()),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error.into()),
                _ => {}
            }
        }
    }
}

/// Writes the request in one piece, as launchers expect.
pub fn send(mut socket: &UnixStream, request: &Request) -> io::Result<()> {
    socket.write_all(request.to_string().as_bytes())
}

pub fn unexpected(reply: &Reply) -> Error {
    crate::wire::Malformed(format!("{:?} came out of turn", reply.to_string().trim_end())).into()
}
