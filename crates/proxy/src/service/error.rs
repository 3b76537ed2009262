//! Why the service cannot start, reload or save.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use pgtally_relay::RelayError;
use pgtally_tap::TapError;

use crate::settings::{ConfigError, SecretError};

/// Its `Display` is the whole message, cause included.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ServiceError(#[from] Fault);

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Config(ConfigError),
    #[error(transparent)]
    Relay(RelayError),
    #[error(transparent)]
    Tap(TapError),
    #[error("tap.{0}: a new tap needs a restart, since the privilege to capture is not kept")]
    NewTap(String),
    #[error("{0}: a change needs a restart, since the privilege to capture is not kept")]
    ChangedTap(String),
    #[error("{key}: {cause}")]
    Secret { key: &'static str, cause: SecretError },
    #[error("{section}.listen: cannot listen on {address}: {cause}")]
    Listen { section: &'static str, address: SocketAddr, cause: io::Error },
    #[error("{key}: a change from {from} to {to} needs a restart or `pgtally upgrade`")]
    NeedsRestart { key: String, from: String, to: String },
    #[error("stats.save: cannot save to {}: {cause}", path.display())]
    Save { path: PathBuf, cause: io::Error },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl From<ConfigError> for ServiceError {
    fn from(error: ConfigError) -> Self {
        Fault::Config(error).into()
    }
}

impl From<RelayError> for ServiceError {
    fn from(error: RelayError) -> Self {
        Fault::Relay(error).into()
    }
}
