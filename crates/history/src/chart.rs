//! Traffic and load over time.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use pgtally_stats::internal::Filter;
use pgtally_stats::units::{HOUR, MILLISECOND, MINUTE, millis, rfc3339, seconds};
use serde::{Deserialize, Serialize};

use crate::period::{Period, Statement};
use crate::span::{Span, floor};
use crate::store::{Detail, Error, LENGTHS, Reader};
use crate::usage::{Causes, Usage};

/// The longest span that is drawn in steps of each of the first [`LENGTHS`].
const LONGEST_SPANS: [u64; 3] = [65 * MINUTE, 13 * HOUR, 32 * 24 * HOUR];
/// A split names this many values. A point remembers more, until it is known which are heaviest.
const MAX_VALUES: usize = 10;
const MAX_VALUES_OF_A_POINT: usize = 200;
const OTHER: &str = "(other)";
const NO_VALUE: &str = "(none)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Chart {
    /// Oldest first and without gaps.
    pub points: Vec<Point>,
    /// With a split, the keys of the points' `load_by`, the heaviest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<SplitValue>,
    /// The span that the points cover, in RFC 3339.
    pub started: String,
    pub taken: String,
    pub partial: bool,
    pub partial_causes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Point {
    /// Its start, in RFC 3339.
    pub time: String,
    /// Its length, which is never zero.
    pub seconds: f64,
    pub calls: u64,
    pub errors: u64,
    pub rows: u64,
    /// The time of the calls that finished in it.
    pub total_ms: f64,
    /// The mean number of statements running.
    pub load: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load_by: Option<BTreeMap<String, f64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SplitValue {
    pub value: String,
    /// The text, if the value is a fingerprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<Arc<str>>,
    /// Its mean over the whole span.
    pub load: f64,
}

/// What load is split by.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    Statement,
    Upstream,
    Database,
    User,
    Application,
    Tag(String),
}

pub(crate) struct ChartBuilder<'a> {
    pub step: u64,
    pub causes: Causes,
    span: Range<u64>,
    filter: &'a Filter,
    split: Option<&'a Split>,
    /// By start. One is longer than `step` where no shorter period is kept.
    sums: BTreeMap<u64, Sum>,
    /// The text of each fingerprint that some point remembers.
    texts: HashMap<Arc<str>, Arc<str>>,
}

#[derive(Default)]
struct Sum {
    length: u64,
    usage: Usage,
    busy_by: HashMap<Arc<str>, i64>,
}

impl FromStr for Split {
    type Err = std::convert::Infallible;

    /// Any other name is a tag's, and so is one after `tag:`.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name {
            "statement" | "fingerprint" => Self::Statement,
            "upstream" => Self::Upstream,
            "database" => Self::Database,
            "user" => Self::User,
            "application" => Self::Application,
            key => Self::Tag(key.strip_prefix("tag:").unwrap_or(key).to_owned()),
        })
    }
}

impl Split {
    /// None if it goes by caller.
    fn value_of(&self, Statement { scope, fingerprint, .. }: &Statement) -> Option<Arc<str>> {
        match self {
            Self::Statement => Some(fingerprint.to_string().into()),
            Self::Upstream => Some((*scope.upstream).into()),
            Self::Database => Some((*scope.database).into()),
            Self::User => Some((*scope.user).into()),
            Self::Application | Self::Tag(_) => None,
        }
    }
}

impl<'a> ChartBuilder<'a> {
    pub fn new(span: Range<u64>, filter: &'a Filter, split: Option<&'a Split>) -> Self {
        let length = span.end.saturating_sub(span.start);
        let step = LENGTHS[LONGEST_SPANS.iter().filter(|&&longest| length > longest).count()];
        let (causes, sums, texts) = Default::default();
        Self { step, causes, span, filter, split, sums, texts }
    }

