//! The description of a measurement: who runs which load, and which ratios are wanted of it.

use crate::kind::Kind;
use crate::load::Load;

pub struct Experiment {
    pub name: &'static str,
    pub title: &'static str,
    pub cases: Vec<Case>,
}

/// Arms that take turns under one load.
pub struct Case {
    pub name: String,
    pub title: String,
    pub load: Load,
    /// The first is the baseline of relative throughput and added latency.
    pub arms: Vec<Arm>,
    /// Rounds go on until this time is spent.
    pub seconds: f64,
    /// Makes slices longer, for a load with few transactions in a second.
    pub slice_factor: u64,
    /// Whether the quick form includes it.
    pub quick: bool,
    /// TLS on both legs.
    pub tls: bool,
    /// Distinct statements that each pgtally sees once before the load.
    pub rare_statements: u64,
    pub comparisons: Vec<Comparison>,
}

/// A contender with its settings.
#[derive(Clone)]
pub struct Arm {
    pub label: String,
    pub kind: Kind,
    /// Lines of pgtally's `[stats]`.
    pub stats: String,
    pub workers: usize,
    pub sockets: Sockets,
    /// Whether `/metrics` is read once in each slice.
    pub scraped: bool,
    /// Replaces the case's load.
    pub load: Option<Load>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sockets {
    Tcp,
    UnixToProxy,
    Unix,
}

/// The ratio of two arms, round by round.
pub struct Comparison {
    pub metric: Metric,
    pub arm: String,
    pub against: String,
    /// `None` for a ratio that is shown but is no target.
    pub bound: Option<Bound>,
}

#[derive(Clone, Copy)]
pub enum Metric {
    Throughput,
    Cpu,
    P99,
}

#[derive(Clone, Copy)]
pub enum Bound {
    Below(f64),
    AtMost(f64),
    AtLeast(f64),
}

impl Case {
    pub fn new(name: impl ToString, title: impl ToString, load: Load, seconds: f64) -> Case {
        Case {
            name: name.to_string(),
            title: title.to_string(),
            load,
            arms: Vec::new(),
            seconds,
            slice_factor: 1,
            quick: false,
            tls: false,
            rare_statements: 0,
            comparisons: Vec::new(),
        }
    }

    pub fn with(mut self, arms: impl IntoIterator<Item = impl Into<Arm>>) -> Case {
        self.arms.extend(arms.into_iter().map(Into::into));
        self
    }

    pub fn quick(self, quick: bool) -> Case {
        Case { quick, ..self }
    }

    pub fn target(self, metric: Metric, arm: &str, against: &str, bound: Bound) -> Case {
        self.push(metric, arm, against, Some(bound))
    }

    pub fn compare(self, metric: Metric, arm: &str, against: &str) -> Case {
        self.push(metric, arm, against, None)
    }

    /// Applies `extend` once for each of pgtally's drivers.
    pub fn per_driver(self, extend: impl Fn(Case, Kind) -> Case) -> Case {
        [Kind::Epoll, Kind::IoUring].into_iter().fold(self, extend)
    }

    fn push(mut self, metric: Metric, arm: &str, against: &str, bound: Option<Bound>) -> Case {
        self.comparisons.push(Comparison {
            metric,
            arm: arm.into(),
            against: against.into(),
            bound,
        });
        self
    }
}

impl Arm {
    /// Labelled as `kind, variant`.
    pub fn variant(kind: Kind, variant: &str) -> Arm {
        Arm { label: format!("{}, {variant}", kind.name()), ..Arm::from(kind) }
    }

    pub fn stats(kind: Kind, variant: &str, line: &str) -> Arm {
        Arm { stats: line.to_owned(), ..Arm::variant(kind, variant) }
    }

    pub fn off(kind: Kind) -> Arm {
        Arm::stats(kind, "off", OFF)
    }

    pub fn tracks(&self) -> bool {
        self.stats != OFF
    }
}

impl From<Kind> for Arm {
    fn from(kind: Kind) -> Arm {
        Arm {
            label: kind.name().to_owned(),
            kind,
            stats: String::new(),
            workers: 1,
            sockets: Sockets::Tcp,
            scraped: false,
            load: None,
        }
    }
}

/// Activity needs each statement lexed too, so it goes off with the statistics.
pub const OFF: &str = "track = 'none'\ntrack_activity = false";
