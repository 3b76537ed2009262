//! Sets pgtally's fingerprints against those of libpg_query, which is PostgreSQL's own parser.

mod corpus;
mod groups;
mod report;
mod speed;
mod tokens;
mod variants;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::report::Report;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Groups the statements of all .sql files in a folder with both, and lists each kind of disagreement
    Group {
        folder: PathBuf,
        /// How many examples to show of each kind
        #[arg(long, default_value_t = 1)]
        examples: usize,
    },
    /// Times both on statements of an ORM, and counts pgtally's allocations
    Speed,
}

fn main() -> Result<()> {
    let Command::Group { folder, examples } = Command::parse() else { return speed::run() };
    let mut report = Report::default();
    let statements = corpus::read(&folder, &mut report)?;
    ensure!(
        !statements.is_empty(),
        "no .sql file under {} holds a valid statement",
        folder.display()
    );
    groups::compare(&statements, &mut report);
    statements.iter().for_each(|statement| variants::check(statement, &mut report));
    report.print(examples);
    Ok(())
}
