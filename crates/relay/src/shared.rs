//! What every connection needs before it reaches a worker.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use crate::cancel::CancelKeys;
use crate::descriptors::Descriptors;
use crate::log_limit::LogLimit;
use crate::older::OlderProcesses;
use crate::refusal::Refusal;
use crate::route::{Permit, Route};
use crate::worker::Workers;

pub(crate) struct Shared {
    pub older: OnceLock<Arc<dyn OlderProcesses>>,
    pub workers: Workers,
    pub cancel_keys: CancelKeys,
    pub descriptors: Descriptors,
    pub draining: AtomicBool,
    pub log_limit: LogLimit,
}

impl Shared {
    pub fn new(workers: Workers) -> Shared {
        let (cancel_keys, draining) = Default::default();
        Shared {
            older: OnceLock::new(),
            workers,
            descriptors: Descriptors::count(),
            cancel_keys,
            draining,
            log_limit: LogLimit::new(),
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
}
