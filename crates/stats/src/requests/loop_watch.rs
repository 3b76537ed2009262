//! Follows one request, looking for statements that repeat for each row of an earlier one.

use std::mem;
use std::sync::Arc;

use super::fit::Fit;
use super::repeats::Repeats;
use crate::aggregate::Label;
use crate::call::Call;
use crate::evidence::{Loop, Loops};
use crate::scope::Id;
use crate::units::SECOND;

/// A `SELECT` with at least this many rows is watched as a parent.
pub(super) const MIN_ROWS: u64 = 5;
/// This many repeats are an attempt, which counts against the parent unless they match its rows.
const MIN_REPEATS: u32 = 4;
const MAX_PARENTS: usize = 16;
const MAX_CHILDREN: usize = 64;
/// Where requests may run into each other, a parent is forgotten after this many statements
/// without a repeat.
const PATIENCE: u32 = 64;
/// A loop follows its parent directly if no more statements than this come before it, or
/// between two of its turns.
const NEXT: usize = 2;
/// A loop is near its parent if it is among this many statements that first follow it.
const NEAR: usize = 6;
/// In calls, from a list or its last preload that returned many rows.
const MAX_PRELOAD_DISTANCE: u32 = 3;
/// A watch is closed after this long without a call.
const MAX_SILENCE: u64 = 30 * SECOND;

#[derive(Debug)]
pub(crate) struct LoopWatch {
    /// The oldest first.
    parents: Vec<Parent>,
    /// What the parents that are no longer watched have shown.
    closed: Loops,
    /// How many calls it has seen, and when the last finished.
    position: u32,
    last: u64,
    is_inferred: bool,
    is_closed: bool,
}

#[derive(Debug)]
struct Parent {
    id: Id,
    /// The statement that a finding names for it, and its rows: itself, unless it is a preload.
    named: (Id, u64),
    position: u32,
    /// They grow if they are fetched in batches.
    rows: u64,
    finished: u64,
    /// An ORM does that whenever it first meets a table, in the middle of any request.
    reads_the_catalog: bool,
    /// The position of the parent or of the last repeat, and the label of that call.
    progressed: u32,
    label: Arc<Label>,
    /// In order of first use.
    children: Vec<Repeats>,
}

/// What one parent can claim of a statement's calls.
struct Claim {
    repeats: Repeats,
    fits: bool,
    /// Another parent explains them, or some of them.
    is_explained: bool,
}

impl LoopWatch {
    #[inline]
    pub(super) fn is_parent(call: &Call<'_>) -> bool {
        call.query.is_select && call.rows >= MIN_ROWS && call.error.is_none()
    }

    /// Begins with a parent. Those of `early` that ran after it are its children.
    pub(super) fn new(
        id: Id,
        call: &Call<'_>,
        label: &Arc<Label>,
        early: &[Repeats],
        is_inferred: bool,
    ) -> Self {
        let mut parent = Parent::new(id, call, label, 0);
        parent.children.extend(early.iter().filter(|early| early.started > call.finished));
        let (parents, closed) = (vec![parent], Loops::default());
        Self { parents, closed, position: 0, last: call.finished, is_inferred, is_closed: false }
    }

    /// False if it has been closed.
    pub(super) fn observe(&mut self, id: Id, call: &Call<'_>, label: &Arc<Label>) -> bool {
        if self.is_closed {
            return false;
        }
        self.position = self.position.wrapping_add(1);
        self.last = self.last.max(call.finished);
        // One list after another is common, and must cost little.
        if let [only] = &mut self.parents[..]
            && [only.id, only.named.0] == [id; 2]
            && only.children.is_empty()
            && Self::is_parent(call)
            && only.label.hash == label.hash
        {
            (only.rows, only.named.1, only.finished) = (call.rows, call.rows, call.finished);
            (only.position, only.progressed) = (self.position, self.position);
            return true;
        }
        for index in (0..self.parents.len()).rev() {
            let parent = &self.parents[index];
            let is_stale = self.position.wrapping_sub(parent.progressed) > PATIENCE;
            // The same text with a limit of one, as for `first()`, does not take the list's place.
            let is_replaced =
                parent.id == id && (call.rows != 1 || parent.children.iter().any(|c| c.count > 1));
            if is_replaced || is_stale && self.is_inferred && parent.label.tags.is_empty() {
                self.close_parent(index);
            }
        }
        if call.can_loop && call.error.is_none() {
            let position = self.position;
            self.parents.iter_mut().for_each(|parent| parent.follow(id, call, label, position));
        }
        if Self::is_parent(call) {
            let mut parent = Parent::new(id, call, label, self.position);
            if let Some(list) = self.list_preloaded_by(call) {
                parent.named = list.named;
            }
            if self.parents.len() == MAX_PARENTS {
                let promise = |parent: &Parent| (parent.has_loop(), parent.rows);
                let weakest = (0..MAX_PARENTS).min_by_key(|&index| promise(&self.parents[index]));
                self.close_parent(weakest.unwrap_or(0));
            }
            self.parents.push(parent);
        }
        true
    }