    pub fn add_stored(
        &mut self,
        reader: &mut Reader<'_>,
        span: Span,
        reset: Option<u64>,
    ) -> Result<(), Error> {
        let (matching, split, is_filtered) =
            (reader.matching(self.filter)?, self.split, self.is_filtered());
        let by_caller = matches!(split, Some(Split::Application | Split::Tag(_)));
        let (filter, mut has_unlisted) = (self.filter, false);
        let detail =
            if by_caller || filter.narrows() { Detail::WithoutHistogram } else { Detail::Columns };
        let mut values = HashMap::new();
        for period in reader.periods(span, reset, self.step)? {
            let (sum, mut busy) = (self.sum(period.start, period.length), Vec::new());
            if !is_filtered {
                sum.usage.merge_totals(&reader.totals(&period)?);
            }
            if !is_filtered && split.is_none() {
                continue;
            }
            reader.each_usage(&period, &matching, detail, |id, usage| {
                has_unlisted |= filter.narrows() && usage.has_unlisted_callers();
                let usage = &*usage.part(filter);
                if is_filtered {
                    sum.usage.merge_totals(usage);
                }
                match split {
                    Some(split) if by_caller => sum.add_callers(split, usage),
                    _ => busy.push((id, usage.busy_nanos())),
                }
            })?;
            if split == Some(&Split::Statement) && busy.len() > MAX_VALUES_OF_A_POINT {
                busy.select_nth_unstable_by_key(MAX_VALUES_OF_A_POINT, |&(_, nanos)| {
                    Reverse(nanos)
                });
                busy.truncate(MAX_VALUES_OF_A_POINT);
            }
            for (id, nanos) in busy {
                let Some(split) = split else { break };
                let value = match values.entry(id) {
                    Entry::Occupied(known) => known.into_mut(),
                    place => place.or_insert(split.value_of(&reader.statement(id)?)),
                };
                sum.add_busy(value.as_deref().unwrap_or_default(), nanos.cast_signed());
            }
            sum.forget_light_values();
            self.causes.add(period.causes);
        }
        if has_unlisted {
            self.causes.add(Causes::UNLISTED_CALLERS);
        }
        if split == Some(&Split::Statement) {
            // Open periods may change the order, and bring the texts of their own statements.
            for (heavy, _) in self.heaviest(MAX_VALUES_OF_A_POINT) {
                if let Some((id, _)) =
                    values.iter().find(|(_, value)| value.as_ref() == Some(&heavy))
                {
                    self.texts.insert(heavy, reader.statement(*id)?.text);
                }
            }
        }
        Ok(())
    }

    pub fn add_open(&mut self, start: u64, period: &Period) {
        let (filter, split, is_filtered) = (self.filter, self.split, self.is_filtered());
        let (sum, mut texts, mut has_unlisted) = (self.sum(start, 0), Vec::new(), false);
        if !is_filtered {
            sum.usage.merge_totals(&period.usages.other);
        }
        for (statement, usage) in
            period.rows().filter(|(s, _)| filter.matches(&s.scope, s.fingerprint, &s.text))
        {
            has_unlisted |= filter.narrows() && usage.has_unlisted_callers();
            let usage = &*usage.part(filter);
            sum.usage.merge_totals(usage);
            let Some(split) = split else { continue };
            match split.value_of(statement) {
                Some(value) => {
                    sum.add_busy(&value, usage.busy_nanos().cast_signed());
                    texts.extend(
                        (*split == Split::Statement).then(|| (value, Arc::clone(&statement.text))),
                    );
                }
                None => sum.add_callers(split, usage),
            }
        }
        sum.forget_light_values();
        self.texts.extend(texts);
        if has_unlisted {
            self.causes.add(Causes::UNLISTED_CALLERS);
        }
        if is_filtered || split.is_some() {
            self.causes.add(period.usages.causes);
        }
    }

