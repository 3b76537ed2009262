//! What names an entry.

use std::borrow::Cow;
use std::sync::Arc;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The server's names have 63 bytes, and decoding one can triple that.
const MAX_NAME_BYTES: usize = 192;

/// Where a statement ran, and as whom.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "[String; 3]", into = "[String; 3]")]
#[non_exhaustive]
pub struct Scope {
    pub upstream: Box<str>,
    pub database: Box<str>,
    pub user: Box<str>,
    upstream_hash: u64,
    hash: u64,
}

/// An entry's key, small enough to copy and compare on every call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Id {
    pub scope: u64,
    pub fingerprint: Fingerprint,
}

impl Scope {
    pub fn new(upstream: &str, database: &str, user: &str) -> Arc<Self> {
        let (database, user) = (bounded_name(database), bounded_name(user));
        let upstream_hash = xxh3_64_with_seed(upstream.as_bytes(), 0);
        let database_hash = xxh3_64_with_seed(database.as_bytes(), upstream_hash);
        Arc::new(Self {
            upstream: upstream.into(),
            upstream_hash,
            hash: xxh3_64_with_seed(user.as_bytes(), database_hash),
            database: database.into(),
            user: user.into(),
        })
    }

    pub(crate) fn names(&self) -> [&str; 3] {
        [&self.upstream, &self.database, &self.user]
    }

    pub fn id(&self, fingerprint: Fingerprint) -> Id {
        Id { scope: self.hash, fingerprint }
    }

    /// A key that all databases and users of the upstream share.
    pub fn upstream_id(&self, fingerprint: Fingerprint) -> Id {
        Id { scope: self.upstream_hash, fingerprint }
    }
}

impl From<[String; 3]> for Scope {
    fn from([upstream, database, user]: [String; 3]) -> Self {
        Arc::unwrap_or_clone(Self::new(&upstream, &database, &user))
    }
}

impl From<Scope> for [String; 3] {
    fn from(scope: Scope) -> Self {
        [scope.upstream, scope.database, scope.user].map(String::from)
    }
}

impl Id {
    pub fn with(self, fingerprint: Fingerprint) -> Self {
        Self { fingerprint, ..self }
    }
}

pub(crate) fn bounded_name(name: &str) -> Cow<'_, str> {
    shortened(name, MAX_NAME_BYTES)
}

/// `text` within `max_bytes`. It loses its middle, since a statement's end says the most.
pub fn shortened(text: &str, max_bytes: usize) -> Cow<'_, str> {
    const GAP: &str = " ... ";
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let half = (max_bytes - GAP.len()) / 2;
    let head = (0..=half).rev().find_map(|end| text.get(..end)).unwrap_or_default();
    let tail = (text.len() - half..).find_map(|start| text.get(start..)).unwrap_or_default();
    Cow::Owned([head, GAP, tail].concat())
}
