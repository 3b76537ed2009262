//! Series for each application and each value of a tag, over all statements.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::top_set::TopSet;
use crate::aggregate::{Dimension, ONE_CALL, OTHER_VALUES, Requests, Share, add};
use crate::delta::Delta;
use crate::units::{MILLISECOND, seconds};

/// The counters of one value. With `(other)`, those of a tag add up to all calls that have it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TagSeries {
    pub upstream: String,
    /// A key, or `application`.
    pub tag: String,
    pub value: String,
    pub calls: u64,
    pub errors: u64,
    pub seconds: f64,
    pub requests: u64,
}

#[derive(Default)]
pub(super) struct TagExporter {
    values: TopSet<u64, Tracked>,
    /// By upstream and key.
    others: BTreeMap<[Box<str>; 2], Tracked>,
    /// The last scrape's values, which outlast a series that leaves and comes back before the next.
    shown: HashMap<u64, Counts>,
}

/// An upstream, a [`Dimension::key`] and a value, and what their series has yet to show.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tracked([Box<str>; 3], Counts);

/// A series, its score, and what it showed last.
pub(super) type Handed = (Tracked, f64, Option<Counts>);

/// Calls, errors, nanoseconds and requests.
type Counts = [u64; 4];

impl TagExporter {
    pub fn configure(&mut self, capacity: usize) {
        self.values.configure(capacity, |_| false);
        self.move_removed_to_other();
    }

    pub fn count(&mut self, deltas: &[Delta], now: u64) {
        // In the order in which they came.
        let (mut sums, mut places) = (Vec::new(), HashMap::new());
        for Delta { scope, pending, .. } in deltas {
            for share in &pending.sums.callers.listed {
                for key in share.label.keys() {
                    let name = [&*scope.upstream, key, share.label.value_of(key)];
                    let place = *places.entry(hash(name)).or_insert(sums.len());
                    if place == sums.len() {
                        sums.push((name, Counts::default()));
                    }
                    add_counts(&mut sums[place].1, counts(share, key));
                }
            }
        }
        self.values.advance(now);
        let claims = sums.into_iter().map(|(name, counts @ [calls, _, nanos, _])| {
            (hash(name), nanos as f64 + calls as f64 * (MILLISECOND / 10) as f64, (name, counts))
        });
        for (id, cost, (name, counts)) in self.values.order_claims(claims) {
            let new = || Tracked(name.map(Box::from), Counts::default());
            // A client may send the very name, and no two series may have the same labels.
            let has_own_name = name[2] != OTHER_VALUES;
            match has_own_name.then(|| self.values.claim(id, cost, false, new)).flatten() {
                Some(tracked) => add_counts(&mut tracked.1, counts),
                None => self.add_to_other(name, counts),
            }
        }
        self.move_removed_to_other();
    }

    /// As for statements, a series that is new after the first scrape is shown once at zero.
    pub fn scrape(&mut self, is_first: bool) -> Vec<TagSeries> {
        let before = mem::take(&mut self.shown);
        let values = self.values.members.values_mut().map(|member| &mut member.value);
        let series = values.chain(self.others.values_mut()).map(|Tracked(name, pending)| {
            let name @ [upstream, key, value] = name.each_ref().map(|part| &**part);
            let known = before.get(&hash(name)).copied();
            let mut shown = known.unwrap_or_default();
            if known.is_some() || is_first {
                add_counts(&mut shown, mem::take(pending));
            }
            self.shown.insert(hash(name), shown);
            let tag =
                if key.is_empty() { Dimension::Application } else { Dimension::Tag(key.into()) };
            let [calls, errors, nanos, requests] = shown;
            let (upstream, tag, value) = (upstream.into(), tag.to_string(), value.into());
            TagSeries { upstream, tag, value, calls, errors, seconds: seconds(nanos), requests }
        });
        series.collect()
    }

    pub fn hand_over(&self) -> Vec<Handed> {
        let values = self.values.members.values().map(|member| (&member.value, member.score));
        let all = values.chain(self.others.values().map(|other| (other, 0.0)));
        all.map(|(one, score)| (one.clone(), score, self.shown.get(&one.id()).copied())).collect()
    }

    pub fn take_over(&mut self, handed: Vec<Handed>, now: u64) {
        self.values.advance(now);
        for (tracked, score, shown) in handed {
            self.shown.extend(shown.map(|shown| (tracked.id(), shown)));
            match tracked.name() {
                name @ [.., OTHER_VALUES] => self.add_to_other(name, tracked.1),
                _ => self.values.insert(tracked.id(), score, tracked),
            }
        }
    }

    fn add_to_other(&mut self, [upstream, key, _]: [&str; 3], counts: Counts) {
        let new = || Tracked([upstream, key, OTHER_VALUES].map(Box::from), Counts::default());
        add_counts(
            &mut self.others.entry([upstream.into(), key.into()]).or_insert_with(new).1,
            counts,
        );
    }

    fn move_removed_to_other(&mut self) {
        for tracked in mem::take(&mut self.values.removed) {
            self.add_to_other(tracked.name(), tracked.1);
        }
    }
}

impl Tracked {
    fn name(&self) -> [&str; 3] {
        self.0.each_ref().map(|part| &**part)
    }

    fn id(&self) -> u64 {
        hash(self.name())
    }
}

fn hash(name: [&str; 3]) -> u64 {
    name.iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed))
}

fn counts(share: &Share, key: &str) -> Counts {
    let detail = share.detail.as_deref();
    let errors = detail.map_or(0, |detail| detail.errors.total());
    let requests =
        detail.map_or(0, |detail| detail.requests.new_to([key, Requests::SCOPE_KEYS[0]]));
    [share.weight / ONE_CALL, errors, share.nanos, requests]
}

fn add_counts(sums: &mut Counts, counts: Counts) {
    sums.iter_mut().zip(counts).for_each(|(sum, count)| add(sum, count));
}
