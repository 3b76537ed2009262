//! What is wrong with a configuration, and where.

use std::fmt;
use std::path::PathBuf;

/// A fault in the settings. It reads `FILE:LINE: KEY: CAUSE`, less the parts that do not apply.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigError {
    pub(super) file: Option<PathBuf>,
    pub(super) line: Option<usize>,
    pub(super) key: Option<String>,
    pub(super) cause: String,
}

/// Why one value cannot be used. It never repeats an address, which might hold a password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(pub(super) String);

impl ConfigError {
    pub(super) fn new(cause: impl fmt::Display) -> ConfigError {
        ConfigError { file: None, line: None, key: None, cause: cause.to_string() }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, _) => {}
        }
        if let Some(key) = &self.key {
            write!(f, "{}: ", key.escape_debug())?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for ConfigError {}

pub(super) fn invalid<T>(cause: impl Into<String>) -> Result<T, InvalidValue> {
    Err(InvalidValue(cause.into()))
}
