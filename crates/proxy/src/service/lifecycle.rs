//! A service from its start to its stop.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use pgtally_relay::check_certificates;
use pgtally_stats::{Registry, Snapshot};
use pgtally_tap::Sockets;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tracing::info;

use super::background::{Background, blocking};
use super::error::{Fault, ServiceError};
use super::listeners::Listeners;
use super::parts::{Parts, activate};
use super::save::Store;
use super::take_over::Inheritance;
use crate::settings::{ListenAddress, Settings};

/// A running proxy that leaves signals and systemd alone. [`serve`](super::serve) adds those.
pub struct Service {
    pub(super) parts: Arc<Parts>,
    pub(super) background: Background,
    reloads: JoinHandle<()>,
}

/// Reads the certificates, the token and the password that `settings` name. It binds nothing.
pub fn check(settings: &Settings) -> Result<(), ServiceError> {
    activate(settings.clone())?;
    Ok(settings.proxies.iter().try_for_each(check_certificates)?)
}

impl Service {
    /// Listens on all addresses when it returns. `file` is what a reload reads.
    pub async fn start(settings: Settings, file: Option<PathBuf>) -> Result<Service, ServiceError> {
        let taps =
            Sockets::open(&settings.taps, settings.workers, Vec::new()).map_err(Fault::Tap)?;
        Service::start_with(settings, file, Vec::new(), taps, None).inspect(Service::announce)
    }

    /// The name and the bound address of each proxy.
    pub fn listeners(&self) -> Vec<(String, ListenAddress)> {
        self.parts.relay.listeners()
    }

    pub async fn snapshot(&self) -> Snapshot {
        self.parts.control.snapshot().await
    }

    /// Closes all connections at once, and saves if `save` is set.
    pub async fn stop(self) -> Result<(), ServiceError> {
        self.parts.control.ready.store(false, Ordering::Relaxed);
        let Listeners { http, console, .. } =
            std::mem::take(&mut *self.parts.listeners.lock().await);
        self.reloads.abort();
        for listener in http.into_iter().chain(console) {
            listener.close().await;
        }
        self.parts.relay.stop().await;
        let taps = Arc::clone(&self.parts.control.taps);
        blocking(move || taps.stop()).await;
        self.background.finish().await
    }

    /// Stops, and gives the statistics as they are after the last connection has ended.
    pub async fn finish(self) -> Result<Snapshot, ServiceError> {
        let control = Arc::clone(&self.parts.control);
        self.stop().await?;
        Ok(control.snapshot().await)
    }

    pub(super) fn start_with(
        settings: Settings,
        file: Option<PathBuf>,
        inherited: Vec<OwnedFd>,
        taps: Sockets,
        mut inheritance: Option<Inheritance>,
    ) -> Result<Service, ServiceError> {
        let active = activate(settings)?;
        let store = Arc::new(Mutex::new(Store::default()));
        // Held until the file is loaded, so that no save and no upgrade comes before that.
        let mut loading = Arc::clone(&store).try_lock_owned().expect("nothing else has it yet");
        let saved_file = active.settings.stats.save.clone().filter(|_| inheritance.is_none());
        if let Some(inheritance) = &mut inheritance {
            // Until the old process has given way.
            (loading.own, loading.is_handed_over) = (inheritance.saved_file.take(), true);
        }
        let load = move |registry: &Registry| {
            saved_file
                .and_then(|path| loading.load(&path))
                .into_iter()
                .for_each(|saved| registry.restore(saved));
        };
        let (reloads, requests) = mpsc::channel(1);
        let parts =
            Arc::new(Parts::start(active, load, file, inherited, taps, inheritance, reloads)?);
        let background = Background::start(&parts.control, store)?;
        let reloads = tokio::spawn(Arc::clone(&parts).serve_reloads(requests));
        Ok(Service { parts, background, reloads })
    }

    pub(super) fn announce(&self) {
        let (version, io) = (env!("CARGO_PKG_VERSION"), self.parts.control.driver);
        info!(version, io, pid = std::process::id(), "ready");
    }
}
