//! `pgtally diff`: what changed between two workloads.

mod gate;
mod show;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use pgtally_stats::Snapshot;
use pgtally_stats::internal::compare;

use self::gate::GateOptions;
use self::show::Shown;
use crate::api::Proxies;
use crate::capture::CaptureOptions;
use crate::escape;
use crate::output::Destination;
use crate::source::{self, Source};
use crate::window::Window;

const REGRESSION: u8 = 1;
const CHANGES_FOR_PEOPLE: usize = 30;

/// Compare two workloads: statements that are slower, failing, called more, new, changed or gone
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pgtally diff monday.json tuesday.json
  pgtally diff main.json branch.json --check       Fail a CI job on a regression
  pgtally diff before.json http://127.0.0.1:6434   What ran there since that snapshot
  pgtally diff --before 13:30..14:00 --after 14:05..   Around a deploy, from history
  pgtally diff main.json branch.json --check --max-call-growth 10% --format markdown

Exit status: 0, or 1 for a regression under --check, or 2 for an error.")]
pub struct Compare {
    /// The baseline: a snapshot, a capture, a proxy's URL, or - for stdin
    #[arg(required_unless_present = "before_span", conflicts_with_all = ["before_span", "urls"])]
    before: Option<PathBuf>,
    /// The workload to judge, likewise
    #[arg(required_unless_present = "before_span")]
    after: Option<PathBuf>,
    /// The baseline as a span of the proxies' history, such as 13:30..14:00
    #[arg(long = "before", value_name = "FROM..TO", requires = "after_span")]
    before_span: Option<Window>,
    /// The span to judge; without TO, up to now
    #[arg(long = "after", value_name = "FROM..TO", requires = "before_span")]
    after_span: Option<Window>,
    /// The form of the result
    #[arg(long, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// List at most this many changes, regressions first; 0 is all [default: 30; all in JSON]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Exit with 1 if there is a regression
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    proxies: Proxies,
    #[command(flatten)]
    captures: CaptureOptions,
    #[command(flatten)]
    gate: GateOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
}

impl Compare {
    pub fn execute(self) -> Result<ExitCode> {
        let gate = self.gate.gate()?;
        let read = |name| {
            source::merged(vec![Source::named(name, &self.proxies.access)?], None, &self.captures)
        };
        let (before, after) =
            match (&self.before, &self.after, self.before_span.zip(self.after_span)) {
                (Some(before), Some(after), _) => (read(before)?, read(after)?),
                (.., Some((before, after))) => {
                    source::before_and_after(&self.proxies, before, after, &self.captures)?
                }
                _ => bail!("give two workloads, or --before and --after"),
            };
        ensure!(
            !self.check
                || before.totals().calls == 0
                || after.totals().calls > 0 && !has_stood_still(&after, &before),
            "the second snapshot has no calls to judge. Did its workload go through the proxy?"
        );
        ensure!(
            !self.check || self.before_span.is_none() || before.totals().calls > 0,
            "history has no calls in the span of --before, so there is nothing to judge by"
        );
        let was_subtracted = includes(&after, &before);
        let after = if was_subtracted { after.after(&before) } else { after };
        let mut comparison = compare(&before, &after, &gate);

        let format = if self.json { Format::Json } else { self.format };
        let limit = match self.limit {
            None if format != Format::Json => CHANGES_FOR_PEOPLE,
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        };
        let shown = Shown {
            comparison: &comparison,
            before: &before,
            after: &after,
            was_subtracted,
            limit,
        };
        let page = Destination::STDOUT.page();
        Destination::STDOUT.write(&match format {
            Format::Table => page.render(&shown.lines(page.width)),
            Format::Markdown => shown.markdown(),
            Format::Json => {
                comparison.changes.truncate(limit);
                escape::json(&comparison)?
            }
        })?;
        Ok(if self.check && comparison.regressed { REGRESSION.into() } else { ExitCode::SUCCESS })
    }
}

/// Whether `later` went on counting from `earlier`, whose calls would then hide a change.
fn includes(later: &Snapshot, earlier: &Snapshot) -> bool {
    later.started() == earlier.started() && later.totals().calls > earlier.totals().calls
}

/// Whether `later` went on from `earlier` and counted nothing more.
fn has_stood_still(later: &Snapshot, earlier: &Snapshot) -> bool {
    later.started() == earlier.started()
        && later.taken() > earlier.taken()
        && later.totals() == earlier.totals()
}
