use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u32 = 5;

/// Keeps clients from filling the log. Each kind of line has its own allowance, so that a flood
/// of one hides no other.
#[derive(Default)]
pub(super) struct Throttle {
    windows: Mutex<HashMap<&'static str, Window>>,
}

struct Window {
    opened: Instant,
    written: u32,
    suppressed: u64,
}

impl Throttle {
    /// If a line of this kind may be written, how many were left out since the last one.
    pub(super) fn allow(&self, kind: &'static str) -> Option<u64> {
        self.allow_at(kind, Instant::now())
    }

    fn allow_at(&self, kind: &'static str, now: Instant) -> Option<u64> {
        let mut windows = self.windows.lock().unwrap_or_else(PoisonError::into_inner);
        let window =
            windows.entry(kind).or_insert(Window { opened: now, written: 0, suppressed: 0 });
        if now - window.opened >= WINDOW {
            (window.opened, window.written) = (now, 0);
        }
        if window.written == LINES_PER_WINDOW {
            window.suppressed += 1;
            return None;
        }
        window.written += 1;
        Some(std::mem::take(&mut window.suppressed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_summed_up_and_hides_no_other_kind() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        assert_eq!((0..100).filter_map(|_| throttle.allow_at("flood", start)).count(), 5);
        assert_eq!(throttle.allow_at("rare", start), Some(0));
        assert_eq!(throttle.allow_at("flood", start + WINDOW), Some(95));
    }
}
