//! Layouts built from other layouts, and the arithmetic of their bounds.

use crate::shape::Shape;
use crate::{Bounds, Error, Layout, Origin};

impl Layout {
    /// `count` elements as one (`MPI_Type_contiguous`).
    pub fn contiguous(&self, count: usize) -> Result<Self, Error> {
        self.repeated(count, self.extent())
    }

    /// `count` blocks of `block` elements, starting `stride` elements apart (`MPI_Type_vector`).
    pub fn vector(&self, count: usize, block: usize, stride: isize) -> Result<Self, Error> {
        let stride = if count > 1 { self.in_bytes(stride)? } else { 0 };
        self.hvector(count, block, stride)
    }

    /// As [`vector`](Self::vector), with the stride in bytes (`MPI_Type_create_hvector`).
    pub fn hvector(&self, count: usize, block: usize, stride: isize) -> Result<Self, Error> {
        self.contiguous(block)?.repeated(count, stride)
    }

    /// Blocks given as `(displacement, count)`, both in elements (`MPI_Type_indexed`).
    pub fn indexed(&self, blocks: impl IntoIterator<Item = (isize, usize)>) -> Result<Self, Error> {
        Self::joined(
            blocks.into_iter().map(|(at, count)| self.contiguous(count)?.shifted(self.in_bytes(at)?)),
        )
    }

    /// As [`indexed`](Self::indexed), with displacements in bytes (`MPI_Type_create_hindexed`).
    pub fn hindexed(&self, blocks: impl IntoIterator<Item = (isize, usize)>) -> Result<Self, Error> {
        Self::joined(blocks.into_iter().map(|(at, count)| self.contiguous(count)?.shifted(at)))
    }

    /// Fields given as `(displacement in bytes, count, layout)` (`MPI_Type_create_struct`).
    ///
    /// The extent is padded as a C compiler would pad it, unless a field has been resized.
    pub fn structure<'a>(fields: impl IntoIterator<Item = (isize, usize, &'a Self)>) -> Result<Self, Error> {
        let mut whole =
            Self::joined(fields.into_iter().map(|(at, count, of)| of.contiguous(count)?.shifted(at)))?;
        if whole.bounds.origin == Origin::Data {
            let padded = whole.extent().unsigned_abs().next_multiple_of(whole.align);
            whole.bounds.upper = whole.bounds.lower.checked_add_unsigned(padded).ok_or(Error::Overflow)?;
        }
        whole.checked()
    }

    /// The same bytes with other nominal bounds (`MPI_Type_create_resized`).
    pub fn resized(&self, lower_bound: isize, extent: isize) -> Result<Self, Error> {
        let upper = lower_bound.checked_add(extent).ok_or(Error::Overflow)?;
        Ok(Self { bounds: Bounds { lower: lower_bound, upper, origin: Origin::Resized }, ..self.clone() })
    }

    pub(crate) fn in_bytes(&self, elements: impl TryInto<isize>) -> Result<isize, Error> {
        elements
            .try_into()
            .ok()
            .and_then(|elements| elements.checked_mul(self.extent()))
            .ok_or(Error::Overflow)
    }

    pub(crate) fn shifted(mut self, by: isize) -> Result<Self, Error> {
        let shift = |address: isize| address.checked_add(by).ok_or(Error::Overflow);
        if self.bounds.origin != Origin::Nothing {
            (self.bounds.lower, self.bounds.upper) = (shift(self.bounds.lower)?, shift(self.bounds.upper)?);
        }
        if self.size() > 0 {
            self.touched = shift(self.touched.start)?..shift(self.touched.end)?;
        }
        Ok(Self { shape: self.shape.shifted(by), ..self })
    }

    fn repeated(&self, count: usize, stride: isize) -> Result<Self, Error> {
        if count == 0 || self.bounds.origin == Origin::Nothing {
            return Ok(Self::EMPTY);
        }
        let swept = |low, high| sweep(low, high, count, stride).ok_or(Error::Overflow);
        let (lower, upper) = swept(self.bounds.lower, self.bounds.upper)?;
        let (start, end) =
            if self.size() == 0 { (0, 0) } else { swept(self.touched.start, self.touched.end)? };
        let bounds = Bounds { lower, upper, ..self.bounds };
        Self { shape: self.shape.repeated(count, stride)?, bounds, touched: start..end, align: self.align }
            .checked()
    }

    pub(crate) fn joined(parts: impl IntoIterator<Item = Result<Self, Error>>) -> Result<Self, Error> {
        let mut whole = Self::EMPTY;
        let mut shapes = Vec::new();
        for part in parts {
            let Self { shape, bounds, touched, align } = part?;
            if bounds.origin > whole.bounds.origin {
                whole.bounds = bounds;
            } else if bounds.origin == whole.bounds.origin {
                whole.bounds.lower = whole.bounds.lower.min(bounds.lower);
                whole.bounds.upper = whole.bounds.upper.max(bounds.upper);
            }
            if whole.touched.is_empty() {
                whole.touched = touched;
            } else if !touched.is_empty() {
                whole.touched = whole.touched.start.min(touched.start)..whole.touched.end.max(touched.end);
            }
            whole.align = whole.align.max(align);
            shapes.push(shape);
        }
        Self { shape: Shape::joined(shapes)?, ..whole }.checked()
    }

    fn checked(self) -> Result<Self, Error> {
        self.bounds.upper.checked_sub(self.bounds.lower).ok_or(Error::Overflow)?;
        self.touched.end.checked_sub(self.touched.start).ok_or(Error::Overflow)?;
        Ok(self)
    }
}

/// The least `low` and the greatest `high` among `count` copies, at least one, that lie `stride` apart.
pub fn sweep(low: isize, high: isize, count: usize, stride: isize) -> Option<(isize, isize)> {
    let last = isize::try_from(count - 1).ok()?.checked_mul(stride)?;
    Some((low.checked_add(last.min(0))?, high.checked_add(last.max(0))?))
}
