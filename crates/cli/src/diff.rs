//! `pgtally diff`: what changed between two workloads.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use pgtally_stats::{Change, ChangeKind, Diff, Snapshot};
use ratatui::text::Line;

use crate::api::Access;
use crate::capture::ServerOptions;
use crate::escape;
use crate::output::Destination;
use crate::source::{self, Source};
use crate::view::units::{self, counted, time};
use crate::view::{ALARM, Lines, PLAIN, STRONG, WARNING, detail, findings, paragraph};

const REGRESSION: u8 = 1;

/// Compare two workloads: statements that are slower, failing, called more, new or gone
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pgtally diff monday.json tuesday.json
  pgtally diff main.json branch.json --check       Fail a CI job on a regression
  pgtally diff before.json http://127.0.0.1:6434   Against a running proxy

Exit status: 0, or 1 for a regression under --check, or 2 for an error.")]
pub struct Compare {
    /// The baseline: a snapshot, a capture, a proxy's URL, or - for stdin
    before: PathBuf,
    /// The workload to judge, likewise
    after: PathBuf,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
    /// Exit with 1 if there is a regression
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    server: ServerOptions,
}

impl Compare {
    pub fn execute(self) -> Result<ExitCode> {
        let read =
            |name| source::merged(vec![Source::named(name, &self.access)?], None, &self.server);
        let (before, after) = (read(&self.before)?, read(&self.after)?);
        ensure!(
            !self.check || after.totals().calls > 0 || before.totals().calls == 0,
            "the second snapshot has no calls to judge. Did its workload go through the proxy?"
        );
        let diff = pgtally_stats::diff(&before, &after);
        let page = Destination::STDOUT.page();
        Destination::STDOUT.write(&match self.json {
            true => escape::json(&diff)?,
            false => page.render(&lines(&diff, &before, &after, page.width)),
        })?;
        Ok(if self.check && diff.regressed { REGRESSION.into() } else { ExitCode::SUCCESS })
    }
}

fn lines(diff: &Diff, before: &Snapshot, after: &Snapshot, width: usize) -> Lines {
    let mut lines = Lines::new();
    for (label, snapshot) in [("Before", before), ("After", after)] {
        lines.extend(detail::labelled(label, &workload(snapshot), PLAIN, width));
        for cause in snapshot.partial_causes() {
            lines.extend(detail::labelled("Partial", cause, WARNING, width));
        }
    }
    for change in &diff.changes {
        lines.push(Line::default());
        lines.extend(change_lines(change, width));
    }
    let regressions = diff.changes.iter().filter(|change| change.regression).count() as u64;
    let (verdict, style) = match regressions {
        0 => ("No regressions".to_owned(), STRONG),
        _ => (counted(regressions, "regression"), ALARM.bold()),
    };
    let verdict = match diff.changes.len() {
        0 => format!("{verdict}, and nothing else changed."),
        changes => format!("{verdict} among {}.", counted(changes as u64, "change")),
    };
    lines.push(Line::default());
    lines.extend(paragraph(&verdict, style, 0, width));
    lines
}

fn workload(snapshot: &Snapshot) -> String {
    let totals = snapshot.totals();
    let (calls, errors) = (counted(totals.calls, "call"), counted(totals.errors, "error"));
    format!(
        "{calls} · {} · {errors} · {}",
        time(totals.total_ms),
        units::span(snapshot.started(), snapshot.taken())
    )
}

fn change_lines(change: &Change, width: usize) -> Lines {
    let title = match change.kind {
        ChangeKind::Slower => "Slower",
        ChangeKind::Failing => "Failing",
        ChangeKind::MoreCalls => "More calls",
        ChangeKind::New => "New",
        ChangeKind::Gone => "Gone",
    };
    let (mark, style) = if change.regression { (" (regression)", ALARM) } else { ("", WARNING) };
    let heading = format!("{title}{mark} · {}", change.fingerprint);
    let mut lines = paragraph(&heading, style.bold(), 0, width);
    lines.extend(findings::statement(&change.query, width));
    lines.extend(paragraph(&change.summary, PLAIN, 2, width));
    lines
}
