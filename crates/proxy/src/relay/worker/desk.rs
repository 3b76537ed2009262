use std::sync::Arc;

use pgtally_session::{Budgets, Context, Settings};
use pgtally_stats::{Recorder, Registry};

use super::buffers::Buffers;
use crate::clock::Clock;
use crate::relay::throttle::Throttle;

/// What a worker is given at its start.
#[derive(Clone)]
pub(super) struct Supplies {
    pub settings: Settings,
    pub budgets: Budgets,
    pub registry: Arc<Registry>,
    pub throttle: Arc<Throttle>,
    pub runtime: tokio::runtime::Handle,
    pub clock: Clock,
}

/// What the connections of one worker share.
pub(super) struct Desk {
    pub context: Context,
    pub recorder: Recorder,
    pub buffers: Buffers,
    pub registry: Arc<Registry>,
    pub throttle: Arc<Throttle>,
    pub clock: Clock,
    pub draining: bool,
}

impl Desk {
    pub(super) fn new(supplies: Supplies) -> Desk {
        Desk {
            context: Context::new(supplies.settings, supplies.budgets),
            recorder: supplies.registry.recorder(rand::random()),
            buffers: Buffers::default(),
            registry: supplies.registry,
            throttle: supplies.throttle,
            clock: supplies.clock,
            draining: false,
        }
    }
}
