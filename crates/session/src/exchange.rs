//! The requests that wait for an answer. An idle session has none of this.
//!
//! A request's SQL is read, and its names are looked up, only when it reaches the front. By then
//! every earlier request has succeeded or failed, so nothing ever has to be undone.

use std::collections::VecDeque;

use pgtally_sql::Dialect;
use pgtally_wire::frontend::{self, Target};

use crate::Lost;
use crate::ledger::Ledger;
use crate::names::Name;
use crate::reader::{Reader, Sql, Text};

/// More than the socket buffers between the proxy and a server can hold of any real pipeline.
const MAX_PENDING: usize = 500_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub kind: RequestKind,
    pub arrived: u64,
    /// Its bytes that no call has been charged yet.
    pub wire_bytes: u32,
    /// A Flush follows, so its answer does not wait for later ones.
    pub flushed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestKind {
    Query(Stored),
    Parse(Name, Stored),
    Bind {
        portal: Name,
        statement: Name,
    },
    Describe(Target<Name>),
    Execute(Name),
    Close(Target<Name>),
    Sync,
    FunctionCall,
    /// CopyDone or CopyFail. It gets no answer, but ends the span in which a Sync is ignored.
    CopyEnd,
}

impl Request {
    /// Whether it runs something, or has the server send what it has held back.
    fn asks(&self) -> bool {
        use RequestKind::{Bind, Close, Describe, Parse};
        self.flushed || !matches!(self.kind, Parse(..) | Bind { .. } | Describe(_) | Close(_))
    }
}

impl RequestKind {
    pub(crate) fn stored(self) -> Stored {
        match self {
            Self::Query(stored) | Self::Parse(_, stored) => stored,
            _ => Stored::default(),
        }
    }
}

/// A request's part of [`Exchange::sql`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stored {
    pub length: u32,
    pub truncated: bool,
}

/// How far the front request has come.
#[derive(Default)]
pub(crate) struct Front {
    /// The statement of a Parse, or the one of a Query that runs now.
    pub sql: Option<Sql>,
    /// Where that statement begins and ends in the request's SQL.
    pub start: usize,
    pub end: usize,
    /// The server lexes a whole Query by the settings that it began with.
    pub dialect: Dialect,
    pub any_completed: bool,
    pub failed: bool,
    pub copy: Option<CopyMode>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CopyMode {
    In,
    Both,
}

#[derive(Default)]
pub(crate) struct Exchange {
    requests: VecDeque<Request>,
    /// The SQL of all requests in order, from `sql_start` on.
    sql: Vec<u8>,
    sql_start: usize,
    pub front: Front,
    pub ledger: Ledger,
    /// What the answers since the last call have prepared or described.
    pub preparing: Option<Target<Name>>,
    /// After an error in the extended protocol, the server discards all up to a Sync.
    pub discarding: bool,
}

impl Exchange {
    pub(crate) fn store(&mut self, sql: frontend::Sql<'_>, most: usize) -> Stored {
        if self.sql_start > self.sql.len() / 2 {
            self.sql.drain(..self.sql_start);
            self.sql_start = 0;
        }
        let kept = &sql.bytes[..sql.bytes.len().min(most)];
        self.sql.extend_from_slice(kept);
        Stored { length: kept.len() as u32, truncated: sql.cut_short || sql.bytes.len() > most }
    }

    pub(crate) fn push(&mut self, request: Request) -> Result<(), Lost> {
        if self.requests.len() == MAX_PENDING {
            return Err(Lost::Limit { what: "unanswered messages", limit: MAX_PENDING });
        }
        self.requests.push_back(request);
        Ok(())
    }

    pub(crate) fn pop(&mut self) -> Option<Request> {
        let request = self.requests.pop_front()?;
        self.sql_start += request.kind.stored().length as usize;
        self.front = Front::default();
        while self.front_kind() == Some(RequestKind::CopyEnd) {
            self.requests.pop_front();
        }
        if self.requests.is_empty() {
            self.sql.clear();
            self.sql_start = 0;
        }
        Some(request)
    }

    pub(crate) fn front_kind(&self) -> Option<RequestKind> {
        self.requests.front().map(|request| request.kind)
    }

    pub(crate) fn len(&self) -> usize {
        self.requests.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// Charges up to `most` of the front request's bytes to the running statement.
    pub(crate) fn count_bytes(&mut self, most: u32) {
        if let Some(request) = self.requests.front_mut() {
            let bytes = request.wire_bytes.min(most);
            request.wire_bytes -= bytes;
            self.ledger.running.bytes_in += u64::from(bytes);
        }
    }

    pub(crate) fn count_front_bytes(&mut self) {
        self.count_bytes(u32::MAX);
    }

    pub(crate) fn flush_last(&mut self) {
        if let Some(last) = self.requests.back_mut() {
            last.flushed = true;
        }
    }

    /// Each request with its SQL.
    pub(crate) fn iter(&self, dialect: Dialect) -> impl Iterator<Item = (RequestKind, Text<'_>)> {
        let mut sql = &self.sql[self.sql_start..];
        self.requests.iter().map(move |request| {
            let Stored { length, truncated } = request.kind.stored();
            let bytes;
            (bytes, sql) = sql.split_at(length as usize);
            (request.kind, Text { bytes, truncated, dialect })
        })
    }

    pub(crate) fn front_text(&self) -> Option<Text<'_>> {
        self.iter(self.front.dialect).next().map(|(_, text)| text)
    }

    /// Reads the front request's statement that begins at `start`.
    pub(crate) fn read_front(&mut self, start: usize, reader: &mut Reader) -> Result<(), Lost> {
        let found = match self.front_text() {
            Some(text) if start < text.bytes.len() || text.truncated => {
                reader.first(text.from(start))?
            }
            _ => None,
        };
        self.front.start = start;
        self.front.end = start + found.as_ref().map_or(0, |(_, length)| *length);
        self.front.sql = found.map(|(sql, _)| sql);
        Ok(())
    }

    /// When the server was first asked for the answer that is due. A client may pause between
    /// a Parse and its Execute, and the server owes nothing until then.
    pub(crate) fn asked_at(&self) -> Option<u64> {
        let asking = self.requests.iter().take(8).find(|request| request.asks());
        asking.or(self.requests.front()).map(|request| request.arrived)
    }

    pub(crate) fn asks_for_an_answer(&self) -> bool {
        self.requests.iter().any(Request::asks)
    }

    /// Removes the Syncs that were sent during the front request's `COPY FROM STDIN`, and says
    /// how many they were.
    pub(crate) fn end_copy_in(&mut self) -> usize {
        self.front.copy = None;
        let mut syncs = 0;
        while let Some(kind @ (RequestKind::Sync | RequestKind::CopyEnd)) =
            self.requests.get(1).map(|request| request.kind)
        {
            self.requests.remove(1);
            if kind == RequestKind::CopyEnd {
                break;
            }
            syncs += 1;
        }
        syncs
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.requests.capacity() * size_of::<Request>()
            + self.sql.capacity()
            + self.ledger.held_bytes()
    }
}
