//! What each caller did in one slot. It keeps its buffers.

use std::mem;
use std::sync::Arc;

use pgtally_sql::Tags;

use crate::aggregate::histogram::{OCTAVES, PER_OCTAVE, bucket_of};
use crate::aggregate::{Errors, Histogram, Label, ONE_CALL, Requests, Share, ShareDetail};

/// With more, a search would cost more than a flush does.
const MAX_PARTS: usize = 32;
const RECENT_LABELS: usize = 512;

#[derive(Default)]
pub(super) struct Parts(Vec<Part>);

pub(super) struct Part {
    hash: u64,
    label: Arc<Label>,
    calls: u64,
    pub nanos: u64,
    pub rows: u64,
    pub idle_nanos: u64,
    min_nanos: u64,
    max_nanos: u64,
    last_seen: u64,
    /// A slot lasts a period at most.
    octaves: [u32; OCTAVES],
    pub errors: Errors,
    pub requests: Requests,
}

/// A worker's recent labels, so that calls and entries share them.
pub(super) struct Labels(Box<[Option<Arc<Label>>]>);

impl Parts {
    #[inline]
    pub fn of(&mut self, label: &Arc<Label>, now: u64) -> &mut Part {
        let known = self.0.iter().position(|part| part.hash == label.hash);
        let index = known.unwrap_or_else(|| self.push(label));
        let part = &mut self.0[index];
        part.last_seen = now;
        part
    }

    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.0.len() > MAX_PARTS
    }

    pub fn take(&mut self) -> impl Iterator<Item = Share> {
        let few = Vec::with_capacity(1);
        // Room for many callers is not kept for the next statement, which may have one.
        let many = (self.0.capacity() > 4).then(|| mem::replace(&mut self.0, few));
        many.into_iter().flatten().chain(self.0.drain(..)).map(Part::into_share)
    }

    #[cold]
    fn push(&mut self, label: &Arc<Label>) -> usize {
        if self.0.capacity() == 0 {
            self.0.reserve_exact(1);
        }
        self.0.push(Part {
            hash: label.hash,
            label: Arc::clone(label),
            calls: 0,
            nanos: 0,
            rows: 0,
            idle_nanos: 0,
            min_nanos: u64::MAX,
            max_nanos: 0,
            last_seen: 0,
            octaves: [0; OCTAVES],
            errors: Errors::default(),
            requests: Requests::default(),
        });
        self.0.len() - 1
    }
}

impl Part {
    /// Its time and rows are added apart, since a later batch has those too.
    #[inline]
    pub fn count_call(&mut self, nanos: u64, bucket: u16) {
        self.calls += 1;
        self.min_nanos = self.min_nanos.min(nanos);
        self.max_nanos = self.max_nanos.max(nanos);
        self.octaves[usize::from(bucket) / PER_OCTAVE] += 1;
    }

    pub fn lengthen_call(&mut self, before: u64, after: u64) {
        let [from, to] = [before, after].map(|nanos| usize::from(bucket_of(nanos)) / PER_OCTAVE);
        self.max_nanos = self.max_nanos.max(after);
        if self.octaves[from] > 0 {
            self.octaves[from] -= 1;
            self.octaves[to] += 1;
        }
    }

    fn into_share(self) -> Share {
        let Part { rows, idle_nanos, max_nanos, errors, requests, .. } = self;
        let mut octaves = Histogram::default();
        for (octave, &calls) in self.octaves.iter().enumerate().filter(|(_, calls)| **calls > 0) {
            octaves.add((octave * PER_OCTAVE) as u16, u64::from(calls) * ONE_CALL);
        }
        let min_nanos = self.min_nanos.min(max_nanos);
        let detail =
            ShareDetail { rows, idle_nanos, min_nanos, max_nanos, errors, octaves, requests };
        let mut share = Share::new(self.label, self.calls * ONE_CALL, self.nanos, self.last_seen);
        share.detail = Some(Box::new(detail));
        share
    }
}

impl Labels {
    /// `application` is a label without tags.
    pub fn with_tags(&mut self, application: &Label, tags: &Tags) -> &Arc<Label> {
        let hash = Label::hash_with(application.hash, tags);
        let place = &mut self.0[hash as usize % RECENT_LABELS];
        place.take_if(|known| known.hash != hash);
        place.get_or_insert_with(|| Label::new(&application.application, tags.clone()))
    }
}

impl Default for Labels {
    fn default() -> Self {
        Self(vec![None; RECENT_LABELS].into())
    }
}
