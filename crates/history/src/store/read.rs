//! Finding the periods of a span, and their rows.

use std::collections::{HashMap, HashSet};

use pgtally_stats::internal::Filter;
use rusqlite::Transaction;

use super::rows::{self, Detail, OTHER, Rows, STATEMENTS, StoredPeriod, TOTALS};
use super::{Error, Store};
use crate::period::{Period, Statement};
use crate::settings::Bound;
use crate::span::Span;
use crate::usage::{Causes, Usage, Usages};

/// With more statements than this, reading a whole period is quicker than looking each up.
const MAX_LOOKUPS: usize = 128;

/// One consistent view of the database.
pub(crate) struct Reader<'a> {
    pub(super) rows: Rows<'a>,
    _transaction: Transaction<'a>,
}

/// The ids of the statements that a filter picks, unless it picks all.
pub(crate) struct Matching(Option<HashSet<i64>>);

impl Store {
    pub fn reader(&self) -> Result<Reader<'_>, Error> {
        Ok(Reader { rows: Rows::new(&self.db), _transaction: self.db.unchecked_transaction()? })
    }
}

impl Matching {
    fn has(&self, id: i64) -> bool {
        self.0.as_ref().is_none_or(|ids| ids.contains(&id))
    }

    fn ranges(&self) -> Vec<[i64; 2]> {
        match &self.0 {
            Some(ids) if ids.len() <= MAX_LOOKUPS => ids.iter().map(|&id| [id; 2]).collect(),
            _ => vec![[OTHER + 1, i64::MAX]],
        }
    }
}

impl Reader<'_> {
    /// When the oldest period began.
    pub fn oldest(&self) -> Result<Option<u64>, Error> {
        Ok(self.rows.number("SELECT min(first_seen) FROM periods", [])?.map(i64::cast_unsigned))
    }

    /// The fewest periods that have all of `span`, and as little else as can be. Only where there
    /// is no shorter one is a period longer than `max_length`. With `reset`, only those after it.
    pub fn periods(
        &self,
        span: Span,
        reset: Option<u64>,
        max_length: u64,
    ) -> Result<Vec<StoredPeriod>, Error> {
        let values = [Some(span.from), Some(span.to), reset].map(|time| time.map(u64::cast_signed));
        let all = self
            .rows
            .periods("last_seen >= ? AND first_seen < ? AND reset = coalesce(?, reset)", values)?;
        let by_id: HashMap<_, _> = all.iter().map(|period| (period.id, period)).collect();
        let is_usable = |period: &StoredPeriod| {
            !period.has_parts
                || period.first >= span.from && period.last < span.to && period.length <= max_length
        };
        // The parts of a usable period are usable, so only the parent needs a look.
        let is_covered = |period: &StoredPeriod| {
            period
                .parent
                .and_then(|parent| by_id.get(&parent))
                .is_some_and(|parent| is_usable(parent))
        };
        Ok(all.iter().filter(|period| is_usable(period) && !is_covered(period)).copied().collect())
    }

    pub fn matching(&self, filter: &Filter) -> Result<Matching, Error> {
        if !filter.picks_entries() {
            return Ok(Matching(None));
        }
        let fingerprint = filter.fingerprint.map(|fingerprint| fingerprint.to_string());
        let condition = if fingerprint.is_some() { "WHERE fingerprint = ?" } else { "" };
        let mut query = self.rows.db.prepare_cached(&format!("{STATEMENTS} {condition}"))?;
        let (mut found, mut ids) =
            (query.query(rusqlite::params_from_iter(fingerprint))?, HashSet::new());
        while let Some(row) = found.next()? {
            let Statement { scope, fingerprint, text, .. } = rows::statement(row)?;
            if filter.matches(&scope, fingerprint, &text) {
                ids.insert(row.get("id")?);
            }
        }
        Ok(Matching(Some(ids)))
    }

    pub fn exactly<'s>(
        &self,
        statements: impl Iterator<Item = &'s Statement>,
    ) -> Result<Matching, Error> {
        let ids =
            statements.filter_map(|statement| self.rows.find_statement(statement).transpose());
        Ok(Matching(Some(ids.collect::<Result<_, _>>()?)))
    }

    pub fn statement(&self, id: i64) -> Result<Statement, Error> {
        self.rows.statement(id)
    }

    /// The sums of all of a period's statements.
    pub fn totals(&mut self, period: &StoredPeriod) -> Result<Usage, Error> {
        self.rows.usage(period, TOTALS)?.ok_or(Error::Damaged("a period has no totals"))
    }

    pub fn each_usage(
        &mut self,
        period: &StoredPeriod,
        matching: &Matching,
        detail: Detail,
        mut visit: impl FnMut(i64, &Usage),
    ) -> Result<(), Error> {
        let mut ranges = matching.ranges().into_iter();
        ranges.try_for_each(|range| {
            self.rows.each_usage(period, range, detail, |id| matching.has(id), &mut visit)
        })
    }

    /// The matching rows of `periods` added up, and their `other`.
    pub fn sum(
        &mut self,
        periods: &[StoredPeriod],
        matching: &Matching,
        detail: Detail,
        bound: Bound,
    ) -> Result<Period, Error> {
        let (mut usages, mut sum) = (Usages::default(), Period::default());
        for period in periods {
            sum.see(period.first, period.last);
            for range in matching.ranges().into_iter().chain([[OTHER; 2]]) {
                let wanted = |id| id == OTHER || matching.has(id);
                self.rows.sum_into(&mut usages, period, range, detail, wanted, bound.rows)?;
            }
        }
        let mut text_bytes = 0;
        for id in usages.ranked() {
            if text_bytes > bound.text_bytes {
                usages.give_up(id, Causes::TOO_MANY);
            } else if let Some(usage) = usages.rows.remove(&id) {
                let statement = self.statement(id)?;
                text_bytes += statement.text.len();
                *sum.row(Some(&statement)) = *usage;
            }
        }
        (sum.usages.other, sum.usages.causes) = (usages.other, usages.causes);
        Ok(sum)
    }
}
