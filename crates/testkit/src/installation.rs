//! The PostgreSQL versions that this machine has, and a ready-made cluster for each.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::postgres::{PASSWORD, USER};
use crate::process::{or_panic, try_run};
use crate::scratch::{Scratch, as_server_account};
use crate::tools;

/// A folder with `postgres`, `initdb` and the client programs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    bin: PathBuf,
    major: u32,
}

impl Installation {
    /// Every usable installation, oldest first. `PGTALLY_POSTGRES` names the only one to use.
    pub fn all() -> Vec<Installation> {
        let mut found: Vec<_> =
            candidates().iter().filter_map(|bin| Installation::at(bin).ok()).collect();
        found.sort_by_key(Installation::major);
        found.dedup_by_key(|installation| installation.major);
        found
    }

    #[track_caller]
    pub fn newest() -> Installation {
        or_panic(Installation::try_newest())
    }

    pub fn try_newest() -> Result<Installation> {
        Installation::all().pop().with_context(|| tools::missing("PostgreSQL"))
    }

    #[track_caller]
    pub fn oldest() -> Installation {
        let oldest = Installation::all().into_iter().next();
        or_panic(oldest.with_context(|| tools::missing("PostgreSQL")))
    }

    pub fn at(bin: impl AsRef<Path>) -> Result<Installation> {
        let bin = bin.as_ref().to_owned();
        let banner = try_run(as_server_account(&bin.join("postgres")).arg("--version"))?;
        let digits = banner.split(|c: char| !c.is_ascii_digit()).find(|run| !run.is_empty());
        let major = digits.with_context(|| format!("no version in {banner:?}"))?.parse()?;
        Ok(Installation { bin, major })
    }

    /// 18 for 18.1, and 9 for all of 9.x.
    pub fn major(&self) -> u32 {
        self.major
    }

    pub fn bin(&self) -> &Path {
        &self.bin
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.bin.join(name)
    }

    /// The strongest password method that this version has, as pg_hba.conf spells it.
    pub fn password_method(&self) -> &'static str {
        if self.major >= 10 { "scram-sha-256" } else { "md5" }
    }

    /// Makes `data` in `scratch`. Unpacking an archive is many times faster than initdb.
    pub(crate) fn create_cluster(&self, scratch: &Scratch) -> Result<()> {
        let archive = File::open(self.cluster_archive()?)?;
        let mut unpack = as_server_account(Path::new("tar"));
        try_run(unpack.args(["-xf", "-", "-C"]).arg(scratch.path()).stdin(archive))?;
        Ok(())
    }

    fn cluster_archive(&self) -> Result<PathBuf> {
        let mut identity = DefaultHasher::new();
        let built = fs::metadata(self.program("postgres"))?.modified()?;
        (&self.bin, built, USER, PASSWORD, INITDB_OPTIONS).hash(&mut identity);
        let folder = tools::cache().join("clusters");
        let archive = folder.join(format!("{}-{:016x}.tar", self.major, identity.finish()));
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;

        let lock = File::create(archive.with_extension("lock"))?;
        lock.lock()?;
        if !archive.exists() {
            let scratch = Scratch::for_server()?;
            let mut initdb = as_server_account(&self.program("initdb"));
            initdb.args(INITDB_OPTIONS).args([
                "--username",
                USER,
                "--auth",
                self.password_method(),
            ]);
            initdb.arg("--pwfile").arg(scratch.write("password", PASSWORD)?);
            try_run(initdb.arg(scratch.path().join("data")))?;
            let partial = archive.with_extension("partial");
            let mut pack = Command::new("tar");
            try_run(pack.arg("-cf").arg(&partial).arg("-C").arg(scratch.path()).arg("data"))?;
            fs::rename(partial, &archive)?;
        }
        Ok(archive)
    }
}

const INITDB_OPTIONS: [&str; 3] = ["-N", "--encoding=UTF8", "--locale=C"];

fn candidates() -> Vec<PathBuf> {
    if let Some(bin) = std::env::var_os("PGTALLY_POSTGRES") {
        return vec![bin.into()];
    }
    let families = [
        (tools::cache(), "postgres-"),
        ("/usr/lib/postgresql".into(), ""),
        ("/usr".into(), "pgsql-"),
        ("/opt/homebrew/opt".into(), "postgresql"),
    ];
    let versioned = families.into_iter().flat_map(|(parent, prefix)| {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        entries
            .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
            .map(|entry| entry.path().join("bin"))
    });
    versioned.chain(tools::search_path()).filter(|bin| bin.join("initdb").is_file()).collect()
}
