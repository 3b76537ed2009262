//! How well a number of repeats matches a number of rows.

/// With fewer rows only an exact number of repeats says anything.
const MANY_ROWS: u64 = 8;
/// A statement that runs once a row may miss or exceed the rows by this many hundredths. One that
/// runs several times must come closer, since some multiple is near any number.
const TOLERANCE: [u64; 2] = [30, 10];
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
        let tolerance = if rows < MANY_ROWS { 0 } else { TOLERANCE[usize::from(times > 1)] };
        (times <= MAX_TIMES && miss_in_hundredths <= tolerance).then_some(Fit {
            is_inexact: miss > 0,
            times,
            miss_in_hundredths,
        })
    }
}
