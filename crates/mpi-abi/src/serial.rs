//! Handles as integers (MPI 5.0, section 20.4.5). An object's integer is the index in its handle.

use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::group::Group;
use crate::handler::Handler;
use crate::info::Info;
use crate::op::Op;
use crate::probe::Message;
pub use crate::request::{request_fromint, request_toint};
use crate::table::{Handle, Object};

pub fn toint(handle: Handle) -> i32 {
    handle.index() as i32
}

/// Predefined handles are their own integers. So is a stale one, which every call then refuses.
pub fn predefined_fromint(number: i32) -> Handle {
    Handle(u64::from(number as u32))
}

macro_rules! fromint {
    ($($function:ident: $type:ty),*) => {$(
        pub fn $function(number: i32) -> Handle {
            <$type>::table().handle_at(number as usize).unwrap_or(predefined_fromint(number))
        }
    )*};
}

fromint!(comm_fromint: Comm, errhandler_fromint: Handler, group_fromint: Group, info_fromint: Info);
fromint!(message_fromint: Message, op_fromint: Op, type_fromint: Datatype);
