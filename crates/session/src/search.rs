//! Looks for the point at which a connection can be followed again: a request that begins at a
//! message boundary when the server owes no answer.

use memchr::memmem;
use pgtally_wire::backend::{self, TransactionStatus};
use pgtally_wire::{Framer, HEADER_BYTES, Message, body_length, frontend};

use crate::answers::SETTING_BYTES;
use crate::exchange::{Exchange, RequestKind};
use crate::name::Name;
use crate::names::Names;
use crate::requests::NAME_BYTES;
use crate::step::Known;

/// The types of the messages that can follow a login.
const REQUESTS: &[u8] = b"BCDEFHPQSXcdf";
const ANSWERS: &[u8] = b"123ACDEGHINSTVWZcdnst";
/// The first byte of a shorter length is zero, which text never holds.
const MAX_GUESSED_BYTES: usize = 16 << 20;

pub(crate) struct Search {
    /// No byte was missed, so the rest of this is fact and not inference.
    pub exact: bool,
    /// Whether each direction's framer is thought to be in step with the messages.
    pub client_framed: bool,
    pub server_framed: bool,
    /// At least this many ReadyForQuery messages are still to come.
    owed: usize,
    /// A request was sent that no Sync has followed.
    unsynced: bool,
    /// The client has been seen to send more before it had its answer.
    pub pipelines: bool,
    /// An answer has come that no request was seen for, which bytes of a value can also explain.
    pub may_pipeline: bool,
    /// The last thing in either direction was a ReadyForQuery, and no error came before it. After
    /// an error the client may still be sending the data of a `COPY`.
    pub after_ready: bool,
    failed: bool,
}

impl Search {
    /// Nothing is known of either direction.
    pub(crate) fn new() -> Self {
        Self {
            exact: false,
            client_framed: false,
            server_framed: false,
            owed: 0,
            unsynced: false,
            pipelines: false,
            may_pipeline: false,
            after_ready: false,
            failed: false,
        }
    }

    /// Both directions are in step.
    pub(crate) fn exact() -> Self {
        Self { exact: true, client_framed: true, server_framed: true, ..Self::new() }
    }

    /// Takes over the requests of an exchange that is given up.
    pub(crate) fn inherit(&mut self, exchange: &Exchange, names: &mut Names) {
        for (request, sql) in exchange.iter() {
            match request {
                RequestKind::Query(_) | RequestKind::Sync | RequestKind::FunctionCall => {
                    self.asked(true)
                }
                RequestKind::CopyEnd => {}
                _ => self.asked(false),
            }
            if let RequestKind::Parse(name, _) = request {
                names.statements.remove(name);
            }
            forget_if_it_prepares(sql, request.stored().truncated, names);
        }
        // The server ignores a Sync that comes during a COPY.
        if exchange.front.copy.is_some() {
            self.recount();
        }
    }

    /// The client's bytes cannot be read from here on, so any name may get a new meaning unseen.
    pub(crate) fn lose_client(&mut self, framer: &mut Framer, known: &mut Known) {
        (self.client_framed, self.exact, self.after_ready) = (false, false, false);
        self.unsynced = false;
        *framer = Framer::default();
        known.names = Names::default();
    }

    /// What was taken for the client's messages was none, so neither were the requests counted.
    pub(crate) fn misread_client(&mut self, framer: &mut Framer, known: &mut Known) {
        self.lose_client(framer, known);
        self.recount();
    }

    pub(crate) fn lose_server(&mut self, framer: &mut Framer, known: &mut Known) {
        (self.server_framed, self.after_ready) = (false, false);
        self.recount();
        *framer = Framer::default();
        known.dialect.forget();
    }

    /// The number of answers that are owed is no longer known.
    pub(crate) fn recount(&mut self) {
        (self.owed, self.exact) = (0, false);
    }

    pub(crate) fn owes_nothing(&self) -> bool {
        self.owed == 0 && !self.unsynced
    }

    /// Whether following can begin with this chunk of the client's.
    pub(crate) fn can_begin_with(&self, chunk: &[u8], framer: &Framer) -> bool {
        self.owes_nothing() && framer.at_boundary() && begins_a_request(chunk)
    }

    pub(crate) fn client_sent(&mut self, mut chunk: &[u8], framer: &mut Framer, known: &mut Known) {
        self.after_ready &= chunk.is_empty();
        self.client_framed = self.client_framed || is_framed(chunk, REQUESTS);
        let keep =
            |tag| if matches!(tag, frontend::QUERY | frontend::PARSE) { NAME_BYTES } else { 0 };
        while self.client_framed {
            match framer.next(&mut chunk, keep) {
                Ok(None) => return,
                Ok(Some(message)) if self.exact || REQUESTS.contains(&message.tag) => {
                    self.request(message, &mut known.names);
                }
                _ => self.misread_client(framer, known),
            }
        }
    }

