//! The operations of reductions and scans.
//!
//! Each combines the ranks' elements position by position. The result has the same bits on every rank, and in
//! every run with the same ranks on the same hosts.
//!
//! ```
//! use sendi::op::{Max, Sum};
//!
//! # let world = sendi::init()?;
//! assert_eq!(world.allreduce_value(1, Sum)?, world.size());
//! assert_eq!(world.allreduce_value(world.rank(), Max)?, world.size() - 1);
//! # world.finalize()?; Ok::<(), sendi::Error>(())
//! ```

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytemuck::Pod;

use crate::raw::collective::{Op, Operator, Scalar};
use crate::world::PANIC_STATUS;

/// An operation on elements of `T`: one of this module's, or a reference to a [`Custom`] one.
pub trait Operation<T> {
    #[doc(hidden)]
    fn into_op(self) -> Op;
}

macro_rules! predefined {
    ($($(#[$doc:meta])* $name:ident)*; for $types:tt) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy)]
        pub struct $name;

        predefined!($name for $types);
    )*};
    ($name:ident for [$($type:ty: $scalar:ident)*]) => {$(
        impl Operation<$type> for $name {
            #[inline]
            fn into_op(self) -> Op {
                Op::predefined(Operator::$name, $scalar).expect("only defined pairings are listed")
            }
        }
    )*};
}

use Scalar::{F32, F64, I8, I16, I32, I64, I128, U8, U16, U32, U64, U128};
const USIZE: Scalar = if usize::BITS == 64 { U64 } else { U32 };
const ISIZE: Scalar = if isize::BITS == 64 { I64 } else { I32 };

predefined! {
    /// The sum. Integers wrap.
    Sum
    /// The product. Integers wrap.
    Product
    /// The least, or NaN if there is one.
    Min
    /// The greatest, or NaN if there is one.
    Max;
    for [
        u8: U8 u16: U16 u32: U32 u64: U64 u128: U128 usize: USIZE
        i8: I8 i16: I16 i32: I32 i64: I64 i128: I128 isize: ISIZE f32: F32 f64: F64
    ]
}

predefined! {
    /// The bits that are set on every rank.
    BitAnd
    /// The bits that are set on some rank.
    BitOr
    /// The bits that are set on an odd number of ranks.
    BitXor;
    for [
        u8: U8 u16: U16 u32: U32 u64: U64 u128: U128 usize: USIZE
        i8: I8 i16: I16 i32: I32 i64: I64 i128: I128 isize: ISIZE
    ]
}

/// An operation of the program's own, which must be associative. If it panics, the job ends.
///
/// ```
/// use sendi::op::Custom;
///
/// # let world = sendi::init()?;
/// // The lowest energy, and the first rank that has it.
/// let lowest = Custom::new(|left: [f64; 2], right| if right[0] < left[0] { right } else { left });
/// let energy = 1.0 / (1 + world.rank()) as f64;
/// let [_, rank] = world.allreduce_value([energy, world.rank() as f64], &lowest)?;
/// assert_eq!(rank as usize, world.size() - 1);
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Custom<T>(Op, PhantomData<fn(T) -> T>);

impl<T: Pod> Custom<T> {
    /// `combine(left, right)`, where `left` always comes from lower ranks than `right`.
    pub fn new(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::with(false, combine)
    }

    /// As [`new`](Self::new), in any order, which saves messages where ranks alternate between hosts.
    pub fn commutative(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::with(true, combine)
    }

    fn with(commutative: bool, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        // The other ranks would wait for ever for a rank that had unwound out of the collective.
        let guarded = move |left, right| {
            catch_unwind(AssertUnwindSafe(|| combine(left, right)))
                .unwrap_or_else(|_| crate::abort(PANIC_STATUS, "panicked in a reduction's operation"))
        };
        Self(Op::elementwise(commutative, guarded), PhantomData)
    }
}

impl<T> Operation<T> for &Custom<T> {
    fn into_op(self) -> Op {
        self.0.clone()
    }
}
