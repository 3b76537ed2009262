//! What changed between two workloads, and whether it is for the worse.

mod change;
mod pairing;
pub(crate) mod released;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

use pgtally_sql::Fingerprint;

pub use self::change::{Change, ChangeKind, Comparison, Figures, Gate};
use self::rules::{
    Peers, Profile, Profiles, appeared, changed, failing, more_calls, over_budget, profiles,
    slower, vanished,
};
use crate::snapshot::Snapshot;

/// Compares by statement alone, so the two may come from different databases and proxies.
pub fn compare(before: &Snapshot, after: &Snapshot, gate: &Gate) -> Comparison {
    if let Some([before, after]) = Snapshot::of_one_version(before, after) {
        return compare(&before, &after, gate);
    }
    let totals = [before, after].map(|snapshot| snapshot.totals().calls);
    let causes =
        BTreeSet::from_iter([before, after].into_iter().flat_map(Snapshot::partial_causes));
    let partial_causes: Vec<_> = causes.into_iter().map(String::from).collect();
    let (mut before, after) = (profiles(before), profiles(after));
    let replaced = pairing::pairs(&before, &after);
    for (new, old) in &replaced {
        let profile = before.remove(old);
        before.extend(profile.map(|profile| (*new, profile)));
    }
    let is_accepted = |id: &Fingerprint| {
        [Some(id), replaced.get(id)].into_iter().flatten().any(|id| gate.accepted.contains(id))
    };
    let accepted_calls = |side: &Profiles<'_>| -> u64 {
        side.iter()
            .filter(|(id, _)| is_accepted(id))
            .map(|(_, one)| one.calls())
            .fold(0, u64::saturating_add)
    };
    let over_budget = over_budget(
        totals[0].saturating_sub(accepted_calls(&before)),
        totals[1].saturating_sub(accepted_calls(&after)),
        gate,
    );

    let mut changes = changes(&before, &after, &replaced, gate);
    for change in changes.iter_mut().filter(|change| is_accepted(&change.fingerprint)) {
        change.accepted = std::mem::take(&mut change.regression);
    }
    let time = |c: &Change| c.after.as_ref().or(c.before.as_ref()).map_or(0.0, |f| f.total_ms);
    changes.sort_by(|a, b| {
        (!a.regression, a.kind).cmp(&(!b.regression, b.kind)).then(time(b).total_cmp(&time(a)))
    });
    let regressed = over_budget.is_some() || changes.iter().any(|change| change.regression);
    Comparison {
        regressed,
        over_budget,
        changes,
        partial: !partial_causes.is_empty(),
        partial_causes,
    }
}

fn changes(
    before: &Profiles<'_>,
    after: &Profiles<'_>,
    replaced: &BTreeMap<Fingerprint, Fingerprint>,
    gate: &Gate,
) -> Vec<Change> {
    let peers = Peers::new(before, after, gate);
    let mut changes = Vec::new();
    for &fingerprint in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (before.get(&fingerprint), after.get(&fingerprint));
        let previous_fingerprint = replaced.get(&fingerprint).copied();
        let verdicts = match (old, new) {
            (Some(old), Some(new)) => vec![
                slower(old, new, &peers, gate),
                failing(Some(old), new),
                more_calls(old, new, &peers, gate),
                previous_fingerprint.map(|_| changed(old, new)),
            ],
            (None, Some(new)) => vec![failing(None, new), Some(appeared(new, gate))],
            (old, None) => vec![old.map(vanished)],
        };
        changes.extend(verdicts.into_iter().flatten().map(|(kind, regression, summary)| Change {
            kind,
            regression,
            accepted: false,
            fingerprint,
            query: new.or(old).map_or("", |profile| profile.text).to_owned(),
            previous_fingerprint,
            previous_query: previous_fingerprint.and(old).map(|old| old.text.to_owned()),
            summary,
            before: old.map(Profile::figures),
            after: new.map(Profile::figures),
        }));
    }
    changes
}
