//! From a name as it is written to the name that it means.

use crate::{Dialect, Encoding};

/// The server keeps this much of a name (`NAMEDATALEN - 1`).
pub(crate) const MAX_NAME_BYTES: usize = 63;

/// Replaces `name` by the name that the server keeps for `token`: in lower case or unquoted, and
/// cut to 63 bytes. It stays in the client's encoding, but for Unicode escapes, which give UTF-8.
///
/// ```
/// let mut name = Vec::new();
/// pgtally_sql::identifier(b"Lookup", Default::default(), &mut name);
/// assert_eq!(name, b"lookup");
/// pgtally_sql::identifier(br#""a ""B""""#, Default::default(), &mut name);
/// assert_eq!(name, br#"a "B""#);
/// ```
pub fn identifier(token: &[u8], dialect: Dialect, name: &mut Vec<u8>) {
    name.clear();
    let mut full = false;
    characters(token, dialect.encoding, |character| {
        let mut buffer = [0; 4];
        let bytes = match character {
            Character::Written(bytes) => bytes,
            Character::Meant(meant) => meant.encode_utf8(&mut buffer).as_bytes(),
        };
        full |= name.len() + bytes.len() > MAX_NAME_BYTES;
        if !full {
            name.extend_from_slice(bytes);
        }
    });
}

/// Gives `push` the whole name in UTF-8, so that the client's encoding does not count.
pub(crate) fn in_utf8(token: &[u8], encoding: Encoding, mut push: impl FnMut(u8)) {
    characters(token, encoding, |character| match character {
        Character::Written(bytes) => encoding.transcode(bytes, &mut push),
        Character::Meant(meant) => meant.encode_utf8(&mut [0; 4]).bytes().for_each(&mut push),
    });
}

enum Character<'a> {
    Written(&'a [u8]),
    Meant(char),
}

fn characters(token: &[u8], encoding: Encoding, mut visit: impl FnMut(Character<'_>)) {
    let (mut rest, quoted, escape) = match token {
        [b'u' | b'U', b'&', b'"', rest @ .., escape, b'\''] => (rest, true, Some(*escape)),
        [b'u' | b'U', b'&', b'"', rest @ ..] => (rest, true, Some(b'\\')),
        [b'"', rest @ ..] => (rest, true, None),
        _ => (token, false, None),
    };
    while let Some(&first) = rest.first() {
        let special = first == b'"' || Some(first) == escape;
        let (character, length) = if special && rest.get(1) == Some(&first) {
            (Character::Meant(first.into()), 2)
        } else if first == b'"' {
            return;
        } else if special && let Some((meant, length)) = unicode_escape(rest) {
            (Character::Meant(meant), length)
        } else if first.is_ascii() {
            (Character::Meant(if quoted { first } else { first.to_ascii_lowercase() }.into()), 1)
        } else {
            let whole = encoding.character_length(rest);
            let length = rest[..whole].iter().take_while(|&&byte| byte != b'"').count();
            (Character::Written(&rest[..length]), length)
        };
        visit(character);
        rest = &rest[length..];
    }
}

/// The character of the escape or surrogate pair that `text` starts with, and its length.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let (first, length) = code_point(text)?;
    if let Some(meant) = char::from_u32(first) {
        return Some((meant, length));
    }
    let (second, more) = code_point(&text[length..])?;
    let pair = [u16::try_from(first).ok()?, u16::try_from(second).ok()?];
    Some((char::decode_utf16(pair).next()?.ok()?, length + more))
}

fn code_point(text: &[u8]) -> Option<(u32, usize)> {
    let digits = if text.get(1) == Some(&b'+') { 2..8 } else { 1..5 };
    let add = |value: u32, &digit: &u8| Some(value * 16 + char::from(digit).to_digit(16)?);
    Some((text.get(digits.clone())?.iter().try_fold(0, add)?, digits.end))
}
