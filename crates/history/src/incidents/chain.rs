//! Which connections of one server are stuck, and behind which.
//!
//! No lock is seen. A connection is taken to wait for another that asked earlier, and in the same
//! database, for a lock that conflicts with one that it needs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use pgtally_observe::{Holds, Step, Work};
use pgtally_sql::Fingerprint;
use pgtally_stats::units::{MILLISECOND, SECOND};

use super::locks::{Conflict, Lock, Table, locks_of};

/// "Several" connections.
pub(super) const MIN_WAITING: usize = 3;
/// A call is far past its usual time from this age on, if that is this many times the usual.
const MIN_AGE: u64 = 2 * SECOND;
const TIMES_USUAL: u64 = 10;
/// Behind a blocker that is `MIN_AGE` old, so that calls that time out early still count.
const MIN_BLOCKED_AGE: u64 = 300 * MILLISECOND;
/// Two requests this close may have reached the server in either order.
const REORDERING: u64 = 20 * MILLISECOND;
/// The search compares each waiting connection with each of this many, the oldest.
const MAX_CANDIDATES: usize = 200;
/// Besides the likeliest. More would leave a record no room for what queued behind them.
const MAX_FURTHER_HOLDERS: usize = 9;

/// Positions in the list of connections.
#[derive(Debug, Default)]
pub(super) struct Chain {
    /// The stuck ones.
    pub waiting: Vec<usize>,
    /// The likeliest root first, each with the one that it waits for itself.
    pub blockers: Vec<(usize, Option<usize>)>,
}

/// The time that a statement's fastest tenth stays under, and its median. None if it is new.
pub(super) type Usual<'a> = &'a dyn Fn(&Work, Fingerprint) -> Option<[u64; 2]>;

struct Search<'a> {
    work: &'a [&'a Work],
    /// The positions of those that might be stuck, in order.
    slow: &'a [usize],
    locks: HashMap<Fingerprint, Vec<Lock>>,
    slow_by_request: HashMap<Vec<Fingerprint>, usize>,
    slow_by_table: BTreeMap<Option<Table>, usize>,
}

/// Why one connection may be waiting for another.
#[derive(Clone, Copy)]
struct Edge {
    blocker: usize,
    conflict: Conflict,
    /// When the blocker asked for its lock.
    since: u64,
}

pub(super) fn find(work: &[&Work], usual: Usual<'_>) -> Chain {
    let age = |index: usize| work[index].seen.saturating_sub(work[index].since);
    let slow: Vec<_> = (0..work.len())
        .filter(|&i| work[i].running().is_some() && age(i) >= MIN_BLOCKED_AGE)
        .collect();
    if slow.len() < MIN_WAITING {
        return Chain::default();
    }
    let mut candidates: Vec<_> = (0..work.len()).collect();
    candidates.sort_by_key(|&index| {
        work[index].steps().map(|step| step.started).min().unwrap_or(u64::MAX)
    });
    candidates.truncate(MAX_CANDIDATES);
    let search = Search::new(work, &slow, &candidates);

    let mut edges: HashMap<usize, Vec<Edge>> = HashMap::new();
    for &waiter in &slow {
        let found: Vec<_> =
            candidates.iter().filter_map(|&blocker| search.edge(waiter, blocker)).collect();
        edges.extend((!found.is_empty()).then_some((waiter, found)));
    }
    // The surest conflict wins. Among equals one that is not waiting itself does, and then the first.
    let rank =
        |edge: &Edge| (edge.conflict, !edges.contains_key(&edge.blocker), Reverse(edge.since));
    let best: HashMap<usize, Edge> = edges
        .iter()
        .filter_map(|(&waiter, all)| Some((waiter, *all.iter().max_by_key(|edge| rank(edge))?)))
        .collect();
    // From a waiter to its root. A deadlock has none, and ends where it would repeat.
    let path = |waiter: usize| {
        let mut path = vec![waiter];
        while let Some(next) =
            best.get(&path[path.len() - 1]).filter(|next| !path.contains(&next.blocker))
        {
            path.push(next.blocker);
        }
        path
    };

    let is_stuck = |&index: &usize| {
        let usual = work[index].running().and_then(|step| usual(work[index], step.whole().0));
        let is_far_past = |usual: u64| age(index) >= MIN_AGE.max(usual.saturating_mul(TIMES_USUAL));
        let Some(edge) = best.get(&index) else {
            return usual.map_or_else(
                || is_far_past(0) && search.is_crowded(index),
                |[_, median]| is_far_past(median),
            );
        };
        let (root, fast) = (path(index).pop().unwrap_or(index), usual.map_or(0, |[fast, _]| fast));
        let is_old = age(root).max(age(edge.blocker)) >= MIN_AGE;
        let is_blocked = match edge.conflict {
            Conflict::Certain => is_old || work[index].seen.saturating_sub(edge.since) >= MIN_AGE,
            _ => {
                let is_idle = work[edge.blocker].running().is_none();
                is_idle && is_old && age(index) >= fast.saturating_mul(2).min(MIN_AGE)
            }
        };
        is_blocked || is_far_past(fast)
    };
    let mut waiting: Vec<_> = slow.iter().copied().filter(is_stuck).collect();

    // Each blocker, with its distance from the root and the number that wait behind it.
    let mut weights = HashMap::<usize, (usize, usize)>::new();
    for path in waiting.iter().map(|&waiter| path(waiter)) {
        for (depth, &blocker) in path[1..].iter().rev().enumerate() {
            weights.entry(blocker).or_insert((depth, 0)).1 += 1;
        }
        // Every holder of a conflicting lock must finish, not only the first.
        if let [.., last_waiter, _] = path[..] {
            let is_equal = |edge: &&Edge| {
                edge.conflict == best[&last_waiter].conflict && !edges.contains_key(&edge.blocker)
            };
            for edge in edges[&last_waiter].iter().filter(is_equal) {
                weights.entry(edge.blocker).or_default();
            }
        }
    }
    waiting.retain(|index| best.contains_key(index) || !weights.contains_key(index));
    let mut blockers: Vec<_> = weights.into_iter().collect();
    blockers.sort_by_key(|&(index, (depth, behind))| {
        (depth, Reverse(behind), work[index].transaction_since, index)
    });
    let mut further = 0..MAX_FURTHER_HOLDERS;
    blockers.retain(|(_, (_, behind))| *behind > 0 || further.next().is_some());
    let blockers =
        blockers.into_iter().map(|(index, _)| (index, best.get(&index).map(|edge| edge.blocker)));
    Chain { waiting, blockers: blockers.collect() }
}

