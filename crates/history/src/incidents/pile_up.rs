//! The record of one pile-up, which grows while it lasts.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pgtally_observe::{Step, Work};
use pgtally_sql::Fingerprint;
use pgtally_stats::Registry;
use pgtally_stats::internal::{Id, shortened};
use pgtally_stats::units::{counted, millis, spoken};
use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::locks::locks_of;
use super::{Blocker, Incident, Victim};

const MAX_BLOCKERS: usize = 16;
const MAX_VICTIMS: usize = 20;
const MAX_QUOTE_BYTES: usize = 120;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct PileUp {
    /// The most connections that were stuck at one time, and the longest that one was.
    waiting: usize,
    longest: u64,
    /// In the order in which they were found, so that the one that began it stays first.
    blockers: Vec<Transaction>,
    /// Each with its database, and the most connections that were stuck in it.
    victims: Vec<(Text, Arc<str>, usize)>,
}

#[derive(Serialize, Deserialize)]
struct Transaction {
    /// Its client and its start.
    key: (String, Option<i32>, Option<u64>),
    blocker: Blocker,
    statements: Vec<Text>,
}

/// A statement as it may be shown. One that waits is cut until the server has parsed it.
#[derive(Serialize, Deserialize)]
struct Text {
    fingerprint: Fingerprint,
    shown: Arc<str>,
    whole: Id,
}

impl PileUp {
    pub fn add(&mut self, work: &[&Work], chain: &Chain) {
        for known in &mut self.blockers {
            known.blocker.gone = !work.iter().any(|work| known.is(work));
        }
        self.waiting = self.waiting.max(chain.waiting.len());
        for &(index, behind) in &chain.blockers {
            self.add_blocker(work[index], behind.and_then(|index| work[index].pid));
        }
        let mut counts = HashMap::<Id, usize>::new();
        for &index in &chain.waiting {
            let (work, is_blocker) = (work[index], chain.blockers.iter().any(|b| b.0 == index));
            self.longest = self.longest.max(work.seen.saturating_sub(work.since));
            let Some(text) =
                work.running().filter(|_| !is_blocker).map(|step| Text::new(work, step))
            else {
                continue;
            };
            let count = *counts.entry(text.whole).and_modify(|count| *count += 1).or_insert(1);
            match self.victims.iter_mut().find(|(known, ..)| known.whole == text.whole) {
                Some((.., peak)) => *peak = count.max(*peak),
                None => self.victims.push((text, (*work.scope.database).into(), count)),
            }
        }
        self.victims.sort_by_key(|(.., peak)| Reverse(*peak));
        self.victims.truncate(MAX_VICTIMS);
    }

    /// Replaces cut texts by those of their entries, which exist once the parse is proven.
    pub fn complete_texts(&mut self, registry: &Registry) {
        let statements = self.blockers.iter_mut().flat_map(|blocker| &mut blocker.statements);
        let texts = statements.chain(self.victims.iter_mut().map(|(text, ..)| text));
        for text in texts.filter(|text| text.fingerprint != text.whole.fingerprint) {
            if let Some((whole, _)) = registry.usual(text.whole) {
                (text.fingerprint, text.shown) = (text.whole.fingerprint, whole);
            }
        }
    }

    pub fn describe(&self, incident: &mut Incident) {
        let blockers = self.blockers.iter().map(|Transaction { blocker, statements, .. }| {
            Blocker { statements: distinct(statements), ..blocker.clone() }
        });
        let victims = self.victims.iter().map(|(text, database, peak)| Victim {
            database: database.to_string(),
            fingerprint: text.fingerprint,
            query: text.shown.to_string(),
            connections: *peak as u64,
        });
        (incident.blockers, incident.victims) = (blockers.collect(), victims.collect());
        // While it lasts, whoever blocks now comes first. Afterwards, whoever began it.
        if incident.ended.is_none() {
            put_the_gone_last(&mut incident.blockers);
        } else {
            incident.blockers.iter_mut().for_each(|blocker| blocker.gone = false);
        }
        incident.waiting = Some(self.waiting as u64);
        incident.summary = format!(
            "{} waited far past their usual time, up to {}. {}",
            counted(self.waiting as u64, "connection"),
            spoken(self.longest),
            blame(&incident.blockers),
        );
    }

