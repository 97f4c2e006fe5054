//! A rank's end of the protocol.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use crate::connection::{Connection, unexpected};
use crate::wire::{Malformed, Reply, Request};
use crate::{Aborter, Error, environment, mapping, sys};

/// The bytes of a value that go in one line: with a mark and in hex, within every launcher's 512.
const PIECE: usize = 255;
const MORE_FOLLOWS: &str = "1";
const LAST: &str = "0";

/// A rank's connection to its launcher.
///
/// Its descriptor is readable once [`leave_barrier`](Self::leave_barrier) would not block, or when the
/// launcher has gone.
#[derive(Debug)]
pub struct Client {
    connection: Connection,
    rank: u32,
    size: u32,
    app_number: u32,
    keeper: Option<u32>,
    cores: Option<u32>,
    store: String,
}

impl Client {
    /// Joins the job. `None` if no launcher started this process; an error with the remedy if one did
    /// that does not serve PMI-1.
    pub fn from_env() -> Result<Option<Self>, Error> {
        let Some(seat) = environment::seat(|name| std::env::var(name).ok())? else { return Ok(None) };
        let socket = sys::adopt(seat.fd).map(UnixStream::from).and_then(|socket| {
            socket.take_error()?;
            socket.set_nonblocking(false)?;
            Ok(socket)
        });
        let socket = socket.map_err(|error| Error::Variable {
            name: "PMI_FD",
            problem: format!("is {}, which cannot be used ({error})", seat.fd),
        })?;
        Self::join(socket, seat.rank, seat.size).map(Some)
    }

    fn join(socket: UnixStream, rank: u32, size: u32) -> Result<Self, Error> {
        let connection = Connection::new(socket);
        let mut client =
            Self { connection, rank, size, app_number: 0, keeper: None, cores: None, store: String::new() };
        for request in [Request::Init, Request::GetStoreName, Request::GetAppNumber] {
            match client.connection.call(&request)? {
                Reply::Init { keeper, cores } => (client.keeper, client.cores) = (keeper, cores),
                Reply::StoreName(name) => client.store = name,
                Reply::AppNumber(number) => client.app_number = number.try_into().unwrap_or(0),
                other => return Err(unexpected(&other)),
            }
        }
        Ok(client)
    }

    /// This process's rank.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Which of the job's programs this is, from 0.
    pub fn app_number(&self) -> u32 {
        self.app_number
    }

    /// The keeper's process id when the launcher is `sendi run`, which ends the job when a rank dies.
    pub fn keeper(&self) -> Option<u32> {
        self.keeper
    }

    /// How many cores this host's ranks have between them, when the launcher is `sendi run`.
    pub fn cores(&self) -> Option<u32> {
        self.cores
    }

    /// Another descriptor that `sendi run` opened for this rank, whose number is in `variable`.
    pub fn inherit(&self, variable: &str) -> Option<OwnedFd> {
        self.keeper?;
        sys::adopt(std::env::var(variable).ok()?.parse().ok()?).ok()
    }

    /// Each rank's host, numbered from 0 in order of appearance. Every rank must call it, outside a
    /// barrier: where the launcher does not say, they exchange their host names.
    pub fn hosts(&mut self) -> Result<Vec<u32>, Error> {
        if let Some(hosts) =
            self.get_text(mapping::KEY.into())?.and_then(|text| mapping::parse(&text, self.size))
        {
            return Ok(hosts);
        }
        self.put(&format!("pmi-host-{}", self.rank), host_name().as_bytes())?;
        self.enter_barrier()?;
        self.leave_barrier()?;
        let names: Result<Vec<_>, _> =
            (0..self.size).map(|rank| self.get(&format!("pmi-host-{rank}"))).collect();
        Ok(mapping::numbered(names?))
    }

