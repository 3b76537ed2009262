//! Brings a snapshot of older fingerprints to the grouping of the newest version.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use pgtally_sql::{Fingerprint, FingerprintVersion, Upgrader};

use super::Snapshot;
use crate::findings;

impl Snapshot {
    /// The version of its fingerprints.
    pub fn fingerprint_version(&self) -> FingerprintVersion {
        self.fingerprint_version
    }

    /// For one that is still empty.
    #[doc(hidden)]
    pub fn with_fingerprint_version(self, fingerprint_version: FingerprintVersion) -> Self {
        Self { fingerprint_version, ..self }
    }

    /// Merges the entries that `version` counts as one. A snapshot of that version or a later
    /// one stays as it is, since merged entries cannot be taken apart.
    pub(crate) fn upgrade(&mut self, version: FingerprintVersion) {
        if self.fingerprint_version >= version {
            return;
        }
        self.fingerprint_version = version;
        let mut upgrader = Upgrader::default();
        let mut changed = HashMap::<Fingerprint, (Fingerprint, Arc<str>)>::new();
        for ((old, scope), record) in mem::take(&mut self.entries) {
            let new = upgrader.upgrade(old, &record.text);
            let new = new.map(|(fingerprint, text)| (fingerprint, Arc::from(text)));
            self.add((new.as_ref().map_or(old, |new| new.0), scope), record);
            changed.extend(new.map(|new| (old, new)));
        }

        // The new text says that the entry stands for chains of any length.
        let texts = HashMap::<_, _>::from_iter(changed.values().cloned());
        for ((fingerprint, _), record) in &mut self.entries {
            record.text = Arc::clone(texts.get(fingerprint).unwrap_or(&record.text));
        }
        self.transactions.regroup(&changed);
        let mut all = self.all_findings().to_vec();
        for found in &mut all {
            if let Some((fingerprint, text)) = changed.get(&found.fingerprint) {
                (found.fingerprint, found.query) = (*fingerprint, text.to_string());
            }
            for statement in &mut found.body {
                if let Some((fingerprint, text)) = changed.get(&statement.fingerprint) {
                    (statement.fingerprint, statement.query) = (*fingerprint, text.to_string());
                }
            }
            if let Some((parent, text)) = found.parent_fingerprint.and_then(|id| changed.get(&id)) {
                (found.parent_fingerprint, found.parent_query) =
                    (Some(*parent), Some(text.to_string()));
            }
        }
        self.set_findings(findings::merge(all));
    }

    /// Gives both the later of their versions. One that covers no time has none of its own.
    pub(super) fn match_versions(&mut self, other: &mut Self) {
        match (self.taken, other.taken) {
            (0, _) => self.fingerprint_version = other.fingerprint_version,
            (_, 0) => other.fingerprint_version = self.fingerprint_version,
            _ => {
                self.upgrade(other.fingerprint_version);
                other.upgrade(self.fingerprint_version);
            }
        }
    }

    /// Copies of the two with fingerprints of one version, if theirs differ.
    pub(crate) fn of_one_version(one: &Self, other: &Self) -> Option<[Self; 2]> {
        (one.fingerprint_version != other.fingerprint_version).then(|| {
            let (mut one, mut other) = (one.clone(), other.clone());
            one.match_versions(&mut other);
            [one, other]
        })
    }
}
