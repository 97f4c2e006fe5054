//! Finding, opening and questioning adapters.

use std::ffi::{CStr, c_char};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::{fs, ptr, slice};

use ibverbs_sys::*;
use sendi_btl::Error;

use super::{CompletionQueue, Kind, Owned, QueuePair, check, set_nonblocking};
use crate::gid::{Gid, Protocol};
use crate::inventory::{Device, Grant, Port};
use crate::rate::{Speed, Width};

/// An open device and one protection domain on it.
pub struct Adapter {
    pub(super) domain: Owned<ibv_pd>,
    pub(super) context: Owned<ibv_context>,
}

/// An asynchronous event that calls for action.
pub(crate) enum Event {
    /// The shared receive queue fell below its limit.
    RunningLow,
    /// The device or one of its queues has stopped.
    Fatal(String),
    /// Nothing that completions do not also tell.
    Other,
}

/// Describes the adapters that can be opened, and fails only if there are some and none can.
pub(crate) fn survey(inline_request: u32) -> Result<Vec<Device>, Error> {
    let (mut devices, mut failure) = (Vec::new(), None);
    for name in DeviceList::new().names() {
        match Adapter::open(&name).and_then(|adapter| adapter.describe(name, inline_request)) {
            Ok(device) => devices.push(device),
            Err(cause) => {
                failure = Some(Error::Unusable(format!("{cause}; check access to /dev/infiniband")))
            }
        }
    }
    devices.sort_by(|one, other| one.name.cmp(&other.name));
    failure.filter(|_| devices.is_empty()).map_or(Ok(devices), Err)
}

struct DeviceList {
    start: *mut *mut ibv_device,
    len: usize,
}

impl DeviceList {
    fn new() -> Self {
        let mut count = 0;
        // SAFETY: neither call has a precondition. The first keeps pinned pages from a child process where
        // the kernel does not, and fails only if the program has already registered memory of its own.
        let start = unsafe {
            ibv_fork_init();
            ibv_get_device_list(&mut count)
        };
        // A kernel without RDMA gives no list rather than an empty one.
        Self { start, len: if start.is_null() { 0 } else { count as usize } }
    }

    fn names(&self) -> Vec<String> {
        // SAFETY: the list holds `len` devices, which live until it is freed.
        (0..self.len).map(|index| text(unsafe { &(**self.start.add(index)).name })).collect()
    }
}

impl Drop for DeviceList {
    fn drop(&mut self) {
        if !self.start.is_null() {
            // SAFETY: the list is ours, and a device that was opened outlives it.
            unsafe { ibv_free_device_list(self.start) };
        }
    }
}

fn text(field: &[c_char]) -> String {
    // SAFETY: the same memory, as bytes.
    let bytes = unsafe { slice::from_raw_parts(field.as_ptr().cast(), field.len()) };
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into()
}

impl Adapter {
    pub(crate) fn open(name: &str) -> Result<Arc<Self>, Error> {
        let (list, action) = (DeviceList::new(), format!("open RDMA device {name}"));
        let index = list.names().iter().position(|listed| listed == name);
        let index = index.ok_or_else(|| Error::os(&action, nix::Error::ENODEV))?;
        // SAFETY: the index is within the list, and each result is paired with its destructor.
        let adapter = unsafe {
            let context = Owned::new(ibv_open_device(*list.start.add(index)), ibv_close_device, &action)?;
            Self { domain: Owned::new(ibv_alloc_pd(context.as_ptr()), ibv_dealloc_pd, &action)?, context }
        };
        set_nonblocking(adapter.as_fd())?;
        Ok(Arc::new(adapter))
    }

    /// The entry points that C reaches through inline functions.
    pub(super) fn operations(&self) -> &ibv_context_ops {
        // SAFETY: the table is filled when the device is opened and never changes.
        unsafe { &(*self.context.as_ptr()).ops }
    }

    /// The next asynchronous event, if one waits.
    pub(crate) fn next_event(&self) -> Option<Event> {
        let mut event = ibv_async_event::default();
        // SAFETY: the context is open, and each event is acknowledged once. Event names are static.
        let name = unsafe {
            if ibv_get_async_event(self.context.as_ptr(), &mut event) != 0 {
                return None;
            }
            ibv_ack_async_event(&mut event);
            CStr::from_ptr(ibv_event_type_str(event.event_type))
        };
        Some(match event.event_type {
            IBV_EVENT_SRQ_LIMIT_REACHED => Event::RunningLow,
            IBV_EVENT_DEVICE_FATAL | IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR => {
                Event::Fatal(name.to_string_lossy().into())
            }
            _ => Event::Other,
        })
    }

