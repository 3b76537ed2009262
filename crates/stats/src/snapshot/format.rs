//! A snapshot as JSON. Every later release must read what any earlier one wrote.

use std::borrow::Cow;
use std::collections::BTreeSet;

use pgtally_sql::{FINGERPRINT_VERSION, Fingerprint};
use serde::{Deserialize, Serialize, Serializer};

use super::{Record, Snapshot};
use crate::aggregate::{Aggregate, stored_time};
use crate::findings::Finding;
use crate::scope::Scope;
use crate::transactions::Transactions;

/// The version of the format that [`Snapshot::to_json`] writes.
pub const SNAPSHOT_VERSION: u32 = 1;

const FORMAT: &str = "pgtally-snapshot";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Why some bytes cannot be read as a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("it is damaged or not a pgtally snapshot: {0}")]
    Damaged(String),
    #[error(
        "it was written by a newer pgtally, as snapshot version {version}; \
         this one reads up to version {SNAPSHOT_VERSION}"
    )]
    Newer { version: u32 },
    #[error(
        "its fingerprints are of version {version}, \
         and this pgtally knows only versions 1 to {FINGERPRINT_VERSION}"
    )]
    Fingerprints { version: u32 },
}

/// What every version has, whatever else changes.
#[derive(Deserialize)]
#[serde(expecting = "an object with a format and a version")]
struct Header {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct File<'a> {
    format: Cow<'a, str>,
    version: u32,
    fingerprint_version: u32,
    #[serde(with = "stored_time")]
    started: u64,
    #[serde(with = "stored_time")]
    taken: u64,
    entries: Vec<StoredEntry<'a>>,
    other: Cow<'a, Aggregate>,
    findings: Cow<'a, [Finding]>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    partial_causes: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    incidents: Cow<'a, [serde_json::Value]>,
    #[serde(default, skip_serializing_if = "Transactions::is_empty")]
    transactions: Cow<'a, Transactions>,
}

#[derive(Serialize, Deserialize)]
struct StoredEntry<'a> {
    upstream: Cow<'a, str>,
    database: Cow<'a, str>,
    user: Cow<'a, str>,
    fingerprint: Fingerprint,
    query: Cow<'a, str>,
    truncated: bool,
    tally: Cow<'a, Aggregate>,
}

impl Snapshot {
    /// Reads what [`Self::to_json`] wrote, in this release or an earlier one.
    pub fn from_json(bytes: &[u8]) -> Result<Snapshot, SnapshotError> {
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let damaged = |error: serde_json::Error| SnapshotError::Damaged(error.to_string());
        let Header { format, version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format != FORMAT {
            return Err(SnapshotError::Damaged(format!("its format is not {FORMAT:?}")));
        }
        match version {
            0 => return Err(SnapshotError::Damaged("there is no version 0".to_owned())),
            SNAPSHOT_VERSION => {}
            version => return Err(SnapshotError::Newer { version }),
        }
        let file: File<'_> = serde_json::from_slice(bytes).map_err(damaged)?;
        let version = file.fingerprint_version;
        let version = version.try_into().map_err(|_| SnapshotError::Fingerprints { version })?;

        let mut snapshot = Snapshot::new(file.started, file.taken, Aggregate::default());
        snapshot.other.merge_totals_and_callers(&file.other);
        snapshot.transactions = file.transactions.into_owned();
        snapshot.fingerprint_version = version;
        snapshot.set_findings(file.findings.into_owned());
        snapshot.partial_causes = file.partial_causes;
        snapshot.incidents = file.incidents.into_owned();
        for entry in file.entries {
            // Merging puts a list that was edited by hand in order.
            let mut sums = Box::<Aggregate>::default();
            sums.merge(&entry.tally);
            let record = Record { text: entry.query.into(), truncated: entry.truncated, sums };
            let scope = Scope::new(&entry.upstream, &entry.database, &entry.user);
            snapshot.add((entry.fingerprint, scope), record);
        }
        Ok(snapshot)
    }

    /// The whole snapshot, on one line.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("all keys are strings")
    }
}

/// As JSON, this is what [`Snapshot::from_json`] reads.
impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entries = self.entries.iter().map(|((fingerprint, scope), record)| StoredEntry {
            upstream: Cow::Borrowed(&scope.upstream),
            database: Cow::Borrowed(&scope.database),
            user: Cow::Borrowed(&scope.user),
            fingerprint: *fingerprint,
            query: Cow::Borrowed(&record.text),
            truncated: record.truncated,
            tally: Cow::Borrowed(&record.sums),
        });
        let file = File {
            format: Cow::Borrowed(FORMAT),
            version: SNAPSHOT_VERSION,
            fingerprint_version: self.fingerprint_version.into(),
            started: self.started,
            taken: self.taken,
            entries: entries.collect(),
            other: Cow::Borrowed(&self.other),
            findings: Cow::Borrowed(self.all_findings()),
            partial: !self.partial_causes.is_empty(),
            partial_causes: self.partial_causes.clone(),
            incidents: Cow::Borrowed(&self.incidents),
            transactions: Cow::Borrowed(&self.transactions),
        };
        file.serialize(serializer)
    }
}
