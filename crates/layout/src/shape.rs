//! The tree behind a layout, kept as flat as it can be without growing with any count.

use std::sync::Arc;

use crate::Error;

/// Walking and dropping a shape recurse, so this bounds the stack they use.
pub const MAX_DEPTH: u16 = 256;

/// A list this short is spliced into its parent, where its runs may merge with their neighbours.
const SPLICE_LIMIT: usize = 8;
/// From this depth a list takes in as many parts as it is deep, so that a layout which is built by adding one
/// block after another gets deeper ever more slowly.
const SPLICE_DEPTH: u16 = 32;

/// An ordered set of bytes. Addresses wrap: the layout has checked that every byte's own address fits.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The address of the first packed byte, to which all addresses within `kind` are relative.
    pub offset: isize,
    /// At most `isize::MAX`, and 0 only for a run at the root.
    pub size: usize,
    pub kind: Kind,
    depth: u16,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Run,
    /// At least two copies of `item`, whose own offset is 0.
    Strided {
        count: usize,
        stride: isize,
        item: Arc<Shape>,
    },
    /// A copy of `item`, whose own offset is 0, at each offset.
    Scattered {
        offsets: Arc<[isize]>,
        item: Arc<Shape>,
    },
    List(Arc<[Part]>),
}

#[derive(Clone, Debug)]
pub struct Part {
    /// The packed bytes of the parts before this one.
    pub start: usize,
    pub shape: Shape,
}

impl Shape {
    pub const fn run(offset: isize, size: usize) -> Self {
        Self { offset: if size == 0 { 0 } else { offset }, size, kind: Kind::Run, depth: 0 }
    }

    #[inline]
    pub fn is_run(&self) -> bool {
        matches!(self.kind, Kind::Run)
    }

    pub fn shifted(self, by: isize) -> Self {
        Self { offset: if self.size == 0 { 0 } else { self.offset.wrapping_add(by) }, ..self }
    }

    pub fn repeated(&self, count: usize, stride: isize) -> Result<Self, Error> {
        let size = checked_size(self.size.checked_mul(count))?;
        let (kind, depth) = match &self.kind {
            _ if count == 1 => return Ok(self.clone()),
            _ if size == 0 => return Ok(Self::run(0, 0)),
            Kind::Run if stride == self.size as isize => return Ok(Self::run(self.offset, size)),
            Kind::Strided { count: inner, stride: step, item }
                if step.checked_mul(*inner as isize) == Some(stride) =>
            {
                (Kind::Strided { count: count * inner, stride: *step, item: item.clone() }, self.depth)
            }
            _ => (Kind::Strided { count, stride, item: self.as_item() }, deeper(self.depth)?),
        };
        Ok(Self { offset: self.offset, size, kind, depth })
    }

    /// The shapes one after another.
    pub fn joined(shapes: Vec<Self>) -> Result<Self, Error> {
        let size = checked_size(shapes.iter().try_fold(0, |sum, shape| shape.size.checked_add(sum)))?;
        let mut merged = Vec::with_capacity(shapes.len());
        for shape in shapes {
            shape.append_to(&mut merged);
        }
        let [first, second, ..] = &merged[..] else {
            return Ok(merged.pop().unwrap_or(Self::run(0, 0)));
        };
        let offset = first.offset;
        let alike = merged.iter().all(|shape| shape.is_like(first));
        let stride = second.offset.wrapping_sub(offset);
        if alike && merged.array_windows().all(|[one, next]| next.offset.wrapping_sub(one.offset) == stride) {
            return first.repeated(merged.len(), stride);
        }
        let depth = deeper(merged.iter().map(|shape| shape.depth).fold(0, u16::max))?;
        let kind = if alike {
            let offsets = merged.iter().map(|shape| shape.offset.wrapping_sub(offset)).collect();
            Kind::Scattered { offsets, item: first.as_item() }
        } else {
            let mut end = 0;
            let parts = merged.into_iter().map(|shape| {
                let start = end;
                end += shape.size;
                Part { start, shape: shape.shifted(offset.wrapping_neg()) }
            });
            Kind::List(parts.collect())
        };
        Ok(Self { offset, size, kind, depth })
    }

    fn append_to(self, list: &mut Vec<Self>) {
        match (&self.kind, list.last_mut()) {
            _ if self.size == 0 => {}
            (Kind::Run, Some(last))
                if last.is_run() && last.offset.wrapping_add_unsigned(last.size) == self.offset =>
            {
                last.size += self.size;
            }
            (Kind::List(parts), _) if parts.len() <= self.splice_limit() => {
                parts.iter().for_each(|part| part.shape.clone().shifted(self.offset).append_to(list));
            }
            _ => list.push(self),
        }
    }

    fn splice_limit(&self) -> usize {
        match self.depth {
            1 => SPLICE_LIMIT,
            ..SPLICE_DEPTH => 0,
            depth => depth.into(),
        }
    }

    /// Whether the two are known, without a deep comparison, to differ only in their offsets.
    fn is_like(&self, other: &Self) -> bool {
        self.size == other.size
            && match (&self.kind, &other.kind) {
                (Kind::Run, Kind::Run) => true,
                (Kind::Strided { stride: a, item: x, .. }, Kind::Strided { stride: b, item: y, .. }) => {
                    a == b && x.is_like(y)
                }
                (Kind::Scattered { offsets: a, .. }, Kind::Scattered { offsets: b, .. }) => Arc::ptr_eq(a, b),
                (Kind::List(a), Kind::List(b)) => Arc::ptr_eq(a, b),
                _ => false,
            }
    }

    fn as_item(&self) -> Arc<Self> {
        Arc::new(Self { offset: 0, ..self.clone() })
    }
}

fn checked_size(size: Option<usize>) -> Result<usize, Error> {
    size.filter(|&size| size <= isize::MAX as usize).ok_or(Error::Overflow)
}

fn deeper(depth: u16) -> Result<u16, Error> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(Error::TooDeep) }
}
