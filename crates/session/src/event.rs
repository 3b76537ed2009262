use std::ops::AddAssign;

use pgtally_sql::Tags;

use crate::statement::{Comments, Statement};

/// Where a session's events go.
pub type Sink<'a> = dyn FnMut(Event<'_>) + 'a;

#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    Call(Call<'a>),
    /// More rows, time or an error for a portal whose call is already counted.
    Batch(Call<'a>),
    /// The client was quiet inside a transaction.
    IdleInTransaction {
        after: &'a Statement,
        nanos: u64,
    },
    /// The transaction that ends with the next event was a block, and was seen from its `BEGIN`.
    TransactionBlock(Block),
    /// It follows the calls of its transaction.
    TransactionEnded {
        committed: bool,
    },
    /// The `application_name` of the calls that follow.
    Application(&'a str),
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    pub statement: &'a Statement,
    pub tags: Option<&'a Tags>,
    pub tally: Tally,
    /// The SQLSTATE, if it failed.
    pub error: Option<[u8; 5]>,
    /// From the `traceparent` in its comments.
    pub trace_id: Option<u128>,
    /// A hash of the `request_id` in its comments.
    pub request_id: Option<u64>,
    /// It is a `FETCH`, and `statement` is its cursor's query.
    pub is_fetch: bool,
}

/// An explicit transaction, from its `BEGIN` to its end, both included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    pub nanos: u64,
    /// The part of `nanos` in which the server waited for the client.
    pub idle_nanos: u64,
    /// How often the client waited for the server.
    pub round_trips: u64,
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn new(
        (statement, comments): (&'a Statement, Option<&'a Comments>),
        tally: Tally,
        error: Option<[u8; 5]>,
    ) -> Self {
        let (tags, trace_id, request_id) = (None, None, None);
        let mut call =
            Self { statement, tags, tally, error, trace_id, request_id, is_fetch: false };
        if let Some(comments) = comments {
            call.tags = Some(&comments.tags).filter(|tags| !tags.is_empty());
            (call.trace_id, call.request_id) = (comments.trace_id, comments.request_id);
        }
        call
    }
}

/// What a call took and moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    pub nanos: u64,
    /// The part of `nanos` spent in Parse and Bind; zero unless planning is tracked.
    pub plan_nanos: u64,
    /// The time is a share of an interval that several statements filled.
    pub shared_time: bool,
    pub rows: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.nanos += more.nanos;
        self.plan_nanos += more.plan_nanos;
        self.shared_time |= more.shared_time;
        self.rows = self.rows.saturating_add(more.rows);
        self.bytes_in += more.bytes_in;
        self.bytes_out += more.bytes_out;
    }
}

/// Why a session cannot follow its connection until the next certain message boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Lost {
    #[error(transparent)]
    Invalid(#[from] pgtally_wire::Invalid),
    #[error("the client sent a message of unknown type {0:#04x}")]
    UnknownRequest(u8),
    #[error("the server sent a message of type {0:#04x} that answers no request")]
    UnexpectedAnswer(u8),
    #[error("the connection has more than {limit} {what}")]
    Limit { what: &'static str, limit: usize },
    #[error("the process's budget of {bytes} bytes for {what} is spent")]
    Budget { what: &'static str, bytes: usize },
}
