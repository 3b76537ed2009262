//! The crate's tests, through its public interface.

mod cases;
mod chains;
mod dialects;
mod floods;
mod folding;
mod golden;
mod kinds;
mod limits;
mod orms;
mod properties;
mod tags;
mod upgrade;

use pgtally_sql::{Dialect, Fingerprint, Normalizer, Statement};

fn scan(sql: &str) -> Statement {
    let statement = Normalizer::default().scan(sql.as_bytes(), Dialect::default());
    statement.unwrap_or_else(|| panic!("no statement in {sql:?}"))
}

fn fingerprint(sql: &str) -> Fingerprint {
    scan(sql).fingerprint
}

fn text(sql: &str) -> String {
    Normalizer::default().text(sql.as_bytes(), Dialect::default())
}

/// The text of each statement.
fn split(mut sql: &[u8], dialect: Dialect) -> Vec<String> {
    let mut normalizer = Normalizer::default();
    let mut texts = Vec::new();
    while let Some(statement) = normalizer.scan(sql, dialect) {
        texts.push(normalizer.text(sql, dialect));
        sql = &sql[statement.end..];
    }
    texts
}
