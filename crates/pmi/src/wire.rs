//! The lines that a rank and its launcher exchange: `cmd=NAME key=value ...`.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

/// The longest line that either end accepts, with its newline.
pub const MAX_LINE: usize = 16 * 1024;

/// A line that is not PMI-1.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

/// What a rank asks. Every request but `Abort` gets one [`Reply`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are those of the protocol")]
pub enum Request {
    /// Joins the job.
    Init,
    /// Asks for the longest name, key and value.
    GetMaxes,
    /// Asks which of the job's programs this rank runs.
    GetAppNumber,
    /// Asks how many ranks the job may ever have.
    GetUniverseSize,
    /// Asks for the name of the job's key-value store.
    GetStoreName,
    /// Stores a value, which other ranks can read after the next barrier.
    Put { store: String, key: String, value: String },
    /// Reads a value.
    Get { store: String, key: String },
    /// Enters the barrier; the reply comes once every rank has.
    BarrierIn,
    /// Leaves the job.
    Finalize,
    /// Ends the job. `cause` is an extension that only `sendi run` reads.
    Abort { code: i32, cause: String },
}

/// What a launcher answers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are those of the protocol")]
pub enum Reply {
    /// Both are extensions of `sendi run`: the server's process id, and the cores that its ranks have.
    Init { keeper: Option<u32>, cores: Option<u32> },
    /// The limits, which sendi stays well within under every launcher.
    Maxes,
    /// Negative when the launcher does not number programs.
    AppNumber(i32),
    /// Negative when the launcher does not know.
    UniverseSize(i32),
    /// The name of the key-value store.
    StoreName(String),
    /// The value is stored.
    Put,
    /// The value, if the key has one.
    Get(Option<String>),
    /// Every rank has entered the barrier.
    BarrierOut,
    /// The rank may exit.
    Finalize,
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Init => writeln!(f, "cmd=init pmi_version=1 pmi_subversion=1"),
            Self::GetMaxes => writeln!(f, "cmd=get_maxes"),
            Self::GetAppNumber => writeln!(f, "cmd=get_appnum"),
            Self::GetUniverseSize => writeln!(f, "cmd=get_universe_size"),
            Self::GetStoreName => writeln!(f, "cmd=get_my_kvsname"),
            Self::Put { store, key, value } => writeln!(f, "cmd=put kvsname={store} key={key} value={value}"),
            Self::Get { store, key } => writeln!(f, "cmd=get kvsname={store} key={key}"),
            Self::BarrierIn => writeln!(f, "cmd=barrier_in"),
            Self::Finalize => writeln!(f, "cmd=finalize"),
            Self::Abort { code, cause } if cause.is_empty() => writeln!(f, "cmd=abort exitcode={code}"),
            Self::Abort { code, cause } => {
                writeln!(f, "cmd=abort exitcode={code} cause={}", hex::encode(cause))
            }
        }
    }
}

impl FromStr for Request {
    type Err = Malformed;

    fn from_str(line: &str) -> Result<Self, Malformed> {
        let fields = Fields(line);
        Ok(match fields.required::<String>("cmd")?.as_str() {
            "init" if fields.find("pmi_version") == Some("1") => Self::Init,
            "get_maxes" => Self::GetMaxes,
            "get_appnum" => Self::GetAppNumber,
            "get_universe_size" => Self::GetUniverseSize,
            "get_my_kvsname" => Self::GetStoreName,
            "put" => Self::Put {
                store: fields.required("kvsname")?,
                key: fields.required("key")?,
                value: fields.required("value")?,
            },
            "get" => Self::Get { store: fields.required("kvsname")?, key: fields.required("key")? },
            "barrier_in" => Self::BarrierIn,
            "finalize" => Self::Finalize,
            "abort" => {
                let cause = hex::decode(fields.find("cause").unwrap_or_default());
                let cause = cause.map_err(|_| fields.malformed("a bad cause"))?;
                Self::Abort {
                    code: fields.required("exitcode")?,
                    cause: String::from_utf8_lossy(&cause).into(),
                }
            }
            _ => return Err(fields.malformed("an unsupported command")),
        })
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Init { keeper, cores } => {
                let cores = cores.map_or_default(|count| format!(" cores={count}"));
                let keeper = keeper.map_or_default(|pid| format!(" keeper={pid}"));
                writeln!(f, "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1{keeper}{cores}")
            }
            Self::Maxes => writeln!(f, "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024"),
            Self::AppNumber(number) => writeln!(f, "cmd=appnum rc=0 appnum={number}"),
            Self::UniverseSize(size) => writeln!(f, "cmd=universe_size rc=0 size={size}"),
            Self::StoreName(name) => writeln!(f, "cmd=my_kvsname rc=0 kvsname={name}"),
            Self::Put => writeln!(f, "cmd=put_result rc=0"),
            Self::Get(Some(value)) => writeln!(f, "cmd=get_result rc=0 value={value}"),
            Self::Get(None) => writeln!(f, "cmd=get_result rc=-1 msg=key_not_found"),
            Self::BarrierOut => writeln!(f, "cmd=barrier_out rc=0"),
            Self::Finalize => writeln!(f, "cmd=finalize_ack rc=0"),
        }
    }
}

impl FromStr for Reply {
    type Err = Malformed;

