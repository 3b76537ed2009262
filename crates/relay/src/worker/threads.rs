//! Threads that the process cannot do without.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{io, thread};

/// If `work` fails, the process exits. Living on would look healthy while a share of all
/// connections is dropped.
pub(super) fn spawn(
    name: String,
    work: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> io::Result<()> {
    let watched = move || {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        if let Err(cause) = outcome.unwrap_or_else(|_| Err(io::Error::other("it panicked"))) {
            tracing::error!(%cause, "a worker has failed; exiting");
            std::process::exit(1);
        }
    };
    thread::Builder::new().name(name).spawn(watched).map(drop)
}
