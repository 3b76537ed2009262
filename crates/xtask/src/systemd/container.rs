//! A throw-away Debian under systemd-nspawn, with PostgreSQL and a network of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{Process, Signal, poll, tools, try_run};
use tempfile::TempDir;

const PACKAGES: &str = "systemd,systemd-sysv,dbus,postgresql,man-db,procps";
const BOOT_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Container {
    // Dropped in this order: it shuts down before its files go.
    _nspawn: Process,
    _folder: TempDir,
    /// Its systemd, as this machine numbers it.
    init: String,
}

impl Container {
    /// `shared` is `/mnt` inside, read-only.
    pub fn boot(shared: &Path) -> Result<Container> {
        ensure!(tools::is_root(), "only root can start a container");
        let folder = TempDir::new()?;
        let (root, log) = (folder.path().join("root"), folder.path().join("console"));
        try_run(Command::new("cp").args(["--archive", "--reflink=auto"]).arg(image()?).arg(&root))?;

        let mut nspawn = tools::command("systemd-nspawn");
        nspawn.args(["--boot", "--private-network", "--register=no", "--link-journal=no"]);
        nspawn.args(["--console=read-only", "--machine=pgtally", "--directory"]).arg(&root);
        nspawn.arg(format!("--bind-ro={}:/mnt", shared.display()));
        // Without a systemd of this machine's own, nobody can make a unit for the container.
        if !Path::new("/run/systemd/system").exists() {
            nspawn.arg("--keep-unit");
        }
        let console = File::create(&log)?;
        nspawn.stdout(console.try_clone()?).stderr(console);
        let mut nspawn = Process::try_spawn(&mut nspawn)?.ended_by(Signal::TERM);

        let children = format!("/proc/{0}/task/{0}/children", nspawn.pid());
        let is_init = |pid: &&str| {
            fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"systemd\n")
        };
        let init = poll(BOOT_TIMEOUT, || {
            let children = fs::read_to_string(&children).unwrap_or_default();
            let init = children.split_whitespace().find(is_init).map(str::to_owned);
            (init.is_some() || !nspawn.is_running()).then_some(init)
        });
        let console = || fs::read_to_string(&log).unwrap_or_default();
        let init = init.flatten().with_context(|| format!("it did not boot:\n{}", console()))?;
        let container = Container { _nspawn: nspawn, _folder: folder, init };
        let ready = poll(BOOT_TIMEOUT, || container.run("pg_isready -h 127.0.0.1").ok());
        ready.with_context(|| format!("PostgreSQL did not start:\n{}", console()))?;
        Ok(container)
    }

    /// A shell script inside.
    pub fn command(&self, script: &str) -> Command {
        let mut command = tools::command("nsenter");
        command.args([
            "--target", &self.init, "--mount", "--uts", "--ipc", "--net", "--pid", "--root", "--wd",
        ]);
        command.args(["sh", "-ec", script]).env_clear();
        command.env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        command
    }

    /// What a script that must succeed prints, trimmed.
    pub fn run(&self, script: &str) -> Result<String> {
        Ok(try_run(&mut self.command(script))?.trim().to_owned())
    }
}

/// Of this machine's release, whose C library the binary was built for. It is made once.
fn image() -> Result<PathBuf> {
    let release =
        try_run(Command::new("sh").args(["-c", ". /etc/os-release; echo $VERSION_CODENAME"]))?;
    let release = release.trim();
    let image = tools::cache().join(format!("container-{release}"));
    if !image.exists() {
        eprintln!("Installing Debian {release} into {}", image.display());
        fs::create_dir_all(tools::cache())?;
        let folder = TempDir::new_in(tools::cache())?;
        // mmdebstrap does not read how this machine reaches its mirrors.
        let settings = folder.path().join("apt.conf");
        fs::write(
            &settings,
            try_run(Command::new("apt-config").args(["dump", "--no-empty", "Acquire"]))?,
        )?;
        let mut bootstrap = tools::command("mmdebstrap");
        bootstrap.args(["--variant=apt", "--dpkgopt=force-unsafe-io", "--include", PACKAGES]);
        try_run(
            bootstrap.arg("--aptopt").arg(settings).arg(release).arg(folder.path().join("root")),
        )?;
        fs::rename(folder.path().join("root"), &image)?;
    }
    Ok(image)
}