    fn from_str(line: &str) -> Result<Self, Malformed> {
        let fields = Fields(line);
        // Launchers leave `rc` out of some successful replies.
        let failed = fields.find("rc").is_some_and(|code| code != "0");
        Ok(match fields.required::<String>("cmd")?.as_str() {
            "get_result" if failed => Self::Get(None),
            _ if failed => return Err(fields.malformed("a refusal")),
            "response_to_init" => {
                Self::Init { keeper: fields.required("keeper").ok(), cores: fields.required("cores").ok() }
            }
            "maxes" => Self::Maxes,
            "appnum" => Self::AppNumber(fields.required("appnum")?),
            "universe_size" => Self::UniverseSize(fields.required("size")?),
            "my_kvsname" => Self::StoreName(fields.required("kvsname")?),
            "put_result" => Self::Put,
            "get_result" => Self::Get(Some(fields.required("value")?)),
            "barrier_out" => Self::BarrierOut,
            "finalize_ack" => Self::Finalize,
            _ => return Err(fields.malformed("an unknown reply")),
        })
    }
}

struct Fields<'a>(&'a str);

impl Fields<'_> {
    fn find(&self, name: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    fn required<T: FromStr>(&self, name: &str) -> Result<T, Malformed> {
        let value = self.find(name).and_then(|value| value.parse().ok());
        value.ok_or_else(|| self.malformed(&format!("no valid {name}")))
    }

    fn malformed(&self, problem: &str) -> Malformed {
        Malformed(format!("{problem} in {:?}", self.0.trim_end().chars().take(120).collect::<String>()))
    }
}

/// Splits a stream into lines, and never holds much more than [`MAX_LINE`] bytes.
#[derive(Debug, Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// Reads once, and returns the count: 0 at the end of the stream. Take every line before the next call.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<usize> {
        let mut chunk = [0; 2048];
        let count = source.read(&mut chunk)?;
        self.0.extend_from_slice(&chunk[..count]);
        Ok(count)
    }

    /// Whether no part of a line is waiting.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next whole line, as a [`Request`] or a [`Reply`].
    pub fn take<T: FromStr<Err = Malformed>>(&mut self) -> Result<Option<T>, Malformed> {
        match self.0.iter().take(MAX_LINE).position(|&byte| byte == b'\n') {
            Some(end) => String::from_utf8_lossy(self.0.drain(..=end).as_slice()).parse().map(Some),
            None if self.0.len() >= MAX_LINE => Err(Malformed(format!("a line of over {MAX_LINE} bytes"))),
            None => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const WORD: &str = "[!-~]{1,40}";

    fn request() -> impl Strategy<Value = Request> {
        use Request::*;
        prop_oneof![
            prop::sample::select(vec![Init, GetMaxes, GetAppNumber, GetUniverseSize, GetStoreName]),
            prop::sample::select(vec![BarrierIn, Finalize]),
            (WORD, WORD, WORD).prop_map(|(store, key, value)| Put { store, key, value }),
            (WORD, WORD).prop_map(|(store, key)| Get { store, key }),
            (any::<i32>(), "(?s).{0,40}").prop_map(|(code, cause)| Abort { code, cause }),
        ]
    }

    fn reply() -> impl Strategy<Value = Reply> {
        use Reply::*;
        prop_oneof![
            prop::sample::select(vec![Maxes, Put, BarrierOut, Finalize]),
            any::<[Option<u32>; 2]>().prop_map(|[keeper, cores]| Init { keeper, cores }),
            any::<i32>().prop_map(AppNumber),
            any::<i32>().prop_map(UniverseSize),
            WORD.prop_map(StoreName),
            prop::option::of(WORD).prop_map(Get),
        ]
    }

    fn parse_in_pieces<T: FromStr<Err = Malformed>>(bytes: &[u8], piece: usize) -> Result<Vec<T>, Malformed> {
        let (mut lines, mut parsed) = (Lines::default(), Vec::new());
        for piece in bytes.chunks(piece) {
            lines.fill(piece).unwrap();
            while let Some(line) = lines.take()? {
                parsed.push(line);
            }
        }
        Ok(parsed)
    }

    proptest! {
        #[test]
        fn requests_survive_any_split(sent in prop::collection::vec(request(), 0..8), piece in 1..99usize) {
            let text: String = sent.iter().map(Request::to_string).collect();
            prop_assert_eq!(parse_in_pieces(text.as_bytes(), piece), Ok(sent));
        }

        #[test]
        fn replies_survive(sent in reply()) {
            prop_assert_eq!(sent.to_string().parse(), Ok(sent));
        }

        #[test]
        fn bytes_without_a_command_are_refused(mut bytes in prop::collection::vec(any::<u8>(), 0..300)) {
            bytes.push(b'\n');
            prop_assert!(parse_in_pieces::<Request>(&bytes, 64).is_err());
            prop_assert!(parse_in_pieces::<Reply>(&bytes, 64).is_err());
        }
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert_eq!(parse_in_pieces::<Request>(&[b'x'; MAX_LINE - 1], 1000), Ok(vec![]));
        assert!(parse_in_pieces::<Request>(&[b'x'; MAX_LINE], 1000).is_err());
    }

    #[test]
    fn a_return_code_is_optional_but_heeded() {
        assert_eq!("cmd=barrier_out".parse(), Ok(Reply::BarrierOut));
        assert_eq!("cmd=get_result rc=-1 msg=key_not_found value=unknown".parse(), Ok(Reply::Get(None)));
        assert!("cmd=put_result rc=1".parse::<Reply>().is_err());
    }
}
