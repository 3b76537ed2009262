//! Installs what is missing into the tool cache, for root and for ordinary users alike.

mod catalog;
mod conda;
mod debian;
mod libraries;

use std::fs::{self, File};

use anyhow::{Context, Result, bail};
use pgtally_testkit::tools;

use self::catalog::{Source, Tool};
use self::debian::Debian;

pub fn for_demo() -> Result<()> {
    Setup::begin()?.require(&[catalog::ANY_POSTGRES])
}

pub fn for_regress() -> Result<()> {
    Setup::begin()?.newest_postgres()
}

pub fn for_apps() -> Result<()> {
    let mut setup = Setup::begin()?;
    setup.newest_postgres()?;
    setup.require(&[catalog::IP, catalog::UNSHARE, catalog::TCPDUMP])?;
    setup.require(&[catalog::PYTHON, catalog::REDMINE])?;
    libraries::wagtail(&mut setup.debian)
}

pub fn for_bench() -> Result<()> {
    let mut setup = Setup::begin()?;
    setup.newest_postgres()?;
    setup.require(&[catalog::IP, catalog::UNSHARE])?;
    setup.prefer(&catalog::TCPDUMP);
    setup.prefer(&catalog::TSHARK);
    setup.require(&[catalog::HAPROXY, catalog::PGBOUNCER, catalog::SYSBENCH])
}

pub fn for_dist() -> Result<()> {
    Setup::begin()?.require(&[catalog::DPKG_DEV])
}

pub fn for_systemd() -> Result<()> {
    Setup::begin()?.require(&[catalog::DPKG_DEV, catalog::NSPAWN, catalog::MMDEBSTRAP])
}

pub fn for_lints() -> Result<()> {
    let mut setup = Setup::begin()?;
    setup.require(&[catalog::SHELLCHECK, catalog::LUACHECK, catalog::LIBCLANG])?;
    setup.languages()
}

pub fn for_tests() -> Result<()> {
    let mut setup = Setup::begin()?;
    setup.newest_postgres()?;
    setup.prefer(&catalog::OLDEST_POSTGRES);
    setup.require(&[catalog::PGBOUNCER, catalog::PROMETHEUS, catalog::SYSTEMD_ANALYZE])?;
    setup.require(&[catalog::IP, catalog::UNSHARE, catalog::OPENSSL])?;
    setup.require(&[catalog::CURL, catalog::TMUX, catalog::CHROMIUM, catalog::FIREFOX])?;
    setup.languages()
}

struct Setup {
    debian: Debian,
    /// Checkouts share the cache, so they take turns.
    _lock: File,
}

impl Setup {
    fn begin() -> Result<Setup> {
        let cache = tools::cache();
        fs::create_dir_all(cache.join("bin"))
            .with_context(|| format!("cannot make {}; PGTALLY_TOOLS moves it", cache.display()))?;
        let lock = File::create(cache.join("setup.lock"))?;
        lock.lock()?;
        Ok(Setup { debian: Debian::new(), _lock: lock })
    }

    fn newest_postgres(&mut self) -> Result<()> {
        self.prefer(&catalog::NEWEST_POSTGRES);
        self.require(&[catalog::ANY_POSTGRES])
    }

    fn languages(&mut self) -> Result<()> {
        self.require(&[catalog::PYTHON, catalog::NODE, catalog::JAVA, catalog::JDBC])?;
        libraries::python(&mut self.debian)?;
        libraries::node()
    }

    fn require(&mut self, needed: &[Tool]) -> Result<()> {
        needed.iter().try_for_each(|tool| self.install(tool))
    }

    /// For a version that not every machine can have; the nearest one stands in.
    fn prefer(&mut self, tool: &Tool) {
        if let Err(error) = self.install(tool) {
            eprintln!("note: going on with another version: {error:#}");
        }
    }

    fn install(&mut self, tool: &Tool) -> Result<()> {
        if tool.is_present() {
            return Ok(());
        }
        eprintln!("Installing {} (the cache is {})", tool.name, tools::cache().display());
        let mut causes = String::new();
        for source in tool.sources {
            let outcome = match *source {
                Source::Conda { folder, package } => conda::install(folder, package, tool.programs),
                Source::Debian(packages) => self.debian.unpack(packages, tool.programs),
                Source::DebianPostgres => self.debian.unpack_postgres(),
                Source::DebianAsRoot(packages) => self.debian.install(packages),
            };
            match outcome {
                Ok(()) if tool.is_present() => return Ok(()),
                Ok(()) => causes += &format!("\n  {source}: installed, but it does not run here"),
                Err(error) => causes += &format!("\n  {source}: {error:#}"),
            }
        }
        bail!("cannot install {}; install it yourself, or mend one of these:{causes}", tool.name)
    }
}
