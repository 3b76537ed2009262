use std::ops::Range;

use crate::Fingerprint;

/// One statement of a string. Offsets index the bytes that were scanned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// What it shares with all statements of its shape.
    pub fingerprint: Fingerprint,
    /// Where its first token starts.
    pub start: usize,
    /// Just past its semicolon, or the end of the input.
    pub end: usize,
    /// What it does to a session.
    pub kind: Kind,
    /// Where the first comment before `end` starts. [`Tags::read`](crate::Tags::read) can begin there.
    pub first_comment: Option<usize>,
}

/// What a statement does, as far as an observer of its session must know.
///
/// A name's range includes its quotes; [`identifier`](crate::identifier) gives the name as the server keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `SELECT`, `TABLE` or `VALUES`, also in brackets or after `WITH`.
    Select,
    /// `INSERT`, `UPDATE`, `DELETE` or `MERGE`, also after `WITH`.
    Write,
    /// `BEGIN` or `START TRANSACTION`.
    Begin,
    /// `SAVEPOINT`.
    Savepoint,
    /// `SET` or `RESET`.
    Set {
        /// Whether it can change the client's encoding or `standard_conforming_strings`.
        changes_dialect: bool,
    },
    /// `PREPARE name AS body`.
    Prepare {
        /// The prepared statement.
        name: Range<usize>,
        /// Where the statement after `AS` starts.
        body: usize,
    },
    /// `EXECUTE name`.
    Execute {
        /// The prepared statement.
        name: Range<usize>,
    },
    /// `DEALLOCATE`.
    Deallocate {
        /// The prepared statement, or `None` for `ALL`.
        name: Option<Range<usize>>,
    },
    /// `DECLARE name CURSOR FOR body`.
    Declare {
        /// The cursor.
        name: Range<usize>,
        /// Where the query after `FOR` starts.
        body: usize,
        /// Whether the cursor outlives its transaction.
        hold: bool,
    },
    /// `FETCH` or `MOVE`.
    Fetch {
        /// The cursor.
        name: Range<usize>,
    },
    /// `CLOSE`.
    Close {
        /// The cursor, or `None` for `ALL`.
        name: Option<Range<usize>>,
    },
    /// `DISCARD ALL`.
    DiscardAll,
    /// `COMMIT`, `END`, `ROLLBACK` or `ABORT`, also `AND CHAIN`, and `PREPARE TRANSACTION`.
    EndTransaction,
    /// Everything else, invalid SQL included.
    Utility,
}
