//! How often each shape of term has come in one chain.

/// How many shapes a chain remembers. A new one replaces the oldest.
const MAX_SHAPES: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shapes {
    hashes: [u64; MAX_SHAPES],
    counts: [Counts; MAX_SHAPES],
    next: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    /// The terms that count.
    pub(super) kept: u8,
    /// Those, and the ones that merge with their neighbour.
    pub(super) seen: u8,
}

impl Shapes {
    pub(super) fn counts(&mut self, shape: u64) -> &mut Counts {
        let index = self.hashes.iter().position(|&known| known == shape).unwrap_or_else(|| {
            let index = self.next;
            (self.hashes[index], self.counts[index]) = (shape, Counts::default());
            self.next = (index + 1) % MAX_SHAPES;
            index
        });
        &mut self.counts[index]
    }
}

impl Counts {
    pub(super) fn see(&mut self) {
        self.seen = self.seen.saturating_add(1);
    }

    pub(super) fn keep(&mut self) {
        self.kept = self.kept.saturating_add(1);
        self.see();
    }
}
