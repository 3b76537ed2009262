//! The relay as a whole: its listeners, and how settings are applied to them.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use pgtally_observe::{Activity, Source, Summary, Work};
use pgtally_session::Budgets;
use pgtally_stats::Registry;
use pgtally_wire::startup::Packet;
use tokio::sync::watch;

use crate::address::ListenAddress;
use crate::clock::Clock;
use crate::error::RelayError;
use crate::listener::{Bound, Listener, Origin};
use crate::login;
use crate::older::OlderProcesses;
use crate::route::{Route, Upstream};
use crate::settings::{ProxySettings, Settings};
use crate::shared::Shared;
use crate::worker::Workers;

const DRAIN_SWEEP: Duration = Duration::from_millis(50);
const PEER_CHECK: Duration = Duration::from_millis(500);
/// How many more than `max_connections` may be silent so far, cancelling, or being refused.
const SPARE_PENDING: usize = 1024;

pub struct Relay {
    shared: Arc<Shared>,
    running: Mutex<Running>,
}

/// Settings that can no longer fail. Dropping them leaves no trace.
pub struct Prepared {
    proxies: Vec<(Arc<Route>, Socket)>,
    settings: Settings,
}

enum Socket {
    New(Bound),
    /// The listener that is bound to this address stays.
    Kept(ListenAddress),
}

#[derive(Default)]
struct Running {
    proxies: Vec<Proxy>,
    /// By name. One that a reload has removed stays for as long as it has connections.
    upstreams: BTreeMap<String, Arc<Upstream>>,
}

/// A listener, and the route that its new connections take.
struct Proxy {
    listener: Listener,
    route: watch::Sender<Arc<Route>>,
}

impl Relay {
    /// Needs a tokio runtime. `inherited` sockets are used in place of binding their addresses.
    pub fn start(
        settings: &Settings,
        registry: &Arc<Registry>,
        budgets: Budgets,
        clock: Clock,
        inherited: Vec<Bound>,
    ) -> Result<Relay, RelayError> {
        let prepared = Running::default().prepare(settings, inherited)?;
        let workers = Workers::start(settings, registry, budgets, clock)?;
        tracing::info!(driver = workers.driver(), workers = workers.count(), "relay started");
        let relay = Relay { shared: Arc::new(Shared::new(workers)), running: Mutex::default() };
        relay.commit(prepared);
        tokio::spawn(check_peers(Arc::downgrade(&relay.shared)));
        Ok(relay)
    }

    /// Binds new listeners and loads certificates. Commit or drop the result before the next call.
    pub fn prepare(&self, settings: &Settings) -> Result<Prepared, RelayError> {
        self.running().prepare(settings, Vec::new())
    }

    pub fn commit(&self, prepared: Prepared) {
        self.shared.workers.configure(&prepared.settings);
        self.shared.descriptors.listeners.store(prepared.proxies.len(), SeqCst);
        let mut running = self.running();
        let mut before = std::mem::take(&mut running.proxies);
        running.upstreams.retain(|_, upstream| upstream.connections() > 0);
        for (route, socket) in prepared.proxies {
            running.upstreams.insert(route.config.name.clone(), Arc::clone(&route.upstream));
            let proxy = match socket {
                Socket::New(bound) => Some(Proxy::serve(bound, route, Arc::clone(&self.shared))),
                Socket::Kept(address) => before
                    .extract_if(.., |proxy| proxy.listener.address == address)
                    .next()
                    .inspect(|proxy| drop(proxy.route.send_replace(route))),
            };
            running.proxies.extend(proxy);
        }
    }

    /// Each proxy's name and the address that it is bound to.
    pub fn listeners(&self) -> Vec<(String, ListenAddress)> {
        let named = |proxy: &Proxy| {
            (proxy.route.borrow().config.name.clone(), proxy.listener.address.clone())
        };
        self.running().proxies.iter().map(named).collect()
    }

