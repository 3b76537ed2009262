use std::io;
use std::path::PathBuf;

use crate::address::ListenAddress;

/// Why the relay cannot start with, or change to, a configuration.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RelayError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: ListenAddress, cause: io::Error },
    #[error("{key} {}: {cause}", path.display())]
    Certificate { key: &'static str, path: PathBuf, cause: String },
    #[error(
        "upstream_tls verifies the server, but the system has no root certificates: set upstream_ca"
    )]
    NoRoots,
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot start a worker: {0}")]
    Worker(io::Error),
}
