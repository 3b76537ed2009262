//! Single rows of the tables, within one transaction.

use std::collections::HashMap;
use std::sync::Arc;

use pgtally_sql::FingerprintVersion;
use pgtally_stats::internal::{Label, Scope};
use pgtally_stats::units::SECOND;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::{Error, codec};
use crate::period::Statement;
use crate::usage::{Causes, Usage};

/// In `usage.statement`: the sum of the statements that have no row, and the sum of all.
pub(super) const OTHER: i64 = 0;
pub(super) const TOTALS: i64 = -1;
/// The low bits of `usage.id`. The others are the period's.
const STATEMENT_BITS: u32 = 36;
const MAX_STATEMENT: i64 = (1 << STATEMENT_BITS) - 2;

/// How much of a [`Usage`] to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Calls, errors as one sum, rows and times.
    Columns,
    WithoutHistogram,
    All,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredPeriod {
    pub id: i64,
    pub length: u64,
    pub start: u64,
    pub reset: u64,
    pub first: u64,
    pub last: u64,
    /// The period that includes this one's counts. It may have been deleted.
    pub parent: Option<i64>,
    /// Whether the shorter periods that it is the sum of are still there.
    pub has_parts: bool,
    pub causes: Causes,
    pub statements: u64,
}

/// Ids are remembered only as long as this lives, since unused ones are deleted and given out again.
pub(super) struct Rows<'a> {
    pub db: &'a Connection,
    /// Of the fingerprints that are written.
    pub version: FingerprintVersion,
    caller_ids: HashMap<u64, i64>,
    callers: HashMap<i64, Arc<Label>>,
}

impl StoredPeriod {
    fn usage_ids(&self, statements: [i64; 2]) -> [i64; 2] {
        statements.map(|id| self.id << STATEMENT_BITS | (id.min(MAX_STATEMENT) - TOTALS))
    }
}

impl<'a> Rows<'a> {
    pub fn new(db: &'a Connection) -> Self {
        Self {
            db,
            version: Default::default(),
            caller_ids: HashMap::new(),
            callers: HashMap::new(),
        }
    }

    pub fn run(&self, sql: &str, values: impl Params) -> Result<usize, Error> {
        Ok(self.db.prepare_cached(sql)?.execute(values)?)
    }

    /// The first column of the first row, unless there is none or it is null.
    pub fn number(&self, sql: &str, values: impl Params) -> Result<Option<i64>, Error> {
        let found = self.db.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?;
        Ok(found.flatten())
    }

