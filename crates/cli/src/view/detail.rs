//! Everything that is known about one statement.

use std::collections::BTreeMap;

use pgtally_stats::internal::{Detailed, SampledCall};
use pgtally_stats::{Caller, Statement};
use ratatui::style::Style;
use ratatui::text::Span;

use super::table::{Column, Need, Table};
use super::units::{bytes, count, counted, estimate, share, time};
use super::{ALARM, CODE, FAINT, Lines, PLAIN, STRONG, paragraph};

pub fn lines(Detailed { statement, samples, explain, .. }: &Detailed, width: usize) -> Lines {
    let Statement { fingerprint, user, database, upstream, .. } = statement;
    let heading = format!("{fingerprint} · {user}@{database} on {upstream}");
    let mut lines = paragraph(&heading, STRONG, 0, width);
    lines.extend(paragraph(&statement.query, CODE, 0, width));
    for (label, value) in facts(statement) {
        let style = if label == "Errors" { ALARM } else { PLAIN };
        lines.extend(labelled(label, &value, style, width));
    }
    if !statement.callers.is_empty() {
        lines.extend(beside("Callers", width, |width| callers(statement).lines(width)));
    }
    if let Some(samples) = samples.as_ref().filter(|samples| !samples.is_empty()) {
        let each = |width| {
            samples.iter().flat_map(|one| paragraph(&sample(one), PLAIN, 0, width)).collect()
        };
        lines.extend(beside("Samples", width, each));
    }
    lines.extend(explain.iter().flat_map(|explain| labelled("Plan", explain, CODE, width)));
    lines
}

pub fn labelled(label: &str, value: &str, style: Style, width: usize) -> Lines {
    beside(label, width, |width| paragraph(value, style, 0, width))
}

/// "worker action=show, controller=orders"
pub fn caller_name(application: &str, tags: &BTreeMap<String, String>) -> String {
    let application = if application.is_empty() { "(unnamed)" } else { application };
    let tags: Vec<_> = tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
    format!("{application} {}", tags.join(", ")).trim_end().to_owned()
}

fn sample(call: &SampledCall) -> String {
    let outcome = call
        .sqlstate
        .as_ref()
        .map_or(counted(call.rows, "row"), |code| format!("failed with {code}"));
    let parts = [
        Some(format!("{} at {}", time(call.ms), call.time)),
        Some(outcome),
        call.pid.map(|pid| format!("pid {pid}")),
        Some(caller_name(&call.application, &call.tags)),
        call.trace_id.as_ref().map(|id| format!("trace {id}")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" · ")
}

/// Lines beside their label, or under it on a narrow page.
pub fn beside(label: &str, width: usize, lines: impl Fn(usize) -> Lines) -> Lines {
    const LABEL_WIDTH: usize = 10;
    if width < 3 * LABEL_WIDTH {
        return [paragraph(label, FAINT, 0, width), lines(width)].concat();
    }
    let mut lines = lines(width - LABEL_WIDTH);
    for (index, line) in lines.iter_mut().enumerate() {
        let label = if index == 0 { label } else { "" };
        line.spans.insert(0, Span::styled(format!("{label:LABEL_WIDTH$}"), FAINT));
    }
    lines
}

fn facts(statement: &Statement) -> Vec<(&'static str, String)> {
    let mut facts = vec![("Calls", calls(statement)), ("Latency", latency(statement))];
    if statement.errors > 0 {
        let part = share(statement.errors as f64, statement.calls as f64);
        let codes = statement.errors_by_sqlstate.iter();
        let codes = codes.map(|(code, errors)| format!("{code} × {}", count(*errors)));
        let codes = codes.collect::<Vec<_>>().join(", ");
        facts.push(("Errors", format!("{} ({part} of calls): {codes}", count(statement.errors))));
    }
    if statement.plan_ms > 0.0 {
        facts.push(("Planning", time(statement.plan_ms)));
    }
    if statement.idle_in_transaction_ms > 0.0 {
        let idle = time(statement.idle_in_transaction_ms);
        facts.push(("Idle", format!("transactions sat idle for {idle} after it")));
    }
    if let Some(estimate) = &statement.estimate {
        let range = |[low, high]: [f64; 2]| format!("{} to {}", time(low), time(high));
        let (p50, p95, p99) =
            (range(estimate.p50_ms), range(estimate.p95_ms), range(estimate.p99_ms));
        let (bounds, recorded) =
            (format!("p50 {p50}, p95 {p95}, p99 {p99}"), count(statement.recorded));
        facts.push(if statement.recorded == statement.calls {
            ("Estimated", format!("~ and bytes, as other callers run it too. Certain: {bounds}"))
        } else {
            (
                "Sampled",
                format!("~ is estimated from {recorded} calls. With 95% confidence: {bounds}"),
            )
        });
    }
    if statement.shared_time_calls > 0 {
        let calls = counted(statement.shared_time_calls, "call");
        facts.push(("Batched", format!("{calls} timed as an equal share of a batch")));
    }
    if statement.truncated {
        facts.push(("Cut", "it was longer than stats.max_observed_bytes".into()));
    }
    facts.push(("Seen", format!("{} to {}", statement.first_seen, statement.last_seen)));
    facts
}

fn calls(statement: &Statement) -> String {
    format!(
        "{} in {} · {} · {} in, {} out",
        count(statement.calls),
        time(statement.total_ms),
        counted(statement.rows, "row"),
        bytes(statement.bytes_in),
        bytes(statement.bytes_out)
    )
}

fn latency(statement: &Statement) -> String {
    let sampled = |milliseconds| estimate(time(milliseconds), statement.estimated);
    format!(
        "mean {} · min {} · p50 {} · p95 {} · p99 {} · max {}",
        time(statement.mean_ms),
        time(statement.min_ms),
        sampled(statement.p50_ms),
        sampled(statement.p95_ms),
        sampled(statement.p99_ms),
        time(statement.max_ms)
    )
}

fn callers(statement: &Statement) -> Table {
    let is_estimate = statement.estimate.as_ref().is_some_and(|e| e.caller_calls_margin > 0.0);
    let column = |title, figure: fn(&Caller) -> String| {
        let cells = statement.callers.iter().map(figure);
        let cells = cells.map(|figure| estimate(figure, is_estimate));
        Column::numbers(title, Need::Essential, cells)
    };
    let columns = vec![
        column("Time", |caller| time(caller.total_ms)),
        column("Calls", |caller| count(caller.calls)),
    ];
    Table {
        last_title: "Application and tags".into(),
        ..Table::new(
            columns,
            statement.callers.iter().map(|c| caller_name(&c.application, &c.tags)),
        )
    }
}
