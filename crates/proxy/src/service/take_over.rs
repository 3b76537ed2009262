//! The new process's part of an upgrade.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, io, process};

use pgtally_observe::Summary;
use pgtally_relay::listener::Origin;
use pgtally_stats::Snapshot;
use pgtally_stats::internal::HandedSeries;

use crate::upgrade::{
    Channel, DETACH, FromNew, Go, Handover, PROTOCOL, Predecessors, Process, VARIABLE,
};

/// What the old process has handed over.
pub(super) struct Inheritance {
    pub listeners: Vec<(OwnedFd, Origin)>,
    pub taps: Vec<(pgtally_tap::Handover, Vec<OwnedFd>)>,
    /// The entries, the series and history.
    pub statistics: (Snapshot, HandedSeries, Vec<u8>),
    pub saved_file: Option<PathBuf>,
}

/// The old process, which can still call the upgrade off.
pub(super) struct OldProcess {
    process: Process,
    channel: Channel,
    older: Vec<(Process, Channel)>,
    departed: Vec<Summary>,
}

/// If this process was started by an upgrade, tells the old one why it cannot take over.
pub fn refuse_upgrade(cause: impl Display) {
    if let Ok(Some(channel)) = channel() {
        let _it_has_gone = channel.send(&FromNew::Failed { cause: cause.to_string() });
    }
}

/// This process's command, with the binary that is now at the path that it was started by.
/// /proc/self/exe would name the old file.
pub(super) fn same_command() -> Command {
    let path = OsStr::from_bytes(rustix::param::linux_execfn().to_bytes());
    let (mut command, mut arguments) = (Command::new(Path::new(".").join(path)), env::args_os());
    command.arg0(arguments.next().unwrap_or_default()).args(arguments);
    command
}

/// `None` unless this process was started by an upgrade.
pub(super) fn receive() -> io::Result<Option<(OldProcess, Inheritance)>> {
    let Some(channel) = channel()? else { return Ok(None) };
    if env::var_os(VARIABLE).is_some_and(|value| value == DETACH) {
        same_command().env(VARIABLE, "1").spawn()?;
        process::exit(0);
    }
    channel.send(&FromNew::Hello { protocols: vec![PROTOCOL], pid: process::id() })?;
    let Handover { sender, listeners, taps, predecessors, departed, series, saved_file, .. } =
        channel.receive()?;
    let listeners = listeners.into_iter().map(|origin| Ok((channel.receive_descriptor()?, origin)));
    let listeners = listeners.collect::<io::Result<_>>()?;
    let rings = |count| (0..count).map(|_| channel.receive_descriptor()).collect::<io::Result<_>>();
    let taps = taps.into_iter().map(|(tap, count)| Ok((tap, rings(count)?)));
    let taps = taps.collect::<io::Result<_>>()?;
    let older = predecessors.into_iter().map(|one| Ok((one, channel.receive_descriptor()?.into())));
    let older = older.collect::<io::Result<_>>()?;
    let snapshot = Snapshot::from_json(&channel.receive_bytes()?).map_err(io::Error::other)?;
    let statistics = (snapshot, series, channel.receive_bytes()?);
    let inheritance = Inheritance { listeners, taps, statistics, saved_file };
    Ok(Some((OldProcess { process: sender, channel, older, departed }, inheritance)))
}

impl OldProcess {
    /// Waits until it has given way. It is then one of `predecessors`.
    pub fn replace(mut self, predecessors: &Arc<Predecessors>) -> io::Result<()> {
        // Left open as standard input, the channel would outlive its being handed on.
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        let version = env!("CARGO_PKG_VERSION").to_owned();
        self.channel.send(&FromNew::Ready { pid: process::id(), version })?;
        let Go {} = self.channel.receive()?;
        self.older.push((self.process, self.channel));
        predecessors.adopt(self.older, self.departed)
    }
}

fn channel() -> io::Result<Option<Channel>> {
    let stdin = || io::stdin().as_fd().try_clone_to_owned().map(Channel::from);
    env::var_os(VARIABLE).map(|_| stdin()).transpose()
}
