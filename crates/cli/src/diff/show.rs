//! A comparison for people: in a terminal, or in a pull request.

use pgtally_stats::Snapshot;
use pgtally_stats::internal::{Change, ChangeKind, Comparison};
use ratatui::text::Line;

use crate::escape::markdown;
use crate::view::units::{self, counted, time};
use crate::view::{ALARM, Lines, PLAIN, STRONG, WARNING, detail, findings, paragraph, shorten};

const STATEMENT_WIDTH: usize = 160;
const SUBTRACTED: &str = "The second side included the first, which was taken out of it.";

pub struct Shown<'a> {
    pub comparison: &'a Comparison,
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
    pub was_subtracted: bool,
    /// The most changes to list.
    pub limit: usize,
}

impl Shown<'_> {
    pub fn lines(&self, width: usize) -> Lines {
        let mut lines = Lines::new();
        for (label, text) in self.facts() {
            let style = if label == "Partial" { WARNING } else { PLAIN };
            lines.extend(detail::labelled(label, &text, style, width));
        }
        if let Some(sentence) = &self.comparison.over_budget {
            lines.push(Line::default());
            lines.extend(paragraph("Over budget (regression)", ALARM.bold(), 0, width));
            lines.extend(paragraph(sentence, PLAIN, 2, width));
        }
        for change in self.listed() {
            let style = if change.regression { ALARM } else { WARNING };
            let heading = format!("{} · {}", title(change), change.fingerprint);
            lines.push(Line::default());
            lines.extend(paragraph(&heading, style.bold(), 0, width));
            lines.extend(findings::statement(&change.query, width));
            lines.extend(paragraph(&change.summary, PLAIN, 2, width));
        }
        let style = if self.comparison.regressed { ALARM.bold() } else { STRONG };
        lines.push(Line::default());
        lines.extend(paragraph(&self.verdict(), style, 0, width));
        lines
    }

    pub fn markdown(&self) -> String {
        let facts =
            self.facts().into_iter().map(|(label, text)| format!("- {label}: {}", markdown(&text)));
        let mut blocks = vec![
            "## Statements".to_owned(),
            format!("**{}**", self.verdict()),
            facts.collect::<Vec<_>>().join("\n"),
        ];
        blocks.extend(
            self.comparison.over_budget.iter().map(|text| format!("**Over budget.** {text}")),
        );
        let rows = self.listed().map(|change| {
            let mark = if change.regression { "**" } else { "" };
            let statement = markdown(&shorten::statement(&change.query, STATEMENT_WIDTH));
            let (title, summary) = (title(change), markdown(&change.summary));
            format!(
                "\n| {mark}{title}{mark} | {statement} | {summary} | `{}` |",
                change.fingerprint
            )
        });
        let rows: String = rows.collect();
        if !rows.is_empty() {
            blocks.push(format!("| change | statement | what happened | fingerprint |\n| --- | --- | --- | --- |{rows}"));
        }
        blocks.join("\n\n") + "\n"
    }

    fn listed(&self) -> impl Iterator<Item = &Change> {
        self.comparison.changes.iter().take(self.limit)
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = Vec::new();
        for (label, snapshot) in [("Before", self.before), ("After", self.after)] {
            facts.push((label, workload(snapshot)));
            facts.extend(
                snapshot.partial_causes().into_iter().map(|cause| ("Partial", cause.to_owned())),
            );
        }
        facts.extend(self.was_subtracted.then(|| ("Note", SUBTRACTED.to_owned())));
        facts
    }

    fn verdict(&self) -> String {
        let Comparison { over_budget, changes, .. } = self.comparison;
        let over_budget = usize::from(over_budget.is_some());
        let regressions =
            match over_budget + changes.iter().filter(|change| change.regression).count() {
                0 => "No regressions".to_owned(),
                regressions => counted(regressions as u64, "regression"),
            };
        let verdict = match over_budget + changes.len() {
            0 => format!("{regressions}, and nothing else changed."),
            all => format!("{regressions} among {}.", counted(all as u64, "change")),
        };
        match changes.len().saturating_sub(self.limit) {
            0 => verdict,
            left_out => format!("{verdict} Not listed: {left_out}; --limit 0 lists all."),
        }
    }
}

fn workload(snapshot: &Snapshot) -> String {
    let totals = snapshot.totals();
    let (calls, errors) = (counted(totals.calls, "call"), counted(totals.errors, "error"));
    let span = units::span(snapshot.started(), snapshot.taken());
    format!("{calls} · {} · {errors} · {span}", time(totals.total_ms))
}

fn title(change: &Change) -> String {
    let kind = match change.kind {
        ChangeKind::Slower => "Slower",
        ChangeKind::Failing => "Failing",
        ChangeKind::MoreCalls => "More calls",
        ChangeKind::New => "New",
        ChangeKind::Gone => "Gone",
        _ => "Changed",
    };
    match (change.regression, change.accepted) {
        (true, _) => format!("{kind} (regression)"),
        (_, true) => format!("{kind} (accepted)"),
        _ => kind.to_owned(),
    }
}
