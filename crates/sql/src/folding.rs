use std::borrow::Cow;
use std::sync::Arc;

use crate::name::MAX_NAME_BYTES;

/// Which names count as one: those of partitions, generated tables and tenants.
///
/// ```
/// let folding = pgtally_sql::Folding::new(true, &["tenant_*".to_owned()]).unwrap();
/// assert_eq!(folding.fold_name("tenant_acme"), "tenant_*");
/// assert_eq!(folding.fold_name("orders_2026_11"), "orders_*");
/// assert_eq!(folding.fold_name("orders"), "orders");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Folding {
    numbered_names: bool,
    patterns: Arc<[String]>,
}

/// A pattern for names that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the pattern {pattern:?} {fault}")]
pub struct PatternError {
    pattern: String,
    fault: &'static str,
}

impl Folding {
    /// With `numbered_names`, the numbers in a name do not count. A name that matches one of
    /// `patterns`, in which `*` stands for any characters, counts as the first that it matches.
    pub fn new(numbered_names: bool, patterns: &[String]) -> Result<Self, PatternError> {
        for pattern in patterns {
            let fault = if !pattern.contains('*') {
                "has no *, so it would fold nothing"
            } else if pattern.bytes().all(|byte| byte == b'*') {
                "would fold every name"
            } else if pattern.len() > MAX_NAME_BYTES {
                "is longer than a name can be (63 bytes)"
            } else {
                continue;
            };
            return Err(PatternError { pattern: pattern.clone(), fault });
        }
        Ok(Self { numbered_names, patterns: patterns.into() })
    }

    /// What the name of a database or a user counts as.
    pub fn fold_name<'a>(&'a self, name: &'a str) -> Cow<'a, str> {
        let mut folded = Vec::new();
        if self.fold(name.as_bytes(), |byte| folded.push(byte)) {
            Cow::Owned(String::from_utf8_lossy(&folded).into_owned())
        } else {
            Cow::Borrowed(name)
        }
    }

    pub(crate) fn is_active(&self) -> bool {
        self.numbered_names || !self.patterns.is_empty()
    }

    /// Gives `push` what `name` counts as, unless that is the name itself.
    pub(crate) fn fold(&self, name: &[u8], push: impl FnMut(u8)) -> bool {
        if let Some(pattern) =
            self.patterns.iter().find(|pattern| matches(pattern.as_bytes(), name))
        {
            pattern.bytes().for_each(push);
        } else if self.numbered_names && name.iter().any(u8::is_ascii_digit) {
            without_numbers(name).for_each(push);
        } else {
            return false;
        }
        true
    }
}

/// `name` with `*` for each number, or for each run of numbers joined by `_` or `-`.
fn without_numbers(mut name: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let &byte = name.split_off_first()?;
        if !byte.is_ascii_digit() {
            return Some(byte);
        }
        while let [b'0'..=b'9', rest @ ..] | [b'_' | b'-', b'0'..=b'9', rest @ ..] = name {
            name = rest;
        }
        Some(b'*')
    })
}

fn matches<'a>(pattern: &'a [u8], name: &'a [u8]) -> bool {
    let mut parts = pattern.split(|&byte| byte == b'*');
    let middle = parts.next().and_then(|first| name.strip_prefix(first));
    let middle = middle.and_then(|rest| rest.strip_suffix(parts.next_back()?));
    let after =
        |rest: &'a [u8], part| Some(&rest[memchr::memmem::find(rest, part)? + part.len()..]);
    middle.and_then(|middle| parts.try_fold(middle, after)).is_some()
}
