use std::path::PathBuf;
use std::time::Duration;

/// The most that history without a file may take.
pub const MEMORY_BUDGET: u64 = 20 << 20;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// Without it, history lives in memory.
    pub path: Option<PathBuf>,
    pub keep: Duration,
    /// In bytes. Without a path, at most [`MEMORY_BUDGET`] counts.
    pub max_size: u64,
    /// The registry's limit, from which the limits of a period follow.
    pub max_entries: usize,
}

/// How many statements, with how much text, are told apart.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bound {
    pub rows: usize,
    pub text_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        let keep = Duration::from_secs(30 * 86_400);
        Self { path: None, keep, max_size: 1 << 30, max_entries: 5000 }
    }
}

impl Settings {
    /// For ten seconds. It is above what the registry can hold at one time.
    pub(crate) fn period_bound(&self) -> Bound {
        let entries = self.max_entries.max(5000);
        Bound { rows: entries + entries / 2, text_bytes: entries.saturating_mul(1800) }
    }

    /// For a longer period or an answer, in which statements may have taken turns in the registry.
    pub(crate) fn span_bound(&self) -> Bound {
        let entries = self.max_entries.max(5000);
        Bound { rows: 4 * entries, text_bytes: entries.saturating_mul(2560) }
    }
}
