//! `pgtally normalize`: the fingerprints of a script's statements.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use pgtally_proxy::config::Config;
use pgtally_sql::{Dialect, Fingerprint, Folding, Normalizer};

use crate::{escape, output, source};

const MAX_SCRIPT_BYTES: u64 = 256 << 20;
const BATCH_BYTES: usize = 64 << 10;

/// Print the fingerprint and the normalised text of each SQL statement on stdin
#[derive(clap::Args)]
#[command(after_help = "Examples:
  echo \"SELECT * FROM users WHERE id IN (1, 2, 3)\" | pgtally normalize
  pgtally normalize --json --config pgtally.toml < queries.sql")]
pub struct Normalize {
    /// Print a JSON object per line, with "fingerprint" and "query"
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    folding: FoldingOptions,
    /// Fold names as the proxy with this configuration file does
    #[arg(short, long, value_name = "FILE", conflicts_with = "FoldingOptions")]
    config: Option<PathBuf>,
    /// Read backslashes in strings as escapes, as with standard_conforming_strings = off
    #[arg(long)]
    backslash_escapes: bool,
}

/// The `fold_` keys of the configuration, as options.
#[derive(clap::Args)]
pub struct FoldingOptions {
    /// Count names that differ only in their numbers, such as partitions, as one
    #[arg(long)]
    fold_numbered_names: bool,
    /// Count names that match a pattern, such as 'tenant_*', as one; repeat it for several
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    fold_names: Vec<String>,
}

impl FoldingOptions {
    pub fn folding(&self) -> Result<Folding> {
        Folding::new(self.fold_numbered_names, &self.fold_names).context("--fold-names")
    }
}

impl Normalize {
    pub fn execute(self) -> Result<ExitCode> {
        let folding = match &self.config {
            Some(file) => Config::load(file).map_err(output::whole)?.stats.folding,
            None => self.folding.folding()?,
        };
        if io::stdin().is_terminal() {
            output::complain("reading SQL from the terminal; end it with Ctrl-D");
        }
        let bytes = source::read_bounded(io::stdin(), MAX_SCRIPT_BYTES);
        let bytes = bytes.context("cannot read stdin")?;
        let (script, ..) = encoding_rs::UTF_8.decode(&bytes);
        let dialect =
            Dialect { standard_conforming_strings: !self.backslash_escapes, ..Dialect::default() };

        let mut batch = String::new();
        for line in Script::new(&script, Normalizer::new(folding), dialect) {
            batch += &match self.json {
                true => escape::json(&line)?,
                false => format!("{}  {}\n", line.fingerprint, escape::visible(&line.query)),
            };
            if batch.len() >= BATCH_BYTES {
                output::print(std::mem::take(&mut batch))?;
            }
        }
        output::print(batch)?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(serde::Serialize)]
struct Normalized {
    fingerprint: Fingerprint,
    query: String,
}

/// The statements of a script as psql would send them: without its own backslash commands, and
/// without the rows that follow a `COPY … FROM STDIN`, whose values would pass for names.
struct Script<'a> {
    rest: &'a str,
    normalizer: Normalizer,
    dialect: Dialect,
    may_hold_rows: bool,
}

impl<'a> Script<'a> {
    fn new(script: &'a str, normalizer: Normalizer, dialect: Dialect) -> Self {
        Script { rest: script, normalizer, dialect, may_hold_rows: true }
    }

    fn skip_copied_rows(&mut self) {
        let mut length = 0;
        for line in self.rest.split_inclusive('\n') {
            length += line.len();
            if line.trim_end() == r"\." {
                self.rest = &self.rest[length..];
                return;
            }
        }
        // Searching again for each later COPY would take quadratic time.
        self.may_hold_rows = false;
    }
}

impl Iterator for Script<'_> {
    type Item = Normalized;

    fn next(&mut self) -> Option<Normalized> {
        let statement = loop {
            self.rest = self.rest.trim_ascii_start();
            if !self.rest.starts_with('\\') {
                let statement = self.normalizer.scan(self.rest.as_bytes(), self.dialect)?;
                if !self.rest[statement.start..].starts_with('\\') {
                    break statement;
                }
                self.rest = &self.rest[statement.start..];
            }
            self.rest = self.rest.split_once('\n')?.1;
        };
        let (sql, rest) = self.rest.split_at(statement.end);
        let query = self.normalizer.text(sql.as_bytes(), self.dialect);
        self.rest = rest;
        if self.may_hold_rows && copies_from_stdin(&query) {
            self.skip_copied_rows();
        }
        Some(Normalized { fingerprint: statement.fingerprint, query })
    }
}

fn copies_from_stdin(query: &str) -> bool {
    let query = query.to_ascii_uppercase();
    query.starts_with("COPY ") && query.contains(" FROM STDIN")
}
