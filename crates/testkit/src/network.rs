//! A network namespace of one's own, so that a live capture sees only the traffic made for it.

use std::env;
use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use crate::{run, tools};

/// Set for the processes that [`command`] starts.
const INSIDE: &str = "PGTALLY_TEST_OWN_NETWORK";
/// Any account but root, which PostgreSQL refuses.
const ACCOUNT: &str = "1000";

/// Runs `test` in a new namespace, by starting the calling test again in there.
#[track_caller]
pub fn isolated(test: impl FnOnce()) {
    if is_isolated() {
        return test();
    }
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    let program = env::current_exe().expect("a test knows its program");
    let output = run(command(program).args(["--exact", &name]));
    assert!(output.contains(" 1 passed"), "{name} did not run:\n{output}");
}

/// Runs all the other tests of this program again, in one new namespace.
#[track_caller]
pub fn repeat_others_isolated() {
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    run(command(env::current_exe().expect("a test knows its program")).args(["--skip", &name]));
}

pub fn is_isolated() -> bool {
    env::var_os(INSIDE).is_some()
}

/// A loopback address of its own for each caller, by which a tap can tell its traffic apart.
pub fn unused_host() -> Ipv4Addr {
    static NEXT: AtomicU32 = AtomicU32::new(Ipv4Addr::new(127, 1, 0, 1).to_bits());
    Ipv4Addr::from_bits(NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Starts `program` with a loopback interface alone, and every capability over it. It needs no root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut unshare = tools::command("unshare");
    unshare.args(["--net", "--keep-caps", "--map-user", ACCOUNT, "--map-group", ACCOUNT]);
    unshare.args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]).arg(program);
    unshare.env(INSIDE, "1").env("PGTALLY_TOOLS", tools::cache());
    unshare
}
