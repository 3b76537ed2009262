use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The newest version of the algorithm, which is the default.
pub const FINGERPRINT_VERSION: u32 = 2;

/// A version of the algorithm. Within a version, a statement's fingerprint never changes.
///
/// [`Folding::with_version`](crate::Folding::with_version) selects one. Serde reads and writes
/// it as its number.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "u32", into = "u32")]
#[non_exhaustive]
pub enum FingerprintVersion {
    /// Chains, written arrays and hexadecimal names make an entry for each variation.
    V1 = 1,
    /// Those are grouped too. Every other statement has its fingerprint of version 1.
    #[default]
    V2 = 2,
}

/// There is no such version of fingerprints.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no fingerprint version {0}; the versions are 1 and {FINGERPRINT_VERSION}")]
pub struct UnknownVersion(u32);

impl TryFrom<u32> for FingerprintVersion {
    type Error = UnknownVersion;

    fn try_from(number: u32) -> Result<Self, Self::Error> {
        match number {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            _ => Err(UnknownVersion(number)),
        }
    }
}

impl From<FingerprintVersion> for u32 {
    fn from(version: FingerprintVersion) -> Self {
        version as Self
    }
}

impl fmt::Display for FingerprintVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        u32::from(*self).fmt(f)
    }
}

/// What statements of one shape have in common, written as 16 lowercase hex digits.
///
/// ```
/// let fingerprint: pgtally_sql::Fingerprint = "00000000000000ff".parse().unwrap();
/// assert_eq!(fingerprint.to_bits(), 255);
/// assert_eq!(fingerprint.to_string(), "00000000000000ff");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(u64);

/// The text was not 16 hex digits.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a fingerprint is 16 hex digits")]
#[non_exhaustive]
pub struct ParseFingerprintError;

impl Fingerprint {
    /// The fingerprint with these bits.
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The bits, which are evenly spread, though not secret.
    pub const fn to_bits(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint({self})")
    }
}

impl FromStr for Fingerprint {
    type Err = ParseFingerprintError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() != 16 || text.starts_with('+') {
            return Err(ParseFingerprintError);
        }
        u64::from_str_radix(text, 16).map(Self).map_err(|_| ParseFingerprintError)
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
