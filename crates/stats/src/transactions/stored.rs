//! Transactions in a snapshot. A field may be added, never renamed.

use std::collections::BTreeMap;
use std::sync::Arc;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

use super::{Shape, TransactionRow, TransactionSums, Transactions};
use crate::aggregate::Label;
use crate::scope::Scope;

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    /// Once for all shapes.
    queries: BTreeMap<Fingerprint, Arc<str>>,
    shapes: Vec<StoredRow>,
    other: TransactionSums,
}

#[derive(Serialize, Deserialize)]
struct StoredRow {
    upstream: String,
    database: String,
    user: String,
    #[serde(flatten)]
    label: Arc<Label>,
    statements: Vec<Fingerprint>,
    more_statements: bool,
    tally: TransactionSums,
}

impl From<Transactions> for Stored {
    fn from(Transactions { rows, other, .. }: Transactions) -> Self {
        let queries = rows.values().flat_map(|row| row.shape.statements.clone()).collect();
        let shapes = rows.into_values().map(|TransactionRow { shape, label, sums }| StoredRow {
            upstream: shape.scope.upstream.to_string(),
            database: shape.scope.database.to_string(),
            user: shape.scope.user.to_string(),
            label,
            statements: shape.statements.iter().map(|(fingerprint, _)| *fingerprint).collect(),
            more_statements: shape.has_more,
            tally: sums,
        });
        Self { queries, shapes: shapes.collect(), other }
    }
}

impl TryFrom<Stored> for Transactions {
    type Error = String;

    fn try_from(Stored { queries, shapes, other }: Stored) -> Result<Self, String> {
        let mut transactions = Transactions::default();
        transactions.other.merge_totals(&other);
        for row in shapes {
            let with_text = |id| match queries.get(&id) {
                Some(text) => Ok((id, Arc::clone(text))),
                None => Err(format!("a transaction's statement {id} has no text")),
            };
            let statements = row.statements.into_iter().map(with_text).collect::<Result<_, _>>()?;
            let scope = Scope::new(&row.upstream, &row.database, &row.user);
            let shape = Arc::new(Shape::new(scope, statements, row.more_statements));
            transactions.add(&shape, &row.label, &row.tally);
        }
        Ok(transactions)
    }
}
