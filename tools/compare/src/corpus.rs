//! Reads psql scripts. Only libpg_query decides where their statements end.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use pg_query::FingerprintOptions;
use pgtally_sql::{Dialect, Fingerprint, Normalizer};
use walkdir::WalkDir;

use crate::report::Report;

/// A statement that PostgreSQL's grammar accepts.
pub struct Statement {
    pub sql: String,
    pub text: String,
    pub ours: Fingerprint,
    pub theirs: u64,
}

impl Statement {
    pub fn new(sql: &str) -> Option<Self> {
        // As pgtally does by default, tell schemas and numbered tables apart.
        let options = FingerprintOptions::RANGEVAR_PG17_COMPAT.bits()
            | FingerprintOptions::FULL_RELNAME.bits();
        let theirs = pg_query::fingerprint(sql, 0, options).ok()?.value;
        let mut normalizer = Normalizer::default();
        let ours = normalizer.scan(sql.as_bytes(), Dialect::default())?.fingerprint;
        Some(Self {
            sql: sql.to_owned(),
            text: normalizer.text(sql.as_bytes(), Dialect::default()),
            ours,
            theirs,
        })
    }
}

/// The distinct valid statements under `folder`. Reports where pgtally would split otherwise.
pub fn read(folder: &Path, report: &mut Report) -> Result<Vec<Statement>> {
    let mut distinct = BTreeSet::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "sql") {
            let script =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let script = String::from_utf8_lossy(&script);
            split(script.trim_start_matches('\u{feff}'), &mut distinct, report);
        }
    }
    Ok(distinct.iter().filter_map(|sql| Statement::new(sql)).collect())
}

/// Gathers lines until they parse, and drops them if no further line could help.
fn split(script: &str, statements: &mut BTreeSet<String>, report: &mut Report) {
    let mut batch = String::new();
    let mut lines = script.lines().filter(|line| !line.starts_with('\\')).peekable();
    while let Some(line) = lines.next() {
        batch.push_str(line);
        batch.push('\n');
        if !line.contains(';') && lines.peek().is_some() {
            continue;
        }
        match pg_query::split_with_parser(&batch) {
            Ok(found) => {
                if count_statements(batch.as_bytes()) != found.len() {
                    report.add("another number of statements", &[&batch]);
                }
                statements.extend(found.into_iter().map(str::to_owned));
            }
            Err(error)
                if ["unterminated", "end of input"]
                    .iter()
                    .any(|cause| error.to_string().contains(cause)) =>
            {
                continue;
            }
            Err(_) => {}
        }
        batch.clear();
    }
}

fn count_statements(mut sql: &[u8]) -> usize {
    let mut normalizer = Normalizer::default();
    std::iter::from_fn(|| sql.split_off(..normalizer.scan(sql, Dialect::default())?.end)).count()
}
