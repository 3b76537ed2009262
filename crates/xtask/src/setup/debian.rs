//! Programs from Debian's packages. Unpacking needs no root and leaves the system as it is.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{tools, try_run};

pub struct Debian {
    /// Where packages are unpacked, as if it were `/`.
    root: PathBuf,
    /// Our own package lists and downloads, since the system's are root's.
    state: PathBuf,
    lists_are_fresh: bool,
}

impl Debian {
    pub fn new() -> Debian {
        let cache = tools::cache();
        Debian { root: cache.join("debian"), state: cache.join("apt"), lists_are_fresh: false }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Installs for the whole system.
    pub fn install(&mut self, packages: &[&str]) -> Result<()> {
        ensure!(tools::is_root(), "only root can install it");
        let mut install = self.apt("apt-get")?;
        install.env("DEBIAN_FRONTEND", "noninteractive");
        try_run(install.args(["install", "--yes", "--no-install-recommends"]).args(packages))?;
        Ok(())
    }

    /// Unpacks `packages` with what they need and the system lacks, and puts a launcher for each
    /// of `programs` into the cache's `bin`.
    pub fn unpack(&mut self, packages: &[&str], programs: &[&str]) -> Result<()> {
        let mut download = self.apt("apt-get")?;
        download.args(["-o", "Debug::NoLocking=1", "install", "--yes", "--download-only"]);
        try_run(download.args(["--reinstall", "--no-install-recommends"]).args(packages))?;
        for archive in files_in(&self.state.join("archives"))? {
            if archive.extension().is_some_and(|extension| extension == "deb") {
                try_run(Command::new("dpkg-deb").arg("--extract").arg(&archive).arg(&self.root))?;
                fs::remove_file(archive)?;
            }
        }
        for program in programs {
            let places = PROGRAM_FOLDERS.map(|folder| self.root.join(folder).join(program));
            let target = places.iter().find(|path| path.is_file());
            let target = target.with_context(|| format!("it has no program {program}"))?;
            self.write_launcher(&tools::cache().join("bin").join(program), target)?;
        }
        Ok(())
    }

    /// The distribution's default version, with launchers in the cache's `postgres-debian/bin`.
    pub fn unpack_postgres(&mut self) -> Result<()> {
        let needs = try_run(self.apt("apt-cache")?.args(["depends", "postgresql"]))?;
        let mut versions =
            needs.split_whitespace().filter_map(|word| word.strip_prefix("postgresql-"));
        let major = versions.find_map(|version| version.parse::<u32>().ok());
        let major = major.context("the package names no version")?;
        self.unpack(&[&format!("postgresql-{major}"), &format!("postgresql-client-{major}")], &[])?;

        let launchers = tools::cache().join("postgres-debian/bin");
        fs::create_dir_all(&launchers)?;
        for program in files_in(&self.root.join(format!("usr/lib/postgresql/{major}/bin")))? {
            self.write_launcher(
                &launchers.join(program.file_name().unwrap_or_default()),
                &program,
            )?;
        }
        Ok(())
    }

    fn apt(&mut self, program: &str) -> Result<Command> {
        ensure!(tools::find(program).is_some(), "this machine has no apt");
        let with_our_state = |program| {
            let mut apt = Command::new(program);
            let state = self.state.display();
            apt.args(["-o", &format!("Dir::State::Lists={state}/lists")]);
            apt.args(["-o", &format!("Dir::Cache={state}"), "-o", "Acquire::Retries=3"]);
            apt
        };
        if !self.lists_are_fresh {
            fs::create_dir_all(self.state.join("lists/partial"))?;
            fs::create_dir_all(self.state.join("archives/partial"))?;
            // One dead repository fails the update, and need not stop a download from the others.
            if let Err(error) = try_run(with_our_state("apt-get").arg("update")) {
                eprintln!("note: {error:#}");
            }
            self.lists_are_fresh = true;
        }
        Ok(with_our_state(program))
    }

    fn write_launcher(&self, launcher: &Path, target: &Path) -> Result<()> {
        let script = format!(
            "#!/bin/sh\nroot={}\narch={}-linux-gnu\n{UNPACKED_ENVIRONMENT}exec {} \"$@\"\n",
            shell_word(&self.root),
            std::env::consts::ARCH,
            shell_word(target)
        );
        fs::write(launcher, script)?;
        Ok(fs::set_permissions(launcher, Permissions::from_mode(0o755))?)
    }
}

pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    entries.map(|entry| Ok(entry?.path())).collect()
}

/// Chromium's own folder is first, because its `/usr/bin` script works only when installed.
const PROGRAM_FOLDERS: [&str; 4] = ["usr/lib/chromium", "usr/bin", "usr/sbin", "bin"];

/// Where unpacked programs find their libraries, sysbench its scripts, Chromium its fonts and
/// systemd-analyze the standard units.
const UNPACKED_ENVIRONMENT: &str = r#"lib="$root/usr/lib/$arch"
export LD_LIBRARY_PATH="$lib:$lib/systemd:$lib/pulseaudio:$root/lib/$arch:$root/usr/lib"
export LUA_PATH="$root/usr/share/sysbench/?.lua;;"
export XDG_DATA_HOME="$root/usr/share"
[ -e /etc/fonts/fonts.conf ] || export FONTCONFIG_PATH="$root/etc/fonts"
export SYSTEMD_UNIT_PATH="$root/lib/systemd/system:$root/usr/lib/systemd/system:"
"#;

fn shell_word(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
