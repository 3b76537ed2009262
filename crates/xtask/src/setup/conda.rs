//! Programs from conda-forge.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::{Context, Result};
use pgtally_testkit::{tools, try_run};

/// Installs `package` into a `folder` of the cache, and links `programs` into the cache's `bin`.
pub fn install(folder: &str, package: &str, programs: &[&str]) -> Result<()> {
    let micromamba = tools::find("micromamba").context("micromamba is not installed")?;
    let cache = tools::cache();
    let prefix = cache.join(folder);
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    let mut create = Command::new(micromamba);
    create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge"]);
    create.arg("--root-prefix").arg(cache.join("conda")).arg("--prefix").arg(&prefix);
    try_run(create.arg(package))?;
    for program in programs {
        let link = cache.join("bin").join(program);
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        symlink(prefix.join("bin").join(program), link)?;
    }
    Ok(())
}
