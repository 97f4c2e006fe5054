//! Queue pairs and their send requests.

use std::ptr;
use std::sync::Arc;

use ibverbs_sys::*;
use sendi_btl::Error;

use super::completions::{SENT, Shared};
use super::{Adapter, CompletionQueue, Owned, SharedQueue, Span, check};
use crate::path::{Path, Retries};

/// Any key with the top bit clear will do, since a secret guards the job.
const DATAGRAM_KEY: u32 = 0x5e4d_1001;

/// A sender that finds a shared queue empty tries again every 0.64 ms, for ever.
const RNR_TIMER: u8 = 12;
const RNR_FOR_EVER: u8 = 7;

#[derive(Clone, Copy)]
pub(crate) enum Kind<'a> {
    Reliable { inline: u32, shared: Option<&'a Arc<SharedQueue>> },
    Datagram,
}

/// A send queue and a receive queue.
pub struct QueuePair {
    pub(super) pair: Owned<ibv_qp>,
    port: u8,
    inline: u32,
    shared_queue: Option<Arc<SharedQueue>>,
    completions: Arc<Shared>,
}

/// A send work request.
pub(crate) struct Request<'a> {
    pub operation: Operation<'a>,
    pub payload: Payload<'a>,
    /// Asks for a completion with this id.
    pub signal: Option<u32>,
}

#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Send { immediate: u32 },
    Datagram { to: &'a AddressHandle, pair: u32 },
    Read { address: u64, key: u32 },
    Write { address: u64, key: u32 },
}

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Empty,
    /// Copied into the request, so it needs no registration and is free again at once.
    Inline(&'a [u8]),
    Registered(Span),
}

impl QueuePair {
    /// A queue pair that takes receive buffers. A datagram pair can also send; a reliable one must connect.
    pub(crate) fn new(
        completions: &CompletionQueue,
        port: u8,
        kind: Kind<'_>,
        sends: usize,
        receives: usize,
    ) -> Result<Self, Error> {
        let (qp_type, max_inline_data, shared_queue) = match kind {
            Kind::Reliable { inline, shared } => (ibv_qp_type::IBV_QPT_RC, inline, shared.cloned()),
            Kind::Datagram => (ibv_qp_type::IBV_QPT_UD, 0, None),
        };
        let completions = completions.shared.clone();
        let mut wanted = ibv_qp_init_attr {
            send_cq: completions.queue.as_ptr(),
            recv_cq: completions.queue.as_ptr(),
            srq: shared_queue.as_ref().map_or(ptr::null_mut(), |shared| shared.queue.as_ptr()),
            cap: ibv_qp_cap {
                max_send_wr: sends as u32,
                max_recv_wr: receives as u32,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data,
            },
            qp_type,
            ..Default::default()
        };
        // SAFETY: the pair keeps all that it names alive, and is paired with its destructor.
        let pair = unsafe {
            let raw = ibv_create_qp(completions.adapter.domain.as_ptr(), &mut wanted);
            Owned::new(raw, ibv_destroy_qp, "create an RDMA queue pair")?
        };
        let pair = Self { pair, port, inline: wanted.cap.max_inline_data, shared_queue, completions };
        pair.initialize(kind).map(|()| pair)
    }

    fn initialize(&self, kind: Kind<'_>) -> Result<(), Error> {
        use {ibv_access_flags as Access, ibv_qp_attr_mask as Mask, ibv_qp_state::*};
        let attributes = ibv_qp_attr {
            port_num: self.port,
            qkey: DATAGRAM_KEY,
            qp_access_flags: (Access::IBV_ACCESS_REMOTE_READ | Access::IBV_ACCESS_REMOTE_WRITE).0,
            ..Default::default()
        };
        let place = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT;
        if let Kind::Reliable { .. } = kind {
            return self.enter(IBV_QPS_INIT, attributes, place | Mask::IBV_QP_ACCESS_FLAGS);
        }
        self.enter(IBV_QPS_INIT, attributes, place | Mask::IBV_QP_QKEY)?;
        self.enter(IBV_QPS_RTR, attributes, Mask(0))?;
        self.enter(IBV_QPS_RTS, attributes, Mask::IBV_QP_SQ_PSN)
    }

    /// Joins a reliable pair to the `remote` one. Both number their packets from `first_packet`.
    pub(crate) fn connect(
        &self,
        path: &Path,
        remote: u32,
        first_packet: u32,
        retries: Retries,
    ) -> Result<(), Error> {
        use {ibv_qp_attr_mask as Mask, ibv_qp_state::*};
        let attributes = ibv_qp_attr {
            ah_attr: route(self.port, path),
            path_mtu: path.mtu.ilog2() - 7,
            dest_qp_num: remote,
            rq_psn: first_packet & 0xff_ffff,
            sq_psn: first_packet & 0xff_ffff,
            max_dest_rd_atomic: path.reads,
            max_rd_atomic: path.reads,
            min_rnr_timer: RNR_TIMER,
            timeout: retries.timeout,
            retry_cnt: Retries::COUNT,
            // With credits a queue is never empty, so a send that finds it so is a fault to report.
            rnr_retry: if self.shared_queue.is_some() { RNR_FOR_EVER } else { 0 },
            ..Default::default()
        };
        let to_receive = Mask::IBV_QP_AV
            | Mask::IBV_QP_PATH_MTU
            | Mask::IBV_QP_DEST_QPN
            | Mask::IBV_QP_RQ_PSN
            | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
            | Mask::IBV_QP_MIN_RNR_TIMER;
        let to_send = Mask::IBV_QP_SQ_PSN
            | Mask::IBV_QP_MAX_QP_RD_ATOMIC
            | Mask::IBV_QP_RETRY_CNT
            | Mask::IBV_QP_RNR_RETRY
            | Mask::IBV_QP_TIMEOUT;
        self.enter(IBV_QPS_RTR, attributes, to_receive)?;
        self.enter(IBV_QPS_RTS, attributes, to_send)
    }

