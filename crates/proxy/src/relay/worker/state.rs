use std::sync::Arc;

use pgtally_session::{Budgets, Context, Settings};
use pgtally_stats::{Recorder, Registry};

use super::buffers::Buffers;
use crate::clock::Clock;
use crate::relay::throttle::Throttle;

/// What a worker is given at its start.
#[derive(Clone)]
pub(super) struct WorkerSetup {
    pub settings: Settings,
    pub budgets: Budgets,
    pub registry: Arc<Registry>,
    pub throttle: Arc<Throttle>,
    pub runtime: tokio::runtime::Handle,
    pub clock: Clock,
}

/// What the connections of one worker share.
pub(super) struct WorkerState {
    pub context: Context,
    pub recorder: Recorder,
    pub buffers: Buffers,
    pub registry: Arc<Registry>,
    pub throttle: Arc<Throttle>,
    pub clock: Clock,
    pub draining: bool,
}

impl WorkerState {
    pub(super) fn new(setup: WorkerSetup) -> WorkerState {
        WorkerState {
            context: Context::new(setup.settings, setup.budgets),
            recorder: setup.registry.recorder(rand::random()),
            buffers: Buffers::default(),
            registry: setup.registry,
            throttle: setup.throttle,
            clock: setup.clock,
            draining: false,
        }
    }
}