    pub(crate) fn server_sent(
        &mut self,
        chunk: &[u8],
        [client, server]: [&mut Framer; 2],
        known: &mut Known,
    ) {
        self.server_framed = self.server_framed || is_framed_answer(chunk);
        let mut rest = chunk;
        while self.server_framed {
            match server.next(&mut rest, |_| SETTING_BYTES) {
                Ok(None) => break,
                Ok(Some(message)) if self.exact || ANSWERS.contains(&message.tag) => {
                    // Nobody answers half a request, so that was no message.
                    let unasked = message.tag == backend::READY_FOR_QUERY && self.owed == 0;
                    if unasked && !client.at_boundary() && !self.exact {
                        self.lose_client(client, known);
                    }
                    self.answer(message, known);
                }
                _ => self.lose_server(server, known),
            }
        }
        let is_in_step = self.exact || self.server_framed && server.at_boundary();
        if !is_in_step && let Some(before) = before_ready(chunk) {
            self.lose_server(server, known);
            self.server_framed = true;
            // An ErrorResponse ends with two zeros, and a CommandComplete with one.
            self.after_ready = matches!(before, [.., 1..=255, 0]);
        }
    }

    /// Counts a request. `closed` is whether a ReadyForQuery will answer it.
    pub(crate) fn asked(&mut self, closed: bool) {
        self.pipelines |= self.owed > 0;
        self.owed += usize::from(closed);
        self.unsynced = !closed;
    }

    fn request(&mut self, message: Message<'_>, names: &mut Names) {
        use frontend::{BIND, CLOSE, DESCRIBE, EXECUTE, FUNCTION_CALL, PARSE, QUERY, SYNC};
        match message.tag {
            QUERY | SYNC | FUNCTION_CALL => self.asked(true),
            PARSE | BIND | DESCRIBE | EXECUTE | CLOSE => self.asked(false),
            _ => {}
        }
        let sql = match (message.tag, frontend::parse(message.body)) {
            (QUERY, _) => frontend::query(message.body),
            (PARSE, Ok((name, sql))) => {
                names.statements.remove(Name::new(name));
                sql
            }
            _ => return,
        };
        forget_if_it_prepares(sql.bytes, sql.cut_short, names);
    }

    fn answer(&mut self, message: Message<'_>, known: &mut Known) {
        match message.tag {
            backend::READY_FOR_QUERY => {
                self.may_pipeline |= self.after_ready;
                self.owed = self.owed.saturating_sub(1);
                self.after_ready = !std::mem::take(&mut self.failed);
                if let Ok(status) = TransactionStatus::parse(message.body) {
                    known.transaction.status = status;
                }
            }
            backend::PARAMETER_STATUS => _ = known.setting_changed(message.body),
            backend::NOTICE_RESPONSE | backend::NOTIFICATION_RESPONSE => {}
            tag => {
                self.may_pipeline |= std::mem::take(&mut self.after_ready);
                self.failed = tag == backend::ERROR_RESPONSE;
                if tag == backend::COPY_IN_RESPONSE {
                    self.recount();
                }
            }
        }
    }
}

/// Whether `chunk` can be the start of what a client sends to run a statement.
pub(crate) fn begins_a_request(chunk: &[u8]) -> bool {
    chunk.first().is_some_and(|tag| b"BCDEFPQSX".contains(tag)) && is_framed(chunk, REQUESTS)
}

pub(crate) fn is_framed_answer(chunk: &[u8]) -> bool {
    is_framed(chunk, ANSWERS)
}

/// What precedes the ReadyForQuery that `chunk` seems to end with.
pub(crate) fn before_ready(chunk: &[u8]) -> Option<&[u8]> {
    match chunk {
        [before @ .., b'Z', 0, 0, 0, 5, b'I' | b'T' | b'E'] => Some(before),
        _ => None,
    }
}

/// Whether `chunk` reads as messages of these types from its first byte on. The last may be unfinished.
fn is_framed(chunk: &[u8], types: &[u8]) -> bool {
    let mut rest = chunk;
    while let Some(header) = rest.first_chunk() {
        match body_length(header) {
            Ok(length) if length < MAX_GUESSED_BYTES && types.contains(&header[0]) => {
                rest = rest.get(HEADER_BYTES + length..).unwrap_or_default();
            }
            _ => return false,
        }
    }
    rest.len() < chunk.len()
}

/// An SQL `PREPARE` that is not followed may give any name a new meaning.
fn forget_if_it_prepares(sql: &[u8], truncated: bool, names: &mut Names) {
    if truncated || memmem::find(&sql.to_ascii_lowercase(), b"prepare").is_some() {
        *names = Names::default();
    }
}
