//! Markdown tables whose columns also line up in a terminal.

use std::fmt::{self, Display};

use super::Summary;
use crate::case::Case;
use crate::results::{ArmResult, Round};

/// Columns without any value are left out.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Table {
        Table { rows: vec![headings.iter().map(ToString::to_string).collect()] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }
}

/// Three significant digits, or all that are before the point.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().take_while(|limit| value.abs() < **limit).count();
    format!("{value:.decimals$}")
}

pub fn case_table(name: &str, case: &Case, results: &[ArmResult]) -> String {
    let baseline = &results[0];
    let relative = format!("/ {}", baseline.label);
    let mut table = Table::new(&[
        "contender",
        "queries/s",
        &relative,
        "added p50 µs",
        "added p99 µs",
        "CPU µs",
        "system calls",
        "switches",
        "instructions",
        "entries",
        "recorded",
    ]);
    let median = |summary: Option<Summary>| cell(summary.map(|summary| summary.median));
    let spread = |summary: Option<Summary>| {
        summary.map_or(String::new(), |Summary { median, quartiles: [low, high], .. }| {
            format!("{} ({}–{})", figure(median), figure(low), figure(high))
        })
    };
    for (index, arm) in results.iter().enumerate() {
        let pair = (index > 0).then_some([arm, baseline]);
        let added = |latency: fn(&Round) -> Option<f64>| match pair {
            Some(pair) => median(Summary::paired(pair, latency, |ours, theirs| ours - theirs)),
            None => Summary::of_arm(arm, latency)
                .map_or(String::new(), |base| format!("(to {})", figure(base.median))),
        };
        let kept = arm
            .kept
            .as_ref()
            .filter(|_| case.rare_statements > 0 || case.arms.iter().any(|arm| arm.load.is_some()));
        let recorded =
            kept.filter(|kept| kept.calls > 0).map(|kept| kept.recorded as f64 / kept.calls as f64);
        table.row([
            arm.label.clone(),
            median(Summary::of_arm(arm, |round| Some(round.queries_per_second))),
            spread(pair.and_then(Summary::throughput_ratio)),
            added(|round| round.p50),
            added(|round| round.p99),
            spread(Summary::of_arm(arm, |round| round.cpu_per_query)),
            cell(arm.counters.system_calls),
            median(Summary::of_arm(arm, |round| round.switches_per_query)),
            cell(arm.counters.instructions),
            kept.map(|kept| kept.entries.to_string()).unwrap_or_default(),
            cell(recorded),
        ]);
    }
    let faults = results.iter().filter_map(|arm| arm.fault.as_ref());
    let faults: String = faults.map(|fault| format!("**Invalid**: {fault}\n\n")).collect();
    format!("{} (`{name}`, {} rounds)\n\n{table}\n{faults}", case.title, baseline.rounds.len())
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = |column: &usize| self.rows[1..].iter().any(|row| !row[*column].is_empty());
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max();
        let columns = (0..self.rows[0].len()).filter(used);
        let columns: Vec<_> = columns.map(|column| (column, width(column).unwrap_or(0))).collect();
        if columns.is_empty() {
            return Ok(());
        }
        for (index, row) in self.rows.iter().enumerate() {
            for &(column, width) in &columns {
                write!(f, "| {:width$} ", row[column])?;
            }
            writeln!(f, "|")?;
            if index == 0 {
                for &(_, width) in &columns {
                    write!(f, "|{}", "-".repeat(width + 2))?;
                }
                writeln!(f, "|")?;
            }
        }
        Ok(())
    }
}

fn cell(value: Option<f64>) -> String {
    value.map(figure).unwrap_or_default()
}
