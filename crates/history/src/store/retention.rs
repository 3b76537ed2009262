//! What goes when it is too old, or when there is too much.

use std::collections::HashSet;

use pgtally_stats::units::{HOUR, MINUTE, SECOND, nanos};
use rusqlite::TransactionBehavior;

use super::rows::{Detail, OTHER, Rows, StoredPeriod, TOTALS};
use super::{Error, Store, used_bytes};
use crate::settings::{MEMORY_BUDGET, Settings};
use crate::usage::{Causes, Usages};

/// For periods of a length, how long after their end their parts stay.
const PARTS_STAY: [(u64, u64); 2] = [(MINUTE, HOUR), (HOUR, 48 * HOUR)];
/// The same when memory is short, in the order in which they go.
const PARTS_STAY_AT_LEAST: [(u64, u64); 3] =
    [(MINUTE, 5 * MINUTE), (HOUR, 2 * HOUR), (24 * HOUR, 0)];
/// Finding the unused statements reads every row, so it is done only this often within `keep`.
const NAME_EXPIRIES: u64 = 30;
/// A period in memory is not thinned to fewer statements.
const MIN_STATEMENTS: i64 = 100;

impl Store {
    /// Deletes what is past `keep` or `max_size`. Returns the time before which history is gone.
    pub fn trim(&mut self, settings: &Settings, now: u64) -> Result<u64, Error> {
        let is_in_memory = self.path.is_none();
        let limit = settings.max_size.min(if is_in_memory { MEMORY_BUDGET } else { u64::MAX });
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut rows = Rows::new(&transaction);
        let cutoff = now.saturating_sub(nanos(settings.keep));
        let oldest = "SELECT min(first_seen) FROM periods";
        let oldest_before = rows.number(oldest, [])?;
        rows.trim_events(cutoff, limit / 8)?;
        let is_due = now.abs_diff(self.names_expired) >= nanos(settings.keep) / NAME_EXPIRIES;
        if rows.expire(cutoff, now)? && is_due {
            rows.delete_unused_names()?;
            self.names_expired = now;
        }
        if used_bytes(rows.db)? > limit {
            // A tenth is made free, since finding the unused statements reads every row.
            while used_bytes(rows.db)? > limit - limit / 10 && rows.make_room(is_in_memory, now)? {}
        }
        let oldest = rows.number(oldest, [])?;
        let gone_until =
            if oldest == oldest_before { 0 } else { oldest.map_or(now, i64::cast_unsigned) };
        transaction.commit()?;

        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        if self.db.query_row(size, [], |row| row.get::<_, i64>(0))?.cast_unsigned() > limit {
            // Each row that it returns is one page freed.
            self.db
                .prepare("PRAGMA incremental_vacuum")?
                .query_map([], |_| Ok(()))?
                .try_for_each(|freed| freed)?;
        }
        self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        Ok(gone_until)
    }
}

