//! The packages and their units under a real systemd, from installation to removal.

mod container;
mod traffic;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use pgtally_testkit::{PATIENCE, build_proxy, poll};
use tempfile::TempDir;

use self::container::Container;
use self::traffic::{PROXY, Traffic, Transaction, calls};
use crate::dist::{Binary, build_deb, build_tarball};

type Step = fn(&Container) -> Result<()>;

/// Each goes on from where the one before it ended.
const STEPS: [(&str, Step); 12] = [
    ("install the .deb", install),
    ("start", start),
    ("reload", reload),
    ("refuse a reload", refuse_reload),
    ("upgrade twice under load", upgrade),
    ("install a newer .deb under load", upgrade_package),
    ("install a .deb that refuses the configuration", refuse_package),
    ("restart after a crash that follows an upgrade", crash),
    ("stop two generations", stop),
    ("restart when the old process has gone", restart),
    ("reload the tap, and hand it over with the proxy", tap),
    ("remove the .deb, and install the tarball", replace_with_tarball),
];

const SERVER: &str = "postgresql://postgres:scratch@127.0.0.1:5432/postgres";
const CONFIG: &str = "/etc/pgtally/pgtally.toml";
const UPGRADE: &str = "pgtally upgrade --pid $(systemctl show -P MainPID pgtally)";

#[derive(clap::Args)]
pub struct Options {
    /// Package and run this binary [default: make a debug build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let binary = Binary::new(options.binary.map_or_else(build_proxy, Ok)?)?;
    let packages = TempDir::new()?;
    build_tarball(&binary, packages.path())?;
    for revision in 1..=3 {
        build_deb(&binary, revision, packages.path())?;
    }
    let container = Container::boot(packages.path())?;
    println!("{}", container.run("systemctl --version | head -1")?);
    for (name, step) in STEPS {
        if let Err(error) = step(&container) {
            eprintln!("{}", container.run("journalctl --unit 'pgtally*' --lines 60")?);
            return Err(error.context(format!("cannot {name}")));
        }
        println!("ok  {name}");
    }
    Ok(())
}