    /// No point begins before `earliest` or ends after `now`. `gaps` are the sources' partial causes.
    pub fn finish(mut self, earliest: u64, now: u64, gaps: &[&str]) -> Chart {
        let heaviest = self.heaviest(MAX_VALUES);
        let mut start = floor(self.span.start, self.step);
        start = self.sums.keys().next().map_or(start, |&first| first.min(start));
        let (started, mut points, mut all_busy) = (start.max(earliest), Vec::new(), 0);
        while start < self.span.end {
            let mut sum = self.sums.remove(&start).unwrap_or_default();
            let end = start.saturating_add(sum.length.max(self.step));
            while let Some(part) = self.sums.first_entry().filter(|part| *part.key() < end) {
                let part = part.remove();
                sum.usage.merge_totals(&part.usage);
                part.busy_by.iter().for_each(|(value, nanos)| sum.add_busy(value, *nanos));
            }
            all_busy = sum.usage.busy_nanos().saturating_add(all_busy);
            let time = start.max(earliest);
            let length = end.min(now).saturating_sub(time).max(MILLISECOND);
            points.push(sum.point(time, length, self.split.map(|_| &heaviest[..])));
            start = end;
        }
        let taken = if points.is_empty() { self.span.end } else { start }.min(now);
        let load =
            |nanos: u64| nanos as f64 / taken.saturating_sub(started).max(MILLISECOND) as f64;
        let rest = heaviest.iter().fold(all_busy, |rest, (_, nanos)| rest.saturating_sub(*nanos));
        let has_other =
            points.iter().filter_map(|p| p.load_by.as_ref()).any(|by| by.contains_key(OTHER));
        let values = heaviest.into_iter().chain(has_other.then(|| (OTHER.into(), rest))).map(
            |(value, nanos)| SplitValue {
                query: self.texts.remove(&value),
                value: value.to_string(),
                load: load(nanos),
            },
        );
        let mut partial_causes: Vec<_> = self.causes.sentences().map(String::from).collect();
        partial_causes.extend(gaps.iter().copied().map(String::from));
        Chart {
            values: values.collect(),
            points,
            started: rfc3339(started.min(taken)),
            taken: rfc3339(taken),
            partial: !partial_causes.is_empty(),
            partial_causes,
        }
    }

    fn is_filtered(&self) -> bool {
        *self.filter != Filter::default()
    }

    fn sum(&mut self, start: u64, length: u64) -> &mut Sum {
        let sum = self.sums.entry(floor(start, self.step)).or_default();
        sum.length = sum.length.max(length);
        sum
    }

    fn heaviest(&self, count: usize) -> Vec<(Arc<str>, u64)> {
        let mut sums = HashMap::<_, u64>::new();
        for (value, nanos) in self.sums.values().flat_map(|sum| &sum.busy_by) {
            let sum = sums.entry(value).or_default();
            *sum = sum.saturating_add_signed((*nanos).max(0));
        }
        let mut all: Vec<_> = sums.into_iter().filter(|&(_, nanos)| nanos > 0).collect();
        all.sort_unstable_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(b.0)));
        all.into_iter().take(count).map(|(value, nanos)| (Arc::clone(value), nanos)).collect()
    }
}

impl Sum {
    fn add_busy(&mut self, value: &str, nanos: i64) {
        match self.busy_by.get_mut(value) {
            Some(sum) => *sum = sum.saturating_add(nanos),
            None => drop(self.busy_by.insert(value.into(), nanos)),
        }
    }

    fn add_callers(&mut self, split: &Split, usage: &Usage) {
        for (label, nanos) in usage.busy_by_caller() {
            let value = match split {
                Split::Tag(key) => {
                    label.tags.iter().find(|tag| tag.0 == key).map_or("", |tag| tag.1)
                }
                _ => &label.application,
            };
            self.add_busy(if value.is_empty() { NO_VALUE } else { value }, nanos);
        }
    }

    fn forget_light_values(&mut self) {
        if self.busy_by.len() > 2 * MAX_VALUES_OF_A_POINT {
            let mut all: Vec<_> = std::mem::take(&mut self.busy_by).into_iter().collect();
            all.sort_unstable_by_key(|&(_, nanos)| Reverse(nanos));
            self.busy_by.extend(all.into_iter().take(MAX_VALUES_OF_A_POINT));
        }
    }

    fn point(&self, time: u64, length: u64, named: Option<&[(Arc<str>, u64)]>) -> Point {
        let (sums, busy) = (&self.usage.sums, self.usage.busy_nanos());
        let load = |nanos: u64| nanos as f64 / length as f64;
        let load_by = named.map(|named| {
            let (mut loads, mut rest) = (BTreeMap::new(), busy);
            for (value, &nanos) in
                named.iter().filter_map(|(value, _)| self.busy_by.get_key_value(value))
            {
                let nanos = nanos.max(0).cast_unsigned().min(rest);
                rest -= nanos;
                loads.insert(value.to_string(), load(nanos));
            }
            // Less than a millionth is what scaling the callers has rounded off.
            loads.extend((rest > busy / 1_000_000).then(|| (OTHER.to_owned(), load(rest))));
            loads
        });
        Point {
            time: rfc3339(time),
            seconds: seconds(length),
            calls: sums.counters.calls,
            errors: sums.errors.total(),
            rows: sums.counters.rows,
            total_ms: millis(sums.counters.nanos),
            load: load(busy),
            load_by,
        }
    }
}
