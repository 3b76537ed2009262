//! The first exchanges after bytes were missed. Their events are held back until the answers have
//! matched the requests, since what looked like a request may have been the middle of a value.

use pgtally_wire::backend::CommandTag;

use crate::statement::{Class, Comments, Effect, Sql};
use crate::{Block, Call, Event, Sink, Statement, Tally};

/// A longer exchange loses its later calls.
const MAX_HELD: usize = 1024;
/// A client that pipelines may have a request from before the trial that is still unanswered. Each
/// time that nothing seems to be owed, that answer is at least as likely to come as a new request.
const ROUNDS_OF_A_PIPELINER: u32 = 16;

pub(crate) struct Trial {
    /// It began right after a ReadyForQuery, from a client that was never seen to pipeline. Any
    /// other is believed only when the client speaks next, with no stray answer before that.
    pub trusted: bool,
    /// A ReadyForQuery has closed its last request.
    pub answered: bool,
    /// One of its calls failed. An error fits any request, so it shows nothing.
    pub failed: bool,
    /// How often the client has spoken next, with no stray answer before that.
    rounds: u32,
    held: Vec<Held>,
}

enum Held {
    Call {
        statement: Statement,
        comments: Comments,
        tally: Tally,
        error: Option<[u8; 5]>,
        continued: bool,
        is_fetch: bool,
    },
    TransactionBlock(Block),
    TransactionEnded {
        committed: bool,
    },
    Application(Box<str>),
}

impl Trial {
    pub(crate) fn new(trusted: bool) -> Self {
        Self { trusted, answered: false, failed: false, rounds: 0, held: Vec::new() }
    }

    /// Whether enough has matched to believe it.
    pub(crate) fn is_long_enough(&self, client_pipelines: bool) -> bool {
        !client_pipelines || self.rounds >= ROUNDS_OF_A_PIPELINER
    }

    pub(crate) fn begin_round(&mut self) {
        (self.answered, self.rounds) = (false, self.rounds + 1);
    }

    /// A client that says goodbye has had its answers.
    pub(crate) fn end_rounds(&mut self) {
        self.rounds = ROUNDS_OF_A_PIPELINER;
    }

    pub(crate) fn hold(&mut self, event: Event<'_>) {
        if self.held.len() == MAX_HELD {
            return;
        }
        let continued = matches!(event, Event::Batch(_));
        self.held.push(match event {
            Event::Call(call) | Event::Batch(call) => {
                let Call { statement, tags, tally, error, trace_id, request_id, is_fetch } = call;
                let tags = tags.cloned().unwrap_or_default();
                let comments = Comments { tags, trace_id, request_id, ..Comments::default() };
                self.failed |= error.is_some();
                let statement = statement.detached();
                Held::Call { statement, comments, tally, error, continued, is_fetch }
            }
            Event::TransactionBlock(block) => Held::TransactionBlock(block),
            Event::TransactionEnded { committed } => Held::TransactionEnded { committed },
            Event::Application(name) => Held::Application(name.into()),
            Event::IdleInTransaction { .. } => return,
        });
    }

    pub(crate) fn release(self, sink: &mut Sink<'_>) {
        for held in &self.held {
            sink(match *held {
                Held::Call { ref statement, ref comments, tally, error, continued, is_fetch } => {
                    let call = Call::new((statement, Some(comments)), tally, error);
                    let call = Call { is_fetch, ..call };
                    if continued { Event::Batch(call) } else { Event::Call(call) }
                }
                Held::TransactionBlock(block) => Event::TransactionBlock(block),
                Held::TransactionEnded { committed } => Event::TransactionEnded { committed },
                Held::Application(ref name) => Event::Application(name),
            });
        }
    }
}

/// Whether the server could complete `sql` with `tag`. A false no costs only one more trial.
#[cold]
pub(crate) fn can_complete(sql: &Sql, tag: CommandTag<'_>) -> bool {
    let first_word = |text: &[u8]| {
        let word = text.iter().take_while(|byte| byte.is_ascii_alphabetic());
        word.map(u8::to_ascii_uppercase).collect::<Vec<_>>()
    };
    match (sql.statement.class, &first_word(tag.0)[..]) {
        _ if sql.effect.runs().is_some() => true,
        (Class::Unknown, _) => true,
        (Class::Select, word) => word == b"SELECT",
        (Class::Write, word) if sql.statement.text.starts_with(['W', 'w']) => {
            matches!(word, b"INSERT" | b"UPDATE" | b"DELETE" | b"MERGE")
        }
        (Class::Utility, b"COMMIT" | b"ROLLBACK") if sql.effect == Effect::EndTransaction => true,
        (_, word) => word == first_word(sql.statement.text.as_bytes()),
    }
}
