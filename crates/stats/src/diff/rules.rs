//! Which differences are listed, and which are too large to be noise.

use std::collections::BTreeMap;

use pgtally_sql::Fingerprint;

use super::change::{ChangeKind, Figures, Gate};
use crate::aggregate::Aggregate;
use crate::findings::{Finding, FindingKind};
use crate::snapshot::{Latency, Snapshot};
use crate::units::{MILLISECOND, millis, spoken, spoken_count};

/// A median that grew by less is noise whatever the ratio.
const MIN_INCREASE: u64 = MILLISECOND / 4;
/// The most that waiting for a processor is taken to add to a statement's fastest calls.
const MAX_SCHEDULING_DELAY: u64 = MILLISECOND;
/// The ratio of medians at which a statement is listed, if the gate is not stricter.
const SLOWER: f64 = 2.0;
/// The most that is put down to the machine when the other statements slowed too.
const MAX_MACHINE_FACTOR: f64 = 3.0;
const MIN_NEW_ERRORS: u64 = 10;
/// The same for calls, and how many times `min_calls` a regression must add.
const MORE_CALLS: f64 = 2.0;
const MIN_ADDED: u64 = 5;

/// A kind, whether it is a regression, and its sentence.
pub(super) type Verdict = (ChangeKind, bool, String);

pub(super) type Profiles<'a> = BTreeMap<Fingerprint, Profile<'a>>;

/// All that one snapshot has about one fingerprint.
#[derive(Default)]
pub(super) struct Profile<'a> {
    pub text: &'a str,
    sums: Aggregate,
    /// Its repeats in N+1 loops.
    repeats: u64,
    /// The costliest of those.
    found_in: Option<&'a Finding>,
}

/// How the statements changed that both workloads ran often: sorted ratios of medians and of calls.
pub(super) struct Peers {
    medians: Vec<f64>,
    calls: Vec<f64>,
}

pub(super) fn profiles(snapshot: &Snapshot) -> Profiles<'_> {
    let mut profiles = Profiles::new();
    for (fingerprint, record) in snapshot.records() {
        let profile = profiles.entry(fingerprint).or_default();
        profile.text = &record.text;
        profile.sums.merge(&record.sums);
    }
    for found in snapshot.all_findings().iter().filter(|f| f.kind == FindingKind::NPlusOne) {
        let body = found.body.iter().map(|other| (other.fingerprint, other.count));
        for (fingerprint, count) in body.chain([(found.fingerprint, found.count)]) {
            profiles.entry(fingerprint).and_modify(|profile| {
                profile.repeats = profile.repeats.saturating_add(count);
                profile.found_in.get_or_insert(found);
            });
        }
    }
    profiles
}

pub(super) fn slower(
    old: &Profile<'_>,
    new: &Profile<'_>,
    peers: &Peers,
    gate: &Gate,
) -> Option<Verdict> {
    let (before, after) = (old.quantile(0.5), new.quantile(0.5));
    let growth = ratio(before, after);
    if old.calls().min(new.calls()) < gate.min_calls
        || growth < SLOWER.min(gate.slower)
        || after - before < MIN_INCREASE
    {
        return None;
    }
    let machine =
        median_without(&peers.medians, growth, 3).unwrap_or(1.0).clamp(1.0, MAX_MACHINE_FACTOR);
    let is_regression = growth >= gate.slower * machine
        && fast_calls_slowed(old, new, gate)
        && !new.only_waits_for_the_disk();
    let mut summary = format!(
        "Its median went from {} to {}, {growth:.1} times as long.",
        spoken(before),
        spoken(after)
    );
    if machine >= 1.5 {
        summary += &format!(" The other statements took at least {machine:.1} times as long.");
    }
    Some((ChangeKind::Slower, is_regression, summary))
}

pub(super) fn failing(old: Option<&Profile<'_>>, new: &Profile<'_>) -> Option<Verdict> {
    let (errors, commonest) = (new.sums.errors.total(), new.sums.errors.commonest()?);
    let (old_errors, old_calls) = old.map_or((0, 0), |old| (old.sums.errors.total(), old.calls()));
    let (share_before, share) = (ratio(old_calls, old_errors), ratio(new.calls(), errors));
    if share < (2.0 * share_before).min(share_before + 0.25) {
        return None;
    }
    // A few calls without an error say little, so the shares must differ by three standard errors.
    let pooled = (old_errors as f64 + errors as f64) / (old_calls as f64 + new.calls() as f64);
    let error = (pooled * (1.0 - pooled) * (ratio(old_calls, 1) + ratio(new.calls(), 1))).sqrt();
    let is_clear = share - share_before >= (3.0 * error).max(0.01);
    let is_regression =
        errors >= MIN_NEW_ERRORS && if old.is_some() { is_clear } else { share >= 0.5 };
    let past =
        old.map_or(String::new(), |_| format!(", against {old_errors} of {old_calls} before"));
    let calls = spoken_count(new.calls(), "call");
    let summary = format!(
        "{errors} of {calls} failed{past}, most often with SQLSTATE {}.",
        commonest.as_str()
    );
    Some((ChangeKind::Failing, is_regression, summary))
}

