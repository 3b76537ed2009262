//! How an upgrade is asked for, and how it can end.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

pub(crate) type UpgradeRequest = oneshot::Sender<Result<Upgraded, UpgradeError>>;

/// The process that now serves.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Upgraded {
    pub pid: u32,
    pub version: String,
    pub previous_pid: u32,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum UpgradeError {
    #[error("pgtally is shutting down, or has just handed over to a new process")]
    ShuttingDown,
    #[error("pgtally runs inside another command, and cannot be upgraded by itself")]
    Embedded,
    #[error(
        "pgtally is process 1, so its exit would end the container; replace the container instead"
    )]
    ProcessOne,
    #[error("cannot start {}: {cause}", path.display())]
    Start { path: PathBuf, cause: io::Error },
    #[error("the new process refused to start: {0}")]
    Refused(String),
    #[error("the new process ended before it was ready ({0})")]
    Exited(ExitStatus),
    #[error("the new process was not ready within {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("the new binary does not speak version {0} of the upgrade protocol; restart instead")]
    Protocol(u32),
    #[error("the older process {0} does not answer; end it and upgrade again")]
    Silent(u32),
    #[error("cannot hand over: {0}")]
    System(io::Error),
}
