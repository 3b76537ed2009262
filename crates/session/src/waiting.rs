//! The statements that wait for the server. Finding them costs the traffic nothing until someone asks.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use pgtally_sql::Tags;
use pgtally_wire::frontend::Target;

use crate::exchange::{CopyMode, RequestKind};
use crate::reader::{Reader, Text};
use crate::statement::Sql;
use crate::{Context, Session, Statement};

/// How many requests and statements are looked at.
const LOOK_AHEAD: usize = 16;
/// How much SQL is read for someone who asks, so that asking never stalls traffic.
const SHOWN_BYTES: usize = 16 << 10;
/// A syntax error comes back well within this many nanoseconds.
const REJECTED_WITHIN: u64 = 50_000_000;

/// A statement that was sent, and whose completion has not been seen.
#[derive(Debug)]
#[non_exhaustive]
pub struct Waiting {
    /// What may be published. It is cut until the server shows that it has parsed it.
    pub statement: Arc<Statement>,
    /// It may hold a value, so neither its text nor its fingerprint may leave the process.
    pub whole: Arc<Statement>,
    pub tags: Tags,
}

#[derive(Clone)]
pub(crate) struct Candidate {
    pub shown: Sql,
    whole: Arc<Statement>,
    /// The server has parsed it, or a statement with its fingerprint.
    parsed: bool,
}

impl Session {
    /// The running statement, or else the last one.
    pub fn statement(&mut self, now: u64, context: &mut Context) -> Option<Rc<Statement>> {
        let statement = match self.running(SHOWN_BYTES, context) {
            Some(running) => self.publish(running, now)?.statement,
            None => Arc::clone(
                self.known.last_statement.as_ref().filter(|_| self.is_following())?.published(),
            ),
        };
        Some(Rc::new(statement.detached()))
    }

    /// The first 16 statements that wait, in order. The server buffers its completions, so some may
    /// have run. One that is new is left out while the server may yet call it a syntax error.
    pub fn waiting(&mut self, now: u64, context: &mut Context) -> Vec<Waiting> {
        let candidates = self.candidates(SHOWN_BYTES, context, |_| false);
        candidates.into_iter().filter_map(|candidate| self.publish(candidate, now)).collect()
    }

    /// The likeliest statement to be keeping the server busy: the first that is no `BEGIN` or `SET`.
    pub(crate) fn running(&mut self, most: usize, context: &mut Context) -> Option<Candidate> {
        let is_slow = |found: &Candidate| !found.whole.class.is_instant();
        let mut found = self.candidates(most, context, is_slow);
        found.pop_if(|last| is_slow(last)).or_else(|| found.into_iter().next())
    }

    fn publish(&mut self, candidate: Candidate, now: u64) -> Option<Waiting> {
        let Candidate { shown, mut whole, parsed } = candidate;
        if !parsed && now < self.known.since + REJECTED_WITHIN {
            return None;
        }
        let mut statement = Arc::clone(shown.statement.published());
        let tags = shown.published().1.map(|comments| comments.tags.clone()).unwrap_or_default();
        let target = shown.effect.runs();
        if let Some((Some(known), _)) = target.and_then(|target| self.known.names.get_mut(target)) {
            statement = Arc::clone(known.statement.published());
            whole = Arc::clone(&statement);
        }
        Some(Waiting { statement, whole, tags })
    }

    /// Reads about `most` bytes of SQL, and no further than the first statement that `is_last`.
    fn candidates(
        &mut self,
        mut most: usize,
        context: &mut Context,
        is_last: fn(&Candidate) -> bool,
    ) -> Vec<Candidate> {
        let mut found = Vec::new();
        let Some(exchange) = self.exchange.as_ref().filter(|_| self.recovery.is_none()) else {
            return found;
        };
        let front = &exchange.front;
        if exchange.discarding || front.failed || front.copy == Some(CopyMode::Both) {
            return found;
        }
        let (names, reader) = (&mut self.known.names, &mut context.reader);
        let mut look_up = |target| names.get_mut(target)?.0.clone().map(Candidate::parsed);
        let is_done =
            |found: &[Candidate]| found.len() >= LOOK_AHEAD || found.last().is_some_and(is_last);
        // The latest Parse and Bind, which `names` learns of only when they are answered.
        let (mut prepared, mut bound) = (None, None);
        for (index, (request, bytes)) in exchange.iter().take(4 * LOOK_AHEAD).enumerate() {
            match request {
                RequestKind::Query(stored) | RequestKind::Parse(_, stored) => {
                    let (start, parsed) =
                        if index == 0 { (front.start, front.parsed) } else { (0, false) };
                    let window = &bytes[..bytes.len().min(start.saturating_add(most))];
                    most -= window.len().saturating_sub(start);
                    let truncated = stored.truncated || window.len() < bytes.len();
                    let text = match index {
                        0 => Text { bytes: window, truncated, ..exchange.front_text() },
                        _ => Text::new(window, truncated, self.known.dialect.likely),
                    };
                    let read = |reader: &mut Reader, start| {
                        reader.statement_at(&text, start, None).map(|(sql, end)| (sql, start..end))
                    };
                    let mut next = match index {
                        // The front's statement has been read, and may be megabytes long.
                        0 => front.sql.clone().map(|sql| (sql, start..front.end)),
                        _ => read(reader, 0),
                    };
                    while let Some((sql, place)) = next {
                        let end = place.end;
                        found.push(Candidate::new(sql, &text, place, parsed, reader));
                        next = if end < window.len() && !is_done(&found) {
                            read(reader, end)
                        } else {
                            None
                        };
                    }
                    let RequestKind::Parse(name, _) = request else { break };
                    prepared = Some(name);
                }
                RequestKind::Bind { portal, statement } => {
                    bound = Some(portal);
                    if prepared != Some(statement) {
                        found.extend(look_up(Target::Statement(statement)));
                    }
                }
                RequestKind::Execute(portal) if bound != Some(portal) => {
                    found.extend(look_up(Target::Portal(portal)));
                }
                RequestKind::Sync | RequestKind::FunctionCall => break,
                _ => {}
            }
            if is_done(&found) {
                break;
            }
        }
        found
    }
}

impl Candidate {
    fn parsed(sql: Sql) -> Self {
        Self { whole: Arc::clone(&sql.statement), shown: sql, parsed: true }
    }

    fn new(
        sql: Sql,
        text: &Text<'_>,
        place: Range<usize>,
        parsed: bool,
        reader: &mut Reader,
    ) -> Self {
        if parsed {
            return Self::parsed(sql);
        }
        if reader.was_parsed(&sql.statement) {
            return Self::parsed(reader.cut_comments(sql, text, place));
        }
        let whole = Arc::clone(&sql.statement);
        Self { whole, shown: reader.cut_unparsed(sql, text, place, None), parsed: false }
    }
}
