//! The evidence that statements run for each row of another, from all requests.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::aggregate::{Counters, Label, add};
use crate::scope::Id;
use crate::units::HOUR;

/// Of a parent, a statement that repeated after it, and a caller.
const MAX_PAIRS: usize = 4096;
const MAX_CALLERS: usize = 32;
/// Fewer repeats in all are not worth a finding.
const MIN_REPEATS: u64 = 8;
const LOOP_ONE_IN: u64 = 4;
const TELLING_ROWS: u64 = 20;
const TELLING_INFERRED_ROWS: u64 = 30;
const TELLING_LOOPS: u64 = 3;

/// By parent, by the statement that repeated, and by the hash of the label.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loops(BTreeMap<(Id, Id, u64), Loop>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Loop {
    /// How often the statement repeated after the parent, whatever the number of rows.
    attempts: u64,
    /// How often that was a loop over the rows. All below is of those times.
    pub loops: u64,
    /// How often the repeats matched the rows exactly.
    pub exact: u64,
    /// Whether it has begun right after the parent.
    pub is_adjacent: bool,
    /// Whether it has begun soon after it, with no other list that could as well be its parent.
    pub is_near: bool,
    /// Whether the number of rows has differed from loop to loop.
    has_varied: bool,
    pub repeats: u64,
    pub rows: u64,
    nanos: u64,
    /// The best-matching statement of the latest loop that it was part of.
    head: Option<Id>,
    /// With their repeats.
    pub callers: Vec<(Arc<Label>, u64)>,
    /// Whether none of its requests had an id.
    pub is_inferred: bool,
    pub first_seen: u64,
    pub last_seen: u64,
}

/// One loop in the code: a parent, and the statements of its body. The first stands for it.
pub(crate) struct Body {
    pub parent: Id,
    pub statements: Vec<(Id, Loop)>,
}

impl Loops {
    pub fn add(&mut self, key: (Id, Id, u64), seen: Loop) {
        self.0.entry(key).or_default().merge(seen);
        if self.0.len() > MAX_PAIRS {
            let mut pairs = Vec::from_iter(std::mem::take(&mut self.0));
            pairs.sort_by_key(|(_, known)| Reverse((known.repeats, known.last_seen)));
            self.0 = pairs.into_iter().take(MAX_PAIRS / 2).collect();
        }
    }

    pub fn merge(&mut self, other: Loops) {
        other.0.into_iter().for_each(|(key, seen)| self.add(key, seen));
    }

    pub fn expire(&mut self, now: u64) {
        self.0.retain(|_, known| now.saturating_sub(known.last_seen) <= HOUR);
    }

    /// Most of a caller's attempts must have matched the rows. A fixed number of repeats after a range that is
    /// now and then about as short is a coincidence.
    pub fn bodies(self) -> Vec<Body> {
        let mut convincing = BTreeMap::<_, Loop>::new();
        for ((parent, id, _), found) in self.0 {
            if found.loops > found.attempts / 2 {
                convincing.entry((parent, id)).or_default().merge(found);
            }
        }
        let mut bodies = Vec::<Body>::new();
        for ((parent, id), found) in convincing {
            let mut statements = vec![(id, found)];
            let first = bodies.partition_point(|body| body.parent < parent);
            let (id, head) = (Some(id), statements[0].1.head);
            let is_linked = |body: &mut Body| {
                body.statements.iter().any(|(other, its)| {
                    [Some(*other), its.head].iter().any(|end| *end == id || *end == head)
                })
            };
            statements.extend(bodies.extract_if(first.., is_linked).flat_map(|b| b.statements));
            bodies.push(Body { parent, statements });
        }
        for Body { statements, .. } in &mut bodies {
            statements.sort_by_key(|(id, found)| {
                (found.head != Some(*id), Reverse(found.repeats), found.first_seen)
            });
        }
        bodies.retain(|body| {
            let (id, first) = &body.statements[0];
            first.head == Some(*id) && first.repeats >= MIN_REPEATS && first.points_at_its_parent()
        });
        bodies
    }
}