    fn add_blocker(&mut self, work: &Work, blocked_by: Option<i32>) {
        let known = self.blockers.iter().position(|known| known.is(work));
        if known.is_none() && self.blockers.len() == MAX_BLOCKERS {
            // The one that began it stays.
            let gone = self.blockers.iter().rposition(|known| known.blocker.gone);
            let Some(gone @ 1..) = gone else { return };
            self.blockers.remove(gone);
        }
        let blocker = Blocker {
            pid: work.pid,
            application: work.application.clone(),
            client: work.client.clone(),
            database: work.database.clone(),
            user: work.user.clone(),
            state: work.state,
            transaction_ms: work
                .transaction_since
                .map(|since| millis(work.seen.saturating_sub(since))),
            blocked_by: blocked_by
                .or(known.and_then(|index| self.blockers[index].blocker.blocked_by)),
            gone: false,
            statements: Vec::new(),
            more_statements: work.has_more_steps,
        };
        let statements = work.steps().map(|step| Text::new(work, step)).collect();
        let key = (work.client.clone(), work.pid, work.transaction_since);
        let transaction = Transaction { key, blocker, statements };
        match known {
            Some(index) => self.blockers[index] = transaction,
            None => self.blockers.push(transaction),
        }
    }
}

impl Transaction {
    fn is(&self, work: &Work) -> bool {
        let (client, pid, since) = &self.key;
        (client, pid, since) == (&work.client, &work.pid, &work.transaction_since)
    }
}

impl Text {
    fn new(work: &Work, step: &Step) -> Text {
        Text {
            fingerprint: step.fingerprint,
            shown: Arc::clone(&step.text),
            whole: work.scope.id(step.whole().0),
        }
    }
}

/// One that has finished may be running again.
fn distinct(texts: &[Text]) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.iter().filter(|text| seen.insert(text.whole)).map(|text| text.shown.to_string()).collect()
}

fn put_the_gone_last(blockers: &mut [Blocker]) {
    let gone: Vec<_> = blockers.iter().filter(|one| one.gone).map(|one| one.pid).collect();
    for blocker in blockers.iter_mut().filter(|one| !one.gone && gone.contains(&one.blocked_by)) {
        blocker.blocked_by = None;
    }
    blockers.sort_by_key(|blocker| blocker.gone);
}

fn blame(blockers: &[Blocker]) -> String {
    let Some(root) = blockers.first().filter(|root| !root.gone) else {
        let none = blockers.first().map_or("No blocker was seen".into(), |earlier| {
            format!("The likely blocker, {}, has let go, and no other is seen", name(earlier))
        });
        return format!(
            "{none}: the server may be slow, or a lock held by a client that pgtally does not see."
        );
    };
    let mut sentence = format!("The likely blocker is {}, {}.", name(root), root.doing());
    if let Some(next) =
        blockers.iter().find(|next| next.blocked_by.is_some() && next.blocked_by == root.pid)
    {
        // A Query that waits may end with its `COMMIT`.
        let locking = next.statements.iter().rfind(|text| !locks_of(text).is_empty());
        let statement = locking.or(next.statements.last()).map_or("", String::as_str);
        sentence += &format!(
            " Behind it {} queued with `{}`.",
            name(next),
            shortened(statement, MAX_QUOTE_BYTES)
        );
    }
    if let Some(earlier) = blockers.iter().find(|earlier| earlier.gone) {
        sentence += &format!(" Before that it was {}, which has let go.", name(earlier));
    }
    sentence
}

fn name(blocker: &Blocker) -> String {
    let who = blocker.pid.map_or(blocker.client.clone(), |pid| format!("pid {pid}"));
    if blocker.application.is_empty() { who } else { format!("{who} ({})", blocker.application) }
}
