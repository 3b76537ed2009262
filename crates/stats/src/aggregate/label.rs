//! Who called: an application, and the tags that it sent.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use pgtally_sql::Tags;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::scope::bounded_name;

/// The value of the calls that lack a tag or an application.
pub const NO_VALUE: &str = "(none)";
/// The value that stands for all those that are not listed.
pub const OTHER_VALUES: &str = "(other)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredLabel", into = "StoredLabel")]
#[non_exhaustive]
pub struct Label {
    pub application: Box<str>,
    pub tags: Tags,
    pub hash: u64,
}

/// A part of a label that calls are grouped or picked by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Dimension {
    Application,
    Tag(String),
}

impl Label {
    pub fn new(application: &str, tags: Tags) -> Arc<Self> {
        Arc::new(Self::of(application, tags))
    }

    pub fn tag_map(&self) -> BTreeMap<String, String> {
        self.tags.iter().map(|(key, value)| (key.into(), value.into())).collect()
    }

    pub fn text_bytes(&self) -> usize {
        self.application.len() + self.tags.as_str().len()
    }

    pub fn value(&self, dimension: &Dimension) -> &str {
        self.value_of(dimension.key())
    }

    /// The code that it stands for, in the words of its tags.
    pub fn route(&self) -> Option<String> {
        let tag = |key| self.tags.iter().find(|tag| tag.0 == key).map(|tag| tag.1.to_owned());
        let action = || Some(format!("{}#{}", tag("controller")?, tag("action")?));
        let any = || self.tags.iter().next().map(|(key, value)| format!("{key}={value}"));
        tag("route")
            .or_else(|| tag("job"))
            .or_else(action)
            .or_else(|| tag("controller"))
            .or_else(any)
    }

    /// `key` is a [`Dimension::key`].
    pub(crate) fn value_of(&self, key: &str) -> &str {
        let value = match key {
            "" => &self.application,
            _ => self.tags.iter().find(|tag| tag.0 == key).map_or("", |tag| tag.1),
        };
        if value.is_empty() { NO_VALUE } else { value }
    }

    /// The [`Dimension::key`] of its application and of each of its tags.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        [""].into_iter().chain(self.tags.iter().map(|(key, _)| key))
    }

    /// The hash that a label without tags would have with `tags`.
    #[inline]
    pub(crate) fn hash_with(application_hash: u64, tags: &Tags) -> u64 {
        match tags.is_empty() {
            true => application_hash,
            false => xxh3_64_with_seed(tags.as_str().as_bytes(), application_hash),
        }
    }

    fn of(application: &str, tags: Tags) -> Self {
        let application: Box<str> = bounded_name(application).into();
        let hash = Self::hash_with(xxh3_64_with_seed(application.as_bytes(), 0), &tags);
        Self { application, tags, hash }
    }
}

impl Dimension {
    /// Its stored name. No tag has the empty one.
    pub(crate) fn key(&self) -> &str {
        match self {
            Self::Application => "",
            Self::Tag(key) => key,
        }
    }
}

/// `application`, or a tag's key. Any key may follow `tag:`.
impl FromStr for Dimension {
    type Err = std::convert::Infallible;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name {
            "application" => Self::Application,
            key => Self::Tag(key.strip_prefix("tag:").unwrap_or(key).to_owned()),
        })
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Application => f.write_str("application"),
            Self::Tag(key) if key == "application" => f.write_str("tag:application"),
            Self::Tag(key) => f.write_str(key),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredLabel {
    application: String,
    tags: BTreeMap<String, String>,
}

impl From<StoredLabel> for Label {
    fn from(StoredLabel { application, tags }: StoredLabel) -> Self {
        Self::of(&application, tags.into_iter().collect())
    }
}

impl From<Label> for StoredLabel {
    fn from(label: Label) -> Self {
        Self { tags: label.tag_map(), application: label.application.into() }
    }
}
