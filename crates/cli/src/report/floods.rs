//! Entries that differ only in generated names, and the setting that would merge them.

use pgtally_stats::Statement;

use crate::view::shorten;
use crate::view::units::{count, counted};

/// Only this many entries are searched, the heaviest first.
const MAX_ENTRIES: usize = 50_000;
const MAX_FLOODS: usize = 5;
const STATEMENT_WIDTH: usize = 120;

#[derive(serde::Serialize)]
pub struct Flood {
    /// The folded text of the statement that has the most entries.
    query: String,
    fold_names: Vec<String>,
    entries: usize,
    /// How many entries they would be.
    folded_entries: usize,
    calls: u64,
    total_ms: f64,
    /// Not all entries were searched, so the figures may be too low.
    partial: bool,
}

pub fn find(statements: &[Statement]) -> Vec<Flood> {
    let searched = statements.iter().take(MAX_ENTRIES);
    let entries = Vec::from_iter(searched.map(|s| (&*s.database, &*s.user, &*s.query)));
    let floods = pgtally_sql::Flood::find(&entries).into_iter().take(MAX_FLOODS);
    let with_figures = |flood: pgtally_sql::Flood| {
        let members = || flood.entries.iter().map(|&index| &statements[index]);
        Flood {
            calls: members().fold(0, |sum, statement| sum.saturating_add(statement.calls)),
            total_ms: members().map(|statement| statement.total_ms).sum(),
            entries: flood.entries.len(),
            folded_entries: flood.folded_entries,
            query: flood.query,
            fold_names: flood.patterns,
            partial: statements.len() > MAX_ENTRIES,
        }
    };
    floods.map(with_figures).collect()
}

impl Flood {
    pub fn sentence(&self) -> String {
        let patterns = self.fold_names.iter().map(|pattern| serde_json::json!(pattern).to_string());
        format!(
            "{}{} entries with {} differ only in generated names, as in: {}. \
             With fold_names = [{}] under [stats] they would be {}.",
            if self.partial { "At least " } else { "" },
            count(self.entries as u64),
            counted(self.calls, "call"),
            shorten::statement(&self.query, STATEMENT_WIDTH),
            Vec::from_iter(patterns).join(", "),
            count(self.folded_entries as u64),
        )
    }
}
