//! What a connection is running, and which locks it may hold.

use std::sync::Arc;

use pgtally_session::{Call, Role, Statement};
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
    #[serde(default)]
    pub holds: Holds,
    pub(crate) uncut: Option<(Fingerprint, Arc<str>)>,
}

/// Which of the locks that its text asks for a statement may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Holds {
    /// It was rolled back to a savepoint.
    Nothing,
    /// It found no row.
    Tables,
    #[default]
    All,
}

/// The finished statements of one connection whose locks are not yet released.
#[derive(Default)]
pub(crate) struct Held {
    transaction: Vec<Finished>,
    pub has_more: bool,
    /// How many of `transaction` came before the latest savepoint, unless that was released.
    savepoint: Option<usize>,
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
    holds: Holds,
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
        let text = Arc::clone(&shown.text);
        Step { fingerprint: shown.fingerprint, text, started, holds: Holds::All, uncut }
    }
}

impl Held {
    #[inline]
    pub fn add(&mut self, call: &Call<'_>, now: u64) {
        let (statement, has_failed) = (call.statement, call.error.is_some());
        let Statement { fingerprint, ref text, role, .. } = *statement;
        let started = now.saturating_sub(call.tally.nanos);
        let holds = if call.tally.rows > 0 { Holds::All } else { Holds::Tables };
        let finished =
            || Finished { fingerprint, text: Arc::clone(text), started, role, calls: 1, holds };
        self.last_finished = now;
        match self.transaction.iter().position(|known| known.fingerprint == fingerprint) {
            Some(known) => {
                let known = &mut self.transaction[known];
                (known.calls, known.holds) = (known.calls + 1, known.holds.max(holds));
            }
            None if self.transaction.len() == MAX_STATEMENTS => self.has_more = true,
            None => self.transaction.push(finished()),
        }
        if role == Role::TransactionControl && !has_failed {
            self.follow_savepoints(text);
        }
        if self.last_plain != Some(fingerprint) && text.len() <= MAX_ADVISORY_BYTES && !has_failed {
            self.follow_advisory_locks(statement, finished);
        }
    }

    #[inline]
    pub fn end_transaction(&mut self) {
        self.transaction.clear();
        (self.has_more, self.savepoint) = (false, None);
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
        for Finished { fingerprint, text, started, holds, .. } in
            self.session.iter().chain(transaction)
        {
            if !steps.iter().any(|known| known.fingerprint == *fingerprint) {
                let (text, started) = (Arc::clone(text), wall_time(*started));
                let (fingerprint, holds) = (*fingerprint, *holds);
                steps.push(Step { fingerprint, text, started, holds, uncut: None });
            }
        }
        steps
    }

    /// Names are not followed, so a rollback is taken to be to the latest savepoint, which frees least.
    fn follow_savepoints(&mut self, text: &str) {
        let starts_with =
            |word: &str| text.get(..word.len()).is_some_and(|own| own.eq_ignore_ascii_case(word));
        if starts_with("SAVEPOINT") {
            self.savepoint = Some(self.transaction.len());
        } else if starts_with("RELEASE") {
            self.savepoint = None;
        } else if let Some(first) = self.savepoint.filter(|_| starts_with("ROLLBACK")) {
            self.transaction[first..].iter_mut().for_each(|undone| undone.holds = Holds::Nothing);
        }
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
