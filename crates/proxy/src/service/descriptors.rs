//! The limit on open files, which bounds connections before `max_connections` does.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::warn;

use crate::settings::Settings;

/// For listeners, workers, files, and the connections of HTTP and the console.
const RESERVE: u64 = 384;

/// Raises the soft limit on open files to the hard one.
#[doc(hidden)]
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _warned_of_if_it_matters =
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Each connection takes two: the client's socket and the server's.
pub(super) fn needed(settings: &Settings) -> u64 {
    RESERVE + settings.proxies.iter().map(|proxy| 2 * proxy.max_connections as u64).sum::<u64>()
}

pub(super) fn warn_if_short(settings: &Settings) {
    let needed = needed(settings);
    if let Some(limit) = getrlimit(Resource::Nofile).current.filter(|&limit| limit < needed) {
        warn!(
            limit,
            needed,
            "the file descriptor limit is too low for max_connections; raise it with ulimit -n or \
             LimitNOFILE, or lower max_connections"
        );
    }
}
