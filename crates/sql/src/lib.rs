//! Splits, normalises and fingerprints PostgreSQL statements in one pass.
//!
//! Statements that differ only in their values and spelling share a [`Fingerprint`], and their
//! normalised text holds no value. No server, catalogue or parser is needed, and invalid SQL
//! gets a fingerprint too.
//!
//! ```
//! use pgtally_sql::{Dialect, Normalizer};
//!
//! let mut normalizer = Normalizer::default();
//! let dialect = Dialect::default();
//! let inlined = b"SELECT name FROM users WHERE id IN (4, 8, 15) AND role = 'admin'";
//! let prepared = br#"select "name" from users where id in ($1) and role=$2; -- cached"#;
//!
//! assert_eq!(
//!     normalizer.scan(inlined, dialect).unwrap().fingerprint,
//!     normalizer.scan(prepared, dialect).unwrap().fingerprint,
//! );
//! assert_eq!(
//!     normalizer.text(inlined, dialect),
//!     "SELECT name FROM users WHERE id IN ($1 /*, ... */) AND role = $2",
//! );
//! ```
//!
//! [`Normalizer::scan`] is meant for every statement, and [`Normalizer::text`] for the first of
//! each fingerprint. [`Folding`] merges partitions and tenants, and [`Tags`] reads what
//! sqlcommenter and Rails put in comments. The manual's page on fingerprints has the rules.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod aliases;
mod chain;
mod constant;
mod dialect;
mod fingerprint;
mod flood;
mod folding;
mod hash;
mod keyword;
mod lexer;
mod limits;
mod list;
mod name;
mod normalizer;
mod number;
mod outline;
mod quoting;
mod reader;
mod statement;
mod tags;
mod term_filter;
mod text;
mod types;
mod upgrade;
mod walk;

pub use dialect::{Dialect, Encoding};
pub use fingerprint::{
    FINGERPRINT_VERSION, Fingerprint, FingerprintVersion, ParseFingerprintError, UnknownVersion,
};
pub use flood::{Flood, FloodEntry};
pub use folding::{Folding, PatternError};
pub use limits::MAX_TEXT_BYTES;
pub use name::identifier;
pub use normalizer::Normalizer;
pub use outline::Outline;
pub use quoting::{Reading, first_bare_backslash, first_string, has_stray_quote};
pub use statement::{Kind, Statement};
pub use tags::{TagKeys, Tags};
pub use upgrade::Upgrader;