    /// `rest` follows `WHERE`.
    pub fn periods(&self, rest: &str, values: impl Params) -> Result<Vec<StoredPeriod>, Error> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT id, seconds, start, reset, first_seen, last_seen, parent, has_parts, partial, statements
             FROM periods WHERE {rest}"
        ))?;
        let periods = query.query_map(values, |row| {
            Ok(StoredPeriod {
                id: row.get(0)?,
                length: u64::from(row.get::<_, u32>(1)?.max(1)) * SECOND,
                start: unsigned(row, 2)?,
                reset: unsigned(row, 3)?,
                first: unsigned(row, 4)?,
                last: unsigned(row, 5)?,
                parent: row.get(6)?,
                has_parts: row.get(7)?,
                causes: Causes(row.get(8)?),
                statements: unsigned(row, 9)?,
            })
        })?;
        Ok(periods.collect::<Result<_, _>>()?)
    }

    /// Visits the rows of a period whose statements are from `first` to `last` and are `wanted`.
    pub fn each_usage(
        &mut self,
        period: &StoredPeriod,
        [first, last]: [i64; 2],
        detail: Detail,
        wanted: impl Fn(i64) -> bool,
        mut visit: impl FnMut(i64, &Usage),
    ) -> Result<(), Error> {
        let mut query = self.db.prepare_cached(
            "SELECT statement, calls, errors, rows, total_ns, moved_ns, detail FROM usage
             WHERE id BETWEEN ? AND ?",
        )?;
        let (mut rows, mut usage) =
            (query.query(period.usage_ids([first, last]))?, Usage::default());
        while let Some(row) = rows.next()? {
            let statement = row.get(0)?;
            if !wanted(statement) {
                continue;
            }
            usage.clear();
            let counters = &mut usage.sums.counters;
            (counters.calls, counters.rows) = (unsigned(row, 1)?, unsigned(row, 3)?);
            (counters.nanos, usage.moved) = (unsigned(row, 4)?, row.get(5)?);
            // A row without calls may have only idle time, which no column shows.
            if detail == Detail::Columns && counters.calls > 0 {
                usage.sums.errors.add(String::new().into(), unsigned(row, 2)?);
            } else {
                let bytes =
                    row.get_ref(6)?.as_blob().or(Err(Error::Damaged("a row has no detail")))?;
                let with_histogram = detail == Detail::All;
                codec::decode(bytes, &mut usage, period.start, with_histogram, &mut |id| {
                    self.caller(id)
                })?;
            }
            visit(statement, &usage);
        }
        Ok(())
    }

    pub fn usage(&mut self, period: &StoredPeriod, statement: i64) -> Result<Option<Usage>, Error> {
        let mut found = None;
        self.each_usage(
            period,
            [statement; 2],
            Detail::All,
            |_| true,
            |_, usage| found = Some(usage.clone()),
        )?;
        Ok(found)
    }

    pub fn put_usage(
        &mut self,
        period: &StoredPeriod,
        statement: i64,
        usage: &Usage,
    ) -> Result<(), Error> {
        let detail = codec::encode(usage, period.start, &mut |label| self.caller_id(label))?;
        let counters = &usage.sums.counters;
        let [calls, errors, rows, nanos] =
            [counters.calls, usage.sums.errors.total(), counters.rows, counters.nanos]
                .map(u64::cast_signed);
        if statement > MAX_STATEMENT || period.id > i64::MAX >> STATEMENT_BITS {
            return Err(Error::Damaged("its ids are used up"));
        }
        let [id, _] = period.usage_ids([statement; 2]);
        let values = params![id, calls, errors, rows, nanos, usage.moved, detail];
        self.run("INSERT OR REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    pub fn delete_usage(&self, period: &StoredPeriod, statements: [i64; 2]) -> Result<(), Error> {
        self.run("DELETE FROM usage WHERE id BETWEEN ? AND ?", period.usage_ids(statements))
            .map(drop)
    }

    pub fn statement(&self, id: i64) -> Result<Statement, Error> {
        let mut query = self.db.prepare_cached(&format!("{STATEMENTS} WHERE id = ?"))?;
        Ok(query.query_row([id], statement)?)
    }

    pub fn find_statement(&self, statement: &Statement) -> Result<Option<i64>, Error> {
        let Statement { scope, fingerprint, .. } = statement;
        let sql = "SELECT id FROM statements WHERE (fingerprint, upstream, database, user) = (?, ?, ?, ?)";
        self.number(sql, [&*fingerprint.to_string(), &scope.upstream, &scope.database, &scope.user])
    }

    /// It is added if need be.
    pub fn statement_id(&self, statement: &Statement) -> Result<i64, Error> {
        if let Some(id) = self.find_statement(statement)? {
            return Ok(id);
        }
        let Statement { scope, fingerprint, text, truncated, version } = statement;
        let sql = "INSERT INTO statements VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)";
        self.run(
            sql,
            params![
                fingerprint.to_string(),
                &*scope.upstream,
                &*scope.database,
                &*scope.user,
                truncated,
                &**text,
                u32::from(version.unwrap_or(self.version))
            ],
        )?;
        Ok(self.db.last_insert_rowid())
    }

    pub fn caller(&mut self, id: i64) -> Result<Arc<Label>, Error> {
        if let Some(known) = self.callers.get(&id) {
            return Ok(Arc::clone(known));
        }
        let mut query =
            self.db.prepare_cached("SELECT application, tags FROM callers WHERE id = ?")?;
        let (application, tags): (String, String) = query.query_row([id], |row| row.try_into())?;
        let label = Label::new(
            &application,
            tags.split('\n').filter_map(|tag| tag.split_once('=')).collect(),
        );
        if self.callers.len() >= MAX_CACHED_CALLERS {
            self.callers.clear();
        }
        self.callers.insert(id, Arc::clone(&label));
        Ok(label)
    }

    pub fn caller_id(&mut self, label: &Label) -> Result<i64, Error> {
        if let Some(&id) = self.caller_ids.get(&label.hash) {
            return Ok(id);
        }
        let key = [&*label.application, label.tags.as_str()];
        let id =
            match self.number("SELECT id FROM callers WHERE (application, tags) = (?, ?)", key)? {
                Some(id) => id,
                None => self
                    .run("INSERT INTO callers VALUES (NULL, ?, ?)", key)
                    .map(|_| self.db.last_insert_rowid())?,
            };
        self.caller_ids.insert(label.hash, id);
        Ok(id)
    }
}

const MAX_CACHED_CALLERS: usize = 20_000;

/// A query whose rows [`statement`] reads. The last column is the id.
pub(super) const STATEMENTS: &str = "SELECT fingerprint, upstream, database, user, truncated, query, fingerprint_version, id FROM statements";

pub(super) fn statement(row: &Row<'_>) -> rusqlite::Result<Statement> {
    let text = |index| Ok::<_, rusqlite::Error>(row.get_ref(index)?.as_str()?);
    Ok(Statement {
        fingerprint: text(0)?.parse().or(Err(rusqlite::Error::InvalidQuery))?,
        scope: Scope::new(text(1)?, text(2)?, text(3)?),
        truncated: row.get(4)?,
        text: text(5)?.into(),
        version: row.get::<_, u32>(6)?.try_into().ok(),
    })
}

pub(super) fn unsigned(row: &Row<'_>, index: usize) -> rusqlite::Result<u64> {
    row.get(index).map(i64::cast_unsigned)
}
