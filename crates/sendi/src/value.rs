//! Messages that are `serde` values, in the `postcard` format.

use std::any::type_name;

use sendi_runtime::{Allocation, Call};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Communicator, Destination, Error, OwnedRecv, OwnedSend, Result, Source, Status, Tag};

impl Communicator {
    /// Sends any value that `serde` can write.
    ///
    /// The format, `postcard`, does not describe itself. The receiver must ask for the same type, and that
    /// type cannot use untagged enums or flattened fields.
    ///
    /// ```
    /// use std::collections::BTreeMap;
    /// # let world = sendi::init()?;
    /// let counts = BTreeMap::from([("whale".to_string(), 1685u32)]);
    /// world.send_value(&counts, world.rank(), 0)?;
    /// assert_eq!(world.recv_value::<BTreeMap<String, u32>>(world.rank(), 0)?.0, counts);
    /// # world.finalize()?; Ok::<(), sendi::Error>(())
    /// ```
    #[track_caller]
    pub fn send_value(
        &self,
        value: &(impl Serialize + ?Sized),
        to: impl Into<Destination>,
        tag: i32,
    ) -> Result<()> {
        self.send(&encode(value)?, to, tag)
    }

    /// Receives a value of any length.
    #[track_caller]
    pub fn recv_value<V: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(V, Status)> {
        let from = self.incoming(from, tag)?;
        self.receive(Call::here("recv_value"), |pml| pml.recv_allocating(from, 1), decode)
    }

    /// Starts to send a value. The request owns the encoded bytes, so `value` is free at once.
    pub fn isend_value(
        &self,
        value: &(impl Serialize + ?Sized),
        to: impl Into<Destination>,
        tag: i32,
    ) -> Result<OwnedSend<Vec<u8>>> {
        self.isend(encode(value)?, to, tag)
    }

    /// Starts to receive a value.
    pub fn irecv_value<V: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<OwnedRecv<V>> {
        OwnedRecv::allocating(self, self.incoming(from, tag)?, 1, decode)
    }
}

fn encode<V: Serialize + ?Sized>(value: &V) -> Result<Vec<u8>> {
    postcard::to_vec(value)
        .map_err(|cause| Error::Value(format!("cannot serialize a `{}`: {cause}", type_name::<V>())))
}

fn decode<V: DeserializeOwned>(bytes: Allocation) -> Result<V> {
    let cause = match postcard::take_from_bytes(&bytes) {
        Ok((value, [])) => return Ok(value),
        Ok((_, rest)) => format!("{} bytes are left over", rest.len()),
        Err(cause) => cause.to_string(),
    };
    let wanted = type_name::<V>();
    Err(Error::Value(format!(
        "the message is not a `{wanted}` ({cause}): receive it as the type that was sent"
    )))
}
