//! A spanning tree whose subtrees are ranges of places, whatever the root, so that it keeps rank order.

use std::ops::Range;

use crate::team::Members;

/// At each level, blocks of places join in groups under one owner: the root if it is among them, else
/// the first.
#[derive(Clone, Copy)]
pub struct Tree {
    size: usize,
    me: usize,
    root: usize,
    radix_bits: u32,
    /// The levels at which this place owns its group.
    levels: u32,
}

/// A subtree, and the place at its top.
pub struct Branch {
    pub owner: usize,
    pub places: Range<usize>,
}

impl Tree {
    /// `radix` is a power of two.
    #[inline]
    pub fn new(members: &Members, root: usize, radix: usize) -> Self {
        let mut tree =
            Self { size: members.size, me: members.me, root, radix_bits: radix.ilog2(), levels: 0 };
        while tree.width(tree.levels) < tree.size && tree.branch(tree.me, tree.levels + 1).owner == tree.me {
            tree.levels += 1;
        }
        tree
    }

    #[inline]
    pub fn parent(&self) -> Option<usize> {
        (self.me != self.root).then(|| self.branch(self.me, self.levels + 1).owner)
    }

    /// This place and all below it.
    #[inline]
    pub fn places(&self) -> Range<usize> {
        self.branch(self.me, self.levels).places
    }

    /// The children from the smallest up. Each is adjacent to the places of this one and those before it.
    #[inline]
    pub fn children(self) -> Children {
        Children { tree: self, covered: self.me..self.me + 1, level: 0 }
    }

    #[inline]
    fn width(&self, level: u32) -> usize {
        1 << (level * self.radix_bits)
    }

    #[inline]
    fn branch(&self, place: usize, level: u32) -> Branch {
        let start = place & !(self.width(level) - 1);
        let places = start..self.size.min(start + self.width(level));
        Branch { owner: if places.contains(&self.root) { self.root } else { start }, places }
    }

    /// The children from the largest down, which is the order to feed them in.
    #[inline]
    pub fn for_each_child(&self, mut visit: impl FnMut(Branch)) {
        for level in (0..self.levels).rev() {
            let group = self.branch(self.me, level + 1).places;
            let branches = group.step_by(self.width(level)).map(|place| self.branch(place, level));
            branches.filter(|branch| branch.owner != self.me).for_each(&mut visit);
        }
    }
}

pub struct Children {
    tree: Tree,
    covered: Range<usize>,
    level: u32,
}

impl Iterator for Children {
    type Item = Branch;

    #[inline]
    fn next(&mut self) -> Option<Branch> {
        while self.level < self.tree.levels {
            let group = self.tree.branch(self.tree.me, self.level + 1).places;
            if self.covered == group {
                self.level += 1;
                continue;
            }
            let next = if self.covered.end < group.end { self.covered.end } else { self.covered.start - 1 };
            let child = self.tree.branch(next, self.level);
            self.covered = self.covered.start.min(child.places.start)..self.covered.end.max(child.places.end);
            return Some(child);
        }
        None
    }
}
