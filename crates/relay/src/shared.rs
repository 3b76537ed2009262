//! What every connection needs before it reaches a worker.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use pgtally_observe::Throttle;

use crate::cancel::CancelKeys;
use crate::clock::Clock;
use crate::descriptors::Descriptors;
use crate::refusal::Refusal;
use crate::route::{Permit, Route};
use crate::worker::Workers;

/// The processes from before an upgrade, which still relay some of the connections.
pub trait OlderProcesses: Send + Sync {
    fn is_empty(&self) -> bool;

    fn connections(&self, upstream: &str) -> usize;

    /// Whether one of them knew the CancelRequest's key, and has passed it on. It blocks.
    fn cancel(&self, packet: &[u8]) -> bool;
}

pub(crate) struct Shared {
    pub older: OnceLock<Arc<dyn OlderProcesses>>,
    pub workers: Workers,
    pub cancel_keys: CancelKeys,
    pub descriptors: Descriptors,
    pub draining: AtomicBool,
    throttle: Throttle,
    clock: Clock,
}

impl Shared {
    pub fn new(workers: Workers, clock: Clock) -> Shared {
        let (cancel_keys, draining, throttle) = Default::default();
        Shared {
            older: OnceLock::new(),
            workers,
            descriptors: Descriptors::count(),
            cancel_keys,
            draining,
            throttle,
            clock,
        }
    }

    /// Lets a login go on to the server, if there is room for it.
    pub fn admit(&self, route: &Route) -> Result<Permit, Refusal> {
        let elsewhere = self.older.get().map_or(0, |older| older.connections(&route.config.name));
        // In this order, a drain either sees the permit and waits, or is seen here.
        let permit = route.upstream.admit(route.config.max_connections.saturating_sub(elsewhere));
        if self.draining.load(SeqCst) {
            return Err(Refusal::Draining);
        }
        let mut permit = permit.ok_or(Refusal::Full(route.config.max_connections))?;
        permit.descriptors = Some(self.descriptors.lease().map_err(Refusal::NoDescriptors)?);
        Ok(permit)
    }

    /// If a line of this kind may be logged, how many were left out since the last one.
    pub fn may_log(&self, kind: &'static str) -> Option<u64> {
        self.throttle.allow(kind, self.clock.now())
    }
}
