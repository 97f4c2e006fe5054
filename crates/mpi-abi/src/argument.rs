//! The arguments of C functions as checked Rust values.
//!
//! These types are where the library trusts its caller. A pointer is checked against null; beyond that it is
//! taken to reach as far as the standard says it must, for as long as the call lasts. The methods that take a
//! length are safe to call on that understanding alone: give them the length that the standard states.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use crate::constants::{ERR_ARG, ERR_COUNT, ERR_DIMS, UNDEFINED};
use crate::error::{Error, Result};

/// A type that an argument of the C type `C` can become.
pub trait FromC<C>: Sized {
    /// # Safety
    /// `raw` is what a caller that keeps to the standard may pass, and the result does not outlive the call.
    unsafe fn from_c(raw: C, name: &'static str) -> Result<Self>;
}

/// Converts the argument called `name` to the type that the implementation asks for.
///
/// # Safety
/// As for [`FromC::from_c`].
#[inline(always)]
pub unsafe fn argument<C, T: FromC<C>>(raw: C, name: &'static str) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe { T::from_c(raw, name) }
}

/// Implements [`FromC`] by an expression that needs no `unsafe`.
macro_rules! conversion {
    ($(<$generic:ident $(: $bound:path)?>)? |$raw:ident: $from:ty, $name:pat_param| -> $to:ty $body:block) => {
        #[allow(unsafe_code)]
        impl$(<$generic $(: $bound)?>)? $crate::argument::FromC<$from> for $to {
            #[inline(always)]
            unsafe fn from_c($raw: $from, $name: &'static str) -> $crate::error::Result<Self> $body
        }
    };
}
pub(crate) use conversion;

conversion!(<T> |raw: T, _| -> T { Ok(raw) });
conversion!(|raw: i32, _| -> bool { Ok(raw != 0) });
conversion!(|raw: i32, name| -> usize { non_negative(raw.into(), name) });
conversion!(|raw: i64, name| -> usize { non_negative(raw, name) });
conversion!(|raw: isize, name| -> usize { non_negative(raw as i64, name) });

/// `value` as a count, or the error that suits a negative argument of this name.
#[inline(always)]
pub fn non_negative(value: i64, name: &'static str) -> Result<usize> {
    #[cold]
    fn negative(value: i64, name: &str) -> Error {
        let class = match name {
            _ if name.contains("count") => ERR_COUNT,
            "ndims" | "dims" => ERR_DIMS,
            _ => ERR_ARG,
        };
        Error::new(class, format!("{name} is {value}, but may not be negative"))
    }
    usize::try_from(value).map_err(|_| negative(value, name))
}

#[cold]
fn null(name: &str) -> Error {
    Error::new(ERR_ARG, format!("{name} is a null pointer"))
}

/// An address that the library passes on or keeps: a buffer, or a value that means something only to the caller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Address(pub usize);

impl Address {
    pub fn of<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }

    #[inline(always)]
    pub fn offset(self, bytes: isize) -> Self {
        Self(self.0.wrapping_add_signed(bytes))
    }

    #[inline(always)]
    pub fn pointer(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

conversion!(|raw: *const c_void, _| -> Address { Ok(Self::of(raw)) });
conversion!(|raw: *mut c_void, _| -> Address { Ok(Self::of(raw)) });

/// Where the caller wants one value, or keeps one that the call updates.
#[derive(Clone, Copy)]
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    /// `raw` is null, or valid for the rest of the call.
    #[inline(always)]
    pub fn new(raw: *mut T) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    /// As [`new`](Self::new), where null is an error.
    #[inline(always)]
    pub fn required(raw: *mut T, name: &str) -> Result<Self> {
        Self::new(raw).ok_or_else(|| null(name))
    }
}

impl<T: Copy> Out<T> {
    #[inline(always)]
    pub fn get(self) -> T {
        // SAFETY: see the module's first lines.
        unsafe { self.0.read() }
    }

    /// Returns `Ok`, since this is the last step of most functions.
    #[inline(always)]
    pub fn give(self, value: T) -> Result {
        self.set(value);
        Ok(())
    }

    #[inline(always)]
    pub fn set(self, value: T) {
        // SAFETY: see the module's first lines.
        unsafe { self.0.write(value) }
    }

    /// The place of element `index`, where the caller gave an array.
    #[inline(always)]
    pub fn at(self, index: usize) -> Self {
        // SAFETY: see the module's first lines.
        Self(unsafe { self.0.add(index) })
    }
}

conversion!(<T> |raw: *mut T, name| -> Out<T> { Out::required(raw, name) });
conversion!(<T> |raw: *mut T, _| -> Option<Out<T>> { Ok(Out::new(raw)) });
// The standard declares a pointer to a pointer as `void *`.
conversion!(|raw: *mut c_void, name| -> Out<Address> { Out::required(raw.cast(), name) });

/// An array of the caller's, which may be null if none of it is used.
#[derive(Clone, Copy)]
pub struct Array<T> {
    start: *mut T,
    pub name: &'static str,
}

impl<T: Copy> Array<T> {
    pub fn address(self) -> usize {
        self.start.addr()
    }

    #[inline(always)]
    fn first(self, len: usize) -> Result<NonNull<T>> {
        if len == 0 {
            Ok(NonNull::dangling())
        } else {
            NonNull::new(self.start).ok_or_else(|| null(self.name))
        }
    }

    #[inline(always)]
    pub fn read<'call>(self, len: usize) -> Result<&'call [T]> {
        // SAFETY: see the module's first lines.
        Ok(unsafe { std::slice::from_raw_parts(self.first(len)?.as_ptr(), len) })
    }

    #[inline(always)]
    pub fn update<'call>(self, len: usize) -> Result<&'call mut [T]> {
        // SAFETY: see the module's first lines; the standard lets no other argument alias an output.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.first(len)?.as_ptr(), len) })
    }

    pub fn place(self, index: usize) -> Result<Out<T>> {
        Ok(Out(self.first(index + 1)?).at(index))
    }

    /// Writes as many of `values` as there is room for.
    pub fn write(self, room: usize, values: impl IntoIterator<Item = T>) -> Result {
        for (index, value) in values.into_iter().take(room).enumerate() {
            self.place(index)?.set(value);
        }
        Ok(())
    }
}

impl Array<c_char> {
    /// Writes as much of `text` as fits in `room` bytes with its terminator, and returns the length written.
    pub fn write_text(self, room: usize, text: &[u8]) -> Result<i32> {
        let len = text.len().min(room.saturating_sub(1));
        self.write(room, text[..len].iter().chain(&[0]).map(|&byte| byte as c_char))?;
        Ok(len as i32)
    }
}

conversion!(<T> |raw: *mut T, name| -> Array<T> { Ok(Self { start: raw, name }) });
conversion!(<T> |raw: *const T, name| -> Array<T> { Ok(Self { start: raw.cast_mut(), name }) });

impl FromC<*const c_char> for &[u8] {
    unsafe fn from_c(raw: *const c_char, name: &'static str) -> Result<Self> {
        // SAFETY: the standard asks for a terminated string.
        if raw.is_null() { Err(null(name)) } else { Ok(unsafe { CStr::from_ptr(raw) }.to_bytes()) }
    }
}

/// Which of the standard's integer types an argument has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Int,
    Aint,
    Count,
}

/// An integer of any width.
#[derive(Clone, Copy)]
pub struct Integer {
    pub value: i64,
    pub width: Width,
    pub name: &'static str,
}

/// An array of integers of any width.
#[derive(Clone, Copy)]
pub enum Integers {
    Int(Array<i32>),
    Aint(Array<isize>),
    Count(Array<i64>),
}

impl Integers {
    #[inline]
    pub fn at(self, index: usize) -> Result<Integer> {
        let (value, width, name) = match self {
            Self::Int(array) => (array.place(index)?.get().into(), Width::Int, array.name),
            Self::Aint(array) => (array.place(index)?.get() as i64, Width::Aint, array.name),
            Self::Count(array) => (array.place(index)?.get(), Width::Count, array.name),
        };
        Ok(Integer { value, width, name })
    }

