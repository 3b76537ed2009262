//! Adding periods, and summing them up into longer ones.

use std::borrow::Cow;
use std::collections::BTreeMap;

use pgtally_sql::FingerprintVersion;
use pgtally_stats::internal::Transactions;
use pgtally_stats::units::{HOUR, MINUTE, SECOND};
use rusqlite::{TransactionBehavior, params};

use super::rows::{Detail, OTHER, Rows, StoredPeriod, TOTALS, unsigned};
use super::{Error, Event, LENGTHS, Store};
use crate::period::{Key, Period, Running};
use crate::settings::Settings;
use crate::span::floor;
use crate::usage::{Causes, Usage, Usages};

/// Periods of these lengths are most of the file. They keep so many slow calls, and one failure.
const FEWER_SAMPLES: [(u64, usize); 2] = [(MINUTE, 1), (HOUR, 2)];

/// What one transaction writes.
pub(crate) struct Batch<'a> {
    pub periods: &'a BTreeMap<Key, Period>,
    /// The periods' length. Only a benchmark writes any but the shortest.
    pub length: u64,
    /// It replaces the stored list, which stands in for these calls after a crash.
    pub running: &'a [Running],
    pub events: &'a [Event],
    pub last_reset: u64,
    pub version: FingerprintVersion,
}

impl Store {
    /// Writes all of `batch` or nothing.
    pub fn write(&mut self, batch: &Batch<'_>, settings: &Settings, now: u64) -> Result<(), Error> {
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut rows = Rows::new(&transaction);
        rows.version = batch.version;
        for (&key, period) in batch.periods {
            let mut usages = Vec::new();
            for (statement, usage) in period.rows() {
                usages.push((rows.statement_id(statement)?, usage));
            }
            let stored = rows.period(batch.length, key, false)?;
            let Usages { other, causes, .. } = &period.usages;
            rows.add(
                stored,
                usages,
                other,
                &period.transactions,
                *causes,
                [period.first, period.last],
            )?;
        }
        rows.replace_running(batch.running)?;
        batch.events.iter().try_for_each(|event| rows.put_event(event))?;
        rows.run("DELETE FROM resets WHERE time <> ?", [batch.last_reset.cast_signed()])?;
        rows.run("INSERT OR IGNORE INTO resets VALUES (?)", [batch.last_reset.cast_signed()])?;
        for lengths in LENGTHS.windows(2) {
            rows.sum_up(lengths[0], lengths[1], settings, now)?;
        }
        Ok(transaction.commit()?)
    }

    /// The time of the last reset, and the calls that were running at the last write.
    pub fn recover(&self) -> Result<(u64, Vec<Running>), Error> {
        let (mut rows, mut running) = (Rows::new(&self.db), Vec::new());
        let mut query = self.db.prepare("SELECT statement, caller, started, seen FROM running")?;
        let mut found = query.query([])?;
        while let Some(row) = found.next()? {
            let (statement, label) = (rows.statement(row.get(0)?)?, rows.caller(row.get(1)?)?);
            running.push(Running {
                statement,
                label,
                started: unsigned(row, 2)?,
                seen: unsigned(row, 3)?,
            });
        }
        Ok((rows.number("SELECT max(time) FROM resets", [])?.unwrap_or(0).cast_unsigned(), running))
    }
}

