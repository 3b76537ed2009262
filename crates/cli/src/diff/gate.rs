//! The options that say what counts as a regression.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pgtally_sql::Fingerprint;
use pgtally_stats::internal::Gate;

use crate::source;

const MAX_ACCEPTED_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "What is a regression")]
pub struct GateOptions {
    /// A median this many times as long [default: 3]
    #[arg(long, value_name = "RATIO", value_parser = ratio)]
    slower: Option<f64>,
    /// This many times as many calls of one statement [default: 10]
    #[arg(long, value_name = "RATIO", value_parser = ratio)]
    more_calls: Option<f64>,
    /// The calls on each side, or the repeats of a loop, that it takes to judge [default: 20]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    min_calls: Option<u64>,
    /// More calls than this in all
    #[arg(long, value_name = "N")]
    max_calls: Option<u64>,
    /// All calls together growing by more than this, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_call_growth: Option<f64>,
    /// No change of these statements is one
    #[arg(long, value_name = "FINGERPRINT", value_delimiter = ',')]
    accept: Vec<Fingerprint>,
    /// The same, from a file with a fingerprint at the start of each line; # begins a comment
    #[arg(long, value_name = "FILE")]
    accept_file: Option<PathBuf>,
}

impl GateOptions {
    pub fn gate(&self) -> Result<Gate> {
        let mut gate = Gate::default();
        gate.slower = self.slower.unwrap_or(gate.slower);
        gate.more_calls = self.more_calls.unwrap_or(gate.more_calls);
        gate.min_calls = self.min_calls.unwrap_or(gate.min_calls);
        (gate.max_calls, gate.max_call_growth) = (self.max_calls, self.max_call_growth);
        gate.accepted.extend(&self.accept);
        if let Some(file) = &self.accept_file {
            gate.accepted
                .extend(accepted(file).with_context(|| format!("cannot read {}", file.display()))?);
        }
        Ok(gate)
    }
}

/// What follows a fingerprint on its line is ignored, so the output of `normalize` is such a file.
fn accepted(file: &Path) -> Result<Vec<Fingerprint>> {
    let bytes = source::read_bounded(File::open(file)?, MAX_ACCEPTED_BYTES)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let words = (1..).zip(text.lines()).filter_map(|(number, line)| {
        Some((number, line.split('#').next()?.split_whitespace().next()?))
    });
    words.map(|(number, word)| word.parse().with_context(|| format!("line {number}"))).collect()
}

fn ratio(text: &str) -> Result<f64> {
    let ratio: f64 = text.trim_end_matches(['x', '×']).parse()?;
    ensure!(ratio > 1.0, "a ratio is above 1, such as 1.5");
    Ok(ratio)
}

fn percent(text: &str) -> Result<f64> {
    let percent: f64 = text.trim_end_matches('%').trim().parse()?;
    ensure!(percent >= 0.0, "a growth is 0% or more");
    Ok(percent / 100.0)
}