/// A longer run calls everything more often, so a statement is measured against the others.
pub(super) fn more_calls(
    old: &Profile<'_>,
    new: &Profile<'_>,
    peers: &Peers,
    gate: &Gate,
) -> Option<Verdict> {
    let (growth, added) =
        (ratio(old.calls(), new.calls()), new.calls().saturating_sub(old.calls()));
    let workload = match old.calls() >= gate.min_calls {
        true => median_without(&peers.calls, growth, 1),
        false => peers.calls.get(peers.calls.len() / 2).copied(),
    };
    let relative = growth / workload.unwrap_or(1.0).max(1.0);
    let beyond = |old: u64, new: u64| new as f64 - old as f64 * workload.unwrap_or(1.0).max(1.0);
    // Without a workload to go by, more repeats of a known loop may be only a longer run.
    let is_new_loop = (old.repeats == 0 || workload.is_some())
        && beyond(old.repeats, new.repeats).min(beyond(old.calls(), new.calls()))
            >= gate.min_calls as f64;
    if !is_new_loop && (added < gate.min_calls || relative < MORE_CALLS.min(gate.more_calls)) {
        return None;
    }
    let is_flood = workload.is_some()
        && relative >= gate.more_calls
        && added >= gate.min_calls.saturating_mul(MIN_ADDED);
    let summary = format!(
        "Its calls went from {} to {}, {growth:.1} times as many.{}",
        old.calls(),
        new.calls(),
        if is_new_loop { new.in_a_loop() } else { String::new() },
    );
    Some((ChangeKind::MoreCalls, is_new_loop || is_flood, summary))
}

pub(super) fn appeared(new: &Profile<'_>, gate: &Gate) -> Verdict {
    let is_loop = new.repeats >= gate.min_calls;
    let summary = format!(
        "It is new, with {}.{}",
        new.usage(),
        if is_loop { new.in_a_loop() } else { String::new() }
    );
    (ChangeKind::New, is_loop, summary)
}

pub(super) fn changed(old: &Profile<'_>, new: &Profile<'_>) -> Verdict {
    let summary =
        format!("It has other columns, with {} against {} before.", new.usage(), old.usage());
    (ChangeKind::Changed, false, summary)
}

/// A sentence, if the calls of the whole workload are more than the gate allows.
pub(super) fn over_budget(before: u64, after: u64, gate: &Gate) -> Option<String> {
    if let Some(most) = gate.max_calls.filter(|&most| after > most) {
        return Some(format!(
            "There are {} in all, and the budget is {most}.",
            spoken_count(after, "call")
        ));
    }
    let growth = after.saturating_sub(before) as f64 / before.max(1) as f64;
    let most = gate.max_call_growth.filter(|&most| growth > most)?;
    Some(format!(
        "All calls went from {before} to {after}, {:.1}% more, and the budget is {:.1}%.",
        100.0 * growth,
        100.0 * most
    ))
}

pub(super) fn vanished(old: &Profile<'_>) -> Verdict {
    (ChangeKind::Gone, false, format!("It is gone, after {}.", old.usage()))
}

/// A busy machine scatters calls upwards, and leaves some fast. A worse plan leaves none.
fn fast_calls_slowed(old: &Profile<'_>, new: &Profile<'_>, gate: &Gate) -> bool {
    let (fast_before, fast) = (old.quantile(0.1), new.quantile(0.1));
    let scatter = (new.quantile(0.5) - fast).clamp(MIN_INCREASE, MAX_SCHEDULING_DELAY);
    ratio(fast_before, fast) >= SLOWER.min(gate.slower)
        && fast > old.quantile(0.5)
        && fast - fast_before >= scatter
}

impl Profile<'_> {
    pub fn figures(&self) -> Figures {
        let counters = &self.sums.counters;
        Figures {
            calls: counters.calls,
            errors: self.sums.errors.total(),
            rows: counters.rows,
            total_ms: millis(counters.nanos),
            mean_ms: millis(counters.mean_nanos()),
            p50_ms: millis(self.quantile(0.5)),
            p95_ms: millis(self.quantile(0.95)),
        }
    }

    pub fn calls(&self) -> u64 {
        self.sums.counters.calls
    }

    fn quantile(&self, share: f64) -> u64 {
        Latency::new(&self.sums).quantile(share)
    }

    fn in_a_loop(&self) -> String {
        let route = self.found_in.and_then(|found| found.route.as_ref());
        let route = route.map(|route| format!(", in {route}")).unwrap_or_default();
        format!(" It runs once per row of another statement{route}.")
    }

    fn usage(&self) -> String {
        format!("{} in {}", spoken_count(self.calls(), "call"), spoken(self.sums.counters.nanos))
    }

    /// A commit takes as long as the disk likes, and on a shared machine that varies tenfold.
    fn only_waits_for_the_disk(&self) -> bool {
        let verb = self.text.split(' ').next().unwrap_or_default();
        ["COMMIT", "END"].iter().any(|commit| verb.eq_ignore_ascii_case(commit))
    }
}

impl Peers {
    pub fn new(before: &Profiles<'_>, after: &Profiles<'_>, gate: &Gate) -> Self {
        let pairs =
            before.iter().filter_map(|(fingerprint, old)| Some((old, after.get(fingerprint)?)));
        let (mut medians, mut calls): (Vec<_>, Vec<_>) = pairs
            .filter(|(old, new)| old.calls().min(new.calls()) >= gate.min_calls)
            .map(|(old, new)| {
                (ratio(old.quantile(0.5), new.quantile(0.5)), ratio(old.calls(), new.calls()))
            })
            .unzip();
        medians.sort_by(f64::total_cmp);
        calls.sort_by(f64::total_cmp);
        Self { medians, calls }
    }
}

/// The lower median of `sorted` with `own` left out, if at least `fewest` others remain.
fn median_without(sorted: &[f64], own: f64, fewest: usize) -> Option<f64> {
    let others = sorted.len().checked_sub(1).filter(|&others| others >= fewest)?;
    let middle = (others - 1) / 2;
    Some(if sorted[middle] < own { sorted[middle] } else { sorted[middle + 1] })
}

fn ratio(before: u64, after: u64) -> f64 {
    after as f64 / before.max(1) as f64
}
