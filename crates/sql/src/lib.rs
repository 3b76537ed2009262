//! Splits, normalises and fingerprints PostgreSQL statements in one pass.
