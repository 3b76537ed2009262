//! Sums by the value of one tag, or by application.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use crate::aggregate::{Aggregate, Dimension, OTHER_VALUES, Scale, add, take_away};
use crate::filter::Filter;
use crate::units::millis;

/// Adds up entries without a copy of them.
pub(crate) struct ByCaller<'a> {
    by: &'a Dimension,
    filter: &'a Filter,
    values: HashMap<Box<str>, Sums>,
    /// The calls whose caller is not known.
    other: Sums,
    is_estimate: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CallerList {
    pub by: String,
    /// By time, heaviest first, and then `(other)`.
    pub callers: Vec<CallerSum>,
    /// Only with figures that the first release saved.
    pub estimated: bool,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CallerSum {
    pub value: String,
    pub calls: u64,
    pub errors: u64,
    pub rows: u64,
    pub total_ms: f64,
    pub idle_in_transaction_ms: f64,
    /// None if only some statements were picked, since a request has no one statement.
    pub requests: Option<u64>,
    pub calls_per_request: Option<f64>,
    pub ms_per_request: Option<f64>,
    /// Whether some of its requests had no id.
    pub inferred: bool,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    calls: u64,
    errors: u64,
    rows: u64,
    nanos: u64,
    idle_nanos: u64,
    requests: u64,
    inferred: u64,
}

impl<'a> ByCaller<'a> {
    pub fn new(by: &'a Dimension, filter: &'a Filter) -> Self {
        Self { by, filter, values: HashMap::new(), other: Sums::default(), is_estimate: false }
    }

    /// `entry` has matched the filter.
    pub fn add(&mut self, entry: &Aggregate) {
        let (scale, mut listed) = (Scale::of(entry), Sums::default());
        let keys = || self.filter.keys().chain([self.by.key()]);
        for share in entry.callers.listed.iter().filter(|s| self.filter.matches_caller(&s.label)) {
            let detail = entry.detail_of(share, &scale);
            let sums = Sums {
                calls: scale.calls(share),
                errors: detail.errors.total(),
                rows: detail.rows,
                nanos: scale.nanos(share),
                idle_nanos: detail.idle_nanos,
                requests: detail.requests.new_to(keys()),
                inferred: detail.requests.inferred,
            };
            self.is_estimate |=
                scale.is_estimate || share.detail.is_none() && entry.callers.listed.len() > 1;
            listed.combine(sums, add);
            match self.values.get_mut(share.label.value(self.by)) {
                Some(known) => known.combine(sums, add),
                None => drop(self.values.insert(share.label.value(self.by).into(), sums)),
            }
        }
        if !self.filter.narrows() {
            let mut rest = Sums::of(entry);
            rest.combine(listed, take_away);
            self.other.combine(rest, add);
        }
    }

    /// The values past `limit` are added to `(other)`.
    pub fn finish(mut self, limit: usize) -> CallerList {
        self.other.combine(self.values.remove(OTHER_VALUES).unwrap_or_default(), add);
        let mut values = Vec::from_iter(self.values);
        values.sort_by(|a, b| (Reverse(a.1.nanos), &a.0).cmp(&(Reverse(b.1.nanos), &b.0)));
        for (_, sums) in values.drain(limit.min(values.len())..) {
            self.other.combine(sums, add);
        }
        values.extend((self.other.calls > 0).then(|| (OTHER_VALUES.into(), self.other)));
        let has_requests = !self.filter.picks_statements();
        let callers = values.into_iter().map(|(value, sums)| sums.shown(&value, has_requests));
        CallerList {
            by: self.by.to_string(),
            callers: callers.collect(),
            estimated: self.is_estimate,
        }
    }
}

impl Sums {
    fn of(Aggregate { counters: c, errors, .. }: &Aggregate) -> Self {
        let (calls, errors) = (c.calls, errors.total());
        Self {
            calls,
            errors,
            rows: c.rows,
            nanos: c.nanos,
            idle_nanos: c.idle_nanos,
            ..Self::default()
        }
    }

    fn combine(&mut self, other: Sums, combine: impl Fn(&mut u64, u64)) {
        combine(&mut self.calls, other.calls);
        combine(&mut self.errors, other.errors);
        combine(&mut self.rows, other.rows);
        combine(&mut self.nanos, other.nanos);
        combine(&mut self.idle_nanos, other.idle_nanos);
        combine(&mut self.requests, other.requests);
        combine(&mut self.inferred, other.inferred);
    }

    fn shown(self, value: &str, has_requests: bool) -> CallerSum {
        let requests = has_requests.then_some(self.requests);
        let per_request = |sum: f64| requests.filter(|&n| n > 0).map(|n| sum / n as f64);
        CallerSum {
            value: value.to_owned(),
            calls: self.calls,
            errors: self.errors,
            rows: self.rows,
            total_ms: millis(self.nanos),
            idle_in_transaction_ms: millis(self.idle_nanos),
            requests,
            calls_per_request: per_request(self.calls as f64),
            ms_per_request: per_request(millis(self.nanos)),
            inferred: has_requests && self.inferred > 0,
        }
    }
}
