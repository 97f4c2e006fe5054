//! What can be sent, and received into.

use std::marker::PhantomData;
use std::ops::DerefMut;
use std::sync::Arc;

use bytemuck::Pod;
use sendi_layout::Layout;
use sendi_runtime::Buffer;

use crate::Shared;

/// Plain data that can be sent: a number; a slice, array, `Vec`, `Box` or [`Shared`] of [`Pod`] elements; or a
/// [`View`](crate::View).
///
/// Messages carry bytes and no type, so both sides must use the same element.
///
/// ```
/// #[derive(Clone, Copy, PartialEq, Debug, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Particle {
///     position: [f32; 3],
///     charge: i32,
/// }
///
/// # let world = sendi::init()?;
/// let particles = [Particle { position: [0.0, 1.0, 2.0], charge: -1 }];
/// world.send(&particles, world.rank(), 0)?;
/// assert_eq!(world.recv::<Particle>(world.rank(), 0)?.0, particles);
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
pub trait Data: Sealed {
    /// What it is made of.
    type Element: Pod;

    #[doc(hidden)]
    fn span(&self) -> Span<'_, Self::Element>;
}

/// [`Data`] that can be received into. A receive never changes its length.
pub trait DataMut: Data {
    /// As `span`, for writing.
    #[doc(hidden)]
    fn span_mut(&mut self) -> Span<'_, Self::Element>;
}

/// A buffer that a request can own, because its elements stay put when it moves: a `Vec` or a [`Shared`].
pub trait Owned: DataMut + DerefMut<Target = [<Self as Data>::Element]> + Send + 'static {}

impl<T: Pod + Send> Owned for Vec<T> {}
impl<T: Pod + Send> Owned for Shared<T> {}

/// Unsafe code trusts the spans, so no other crate may supply one.
pub trait Sealed {}

/// Where the elements of some [`Data`] are.
#[derive(Clone, Copy)]
pub struct Span<'a, T> {
    start: *mut u8,
    len: usize,
    layout: Option<&'a Arc<Layout>>,
    element: PhantomData<T>,
}

impl<'a, T: Pod> Span<'a, T> {
    #[inline]
    fn contiguous(elements: *const [T]) -> Self {
        let len = elements.len() * element_size::<T>();
        Self { start: elements.cast_mut().cast(), len, layout: None, element: PhantomData }
    }

    /// One element of `layout` at `base`.
    #[inline]
    pub(crate) fn shaped(base: *const T, layout: &'a Arc<Layout>) -> Self {
        let run = layout.run_offset(1);
        let start = base.cast_mut().cast::<u8>().wrapping_offset(run.unwrap_or(0));
        Self { start, len: layout.size(), layout: run.is_none().then_some(layout), element: PhantomData }
    }

    /// The packed length in bytes.
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// # Safety
    /// Until the operation that gets the buffer completes, the data must stay allocated and unchanged. For a
    /// receive the span must come from `span_mut`, and nothing may read the data either.
    #[inline]
    pub(crate) unsafe fn buffer(self) -> Buffer {
        // SAFETY: every `Data` gives a span within itself, and the caller keeps it there.
        unsafe {
            match self.layout {
                None => Buffer::contiguous(self.start, self.len),
                Some(layout) => Buffer::strided(self.start, self.len, layout.clone()),
            }
        }
    }

    /// # Safety
    /// As for [`buffer`](Self::buffer).
    #[inline]
    pub(crate) unsafe fn for_collective(self) -> sendi_collective::Data {
        // SAFETY: as there.
        unsafe {
            match self.layout {
                None => sendi_collective::Data::bytes(self.start, self.len),
                Some(layout) => sendi_collective::Data::new(self.start, 1, layout),
            }
        }
    }
}

pub(crate) const fn element_size<T>() -> usize {
    const { assert!(size_of::<T>() > 0, "a message cannot count elements of no size") };
    size_of::<T>()
}

macro_rules! contiguous {
    ($([$($generics:tt)*] $data:ty: $element:ty, $shared:expr, $exclusive:expr;)*) => {$(
        impl<$($generics)*> Sealed for $data {}

        impl<$($generics)*> Data for $data {
            type Element = $element;

            #[inline]
            fn span(&self) -> Span<'_, $element> {
                Span::contiguous($shared(self))
            }
        }

        impl<$($generics)*> DataMut for $data {
            #[inline]
            fn span_mut(&mut self) -> Span<'_, $element> {
                Span::contiguous(std::ptr::from_mut($exclusive(self)))
            }
        }
    )*};
}

contiguous! {
    [T: Pod] [T]: T, <[T]>::as_ref, <[T]>::as_mut;
    [T: Pod, const N: usize] [T; N]: T, Self::as_slice, Self::as_mut_slice;
    [T: Pod] Vec<T>: T, Self::as_slice, Self::as_mut_slice;
    [T: Pod] Box<[T]>: T, <[T]>::as_ref, <[T]>::as_mut;
    [T: Pod] Shared<T>: T, <[T]>::as_ref, <[T]>::as_mut;
}

macro_rules! numbers {
    ($($number:ty)*) => {
        contiguous! { $([] $number: $number, std::slice::from_ref, std::slice::from_mut;)* }
    };
}

numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);