    pub fn driver(&self) -> &'static str {
        self.shared.workers.driver()
    }

    /// Refuses logins, and returns when every connection has ended. It can be cancelled.
    pub async fn drain(&self) {
        self.running().proxies.iter().for_each(|proxy| proxy.listener.hand_over());
        self.shared.draining.store(true, SeqCst);
        while self.running().upstreams.values().any(|upstream| upstream.connections() > 0) {
            self.shared.workers.drain();
            tokio::time::sleep(DRAIN_SWEEP).await;
        }
    }

    /// Copies of the listening sockets, for a new process.
    pub fn sockets(&self) -> Vec<io::Result<(Origin, OwnedFd)>> {
        let copy =
            |proxy: &Proxy| proxy.listener.socket(&socket_name(&proxy.route.borrow().config));
        self.running().proxies.iter().map(copy).collect()
    }

    /// New clients wait in the kernel's queue.
    pub fn pause(&self) {
        self.running().proxies.iter().for_each(|proxy| proxy.listener.pause());
    }

    /// Accepts again, or for the first time on the sockets that an old process handed over.
    pub fn resume(&self) {
        self.running().proxies.iter_mut().for_each(|proxy| proxy.listener.resume());
    }

    pub fn share_limits_with(&self, older: Arc<dyn OlderProcesses>) {
        self.shared.older.get_or_init(|| older);
    }

    /// Leaves the listeners to a new process, and returns when every connection has ended by itself.
    pub async fn retire(&self) {
        let proxies = std::mem::take(&mut self.running().proxies);
        futures::future::join_all(proxies.into_iter().map(|proxy| proxy.listener.retire())).await;
        while self.connections().values().any(|&open| open > 0) {
            tokio::time::sleep(DRAIN_SWEEP).await;
        }
    }

    /// How much of each upstream's `max_connections` is in use.
    pub fn connections(&self) -> BTreeMap<String, usize> {
        let upstreams = &self.running().upstreams;
        upstreams.iter().map(|(name, upstream)| (name.clone(), upstream.connections())).collect()
    }

    /// Passes on a CancelRequest that a newer process received. False if its key is not this one's.
    pub async fn cancel(&self, packet: &[u8]) -> bool {
        let Ok(Packet::CancelRequest { key }) = Packet::parse(packet) else { return false };
        let Shared { cancel_keys, log_limit, .. } = &*self.shared;
        let Some(route) = cancel_keys.route_of(key) else { return false };
        cancel_keys.forward(key, packet, &route, None, log_limit).await.is_ok()
    }

    /// Closes the listeners and every connection.
    pub async fn stop(&self) {
        self.running().proxies.clear();
        self.shared.workers.stop().await;
    }

    fn running(&self) -> MutexGuard<'_, Running> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Source for Relay {
    fn activity(&self) -> Vec<Activity> {
        self.shared.workers.ask(|observer, connections, now| observer.activity(connections, now))
    }

    fn summaries(&self) -> Vec<Summary> {
        let mut parts = self
            .shared
            .workers
            .ask(|observer, connections, now| observer.summaries(connections.map(|c| &*c), now));
        let upstreams = &self.running().upstreams;
        parts.retain(|part| upstreams.contains_key(&part.upstream));
        parts.extend(upstreams.values().map(|upstream| upstream.summary()));
        parts
    }

    fn work(&self) -> Vec<Work> {
        self.shared.workers.ask(|observer, connections, now| observer.work(connections, now))
    }
}

impl Running {
    fn prepare(
        &self,
        settings: &Settings,
        mut inherited: Vec<Bound>,
    ) -> Result<Prepared, RelayError> {
        let mut proxies = Vec::new();
        for proxy in &settings.proxies {
            let upstream = self.upstreams.get(&proxy.name).cloned();
            let upstream = upstream.unwrap_or_else(|| Arc::new(Upstream::new(&proxy.name)));
            let route = Arc::new(Route::new(proxy, upstream)?);
            let socket = if let Some(kept) = self.proxies.iter().find(|old| old.suits(proxy)) {
                Socket::Kept(kept.listener.address.clone())
            } else if let Some(at) =
                inherited.iter().position(|bound| bound.suits(&socket_name(proxy), &proxy.listen))
            {
                Socket::New(inherited.swap_remove(at))
            } else {
                let failed = |cause| RelayError::Listen { address: proxy.listen.clone(), cause };
                Socket::New(Bound::bind(&proxy.listen).map_err(failed)?)
            };
            proxies.push((route, socket));
        }
        for unused in inherited {
            tracing::warn!(address = %unused.address, "an inherited socket matches no `listen` address");
        }
        Ok(Prepared { proxies, settings: settings.clone() })
    }
}

impl Proxy {
    fn serve(bound: Bound, route: Arc<Route>, shared: Arc<Shared>) -> Proxy {
        let route = watch::Sender::new(route);
        let (limit, latest) = (route.subscribe(), route.subscribe());
        let room = Arc::clone(&shared);
        let listener = bound.serve(
            move || {
                let most = limit.borrow().config.max_connections + SPARE_PENDING;
                most.min(room.descriptors.max_pending())
            },
            move |arrival, evicted| {
                login::serve(arrival, Arc::clone(&latest.borrow()), Arc::clone(&shared), evicted)
            },
        );
        Proxy { listener, route }
    }

    /// Whether `wanted` can go on with this socket.
    fn suits(&self, wanted: &ProxySettings) -> bool {
        let own = &self.route.borrow().config;
        let any_port = matches!(wanted.listen, ListenAddress::Tcp(address) if address.port() == 0);
        self.listener.address == wanted.listen
            || (own.listen == wanted.listen && (!any_port || own.name == wanted.name))
    }
}

fn socket_name(proxy: &ProxySettings) -> String {
    format!("proxy.{}", proxy.name)
}

async fn check_peers(shared: Weak<Shared>) {
    while shared.upgrade().map(|shared| shared.workers.check_peers()).is_some() {
        tokio::time::sleep(PEER_CHECK).await;
    }
}