    /// Stores a value of any length, which every rank can get after the next barrier.
    pub fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        let count = value.len().div_ceil(PIECE).max(1);
        for index in 0..count {
            let mark = if index + 1 < count { MORE_FOLLOWS } else { LAST };
            let piece = &value[index * PIECE..value.len().min((index + 1) * PIECE)];
            let (key, value) = (piece_key(key, index)?, format!("{mark}{}", hex::encode(piece)));
            self.expect(&Request::Put { store: self.store.clone(), key, value }, &Reply::Put)?;
        }
        Ok(())
    }

    /// The value that some rank put before the last barrier. It may be called inside a later one.
    pub fn get(&mut self, key: &str) -> Result<Vec<u8>, Error> {
        let mut value = Vec::new();
        for index in 0.. {
            let text = self.get_text(piece_key(key, index)?)?.ok_or_else(|| Error::Missing(key.into()))?;
            let piece = text.get(1..).and_then(|digits| hex::decode(digits).ok());
            value.extend(piece.ok_or_else(|| Malformed(format!("it changed the value of {key}")))?);
            if text.starts_with(LAST) {
                break;
            }
        }
        Ok(value)
    }

    /// Tells the launcher that this rank has reached the barrier.
    pub fn enter_barrier(&mut self) -> Result<(), Error> {
        self.connection.enter_barrier()
    }

    /// Waits until every rank has entered the barrier.
    pub fn leave_barrier(&mut self) -> Result<(), Error> {
        self.connection.leave_barrier()
    }

    /// Leaves the job, after which the process may exit.
    pub fn finalize(mut self) -> Result<(), Error> {
        self.leave_barrier()?;
        self.expect(&Request::Finalize, &Reply::Finalize)
    }

    /// A handle that can end the job.
    pub fn aborter(&self) -> Aborter {
        Aborter { socket: self.connection.socket.clone(), rank: self.rank, has_keeper: self.keeper.is_some() }
    }

    fn get_text(&mut self, key: String) -> Result<Option<String>, Error> {
        match self.connection.call(&Request::Get { store: self.store.clone(), key })? {
            Reply::Get(text) => Ok(text),
            other => Err(unexpected(&other)),
        }
    }

    fn expect(&mut self, request: &Request, expected: &Reply) -> Result<(), Error> {
        let reply = self.connection.call(request)?;
        (reply == *expected).ok_or_else(|| unexpected(&reply))
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.connection.socket.as_fd()
    }
}

fn piece_key(key: &str, index: usize) -> Result<String, Error> {
    let allowed = key.len() <= 48 && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
    allowed.then(|| format!("{key}.{index}")).ok_or_else(|| Error::Key(key.into()))
}

pub(crate) fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader, Write};

    use nix::poll::{PollFd, PollFlags, poll};
    use proptest::prelude::*;

    use super::*;

    /// A client of a one-rank launcher with no mapping. It ends the first barrier at once, and each later
    /// one just before the reply to the next request.
    fn client() -> Client {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        std::thread::spawn(move || {
            let (mut store, mut barriers, mut held) = (HashMap::new(), 0, String::new());
            for line in BufReader::new(theirs.try_clone().unwrap()).lines().map_while(Result::ok) {
                let reply = match line.parse().unwrap() {
                    Request::Init => Reply::Init { keeper: None, cores: None },
                    Request::GetMaxes => Reply::Maxes,
                    Request::GetStoreName => Reply::StoreName("job".into()),
                    Request::GetAppNumber => Reply::AppNumber(-1),
                    Request::GetUniverseSize => Reply::UniverseSize(1),
                    Request::Put { key, value, .. } => {
                        assert!(value.len() <= 512);
                        store.insert(key, value);
                        Reply::Put
                    }
                    Request::Get { key, .. } => Reply::Get(store.get(&key).cloned()),
                    Request::BarrierIn if barriers > 0 => {
                        held = Reply::BarrierOut.to_string();
                        continue;
                    }
                    Request::BarrierIn => {
                        barriers += 1;
                        Reply::BarrierOut
                    }
                    Request::Finalize | Request::Abort { .. } => Reply::Finalize,
                };
                theirs.write_all(format!("{}{reply}", std::mem::take(&mut held)).as_bytes()).unwrap();
            }
        });
        Client::join(ours, 0, 1).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]
        #[test]
        fn values_of_any_length_come_back(len in prop_oneof![0..2usize, 254..257usize, 0..2000usize]) {
            let (mut client, value) = (client(), (0..len).map(|i| (i * 7) as u8).collect::<Vec<_>>());
            client.put("address-0", &value).unwrap();
            prop_assert_eq!(client.get("address-0").unwrap(), value);
        }
    }

    #[test]
    fn bad_and_missing_keys_are_errors() {
        assert!(matches!(client().get("nobody"), Err(Error::Missing(_))));
        assert!(matches!(client().put("a b", b""), Err(Error::Key(_))));
    }

    #[test]
    fn a_barrier_that_ends_during_a_get_still_wakes_its_waiter() {
        let mut client = client();
        assert_eq!(client.hosts().unwrap(), [0]);
        client.put("key", b"value").unwrap();
        client.enter_barrier().unwrap();
        for _ in 0..2 {
            assert_eq!(client.get("key").unwrap(), b"value");
            assert_eq!(poll(&mut [PollFd::new(client.as_fd(), PollFlags::POLLIN)], 10_000u16), Ok(1));
        }
        client.leave_barrier().unwrap();
        client.finalize().unwrap();
    }
}