    fn describe(self: Arc<Self>, name: String, inline_request: u32) -> Result<Device, Error> {
        let mut about = ibv_device_attr::default();
        // SAFETY: the context is open.
        check(unsafe { ibv_query_device(self.context.as_ptr(), &mut about) }, "query an RDMA device")?;
        let ports = (1..=about.phys_port_cnt).map(|number| self.query_port(number));
        let ports = ports.collect::<Result<Vec<_>, _>>()?;
        let gids = self.gids(ports.iter().map(|port| port.gid_tbl_len as usize).sum())?;
        let completions = CompletionQueue::new(&self, 2)?;
        let try_inline = |inline| {
            let kind = Kind::Reliable { inline, shared: None };
            QueuePair::new(&completions, 1, kind, 1, 1).map(|pair| pair.inline())
        };
        Ok(Device {
            name,
            vendor_id: about.vendor_id,
            part_id: about.vendor_part_id,
            hardware: about.hw_ver,
            firmware: text(&about.fw_ver),
            inline: match self.device().transport_type {
                IBV_TRANSPORT_IB => Grant::negotiate(inline_request, try_inline),
                _ => Grant::Refused("it is neither InfiniBand nor RoCE".into()),
            },
            srq_capacity: if about.max_srq > 0 { about.max_srq_wr as u32 } else { 0 },
            reads: about.max_qp_rd_atom.min(about.max_qp_init_rd_atom).min(16) as u8,
            ports: (1..).zip(&ports).map(|(number, port)| self.describe_port(number, port, &gids)).collect(),
        })
    }

    fn device(&self) -> &ibv_device {
        // SAFETY: an open context keeps its device.
        unsafe { &*(*self.context.as_ptr()).device }
    }

    fn query_port(&self, number: u8) -> Result<ibv_port_attr, Error> {
        let mut port = ibv_port_attr::default();
        // SAFETY: the exported function fills an older structure, which is a prefix of this one.
        let code = unsafe { ibv_query_port(self.context.as_ptr(), number, ptr::from_mut(&mut port).cast()) };
        check(code, "query an RDMA port").map(|()| port)
    }

    fn gids(&self, capacity: usize) -> Result<Vec<ibv_gid_entry>, Error> {
        let mut table = vec![ibv_gid_entry::default(); capacity];
        let (context, size) = (self.context.as_ptr(), size_of::<ibv_gid_entry>());
        // SAFETY: the table has room for `capacity` entries of this size.
        let count = unsafe { _ibv_query_gid_table(context, table.as_mut_ptr(), capacity, 0, size) };
        check(count.min(0) as _, "read an RDMA device's GID table")?;
        table.truncate(count as usize);
        Ok(table)
    }

    fn describe_port(&self, number: u8, port: &ibv_port_attr, gids: &[ibv_gid_entry]) -> Port {
        const GRH_REQUIRED: u8 = 1;
        let gid = |entry: &ibv_gid_entry| {
            let protocol = match entry.gid_type {
                IBV_GID_TYPE_ROCE_V2 => Protocol::RoceV2,
                IBV_GID_TYPE_ROCE_V1 => Protocol::RoceV1,
                _ => Protocol::InfiniBand,
            };
            // SAFETY: any 16 bytes are valid.
            let address = unsafe { entry.gid.raw }.into();
            Some(Gid { index: entry.gid_index.try_into().ok()?, protocol, address })
        };
        // The code of XDR does not fit the byte that the query returns, so the kernel names it only here.
        let rate = fs::read_to_string(format!("{}/ports/{number}/rate", text(&self.device().ibdev_path)));
        let beyond_ndr = rate.ok().and_then(|rate| Speed::from_sysfs(&rate)).filter(|speed| speed.0 > 255);
        Port {
            number,
            state: match port.state {
                ibv_port_state::IBV_PORT_ACTIVE => Port::ACTIVE,
                ibv_port_state::IBV_PORT_INIT => "init",
                ibv_port_state::IBV_PORT_ARMED => "armed",
                _ => "down",
            },
            link_layer: match port.link_layer.into() {
                IBV_LINK_LAYER_ETHERNET => "Ethernet",
                _ => "InfiniBand",
            },
            lid: port.lid,
            sm_lid: port.sm_lid,
            lmc: port.lmc,
            mtu: 128 << port.active_mtu,
            width: Width(port.active_width),
            speed: beyond_ndr.unwrap_or(Speed(port.active_speed.into())),
            needs_grh: port.flags & GRH_REQUIRED != 0,
            gids: gids.iter().filter(|entry| entry.port_num == number.into()).filter_map(gid).collect(),
        }
    }
}

/// Readable while an asynchronous event waits.
impl AsFd for Adapter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is closed with the context.
        unsafe { BorrowedFd::borrow_raw((*self.context.as_ptr()).async_fd) }
    }
}