impl Body {
    /// A statement that most requests run, such as the one for the user's permissions, will have
    /// as many rows as some short loop has repeats. So either a good part of the parent's calls
    /// or rows has led to the loop, or the match is exact and beyond chance.
    pub fn is_likely(&self, parent: &Counters) -> bool {
        let found = self.first();
        // The parent's counters are of the last hour at most.
        let part = HOUR as f64 / found.last_seen.saturating_sub(found.first_seen).max(HOUR) as f64;
        let is_much = |own: u64, all: u64| own as f64 * part >= (all / LOOP_ONE_IN) as f64;
        let is_beyond_chance = found.is_adjacent
            || found.has_varied
            || found.rows >= found.loops.saturating_mul(TELLING_ROWS);
        is_much(found.loops, parent.calls)
            || is_much(found.rows, parent.rows)
            || found.exact > found.loops / 2 && is_beyond_chance
    }

    pub fn first(&self) -> &Loop {
        &self.statements[0].1
    }
}

impl Loop {
    pub fn attempt(now: u64) -> Self {
        Self { attempts: 1, last_seen: now, ..Self::default() }
    }

    pub fn add_loop(&mut self, head: Id, repeats: u64, rows: u64, nanos: u64) {
        (self.loops, self.head) = (1, Some(head));
        (self.repeats, self.rows, self.nanos) = (repeats, rows, nanos);
    }

    pub fn set_caller(&mut self, label: &Arc<Label>, is_inferred: bool, started: u64) {
        self.callers = vec![(Arc::clone(label), self.repeats)];
        (self.is_inferred, self.first_seen) = (is_inferred, started);
    }

    /// All the repeats' time but that of one call in each loop.
    pub fn avoidable_nanos(&self) -> u64 {
        (self.nanos as f64 * (1.0 - self.loops as f64 / self.repeats.max(1) as f64)) as u64
    }

    /// Among the many lists of a long request, one will match by chance. So a loop that is far
    /// from its parent needs two more signs. An inferred request may be several, with more lists.
    fn points_at_its_parent(&self) -> bool {
        let telling_rows = if self.is_inferred { TELLING_INFERRED_ROWS } else { TELLING_ROWS };
        let signs = [
            self.exact > self.loops / 2,
            self.has_varied,
            self.loops >= TELLING_LOOPS,
            self.rows >= self.loops.saturating_mul(telling_rows),
        ];
        self.is_near || signs.into_iter().filter(|&sign| sign).count() >= 2
    }

    fn merge(&mut self, other: Loop) {
        add(&mut self.attempts, other.attempts);
        if other.loops == 0 {
            if self.loops == 0 {
                self.last_seen = self.last_seen.max(other.last_seen);
            }
            return;
        }
        if self.loops == 0 {
            return *self = Loop { attempts: self.attempts, ..other };
        }
        self.is_adjacent |= other.is_adjacent;
        self.is_near |= other.is_near;
        self.has_varied |= other.has_varied || self.rows / self.loops != other.rows / other.loops;
        add(&mut self.loops, other.loops);
        add(&mut self.exact, other.exact);
        add(&mut self.repeats, other.repeats);
        add(&mut self.rows, other.rows);
        add(&mut self.nanos, other.nanos);
        self.head = other.head;
        self.is_inferred &= other.is_inferred;
        self.first_seen = self.first_seen.min(other.first_seen);
        self.last_seen = self.last_seen.max(other.last_seen);
        for (label, repeats) in other.callers {
            match self.callers.iter().position(|(known, _)| known.hash == label.hash) {
                Some(known) => add(&mut self.callers[known].1, repeats),
                None if self.callers.len() < MAX_CALLERS => self.callers.push((label, repeats)),
                None => {}
            }
        }
    }
}
