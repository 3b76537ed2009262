use std::sync::Arc;

/// The keys whose values may be kept. Everything else in a comment is dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TagKeys {
    sorted: Arc<[String]>,
}

/// The tags of a statement, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tags {
    /// `key=value` pairs, each but the last ended by a newline.
    text: String,
}

impl TagKeys {
    /// Allows `keys`, which compare exactly.
    pub fn new(keys: &[String]) -> Self {
        let mut sorted = keys.to_vec();
        sorted.sort();
        sorted.dedup();
        Self { sorted: sorted.into() }
    }
}

impl Tags {
    /// The keys and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.split(',').filter_map(|pair| pair.split_once('='))
    }

    /// Whether there is no tag.
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// All tags as `key=value,key=value`. Equal tags give equal strings.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs
            .into_iter()
            .map(|(key, value)| format!("{}={}", key.as_ref(), value.as_ref()))
            .collect();
        pairs.sort();
        Self { text: pairs.join(",") }
    }
}
