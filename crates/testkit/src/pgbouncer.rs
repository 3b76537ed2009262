//! A scratch PgBouncer.

use std::fs::{self, File};

use anyhow::{Result, bail};

use crate::postgres::{PASSWORD, USER};
use crate::process::{Process, free_port, or_panic};
use crate::scratch::{Scratch, as_server_account};
use crate::tools;
use crate::wait::{PATIENCE, poll};

/// Serves every database of a scratch server to its superuser. Stopped on drop.
#[derive(Debug)]
pub struct PgBouncer {
    process: Process,
    _scratch: Scratch,
    port: u16,
}

impl PgBouncer {
    /// `settings` are lines for the `[pgbouncer]` section.
    #[track_caller]
    pub fn start(upstream_port: u16, settings: &str) -> PgBouncer {
        or_panic(PgBouncer::try_start(upstream_port, settings))
    }

    pub fn try_start(upstream_port: u16, settings: &str) -> Result<PgBouncer> {
        let (scratch, port) = (Scratch::for_server()?, free_port());
        scratch.write("users", &format!("\"{USER}\" \"{PASSWORD}\"\n"))?;
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={upstream_port}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users\n{settings}\n"
        );
        let log = scratch.path().join("log");
        let mut command = as_server_account(&tools::program("pgbouncer"));
        command.arg(scratch.write("pgbouncer.ini", &config)?).current_dir(scratch.path());
        let mut process = Process::try_spawn(command.stderr(File::create(&log)?))?;

        let logged = || fs::read_to_string(&log).unwrap_or_default();
        poll(PATIENCE, || (logged().contains("process up") || !process.is_running()).then_some(()));
        if !logged().contains("process up") {
            bail!("PgBouncer did not start:\n{}", logged());
        }
        Ok(PgBouncer { process, _scratch: scratch, port })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }
}
