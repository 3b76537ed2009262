//! Whitespace and comments.

use memchr::memchr2;

use super::{Class, Lexer};
use crate::Dialect;

/// Gives `visit` the inside of each finished comment between the tokens of `sql`.
pub(crate) fn comments(sql: &[u8], dialect: Dialect, mut visit: impl FnMut(&[u8])) {
    let mut lexer = Lexer::new(sql, 0, dialect);
    let mut at = 0;
    // No comment starts after this, so a leading one does not cost a pass over the statement.
    let Some(last_mark) = memchr::memrchr2(b'/', b'-', sql) else { return };
    loop {
        while at < lexer.token.start {
            if !starts_comment(&sql[at..]) {
                at += 1;
                continue;
            }
            let Some(end) = comment_end(sql, at) else { return };
            visit(&sql[at + 2..if sql[at] == b'/' { end - 2 } else { end }]);
            at = end;
        }
        if lexer.token.class == Class::End || lexer.token.start > last_mark {
            return;
        }
        at = lexer.token.end;
        lexer.advance();
    }
}

#[inline(always)]
pub(super) fn starts_comment(sql: &[u8]) -> bool {
    matches!(sql, [b'-', b'-', ..] | [b'/', b'*', ..])
}

/// Where the comment at `start` ends, if it does. A line comment ends before its line break.
pub(super) fn comment_end(sql: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 2;
    if sql[start] == b'-' {
        return Some(memchr2(b'\n', b'\r', &sql[at..]).map_or(sql.len(), |length| at + length));
    }
    let mut depth = 1_usize;
    while depth > 0 {
        at += memchr2(b'/', b'*', &sql[at..])?;
        match sql[at..] {
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

/// Where the whitespace and finished comments from `at` on end.
#[inline]
pub(super) fn skip(sql: &[u8], mut at: usize) -> usize {
    loop {
        match &sql[at..] {
            [b' ' | b'\t'..=b'\r', ..] => at += 1,
            rest if starts_comment(rest) => match comment_end(sql, at) {
                Some(end) => at = end,
                None => return at,
            },
            _ => return at,
        }
    }
}

/// The opening quote of a further piece of the string that ended before `at`. Only a line break,
/// with whitespace and line comments around it, joins two pieces.
#[inline]
pub(super) fn continuation(sql: &[u8], mut at: usize) -> Option<usize> {
    let mut line_broken = false;
    loop {
        match sql[at..] {
            [b'\n' | b'\r', ..] => (line_broken, at) = (true, at + 1),
            [b' ' | b'\t'..=b'\r', ..] => at += 1,
            [b'-', b'-', ..] => at = comment_end(sql, at)?,
            [b'\'', ..] if line_broken => return Some(at),
            _ => return None,
        }
    }
}
