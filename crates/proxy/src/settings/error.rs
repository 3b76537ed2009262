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
