//! The parts of a statement that do not count, because they only repeat others.

use std::ops::Range;

/// Past this many, terms count as they are. A chain takes one, and two if it is nested.
const MAX_CUTS: usize = 512;

#[derive(Debug)]
pub(crate) struct Cuts(Vec<Cut>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub(crate) start: usize,
    pub(crate) extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Extent {
    /// This many of the `(` here.
    OpeningBrackets(usize),
    /// Up to the token at `end`. It is empty where a chain has just the terms that count.
    Terms { end: usize, mark: &'static str },
}

impl Cuts {
    pub(super) fn new() -> Self {
        Self(Vec::with_capacity(MAX_CUTS))
    }

    /// The cuts in the order of the statement.
    pub(crate) fn sorted(&mut self) -> &[Cut] {
        self.0.sort_unstable_by_key(|cut| (cut.start, cut.extent));
        &self.0
    }

    /// Whether any changes the fingerprint, and not only the text.
    pub(crate) fn remove_anything(&self) -> bool {
        self.0.iter().any(|cut| matches!(cut.extent, Extent::Terms { end, .. } if end > cut.start))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    /// Whether a nested chain's cuts fit after the first `length`.
    pub(super) fn has_room_after(&self, length: usize) -> bool {
        length + 2 <= MAX_CUTS
    }

    /// Adds the `(` at `start` to the cut at `index`, or to a new one, and gives that index.
    pub(super) fn add_opening_bracket(&mut self, index: Option<usize>, start: usize) -> usize {
        if let Some(index) = index
            && let Some(cut) = self.0.get_mut(index)
            && let Extent::OpeningBrackets(count) = &mut cut.extent
        {
            (cut.start, *count) = (start, *count + 1);
            return index;
        }
        self.0.push(Cut { start, extent: Extent::OpeningBrackets(1) });
        self.0.len() - 1
    }

    /// Adds a cut, or lengthens the chain's last one if that ends where this starts.
    pub(super) fn add_terms(&mut self, range: Range<usize>, mark: &'static str) {
        let extent = Extent::Terms { end: range.end, mark };
        let adjoins = |cut: &&mut Cut| match cut.extent {
            Extent::Terms { end, mark: own } => end == range.start && own == mark,
            Extent::OpeningBrackets(_) => false,
        };
        // A cut of opening brackets may have come between.
        match self.0.iter_mut().rev().take(2).find(adjoins) {
            Some(cut) => cut.extent = extent,
            None => self.0.push(Cut { start: range.start, extent }),
        }
    }
}
