use std::time::{Instant, SystemTime};

/// Nanoseconds since the Unix epoch that never go back, even when the system's time is set.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    started: Instant,
    started_nanos: u64,
}

impl Clock {
    pub fn start() -> Clock {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Clock { started: Instant::now(), started_nanos: since_epoch.as_nanos() as u64 }
    }

    pub fn now(&self) -> u64 {
        self.started_nanos + self.started.elapsed().as_nanos() as u64
    }
}
