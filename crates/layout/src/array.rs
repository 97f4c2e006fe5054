//! Parts of multi-dimensional arrays.

use crate::{Error, Layout};

/// Which axis of an array varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last, as in C and Rust.
    RowMajor,
    /// The first, as in Fortran.
    ColumnMajor,
}

/// One axis of a subarray, in elements.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// The length of the whole array.
    pub size: usize,
    /// Where the subarray starts.
    pub start: usize,
    /// The length of the subarray.
    pub len: usize,
}

/// How an axis is dealt to processes.
#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    /// Not at all: the first process has the whole axis.
    None,
    /// One block each, by default the shortest that covers the axis.
    Block(Option<usize>),
    /// In turn, in blocks of this many elements.
    Cyclic(usize),
}

/// One axis of an array that is spread over a grid of processes.
#[derive(Clone, Copy, Debug)]
pub struct DistributedAxis {
    /// The length of the whole array, in elements.
    pub size: usize,
    /// How it is dealt.
    pub distribution: Distribution,
    /// The length of the process grid.
    pub processes: usize,
}

impl DistributedAxis {
    /// The length of a block, unless the blocks cannot cover the axis.
    fn block(&self) -> Option<usize> {
        let shortest = self.size.div_ceil(self.processes).max(1);
        match self.distribution {
            Distribution::None => Some(self.size.max(1)),
            Distribution::Block(None) => Some(shortest),
            Distribution::Block(Some(block)) => (block >= shortest).then_some(block),
            Distribution::Cyclic(block) => (block > 0).then_some(block),
        }
    }
}

impl Layout {
    /// A box within an array of these elements, with the array's extent (`MPI_Type_create_subarray`).
    pub fn subarray(&self, axes: &[Axis], order: Order) -> Result<Self, Error> {
        self.fold_axes(axes.len(), order, |row, index| {
            let Axis { size, start, len } = axes[index];
            if start > size || len > size - start {
                return Err(Error::OutsideArray(index));
            }
            row.contiguous(len)?.shifted(row.in_bytes(start)?)?.resized(0, row.in_bytes(size)?)
        })
    }

    /// The share of `rank` in a distributed array, with the array's extent (`MPI_Type_create_darray`).
    ///
    /// Ranks fill the process grid in row-major order, whatever the order of the array.
    pub fn darray(&self, rank: usize, axes: &[DistributedAxis], order: Order) -> Result<Self, Error> {
        let mut coordinates = vec![0; axes.len()];
        let mut rest = rank;
        for (coordinate, axis) in coordinates.iter_mut().zip(axes).rev() {
            *coordinate = rest.checked_rem(axis.processes).ok_or(Error::OutsideGrid(rank))?;
            rest /= axis.processes;
        }
        if rest > 0 {
            return Err(Error::OutsideGrid(rank));
        }
        self.fold_axes(axes.len(), order, |row, index| {
            let DistributedAxis { size, processes, .. } = axes[index];
            let block = axes[index].block().ok_or(Error::Uncovered(index))?;
            let first = block.saturating_mul(coordinates[index]).min(size);
            let cycle = block.saturating_mul(processes);
            let (cycles, left) = ((size - first) / cycle, (size - first) % cycle);
            let whole_blocks = match cycles {
                0 => Ok(Self::EMPTY),
                _ => row.hvector(cycles, block, row.in_bytes(cycle)?)?.shifted(row.in_bytes(first)?),
            };
            let last_block = row.contiguous(left.min(block))?.shifted(row.in_bytes(size - left)?);
            Self::joined([whole_blocks, last_block])?.resized(0, row.in_bytes(size)?)
        })
    }

    /// Wraps this element in one axis after another, from the one that varies fastest.
    fn fold_axes(
        &self,
        axes: usize,
        order: Order,
        wrap: impl Fn(&Self, usize) -> Result<Self, Error>,
    ) -> Result<Self, Error> {
        (0..axes).try_fold(self.clone(), |row, step| match order {
            Order::RowMajor => wrap(&row, axes - 1 - step),
            Order::ColumnMajor => wrap(&row, step),
        })
    }
}
