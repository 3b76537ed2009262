use std::borrow::Cow;
use std::sync::Arc;

use crate::FingerprintVersion;
use crate::name::MAX_NAME_BYTES;
use crate::number::{has_number, without_numbers};

/// Which names count as one: those of partitions, generated tables and tenants. It also carries
/// the version of the fingerprints, which is the newest unless another is asked for.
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
    version: FingerprintVersion,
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
        Ok(Self {
            numbered_names,
            patterns: patterns.into(),
            version: FingerprintVersion::default(),
        })
    }

    /// The same folding, for fingerprints of `version`.
    ///
    /// ```
    /// use pgtally_sql::{FingerprintVersion, Folding, Normalizer};
    ///
    /// let sql = b"SELECT * FROM t WHERE a = 1 OR a = 2 OR a = 3";
    /// let text = |folding| Normalizer::new(folding).text(sql, Default::default());
    /// assert_eq!(text(Folding::default()), "SELECT * FROM t WHERE a = $1 OR a = $2 /* OR ... */");
    /// assert_eq!(
    ///     text(Folding::default().with_version(FingerprintVersion::V1)),
    ///     "SELECT * FROM t WHERE a = $1 OR a = $2 OR a = $3",
    /// );
    /// ```
    #[must_use]
    pub fn with_version(self, version: FingerprintVersion) -> Self {
        Self { version, ..self }
    }

    /// The version of the fingerprints.
    pub fn version(&self) -> FingerprintVersion {
        self.version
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
        } else if self.numbered_names && has_number(name, self.version) {
            without_numbers(name, self.version).for_each(push);
        } else {
            return false;
        }
        true
    }
}

fn matches<'a>(pattern: &'a [u8], name: &'a [u8]) -> bool {
    let mut parts = pattern.split(|&byte| byte == b'*');
    let middle = parts.next().and_then(|first| name.strip_prefix(first));
    let middle = middle.and_then(|rest| rest.strip_suffix(parts.next_back()?));
    let after =
        |rest: &'a [u8], part| Some(&rest[memchr::memmem::find(rest, part)? + part.len()..]);
    middle.and_then(|middle| parts.try_fold(middle, after)).is_some()
}
