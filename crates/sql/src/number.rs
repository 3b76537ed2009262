//! The numbers in a generated name: decimal, hexadecimal, or a UUID.

use crate::FingerprintVersion;
use crate::name::MAX_NAME_BYTES;

/// A part of a name that has this many hex digits and nothing else is no word.
const LONG_HEX_DIGITS: usize = 8;
/// A shorter one could be `dec2026`, so it must have a letter after a digit.
const SHORT_HEX_DIGITS: usize = 6;
/// So must one that runs on from a word, as in `tmp4f3a…`, which may itself end in hex digits.
const ATTACHED_HEX_DIGITS: usize = 12;
const UUID: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

pub(crate) fn has_number(name: &[u8], version: FingerprintVersion) -> bool {
    name.iter().any(u8::is_ascii_digit)
        || (0..name.len().saturating_sub(LONG_HEX_DIGITS - 1))
            .any(|at| number_end(name, at, version).is_some())
}

/// `name` with `*` for each number, or for each run of numbers joined by `_` or `-`.
pub(crate) fn without_numbers(
    name: &[u8],
    version: FingerprintVersion,
) -> impl Iterator<Item = u8> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let &byte = name.get(at)?;
        let Some(end) = number_end(name, at, version) else {
            at += 1;
            return Some(byte);
        };
        at = end;
        while name.get(at).is_some_and(is_separator)
            && let Some(end) = number_end(name, at + 1, version)
        {
            at = end;
        }
        Some(b'*')
    })
}

/// Where the number that starts at `at` ends, if one starts there.
#[inline]
fn number_end(name: &[u8], at: usize, version: FingerprintVersion) -> Option<usize> {
    let (before, rest) = name.split_at(at);
    if version > FingerprintVersion::V1
        && rest.first()?.is_ascii_hexdigit()
        && !before.last().is_some_and(u8::is_ascii_hexdigit)
    {
        let is_attached = before.last().is_some_and(u8::is_ascii_alphanumeric);
        let length = uuid_length(rest, name.len() == MAX_NAME_BYTES)
            .or_else(|| hexadecimal_length(rest, is_attached));
        if let Some(length) = length {
            return Some(at + length);
        }
    }
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (digits > 0).then_some(at + digits)
}

/// A name of the greatest length `may_be_cut` in the middle of its UUID.
fn uuid_length(text: &[u8], may_be_cut: bool) -> Option<usize> {
    let fits = |&(byte, &form): &(&u8, &u8)| {
        if form == b'x' { byte.is_ascii_hexdigit() } else { is_separator(byte) }
    };
    let length = text.iter().zip(UUID).take_while(fits).count();
    let is_cut = may_be_cut && length == text.len() && length > LONG_HEX_DIGITS;
    let ends_part = !text.get(length).is_some_and(u8::is_ascii_alphanumeric);
    (length == UUID.len() && ends_part || is_cut).then_some(length)
}

fn hexadecimal_length(text: &[u8], is_attached: bool) -> Option<usize> {
    let length = text.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let is_mixed = || text[..length].windows(2).any(|pair| pair[0] <= b'9' && pair[1] > b'9');
    let is_number = if is_attached {
        length >= ATTACHED_HEX_DIGITS && is_mixed()
    } else {
        length >= LONG_HEX_DIGITS || length >= SHORT_HEX_DIGITS && is_mixed()
    };
    (is_number && !text.get(length).is_some_and(u8::is_ascii_alphanumeric)).then_some(length)
}

fn is_separator(byte: &u8) -> bool {
    matches!(byte, b'_' | b'-')
}
