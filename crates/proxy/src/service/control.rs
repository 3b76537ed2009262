//! The state that HTTP, the console and the daemon share.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pgtally_stats::{Finding, OpenPause, Registry, Settings, Snapshot, with_open_pauses};
use tokio::sync::{Mutex, watch};
use tracing::info;

use super::error::{Fault, ServiceError};
use super::job_thread::JobThread;
use super::systemd;
use crate::clock::Clock;
use crate::config::{Config, ListenAddress, Track, read_secret};
use crate::listener::{Bound, Listener};
use crate::relay::Relay;
use crate::{console, http, save};

pub(crate) struct Control {
    pub registry: Arc<Registry>,
    pub relay: Relay,
    pub clock: Clock,
    pub started: u64,
    pub last_reload_succeeded: AtomicBool,
    pub last_save_succeeded: AtomicBool,
    pub(super) file: Option<PathBuf>,
    pub(super) active: watch::Sender<Arc<Active>>,
    /// Held for the whole of a reload, so that reloads take turns.
    pub(super) listeners: Mutex<Listeners>,
    ready: AtomicBool,
    reader: JobThread,
    /// Scrapes do not queue behind readers of the API.
    scraper: JobThread,
}

/// The settings in effect, with the secrets that they name.
pub(crate) struct Active {
    pub config: Config,
    pub token: Option<String>,
    pub password: Option<console::Password>,
}

#[derive(Default)]
pub(super) struct Listeners {
    pub http: Option<Listener>,
    pub console: Option<Listener>,
    /// Sockets from systemd stay bound whatever a reload does, so they are kept for the next one.
    pub inherited: Vec<TcpListener>,
}

impl Control {
    pub fn active(&self) -> Arc<Active> {
        Arc::clone(&self.active.borrow())
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    /// Runs `work` on the registry and the time, off the runtime's threads and one at a time.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Registry, u64) -> T + Send + 'static,
    ) -> T {
        let (registry, clock) = (Arc::clone(&self.registry), self.clock);
        self.reader.run(move || work(&registry, clock.now())).await
    }

    /// Like [`Control::read`], in a queue of its own.
    pub async fn scrape<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Registry) -> T + Send + 'static,
    ) -> T {
        let registry = Arc::clone(&self.registry);
        self.scraper.run(move || work(&registry)).await
    }

    pub async fn findings(&self) -> Vec<Finding> {
        let pauses = self.open_pauses().await;
        self.read(move |registry, now| with_open_pauses(registry.findings(now), pauses)).await
    }

    /// The connections that are idle in a transaction, under the names that their entries have.
    pub async fn open_pauses(&self) -> Vec<OpenPause> {
        let stats = &self.active().config.stats;
        if stats.track == Track::None {
            return Vec::new();
        }
        let connections = self.relay.activity().await.into_iter();
        let idle = connections.filter(|c| c.state.starts_with("idle_in_transaction"));
        let pauses = idle.filter_map(|connection| {
            Some(OpenPause {
                database: stats.folding.fold_name(&connection.database).to_string(),
                user: stats.folding.fold_name(&connection.user).to_string(),
                upstream: connection.upstream,
                fingerprint: connection.fingerprint?,
                query: connection.query?,
                nanos: (connection.state_ms * 1e6) as u64,
            })
        });
        pauses.collect()
    }

    pub async fn reset(&self) {
        self.read(|registry, now| registry.reset(now)).await;
        info!("the statistics were reset");
    }

    pub(super) fn start(
        active: Active,
        saved: Option<Snapshot>,
        file: Option<PathBuf>,
        mut inherited: Vec<OwnedFd>,
    ) -> Result<Arc<Control>, ServiceError> {
        let config = &active.config;
        let own = [config.http.listen, active.console_address()];
        let kept = systemd::take_bound_to(&mut inherited, &own);
        let mut listeners = Listeners { inherited: kept, ..Listeners::default() };
        let http = listeners.bind("http", config.http.listen)?;
        let console = listeners.bind("console", active.console_address())?;

        let clock = Clock::start();
        let registry = Registry::new(stats_settings(config), clock.now());
        config.proxies.iter().for_each(|proxy| registry.add_upstream(&proxy.name));
        if let Some(snapshot) = saved {
            registry.restore(snapshot);
        }
        let control = Arc::new(Control {
            reader: JobThread::start("reader")?,
            scraper: JobThread::start("scraper")?,
            relay: Relay::start(config, Arc::clone(&registry), clock, inherited)?,
            registry,
            clock,
            started: clock.now(),
            last_reload_succeeded: AtomicBool::new(true),
            last_save_succeeded: AtomicBool::new(true),
            file,
            active: watch::Sender::new(Arc::new(active)),
            listeners: Mutex::default(),
            ready: AtomicBool::new(true),
        });

        let mut guard = control.listeners.try_lock().expect("nothing else runs yet");
        control.announce_proxies(&[]);
        listeners.http = http.map(|bound| control.serve_http(bound));
        listeners.console = console.map(|bound| control.serve_console(bound));
        *guard = listeners;
        drop(guard);
        Ok(control)
    }

    pub(super) fn begin_shutdown(&self) {
        self.ready.store(false, Ordering::Relaxed);
    }

    pub(super) async fn close_listeners(&self) {
        let Listeners { http, console, .. } = std::mem::take(&mut *self.listeners.lock().await);
        for listener in http.into_iter().chain(console) {
            listener.close().await;
        }
    }

    pub(super) fn announce_proxies(&self, known: &[(String, ListenAddress)]) {
        for (name, address) in self.relay.listeners().iter().filter(|new| !known.contains(new)) {
            info!(kind = "proxy", name, %address, "listening");
        }
    }

    pub(super) fn serve_http(self: &Arc<Self>, bound: Bound) -> Listener {
        info!(kind = "http", name = "http", address = %bound.address(), "listening");
        http::serve(bound, Arc::clone(self))
    }

    pub(super) fn serve_console(self: &Arc<Self>, bound: Bound) -> Listener {
        info!(kind = "console", name = "console", address = %bound.address(), "listening");
        console::serve(bound, Arc::clone(self))
    }
}

impl Active {
    pub(super) fn load(config: Config) -> Result<Active, ServiceError> {
        config.validate()?;
        if let Some(path) = &config.stats.save {
            save::warn_if_folder_is_missing(path);
        }
        let secret =
            |key, path: &Path| read_secret(path).map_err(|cause| Fault::Secret { key, cause });
        let token = config.http.token_file.as_ref().map(|path| secret("http.token_file", path));
        let password =
            config.console.as_ref().map(|c| secret("console.password_file", &c.password_file));
        let password = password.transpose()?.map(|password| console::Password::new(&password));
        Ok(Active { token: token.transpose()?, password, config })
    }

    pub(super) fn console_address(&self) -> Option<SocketAddr> {
        self.config.console.as_ref().map(|console| console.listen)
    }
}

impl Listeners {
    pub fn bind(
        &self,
        section: &'static str,
        address: Option<SocketAddr>,
    ) -> Result<Option<Bound>, Fault> {
        let bind = |address| {
            Bound::new(address, &self.inherited).map_err(|cause| Fault::Listen {
                section,
                address,
                cause,
            })
        };
        address.map(bind).transpose()
    }
}

pub(super) fn stats_settings(Config { stats, metrics, .. }: &Config) -> Settings {
    Settings {
        sample_rate: stats.sample_rate,
        slow: stats.slow,
        max_entries: stats.max,
        max_statements: metrics.max_statements,
        max_histograms: metrics.max_histograms,
        pin: metrics.pin.clone(),
    }
}