fn install(container: &Container) -> Result<()> {
    container.run(r#"runuser -u postgres -- psql -c "ALTER ROLE postgres PASSWORD 'scratch'""#)?;
    container.run("dpkg --install /mnt/*-1_*.deb")?;
    ensure!(property(container, "ActiveState")? == "inactive", "it started by itself");
    container.run("test -z \"$(dpkg --verify pgtally)\"")?;
    container.run("man pgtally-run | grep -- --upstream-tls")?;
    container
        .run("test -z \"$(man --warnings -l /usr/share/man/man1/pgtally* 2>&1 >/dev/null)\"")?;
    container
        .run("bash -c '. /usr/share/bash-completion/completions/pgtally; complete -p pgtally'")?;
    Ok(())
}

fn start(container: &Container) -> Result<()> {
    container.run("systemctl enable --now pgtally")?;
    serves(container)
}

fn reload(container: &Container) -> Result<()> {
    container.run(&format!("sed -i '/^upstream/a max_connections = 77' {CONFIG}"))?;
    container.run("systemctl reload pgtally")?;
    container
        .run("journalctl --sync; journalctl --unit pgtally | grep 'reloaded.*max_connections'")?;
    serves(container)
}

/// `pgtally check` finds no fault with the last two.
fn refuse_reload(container: &Container) -> Result<()> {
    for (edit, cause) in [
        ("1i no_such_key = 1", "no_such_key"),
        ("1i workers = 3", "workers"),
        ("s/:6434/:5432/", "Address already in use"),
    ] {
        container.run(&format!("sed -i.good '{edit}' {CONFIG}"))?;
        ensure!(container.run("systemctl reload pgtally").is_err(), "`{edit}` was not refused");
        container.run(&format!("journalctl --sync; journalctl --unit pgtally | grep '{cause}'"))?;
        container.run(&format!("mv {CONFIG}.good {CONFIG}"))?;
        serves(container)?;
    }
    container.run("systemctl reload pgtally").map(drop)
}

fn upgrade(container: &Container) -> Result<()> {
    container.run(&format!("sed -i '1i workers = 3' {CONFIG}"))?;
    hand_over(container, &[UPGRADE, "systemctl kill --kill-who=main --signal=USR2 pgtally"])?;
    container.run("systemctl reload pgtally").map(drop)
}

fn upgrade_package(container: &Container) -> Result<()> {
    hand_over(container, &["dpkg --install /mnt/*-2_*.deb"])?;
    container.run(&format!("grep 'workers = 3' {CONFIG}"))?;
    let binary = container.run("readlink /proc/$(systemctl show -P MainPID pgtally)/exe")?;
    ensure!(binary == "/usr/bin/pgtally", "it runs {binary}");
    Ok(())
}

fn refuse_package(container: &Container) -> Result<()> {
    let (before, traffic) = (property(container, "MainPID")?, Traffic::start(container)?);
    container.run(&format!("sed -i.good '1i no_such_key = 1' {CONFIG}"))?;
    match container.run("dpkg --install /mnt/*-3_*.deb") {
        Ok(_) => bail!("dpkg reported success"),
        Err(error) => ensure!(error.to_string().contains("goes on with the old"), error),
    }
    traffic.finish(container)?;
    ensure!(property(container, "MainPID")? == before, "the main process changed");
    container.run(&format!("mv {CONFIG}.good {CONFIG}"))?;
    hand_over(container, &["dpkg --configure pgtally"])
}

fn crash(container: &Container) -> Result<()> {
    let mut keep_the_old_processes = Vec::new();
    for _ in 0..2 {
        keep_the_old_processes.push(Transaction::begin(container)?);
        container.run(UPGRADE)?;
    }
    container.run("systemctl kill --kill-who=main --signal=KILL pgtally")?;
    wait_for(container, "test $(systemctl show -P NRestarts pgtally) = 1")?;
    wait_for(container, "systemctl is-active pgtally")?;
    serves(container)
}

fn stop(container: &Container) -> Result<()> {
    Traffic::start(container)?.finish(container)?;
    let counted = calls(container)?;
    let old = Transaction::begin(container)?;
    container.run(UPGRADE)?;
    let new = Transaction::begin(container)?;
    container.run("systemctl stop --no-block pgtally.service pgtally.socket")?;
    wait_for(container, "systemctl show -P ActiveState pgtally | grep deactivating")?;
    new.commit()?;
    container.run("sleep 1")?;
    old.commit().context("the old process was not drained")?;
    wait_for(container, "systemctl show -P ActiveState pgtally | grep -x inactive")?;
    ensure!(property(container, "Result")? == "success", "the service failed");
    ensure!(container.run("pgrep pgtally").is_err(), "a process is left");

    container.run("systemctl start pgtally")?;
    ensure!(calls(container)? == counted, "the statistics were not kept");
    Ok(())
}

fn restart(container: &Container) -> Result<()> {
    hand_over(container, &[UPGRADE])?;
    let (counted, transaction) = (calls(container)?, Transaction::begin(container)?);
    container.run("systemctl restart --no-block pgtally; sleep 1")?;
    transaction.commit()?;
    wait_for(container, "systemctl is-active pgtally")?;
    ensure!(calls(container)? == counted, "the statistics were not kept");
    serves(container)
}

fn tap(container: &Container) -> Result<()> {
    let (file, pid) = ("/etc/pgtally/tap.toml", "systemctl show -P MainPID pgtally-tap");
    let counts = |name| {
        container.run(&format!("PGSSLMODE=disable psql -c 'SELECT 1 AS {name}' {SERVER}"))?;
        wait_for(container, &format!("pgtally report --url http://127.0.0.1:6444 | grep {name}"))
    };
    container.run(&format!("sed -i 's/:6434/:6444/' {file}; systemctl start pgtally-tap"))?;
    counts("before")?;
    container.run(&format!("sed -i.good '1i workers = 3' {file}"))?;
    ensure!(container.run("systemctl reload pgtally-tap").is_err(), "`workers` was not refused");
    container.run(&format!("mv {file}.good {file}; systemctl reload pgtally-tap"))?;

    let before = container.run(pid)?;
    container.run("dpkg --install /mnt/*-3_*.deb")?;
    ensure!(container.run(pid)? != before, "the tap's main process is the same");
    counts("after")?;
    container.run("test $(systemctl show -P NRestarts pgtally-tap) = 0")?;
    serves(container)
}

fn replace_with_tarball(container: &Container) -> Result<()> {
    container.run("dpkg --purge pgtally")?;
    ensure!(container.run("pgrep pgtally").is_err(), "a process is left");
    container.run("test -z \"$(find /etc /usr -name '*pgtally*')\"")?;

    let unpack = "tar -xf /mnt/*.tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir";
    container.run(unpack)?;
    container.run(
        "install -D -m 644 -t /etc/pgtally /usr/local/share/doc/pgtally/examples/pgtally.toml",
    )?;
    container.run("systemctl daemon-reload; man pgtally")?;
    start(container)?;
    hand_over(container, &[&format!("{unpack}; {UPGRADE}")])
}

/// Runs scripts that each upgrade the service, which must stay active and lose nothing.
fn hand_over(container: &Container, scripts: &[&str]) -> Result<()> {
    let invocation = property(container, "InvocationID")?;
    let traffic = Traffic::start(container)?;
    for script in scripts {
        let before = property(container, "MainPID")?;
        container.run(script)?;
        wait_for(container, &format!("test $(systemctl show -P MainPID pgtally) != {before}"))?;
    }
    let calls = traffic.finish(container)?;
    println!("    {calls} calls, none failed, all counted");
    wait_for(container, "test $(pgrep --count pgtally) = 1")?;
    ensure!(property(container, "InvocationID")? == invocation, "the service was restarted");
    // systemd would neither wait for any other at a stop, nor see it crash.
    let parent = container.run("ps -o ppid= $(systemctl show -P MainPID pgtally)")?;
    ensure!(parent == "1", "the main process is not systemd's child");
    let complaint = container.run("journalctl --unit pgtally | grep 'not our child'");
    ensure!(complaint.is_err(), "systemd complains: {complaint:?}");
    serves(container)
}

fn serves(container: &Container) -> Result<()> {
    container.run(&format!("systemctl is-active pgtally; psql -c 'SELECT 1' {PROXY}")).map(drop)
}

fn property(container: &Container, name: &str) -> Result<String> {
    container.run(&format!("systemctl show -P {name} pgtally"))
}

fn wait_for(container: &Container, script: &str) -> Result<()> {
    poll(PATIENCE, || container.run(script).ok())
        .map(drop)
        .with_context(|| format!("never: {script}"))
}
