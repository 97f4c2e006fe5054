//! `MPI_Status` (MPI 5.0, section 3.2.5).

use crate::argument::{Array, IntegerOut, Out};
use crate::constants::{ANY_SOURCE, ANY_TAG, PROC_NULL, SUCCESS, UNDEFINED};
use crate::datatype::Datatype;
use crate::error::Result;
use crate::table::Ref;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Status {
    source: i32,
    tag: i32,
    pub error: i32,
    cancelled: i32,
    bytes: u64,
    unused: u64,
}

const _: () = assert!(size_of::<Status>() == 32 && align_of::<Status>() == 4);

/// A status argument, which may be `MPI_STATUS_IGNORE`.
pub type StatusOut = Option<Out<Status>>;

impl Status {
    pub const EMPTY: Self = Self::new(ANY_SOURCE, ANY_TAG, 0);
    pub const NO_PROCESS: Self = Self::new(PROC_NULL, ANY_TAG, 0);
    pub const CANCELLED: Self = Self { cancelled: 1, ..Self::EMPTY };

    #[inline(always)]
    pub const fn new(source: i32, tag: i32, bytes: usize) -> Self {
        Self { source, tag, error: SUCCESS, cancelled: 0, bytes: bytes as u64, unused: 0 }
    }

    /// The answer for a null or inactive request, which sets the error field too.
    pub fn clear(out: StatusOut) -> Result {
        out.map_or(Ok(()), |out| out.give(Self::EMPTY))
    }

    /// Fills the caller's status. Only calls that complete several requests may change its error field.
    #[inline(always)]
    pub fn report(self, out: StatusOut) {
        if let Some(out) = out {
            out.set(Self { error: out.get().error, ..self });
        }
    }
}

fn given(status: Array<Status>) -> Result<Status> {
    Ok(status.read(1)?[0])
}

pub fn get_count(status: Array<Status>, datatype: Ref<Datatype>, count: IntegerOut) -> Result {
    let (bytes, size) = (given(status)?.bytes, datatype.layout.size() as u64);
    match bytes.checked_rem(size) {
        None if bytes == 0 => count.give(0),
        Some(0) => count.give(bytes / size),
        _ => count.give(UNDEFINED),
    }
}

pub fn get_elements(status: Array<Status>, datatype: Ref<Datatype>, count: IntegerOut) -> Result {
    let elements = datatype.signature.elements_in(given(status)?.bytes as usize);
    elements.map_or_else(|| count.give(UNDEFINED), |elements| count.give(elements))
}

pub fn status_set_elements(status: Out<Status>, datatype: Ref<Datatype>, count: usize) -> Result {
    status.give(Status { bytes: datatype.signature.bytes_in(count) as u64, ..status.get() })
}

macro_rules! accessors {
    ($($field:ident: $get:ident $set:ident),*) => {$(
        pub fn $get(status: Array<Status>, $field: Out<i32>) -> Result {
            $field.give(given(status)?.$field)
        }

        pub fn $set(status: Out<Status>, $field: i32) -> Result {
            status.give(Status { $field, ..status.get() })
        }
    )*};
}

accessors!(source: status_get_source status_set_source, tag: status_get_tag status_set_tag);
accessors!(error: status_get_error status_set_error, cancelled: test_cancelled status_set_cancelled);
