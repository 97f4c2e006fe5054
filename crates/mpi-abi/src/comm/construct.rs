//! Making communicators (MPI 5.0, sections 7.4.2 and 7.6.2).

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use sendi::raw;

use super::Comm;
use crate::argument::Out;
use crate::call;
use crate::constants::*;
use crate::error::{Result, ensure};
use crate::group::Group;
use crate::handler::Held;
use crate::info::Hints;
use crate::request::Activity;
use crate::table::{Handle, Object, Ref};
use crate::topology::Topology;

impl Comm {
    /// An empty communicator with this one's error handler.
    fn child(&self) -> Result<Self> {
        let handler =
            self.handler.lock().as_ref().map(|held| Held::new(held.handler().handle)).transpose()?;
        Ok(Self { handler: handler.into(), ..Self::default() })
    }

    /// Gives the caller `made` as a child of this communicator, or else `MPI_COMM_NULL`.
    pub fn give(&self, made: Option<raw::Comm>, topology: Option<Topology>, out: Out<Handle>) -> Result {
        let Some(raw) = made else { return out.give(COMM_NULL) };
        Self { raw: raw.into(), topology: topology.map(Arc::new), ..self.child()? }.publish(out)
    }
}

/// Starts to duplicate `comm`, whose attributes are copied now.
fn duplicate(
    comm: Ref<Comm>,
    hints: &Hints,
    out: Out<Handle>,
) -> Result<impl Future<Output = sendi::Result<()>> + Send + use<>> {
    // First, so that the other ranks are not left waiting if a callback fails here.
    let mut duplicating = sendi_runtime::spawn(comm.raw()?.start_duplicate()?);
    let copy = Comm::table().insert(Comm { topology: comm.topology.clone(), ..comm.child()? })?;
    copy.take_hints(hints);
    if let Err(error) = copy.labels.inherit(comm) {
        sendi_runtime::wait_until(call("MPI_Comm_dup"), |_| duplicating.take())??;
        _ = copy.labels.clear(copy.handle);
        Comm::table().release(copy.handle);
        out.set(COMM_NULL);
        return Err(error);
    }
    out.set(copy.handle);
    let copy = copy.keep();
    Ok(async move {
        let copy = copy;
        _ = copy.found.raw.set(duplicating.await?);
        Ok(())
    })
}

pub fn comm_dup(comm: Ref<Comm>, out: Out<Handle>) -> Result {
    comm_dup_with_info(comm, Hints(None), out)
}

pub fn comm_dup_with_info(comm: Ref<Comm>, hints: Hints, out: Out<Handle>) -> Result {
    Ok(raw::run(call("MPI_Comm_dup"), duplicate(comm, &hints, out)?)?)
}

pub fn comm_idup(comm: Ref<Comm>, out: Out<Handle>, request: Out<Handle>) -> Result {
    comm_idup_with_info(comm, Hints(None), out, request)
}

pub fn comm_idup_with_info(comm: Ref<Comm>, hints: Hints, out: Out<Handle>, request: Out<Handle>) -> Result {
    Activity::spawn(duplicate(comm, &hints, out)?).publish(Some(comm), request)
}

pub fn comm_split(comm: Ref<Comm>, color: i32, key: i32, out: Out<Handle>) -> Result {
    ensure!(
        color >= 0 || color == UNDEFINED,
        ERR_ARG,
        "color is {color}, but must be MPI_UNDEFINED or not negative"
    );
    comm.give(comm.raw()?.split(call("MPI_Comm_split"), color.try_into().ok(), key.into())?, None, out)
}

pub fn comm_split_type(comm: Ref<Comm>, kind: i32, key: i32, hints: Hints, out: Out<Handle>) -> Result {
    let says = |key, value: &str| hints.get(key).is_some_and(|given| given == value.as_bytes());
    let known = kind == UNDEFINED || SPLIT_NAMES.iter().any(|&(value, _)| value == kind);
    ensure!(known, ERR_ARG, "split_type is {kind}, which is none of the MPI_COMM_TYPE constants");
    // The host is the only resource that sendi knows of.
    let by_host = match kind {
        COMM_TYPE_SHARED => true,
        COMM_TYPE_HW_GUIDED | COMM_TYPE_RESOURCE_GUIDED => says("mpi_hw_resource_type", "mpi_shared_memory"),
        _ => false,
    };
    let color = by_host.then(raw::Comm::host_color).transpose()?;
    comm.give(comm.raw()?.split(call("MPI_Comm_split_type"), color, key.into())?, None, out)
}

pub fn comm_create(comm: Ref<Comm>, group: Ref<Group>, out: Out<Handle>) -> Result {
    comm.give(comm.raw()?.create(call("MPI_Comm_create"), &group.0)?, None, out)
}

pub fn comm_create_group(comm: Ref<Comm>, group: Ref<Group>, tag: i32, out: Out<Handle>) -> Result {
    comm.give(comm.raw()?.create_among(call("MPI_Comm_create_group"), &group.0, tag)?, None, out)
}

/// A parent for communicators that have none, and the tag that stands for their string.
fn orphanage(text: &[u8], handler: Handle) -> Result<(Comm, i32)> {
    ensure!(
        text.len() <= MAX_STRINGTAG_LEN as usize,
        ERR_ARG,
        "stringtag is longer than {MAX_STRINGTAG_LEN} bytes"
    );
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let parent = Comm { handler: Some(Held::new(handler)?).into(), ..Comm::default() };
    Ok((parent, hasher.finish() as i32 & i32::MAX))
}

pub fn comm_create_from_group(
    group: Ref<Group>,
    text: &[u8],
    _: Hints,
    handler: Handle,
    out: Out<Handle>,
) -> Result {
    let (parent, tag) = orphanage(text, handler)?;
    parent.give(
        raw::Comm::world()?.create_among(call("MPI_Comm_create_from_group"), &group.0, tag)?,
        None,
        out,
    )
}

pub fn intercomm_create(
    local: Ref<Comm>,
    leader: i32,
    bridge: Handle,
    other: i32,
    tag: i32,
    out: Out<Handle>,
) -> Result {
    let raw = local.intra()?;
    let leader = crate::group::rank_in(raw.group(), leader, "local_leader")?;
    let bridge = (raw.rank() == leader).then(|| Comm::find(bridge, "peer_comm")).transpose()?;
    let route = match &bridge {
        Some(bridge) => {
            Some((bridge.raw()?, crate::group::rank_in(bridge.raw()?.peers(), other, "remote_leader")?))
        }
        None => None,
    };
    local.give(Some(raw.connect(call("MPI_Intercomm_create"), leader, route, tag)?), None, out)
}

pub fn intercomm_create_from_groups(
    local: Ref<Group>,
    leader: usize,
    remote: Ref<Group>,
    other: usize,
    text: &[u8],
    _: Hints,
    handler: Handle,
    out: Out<Handle>,
) -> Result {
    let (call, world) = (call("MPI_Intercomm_create_from_groups"), raw::Comm::world()?);
    let (parent, tag) = orphanage(text, handler)?;
    let side = if remote.0.size() == 0 { None } else { world.create_among(call, &local.0, tag)? };
    let connect = |side: raw::Comm| {
        side.connect(call, leader, Some((&world, remote.0.world_rank(other)? as usize)), tag)
    };
    parent.give(side.map(connect).transpose()?, None, out)
}

pub fn intercomm_merge(comm: Ref<Comm>, high: bool, out: Out<Handle>) -> Result {
    comm.give(Some(comm.inter()?.merge(call("MPI_Intercomm_merge"), high)?), None, out)
}
