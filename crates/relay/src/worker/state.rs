//! What the connections of one worker share.

use std::sync::Arc;

use pgtally_observe::Observer;
use pgtally_session::Budgets;
use pgtally_stats::Registry;

use super::buffers::Buffers;
use crate::clock::Clock;
use crate::settings::Settings;

/// What a worker is given at its start.
#[derive(Clone)]
pub(super) struct WorkerSetup {
    pub settings: Settings,
    pub budgets: Budgets,
    pub registry: Arc<Registry>,
    pub runtime: tokio::runtime::Handle,
    pub clock: Clock,
}

pub(super) struct WorkerState {
    pub observer: Observer,
    pub buffers: Buffers,
    pub clock: Clock,
    pub draining: bool,
}

impl WorkerSetup {
    pub(super) fn observer(&self) -> Observer {
        let (settings, budgets) = (self.settings.session.clone(), self.budgets.clone());
        Observer::new(settings, budgets, &self.registry, rand::random())
    }
}

impl WorkerState {
    pub(super) fn new(observer: Observer, clock: Clock) -> WorkerState {
        WorkerState { observer, buffers: Buffers::default(), clock, draining: false }
    }
}
