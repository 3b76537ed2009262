//! How well a number of repeats matches a number of rows.

/// With fewer rows only exactly one repeat for each says anything.
const MANY_ROWS: u64 = 8;
/// In hundredths of the rows. A loop may skip rows, or find them in a cache. But it has no
/// reason to run more often, except that other code may use the same statement now and then.
const SHORTFALL: u64 = 30;
const EXCESS: u64 = 10;
const MAX_TIMES: u64 = 8;

/// The lower, the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fit {
    is_inexact: bool,
    times: u64,
    miss_in_hundredths: u64,
}

impl Fit {
    pub fn of(repeats: u64, rows: u64) -> Option<Fit> {
        let times = (repeats.saturating_add(rows / 2) / rows.max(1)).max(1);
        let miss = repeats.abs_diff(times.saturating_mul(rows));
        let miss_in_hundredths = miss.saturating_mul(100).div_ceil(rows.max(1));
        let tolerance = match times {
            2.. if rows < MANY_ROWS => return None,
            _ if rows < MANY_ROWS => 0,
            1 if repeats < rows => SHORTFALL,
            1 | 2 => EXCESS,
            // Some multiple is near any number.
            _ => 0,
        };
        (times <= MAX_TIMES && miss_in_hundredths <= tolerance).then_some(Fit {
            is_inexact: miss > 0,
            times,
            miss_in_hundredths,
        })
    }

    pub fn is_exact(self) -> bool {
        !self.is_inexact
    }
}
