//! When incidents open and end.

use std::collections::{BTreeMap, HashMap};

use pgtally_observe::Work;
use pgtally_stats::Registry;
use pgtally_stats::units::{MINUTE, SECOND, counted, rfc3339};
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::chain::{self, Chain, MIN_WAITING};
use super::pile_up::PileUp;
use super::{Incident, IncidentKind};

/// An incident has ended when there has been no sign of it for this long.
const PILE_UP_QUIET: u64 = 3 * SECOND;
const UNREACHABLE_QUIET: u64 = 8 * SECOND;
/// Logins that fail again this soon, with none that succeeded in between, are the same outage.
const SAME_OUTAGE: u64 = 2 * MINUTE;
/// So many stay in memory, for when the file fails and for texts that are proven late.
const MAX_RECENT: usize = 32;

/// An upstream's logins since the start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Logins {
    pub upstream: String,
    pub unreachable: u64,
    /// Those that the server answered, in any way.
    pub reached: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Watch {
    /// Oldest first.
    recent: Vec<Tracked>,
    logins: HashMap<String, Logins>,
    /// How many have opened on each upstream, by kind.
    opened: HashMap<String, HashMap<IncidentKind, u64>>,
}

#[derive(Serialize, Deserialize)]
struct Tracked {
    upstream: String,
    started: u64,
    last_seen: u64,
    has_ended: bool,
    facts: Facts,
}

#[derive(Serialize, Deserialize)]
enum Facts {
    PileUp(PileUp),
    Unreachable { failed: u64, has_recovered: bool },
}

impl Watch {
    pub fn update(&mut self, registry: &Registry, work: &[Work], logins: &[Logins], now: u64) {
        let was_open: Vec<_> = self.recent.iter().map(|tracked| !tracked.has_ended).collect();
        let mut by_upstream = BTreeMap::<&str, Vec<&Work>>::new();
        work.iter()
            .for_each(|work| by_upstream.entry(&work.scope.upstream).or_default().push(work));
        let usual = |work: &Work, fingerprint| Some(registry.usual(work.scope.id(fingerprint))?.1);
        for (upstream, work) in by_upstream {
            let chain = chain::find(&work, &usual);
            if chain.waiting.len() >= MIN_WAITING {
                self.see_pile_up(upstream, &work, &chain, now);
            }
        }
        logins.iter().for_each(|logins| self.see_logins(logins, now));

        for (index, tracked) in self.recent.iter_mut().enumerate() {
            let quiet = now.abs_diff(tracked.last_seen);
            tracked.has_ended |= match &mut tracked.facts {
                Facts::PileUp(pile_up) => {
                    pile_up.complete_texts(registry);
                    quiet >= PILE_UP_QUIET
                }
                Facts::Unreachable { has_recovered, .. } => {
                    *has_recovered || quiet >= UNREACHABLE_QUIET
                }
            };
            if was_open.get(index).copied().unwrap_or(false) == tracked.has_ended {
                tracked.log();
            }
        }
        if self.recent.len() > MAX_RECENT {
            self.recent
                .iter()
                .position(|tracked| tracked.has_ended)
                .map(|oldest| self.recent.remove(oldest));
        }
    }

    /// Each with when it started and was last seen.
    pub fn incidents(&self) -> Vec<(Incident, [u64; 2])> {
        self.recent
            .iter()
            .map(|tracked| (tracked.incident(), [tracked.started, tracked.last_seen]))
            .collect()
    }

    pub fn opened(&self, upstream: &str, kind: IncidentKind) -> u64 {
        self.opened.get(upstream).and_then(|counts| counts.get(&kind)).copied().unwrap_or(0)
    }

    fn see_pile_up(&mut self, upstream: &str, work: &[&Work], chain: &Chain, now: u64) {
        let latest = self.latest(upstream, IncidentKind::PileUp);
        let index = latest.filter(|&index| !self.recent[index].has_ended).unwrap_or_else(|| {
            let first_wait =
                chain.waiting.iter().map(|&index| work[index].since).min().unwrap_or(now);
            let started = first_wait.max(latest.map_or(0, |index| self.recent[index].last_seen));
            self.open(upstream, started.min(now), Facts::PileUp(PileUp::default()))
        });
        let tracked = &mut self.recent[index];
        tracked.last_seen = now;
        if let Facts::PileUp(pile_up) = &mut tracked.facts {
            pile_up.add(work, chain);
        }
    }

    fn see_logins(&mut self, logins: &Logins, now: u64) {
        let before =
            self.logins.insert(logins.upstream.clone(), logins.clone()).unwrap_or_default();
        let more_failed = logins.unreachable.saturating_sub(before.unreachable);
        let latest = self.latest(&logins.upstream, IncidentKind::Unreachable).filter(|&index| {
            let Tracked { facts, last_seen, .. } = &self.recent[index];
            matches!(facts, Facts::Unreachable { has_recovered: false, .. })
                && now.abs_diff(*last_seen) < SAME_OUTAGE
        });
        let new = Facts::Unreachable { failed: 0, has_recovered: false };
        let Some(index) =
            latest.or_else(|| (more_failed > 0).then(|| self.open(&logins.upstream, now, new)))
        else {
            return;
        };
        let tracked = &mut self.recent[index];
        let Facts::Unreachable { failed, has_recovered } = &mut tracked.facts else { return };
        *failed += more_failed;
        *has_recovered = more_failed == 0 && logins.reached > before.reached;
        if more_failed > 0 || *has_recovered && !tracked.has_ended {
            (tracked.last_seen, tracked.has_ended) = (now, false);
        }
    }

    fn latest(&self, upstream: &str, kind: IncidentKind) -> Option<usize> {
        self.recent
            .iter()
            .rposition(|tracked| tracked.upstream == upstream && tracked.kind() == kind)
    }

    fn open(&mut self, upstream: &str, started: u64, facts: Facts) -> usize {
        let upstream = upstream.to_owned();
        let counts = self.opened.entry(upstream.clone()).or_default();
        let tracked = Tracked { upstream, started, last_seen: started, has_ended: false, facts };
        *counts.entry(tracked.kind()).or_default() += 1;
        self.recent.push(tracked);
        self.recent.len() - 1
    }
}

impl Tracked {
    fn kind(&self) -> IncidentKind {
        match self.facts {
            Facts::PileUp(_) => IncidentKind::PileUp,
            Facts::Unreachable { .. } => IncidentKind::Unreachable,
        }
    }

    fn incident(&self) -> Incident {
        let mut incident = Incident {
            kind: self.kind(),
            upstream: self.upstream.clone(),
            started: rfc3339(self.started),
            ended: self.has_ended.then(|| rfc3339(self.last_seen)),
            summary: String::new(),
            waiting: None,
            blockers: Vec::new(),
            victims: Vec::new(),
            failed_logins: None,
            recovered: None,
        };
        match self.facts {
            Facts::PileUp(ref pile_up) => pile_up.describe(&mut incident),
            Facts::Unreachable { failed, has_recovered } => {
                (incident.failed_logins, incident.recovered) = (Some(failed), Some(has_recovered));
                incident.summary = format!(
                    "{} could not reach the server. The log has the cause.",
                    counted(failed, "login")
                );
            }
        }
        incident
    }

    fn log(&self) {
        let Incident { kind, upstream, started, summary, .. } = self.incident();
        match self.has_ended {
            false => warn!(kind = kind.name(), upstream, started, summary, "an incident has begun"),
            true => info!(kind = kind.name(), upstream, started, summary, "an incident has ended"),
        }
    }
}
