//! The Python and Node.js libraries, at the versions pinned in `crates/xtask`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use pgtally_testkit::{tools, try_run};

use super::debian::{Debian, files_in};

pub fn python(debian: &mut Debian) -> Result<()> {
    virtual_environment("python", include_str!("../../tools/requirements.txt"), debian)
}

pub fn wagtail(debian: &mut Debian) -> Result<()> {
    virtual_environment("wagtail", include_str!("../../apps/wagtail_site/requirements.txt"), debian)
}

fn virtual_environment(name: &str, requirements: &str, debian: &mut Debian) -> Result<()> {
    renew(name, requirements, |folder| {
        let create = |options: &[&str]| {
            try_run(tools::command("python3").args(["-m", "venv"]).args(options).arg(folder))
        };
        let mut pip = Command::new(folder.join("bin/python"));
        if create(&[]).is_ok() {
            pip.args(["-m", "pip"]);
        } else {
            // Debian's Python comes without pip, whose wheel runs as it is.
            create(&["--without-pip"])?;
            debian.unpack(&["python3-pip-whl"], &[])?;
            let wheels = files_in(&debian.root().join("usr/share/python-wheels"))?;
            pip.arg(wheels.first().context("Debian's package has no wheel")?.join("pip"));
        }
        try_run(pip.args(["install", "--no-compile"]).args(requirements.lines()))
    })
}

pub fn node() -> Result<()> {
    let lock = include_str!("../../tools/package-lock.json");
    renew("node", lock, |folder| {
        fs::write(folder.join("package.json"), include_str!("../../tools/package.json"))?;
        fs::write(folder.join("package-lock.json"), lock)?;
        let mut npm = tools::command("npm");
        try_run(npm.args(["ci", "--include=dev", "--ignore-scripts"]).current_dir(folder))
    })
}

/// Runs `install` on a folder of the cache, unless it last succeeded there with the same `pins`.
fn renew(name: &str, pins: &str, install: impl FnOnce(&Path) -> Result<String>) -> Result<()> {
    let folder = tools::cache().join(name);
    let stamp = folder.join("installed-pins");
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == pins) {
        return Ok(());
    }
    eprintln!("Installing the {name} libraries into {}", folder.display());
    fs::create_dir_all(&folder)?;
    install(&folder)?;
    Ok(fs::write(stamp, pins)?)
}