    pub(super) fn add_rows(&mut self, id: Id, batch: &Call<'_>) {
        self.last = self.last.max(batch.finished);
        for parent in self.parents.iter_mut().filter(|parent| parent.id == id) {
            parent.rows = parent.rows.saturating_add(batch.rows);
            parent.progressed = self.position;
        }
    }

    /// Hands over what is certain by now. False if there will be no more.
    pub fn collect(&mut self, into: &mut Loops, has_ended: bool, now: u64) -> bool {
        if has_ended || now.saturating_sub(self.last) > MAX_SILENCE {
            self.add_open(into);
            self.close();
        }
        into.merge(mem::take(&mut self.closed));
        !self.is_closed
    }

    /// When its last call finished.
    pub fn last(&self) -> u64 {
        self.last
    }

    /// Adds what it would show if the request ended now.
    pub fn add_open(&self, loops: &mut Loops) {
        (0..self.parents.len()).for_each(|index| self.judge(index, loops));
    }

    pub fn close(&mut self) {
        (self.parents, self.is_closed) = (Vec::new(), true);
    }

    /// An ORM follows a list with statements that fetch more about its rows by their keys. A loop
    /// over what those return is still one over the list, and that is the statement to mend.
    fn list_preloaded_by(&self, call: &Call<'_>) -> Option<&Parent> {
        let last = self.parents.last()?;
        let is_next = self.position.wrapping_sub(last.position) <= MAX_PRELOAD_DISTANCE;
        (is_next && call.rows <= last.named.1 && looks_up_keys(call.query.text)).then_some(last)
    }

    fn close_parent(&mut self, index: usize) {
        if self.parents[index].has_repeats() {
            let mut closed = mem::take(&mut self.closed);
            self.judge(index, &mut closed);
            self.closed = closed;
            for child in 0..self.parents[index].children.len() {
                self.give_up_claimed(index, self.parents[index].children[child]);
            }
        }
        self.parents.remove(index);
    }

    /// Earlier parents must not count the repeats that a closing one has explained.
    fn give_up_claimed(&mut self, index: usize, child: Repeats) {
        let claim = (child.count >= MIN_REPEATS).then(|| self.claim(index, child));
        let Some(Claim { repeats, fits: true, .. }) = claim else { return };
        let earlier = self.parents[..index].iter_mut().flat_map(|parent| &mut parent.children);
        for known in earlier.filter(|known| known.overlaps(&repeats)) {
            *known = known.without(&repeats);
        }
    }

    /// A loop is the statements that match the parent's rows, and those that repeat among them.
    fn judge(&self, index: usize, loops: &mut Loops) {
        let parent = &self.parents[index];
        let repeated = parent.children.iter().filter(|child| child.count >= MIN_REPEATS);
        let claims: Vec<_> = repeated.map(|&child| self.claim(index, child)).collect();
        let fitting = || claims.iter().filter(|claim| claim.fits).map(|claim| &claim.repeats);
        let is_exact = |repeats: &Repeats| parent.fit(repeats.count).is_some_and(Fit::is_exact);
        let head = fitting().min_by_key(|repeats| !is_exact(repeats)).map(|head| head.id);
        for Claim { repeats, fits, is_explained } in &claims {
            let is_within = || {
                let is_during =
                    |of: &Repeats| repeats.started < of.finished && of.started < repeats.finished;
                fitting().any(is_during)
            };
            let mut seen = Loop::attempt(repeats.finished);
            match head {
                _ if *is_explained && !fits => continue,
                Some(head) if *fits || is_within() => {
                    seen.add_loop(head, repeats.count.into(), parent.rows, repeats.nanos);
                    seen.is_adjacent = repeats.stride as usize <= claims.len() + NEXT
                        && parent.children.iter().take(NEXT).any(|c| c.id == repeats.id);
                    seen.exact = is_exact(repeats).into();
                    seen.is_near = parent.children.iter().take(NEAR).any(|c| c.id == repeats.id)
                        && (is_exact(repeats) || !self.has_list_between(index, repeats));
                    seen.set_caller(&parent.label, self.is_inferred, repeats.started);
                }
                _ => {}
            }
            loops.add((parent.named.0, repeats.id, parent.label.hash), seen);
        }
    }

