//! The programs that the commands need, and where each can come from, in order of preference.

use std::fmt;
use std::process::Command;

use pgtally_testkit::{Installation, tools, try_run};

pub struct Tool {
    pub name: &'static str,
    pub programs: &'static [&'static str],
    pub sources: &'static [Source],
    /// What must hold besides that the programs are found.
    is_fit: fn() -> bool,
}

#[derive(Clone, Copy)]
pub enum Source {
    Conda {
        folder: &'static str,
        package: &'static str,
    },
    /// Unpacked into the cache, also for root: installing a server would start it.
    Debian(&'static [&'static str]),
    DebianPostgres,
    /// Works only when installed in its own place.
    DebianAsRoot(&'static [&'static str]),
}

pub const ANY_POSTGRES: Tool = Tool {
    is_fit: || has_postgres(|_| true),
    ..tool("PostgreSQL", &[], &[POSTGRES_18, Source::DebianPostgres])
};
pub const NEWEST_POSTGRES: Tool = Tool {
    is_fit: || has_postgres(|major| major >= 18),
    ..tool("PostgreSQL 18", &[], &[POSTGRES_18])
};
pub const OLDEST_POSTGRES: Tool = Tool {
    is_fit: || has_postgres(|major| major <= 9),
    ..tool("PostgreSQL 9.5", &[], &[POSTGRES_9])
};

pub const PGBOUNCER: Tool = tool("PgBouncer", &["pgbouncer"], &[Source::Debian(&["pgbouncer"])]);
pub const CURL: Tool = tool("curl", &["curl"], &[Source::Debian(&["curl"])]);
pub const HAPROXY: Tool = tool("HAProxy", &["haproxy"], &[Source::Debian(&["haproxy"])]);
pub const IP: Tool = tool("ip", &["ip"], &[Source::Debian(&["iproute2"])]);
pub const UNSHARE: Tool =
    tool("unshare", &["unshare", "setpriv"], &[Source::Debian(&["util-linux"])]);
pub const TCPDUMP: Tool = tool("tcpdump", &["tcpdump"], &[Source::Debian(&["tcpdump"])]);
pub const TSHARK: Tool = tool("tshark", &["tshark"], &[Source::DebianAsRoot(&["tshark"])]);
pub const SYSBENCH: Tool = tool("sysbench", &["sysbench"], &[Source::Debian(&["sysbench"])]);
pub const CHROMIUM: Tool = tool(
    "Chromium",
    &["chromium"],
    &[Source::DebianAsRoot(CHROMIUM_PACKAGES), Source::Debian(CHROMIUM_PACKAGES)],
);
pub const FIREFOX: Tool = tool(
    "Firefox",
    &["firefox-esr"],
    &[Source::DebianAsRoot(&["firefox-esr"]), Source::Debian(&["firefox-esr"])],
);
pub const SYSTEMD_ANALYZE: Tool =
    tool("systemd-analyze", &["systemd-analyze"], &[Source::Debian(&["systemd"])]);
pub const NSPAWN: Tool =
    tool("systemd-nspawn", &["systemd-nspawn"], &[Source::Debian(&["systemd-container"])]);
pub const MMDEBSTRAP: Tool =
    tool("mmdebstrap", &["mmdebstrap"], &[Source::Debian(&["mmdebstrap"])]);
pub const DPKG_DEV: Tool =
    tool("dpkg-dev", &["dpkg-shlibdeps"], &[Source::DebianAsRoot(&["dpkg-dev"])]);
pub const OPENSSL: Tool = tool("OpenSSL", &["openssl"], &[Source::DebianAsRoot(&["openssl"])]);
pub const PROMETHEUS: Tool = tool(
    "Prometheus",
    &["prometheus", "promtool"],
    &[Source::Debian(&["prometheus"]), conda("prometheus", "prometheus=2.34.0")],
);
pub const TMUX: Tool =
    tool("tmux", &["tmux"], &[Source::Debian(&["tmux"]), conda("tmux", "tmux=3.6a")]);
