//! Shares out the process's file descriptors, so that connections cannot take the last ones.
//!
//! Half of the reserve is for pending connections: cancel requests, and logins that are told why
//! they are refused. The other half is for the rest of the process, such as health checks and saves.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

/// The client's socket and the server's. A cancel request takes as many.
const PER_CONNECTION: usize = 2;
/// The reserve is a quarter of the limit, within this range.
const RESERVE: [usize; 2] = [16, 256];
/// Each listener may have this many pending connections, however many listeners there are.
const MIN_PENDING: usize = 4;

pub(crate) struct Descriptors {
    open_at_start: usize,
    leased: Arc<AtomicUsize>,
    pub listeners: AtomicUsize,
}

/// The descriptors of one connection, given back on drop.
pub(crate) struct Lease(Arc<AtomicUsize>);

impl Descriptors {
    /// What is open now is taken to stay open.
    pub fn count() -> Descriptors {
        let open_at_start = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
        Descriptors { open_at_start, leased: Arc::default(), listeners: 1.into() }
    }

    /// The error is the limit that stands in the way.
    pub fn lease(&self) -> Result<Lease, usize> {
        let (limit, reserve) = limit_and_reserve();
        let most = limit.saturating_sub(self.open_at_start + reserve);
        let more = |leased| Some(leased + PER_CONNECTION).filter(|&leased| leased <= most);
        self.leased.fetch_update(Relaxed, Relaxed, more).or(Err(limit))?;
        Ok(Lease(Arc::clone(&self.leased)))
    }

    /// How many connections without a lease each listener has room for now.
    pub fn max_pending(&self) -> usize {
        let (limit, reserve) = limit_and_reserve();
        let free =
            limit.saturating_sub(self.open_at_start + self.leased.load(Relaxed) + reserve / 2);
        (free / PER_CONNECTION / self.listeners.load(Relaxed).max(1)).max(MIN_PENDING)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.fetch_sub(PER_CONNECTION, Relaxed);
    }
}

/// Read anew each time, since `prlimit` can change it under a running process.
fn limit_and_reserve() -> (usize, usize) {
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    (limit, (limit / 4).clamp(RESERVE[0], RESERVE[1]))
}