    /// Whether another list, and not a preload, came between a parent and these repeats.
    fn has_list_between(&self, index: usize, repeats: &Repeats) -> bool {
        let named = self.parents[index].named.0;
        let mut later = self.parents[index + 1..].iter();
        later.any(|list| list.named.0 != named && list.finished <= repeats.started)
    }

    /// The nearest parent has the first claim, unless an earlier one fits better.
    fn claim(&self, index: usize, child: Repeats) -> Claim {
        let under = |parent: &Parent| parent.children.iter().find(|c| c.overlaps(&child)).copied();
        let mut taken = Repeats { count: 0, nanos: 0, ..child };
        let mut claim = Claim { repeats: child, fits: false, is_explained: false };
        for (position, parent) in self.parents.iter().enumerate().skip(index).rev() {
            let Some(all) = under(parent) else { continue };
            let fit = |parent: &Parent, all: Repeats| parent.fit(all.without(&taken).count);
            let own = fit(parent, all);
            let has_rival = self.parents[..position].iter().any(|rival| {
                let theirs = under(rival).filter(|theirs| theirs.finished == all.finished);
                let theirs = theirs.and_then(|theirs| fit(rival, theirs));
                theirs.is_some_and(|theirs| own.is_none_or(|own| theirs < own))
            });
            claim = Claim {
                repeats: all.without(&taken),
                fits: own.is_some() && !has_rival,
                is_explained: has_rival || taken.count > 0,
            };
            if claim.fits {
                taken = all;
            }
        }
        claim
    }
}

impl Parent {
    fn new(id: Id, call: &Call<'_>, label: &Arc<Label>, position: u32) -> Self {
        let (rows, finished, label) = (call.rows, call.finished, Arc::clone(label));
        let reads_the_catalog = call.query.text.contains(" pg_");
        Self {
            id,
            named: (id, rows),
            position,
            rows,
            finished,
            reads_the_catalog,
            progressed: position,
            label,
            children: Vec::new(),
        }
    }

    fn follow(&mut self, id: Id, call: &Call<'_>, label: &Arc<Label>, position: u32) {
        if call.finished < self.finished || id == self.id {
            return;
        }
        // After a whole loop, a call that is out of step comes from other code.
        if let Some(child) = self.children.iter().find(|child| child.id == id)
            && u64::from(child.count) >= self.rows
            && position.wrapping_sub(child.position) > child.stride.saturating_mul(2).max(2)
        {
            return;
        }
        let child = Repeats::count_in(&mut self.children, MAX_CHILDREN, id, call);
        if child.count > 1 {
            child.stride = child.stride.max(position.wrapping_sub(child.position));
            self.progressed = position;
            if self.label.hash != label.hash && !label.tags.is_empty() {
                self.label = Arc::clone(label);
            }
        }
        child.position = position;
    }

    fn has_repeats(&self) -> bool {
        self.children.iter().any(|child| child.count >= MIN_REPEATS)
    }

    /// Whether some statement has come far through its rows.
    fn has_loop(&self) -> bool {
        self.children.iter().any(|child| u64::from(child.count) > self.rows / 2)
    }

    fn fit(&self, repeats: u32) -> Option<Fit> {
        let fit = Fit::of(repeats.into(), self.rows).filter(|_| repeats >= MIN_REPEATS);
        fit.filter(|fit| fit.is_exact() || !self.reads_the_catalog)
    }
}

/// Whether a list of values comes first in its condition, or nearly so.
fn looks_up_keys(text: &str) -> bool {
    const FIRST_BYTES: usize = 160;
    let condition = text.split_once(" WHERE ").map_or("", |(_, condition)| condition);
    ["/*, ... */", "ANY($"]
        .iter()
        .any(|list| condition.find(list).is_some_and(|at| at < FIRST_BYTES))
}
