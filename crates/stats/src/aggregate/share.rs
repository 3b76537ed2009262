//! One caller's part of an entry.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::histogram::PER_OCTAVE;
use super::{Aggregate, Errors, Histogram, Label, add, is_default, stored_time, take_away};
use crate::units::{HOUR, MILLISECOND, decay};

/// What a share takes besides its label's text, about.
const SHARE_BYTES: usize = 320;
/// Tags are few, but a file may name any.
const MAX_JOINED_KEYS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredShare", into = "StoredShare")]
#[non_exhaustive]
pub struct Share {
    /// The label's, kept here so that a search follows no pointer.
    pub(super) hash: u64,
    pub label: Arc<Label>,
    /// Its calls, in thousandths. The first release estimated these and `nanos` under sampling.
    pub weight: u64,
    pub nanos: u64,
    pub(crate) last_seen: u64,
    /// The first release did not keep this.
    pub detail: Option<Box<ShareDetail>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ShareDetail {
    pub rows: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub idle_nanos: u64,
    /// Means nothing without calls.
    pub min_nanos: u64,
    pub max_nanos: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub errors: Errors,
    /// Durations with one bucket for each doubling: the first that it has in a full histogram.
    pub octaves: Histogram,
    #[serde(skip_serializing_if = "is_default")]
    pub requests: Requests,
}

/// A request is counted with the statement of its first call, and again with that of the first
/// call under each further label or in each further scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Requests {
    pub begun: u64,
    /// Those that began under another label, by the key of each value that was new to them here.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub joined: BTreeMap<Box<str>, u64>,
    /// How many of both had no id.
    pub inferred: u64,
}

impl Share {
    pub fn new(label: Arc<Label>, weight: u64, nanos: u64, last_seen: u64) -> Self {
        Self { hash: label.hash, label, weight, nanos, last_seen, detail: None }
    }

    /// What it counts against [`CALLER_BUDGET`](super::CALLER_BUDGET).
    pub fn bytes(&self) -> usize {
        SHARE_BYTES + self.label.text_bytes()
    }

    /// Heavy ones stay when some must go, unless they have long been silent.
    pub(super) fn rank(&self, now: u64) -> u64 {
        let cost = self.nanos as f64 + self.weight as f64 * (MILLISECOND / super::ONE_CALL) as f64;
        (cost * decay(now.saturating_sub(self.last_seen), HOUR)) as u64
    }

    pub(super) fn merge(&mut self, other: &Share) {
        match (&mut self.detail, &other.detail) {
            (Some(detail), Some(more)) => detail.merge(more, [self.weight, other.weight]),
            (detail @ None, more @ Some(_)) => detail.clone_from(more),
            (_, None) => {}
        }
        add(&mut self.weight, other.weight);
        add(&mut self.nanos, other.nanos);
        self.last_seen = self.last_seen.max(other.last_seen);
    }

    pub(super) fn subtract(&mut self, earlier: &Share) {
        take_away(&mut self.weight, earlier.weight);
        take_away(&mut self.nanos, earlier.nanos);
        if let (Some(detail), Some(earlier)) = (&mut self.detail, &earlier.detail) {
            take_away(&mut detail.rows, earlier.rows);
            take_away(&mut detail.idle_nanos, earlier.idle_nanos);
            detail.errors.subtract(&earlier.errors);
            detail.octaves.subtract(&earlier.octaves);
            detail.requests.subtract(&earlier.requests);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.weight | self.nanos == 0
            && self.detail.as_ref().is_none_or(|d| d.rows | d.idle_nanos | d.errors.total() == 0)
    }
}

impl ShareDetail {
    /// Of a caller that made all the calls, but for its requests.
    pub fn of_all(Aggregate { counters, errors, histogram, .. }: &Aggregate) -> Self {
        let mut octaves = Histogram::default();
        for (bucket, weight) in histogram.iter() {
            octaves.add(bucket - bucket % PER_OCTAVE as u16, weight);
        }
        Self {
            rows: counters.rows,
            idle_nanos: counters.idle_nanos,
            min_nanos: counters.min_nanos,
            max_nanos: counters.max_nanos,
            errors: errors.clone(),
            octaves,
            requests: Requests::default(),
        }
    }

    fn merge(&mut self, other: &Self, [weight, other_weight]: [u64; 2]) {
        if other_weight > 0 && (weight == 0 || other.min_nanos < self.min_nanos) {
            self.min_nanos = other.min_nanos;
        }
        self.max_nanos = self.max_nanos.max(other.max_nanos);
        add(&mut self.rows, other.rows);
        add(&mut self.idle_nanos, other.idle_nanos);
        self.errors.merge(&other.errors);
        self.octaves.merge(&other.octaves);
        self.requests.merge(&other.requests);
    }
}

impl Requests {
    /// The keys of `joined` for the names of a scope. No tag has such a key.
    pub(crate) const SCOPE_KEYS: [&str; 3] = ["=upstream", "=database", "=user"];

    /// How many requests a sum gains if it is of the labels that have one value for each of `keys`.
    pub(crate) fn new_to<'a>(&self, keys: impl IntoIterator<Item = &'a str>) -> u64 {
        let joined = keys.into_iter().filter_map(|key| self.joined.get(key)).max();
        self.begun.saturating_add(joined.copied().unwrap_or(0))
    }

    pub(crate) fn join(&mut self, key: &str, count: u64) {
        if let Some(known) = self.joined.get_mut(key) {
            add(known, count);
        } else if self.joined.len() < MAX_JOINED_KEYS {
            self.joined.insert(key.into(), count);
        }
    }

    fn merge(&mut self, other: &Self) {
        add(&mut self.begun, other.begun);
        add(&mut self.inferred, other.inferred);
        other.joined.iter().for_each(|(key, &count)| self.join(key, count));
    }

    fn subtract(&mut self, earlier: &Self) {
        take_away(&mut self.begun, earlier.begun);
        take_away(&mut self.inferred, earlier.inferred);
        for (key, count) in &mut self.joined {
            take_away(count, earlier.joined.get(key).copied().unwrap_or(0));
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredShare {
    application: String,
    tags: BTreeMap<String, String>,
    weight: u64,
    nanos: u64,
    #[serde(with = "stored_time")]
    last_seen: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<Box<ShareDetail>>,
}

impl From<StoredShare> for Share {
    fn from(stored: StoredShare) -> Self {
        let StoredShare { application, tags, weight, nanos, last_seen, detail } = stored;
        let label = Label::new(&application, tags.into_iter().collect());
        Self { detail, ..Self::new(label, weight, nanos, last_seen) }
    }
}

impl From<Share> for StoredShare {
    fn from(Share { label, weight, nanos, last_seen, detail, .. }: Share) -> Self {
        let (application, tags) = (label.application.to_string(), label.tag_map());
        Self { application, tags, weight, nanos, last_seen, detail }
    }
}
