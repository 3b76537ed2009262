//! The tables `shapes` and `transactions`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use pgtally_stats::internal::{Scope, Shape, TransactionSums, Transactions};
use rusqlite::params;

use super::rows::{Rows, StoredPeriod, unsigned};
use super::{Error, Reader, codec};
use crate::period::Statement;

/// Pairs of a shape and a caller in one stored period.
const MAX_ROWS: usize = 1000;
/// In `transactions.shape`: the sum of those that have no row.
const OTHER: i64 = 0;

impl Reader<'_> {
    pub fn transactions(&mut self, periods: &[StoredPeriod]) -> Result<Transactions, Error> {
        self.rows.transactions(periods)
    }
}

impl Rows<'_> {
    /// Those of `periods` added up.
    pub(super) fn transactions(&mut self, periods: &[StoredPeriod]) -> Result<Transactions, Error> {
        let mut query = self.db.prepare_cached(
            "SELECT shape, caller, count, rollbacks, round_trips, total_ns, idle_ns, detail
             FROM transactions WHERE period = ?",
        )?;
        let (mut all, mut shapes) = (Transactions::default(), HashMap::new());
        for period in periods {
            let mut rows = query.query([period.id])?;
            while let Some(row) = rows.next()? {
                let mut sums = TransactionSums::default();
                (sums.count, sums.rollbacks) = (unsigned(row, 2)?, unsigned(row, 3)?);
                (sums.round_trips, sums.nanos) = (unsigned(row, 4)?, unsigned(row, 5)?);
                sums.idle_nanos = unsigned(row, 6)?;
                codec::decode_transactions(&row.get::<_, Vec<u8>>(7)?, &mut sums)?;
                let shape = match shapes.entry(row.get(0)?) {
                    place if *place.key() == OTHER => {
                        all.other.merge_totals(&sums);
                        continue;
                    }
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(place) => {
                        let shape = self.shape(*place.key())?;
                        place.insert(shape)
                    }
                };
                all.add(shape, &self.caller(row.get(1)?)?, &sums);
            }
            if shapes.len() > 10 * MAX_ROWS {
                shapes.clear();
            }
        }
        Ok(all)
    }

    pub(super) fn add_transactions(
        &mut self,
        period: &StoredPeriod,
        more: &Transactions,
    ) -> Result<(), Error> {
        if more.is_empty() {
            return Ok(());
        }
        let mut all = self.transactions(&[*period])?;
        all.merge(more);
        all.thin(MAX_ROWS);
        self.run("DELETE FROM transactions WHERE period = ?", [period.id])?;
        for row in all.rows() {
            let key = [period.id, self.shape_id(&row.shape)?, self.caller_id(&row.label)?];
            self.put_transactions(key, &row.sums)?;
        }
        if all.other.count > 0 {
            self.put_transactions([period.id, OTHER, 0], &all.other)?;
        }
        Ok(())
    }

    fn put_transactions(&self, key: [i64; 3], sums: &TransactionSums) -> Result<(), Error> {
        let [count, rollbacks, trips, nanos, idle] =
            [sums.count, sums.rollbacks, sums.round_trips, sums.nanos, sums.idle_nanos]
                .map(u64::cast_signed);
        let detail = codec::encode_transactions(sums);
        let values = params![key[0], key[1], key[2], count, rollbacks, trips, nanos, idle, detail];
        self.run("INSERT INTO transactions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    fn shape(&self, id: i64) -> Result<Arc<Shape>, Error> {
        let sql = "SELECT upstream, database, user, statements, has_more FROM shapes WHERE id = ?";
        let (upstream, database, user, ids, has_more): (String, String, String, String, bool) =
            self.db.prepare_cached(sql)?.query_row([id], |row| row.try_into())?;
        let ids: Vec<i64> =
            serde_json::from_str(&ids).or(Err(Error::Damaged("a shape cannot be read")))?;
        let statements =
            ids.into_iter().map(|id| self.statement(id).map(|s| (s.fingerprint, s.text)));
        let scope = Scope::new(&upstream, &database, &user);
        Ok(Arc::new(Shape::new(scope, statements.collect::<Result<_, _>>()?, has_more)))
    }

    fn shape_id(&self, Shape { scope, statements, has_more, .. }: &Shape) -> Result<i64, Error> {
        let ids = statements.iter().cloned().map(|(fingerprint, text)| {
            let scope = Arc::clone(scope);
            self.statement_id(&Statement {
                scope,
                fingerprint,
                text,
                truncated: false,
                version: None,
            })
        });
        let ids = serde_json::Value::from(ids.collect::<Result<Vec<_>, _>>()?).to_string();
        let key = params![&*scope.upstream, &*scope.database, &*scope.user, ids, has_more];
        let sql = "SELECT id FROM shapes
                   WHERE (upstream, database, user, statements, has_more) = (?, ?, ?, ?, ?)";
        if let Some(id) = self.number(sql, key)? {
            return Ok(id);
        }
        self.run("INSERT INTO shapes VALUES (NULL, ?, ?, ?, ?, ?)", key)?;
        Ok(self.db.last_insert_rowid())
    }
}
