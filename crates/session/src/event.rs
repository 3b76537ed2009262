use std::cell::Cell;
use std::ops::AddAssign;
use std::sync::Arc;

use pgtally_sql::{Fingerprint, Tags};

use crate::budget::Charge;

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

/// A normalised statement, shared by the connections of a thread.
#[derive(Debug)]
pub struct Statement {
    pub fingerprint: Fingerprint,
    pub text: Arc<str>,
    /// Its end was relayed unread.
    pub truncated: bool,
    pub(crate) class: Class,
    /// It may do what a `SET` does, to any setting.
    pub(crate) calls_set_config: bool,
    /// The server has parsed it, so no stray quote has turned a value into names.
    pub(crate) accepted: Cell<bool>,
    pub(crate) _charge: Option<Charge>,
}

impl Statement {
    pub fn is_select(&self) -> bool {
        self.class == Class::Select
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Select,
    Write,
    /// `BEGIN`, `SAVEPOINT` and `SET`, which take no share of time that another statement can take.
    Instant,
    Utility,
    /// Its text is not known.
    Unknown,
}

/// Why a session can follow its connection no further. The traffic need not care.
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
