//! Parts of an array that are not contiguous.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use sendi_layout::{Axis, Layout, Order};

use crate::data::{Sealed, Span, element_size};
use crate::{Data, DataMut, Error, Result};

/// Which elements of an array a message takes, and in which order. Build it once and apply it many times.
///
/// The elements are packed straight into the transport, and the other side may use any shape or none.
///
/// ```
/// # let world = sendi::init()?;
/// let matrix = [1, 2, 3, 4, 5, 6];
/// let middle = sendi::Shape::column([2, 3], 1)?;
/// world.send(&middle.of(&matrix)?, world.rank(), 0)?;
/// assert_eq!(world.recv::<i32>(world.rank(), 0)?.0, [2, 5]);
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Shape<T> {
    /// Touches no byte outside the first `array_len` elements.
    layout: Arc<Layout>,
    array_len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Shape<T> {
    /// One column of a row-major matrix of `[rows, columns]`.
    pub fn column(dimensions: [usize; 2], column: usize) -> Result<Self> {
        Self::face(dimensions, 1, column)
    }

    /// The elements of a row-major array whose position along `axis` is `index`.
    pub fn face<const N: usize>(dimensions: [usize; N], axis: usize, index: usize) -> Result<Self> {
        if dimensions.get(axis).is_none_or(|&size| index >= size) {
            let problem = format!("an array of {dimensions:?} has no index {index} along axis {axis}");
            return Err(Error::Argument(problem));
        }
        let mut ranges = dimensions.map(|size| 0..size);
        ranges[axis] = index..index + 1;
        Self::block(dimensions, ranges)
    }

    /// A box within a row-major array, given by a range along each axis.
    pub fn block<const N: usize>(dimensions: [usize; N], ranges: [Range<usize>; N]) -> Result<Self> {
        let axes = dimensions.iter().zip(ranges).map(|(&size, range)| {
            run(range).map(|(start, len)| Axis { size, start: start.cast_unsigned(), len })
        });
        let layout = Layout::of::<T>().subarray(&axes.collect::<Result<Vec<_>>>()?, Order::RowMajor)?;
        Ok(Self::new(layout.extent(), layout))
    }

    /// These runs of elements, in the order given.
    pub fn runs(ranges: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let layout = Layout::of::<T>().indexed(ranges.into_iter().map(run).collect::<Result<Vec<_>>>()?)?;
        Ok(Self::new(layout.true_bounds().end, layout))
    }

    fn new(array_bytes: isize, layout: Layout) -> Self {
        let touched = layout.true_bounds();
        assert!(0 <= touched.start && touched.end <= array_bytes, "a shape lies within its array");
        let array_len = array_bytes.cast_unsigned().div_ceil(element_size::<T>());
        Self { layout: Arc::new(layout), array_len, element: PhantomData }
    }

    /// Its elements of `array`, to send.
    pub fn of<'a>(&'a self, array: &'a [T]) -> Result<View<'a, T>> {
        check_len(array, self.array_len)?;
        Ok(View { base: array.as_ptr(), shape: self })
    }

    /// Its elements of `array`, to receive into.
    pub fn of_mut<'a>(&'a self, array: &'a mut [T]) -> Result<ViewMut<'a, T>> {
        check_len(array, self.array_len)?;
        Ok(ViewMut(View { base: array.as_mut_ptr(), shape: self }))
    }
}

/// The start and length of `range`.
fn run(range: Range<usize>) -> Result<(isize, usize)> {
    let run = isize::try_from(range.start).ok().zip(range.end.checked_sub(range.start));
    run.ok_or_else(|| Error::Argument(format!("{range:?} is not a range of any array")))
}

fn check_len<T>(array: &[T], needed: usize) -> Result<()> {
    match array.len() {
        len if len < needed => {
            Err(Error::Argument(format!("the shape needs an array of {needed} elements, but this has {len}")))
        }
        _ => Ok(()),
    }
}

impl From<sendi_layout::Error> for Error {
    fn from(cause: sendi_layout::Error) -> Self {
        Self::Argument(cause.to_string())
    }
}

/// Shapes to send from and shapes to receive into, all in one array and in flight together.
///
/// Rust cannot see that two columns of a matrix are apart, so this checks it, once.
///
/// ```
/// use sendi::{Halo, Shape};
/// # let world = sendi::init()?;
/// let mut grid = [0, 1, 2, 0, 3, 4];
/// let halo = Halo::new([Shape::column([2, 3], 2)?], [Shape::column([2, 3], 0)?])?;
/// let ([edge], [mut ghost]) = halo.of(&mut grid)?;
/// world.sendrecv(&edge, world.rank(), &mut ghost, world.rank(), 0)?;
/// assert_eq!(grid, [2, 1, 2, 4, 3, 4]);
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Halo<T, const SENT: usize, const RECEIVED: usize> {
    sent: [Shape<T>; SENT],
    received: [Shape<T>; RECEIVED],
    array_len: usize,
}

type Views<'a, T, const SENT: usize, const RECEIVED: usize> =
    ([View<'a, T>; SENT], [ViewMut<'a, T>; RECEIVED]);

impl<T: Pod, const SENT: usize, const RECEIVED: usize> Halo<T, SENT, RECEIVED> {
    /// Fails if one of the `received` shapes shares an element with any other shape.
    pub fn new(sent: [Shape<T>; SENT], received: [Shape<T>; RECEIVED]) -> Result<Self> {
        let array_len = sent.iter().chain(&received).map(|shape| shape.array_len).max().unwrap_or(0);
        let mut written = vec![0u8; array_len * element_size::<T>()];
        for (index, Shape { layout, .. }) in received.iter().chain(&sent).enumerate() {
            let mut marks = vec![0; layout.size()];
            // SAFETY: `written` is as long as the longest shape's array, and `marks` is one element.
            unsafe { layout.pack(written.as_ptr(), 0, &mut marks) };
            if marks.contains(&1) {
                return Err(Error::Argument("a shape that receives must overlap no other shape".into()));
            }
            if index < RECEIVED {
                marks.fill(1);
                // SAFETY: as above.
                unsafe { layout.unpack(written.as_mut_ptr(), 0, &marks) };
            }
        }
        Ok(Self { sent, received, array_len })
    }

    /// A view of `array` for each shape.
    pub fn of<'a>(&'a self, array: &'a mut [T]) -> Result<Views<'a, T, SENT, RECEIVED>> {
        check_len(array, self.array_len)?;
        let base = array.as_mut_ptr().cast_const();
        let view = |shape| View { base, shape };
        Ok((self.sent.each_ref().map(view), self.received.each_ref().map(view).map(ViewMut)))
    }
}

/// The elements of an array that a [`Shape`] picks, borrowed for sending.
#[derive(Debug, Clone, Copy)]
pub struct View<'a, T> {
    /// The shape's elements from here are borrowed for `'a`.
    base: *const T,
    shape: &'a Shape<T>,
}

/// The elements of an array that a [`Shape`] picks, borrowed exclusively.
#[derive(Debug)]
pub struct ViewMut<'a, T>(View<'a, T>);

// SAFETY: a view stands for a `&[T]`, and within a `ViewMut` for a `&mut [T]`.
unsafe impl<T: Send + Sync> Send for View<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for View<'_, T> {}

impl<T> Sealed for View<'_, T> {}
impl<T> Sealed for ViewMut<'_, T> {}

impl<T: Pod> Data for View<'_, T> {
    type Element = T;

    #[inline]
    fn span(&self) -> Span<'_, T> {
        Span::shaped(self.base, &self.shape.layout)
    }
}

impl<T: Pod> Data for ViewMut<'_, T> {
    type Element = T;

    #[inline]
    fn span(&self) -> Span<'_, T> {
        self.0.span()
    }
}

impl<T: Pod> DataMut for ViewMut<'_, T> {
    #[inline]
    fn span_mut(&mut self) -> Span<'_, T> {
        self.0.span()
    }
}
