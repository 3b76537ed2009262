use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{add, take_away};

/// Further codes are counted as `other`.
const MAX_SQLSTATES: usize = 32;

/// Five digits or capital letters, or `other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Sqlstate([u8; 5]);

/// Counts by SQLSTATE, in the order of their first appearance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, u64>", into = "BTreeMap<String, u64>")]
pub struct Errors(Vec<(Sqlstate, u64)>);

impl Sqlstate {
    const OTHER: Self = Self(*b"other");

    pub fn new(code: &[u8]) -> Self {
        let is_valid = code.iter().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        code.try_into().ok().filter(|_| is_valid).map_or(Self::OTHER, Self)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl From<String> for Sqlstate {
    fn from(code: String) -> Self {
        Self::new(code.as_bytes())
    }
}

impl From<Sqlstate> for String {
    fn from(code: Sqlstate) -> Self {
        code.as_str().to_owned()
    }
}

impl Errors {
    pub fn total(&self) -> u64 {
        self.iter().fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Sqlstate, u64)> {
        self.0.iter().copied()
    }

    pub fn commonest(&self) -> Option<Sqlstate> {
        self.iter().max_by_key(|&(code, count)| (count, code)).map(|(code, _)| code)
    }

    /// Adds the codes that are listed already. The others are listed at zero, and returned.
    pub fn merge_listed(&mut self, other: &Errors) -> Errors {
        let listed = self.0.len();
        let mut new = Errors::default();
        for (code, count) in other.iter() {
            match self.list(code) {
                index if index < listed => add(&mut self.0[index].1, count),
                index => new.add(self.0[index].0, count),
            }
        }
        new
    }

    pub fn add(&mut self, code: Sqlstate, count: u64) {
        let index = self.list(code);
        add(&mut self.0[index].1, count);
    }

    pub fn merge(&mut self, other: &Errors) {
        other.iter().for_each(|(code, count)| self.add(code, count));
    }

    pub fn subtract(&mut self, earlier: &Errors) {
        for (code, count) in earlier.iter() {
            if let Some(index) = self.position(code).or(self.position(Sqlstate::OTHER)) {
                take_away(&mut self.0[index].1, count);
            }
        }
        self.0.retain(|&(_, count)| count > 0);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn to_map(&self) -> BTreeMap<String, u64> {
        self.iter().map(|(code, count)| (code.as_str().to_owned(), count)).collect()
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<(Sqlstate, u64)>()
    }

    fn position(&self, code: Sqlstate) -> Option<usize> {
        self.iter().position(|(listed, _)| listed == code)
    }

    /// Where `code` is counted, after making room for it if there is any.
    fn list(&mut self, code: Sqlstate) -> usize {
        if let Some(index) = self.position(code) {
            return index;
        }
        let named = self.iter().filter(|&(listed, _)| listed != Sqlstate::OTHER).count();
        if named >= MAX_SQLSTATES && code != Sqlstate::OTHER {
            return self.list(Sqlstate::OTHER);
        }
        self.0.push((code, 0));
        self.0.len() - 1
    }
}

impl PartialEq for Errors {
    fn eq(&self, other: &Self) -> bool {
        self.to_map() == other.to_map()
    }
}

impl From<BTreeMap<String, u64>> for Errors {
    fn from(counts: BTreeMap<String, u64>) -> Self {
        let mut errors = Self::default();
        for (code, count) in counts {
            errors.add(Sqlstate::new(code.as_bytes()), count);
        }
        errors
    }
}

impl From<Errors> for BTreeMap<String, u64> {
    fn from(errors: Errors) -> Self {
        errors.to_map()
    }
}
