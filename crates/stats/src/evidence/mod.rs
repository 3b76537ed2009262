//! What workers note about each call for the findings: loops, and changes in duration.

mod loop_watch;
mod loops;
mod trend;

pub(crate) use loop_watch::LoopWatch;
pub(crate) use loops::{Loop, Loops};
pub(crate) use trend::{Durations, Slowdown, Trend, TrendState};
