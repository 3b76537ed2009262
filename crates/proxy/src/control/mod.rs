//! What HTTP, the metrics and the console can see and ask for. The service keeps it up to date.

mod job_thread;
mod password;
mod questions;
mod upgrade;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use pgtally_history::History;
use pgtally_observe::{Activity, Source, Sources, Summary, open_pauses};
use pgtally_relay::Clock;
use pgtally_stats::Registry;
use pgtally_stats::internal::Pause;
use pgtally_tap::Taps;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::info;

use self::job_thread::JobThread;
pub(crate) use self::password::Password;
pub(crate) use self::questions::Question;
pub use self::upgrade::Upgraded;
pub(crate) use self::upgrade::{UpgradeError, UpgradeRequest};
use crate::settings::{ListenAddress, Settings};
use crate::upgrade::Predecessors;

pub(crate) struct Control {
    pub registry: Arc<Registry>,
    pub history: Arc<History>,
    pub sources: Arc<Sources>,
    pub taps: Arc<Taps>,
    pub active: watch::Sender<Arc<Active>>,
    pub driver: &'static str,
    pub clock: Clock,
    pub started: u64,
    pub ready: AtomicBool,
    /// A new process has the statistics, so this one's are incomplete.
    pub has_handed_over: AtomicBool,
    pub last_reload_succeeded: AtomicBool,
    pub last_save_succeeded: AtomicBool,
    pub predecessors: Arc<Predecessors>,
    /// Set if the process can be replaced.
    pub upgrades: OnceLock<mpsc::Sender<UpgradeRequest>>,
    reloads: mpsc::Sender<ReloadRequest>,
    reader: JobThread,
    /// Scrapes do not queue behind readers of the API.
    scraper: JobThread,
}

/// The settings in effect, with the secrets that they name.
pub(crate) struct Active {
    pub settings: Settings,
    pub token: Option<String>,
    pub password: Option<Password>,
    /// Each proxy's name and the address that it is bound to.
    pub listeners: Vec<(String, ListenAddress)>,
}

pub(crate) type ReloadRequest = oneshot::Sender<Result<(), ReloadError>>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReloadError {
    #[error("there is no file to reload: pgtally was started without --config")]
    NoFile,
    #[error("pgtally is shutting down")]
    ShuttingDown,
    #[error("{0}")]
    Refused(String),
}

impl Control {
    /// It starts two threads.
    pub fn new(
        active: Active,
        registry: Arc<Registry>,
        history: History,
        taps: Arc<Taps>,
        driver: &'static str,
        clock: Clock,
        reloads: mpsc::Sender<ReloadRequest>,
    ) -> io::Result<Control> {
        let predecessors = Predecessors::new(Arc::clone(&registry), clock);
        let sources = Arc::new(Sources::default());
        sources.add(predecessors.clone());
        Ok(Control {
            registry,
            history: Arc::new(history),
            sources,
            predecessors,
            upgrades: OnceLock::new(),
            taps,
            active: watch::Sender::new(Arc::new(active)),
            driver,
            clock,
            started: clock.now(),
            ready: true.into(),
            has_handed_over: false.into(),
            last_reload_succeeded: true.into(),
            last_save_succeeded: true.into(),
            reloads,
            reader: JobThread::start("reader")?,
            scraper: JobThread::start("scraper")?,
        })
    }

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
        let predecessors = Arc::clone(&self.predecessors);
        let read = move || {
            predecessors.refresh();
            work(&registry, clock.now())
        };
        self.reader.run(read).await
    }

    /// Runs `load` before any read, save or reset. Nothing may have been read yet.
    pub fn load(&self, load: impl FnOnce() + Send + 'static) {
        self.reader.run_first(load);
    }

    /// Like [`Control::read`], on the connections of all sources.
    pub async fn activity<T: Send + 'static>(
        &self,
        work: impl FnOnce(Vec<Activity>) -> T + Send + 'static,
    ) -> T {
        let sources = Arc::clone(&self.sources);
        self.reader.run(move || work(sources.activity())).await
    }

    /// Like [`Control::read`], in a queue of its own.
    pub async fn scrape<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Registry, Vec<Summary>) -> T + Send + 'static,
    ) -> T {
        let (registry, sources) = (Arc::clone(&self.registry), Arc::clone(&self.sources));
        self.scraper.run(move || work(&registry, sources.summaries())).await
    }

    pub async fn open_pauses(&self) -> Vec<Pause> {
        let settings = self.active().settings.for_sessions();
        self.activity(move |connections| open_pauses(connections, &settings)).await
    }

    pub async fn reset(&self) {
        self.read(|registry, now| registry.reset(now)).await;
        info!("the statistics were reset");
    }

    /// Has the service apply the file as it is now, or nothing. Cancelling this does not
    /// interrupt a reload that has begun.
    pub async fn reload(&self) -> Result<(), ReloadError> {
        let (request, outcome) = oneshot::channel();
        let _noticed_below = self.reloads.send(request).await;
        outcome.await.unwrap_or(Err(ReloadError::ShuttingDown))
    }

    /// Returns when a new process serves, or when it is certain that none will.
    pub async fn upgrade(&self) -> Result<Upgraded, UpgradeError> {
        let (request, outcome) = oneshot::channel();
        let _noticed_below = self.upgrades.get().ok_or(UpgradeError::Embedded)?.send(request).await;
        outcome.await.unwrap_or(Err(UpgradeError::ShuttingDown))
    }
}
