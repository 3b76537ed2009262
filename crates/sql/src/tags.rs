//! The tags that sqlcommenter and Rails put in comments.

use std::sync::Arc;

use crate::{Dialect, Encoding, lexer};

/// A longer value is cut.
const MAX_VALUE_BYTES: usize = 128;
/// A tag that would take a statement's tags past this is dropped.
const MAX_TAGS_BYTES: usize = 1024;

/// The keys whose values may be kept. Everything else in a comment is dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TagKeys {
    keys: Arc<[String]>,
}

/// The tags of a statement, sorted by key.
///
/// A value has at most 128 bytes and no control characters, and all tags together at most 1 KiB.
///
/// ```
/// use pgtally_sql::{Dialect, TagKeys, Tags};
///
/// let keys = TagKeys::new(&["route".to_owned(), "action".to_owned()]);
/// let mut tags = Tags::default();
/// tags.read(b"SELECT 1 /*route='%2Fcart',user='ann'*/ /*action:show*/", Dialect::default(), &keys);
/// assert_eq!(Vec::from_iter(tags.iter()), [("action", "show"), ("route", "/cart")]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tags {
    /// A line `key=value` for each.
    lines: String,
}

impl TagKeys {
    /// Allows `keys`, which compare exactly.
    pub fn new(keys: &[String]) -> Self {
        Self { keys: keys.into() }
    }
}

impl Tags {
    /// Replaces these tags by those in the comments of `sql`. Of two with one key, the first counts.
    pub fn read(&mut self, sql: &[u8], dialect: Dialect, keys: &TagKeys) {
        self.lines.clear();
        if keys.keys.is_empty() {
            return;
        }
        lexer::comments(sql, dialect, |mut comment| {
            while let Some((key, value)) = next_pair(&mut comment) {
                if let Some(key) = keys.keys.iter().find(|allowed| allowed.as_bytes() == key) {
                    self.insert_written(key, value, dialect.encoding);
                }
            }
        });
    }

    /// The keys and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        // Searching bytes costs a third of searching characters, and every tagged call comes here.
        let mut rest = self.lines.as_str();
        std::iter::from_fn(move || {
            let (line, after) = rest.split_at(memchr::memchr(b'\n', rest.as_bytes())?);
            let (key, value) = line.split_at(line.bytes().position(|byte| byte == b'=')?);
            rest = &after[1..];
            Some((key, &value[1..]))
        })
    }

    /// Whether there is no tag.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// A line `key=value` for each tag. Only equal tags give equal strings.
    pub fn as_str(&self) -> &str {
        self.lines.strip_suffix('\n').unwrap_or_default()
    }

    fn insert_written(&mut self, key: &str, value: Value<'_>, encoding: Encoding) {
        let (Value::Bare(written) | Value::Quoted(written)) = value;
        // Three bytes for each that is kept, in case all are percent-encoded.
        let text = encoding.decode(&written[..written.len().min(3 * (MAX_VALUE_BYTES + 4))]);
        if matches!(value, Value::Bare(_))
            || memchr::memchr2(b'%', b'\\', text.as_bytes()).is_none()
        {
            return self.insert(key, &text);
        }
        let mut buffer = [0; MAX_VALUE_BYTES + 4];
        let length = buffer
            .iter_mut()
            .zip(unescape(text.as_bytes()))
            .map(|(slot, byte)| *slot = byte)
            .count();
        self.insert(key, &String::from_utf8_lossy(&buffer[..length]));
    }

    fn insert(&mut self, key: &str, value: &str) {
        let fitting = (0..=MAX_VALUE_BYTES.min(value.len())).rev().find_map(|end| value.get(..end));
        let value = fitting.unwrap_or_default();
        if value.is_empty()
            || key.bytes().any(|byte| matches!(byte, b'=' | b'\n'))
            || self.lines.len() + key.len() + value.len() + 2 > MAX_TAGS_BYTES
        {
            return;
        }
        let mut at = 0;
        for (known, value) in self.iter().take_while(|&(known, _)| known <= key) {
            if known == key {
                return;
            }
            at += known.len() + value.len() + 2;
        }
        let mut put = |text: &str| {
            self.lines.insert_str(at, text);
            at += text.len();
        };
        put(key);
        put("=");
        match value.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
            true => put(value),
            false => put(&value.replace(char::is_control, " ")),
        }
        put("\n");
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut tags = Self::default();
        pairs.into_iter().for_each(|(key, value)| tags.insert(key.as_ref(), value.as_ref()));
        tags
    }
}

#[derive(Clone, Copy)]
enum Value<'a> {
    /// As in `action:show`.
    Bare(&'a [u8]),
    /// As in `route='%2Fcart'`.
    Quoted(&'a [u8]),
}

/// Takes a pair from the start of `comment`. Prose and commented-out SQL end the search.
fn next_pair<'a>(comment: &mut &'a [u8]) -> Option<(&'a [u8], Value<'a>)> {
    let (key, rest) = split_key(comment)?;
    let value = if let [b'\'', rest @ ..] = rest {
        let mut end = 0;
        while *rest.get(end)? != b'\'' {
            end += if rest[end] == b'\\' { 2 } else { 1 };
        }
        let after = &rest[end + 1..];
        let is_spaced = after.first().is_some_and(u8::is_ascii_whitespace);
        let after_comma = after.trim_ascii_start().strip_prefix(b",");
        *comment = after_comma.unwrap_or(if is_spaced { after } else { b"" });
        Value::Quoted(&rest[..end])
    } else {
        let end = rest.iter().position(|byte| *byte == b',' || byte.is_ascii_whitespace());
        let (value, after) = rest.split_at(end.unwrap_or(rest.len()));
        // Other words may follow a value up to the next comma, as in `job:Daily digest,action:run`.
        *comment = if !value.is_empty() && split_key(after).is_some() {
            after
        } else {
            memchr::memchr(b',', after).map_or(b"", |comma| &after[comma + 1..])
        };
        Value::Bare(value)
    };
    Some((key, value))
}

/// The key that `text` starts with, and what follows its `=` or `:`.
fn split_key(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.trim_ascii_start();
    let is_key = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.%".contains(byte);
    match text.split_at(text.iter().position(|byte| !is_key(byte))?) {
        (key, [b'=' | b':', rest @ ..]) => Some((key, rest)),
        _ => None,
    }
}

/// Undoes sqlcommenter's `\'` and percent-encoding.
fn unescape(mut text: &[u8]) -> impl Iterator<Item = u8> {
    let hex = |digit: u8| char::from(digit).to_digit(16).unwrap_or(0) as u8;
    std::iter::from_fn(move || {
        // Its Python version doubles each % for the driver, which halves them only if there are parameters.
        if text.starts_with(b"%%") {
            text = &text[1..];
        }
        let (byte, rest) = match text {
            [b'%', high, low, rest @ ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                (hex(*high) << 4 | hex(*low), rest)
            }
            [b'\\', byte @ (b'\'' | b'\\'), rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return None,
        };
        text = rest;
        Some(byte)
    })
}