impl Rows<'_> {
    pub(super) fn delete_parts(&self, whole: i64) -> Result<u64, Error> {
        let mut deleted = 0;
        for part in self.periods("parent = ?", [whole])? {
            deleted += self.delete_parts(part.id)? + self.delete(&part)?;
        }
        self.run("UPDATE periods SET has_parts = 0 WHERE id = ?", [whole])?;
        Ok(deleted)
    }

    /// Its parts stay. Returns about how many rows went.
    fn delete(&self, period: &StoredPeriod) -> Result<u64, Error> {
        self.delete_usage(period, [TOTALS, i64::MAX])?;
        self.run("DELETE FROM transactions WHERE period = ?", [period.id])?;
        self.run("DELETE FROM periods WHERE id = ?", [period.id])?;
        Ok(period.statements + 1)
    }

    /// Whether any period was past `cutoff`.
    fn expire(&self, cutoff: u64, now: u64) -> Result<bool, Error> {
        for (length, stay) in PARTS_STAY {
            while self.delete_oldest_parts(length, now.saturating_sub(stay))?.is_some() {}
        }
        // A sum goes before its first part does, so that one with parts always has them all.
        let expired =
            self.periods("iif(has_parts, first_seen, last_seen) < ?", [cutoff.cast_signed()])?;
        for period in &expired {
            self.delete(period)?;
        }
        Ok(!expired.is_empty())
    }

    /// Deletes a twentieth of the rows. False if there was nothing left.
    fn make_room(&mut self, is_in_memory: bool, now: u64) -> Result<bool, Error> {
        let rows = self.number("SELECT sum(statements + 1) FROM periods", [])?.unwrap_or(0);
        let mut deleted = 0;
        while deleted <= rows.cast_unsigned() / 20 {
            let coarser = if is_in_memory { self.coarsen(now)? } else { None };
            let Some(more) = coarser.map_or_else(|| self.delete_oldest(), |more| Ok(Some(more)))?
            else {
                break;
            };
            deleted += more;
        }
        self.delete_unused_names()?;
        Ok(deleted > 0)
    }

    fn delete_oldest(&self) -> Result<Option<u64>, Error> {
        let oldest = self.periods("true ORDER BY first_seen, seconds DESC LIMIT 1", [])?.pop();
        oldest.map(|period| self.delete(&period)).transpose()
    }

    /// Memory is small, so it gives up short periods and then light statements before any time.
    fn coarsen(&mut self, now: u64) -> Result<Option<u64>, Error> {
        for (length, stay) in PARTS_STAY_AT_LEAST {
            if let Some(deleted) = self.delete_oldest_parts(length, now.saturating_sub(stay))? {
                return Ok(Some(deleted));
            }
        }
        let largest = self
            .periods("statements > ? ORDER BY statements DESC, start LIMIT 1", [MIN_STATEMENTS])?;
        largest.first().map(|period| self.halve(period)).transpose()
    }

    fn delete_oldest_parts(&self, length: u64, ended_by: u64) -> Result<Option<u64>, Error> {
        let values = [length / SECOND, ended_by.saturating_sub(length)].map(u64::cast_signed);
        let oldest = self
            .periods("seconds = ? AND start <= ? AND has_parts ORDER BY start LIMIT 1", values)?;
        oldest.first().map(|whole| self.delete_parts(whole.id)).transpose()
    }

    fn halve(&mut self, period: &StoredPeriod) -> Result<u64, Error> {
        let mut usages = Usages::default();
        self.sum_into(&mut usages, period, [OTHER, i64::MAX], Detail::All, |_| true, usize::MAX)?;
        let ranked = usages.ranked();
        let lighter = &ranked[ranked.len() / 2..];
        for &statement in lighter {
            usages.give_up(statement, Causes::MEMORY);
            self.delete_usage(period, [statement; 2])?;
        }
        self.put_usage(period, OTHER, &usages.other)?;
        let values = [usages.causes.0.into(), usages.rows.len() as i64, period.id];
        self.run("UPDATE periods SET partial = ?, statements = ? WHERE id = ?", values)?;
        Ok(lighter.len() as u64)
    }

    fn delete_unused_names(&mut self) -> Result<(), Error> {
        let (mut statements, mut callers) = (HashSet::new(), HashSet::new());
        for period in self.periods("true", [])? {
            self.each_usage(
                &period,
                [OTHER, i64::MAX],
                Detail::WithoutHistogram,
                |_| true,
                |statement, usage| {
                    statements.insert(statement);
                    let sampled = usage.sums.samples.as_slice().iter().map(|sample| &*sample.label);
                    let labels = usage.busy_by_caller().map(|(label, _)| label).chain(sampled);
                    callers.extend(labels.map(|label| label.hash));
                },
            )?;
        }
        self.run("DELETE FROM shapes WHERE id NOT IN (SELECT shape FROM transactions)", [])?;
        statements.extend(self.ids("SELECT value FROM shapes, json_each(shapes.statements)")?);
        for id in self.ids("SELECT DISTINCT caller FROM transactions WHERE caller > 0")? {
            callers.insert(self.caller(id)?.hash);
        }
        for id in
            self.ids("SELECT id FROM statements WHERE id NOT IN (SELECT statement FROM running)")?
        {
            if !statements.contains(&id) {
                self.run("DELETE FROM statements WHERE id = ?", [id])?;
            }
        }
        for id in self.ids("SELECT id FROM callers WHERE id NOT IN (SELECT caller FROM running)")? {
            if !callers.contains(&self.caller(id)?.hash) {
                self.run("DELETE FROM callers WHERE id = ?", [id])?;
            }
        }
        Ok(())
    }

    fn ids(&self, sql: &str) -> Result<Vec<i64>, Error> {
        Ok(self.db.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}
