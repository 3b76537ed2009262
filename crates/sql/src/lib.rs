//! Splits, normalises and fingerprints PostgreSQL statements in one pass.

mod dialect;
mod fingerprint;
mod folding;
mod statement;
mod tags;

pub use dialect::{Dialect, Encoding};
pub use fingerprint::{FINGERPRINT_VERSION, Fingerprint, ParseFingerprintError};
pub use folding::{Folding, PatternError};
pub use statement::{Kind, Statement};
pub use tags::{TagKeys, Tags};

/// The longest normalised text, in bytes. A longer one loses its middle.
pub const MAX_TEXT_BYTES: usize = 4096;
