use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

const WINDOW_NANOS: u64 = 10_000_000_000;
const LINES_PER_WINDOW: u32 = 5;

/// Keeps clients from filling the log. Each kind of line has its own allowance, so that a flood
/// of one hides no other.
#[derive(Default)]
pub struct Throttle {
    windows: Mutex<HashMap<&'static str, Window>>,
}

struct Window {
    opened: u64,
    written: u32,
    suppressed: u64,
}

impl Throttle {
    /// If a line of this kind may be written, how many were left out since the last one.
    pub fn allow(&self, kind: &'static str, now: u64) -> Option<u64> {
        let mut windows = self.windows.lock().unwrap_or_else(PoisonError::into_inner);
        let window =
            windows.entry(kind).or_insert(Window { opened: now, written: 0, suppressed: 0 });
        if now.saturating_sub(window.opened) >= WINDOW_NANOS {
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
        let (throttle, start) = (Throttle::default(), 0);
        assert_eq!((0..100).filter_map(|_| throttle.allow("flood", start)).count(), 5);
        assert_eq!(throttle.allow("rare", start), Some(0));
        assert_eq!(throttle.allow("flood", start + WINDOW_NANOS), Some(95));
    }
}
