//! The registry's view of the requests that are watched for loops.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};

use super::loop_watch::LoopWatch;
use crate::evidence::Loops;
use crate::lock::lock;

/// Past it, those that have been silent longest are taken to have ended.
const MAX_OPEN: usize = 2048;

/// The registry reads it too, so that a loop is found before its request has ended.
pub(crate) type SharedWatch = Arc<Mutex<LoopWatch>>;

#[derive(Default)]
pub(crate) struct Watches {
    open: Vec<SharedWatch>,
    /// What requests have shown for certain.
    certain: Loops,
}

impl Watches {
    pub fn collect(&mut self, new: &mut Vec<SharedWatch>, now: u64) {
        self.open.append(new);
        if self.open.len() > MAX_OPEN {
            self.open.sort_by_cached_key(|watch| Reverse(lock(watch).last()));
        }
        let mut kept = 0;
        self.open.retain(|watch| {
            let has_ended = Arc::strong_count(watch) == 1 || kept == MAX_OPEN;
            let is_open = lock(watch).collect(&mut self.certain, has_ended, now);
            kept += usize::from(is_open);
            is_open
        });
        self.certain.expire(now);
    }

    /// As if every request ended now.
    pub fn loops(&self) -> Loops {
        let mut loops = self.certain.clone();
        self.open.iter().for_each(|watch| lock(watch).add_open(&mut loops));
        loops
    }

    pub fn clear(&mut self) {
        self.certain = Loops::default();
        self.open.drain(..).for_each(|watch| lock(&watch).close());
    }
}
