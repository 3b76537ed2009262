//! The pile-ups in recorded traffic, which has no history to keep them.

use pgtally_observe::Work;
use pgtally_stats::Registry;
use pgtally_stats::units::rfc3339;

use super::{Incident, Watch};

#[derive(Default)]
pub struct CaptureWatch {
    watch: Watch,
    now: u64,
    found: Vec<Incident>,
}

impl CaptureWatch {
    /// A time that goes back begins other traffic.
    pub fn see(&mut self, registry: &Registry, work: &[Work], now: u64) {
        if now < self.now {
            self.end_traffic();
        }
        self.now = now;
        self.watch.update(registry, work, &[], now);
    }

    /// Newest first. One that was there at the last look has not ended.
    pub fn finish(mut self) -> Vec<Incident> {
        self.end_traffic();
        self.found.sort_by(|a, b| b.started.cmp(&a.started));
        self.found
    }

    fn end_traffic(&mut self) {
        for (mut incident, [_, last_seen]) in std::mem::take(&mut self.watch).incidents() {
            incident.ended = (last_seen < self.now).then(|| rfc3339(last_seen));
            self.found.push(incident);
        }
    }
}
