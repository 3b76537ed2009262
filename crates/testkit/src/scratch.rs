//! Folders that clean up after their process, and an account for PostgreSQL, which refuses root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::tools::is_root;

/// A temporary folder. A watcher process stops the program in it and removes it once this value's
/// pipe closes, so nothing is left behind by a test that is killed or keeps its server in a static.
#[derive(Debug)]
pub(crate) struct Scratch {
    path: PathBuf,
    watcher: Child,
}

impl Scratch {
    pub(crate) fn for_server() -> Result<Scratch> {
        // Not TMPDIR: it may be closed to other users, or too long for a socket's path.
        let folder = tempfile::Builder::new().prefix("pgtally-").tempdir_in("/tmp");
        let path = folder.context("cannot make a folder in /tmp")?.keep();
        hand_over(&path)?;
        Scratch::watch(path, as_server_account(Path::new("/bin/sh")), "data/postmaster.pid", "QUIT")
    }

    /// For a process of our own account, whose id is in `pid_file` for as long as it may run.
    pub(crate) fn for_process(pid_file: &str) -> Result<Scratch> {
        let path = tempfile::Builder::new().prefix("pgtally-").tempdir()?.keep();
        Scratch::watch(path, Command::new("/bin/sh"), pid_file, "KILL")
    }

    fn watch(path: PathBuf, mut shell: Command, pid_file: &str, signal: &str) -> Result<Scratch> {
        shell.args(["-c", CLEAN_UP, "sh"]).arg(&path).arg(path.join(pid_file)).arg(signal);
        // In a group of its own, it outlives a Ctrl-C.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Scratch { path, watcher: shell.spawn().context("cannot start /bin/sh")? })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file that the server's account alone may read, as PostgreSQL demands of keys.
    pub(crate) fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        hand_over(&path)?;
        Ok(path)
    }
}

/// A command that runs as `nobody` when we are root, and as ourselves otherwise.
pub(crate) fn as_server_account(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir("/").env("LC_ALL", "C");
    without_libpq_settings(&mut command);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// The developer's own `PG…` variables must not steer a test to another server.
pub(crate) fn without_libpq_settings(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        let bytes = name.as_encoded_bytes();
        if bytes.starts_with(b"PG") && !bytes.starts_with(b"PGTALLY") {
            command.env_remove(name);
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the watcher's input first.
        let _ = self.watcher.wait();
    }
}

const NOBODY: u32 = 65534;

const CLEAN_UP: &str = r#"
read -r _
if read -r pid < "$2" && kill -s "$3" "$pid"; then
    for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 "$pid" && sleep 0.3; done
fi
rm -rf "$1"
"#;

fn hand_over(path: &Path) -> Result<()> {
    if is_root() {
        chown(path, Some(NOBODY), Some(NOBODY))?;
    }
    Ok(())
}
