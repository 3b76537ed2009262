//! What every answer with figures says about them.

use pgtally_stats::Snapshot;
use pgtally_stats::units::rfc3339;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Covered<T> {
    #[serde(flatten)]
    figures: T,
    started: String,
    taken: String,
    /// Whether calls may be missing, and why.
    partial: bool,
    partial_causes: Vec<String>,
}

impl<T> Covered<T> {
    /// `figures` were taken from `snapshot`.
    pub fn new(figures: T, snapshot: &Snapshot) -> Self {
        let partial_causes =
            Vec::from_iter(snapshot.partial_causes().into_iter().map(String::from));
        let [started, taken] = [snapshot.started(), snapshot.taken()].map(rfc3339);
        Self { figures, started, taken, partial: !partial_causes.is_empty(), partial_causes }
    }
}