impl<'a> Search<'a> {
    fn new(work: &'a [&'a Work], slow: &'a [usize], candidates: &[usize]) -> Self {
        let mut locks = HashMap::new();
        let steps = slow.iter().chain(candidates).flat_map(|&index| work[index].steps());
        for (fingerprint, text) in steps.map(Step::whole) {
            locks.entry(fingerprint).or_insert_with(|| locks_of(text));
        }
        let (mut slow_by_request, mut slow_by_table) = (HashMap::new(), BTreeMap::new());
        for &index in slow {
            *slow_by_request.entry(request(work[index])).or_default() += 1;
            let wanted = work[index].waiting.iter().flat_map(|step| &locks[&step.whole().0]);
            for table in BTreeSet::from_iter(wanted.map(|lock| &lock.table)) {
                *slow_by_table.entry(table.clone()).or_default() += 1;
            }
        }
        Self { work, slow, locks, slow_by_request, slow_by_table }
    }

    fn locks(&self, step: &Step) -> &[Lock] {
        &self.locks[&step.whole().0]
    }

    /// The surest conflict between `step` and any of `others`.
    fn conflict(&self, step: &Step, others: impl Iterator<Item = &'a Step>) -> Option<Conflict> {
        let others = others.flat_map(|other| self.locks(other));
        others.flat_map(|other| self.locks(step).iter().filter_map(|one| one.conflict(other))).max()
    }

    fn edge(&self, waiter: usize, blocker: usize) -> Option<Edge> {
        let (ours, theirs) = (self.work[waiter], self.work[blocker]);
        if waiter == blocker || ours.database != theirs.database {
            return None;
        }
        let is_slow = self.slow.binary_search(&blocker).is_ok();
        let conflict = |step| self.conflict(step, ours.waiting.iter());
        let held = theirs.finished.iter().filter(|step| step.started <= ours.since + REORDERING);
        let still_held = |step: &'a Step| match (step.holds, conflict(step)?) {
            (Holds::Nothing, _) => None,
            // A `WITH` can change rows and return none.
            (Holds::Tables, Conflict::Possible) => Some(Conflict::Unlikely),
            (_, conflict) => Some(conflict),
        };
        let held = held.filter_map(|step| Some((still_held(step)?, Reverse(step.started))));
        // A slow server also has many inserts under way, so only an idle transaction's count.
        let held = held.filter(|&(conflict, _)| conflict > Conflict::Unlikely || !is_slow);

        // And it has many calls of one statement, of which the first is to blame for nothing.
        let is_one_of_many = || {
            let sent = request(theirs);
            sent == request(ours) || self.slow_by_request.get(&sent) > Some(&usize::from(is_slow))
        };
        // The server lets a transaction go ahead of a request that waits for it.
        let asked = theirs.waiting.iter().filter(|step| {
            let held_first = ours.finished.iter().filter(|held| held.started <= theirs.since);
            (theirs.since, blocker) < (ours.since, waiter)
                && self.conflict(step, held_first) < conflict(step)
        });
        let asked = asked.filter_map(|step| Some((conflict(step)?, Reverse(theirs.since))));
        let asked = asked.filter(|&(conflict, _)| {
            conflict == Conflict::Certain || conflict == Conflict::Possible && !is_one_of_many()
        });

        let (conflict, Reverse(since)) = held.chain(asked).max()?;
        Some(Edge { blocker, conflict, since })
    }

    /// Whether several slow calls name one of this call's tables. For a statement without a past,
    /// that is the only sign of a lock that is held out of sight.
    fn is_crowded(&self, index: usize) -> bool {
        let mut wanted = self.work[index].waiting.iter().flat_map(|step| self.locks(step));
        wanted.any(|lock| self.slow_by_table[&lock.table] >= MIN_WAITING)
    }
}

/// The statements that a connection has sent together.
fn request(work: &Work) -> Vec<Fingerprint> {
    work.waiting.iter().map(|step| step.whole().0).collect()
}
