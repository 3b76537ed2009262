//! What may be published of a statement that the server has not parsed, or may have read otherwise.
//!
//! After a stray quote, or in the wrong dialect, a value looks like names and comments. So such a
//! statement is cut before the first place where that can have happened.

use std::ops::Range;
use std::sync::Arc;

use pgtally_sql::first_string;

use crate::dialect::Confirmation;
use crate::reader::{Reader, Text, fingerprint_of};
use crate::statement::{Effect, Sql, Statement, Whole};

impl Reader {
    /// Cuts the statement at `place` of a message that was not parsed: at the message's first
    /// string, or at the error's `position` if that is earlier.
    pub(crate) fn cut_unparsed(
        &mut self,
        sql: Sql,
        text: &Text<'_>,
        place: Range<usize>,
        position: Option<usize>,
    ) -> Sql {
        let before_end = &text.bytes[..place.end.min(text.bytes.len())];
        // A cut that would hide only numbers and brackets is not worth an entry of its own.
        let hides_a_word = |&at: &usize| {
            let rest = before_end.get(at..).unwrap_or_default();
            !rest.iter().all(|byte| byte.is_ascii_digit() || b"); \n".contains(byte))
        };
        let at = certain_until(text).min(position.filter(hides_a_word).unwrap_or(usize::MAX));
        let comments = self.comments(text, place.start..at.min(place.end));
        if at >= place.end || sql.effect == Effect::Unread {
            return Sql { comments, ..sql };
        }
        let shown = text.bytes.get(place.start..at).unwrap_or_default();
        if self.normalizer.scan(shown, text.reading.dialect).is_none() {
            return Sql::plain(Arc::clone(&self.hidden), None);
        }
        Sql::plain(self.before(&sql, text, place.start, at), comments)
    }

    /// For a statement whose fingerprint was parsed before, in a message that was not. If it is
    /// not the whole message, a stray quote may have split it off, with a value for a comment.
    pub(crate) fn cut_comments(&mut self, sql: Sql, text: &Text<'_>, place: Range<usize>) -> Sql {
        if sql.comments.is_none() || place.start == 0 && !self.has_statement(text, place.end) {
            return sql;
        }
        Sql { comments: self.comments(text, place.start..certain_until(text)), ..sql }
    }

    /// Cuts the statement from `start` on, which the server called a syntax error. Strings count
    /// from `trusted` on: the start of the message, unless its parse is proven.
    pub(crate) fn cut_rejected(
        &mut self,
        sql: Sql,
        text: &Text<'_>,
        [trusted, start]: [usize; 2],
        position: Option<usize>,
    ) -> Sql {
        let string = first_string(text.from(trusted), text.reading.dialect).map(|at| trusted + at);
        let at = [string, text.reading.doubt, position].into_iter().flatten().min();
        // The comments go too: a commented-out value may be what broke the statement.
        Sql::plain(self.before(&sql, text, start, at.unwrap_or(usize::MAX)), None)
    }

    /// Cuts a statement, and the query inside it, where dialects begin to disagree. `starts` are theirs.
    #[cold]
    pub(crate) fn cut_in_doubt(
        &mut self,
        sql: Sql,
        text: &Text<'_>,
        starts: [usize; 2],
        doubt: usize,
        confirmation: Option<&Confirmation>,
    ) -> Sql {
        let mut cut = |statement: &Arc<Statement>, start: usize| {
            let shown = text.bytes.get(start..doubt).unwrap_or_default();
            let mut cut = match self.normalizer.text(shown, text.reading.dialect) {
                nothing if nothing.is_empty() => self.hidden.detached(),
                beginning => {
                    let marked = format!("{beginning} /* ... */");
                    let found = self.normalizer.scan(shown, text.reading.dialect);
                    let shape =
                        found.map(|found| found.fingerprint.to_string()).unwrap_or_default();
                    Statement::new(fingerprint_of(&shape), marked.into(), statement.class)
                }
            };
            cut.whole = confirmation.cloned().map(|confirmation| {
                let comments = sql.comments.clone();
                Box::new(Whole { statement: Arc::clone(statement), comments, confirmation })
            });
            Arc::new(cut)
        };
        let statement = cut(&sql.statement, starts[0]);
        let body = sql.body.as_ref().map(|body| cut(body, starts[1]));
        Sql { statement, body, comments: self.comments(text, starts[0]..doubt), effect: sql.effect }
    }

    /// The statement from `start` on, without the token at `at` and all that follows it.
    fn before(&mut self, sql: &Sql, text: &Text<'_>, start: usize, at: usize) -> Arc<Statement> {
        let (bytes, offset) = match at.checked_sub(start) {
            Some(offset) => (text.from(start), Some(offset)),
            None => (&[][..], None),
        };
        let (fingerprint, shown) = self.normalizer.rejected(bytes, text.reading.dialect, offset);
        Arc::new(Statement::new(fingerprint, shown.into(), sql.statement.class))
    }
}

/// How much of a text that was not parsed is certainly no value.
fn certain_until(text: &Text<'_>) -> usize {
    let string = first_string(text.bytes, text.reading.dialect);
    [string, text.reading.doubt].into_iter().flatten().min().unwrap_or(text.bytes.len())
}
