//! Runs the command to its end, outliving the signals that are meant for it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use pgtally_proxy::service::raise_descriptor_limit;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

/// Returns the status as a shell gives it: 128 plus the signal's number if one ended the command.
pub fn run(command: &mut Command) -> io::Result<u8> {
    let watched = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(watched)?;
    let mut child = command.spawn()?;
    // The proxy needs two for each of the command's connections. The command keeps its own limit.
    raise_descriptor_limit();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(as_in_a_shell(status));
        }
        for info in signals.wait() {
            // Ctrl-C has reached the whole job already, and test runners take a second one as
            // "skip the clean-up". A positive code is the kernel's, in sigaction(2).
            let from_keyboard = matches!(info.si_signo, SIGINT | SIGQUIT) && info.si_code > 0;
            if let Some(signal) = Signal::from_named_raw(info.si_signo)
                && signal != Signal::CHILD
                && !from_keyboard
            {
                // This fails only for a command that has changed its user, which is still awaited.
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}

fn as_in_a_shell(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX)
}