    pub fn read(self, len: usize) -> Result<Vec<Integer>> {
        (0..len).map(|index| self.at(index)).collect()
    }

    pub fn counts(self, len: usize) -> Result<Vec<usize>> {
        self.read(len)?.into_iter().map(Integer::count).collect()
    }
}

impl Integer {
    #[inline(always)]
    pub fn count(self) -> Result<usize> {
        non_negative(self.value, self.name)
    }

    pub fn signed(self) -> isize {
        self.value as isize
    }
}

/// Where the caller wants an integer of any width.
#[derive(Clone, Copy)]
pub enum IntegerOut {
    Int(Out<i32>),
    Aint(Out<isize>),
    Count(Out<i64>),
}

impl IntegerOut {
    pub fn get(self) -> i64 {
        match self {
            Self::Int(out) => out.get().into(),
            Self::Aint(out) => out.get() as i64,
            Self::Count(out) => out.get(),
        }
    }

    /// A value that does not fit becomes `MPI_UNDEFINED`, as the standard asks.
    pub fn give(self, value: impl TryInto<i64>) -> Result {
        let value = value.try_into().unwrap_or(UNDEFINED.into());
        match self {
            Self::Int(out) => out.give(value.try_into().unwrap_or(UNDEFINED)),
            Self::Aint(out) => out.give(value as isize),
            Self::Count(out) => out.give(value),
        }
    }
}

macro_rules! any_width {
    ($($width:ident: $raw:ty),*) => {$(
        conversion!(|raw: $raw, name| -> Integer { Ok(Self { value: raw as i64, width: Width::$width, name }) });
        conversion!(|raw: *const $raw, name| -> Integers { Ok(Self::$width(Array { start: raw.cast_mut(), name })) });
        conversion!(|raw: *mut $raw, name| -> IntegerOut { Out::required(raw, name).map(Self::$width) });
    )*};
}
any_width!(Int: i32, Aint: isize, Count: i64);
