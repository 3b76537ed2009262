//! Where the tests' tools are: in the cache that `cargo xtask setup` fills, or on the system.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::geteuid;

/// The folder for installed tools, shared by all of a user's checkouts; `PGTALLY_TOOLS` moves it.
///
/// Root's is outside its home, because the account that runs PostgreSQL must be able to enter it.
pub fn cache() -> PathBuf {
    if let Some(folder) = env::var_os("PGTALLY_TOOLS") {
        return folder.into();
    }
    if is_root() {
        return "/var/cache/pgtally".into();
    }
    let user_cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let user_cache = user_cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    user_cache.unwrap_or_else(|| workspace().join("target")).join("pgtally")
}

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is in crates/")
}

pub fn is_root() -> bool {
    geteuid().is_root()
}

/// A program such as `pgbouncer`, `promtool`, `chromium`, `tmux`, `java` or `ruff`.
pub fn find(name: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Like [`find`], but a missing program fails the test.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    required(name, find(name))
}

#[track_caller]
pub fn command(name: &str) -> Command {
    with_search_path(program(name))
}

/// What `program` starts in turn, such as a script's interpreter, may be in the cache too.
pub(crate) fn with_search_path(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", env::join_paths(search_path()).expect("the folders came from a PATH"));
    command
}

/// Python with the packages of `crates/xtask/tools/requirements.txt`.
#[track_caller]
pub fn python() -> Command {
    let mut python = Command::new(installed("the Python environment", "python/bin/python"));
    python.env("PYTHONDONTWRITEBYTECODE", "1");
    python
}

/// Node.js, whose `require` finds the packages of `crates/xtask/tools/package.json`.
#[track_caller]
pub fn node() -> Command {
    let mut node = command("node");
    node.env("NODE_PATH", node_modules());
    node
}

#[track_caller]
pub fn node_modules() -> PathBuf {
    installed("the Node.js packages", "node/node_modules")
}

pub fn find_jdbc_jar() -> Option<PathBuf> {
    let places = [cache().join("debian/usr/share/java"), "/usr/share/java".into()];
    places.into_iter().map(|folder| folder.join("postgresql.jar")).find(|jar| jar.is_file())
}

#[track_caller]
pub fn jdbc_jar() -> PathBuf {
    required("PostgreSQL's JDBC driver", find_jdbc_jar())
}

/// The folders that [`find`] looks in: the cache's, then `PATH`, then those for daemons.
pub fn search_path() -> Vec<PathBuf> {
    let cached = ["bin", "python/bin", "node/node_modules/.bin"].map(|folder| cache().join(folder));
    let path = env::var_os("PATH").unwrap_or_default();
    let daemons = ["/usr/local/sbin", "/usr/sbin"].map(PathBuf::from);
    cached.into_iter().chain(env::split_paths(&path)).chain(daemons).collect()
}

pub(crate) fn missing(what: &str) -> String {
    format!("cannot find {what}: run `cargo xtask setup`, or `cargo xtask test`, which includes it")
}

#[track_caller]
fn installed(what: &str, path_in_cache: &str) -> PathBuf {
    required(what, Some(cache().join(path_in_cache)).filter(|path| path.exists()))
}

#[track_caller]
fn required(what: &str, path: Option<PathBuf>) -> PathBuf {
    match path {
        Some(path) => path,
        None => panic!("{}", missing(what)),
    }
}
