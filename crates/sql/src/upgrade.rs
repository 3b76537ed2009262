//! From a stored statement of fingerprint version 1 to what it is in the newest version.

use std::borrow::Cow;

use crate::text::is_name_character;
use crate::{Dialect, Fingerprint, FingerprintVersion, Folding, Normalizer};

/// Gives stored statements of version 1 their newest fingerprint, from their normalised text.
///
/// ```
/// use pgtally_sql::{FingerprintVersion, Folding, Normalizer, Upgrader};
///
/// let stored = "DELETE FROM t WHERE a = $1 OR a = $2 OR a = $3";
/// let mut old = Normalizer::new(Folding::default().with_version(FingerprintVersion::V1));
/// let fingerprint = old.scan(stored.as_bytes(), Default::default()).unwrap().fingerprint;
///
/// let (_, text) = Upgrader::default().upgrade(fingerprint, stored).unwrap();
/// assert_eq!(text, "DELETE FROM t WHERE a = $1 OR a = $2 /* OR ... */");
/// ```
#[derive(Debug)]
pub struct Upgrader {
    old: Normalizer,
    new: Normalizer,
}

impl Upgrader {
    /// The new fingerprint and text, if the fingerprint changes.
    ///
    /// It is `None` too if `text` does not give back `fingerprint`, as when it has lost its middle:
    /// what the statement was is then unknown.
    pub fn upgrade(
        &mut self,
        fingerprint: Fingerprint,
        text: &str,
    ) -> Option<(Fingerprint, String)> {
        let dialect = Dialect::default();
        let mut is_stored = |sql: &str| {
            self.old.scan(sql.as_bytes(), dialect).is_some_and(|old| old.fingerprint == fingerprint)
        };
        let (sql, folded) = if is_stored(text) {
            (Cow::Borrowed(text), Vec::new())
        } else {
            let (sql, folded) = quote_folded_names(text);
            is_stored(&sql).then_some((Cow::Owned(sql), folded))?
        };
        let (new, text) = self.new.stored(&sql).filter(|(new, _)| *new != fingerprint)?;
        let unquote = |text: String, name: &&str| text.replace(&format!("\"{name}\""), name);
        Some((new, folded.iter().fold(text, unquote)))
    }
}

impl Default for Upgrader {
    fn default() -> Self {
        let old = Normalizer::new(Folding::default().with_version(FingerprintVersion::V1));
        Self { old, new: Normalizer::default() }
    }
}

/// A folded name counts as that name in quotes: `orders_*` as `"orders_*"`. Gives those names too.
fn quote_folded_names(text: &str) -> (String, Vec<&str>) {
    let (mut quoted, mut names) = (String::new(), Vec::new());
    let is_part = |character| is_name_character(character) || character == '*';
    for (index, outside) in text.split('"').enumerate() {
        if index % 2 == 1 {
            quoted.extend(["\"", outside, "\""]);
            continue;
        }
        for piece in outside.split_inclusive(|character| !is_part(character)) {
            let word = piece.trim_end_matches(|character| !is_part(character));
            if word.contains('*') && word.contains(char::is_alphabetic) && !word.contains('$') {
                quoted.extend(["\"", word, "\"", &piece[word.len()..]]);
                names.push(word);
            } else {
                quoted.push_str(piece);
            }
        }
    }
    names.sort_unstable();
    names.dedup();
    (quoted, names)
}
