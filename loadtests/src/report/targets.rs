//! Each target as met or missed, and the ratios that help to read them.

use std::fmt::{self, Display};

use super::{Summary, Table};
use crate::case::{Bound, Case, Metric};
use crate::results::ArmResult;

#[derive(Default)]
pub struct Targets {
    rows: Vec<Row>,
}

impl Targets {
    /// Leaves out comparisons with an arm that did not run.
    pub fn add_case(&mut self, name: &str, case: &Case, results: &[ArmResult]) {
        let find = |label: &str| results.iter().find(|arm| arm.label == label);
        for comparison in &case.comparisons {
            let (Some(arm), Some(against)) = (find(&comparison.arm), find(&comparison.against))
            else {
                continue;
            };
            let (metric, ratio) = match comparison.metric {
                Metric::Throughput => ("throughput", Summary::throughput_ratio([arm, against])),
                Metric::P99 => {
                    let ratio = |ours, theirs| ours / theirs;
                    ("p99", Summary::paired([arm, against], |round| round.p99, ratio))
                }
                Metric::Cpu => {
                    let ratio = |ours, theirs| ours / theirs;
                    ("CPU", Summary::paired([arm, against], |round| round.cpu_per_query, ratio))
                }
            };
            let ratio = ratio.filter(|_| arm.fault.is_none() && against.fault.is_none());
            self.rows.push(Row {
                case: name.to_owned(),
                what: format!("{metric}: {} / {}", arm.label, against.label),
                ratio: ratio.map(|ratio| ratio.median),
                interval: ratio.and_then(|ratio| ratio.interval),
                bound: comparison.bound,
                caveat: if ratio.is_some_and(|ratio| ratio.interval.is_none()) {
                    ", on too few rounds"
                } else {
                    ""
                },
            });
        }
    }

    pub fn add_ratio(&mut self, case: &str, what: &str, ratio: f64, bound: Bound) {
        let (case, what, bound) = (case.to_owned(), what.to_owned(), Some(bound));
        self.rows.push(Row { case, what, ratio: Some(ratio), interval: None, bound, caveat: "" });
    }

    pub fn add_estimate(&mut self, case: &str, what: &str, ratio: f64, bound: Bound) {
        let (case, what) = (case.to_owned(), what.to_owned());
        self.rows.push(Row {
            case,
            what,
            ratio: Some(ratio),
            interval: None,
            bound: Some(bound),
            caveat: ", by estimate",
        });
    }
}

impl Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headings = ["case", "ratio", "median", "95% interval", "target", "verdict"];
        let [mut targets, mut others] = [Table::new(&headings), Table::new(&headings)];
        for row in &self.rows {
            let table = if row.bound.is_some() { &mut targets } else { &mut others };
            table.row([
                row.case.clone(),
                row.what.clone(),
                row.ratio.map_or("invalid".to_owned(), |ratio| format!("{ratio:.3}")),
                row.interval.map(|[low, high]| format!("{low:.3}–{high:.3}")).unwrap_or_default(),
                row.bound.map(|bound| bound.to_string()).unwrap_or_default(),
                row.verdict().unwrap_or_default(),
            ]);
        }
        write!(f, "{targets}")?;
        if self.rows.iter().any(|row| row.bound.is_none()) {
            write!(f, "\nRatios without a target:\n\n{others}")?;
        }
        Ok(())
    }
}

impl Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Bound::Below(limit) => write!(f, "below {limit}"),
            Bound::AtMost(limit) => write!(f, "at most {limit}"),
            Bound::AtLeast(limit) => write!(f, "at least {limit}"),
        }
    }
}

struct Row {
    case: String,
    what: String,
    ratio: Option<f64>,
    interval: Option<[f64; 2]>,
    bound: Option<Bound>,
    /// Follows the verdict.
    caveat: &'static str,
}

impl Row {
    fn verdict(&self) -> Option<String> {
        let ratio = self.ratio?;
        let (met, limit) = match self.bound? {
            Bound::Below(limit) => (ratio < limit, limit),
            Bound::AtMost(limit) => (ratio <= limit, limit),
            Bound::AtLeast(limit) => (ratio >= limit, limit),
        };
        let verdict = if met { "met" } else { "**missed**" };
        let undecided = self.interval.is_some_and(|[low, high]| (low..=high).contains(&limit));
        let caveat = if undecided { ", within noise" } else { self.caveat };
        Some(format!("{verdict} by {:.1}%{caveat}", (ratio / limit - 1.0).abs() * 100.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(ratio: f64, interval: [f64; 2], bound: Bound) -> String {
        let (ratio, interval, bound) = (Some(ratio), Some(interval), Some(bound));
        Row { case: String::new(), what: String::new(), ratio, interval, bound, caveat: "" }
            .verdict()
            .unwrap()
    }

    #[test]
    fn a_verdict_gives_the_margin_and_admits_noise() {
        assert_eq!(verdict(0.72, [0.7, 0.75], Bound::AtMost(0.8)), "met by 10.0%");
        assert_eq!(verdict(0.81, [0.8, 0.85], Bound::AtLeast(0.9)), "**missed** by 10.0%");
        assert_eq!(verdict(1.0, [0.9, 1.1], Bound::Below(1.0)), "**missed** by 0.0%, within noise");
    }
}
