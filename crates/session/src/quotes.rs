//! Guesses whether SQL has a stray quote, for when the server has not said what it thinks of it.

use memchr::memmem;

use crate::reader::Text;

/// Whether a string never ends, or ends in the middle of a word as in `'O'Brien'`.
pub(crate) fn has_stray_quote(text: Text<'_>) -> bool {
    let sql = text.bytes;
    let past = |from: usize, end: &[u8]| {
        memmem::find(&sql[from..], end).map_or(sql.len(), |at| from + at + end.len())
    };
    let mut at = 0;
    while at < sql.len() {
        at = match sql[at..] {
            [b'-', b'-', ..] => past(at, b"\n"),
            [b'/', b'*', ..] => past(at + 2, b"*/"),
            [b'"', ..] => past(at + 1, b"\""),
            [b'$', ..] => {
                dollar_quote(&sql[at..]).map_or(at + 1, |quote| past(at + quote.len(), quote))
            }
            [b'\'', ..] => {
                let prefixed = matches!(sql[..at], [.., before, b'E' | b'e'] if !is_word(before));
                let escapes = prefixed || !text.dialect.standard_conforming_strings;
                match string_end(sql, at + 1, escapes) {
                    None => return !text.truncated,
                    Some(end) if sql.get(end).copied().is_some_and(is_word) => return true,
                    Some(end) => end,
                }
            }
            _ => at + 1,
        };
    }
    false
}

fn string_end(sql: &[u8], mut at: usize, escapes: bool) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'\'', b'\\', sql.get(at..)?)?;
        at += match sql[at..] {
            [b'\\', ..] => 1 + usize::from(escapes),
            [_, b'\'', ..] => 2,
            _ => return Some(at + 1),
        };
    }
}

/// The `$tag$` that `sql` begins with.
fn dollar_quote(sql: &[u8]) -> Option<&[u8]> {
    let tag = sql[1..].iter().take_while(|&&byte| is_word(byte)).count();
    sql.get(..tag + 2).filter(|quote| quote.ends_with(b"$") && !quote[1].is_ascii_digit())
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_stray(sql: &str, truncated: bool) -> bool {
        has_stray_quote(Text { bytes: sql.as_bytes(), truncated, dialect: Default::default() })
    }

    #[test]
    fn stray_quotes_are_found_in_any_number() {
        for sql in [
            "SELECT 'it's mine'",
            "SELECT 'O'Brien and D'Arcy'",
            "SELECT 'the dogs' bowl'",
            "SELECT $1, 'the dogs' bowl' WHERE a = 'b'",
        ] {
            assert!(is_stray(sql, false), "{sql}");
        }
    }

    #[test]
    fn quotes_in_their_place_are_not_stray() {
        for sql in [
            r"SELECT 'it''s', '', E'it\'s', 'c:\', date'\' -- don't",
            r#"SELECT /* don't */ "it's", $$it's$$, $a$it's$a$, $1, $"#,
        ] {
            assert!(!is_stray(sql, false), "{sql}");
        }
        assert!(!is_stray("SELECT 'cut sho", true));
    }
}
