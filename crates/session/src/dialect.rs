//! What the server has said about how it reads SQL.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pgtally_sql::{Dialect, Encoding};

#[derive(Default)]
pub(crate) struct ReportedDialect {
    /// The latest reports, or PostgreSQL's defaults.
    pub likely: Dialect,
    pub server_encoding: Encoding,
    knows_encoding: bool,
    knows_strings: bool,
    /// A statement has run since the last ReadyForQuery, and any function can change a setting.
    pub may_have_changed: bool,
}

impl ReportedDialect {
    /// Whether `likely` holds, unless the server has just reloaded its configuration.
    pub(crate) fn is_known(&self) -> bool {
        self.knows_encoding && self.knows_strings && !self.may_have_changed
    }

    /// Reports may have been missed.
    pub(crate) fn forget(&mut self) {
        (self.knows_encoding, self.knows_strings) = (false, false);
    }

    /// Takes a ParameterStatus, and says whether it changed what is known.
    pub(crate) fn report(&mut self, name: &[u8], value: &[u8]) -> bool {
        let before = (self.likely, self.knows_encoding, self.knows_strings);
        match name {
            b"client_encoding" => {
                let encoding = Encoding::recognize(value);
                self.knows_encoding = encoding.is_some_and(|known| !known.has_two_backslashes());
                self.likely.encoding = encoding.unwrap_or_default();
            }
            b"standard_conforming_strings" => {
                let standard = boolean(value);
                self.knows_strings = standard.is_some();
                self.likely.standard_conforming_strings = standard.unwrap_or(true);
            }
            b"server_encoding" => self.server_encoding = Encoding::from_name(value),
            _ => {}
        }
        before != (self.likely, self.knows_encoding, self.knows_strings)
    }

    /// The encoding whose characters an error's position counts. With SQL_ASCII on either side, the
    /// server converts nothing and reads the client's bytes as its own.
    pub(crate) fn positions_count_in(&self, client: Encoding) -> Encoding {
        let unconverted =
            [client, self.server_encoding].contains(&Encoding::from_name(b"SQL_ASCII"));
        if unconverted { self.server_encoding } else { client }
    }
}

/// Whether the next ReadyForQuery came with no change of dialect. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Confirmation(Arc<AtomicBool>);

impl Confirmation {
    pub(crate) fn give(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn is_given(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// As the server's `parse_bool` reads it, since a pooler reports what its client wrote.
fn boolean(value: &[u8]) -> Option<bool> {
    let value = value.to_ascii_lowercase();
    let starts = |word: &&str| word.as_bytes().starts_with(&value);
    match (
        ["true", "yes", "on", "1"].iter().any(starts),
        ["false", "no", "off", "0"].iter().any(starts),
    ) {
        (true, false) => Some(true),
        (false, true) => Some(false),
        _ => None,
    }
}