    fn enter(&self, qp_state: u32, attributes: ibv_qp_attr, mask: ibv_qp_attr_mask) -> Result<(), Error> {
        let mut attributes = ibv_qp_attr { qp_state, ..attributes };
        let mask = mask | ibv_qp_attr_mask::IBV_QP_STATE;
        // SAFETY: the pair is alive.
        let code = unsafe { ibv_modify_qp(self.pair.as_ptr(), &mut attributes, mask.0 as _) };
        check(code, "set up an RDMA queue pair")
    }

    pub(crate) fn number(&self) -> u32 {
        // SAFETY: the pair is alive, and its number never changes.
        unsafe { (*self.pair.as_ptr()).qp_num }
    }

    /// The inline size that was granted.
    pub(crate) fn inline(&self) -> u32 {
        self.inline
    }

    /// The adapter that it is on.
    #[inline]
    pub fn adapter(&self) -> &Arc<Adapter> {
        &self.completions.adapter
    }

    #[inline]
    pub(crate) fn post(&self, Request { operation, payload, signal }: Request<'_>) -> Result<(), Error> {
        use ibv_wr_opcode::*;
        let (mut span, flags) = match payload {
            Payload::Empty => (ibv_sge::default(), 0),
            Payload::Registered(Span(span)) => (span, 0),
            Payload::Inline(bytes) => (
                ibv_sge {
                    addr: bytes.as_ptr().expose_provenance() as u64,
                    length: bytes.len() as u32,
                    lkey: 0,
                },
                ibv_send_flags::IBV_SEND_INLINE.0,
            ),
        };
        let mut request = ibv_send_wr {
            wr_id: u64::from(signal.unwrap_or(0)) << 32 | SENT,
            // Some adapters read an entry of length 0 as one of 2 GiB.
            num_sge: (span.length > 0).into(),
            sg_list: &mut span,
            send_flags: flags | signal.map_or(0, |_| ibv_send_flags::IBV_SEND_SIGNALED.0),
            ..Default::default()
        };
        request.opcode = match operation {
            Operation::Send { immediate } => {
                request.__bindgen_anon_1.imm_data = immediate.to_be();
                IBV_WR_SEND_WITH_IMM
            }
            Operation::Datagram { to, pair } => {
                request.wr.ud.ah = to.handle.as_ptr();
                request.wr.ud.remote_qpn = pair;
                request.wr.ud.remote_qkey = DATAGRAM_KEY;
                IBV_WR_SEND
            }
            Operation::Read { address, key } | Operation::Write { address, key } => {
                request.wr.rdma.remote_addr = address;
                request.wr.rdma.rkey = key;
                if let Operation::Read { .. } = operation { IBV_WR_RDMA_READ } else { IBV_WR_RDMA_WRITE }
            }
        };
        let post = self.adapter().operations().post_send.expect("every provider sends");
        // SAFETY: the pair is alive, and inline bytes are copied during the call. The adapter refuses any
        // other memory unless it is still registered.
        check(unsafe { post(self.pair.as_ptr(), &mut request, &mut ptr::null_mut()) }, "post an RDMA send")
    }
}

/// The destination of datagrams, to be kept until they have completed.
pub(crate) struct AddressHandle {
    handle: Owned<ibv_ah>,
    _adapter: Arc<Adapter>,
}

impl AddressHandle {
    pub fn new(from: &QueuePair, path: &Path) -> Result<Self, Error> {
        // SAFETY: the domain is alive, and the result is paired with its destructor.
        let handle = unsafe {
            let raw = ibv_create_ah(from.adapter().domain.as_ptr(), &mut route(from.port, path));
            Owned::new(raw, ibv_destroy_ah, "find a route")?
        };
        Ok(Self { handle, _adapter: from.adapter().clone() })
    }
}

fn route(port_num: u8, path: &Path) -> ibv_ah_attr {
    let header = |(sgid_index, to): (u8, std::net::Ipv6Addr)| ibv_global_route {
        dgid: ibv_gid { raw: to.octets() },
        sgid_index,
        hop_limit: 64,
        ..Default::default()
    };
    ibv_ah_attr {
        grh: path.global.map_or_default(header),
        is_global: path.global.is_some().into(),
        dlid: path.lid,
        static_rate: path.pace.code(),
        port_num,
        ..Default::default()
    }
}
