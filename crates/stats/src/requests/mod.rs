//! Which calls belong together, and the loops among them.
//!
//! A request is the calls that share an id, on any connection. Without one it is inferred: the
//! calls of one connection, until their tags change or they pause outside a transaction.

mod by_id;
mod fit;
mod loop_watch;
mod repeats;
mod watches;

use std::sync::{Arc, Mutex};

pub(crate) use by_id::RequestsById;
use loop_watch::{LoopWatch, MIN_ROWS};
use repeats::Repeats;
pub(crate) use watches::{SharedWatch, Watches};

use crate::aggregate::{Label, Requests};
use crate::call::Call;
use crate::lock::lock;
use crate::scope::{Id, Scope};
use crate::units::{MILLISECOND, SECOND};

/// The silence that ends a request with an id, and the pause that ends one without.
const SILENCE: u64 = SECOND;
const PAUSE: u64 = 100 * MILLISECOND;
/// Under further labels a request is not counted again.
const MAX_LABELS: usize = 16;
const MAX_EARLY: usize = 8;
/// Of one worker between two drains. The loops of further requests are not seen.
const MAX_NEW_WATCHES: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Request {
    /// When its latest call, or a pause inside a transaction, ended.
    last: u64,
    /// Of the registry, when its latest call was counted.
    epoch: u32,
    /// Those that its calls have had, each with where it ran, and the hash of the latest pair.
    labels: Vec<(Arc<Label>, Arc<Scope>)>,
    current: u64,
    /// None until a call returns enough rows to loop over.
    watch: Option<SharedWatch>,
    /// With an id, its calls from before the watch. The workers of a tap are not in step, so one
    /// may count a loop before another has counted the statement that returned its rows.
    early: Vec<Repeats>,
}

/// A call, and where it is counted.
pub(crate) struct Step<'a> {
    pub id: Id,
    pub call: &'a Call<'a>,
    pub label: &'a Arc<Label>,
    pub scope: &'a Arc<Scope>,
    pub epoch: u32,
    /// Its caller's requests.
    pub counts: &'a mut Requests,
    /// For the registry to collect.
    pub new_watches: &'a mut Vec<SharedWatch>,
}

impl Request {
    /// Follows a connection's call that has no id.
    #[inline]
    pub fn infer(&mut self, step: &mut Step<'_>) {
        self.advance(step, PAUSE);
        if self.current != step.label.hash ^ step.id.scope {
            // Drivers send these by themselves, without the comments of the code that they serve.
            if step.call.is_control && step.label.tags.is_empty() {
                return;
            }
            self.enter(step, true);
        }
        if self.watch.is_some() || step.call.rows >= MIN_ROWS {
            self.look_for_loops(step, true);
        }
    }

    /// It goes on after a pause that ended `now`.
    #[inline]
    pub fn keep_open(&mut self, now: u64) {
        self.last = now;
    }

    /// Follows a later batch of a portal.
    pub fn add_rows(&mut self, id: Id, batch: &Call<'_>) {
        self.last = self.last.max(batch.finished);
        if let Some(watch) = &self.watch {
            lock(watch).add_rows(id, batch);
        }
    }

    #[inline]
    pub fn end(&mut self) {
        if !self.labels.is_empty() {
            self.labels.clear();
            self.early.clear();
            (self.current, self.watch) = (0, None);
        }
    }

    fn follow(&mut self, step: &mut Step<'_>) {
        self.advance(step, SILENCE);
        if self.current != step.label.hash ^ step.id.scope {
            self.enter(step, false);
        }
        if self.watch.is_some() || step.call.rows >= MIN_ROWS {
            self.look_for_loops(step, false);
        }
        if self.watch.is_none() && step.call.can_loop && step.call.error.is_none() {
            Repeats::count_in(&mut self.early, MAX_EARLY, step.id, step.call);
        }
    }

    #[inline]
    fn advance(&mut self, &Step { call, epoch, .. }: &Step<'_>, limit: u64) {
        if call.started().saturating_sub(self.last) >= limit || epoch != self.epoch {
            self.end();
            (self.epoch, self.last) = (epoch, 0);
        }
        self.last = self.last.max(call.finished);
    }

    /// Counts the request for a label or a scope that its last call did not have.
    #[inline(never)]
    fn enter(&mut self, Step { id, label, scope, counts, .. }: &mut Step<'_>, is_inferred: bool) {
        let excludes = |(known, _): &(Arc<Label>, _)| {
            let has_no_tags = known.tags.is_empty() || label.tags.is_empty();
            known.application != label.application || known.hash != label.hash && !has_no_tags
        };
        if is_inferred && self.labels.iter().any(excludes) {
            self.end();
        }
        self.current = label.hash ^ id.scope;
        let is_known =
            |known: &(Arc<Label>, Arc<Scope>)| known.0.hash == label.hash && known.1 == **scope;
        if self.labels.len() == MAX_LABELS || self.labels.iter().any(is_known) {
            return;
        }
        counts.inferred += u64::from(is_inferred);
        match self.labels.first() {
            None => counts.begun += 1,
            Some((first, _)) => {
                let dropped = first.keys().filter(|key| label.keys().all(|own| own != *key));
                let is_new = |key: &&str| {
                    self.labels.iter().all(|(known, _)| known.value_of(key) != label.value_of(key))
                };
                label.keys().chain(dropped).filter(is_new).for_each(|key| counts.join(key, 1));
                for (index, key) in Requests::SCOPE_KEYS.into_iter().enumerate() {
                    if self
                        .labels
                        .iter()
                        .all(|(_, known)| known.names()[index] != scope.names()[index])
                    {
                        counts.join(key, 1);
                    }
                }
            }
        }
        self.labels.push((Arc::clone(label), Arc::clone(scope)));
    }

    #[inline(never)]
    fn look_for_loops(&mut self, step: &mut Step<'_>, is_inferred: bool) {
        if let Some(watch) = &self.watch {
            if lock(watch).observe(step.id, step.call, step.label) {
                return;
            }
            self.watch = None;
        }
        if LoopWatch::is_parent(step.call) && step.new_watches.len() < MAX_NEW_WATCHES {
            let watch = LoopWatch::new(step.id, step.call, step.label, &self.early, is_inferred);
            let watch = self.watch.insert(Arc::new(Mutex::new(watch)));
            step.new_watches.push(Arc::clone(watch));
        }
    }
}
