//! The one engine for non-contiguous data.
//!
//! A [`Layout`] says which bytes around a base address make up one element, and in which order. Elements
//! repeat every [`extent`](Layout::extent) bytes. Laid end to end, their bytes are the *packed* stream, and
//! any piece of that stream can be packed or unpacked by itself. The constructors are those of MPI's
//! derived datatypes (MPI 5.0, section 5.1).
//!
//! ```
//! use sendi_layout::Layout;
//!
//! // A column of a matrix of 3 by 4 doubles.
//! let column = Layout::of::<f64>().vector(3, 1, 4)?;
//! assert_eq!(column.size(), 24);
//! assert_eq!(column.span(1), Some(0..72));
//! # Ok::<(), sendi_layout::Error>(())
//! ```

mod array;
mod compose;
#[allow(unsafe_code)]
mod copy;
mod shape;

use std::ops::Range;

pub use array::{Axis, DistributedAxis, Distribution, Order};
use shape::Shape;

/// Why a layout could not be built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A size, bound or extent does not fit in an `isize`.
    #[error("the layout is larger than the address space; check its counts, strides and displacements")]
    Overflow,
    /// The layout is nested too deeply to walk on a small stack.
    #[error("the layout is nested more than {} levels deep; list its blocks in one level", shape::MAX_DEPTH)]
    TooDeep,
    /// A subarray does not lie within its array.
    #[error("the subarray passes the end of its array along axis {0}; start + len may be at most size")]
    OutsideArray(usize),
    /// A distribution leaves part of an axis to no process.
    #[error("the blocks along axis {0} do not cover it; use a larger block or the default one")]
    Uncovered(usize),
    /// A rank is not in the grid of processes.
    #[error("rank {0} is outside the process grid; the grid must hold every rank")]
    OutsideGrid(usize),
}

/// Which bytes form one element, in which order, and how far apart elements lie. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Layout {
    shape: Shape,
    bounds: Bounds,
    /// From the lowest byte of an element to just past its highest; `0..0` when it has none.
    touched: Range<isize>,
    align: usize,
}

/// MPI's lower and upper bound. Their difference fits in an `isize`, and may be negative.
#[derive(Clone, Copy, Debug)]
struct Bounds {
    lower: isize,
    upper: isize,
    origin: Origin,
}

/// Where bounds come from. When layouts are combined, only those of the highest origin count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Nothing,
    Data,
    Resized,
}

impl Layout {
    /// A layout of no bytes.
    pub const EMPTY: Self = Self::scalar(0, 1);

    /// `size` adjacent bytes, which [`structure`](Self::structure) pads to a multiple of `align`.
    ///
    /// # Panics
    /// If `size` exceeds `isize::MAX` or `align` is not a power of two, which holds for no type.
    pub const fn scalar(size: usize, align: usize) -> Self {
        assert!(
            size <= isize::MAX as usize && align.is_power_of_two(),
            "no type has this size and alignment"
        );
        let origin = if size == 0 { Origin::Nothing } else { Origin::Data };
        let upper = size as isize;
        Self {
            shape: Shape::run(0, size),
            bounds: Bounds { lower: 0, upper, origin },
            touched: 0..upper,
            align,
        }
    }

    /// The bytes of one `T`.
    pub const fn of<T>() -> Self {
        Self::scalar(size_of::<T>(), align_of::<T>())
    }

    /// The packed bytes of one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape.size
    }

    /// The distance from one element to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.bounds.upper - self.bounds.lower
    }

    /// Where an element nominally begins.
    pub fn lower_bound(&self) -> isize {
        self.bounds.lower
    }

    /// From the lowest byte of one element to just past its highest, whatever its nominal bounds.
    pub fn true_bounds(&self) -> Range<isize> {
        self.touched.clone()
    }

    /// The strictest alignment among the scalars within.
    pub fn align(&self) -> usize {
        self.align
    }

    /// The true bounds of `count` elements together, or `None` if they pass the address space.
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        if count == 0 || self.size() == 0 {
            return Some(0..0);
        }
        let (start, end) = compose::sweep(self.touched.start, self.touched.end, count, self.extent())?;
        end.checked_sub(start).map(|_| start..end)
    }

    /// Where the data starts, if any number of elements form one gapless run.
    #[inline]
    pub fn dense_offset(&self) -> Option<isize> {
        self.run_offset(usize::MAX)
    }

    /// Where the data starts, if `count` elements form one gapless run.
    #[inline]
    pub fn run_offset(&self, count: usize) -> Option<isize> {
        let adjacent = count <= 1 || self.size() == 0 || self.extent() == self.size() as isize;
        (self.shape.is_run() && adjacent).then_some(self.shape.offset)
    }
}
