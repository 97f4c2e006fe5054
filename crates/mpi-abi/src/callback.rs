//! Calls into the program. None is made while the engine or any table is locked, so each may call MPI.

use std::mem::transmute;

use crate::argument::{Address, conversion};
use crate::constants::{COMM_DUP_FN, ERR_ARG};
use crate::error::{Error, Result, ensure};
use crate::status::Status;
use crate::table::Handle;

/// What a C function pointer points to.
pub enum Code {}
/// The same for an `MPI_User_function_c`.
pub enum LargeCountCode {}

fn required<T>(code: *mut T, name: &str) -> Result<Address> {
    ensure!(!code.is_null(), ERR_ARG, "{name} is a null pointer");
    Ok(Address::of(code))
}

/// Calls the function at an address.
macro_rules! call {
    ($address:expr, $type:ty, $($argument:expr),*) => {
        // SAFETY: the address is not null, and the standard gives the function this type.
        unsafe { transmute::<*mut u8, $type>($address.pointer())($($argument),*) }
    };
}

/// An `MPI_Comm_errhandler_function`.
#[derive(Clone, Copy)]
pub struct OnError(Address);
conversion!(|raw: *mut Code, name| -> OnError { required(raw, name).map(Self) });

impl OnError {
    pub fn call(self, mut comm: Handle, mut code: i32) {
        call!(self.0, unsafe extern "C" fn(*mut Handle, *mut i32, ...), &raw mut comm, &raw mut code)
    }
}

/// An `MPI_User_function` or its large-count form.
#[derive(Clone, Copy)]
pub enum Combine {
    Int(Address),
    Count(Address),
}
conversion!(|raw: *mut Code, name| -> Combine { required(raw, name).map(Self::Int) });
conversion!(|raw: *mut LargeCountCode, name| -> Combine { required(raw, name).map(Self::Count) });

impl Combine {
    /// Combines `count` elements, which lie `extent` bytes apart.
    pub fn call(self, from: Address, into: Address, count: usize, extent: isize, mut datatype: Handle) {
        type Function<N> = unsafe extern "C" fn(Address, Address, *mut N, *mut Handle);
        match self {
            Self::Count(code) => {
                call!(code, Function<i64>, from, into, &mut (count as i64), &raw mut datatype)
            }
            Self::Int(code) => {
                for first in (0..count).step_by(i32::MAX as usize) {
                    let mut len = i32::try_from(count - first).unwrap_or(i32::MAX);
                    let [from, into] = [from, into].map(|base| base.offset(first as isize * extent));
                    call!(code, Function<i32>, from, into, &raw mut len, &raw mut datatype);
                }
            }
        }
    }
}

/// A function that the program may leave out. Its use says which type it has.
#[derive(Clone, Copy)]
pub struct Optional(Option<Address>);
conversion!(|raw: *mut Code, _| -> Optional { Ok(Self((!raw.is_null()).then(|| Address::of(raw)))) });

impl Optional {
    /// Returns the value for the new object, if it is to have one.
    pub fn copy_attribute(
        self,
        old: Handle,
        key: i32,
        state: Address,
        value: Address,
    ) -> Result<Option<Address>> {
        type Function = unsafe extern "C" fn(Handle, i32, Address, Address, *mut Address, *mut i32) -> i32;
        let (mut copy, mut wanted) = (Address(0), 0);
        match self.0 {
            None => Ok(None),
            Some(Address(COMM_DUP_FN)) => Ok(Some(value)),
            Some(code) => {
                let code = call!(code, Function, old, key, state, value, &raw mut copy, &raw mut wanted);
                Error::from_callback(code, "an attribute's copy").map(|()| (wanted != 0).then_some(copy))
            }
        }
    }

    pub fn delete_attribute(self, object: Handle, key: i32, value: Address, state: Address) -> Result {
        type Function = unsafe extern "C" fn(Handle, i32, Address, Address) -> i32;
        self.run("an attribute's delete", |code| call!(code, Function, object, key, value, state))
    }

    pub fn query_request(self, state: Address, status: &mut Status) -> Result {
        self.run("a request's query", |code| {
            call!(code, unsafe extern "C" fn(Address, *mut Status) -> i32, state, status)
        })
    }

    pub fn free_request(self, state: Address) -> Result {
        self.run("a request's free", |code| call!(code, unsafe extern "C" fn(Address) -> i32, state))
    }

    pub fn cancel_request(self, state: Address, complete: bool) -> Result {
        self.run("a request's cancel", |code| {
            call!(code, unsafe extern "C" fn(Address, i32) -> i32, state, complete.into())
        })
    }

    fn run(self, role: &str, call: impl FnOnce(Address) -> i32) -> Result {
        self.0.map_or(Ok(()), |code| Error::from_callback(call(code), role))
    }
}
