//! The requests that have an id. All workers share them, since a pool spreads one over connections.

use std::collections::HashMap;
use std::mem;
use std::sync::Mutex;

use super::{Request, Step};
use crate::lock::lock;

const SHARDS: usize = 64;
/// A request is forgotten once from this many to twice as many others have come to its shard.
const GENERATION: usize = 128;

pub(crate) struct RequestsById([Shard; SHARDS]);

/// Aligned so that workers that use two shards do not write to one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: HashMap<u64, Request>,
    old: HashMap<u64, Request>,
}

impl RequestsById {
    /// `key` is a hash of the call's id.
    #[inline(never)]
    pub fn follow(&self, key: u64, step: &mut Step<'_>) {
        self.with(key, |request| request.follow(step));
    }

    pub fn with(&self, key: u64, change: impl FnOnce(&mut Request)) {
        let Generations { young, old } = &mut *lock(&self.0[key as usize % SHARDS].0);
        if let Some(request) = young.get_mut(&key) {
            return change(request);
        }
        let request = old.remove(&key).unwrap_or_default();
        if young.len() == GENERATION {
            mem::swap(young, old);
            young.clear();
        }
        change(young.entry(key).or_insert(request));
    }
}

impl Default for RequestsById {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Shard::default()))
    }
}
