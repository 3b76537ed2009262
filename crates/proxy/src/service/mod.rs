//! The proxy as a whole: what starts, what runs in the background and in which order it ends.

mod background;
mod control;
mod daemon;
mod descriptors;
mod error;
mod job_thread;
mod reload;
mod systemd;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use pgtally_stats::Snapshot;
use tracing::info;

use crate::config::{Config, ListenAddress};
use crate::relay::check_certificates;
use crate::save::Store;
use background::Background;
use control::Active;

pub(crate) use control::Control;
pub use daemon::serve;
pub use error::ServiceError;
pub(crate) use reload::ReloadError;

/// A running proxy that leaves signals and systemd alone. [`serve`] adds those.
pub struct Service {
    control: Arc<Control>,
    background: Background,
}

/// Reads the certificates, the token and the password that `config` names. It binds nothing.
pub fn check(config: &Config) -> Result<(), ServiceError> {
    Active::load(config.clone())?;
    config.proxies.iter().try_for_each(check_certificates)?;
    Ok(())
}

impl Service {
    /// Listens on all addresses when it returns. `file` is what a reload reads.
    pub async fn start(config: Config, file: Option<PathBuf>) -> Result<Service, ServiceError> {
        Service::start_with(config, file, Vec::new())
    }

    /// The name and the bound address of each proxy.
    pub fn listeners(&self) -> Vec<(String, ListenAddress)> {
        self.control.relay.listeners()
    }

    pub async fn snapshot(&self) -> Snapshot {
        self.control.read(|registry, now| registry.snapshot(now)).await
    }

    /// Closes all connections at once, and saves if `save` is set.
    pub async fn stop(self) -> Result<(), ServiceError> {
        self.control.begin_shutdown();
        self.control.close_listeners().await;
        self.control.relay.stop().await;
        self.background.finish().await
    }

    /// Stops, and gives the statistics as they are after the last connection has ended.
    pub async fn finish(self) -> Result<Snapshot, ServiceError> {
        let control = Arc::clone(&self.control);
        self.stop().await?;
        Ok(control.read(|registry, now| registry.snapshot(now)).await)
    }

    fn start_with(
        config: Config,
        file: Option<PathBuf>,
        inherited: Vec<OwnedFd>,
    ) -> Result<Service, ServiceError> {
        let active = Active::load(config)?;
        let mut store = Store::default();
        let saved = active.config.stats.save.as_deref().and_then(|path| store.load(path));
        let control = Control::start(active, saved, file, inherited)?;
        let background = Background::start(&control, store)?;
        info!(version = env!("CARGO_PKG_VERSION"), io = control.relay.driver(), "ready");
        Ok(Service { control, background })
    }
}

/// Runs `work` off the runtime's threads, to its end even if the caller goes away.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller next.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}