pub const SHELLCHECK: Tool = tool(
    "ShellCheck",
    &["shellcheck"],
    &[conda("shellcheck", "shellcheck=0.11.0"), Source::Debian(&["shellcheck"])],
);
pub const LUACHECK: Tool = tool("Luacheck", &["luacheck"], &[Source::DebianAsRoot(&["lua-check"])]);
/// The comparison tool's bindings to libpg_query are generated with it.
pub const LIBCLANG: Tool = Tool {
    is_fit: || succeeds("sh", &["-c", r"/sbin/ldconfig -p | grep -qE 'libclang(-[0-9]+)?\.so'"]),
    ..tool("libclang", &[], &[Source::DebianAsRoot(&["libclang-dev"])])
};
/// Debian 12's; `apps/redmine_site` is written for its Rails.
pub const REDMINE: Tool = Tool {
    is_fit: || tools::cache().join("debian/usr/share/redmine").is_dir(),
    ..tool(
        "Redmine 5.0",
        &[],
        &[Source::Debian(&["redmine=5.0.4-*", "redmine-pgsql", "puma", "ruby-marginalia"])],
    )
};

pub const PYTHON: Tool = Tool {
    is_fit: || succeeds("python3", &["-c", "import sys; assert sys.version_info >= (3, 11)"]),
    ..tool(
        "Python 3.11 or later",
        &["python3"],
        &[conda("cpython", "python=3.11"), Source::DebianAsRoot(&["python3-venv"])],
    )
};
pub const NODE: Tool = Tool {
    is_fit: || succeeds("node", &["-e", "assert(parseInt(process.versions.node) >= 20)"]),
    ..tool(
        "Node.js 20 or later",
        &["node", "npm"],
        &[conda("nodejs", "nodejs=22"), Source::DebianAsRoot(&["nodejs", "npm"])],
    )
};
pub const JAVA: Tool = Tool {
    is_fit: || succeeds("javac", &["--release", "17", "-version"]),
    ..tool(
        "Java 17 or later",
        &["java", "javac"],
        &[conda("openjdk", "openjdk=17"), Source::DebianAsRoot(&["default-jdk-headless"])],
    )
};
pub const JDBC: Tool = Tool {
    is_fit: || tools::find_jdbc_jar().is_some(),
    ..tool("PostgreSQL's JDBC driver", &[], &[Source::Debian(&["libpostgresql-jdbc-java"])])
};

impl Tool {
    pub fn is_present(&self) -> bool {
        self.programs.iter().all(|program| tools::find(program).is_some()) && (self.is_fit)()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Conda { package, .. } => write!(f, "conda-forge's {package}"),
            Source::DebianPostgres => write!(f, "Debian's postgresql"),
            Source::Debian(packages) | Source::DebianAsRoot(packages) => {
                write!(f, "Debian's {}", packages.join(" and "))
            }
        }
    }
}

// The newest and the oldest that conda-forge has.
const POSTGRES_18: Source = conda("postgres-18", "postgresql=18.6");
const POSTGRES_9: Source = conda("postgres-9", "postgresql=9.5.3");

const CHROMIUM_PACKAGES: &[&str] = &["chromium", "fonts-dejavu-core"];

const fn tool(
    name: &'static str,
    programs: &'static [&'static str],
    sources: &'static [Source],
) -> Tool {
    Tool { name, programs, sources, is_fit: || true }
}

const fn conda(folder: &'static str, package: &'static str) -> Source {
    Source::Conda { folder, package }
}

fn has_postgres(wanted: fn(u32) -> bool) -> bool {
    Installation::all().iter().any(|installation| wanted(installation.major()))
}

fn succeeds(program: &str, arguments: &[&str]) -> bool {
    tools::find(program).is_some_and(|path| try_run(Command::new(path).args(arguments)).is_ok())
}
