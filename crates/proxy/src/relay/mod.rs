//! The path of the traffic.
//!
//! A connection begins as a tokio task, which negotiates TLS and relays the login. It then moves,
//! once, to a worker thread that drives it with epoll or io_uring until it ends.

mod cancel;
mod diagnose;
mod dial;
mod error;
mod listener;
mod login;
mod refusal;
mod route;
mod summary;
mod throttle;
mod tls;
mod transport;
mod worker;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pgtally_session::Settings;
use pgtally_stats::Registry;
use tokio::sync::watch;

pub use diagnose::{Diagnosis, Verdict, check_certificates, diagnose};
pub use error::RelayError;
pub(crate) use summary::{Activity, Summary};

use self::cancel::CancelKeys;
use self::listener::{Bound, Listener};
use self::route::{Route, Upstream};
use self::throttle::Throttle;
use self::worker::Workers;
use crate::clock::Clock;
use crate::config::{Config, ListenAddress, StatsConfig, Track};

const DRAIN_SWEEP: Duration = Duration::from_millis(50);

pub(crate) struct Relay {
    shared: Arc<Shared>,
    running: Mutex<Running>,
}

/// A configuration that can no longer fail. Dropping it leaves no trace.
pub(crate) struct Prepared {
    listeners: Vec<(Arc<Route>, Place)>,
    settings: Settings,
}

enum Place {
    New(Bound),
    /// The listener that is bound to this address stays.
    Kept(ListenAddress),
}

/// What every connection needs before it reaches a worker.
struct Shared {
    workers: Workers,
    cancel_keys: CancelKeys,
    draining: watch::Sender<bool>,
    throttle: Arc<Throttle>,
}

#[derive(Default)]
struct Running {
    listeners: Vec<Listener>,
    /// By name. One that a reload has removed stays for as long as it has connections.
    upstreams: BTreeMap<String, Arc<Upstream>>,
}

impl Relay {
    /// Needs a tokio runtime. `inherited` sockets are used in place of binding their addresses.
    pub(crate) fn start(
        config: &Config,
        registry: Arc<Registry>,
        clock: Clock,
        inherited: Vec<OwnedFd>,
    ) -> Result<Relay, RelayError> {
        let inherited = inherited.into_iter().filter_map(Bound::inherit).collect();
        let prepared = Running::default().prepare(config, inherited)?;
        let throttle = Arc::new(Throttle::default());
        let workers = Workers::start(config, &prepared.settings, &registry, clock, &throttle)?;
        tracing::info!(driver = workers.driver(), workers = workers.count(), "relay started");
        let shared = Shared {
            workers,
            cancel_keys: CancelKeys::default(),
            draining: watch::Sender::new(false),
            throttle,
        };
        let relay = Relay { shared: Arc::new(shared), running: Mutex::default() };
        relay.commit(prepared);
        Ok(relay)
    }

    /// Binds new listeners and loads certificates. Commit or drop the result before the next call.
    pub(crate) fn prepare(&self, config: &Config) -> Result<Prepared, RelayError> {
        self.running().prepare(config, Vec::new())
    }

    pub(crate) fn commit(&self, prepared: Prepared) {
        self.shared.workers.configure(&prepared.settings);
        let mut running = self.running();
        let mut before = std::mem::take(&mut running.listeners);
        running.upstreams.retain(|_, upstream| upstream.connections() > 0);
        for (route, place) in prepared.listeners {
            running.upstreams.insert(route.config.name.clone(), Arc::clone(&route.upstream));
            let listener = match place {
                Place::New(bound) => Some(bound.serve(route, Arc::clone(&self.shared))),
                Place::Kept(address) => before
                    .extract_if(.., |listener| *listener.address() == address)
                    .next()
                    .inspect(|listener| listener.set_route(route)),
            };
            running.listeners.extend(listener);
        }
    }

    /// Each proxy's name and the address that it is bound to.
    pub(crate) fn listeners(&self) -> Vec<(String, ListenAddress)> {
        let running = self.running();
        let named = |listener: &Listener| {
            (listener.route().config.name.clone(), listener.address().clone())
        };
        running.listeners.iter().map(named).collect()
    }

    pub(crate) fn driver(&self) -> &'static str {
        self.shared.workers.driver()
    }

    pub(crate) async fn activity(&self) -> Vec<Activity> {
        self.shared.workers.activity().await
    }

    pub(crate) async fn summaries(&self) -> Vec<Summary> {
        let counts = self.shared.workers.counts().await;
        self.running().upstreams.values().map(|upstream| Summary::new(upstream, &counts)).collect()
    }

    /// Refuses logins, and returns when every connection has ended. It can be cancelled.
    pub(crate) async fn drain(&self) {
        self.shared.draining.send_replace(true);
        while self.running().upstreams.values().any(|upstream| upstream.connections() > 0) {
            self.shared.workers.drain();
            tokio::time::sleep(DRAIN_SWEEP).await;
        }
    }

    /// Closes the listeners and every connection.
    pub(crate) async fn stop(&self) {
        self.running().listeners.clear();
        self.shared.workers.stop().await;
    }

    fn running(&self) -> MutexGuard<'_, Running> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Running {
    fn prepare(&self, config: &Config, mut inherited: Vec<Bound>) -> Result<Prepared, RelayError> {
        let mut listeners = Vec::new();
        for proxy in &config.proxies {
            let upstream = self.upstreams.get(&proxy.name).cloned();
            let upstream = upstream.unwrap_or_else(|| Arc::new(Upstream::new(&proxy.name)));
            let route = Arc::new(Route::new(proxy, upstream)?);
            let place = if let Some(kept) = self.listeners.iter().find(|old| old.suits(proxy)) {
                Place::Kept(kept.address().clone())
            } else if let Some(at) = inherited.iter().position(|bound| bound.is_at(&proxy.listen)) {
                Place::New(inherited.swap_remove(at))
            } else {
                Place::New(Bound::bind(&proxy.listen)?)
            };
            listeners.push((route, place));
        }
        for unused in inherited {
            tracing::warn!(address = %unused.address, "an inherited socket matches no `listen` address");
        }
        Ok(Prepared { listeners, settings: session_settings(&config.stats) })
    }
}

fn session_settings(stats: &StatsConfig) -> Settings {
    Settings {
        track: stats.track == Track::Top,
        track_utility: stats.track_utility,
        track_activity: stats.track_activity,
        track_planning: stats.track_planning,
        track_pipelines: stats.track_pipelines,
        max_observed_bytes: stats.max_observed_bytes,
        folding: stats.folding.clone(),
        tags: stats.tags.clone(),
    }
}
