//! What a connection is running, and which locks it may hold.

use std::sync::Arc;

use pgtally_session::{Role, Statement};
use pgtally_sql::Fingerprint;
use pgtally_stats::internal::{Scope, Used};
use serde::{Deserialize, Serialize};

use crate::activity::State;

/// Of a transaction's distinct statements, the first so many are kept.
const MAX_STATEMENTS: usize = 100;
const MAX_SESSION_LOCKS: usize = 16;
/// Statements that take advisory locks are short, and searching all text would cost every call.
const MAX_ADVISORY_BYTES: usize = 256;

/// A connection that is busy, in a transaction, or holds an advisory lock. Times are the system's.
///
/// It may hold a value (see [`Step::whole`]), so it is never logged, stored or given to a reader.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Work {
    /// The names that its entries have.
    pub scope: Arc<Scope>,
    /// Its own names, which are not folded.
    pub database: String,
    pub user: String,
    pub pid: Option<i32>,
    pub application: String,
    pub client: String,
    pub state: State,
    /// When the state began or, if that is later, its last call finished.
    pub since: u64,
    pub seen: u64,
    pub transaction_since: Option<u64>,
    /// The statements whose locks it still holds, each once and in order.
    pub finished: Vec<Step>,
    pub has_more_steps: bool,
    /// Those that are sent and not completed. The server buffers completions, so some may have run.
    pub waiting: Vec<Step>,
    /// The position in `waiting` of the one that is likely running, and its tags.
    pub(crate) running: Option<usize>,
    pub tags: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// As it may be published.
    pub fingerprint: Fingerprint,
    pub text: Arc<str>,
    pub started: u64,
    pub(crate) uncut: Option<(Fingerprint, Arc<str>)>,
}

/// The finished statements of one connection whose locks are not yet released.
#[derive(Default)]
pub(crate) struct Held {
    transaction: Vec<Finished>,
    pub has_more: bool,
    /// Advisory locks of the session, which outlive transactions.
    session: Vec<Finished>,
    pub last_finished: u64,
    /// The last statement that was found to have nothing to do with advisory locks.
    last_plain: Option<Fingerprint>,
}

struct Finished {
    fingerprint: Fingerprint,
    text: Arc<str>,
    started: u64,
    role: Role,
    calls: u64,
}

impl Work {
    pub fn running(&self) -> Option<&Step> {
        self.waiting.get(self.running?)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.finished.iter().chain(&self.waiting)
    }
}

impl Step {
    /// The statement without a cut. Until the server has parsed it, a stray quote may have turned
    /// a value into names, so this is only for inference and for finding its entry.
    pub fn whole(&self) -> (Fingerprint, &str) {
        self.uncut.as_ref().map_or((self.fingerprint, &self.text), |(whole, text)| (*whole, text))
    }

    pub(crate) fn waiting(shown: &Statement, whole: &Statement, started: u64) -> Step {
        let is_cut = whole.fingerprint != shown.fingerprint;
        let uncut = is_cut.then(|| (whole.fingerprint, Arc::clone(&whole.text)));
        Step { fingerprint: shown.fingerprint, text: Arc::clone(&shown.text), started, uncut }
    }
}

impl Held {
    #[inline]
    pub fn add(&mut self, statement: &Statement, has_failed: bool, nanos: u64, now: u64) {
        let Statement { fingerprint, ref text, role, .. } = *statement;
        let started = now.saturating_sub(nanos);
        let finished = || Finished { fingerprint, text: Arc::clone(text), started, role, calls: 1 };
        self.last_finished = now;
        match self.transaction.iter().position(|known| known.fingerprint == fingerprint) {
            Some(known) => self.transaction[known].calls += 1,
            None if self.transaction.len() == MAX_STATEMENTS => self.has_more = true,
            None => self.transaction.push(finished()),
        }
        if self.last_plain != Some(fingerprint) && text.len() <= MAX_ADVISORY_BYTES && !has_failed {
            self.follow_advisory_locks(statement, finished);
        }
    }

    #[inline]
    pub fn end_transaction(&mut self) {
        self.transaction.clear();
        self.has_more = false;
        // An idle connection stays small.
        self.transaction.shrink_to(8);
    }

    /// The transaction's distinct statements, in order of first use.
    pub fn used(&self) -> impl DoubleEndedIterator<Item = Used<'_>> + Clone {
        self.transaction.iter().map(|Finished { fingerprint, text, role, calls, .. }| {
            Used::new(*fingerprint, text, *calls, *role == Role::TransactionControl)
        })
    }

    pub fn has_changed_the_schema(&self) -> bool {
        self.transaction.iter().any(|finished| finished.role == Role::SchemaChange)
    }

    pub fn has_session_locks(&self) -> bool {
        !self.session.is_empty()
    }

    /// Those of the session, and of the transaction that holds locks since `transaction_since`.
    pub fn steps(
        &self,
        transaction_since: Option<u64>,
        wall_time: impl Fn(u64) -> u64,
    ) -> Vec<Step> {
        let mut steps = Vec::<Step>::new();
        let transaction = self.transaction.iter().filter(|_| transaction_since.is_some());
        for Finished { fingerprint, text, started, .. } in self.session.iter().chain(transaction) {
            if !steps.iter().any(|known| known.fingerprint == *fingerprint) {
                let (text, started) = (Arc::clone(text), wall_time(*started));
                steps.push(Step { fingerprint: *fingerprint, text, started, uncut: None });
            }
        }
        steps
    }

    fn follow_advisory_locks(
        &mut self,
        statement: &Statement,
        finished: impl FnOnce() -> Finished,
    ) {
        let text = &*statement.text;
        if text.eq_ignore_ascii_case("DISCARD ALL") {
            return self.session.clear();
        }
        if !statement.is_select() || !text.contains("_advisory_") && !text.contains("_ADVISORY_") {
            self.last_plain = Some(statement.fingerprint);
            return;
        }
        // Keys are values, so a release is taken to be of the latest lock.
        match text.to_ascii_lowercase() {
            text if text.contains("_advisory_unlock_all") => self.session.clear(),
            text if text.contains("_advisory_unlock") => drop(self.session.pop()),
            text if text.contains("_advisory_lock") && self.session.len() < MAX_SESSION_LOCKS => {
                self.session.push(finished());
            }
            _ => {}
        }
    }
}
