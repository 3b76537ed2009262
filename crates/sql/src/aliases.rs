//! The folded tables, aliases and CTEs of a statement, which also fold where they stand alone,
//! as in `json_agg(q_17)`.

/// Further names fold only where their place shows them to be tables.
const MAX_ALIASES: usize = 256;

#[derive(Debug)]
pub(crate) struct Aliases {
    /// The hashes of the names before folding.
    folded: Vec<u64>,
    /// A Bloom filter of the lone names that were not folded.
    passed: [u64; 4],
    /// A name may have been used before it was defined, so the statement must be read again.
    pub(crate) came_late: bool,
}

impl Aliases {
    pub(crate) fn new() -> Self {
        Self { folded: Vec::with_capacity(MAX_ALIASES), passed: [0; 4], came_late: false }
    }

    pub(crate) fn clear(&mut self) {
        self.folded.clear();
        (self.passed, self.came_late) = ([0; 4], false);
    }

    pub(crate) fn define(&mut self, name: u64) {
        if self.folded.len() < MAX_ALIASES && !self.folded.contains(&name) {
            self.folded.push(name);
            let (word, bit) = position(name);
            self.came_late |= self.passed[word] & bit != 0;
        }
    }

    /// Whether a lone name is known to be one of them.
    pub(crate) fn includes(&mut self, name: u64) -> bool {
        let (word, bit) = position(name);
        self.passed[word] |= bit;
        self.folded.contains(&name)
    }
}

fn position(name: u64) -> (usize, u64) {
    ((name >> 62) as usize, 1 << (name % 64))
}
