//! A few single calls that stand out: the slowest, and the latest that failed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Callers, Label, Sqlstate, stored_time};

const MAX_SLOWEST: usize = 3;
const MAX_FAILED: usize = 2;

/// One call. It holds no value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    #[serde(with = "stored_time")]
    pub finished: u64,
    pub nanos: u64,
    pub rows: u64,
    pub sqlstate: Option<Sqlstate>,
    pub pid: Option<i32>,
    #[serde(flatten)]
    pub label: Arc<Label>,
    #[serde(with = "stored_trace_id")]
    pub trace_id: Option<u128>,
}

/// The slowest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Samples(Vec<Sample>);

/// A sample as people read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SampledCall {
    /// When it finished, in RFC 3339.
    pub time: String,
    pub ms: f64,
    pub rows: u64,
    pub sqlstate: Option<String>,
    pub pid: Option<i32>,
    pub application: String,
    pub tags: BTreeMap<String, String>,
    /// 32 hex digits.
    pub trace_id: Option<String>,
}

impl Sample {
    pub fn new(label: Arc<Label>, finished: u64, nanos: u64) -> Self {
        Self { finished, nanos, rows: 0, sqlstate: None, pid: None, label, trace_id: None }
    }

    pub fn shown(&self) -> SampledCall {
        SampledCall {
            time: crate::units::rfc3339(self.finished),
            ms: crate::units::millis(self.nanos),
            rows: self.rows,
            sqlstate: self.sqlstate.map(String::from),
            pid: self.pid,
            application: self.label.application.to_string(),
            tags: self.label.tag_map(),
            trace_id: self.trace_id.map(hex),
        }
    }
}

impl Samples {
    pub fn as_slice(&self) -> &[Sample] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A successful call that takes no longer than this would not be kept.
    pub fn floor(&self) -> u64 {
        self.0.get(MAX_SLOWEST - 1).map_or(0, |sample| sample.nanos)
    }

    pub fn add(&mut self, sample: Sample) {
        let rank = |sample: &Sample| (Reverse(sample.nanos), sample.finished);
        let position = self.0.partition_point(|known| rank(known) <= rank(&sample));
        if position < MAX_SLOWEST || sample.sqlstate.is_some() {
            self.0.reserve_exact(1);
            self.0.insert(position, sample);
            self.keep(MAX_SLOWEST, MAX_FAILED);
        }
    }

    pub fn merge(&mut self, other: &Samples) {
        for sample in &other.0 {
            if sample.nanos >= self.floor() || sample.sqlstate.is_some() {
                self.add(sample.clone());
            }
        }
    }

    /// Keeps only so many of the slowest, and of the latest that failed.
    pub fn keep(&mut self, slowest: usize, failed: usize) {
        for index in (slowest..self.0.len()).rev() {
            let Sample { finished, sqlstate, .. } = self.0[index];
            let is_later = |&(position, other): &(usize, &Sample)| {
                other.sqlstate.is_some() && (other.finished, index) > (finished, position)
            };
            if sqlstate.is_none() || self.0.iter().enumerate().filter(is_later).count() >= failed {
                self.0.remove(index);
            }
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Sample) -> bool) {
        self.0.retain(keep);
    }

    pub fn last_failure(&self) -> Option<u64> {
        self.0.iter().filter(|sample| sample.sqlstate.is_some()).map(|s| s.finished).max()
    }

    /// Frees the labels of which `callers` has a copy.
    pub(crate) fn share_labels(&mut self, callers: &Callers) {
        for sample in &mut self.0 {
            if let Some(label) = callers.label(sample.label.hash) {
                sample.label = Arc::clone(label);
            }
        }
    }

    /// The bytes of the labels that `callers` does not have.
    pub(crate) fn text_bytes(&self, callers: &Callers) -> usize {
        let own = self.0.iter().filter(|sample| callers.label(sample.label.hash).is_none());
        own.map(|sample| sample.label.text_bytes()).sum()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Sample>()
    }
}

fn hex(trace_id: u128) -> String {
    format!("{trace_id:032x}")
}

mod stored_trace_id {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(id: &Option<u128>, serializer: S) -> Result<S::Ok, S::Error> {
        id.map(super::hex).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u128>, D::Error> {
        let digits = Option::<String>::deserialize(from)?;
        digits.map(|digits| u128::from_str_radix(&digits, 16)).transpose().map_err(Error::custom)
    }
}
