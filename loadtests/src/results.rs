//! What was measured of an arm.

use crate::perf::Counters;

pub struct ArmResult {
    pub label: String,
    pub is_pgtally: bool,
    pub rounds: Vec<Round>,
    /// Per query.
    pub counters: Counters,
    pub kept: Option<Kept>,
    /// Why the arm did not do the job that it is measured for.
    pub fault: Option<String>,
}

/// Times are microseconds. `None` where there is no proxy, or too little finished.
pub struct Round {
    pub queries_per_second: f64,
    pub p50: Option<f64>,
    pub p99: Option<f64>,
    pub cpu_per_query: Option<f64>,
    pub switches_per_query: Option<f64>,
}

/// What pgtally holds at the end.
pub struct Kept {
    pub entries: usize,
    pub calls: u64,
    pub recorded: u64,
}
