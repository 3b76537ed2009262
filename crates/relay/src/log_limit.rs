//! Keeps the warnings that peers can cause from flooding the log.

use pgtally_observe::Throttle;

use crate::clock::Clock;

pub(crate) struct LogLimit {
    throttle: Throttle,
    clock: Clock,
}

impl LogLimit {
    pub fn new() -> LogLimit {
        LogLimit { throttle: Throttle::default(), clock: Clock::start() }
    }

    /// If a line of this kind may be logged, how many were left out since the last one.
    pub fn allow(&self, kind: &'static str) -> Option<u64> {
        self.throttle.allow(kind, self.clock.now())
    }
}
