//! What went wrong in a call.

pub mod codes;

use sendi_collective::Error as Collective;

use crate::constants::*;
use crate::handler::Target;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// One pointer wide, so that a `Result` comes back in registers.
pub struct Error(Box<Cause>);

struct Cause {
    code: i32,
    detail: String,
    /// Who hears of it, when that is not the communicator among the arguments.
    target: Option<Target>,
}

/// Returns an error of the given class unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $class:expr, $($detail:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::new($class, format!($($detail)+)));
        }
    };
}
pub(crate) use ensure;

impl Error {
    #[cold]
    pub fn new(code: i32, detail: impl Into<String>) -> Self {
        Self(Box::new(Cause { code, detail: detail.into(), target: None }))
    }

    pub fn unsupported(topic: &str) -> Self {
        Self::new(ERR_UNSUPPORTED_OPERATION, format!("sendi does not implement this part of MPI ({topic})"))
    }

    /// Passes on the code that one of the program's own functions returned.
    pub fn from_callback(code: i32, role: &str) -> Result {
        ensure!(code == SUCCESS, code, "{role} function returned {code}");
        Ok(())
    }

    pub fn code(&self) -> i32 {
        self.0.code
    }

    pub fn detail(&self) -> &str {
        &self.0.detail
    }

    pub fn target(&self) -> Option<Target> {
        self.0.target
    }

    #[cold]
    pub fn aimed_at(mut self, target: Option<Target>) -> Self {
        self.0.target = target;
        self
    }

    /// Keeps the detail for `MPI_Error_string`, and returns the code.
    pub fn record(&self, function: &str) -> i32 {
        codes::remember(self.code(), format!("{function}: {}", self.detail()));
        self.code()
    }
}

impl From<sendi_runtime::Error> for Error {
    #[cold]
    fn from(error: sendi_runtime::Error) -> Self {
        Self::new(ERR_OTHER, error.to_string())
    }
}

impl From<sendi_layout::Error> for Error {
    fn from(error: sendi_layout::Error) -> Self {
        Self::new(ERR_ARG, error.to_string())
    }
}

impl From<sendi::Error> for Error {
    #[cold]
    fn from(error: sendi::Error) -> Self {
        let class = match error {
            sendi::Error::Rank { .. } => ERR_RANK,
            sendi::Error::Tag(_) => ERR_TAG,
            sendi::Error::Truncated { .. } => ERR_TRUNCATE,
            sendi::Error::Group(_) => ERR_GROUP,
            sendi::Error::Communicator(_) => ERR_COMM,
            sendi::Error::Argument(_) => ERR_ARG,
            sendi::Error::Memory(_) => ERR_NO_MEM,
            sendi::Error::Collective(cause) => match cause {
                Collective::Root { .. } => ERR_ROOT,
                Collective::Rank { .. } => ERR_RANK,
                Collective::InPlace => ERR_BUFFER,
                Collective::BetweenGroups => ERR_COMM,
                Collective::Mismatch { sent, expected, .. } if sent > expected => ERR_TRUNCATE,
                _ => ERR_COUNT,
            },
            _ => ERR_OTHER,
        };
        Self::new(class, error.to_string())
    }
}
