//! The requests that wait for an answer. An idle session has none of this.
//!
//! A request's SQL is read, and its names are looked up, only when it reaches the front. By then
//! every earlier request has succeeded or failed, so nothing ever has to be undone.

use std::collections::VecDeque;
use std::sync::Arc;

use pgtally_sql::Reading;
use pgtally_wire::frontend::{self, Target};

use crate::Lost;
use crate::budget::Meter;
use crate::dialect::ReportedDialect;
use crate::ledger::Ledger;
use crate::name::Name;
use crate::reader::{Reader, Text};
use crate::statement::{Comments, Sql};

/// What is left of the running request's SQL when memory is short: enough to show how it begins.
const KEPT_BYTES: usize = 4096;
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
    stored: Stored,
    /// The statement of a Parse, or the one of a Query that runs now.
    pub sql: Option<Sql>,
    /// Where that statement begins and ends in the request's SQL.
    pub start: usize,
    pub end: usize,
    /// The server has begun to answer, so it has parsed the whole request.
    pub parsed: bool,
    pub any_completed: bool,
    /// Whether the text had a stray quote, noted before it was dropped.
    pub stray_quote: Option<bool>,
    /// Its dialect is in doubt, but the next ReadyForQuery can settle that.
    confirmable: bool,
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
    /// The longest since the queue was empty.
    pub longest_text: usize,
    pub front: Front,
    /// How the front's SQL is read. The server lexes a whole Query by the settings that it began with.
    reading: Reading,
    /// The comments anywhere in the front's SQL, if it goes on after its first statement.
    shared_comments: Option<Arc<Comments>>,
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
        self.longest_text = self.longest_text.max(kept.len());
        Stored { length: kept.len() as u32, truncated: sql.cut_short || sql.bytes.len() > most }
    }

    pub(crate) fn push(&mut self, request: Request) -> Result<(), Lost> {
        if self.requests.len() == MAX_PENDING {
            return Err(Lost::Limit { what: "unanswered messages", limit: MAX_PENDING });
        }
        self.requests.push_back(request);
        Ok(())
    }

    /// Takes the front request off the queue, and says whether a Flush followed it.
    pub(crate) fn pop(&mut self) -> bool {
        let Some(request) = self.requests.front() else { return false };
        let flushed = request.flushed;
        match request.kind {
            RequestKind::Query(stored) | RequestKind::Parse(_, stored) => {
                self.sql_start += stored.length as usize;
                self.front = Front::default();
            }
            // The rest of `front` is only ever set for SQL.
            _ => (self.front.failed, self.front.copy, self.front.parsed) = (false, None, false),
        }
        self.requests.pop_front();
        while self.front_kind() == Some(RequestKind::CopyEnd) {
            self.requests.pop_front();
        }
        if self.requests.is_empty() {
            self.sql.clear();
            (self.sql_start, self.longest_text) = (0, 0);
        }
        flushed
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
    pub(crate) fn iter(&self) -> impl Iterator<Item = (RequestKind, &[u8])> {
        let mut sql = &self.sql[self.sql_start..];
        self.requests.iter().map(move |request| {
            let bytes;
            (bytes, sql) = sql.split_at(request.kind.stored().length as usize);
            (request.kind, bytes)
        })
    }

    /// Empty unless the front is a Query or a Parse.
    #[inline]
    pub(crate) fn front_text(&self) -> Text<'_> {
        let Stored { length, truncated } = self.front.stored;
        Text {
            bytes: &self.sql[self.sql_start..][..length as usize],
            truncated,
            reading: self.reading,
        }
    }

    /// Reads the first statement of the request that has just reached the front.
    #[inline(never)]
    pub(crate) fn begin_front(
        &mut self,
        stored: Stored,
        dialect: &ReportedDialect,
        reader: &mut Reader,
    ) {
        self.front.stored = stored;
        let Text { bytes, truncated, .. } = self.front_text();
        let reading = Reading::of(bytes, dialect.likely, truncated);
        let length = bytes.len();
        self.reading = reading;
        self.front.confirmable =
            reading.doubt.is_some() && dialect.is_known() && reading.dialect == dialect.likely;
        if self.front.confirmable {
            self.ledger.confirmation.get_or_insert_default();
        }
        self.shared_comments = None;
        self.read_front(0, reader);
        if self.front.end < length {
            self.share_comments(reader);
        }
    }

    /// Reads the front request's statement that begins at `start`.
    #[inline(always)]
    pub(crate) fn read_front(&mut self, start: usize, reader: &mut Reader) {
        if start < self.front.stored.length as usize || self.front.stored.truncated {
            self.read_statement(start, reader);
        } else {
            (self.front.start, self.front.end, self.front.sql) = (start, start, None);
        }
    }

    #[inline]
    fn read_statement(&mut self, start: usize, reader: &mut Reader) {
        let confirmation = self.ledger.confirmation.as_ref().filter(|_| self.front.confirmable);
        let found = reader.statement_at(&self.front_text(), start, confirmation);
        self.front.start = start;
        self.front.end = found.as_ref().map_or(start, |(_, end)| *end);
        self.front.sql = found.map(|(sql, _)| sql);
        if let Some(shared) = &self.shared_comments
            && let Some(sql) = &mut self.front.sql
        {
            sql.comments.get_or_insert_with(|| Arc::clone(shared));
        }
    }

    /// A library tags what it sends, not each statement, and may do so after the final semicolon.
    #[inline(never)]
    fn share_comments(&mut self, reader: &mut Reader) {
        let text = self.front_text();
        if text.from(self.front.end).trim_ascii().is_empty() {
            return;
        }
        let only_one = !reader.has_statement(&text, self.front.end);
        let shared = reader.comments(&text, 0..text.reading.doubt.unwrap_or(text.bytes.len()));
        if let Some(sql) = self.front.sql.as_mut().filter(|sql| only_one || sql.comments.is_none())
        {
            sql.comments.clone_from(&shared);
        }
        self.shared_comments = shared;
    }

    /// Whether the front's SQL has a stray quote.
    pub(crate) fn has_stray_quote(&self) -> bool {
        let Text { bytes, truncated, reading } = self.front_text();
        let check = || pgtally_sql::has_stray_quote(bytes, reading.dialect, truncated);
        self.front.stray_quote.unwrap_or_else(check)
    }

    /// Frees the SQL of the running statement, which has been read. With `all`, also that of the
    /// statements after it, which then count as unread.
    pub(crate) fn drop_text(&mut self, all: bool) {
        let text = self.front_text();
        let is_read = self.front.sql.is_some() && text.from(self.front.end).trim_ascii().is_empty();
        let drops_front = text.bytes.len() > KEPT_BYTES && (is_read || all);
        if drops_front && !text.truncated {
            self.front.stray_quote = Some(self.has_stray_quote());
        }
        if !drops_front && (!all || self.sql.capacity() < Meter::STEP) {
            return;
        }

        let (mut kept, mut rest) = (Vec::new(), &self.sql[self.sql_start..]);
        for (index, request) in self.requests.iter_mut().enumerate() {
            let (RequestKind::Query(stored) | RequestKind::Parse(_, stored)) = &mut request.kind
            else {
                continue;
            };
            let mut sql;
            (sql, rest) = rest.split_at(stored.length as usize);
            if index == 0 && drops_front {
                sql = &sql[..KEPT_BYTES];
            } else if all && kept.len() + sql.len() > Meter::STEP / 2 {
                sql = &[];
            }
            stored.truncated |= sql.len() < stored.length as usize;
            stored.length = sql.len() as u32;
            kept.extend_from_slice(sql);
        }
        kept.shrink_to_fit();
        (self.sql, self.sql_start) = (kept, 0);
        self.front.stored = self.front_kind().map(RequestKind::stored).unwrap_or_default();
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
