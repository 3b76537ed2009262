//! Tells in a few instructions that most statements have no chain to shorten.
//!
//! Like terms end alike, and two of them are followed by a joiner before a third can come.

use crate::hash;

/// A term's last name, and the last operator after that name.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TermEnd(u64);

/// A Bloom filter of the terms that an `AND` or an `OR` has followed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TermFilter(u64);

impl TermEnd {
    #[inline(always)]
    pub(crate) fn name(hash: u64) -> Self {
        Self(hash)
    }

    #[inline(always)]
    pub(crate) fn set_operator(&mut self, hash: u64) {
        self.0 = self.0 & !0xff | hash & 0xff;
    }
}

impl TermFilter {
    pub(crate) const EMPTY: Self = Self(0);

    /// Says whether a like term may have been there already. One with no name always may.
    #[inline(always)]
    pub(crate) fn insert(&mut self, TermEnd(end): TermEnd) -> bool {
        let (before, spread) = (self.0, end.wrapping_mul(hash::MULTIPLIER));
        self.0 |= 1 << (spread >> 58) | 1 << (spread >> 52 & 63);
        self.0 == before || end <= 0xff
    }

    #[inline(always)]
    pub(crate) fn merge(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
