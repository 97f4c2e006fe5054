//! Peers' addresses, asked of the launcher when they are first needed.

use std::sync::Arc;

use parking_lot::Mutex;
use sendi_btl::{Directory, Error, Rank};
use sendi_pmi::Client;
use sendi_pml::Transport;

/// What a rank publishes: its version, and each open transport's name and address.
type Card = (String, Vec<(String, Vec<u8>)>);

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// This rank's line to its launcher.
#[derive(Default)]
pub struct Launcher {
    /// `None` for a process that was started alone, and once it has finalized.
    pub client: Option<Client>,
    /// Each transport asks about the same peer in turn.
    last_card: Option<(Rank, Card)>,
}

impl Launcher {
    pub fn new(client: Option<Client>) -> Self {
        Self { client, last_card: None }
    }

    /// Returns once every rank has published its addresses.
    pub fn publish(&mut self, transports: &[Transport]) -> Result<(), sendi_pmi::Error> {
        let Some(client) = &mut self.client else { return Ok(()) };
        let card: Card =
            (VERSION.into(), transports.iter().map(|it| (it.name.into(), it.btl.address())).collect());
        client.put(&key_of(client.rank()), &postcard::to_vec(&card).expect("plain data"))?;
        client.enter_barrier()?;
        client.leave_barrier()
    }

    fn card_of(&mut self, peer: Rank) -> Result<&Card, String> {
        if self.last_card.as_ref().is_none_or(|(rank, _)| *rank != peer) {
            let client = self.client.as_mut().ok_or("this rank has no launcher")?;
            let bytes = client.get(&key_of(peer)).map_err(|error| error.to_string())?;
            let card: Card = postcard::from_bytes(&bytes).map_err(|error| error.to_string())?;
            if card.0 != VERSION {
                return Err(format!(
                    "it uses sendi {} and this rank {VERSION}; build both with one version",
                    card.0
                ));
            }
            self.last_card = Some((peer, card));
        }
        Ok(&self.last_card.as_ref().expect("just set").1)
    }
}

fn key_of(rank: Rank) -> String {
    format!("sendi-{rank}")
}

/// One transport's view of the published addresses.
pub struct Addresses {
    pub transport: &'static str,
    pub launcher: Arc<Mutex<Launcher>>,
}

impl Directory for Addresses {
    fn address_of(&self, peer: Rank) -> Result<Option<Vec<u8>>, Error> {
        let mut launcher = self.launcher.lock();
        let unknown = |cause| Error::Failed(format!("cannot use the address of rank {peer}: {cause}"));
        let (_, addresses) = launcher.card_of(peer).map_err(unknown)?;
        Ok(addresses.iter().find(|(name, _)| name == self.transport).map(|(_, address)| address.clone()))
    }
}
