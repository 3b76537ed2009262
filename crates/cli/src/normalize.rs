//! `pgtally normalize`: the fingerprints of a script's statements.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use pgtally_proxy::settings::Settings;
use pgtally_sql::{Dialect, Folding, Normalizer};

use crate::script::Script;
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
    /// Fold names and group statements as the proxy with this configuration file does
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
            Some(file) => Settings::load(file).map_err(output::whole)?.stats.folding,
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
        let mut script = Script::new(&script, Normalizer::new(folding), dialect);
        for line in &mut script {
            batch += &match self.json {
                true => escape::json(&line)?,
                false => format!("{}  {}\n", line.fingerprint, escape::visible(&line.query)),
            };
            if batch.len() >= BATCH_BYTES {
                output::print(std::mem::take(&mut batch))?;
            }
        }
        output::print(batch)?;
        if script.ended_in_rows {
            output::complain(
                r"a COPY FROM STDIN has no closing \. line, so all that follows it was skipped as rows",
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}
