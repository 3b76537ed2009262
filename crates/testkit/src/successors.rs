//! The processes that upgrades start, which are no children of the test.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};

use crate::Value;

/// Kills them on drop. They are known by the `ready` lines in their shared log.
#[derive(Debug)]
pub struct Successors {
    pub(crate) log: fs::File,
    /// In the arguments of each, so a pid that was used again is told apart.
    pub(crate) config_file: PathBuf,
}

impl Successors {
    #[track_caller]
    pub fn signal(&self, pid: u32, signal: Signal) {
        kill_process(self.running(pid).expect("it still runs"), signal).expect("it takes a signal");
    }

    fn running(&self, pid: u32) -> Option<Pid> {
        let arguments = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let is_ours =
            arguments.split('\0').any(|argument| self.config_file.as_os_str() == argument);
        Pid::from_raw(pid.cast_signed()).filter(|_| is_ours)
    }
}

impl Drop for Successors {
    fn drop(&mut self) {
        let log = std::io::read_to_string(&self.log).unwrap_or_default();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let pids = events
            .filter(|event| event["message"] == "ready")
            .filter_map(|ready| ready["pid"].as_u64());
        for pid in pids.skip(1).filter_map(|pid| self.running(pid as u32)) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}
