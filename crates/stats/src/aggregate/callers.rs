use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use pgtally_sql::Tags;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{add, stored_time, take_away};
use crate::scope::bounded_name;
use crate::units::MINUTE;

const MAX_CALLERS: usize = 32;
/// A caller is active if it was seen this shortly before the entry's latest one.
const ACTIVE: u64 = MINUTE;

/// An application and the tags that it sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredLabel", into = "StoredLabel")]
#[non_exhaustive]
pub struct Label {
    pub application: Box<str>,
    pub tags: Tags,
    pub hash: u64,
}

/// One caller's estimated part of an entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredShare", into = "StoredShare")]
#[non_exhaustive]
pub struct Share {
    /// The label's, kept here so that a search follows no pointer.
    hash: u64,
    pub label: Arc<Label>,
    pub weight: u64,
    pub nanos: u64,
    last_seen: u64,
}

/// The callers that matter most, and the sum of the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Callers {
    pub listed: Vec<Share>,
    pub other_weight: u64,
    pub other_nanos: u64,
}

impl Label {
    pub fn new(application: &str, tags: Tags) -> Arc<Self> {
        Arc::new(Self::of(application, tags))
    }

    pub fn tag_map(&self) -> BTreeMap<String, String> {
        self.tags.iter().map(|(key, value)| (key.into(), value.into())).collect()
    }

    pub fn text_bytes(&self) -> usize {
        self.application.len() + self.tags.as_str().len()
    }

    fn of(application: &str, tags: Tags) -> Self {
        let application: Box<str> = bounded_name(application).into();
        let hash = Self::mix(xxh3_64_with_seed(application.as_bytes(), 0), &tags);
        Self { application, tags, hash }
    }

    #[inline]
    fn mix(application_hash: u64, tags: &Tags) -> u64 {
        match tags.is_empty() {
            true => application_hash,
            false => xxh3_64_with_seed(tags.as_str().as_bytes(), application_hash),
        }
    }
}

impl Callers {
    pub fn is_overfull(&self) -> bool {
        self.listed.len() > MAX_CALLERS
    }

    /// Counts for `application`, a label without tags, together with `tags`. May overfill.
    #[inline]
    pub fn add(
        &mut self,
        application: &Arc<Label>,
        tags: &Tags,
        weight: u64,
        nanos: u64,
        now: u64,
    ) {
        let hash = Label::mix(application.hash, tags);
        if let Some(share) = self.find(hash) {
            return share.add(weight, nanos, now);
        }
        self.push(Share::new(self.label_for(application, tags), weight, nanos, now));
    }

    /// The label of `application` with `tags`, which is made only if it is not listed.
    pub(crate) fn label_for(&self, application: &Arc<Label>, tags: &Tags) -> Arc<Label> {
        if tags.is_empty() {
            return Arc::clone(application);
        }
        let listed = self.label(Label::mix(application.hash, tags)).cloned();
        listed.unwrap_or_else(|| Label::new(&application.application, tags.clone()))
    }

    pub(crate) fn label(&self, hash: u64) -> Option<&Arc<Label>> {
        self.listed.iter().find(|share| share.hash == hash).map(|share| &share.label)
    }

    pub fn merge(&mut self, other: &Callers) {
        add(&mut self.other_weight, other.other_weight);
        add(&mut self.other_nanos, other.other_nanos);
        for share in &other.listed {
            match self.find(share.hash) {
                Some(known) => known.add(share.weight, share.nanos, share.last_seen),
                None => self.push(share.clone()),
            }
        }
        if self.is_overfull() {
            self.trim();
        }
        // One order, so that equal contents compare equal.
        self.listed.sort_unstable_by_key(|share| share.hash);
    }

    pub fn subtract(&mut self, earlier: &Callers) {
        take_away(&mut self.other_weight, earlier.other_weight);
        take_away(&mut self.other_nanos, earlier.other_nanos);
        for share in &earlier.listed {
            let (weight, nanos) = match self.find(share.hash) {
                Some(known) if known.weight >= share.weight => {
                    (&mut known.weight, &mut known.nanos)
                }
                _ => (&mut self.other_weight, &mut self.other_nanos),
            };
            take_away(weight, share.weight);
            take_away(nanos, share.nanos);
        }
        self.listed.retain(|share| share.weight > 0 || share.nanos > 0);
    }

    /// The estimated time of all callers.
    pub fn nanos(&self) -> u64 {
        self.listed.iter().fold(self.other_nanos, |sum, share| sum.saturating_add(share.nanos))
    }

    /// The estimated calls of all callers, in thousandths.
    pub fn weight(&self) -> u64 {
        self.listed.iter().fold(self.other_weight, |sum, share| sum.saturating_add(share.weight))
    }

    pub fn clear(&mut self) {
        self.listed.clear();
    }

    /// The bytes of text that only these callers hold.
    pub fn text_bytes(&self) -> usize {
        self.listed.iter().map(|share| share.label.text_bytes()).sum()
    }

    pub fn heap_bytes(&self) -> usize {
        self.listed.capacity() * (size_of::<Share>() + size_of::<Label>()) + self.text_bytes()
    }

    #[inline]
    fn find(&mut self, hash: u64) -> Option<&mut Share> {
        self.listed.iter_mut().find(|share| share.hash == hash)
    }

    fn push(&mut self, share: Share) {
        if self.listed.capacity() == 0 {
            self.listed.reserve_exact(1);
        }
        self.listed.push(share);
    }

    /// Keeps the half with the most time. For the other half recent callers come first, so that
    /// those of an earlier deploy do not keep new ones out.
    fn trim(&mut self) {
        let latest = self.listed.iter().map(|share| share.last_seen).max().unwrap_or(0);
        self.listed.sort_unstable_by_key(|share| (Reverse(share.nanos), share.hash));
        self.listed[MAX_CALLERS / 2..].sort_by_key(|share| latest - share.last_seen > ACTIVE);
        for share in self.listed.drain(MAX_CALLERS..) {
            add(&mut self.other_weight, share.weight);
            add(&mut self.other_nanos, share.nanos);
        }
        self.listed.shrink_to_fit();
    }
}

impl Share {
    pub fn new(label: Arc<Label>, weight: u64, nanos: u64, last_seen: u64) -> Self {
        Self { hash: label.hash, label, weight, nanos, last_seen }
    }

    #[inline]
    fn add(&mut self, weight: u64, nanos: u64, seen: u64) {
        add(&mut self.weight, weight);
        add(&mut self.nanos, nanos);
        self.last_seen = self.last_seen.max(seen);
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
}

impl From<StoredShare> for Share {
    fn from(StoredShare { application, tags, weight, nanos, last_seen }: StoredShare) -> Self {
        Self::new(Label::new(&application, tags.into_iter().collect()), weight, nanos, last_seen)
    }
}

impl From<Share> for StoredShare {
    fn from(Share { label, weight, nanos, last_seen, .. }: Share) -> Self {
        let tags = label.tag_map();
        Self { application: label.application.to_string(), tags, weight, nanos, last_seen }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredLabel {
    application: String,
    tags: BTreeMap<String, String>,
}

impl From<StoredLabel> for Label {
    fn from(StoredLabel { application, tags }: StoredLabel) -> Self {
        Self::of(&application, tags.into_iter().collect())
    }
}

impl From<Label> for StoredLabel {
    fn from(label: Label) -> Self {
        Self { tags: label.tag_map(), application: label.application.into() }
    }
}