impl Rows<'_> {
    /// The period of this length and key, which is made if there is none.
    fn period(&self, length: u64, key: Key, has_parts: bool) -> Result<StoredPeriod, Error> {
        let [seconds, start, reset] = [length / SECOND, key.start, key.reset].map(u64::cast_signed);
        if let Some(known) =
            self.periods("(seconds, start, reset) = (?, ?, ?)", [seconds, start, reset])?.pop()
        {
            return Ok(known);
        }
        self.run(
            "INSERT INTO periods (seconds, start, reset, first_seen, last_seen, has_parts) VALUES (?, ?, ?, ?, 0, ?)",
            params![seconds, start, reset, i64::MAX, has_parts],
        )?;
        self.period(length, key, has_parts)
    }

    /// Adds to a period, and to every longer one that includes it already.
    fn add(
        &mut self,
        period: StoredPeriod,
        usages: Vec<(i64, &Usage)>,
        other: &Usage,
        transactions: &Transactions,
        causes: Causes,
        seen: [u64; 2],
    ) -> Result<(), Error> {
        let mut totals = Usage::default();
        usages
            .iter()
            .map(|(_, usage)| *usage)
            .chain([other])
            .for_each(|usage| totals.merge_totals(usage));
        let mut usages: Vec<_> = usages.into_iter().chain([(TOTALS, &totals)]).collect();
        usages.extend((!other.is_empty()).then_some((OTHER, other)));
        // In the order of the key, rows fill their pages.
        usages.sort_unstable_by_key(|(statement, _)| *statement);

        let mut next = Some(period);
        while let Some(period) = next {
            let (is_new, mut added) = (period.last == 0, 0);
            for &(statement, usage) in &usages {
                let known = if is_new { None } else { self.usage(&period, statement)? };
                added += i64::from(known.is_none() && statement > OTHER);
                let mut usage = known.map_or(Cow::Borrowed(usage), |mut known| {
                    known.merge(usage);
                    Cow::Owned(known)
                });
                if let Some(&(_, slowest)) = FEWER_SAMPLES.iter().find(|one| one.0 == period.length)
                    && usage.sums.samples.as_slice().len() > slowest
                {
                    usage.to_mut().sums.samples.keep(slowest, 1);
                }
                self.put_usage(&period, statement, &usage)?;
            }
            self.add_transactions(&period, transactions)?;
            self.run(
                "UPDATE periods SET first_seen = min(first_seen, ?), last_seen = max(last_seen, ?, 1),
                 partial = partial | ?, statements = statements + ? WHERE id = ?",
                params![seen[0].cast_signed(), seen[1].cast_signed(), causes.0, added, period.id],
            )?;
            next = self.periods("id = ?", [period.parent])?.pop();
        }
        Ok(())
    }

    /// Adds the periods of length `short` to those of length `long` that are over.
    fn sum_up(
        &mut self,
        short: u64,
        long: u64,
        settings: &Settings,
        now: u64,
    ) -> Result<(), Error> {
        let values = [short / SECOND, floor(now, long)].map(u64::cast_signed);
        let mut groups = BTreeMap::<Key, Vec<StoredPeriod>>::new();
        for part in self.periods("parent IS NULL AND +seconds = ? AND start < ?", values)? {
            groups
                .entry(Key { start: floor(part.start, long), reset: part.reset })
                .or_default()
                .push(part);
        }
        for (key, parts) in groups {
            let mut sum = Usages::default();
            let mut seen = [u64::MAX, 0];
            for part in &parts {
                self.sum_into(
                    &mut sum,
                    part,
                    [OTHER, i64::MAX],
                    Detail::All,
                    |_| true,
                    settings.span_bound().rows,
                )?;
                seen = [seen[0].min(part.first), seen[1].max(part.last)];
            }
            let whole = self.period(long, key, true)?;
            let usages = sum.rows.iter().map(|(&statement, usage)| (statement, &**usage)).collect();
            let transactions = self.transactions(&parts)?;
            self.add(whole, usages, &sum.other, &transactions, sum.causes, seen)?;
            for part in &parts {
                self.run("UPDATE periods SET parent = ? WHERE id = ?", [whole.id, part.id])?;
            }
            // These came so late that the other parts are gone.
            if !whole.has_parts {
                self.delete_parts(whole.id)?;
            }
        }
        Ok(())
    }

    /// Adds some rows of a period to `sum`, which is kept to `max_rows`.
    pub(super) fn sum_into(
        &mut self,
        sum: &mut Usages<i64>,
        period: &StoredPeriod,
        statements: [i64; 2],
        detail: Detail,
        wanted: impl Fn(i64) -> bool,
        max_rows: usize,
    ) -> Result<(), Error> {
        sum.causes.add(period.causes);
        self.each_usage(period, statements, detail, wanted, |statement, usage| {
            match statement {
                OTHER => sum.other.merge_totals_and_callers(usage),
                _ => sum.row(statement).merge(usage),
            }
            sum.limit_callers(&usage.sums);
            if sum.rows.len() > max_rows {
                sum.thin(max_rows * 3 / 4, Causes::TOO_MANY);
            }
        })
    }

    fn replace_running(&mut self, running: &[Running]) -> Result<(), Error> {
        self.run("DELETE FROM running", [])?;
        for call in running {
            let (statement, caller) =
                (self.statement_id(&call.statement)?, self.caller_id(&call.label)?);
            let values = [statement, caller, call.started.cast_signed(), call.seen.cast_signed()];
            self.run("INSERT INTO running VALUES (?, ?, ?, ?)", values)?;
        }
        Ok(())
    }
}
