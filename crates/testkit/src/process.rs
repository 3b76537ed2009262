//! Child processes that do not outlive their test.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::wait::{eventually_some, poll};

/// A [`Child`] that is ended and waited for on drop.
#[derive(Debug)]
pub struct Process {
    child: Child,
    last_signal: Signal,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Process {
        or_panic(Process::try_spawn(command))
    }

    pub fn try_spawn(command: &mut Command) -> Result<Process> {
        let child =
            command.spawn().with_context(|| format!("cannot start {}", describe(command)))?;
        Ok(Process { child, last_signal: Signal::KILL })
    }

    /// Sends `signal` on drop before resorting to SIGKILL, for a program with children of its own.
    pub fn ended_by(mut self, signal: Signal) -> Process {
        self.last_signal = signal;
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the process takes a signal");
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Waits for the process to end by itself, but not for ever.
    #[track_caller]
    pub fn exit_status(&mut self) -> ExitStatus {
        eventually_some("the process exits", || self.child.try_wait().ok().flatten())
    }
}

/// Runs `command` to its end and returns its standard output; panics with all it printed if it fails.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    or_panic(try_run(command))
}

pub fn try_run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {}", describe(command)))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{} failed ({})\n{stdout}{stderr}",
        describe(command),
        output.status
    );
    Ok(stdout.into_owned())
}

/// Runs `command` with our own output, and fails if it does.
pub fn show(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

/// A loopback port that was free a moment ago, for programs that cannot listen on port 0.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("loopback has a free port");
    listener.local_addr().expect("a listener has an address").port()
}

impl Deref for Process {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.last_signal != Signal::KILL && self.is_running() {
            let _ = kill_process(Pid::from_child(&self.child), self.last_signal);
            poll(Duration::from_secs(10), || (!self.is_running()).then_some(()));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    format!("`{}`", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}
