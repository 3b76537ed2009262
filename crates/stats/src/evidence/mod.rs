//! What workers note about each call for the findings: loops, and changes in duration.

mod loops;
mod trend;

pub(crate) use loops::{Body, Loop, Loops};
pub(crate) use trend::{Durations, Slowdown, Trend, TrendState};
