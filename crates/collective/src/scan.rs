//! Prefix reductions, on adjacent bytes.

use crate::reduce::Operands;
use crate::scratch::Scratch;
use crate::team::{Batch, Team};
use crate::tuning::{SEGMENT, SEVERAL};
use crate::{Port, View, parcel};

pub async fn scan<P: Port>(team: &mut Team<'_, P>, data: Operands<'_>, inclusive: bool) {
    if team.size() <= SEVERAL / 2 || data.len() >= team.size() * SEGMENT / 2 {
        along_chain(team, data, inclusive).await;
    } else if inclusive {
        by_doubling(team, data).await;
    } else {
        let (size, me) = (team.size(), team.me());
        let prefix = Scratch::new(data.len());
        by_doubling(team, Operands { into: prefix.view(), ..data }).await;
        let outgoing = |to| (to == me + 1 && to < size).then(|| prefix.view());
        team.exchange(outgoing, |source| (source + 1 == me).then_some(data.into)).await;
    }
}

/// The least work, with segments following one another along the chain.
async fn along_chain<P: Port>(team: &mut Team<'_, P>, data: Operands<'_>, inclusive: bool) {
    let (me, last) = (team.me(), team.size() - 1);
    let (len, segments) = data.segments(SEGMENT);
    let scratch = Scratch::new(if me > 0 && (data.in_place() || !inclusive) { len } else { 0 });
    for segment in 0..segments {
        let Operands { from, into, op } = data.chunk(segment, len);
        let spare = scratch.view().chunk(0, from.len());
        let mut prefix = from;
        if me > 0 && inclusive {
            let incoming = if data.in_place() { spare } else { into };
            parcel::recv(team, me - 1, incoming, |earlier| op.apply(earlier, from, into)).await;
            prefix = into;
        } else if me > 0 {
            if data.in_place() && me < last {
                spare.copy_from(from);
                prefix = spare;
            }
            parcel::recv_into(team, me - 1, into).await;
            if me < last {
                op.apply(into, prefix, spare);
                prefix = spare;
            }
        }
        if me < last {
            parcel::send(team, me + 1, prefix).await;
        }
        if me == 0 && inclusive {
            into.copy_from(from);
        }
    }
}

/// Hillis and Steele's algorithm: each step doubles the ranks that a prefix covers.
async fn by_doubling<P: Port>(team: &mut Team<'_, P>, data: Operands<'_>) {
    let (size, me) = (team.size(), team.me());
    let incoming = Scratch::new(data.len());
    let mut batch = Batch::<P>::new();
    let mut prefix = data.from;
    for level in 0..(size - 1).bit_width() {
        let distance = 1 << level;
        if me + distance < size {
            parcel::start_send(team, &mut batch, me + distance, prefix).await;
        }
        // A message that is still leaving may be the very bytes that the result replaces.
        let is_leaving = !batch.is_empty();
        let fold = |earlier: View| data.op.apply(earlier, prefix, data.into);
        if me >= distance && is_leaving {
            parcel::recv_into(team, me - distance, incoming.view()).await;
            team.finish(&mut batch).await;
            fold(incoming.view());
        } else if me >= distance {
            parcel::recv(team, me - distance, incoming.view(), fold).await;
        }
        team.finish(&mut batch).await;
        if me >= distance {
            prefix = data.into;
        }
    }
    data.into.copy_from(prefix);
}
