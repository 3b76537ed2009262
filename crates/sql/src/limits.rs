//! The bounds that several parts of the crate share.

/// The longest normalised text, in bytes. A longer one loses its middle.
pub const MAX_TEXT_BYTES: usize = 4096;
/// Deeper brackets are only counted: no neighbours collapse there, and no number is an ordinal.
pub(crate) const MAX_DEPTH: usize = 256;
/// The most columns that a row can have (`MaxTupleAttributeNumber`).
pub(crate) const MAX_COLUMNS: usize = 1664;
/// The most dimensions that an array can have (`MAXDIM`).
pub(crate) const MAX_DIMENSIONS: usize = 6;
