//! HAProxy and PgBouncer, with ordinary settings and no logging per connection.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use pgtally_testkit::{PASSWORD, PATIENCE, Process, USER, free_port, poll, tools};

use crate::endpoint::Upstream;
use crate::rig::Rig;

/// The process and its port.
pub fn haproxy(_: &Rig, upstream: Upstream, folder: &Path) -> Result<(Process, u16)> {
    let port = free_port();
    let config = format!(
        "global
           nbthread 1
           maxconn 1000
         listen postgres
           mode tcp
           timeout connect 5s
           timeout client 1h
           timeout server 1h
           bind 127.0.0.1:{port}
           server only 127.0.0.1:{}\n",
        upstream.port
    );
    fs::write(folder.join("haproxy.cfg"), config)?;
    launch(tools::command("haproxy").args(["-db", "-f", "haproxy.cfg"]), port, folder)
}

/// The process and its port.
pub fn pgbouncer(rig: &Rig, upstream: Upstream, folder: &Path) -> Result<(Process, u16)> {
    let port = free_port();
    // Given the server's own SCRAM secret, PgBouncer derives no keys at a login.
    let (method, secret) = if upstream.is_stand_in {
        ("plain", PASSWORD.to_owned())
    } else {
        let query = "SELECT rolpassword FROM pg_authid WHERE rolname = current_user";
        ("scram-sha-256", rig.postgres.sql(query))
    };
    let tls = if upstream.tls { "require" } else { "disable" };
    let config = format!(
        "[databases]
         * = host=127.0.0.1 port={}
         [pgbouncer]
         listen_addr = 127.0.0.1
         listen_port = {port}
         unix_socket_dir =
         pool_mode = session
         default_pool_size = 100
         max_client_conn = 1000
         auth_type = {method}
         auth_file = users.txt
         log_connections = 0
         log_disconnections = 0
         server_tls_sslmode = {tls}
         client_tls_sslmode = {tls}
         client_tls_cert_file = tls.crt
         client_tls_key_file = tls.key\n",
        upstream.port
    );
    fs::write(folder.join("pgbouncer.ini"), config)?;
    fs::write(folder.join("users.txt"), format!("\"{USER}\" \"{secret}\"\n"))?;
    fs::write(folder.join("tls.crt"), rig.certificate.certificate_pem())?;
    fs::write(folder.join("tls.key"), rig.certificate.key_pem())?;
    let mut command = tools::command("pgbouncer");
    // It refuses to run as root.
    if tools::is_root() {
        chown(folder, Some(NOBODY), Some(NOBODY))?;
        command.uid(NOBODY).gid(NOBODY);
    }
    launch(command.arg("pgbouncer.ini"), port, folder)
}

const NOBODY: u32 = 65534;

fn launch(command: &mut Command, port: u16, folder: &Path) -> Result<(Process, u16)> {
    let path = folder.join("peer.out");
    let log = File::create(&path)?;
    let mut process =
        Process::try_spawn(command.current_dir(folder).stdout(log.try_clone()?).stderr(log))?;
    let listening = poll(PATIENCE, || {
        let listening = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
        (listening || !process.is_running()).then_some(listening)
    });
    ensure!(listening == Some(true), "{command:?} did not start:\n{}", fs::read_to_string(path)?);
    Ok((process, port))
}
