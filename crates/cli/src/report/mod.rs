//! `pgtally report`: the heaviest statements and the findings, in the form that is asked for.

mod csv;
mod floods;
mod markdown;
mod selection;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use pgtally_sql::Fingerprint;
use pgtally_stats::Snapshot;
use pgtally_stats::internal::Filter;

use self::selection::{Selection, Sort};
use crate::api::Proxies;
use crate::callers::CallerOptions;
use crate::capture::CaptureOptions;
use crate::escape;
use crate::output::{self, Destination};
use crate::source::{self, Source};
use crate::window::WindowOptions;

const ROWS_FOR_PEOPLE: usize = 20;

/// Print the heaviest statements and the findings, of running proxies, snapshots or captures
///
/// Several sources are merged into one report.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pgtally report --since 15m                        What took the time lately
  pgtally report --from 02:55 --to 03:10            What happened at three last night
  pgtally report --sort errors --details -n 3       The three that fail most, with their callers
  pgtally report --search orders --sort p99         The slowest statements on one table
  pgtally report --by route                         Which route takes the time
  pgtally report --tag route:/cart                  What that route runs
  pgtally report --url app1:6434 --url app2:6434    Two proxies as one
  pgtally report monday.json --format csv           A snapshot, for a spreadsheet
  pgtally report prod.pcap                          A packet capture
  tcpdump -w - port 5432 | pgtally report -         The traffic until Ctrl-C")]
pub struct Report {
    /// Snapshots or captures (pcap, pcapng) to read in place of the default proxy; - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    proxies: Proxies,
    #[command(flatten)]
    window: WindowOptions,
    #[command(flatten)]
    captures: CaptureOptions,
    #[command(flatten)]
    layout: Layout,
}

/// The options that choose a report's contents and form, shared with `run`.
#[derive(clap::Args)]
#[command(next_help_heading = "Report options")]
pub struct Layout {
    /// The form of the report
    #[arg(long, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write the report to this file, whole or not at all [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The figure that orders the statements, largest first
    #[arg(long, value_name = "FIGURE", default_value = "total")]
    sort: Sort,
    /// Show at most this many statements; 0 is all [default: 20; all in JSON and CSV]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// After the table, show each statement's whole text, percentiles, errors, callers and samples
    #[arg(long)]
    details: bool,
    /// Only statements that contain this text, in any case
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only this statement, with its details
    #[arg(long, value_name = "HEX")]
    fingerprint: Option<Fingerprint>,
    /// Only this database
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Only this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only the upstream with this name
    #[arg(long, value_name = "NAME")]
    upstream_name: Option<String>,
    #[command(flatten)]
    callers: CallerOptions,
}

impl Report {
    pub fn execute(self) -> Result<ExitCode> {
        let destination = self.layout.destination()?;
        let sources = Source::all(&self.files, &self.proxies)?;
        self.layout
            .write(source::merged(sources, self.window.window()?, &self.captures)?, &destination)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Layout {
    pub fn destination(&self) -> Result<Destination> {
        Destination::new(self.output.as_deref())
    }

    pub fn write(&self, snapshot: Snapshot, destination: &Destination) -> Result<()> {
        let format = if self.json { Format::Json } else { self.format };
        let limit = match (self.limit, format) {
            (Some(0), _) | (None, Format::Json | Format::Csv) => usize::MAX,
            (Some(limit), _) => limit,
            (None, Format::Table | Format::Markdown) => ROWS_FOR_PEOPLE,
        };
        let details = self.details || self.fingerprint.is_some();
        let selection =
            Selection::new(snapshot, &self.filter(), &self.callers, self.sort, limit, details);
        destination.write(&match format {
            Format::Table => {
                let page = destination.page();
                page.render(&text::lines(&selection, details, page.width))
            }
            Format::Json => escape::json(&selection)?,
            Format::Csv => {
                // A record has no place for it.
                for cause in &selection.partial_causes {
                    output::complain(format_args!("these figures are partial. {cause}"));
                }
                csv::render(&selection)?
            }
            Format::Markdown => markdown::render(&selection),
        })
    }

    fn filter(&self) -> Filter {
        let mut filter = self.callers.filter();
        (filter.upstream, filter.database) = (self.upstream_name.clone(), self.database.clone());
        (filter.user, filter.fingerprint) = (self.user.clone(), self.fingerprint);
        filter.search = self.search.as_ref().map(Into::into);
        filter
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Table,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
}
