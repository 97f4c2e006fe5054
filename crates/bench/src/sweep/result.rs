//! What a sweep found.

use sendi::raw::runtime;
use serde::{Deserialize, Serialize};

/// More than a healthy adapter's shared receive queue costs.
const SUSPECT_PENALTY_NS: f64 = 1000.0;
/// How the kernel's software devices are named.
const EMULATED: [&str; 2] = ["rxe", "siw"];

#[derive(Debug, Serialize, Deserialize)]
pub struct Sweep {
    pub ends: [End; 2],
    pub series: Vec<Series>,
    /// For each size, the median of `verbs-srq` less that of `verbs-rc`, if both were measured.
    pub srq_penalty_ns: Option<Vec<f64>>,
    pub hint: Option<String>,
}

/// One of the two ranks.
#[derive(Debug, Serialize, Deserialize)]
pub struct End {
    pub host: String,
    pub transports: Vec<Facts>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Facts {
    pub btl: String,
    pub facts: Vec<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub sendi_limit: Option<usize>,
    pub eager_limit: usize,
    pub points: Vec<Point>,
}

/// The one-way latency of one size.
#[derive(Debug, Serialize, Deserialize)]
pub struct Point {
    pub bytes: usize,
    pub median_ns: f64,
    pub p99_ns: f64,
    pub samples: usize,
    pub btl: String,
    pub path: String,
    /// The part of the messages, in both directions, that took `btl` and `path`.
    pub share: f64,
    /// `None` on a transport that has no inline sends.
    pub inline: Option<bool>,
}

impl End {
    /// This rank, with the transports that have carried its messages.
    pub fn here() -> anyhow::Result<Self> {
        let transports = runtime::with(|pml| {
            let all = pml.transports().iter().zip(pml.counters().transports);
            let used = all.filter(|(_, (_, counters))| counters.paths.iter().any(|path| path.messages > 0));
            used.map(|(it, _)| Facts { btl: it.name.into(), facts: it.btl.facts() }).collect()
        })?;
        Ok(Self { host: nix::unistd::gethostname()?.to_string_lossy().into(), transports })
    }

    fn has_emulated_device(&self) -> bool {
        let mut facts = self.transports.iter().flat_map(|transport| &transport.facts);
        facts.any(|(name, value)| name == "device" && EMULATED.iter().any(|kind| value.starts_with(kind)))
    }
}

impl Sweep {
    pub fn new(ends: [End; 2], series: Vec<Series>) -> Self {
        let points = |name| Some(&series.iter().find(|series| series.name == name)?.points);
        let srq_penalty_ns: Option<Vec<_>> = points("verbs-srq")
            .zip(points("verbs-rc"))
            .map(|(srq, rc)| srq.iter().zip(rc).map(|(srq, rc)| srq.median_ns - rc.median_ns).collect());
        let on_hardware = !ends.iter().any(End::has_emulated_device);
        let hint = srq_penalty_ns.clone().filter(|_| on_hardware).and_then(firmware_hint);
        Self { ends, series, srq_penalty_ns, hint }
    }
}

fn firmware_hint(mut penalties: Vec<f64>) -> Option<String> {
    penalties.sort_by(f64::total_cmp);
    let typical = *penalties.get(penalties.len() / 2)?;
    (typical > SUSPECT_PENALTY_NS).then(|| {
        format!(
            "The shared receive queue costs {:.1} µs, where a healthy adapter shows about 0.2 µs: check the \
             firmware with `sendi info`, and meanwhile use verbs-rc.",
            typical / 1000.0
        )
    })
}

#[cfg(test)]
impl Sweep {
    /// RC at 1,000 ns beside a slower SRQ, on `device`.
    pub fn example(device: &str, penalty: f64) -> Self {
        let series = [("verbs-rc", 1000.0), ("verbs-srq", 1000.0 + penalty)].map(|(name, median_ns)| {
            let point = |(bytes, path, share): (usize, &str, f64)| Point {
                bytes,
                median_ns,
                p99_ns: 2.0 * median_ns,
                samples: 100,
                btl: name.into(),
                path: path.into(),
                share,
                inline: Some(path == "sendi"),
            };
            let points = [(0, "sendi", 1.0), (4096, "eager", 0.75)].map(point).into();
            Series { name: name.into(), sendi_limit: Some(212), eager_limit: 4096, points }
        });
        let ends = ["a", "b"].map(|host| {
            let facts = Facts { btl: "verbs-rc".into(), facts: vec![("device".into(), device.into())] };
            End { host: host.into(), transports: vec![facts] }
        });
        Self::new(ends, series.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_penalty_above_a_microsecond_on_hardware_gets_the_hint() {
        let slow = Sweep::example("mthca0:1", 4500.0);
        assert_eq!(slow.srq_penalty_ns, Some(vec![4500.0; 2]));
        assert!(slow.hint.unwrap().contains("costs 4.5 µs"));
        assert_eq!(Sweep::example("mlx5_0:1", 1000.0).hint, None);
        assert_eq!(Sweep::example("rxe0:1", 4500.0).hint, None);
    }
}
