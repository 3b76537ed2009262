//! A reload: first all that can fail, then all that takes effect.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::runtime::Handle;
use tracing::{error, info};

use super::control::{Active, Control, Listeners, stats_settings};
use super::error::{Fault, ServiceError};
use super::{blocking, descriptors, systemd};
use crate::config::Config;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReloadError {
    #[error("there is no file to reload: pgtally was started without --config")]
    NoFile,
    #[error("pgtally is shutting down")]
    ShuttingDown,
    #[error(transparent)]
    Refused(#[from] ServiceError),
}

impl Control {
    /// Applies the file as it is now, or nothing. Cancelling this does not interrupt the reload.
    pub async fn reload(self: &Arc<Self>) -> Result<(), ReloadError> {
        let control = Arc::clone(self);
        blocking(move || control.reload_in_turn())
            .await
            .inspect_err(|error| error!(%error, "the reload failed; the old settings stay"))
    }

    fn reload_in_turn(self: &Arc<Self>) -> Result<(), ReloadError> {
        let mut listeners = self.listeners.blocking_lock();
        if !self.is_ready() {
            return Err(ReloadError::ShuttingDown);
        }
        systemd::notify_reloading();
        let outcome = self.file.as_ref().ok_or(ReloadError::NoFile).and_then(|file| {
            let applied = self.apply(file, &mut listeners);
            self.last_reload_succeeded.store(applied.is_ok(), Ordering::Relaxed);
            Ok(applied?)
        });
        systemd::notify_ready();
        outcome
    }

    fn apply(self: &Arc<Self>, file: &Path, listeners: &mut Listeners) -> Result<(), ServiceError> {
        let old = self.active();
        let new = Arc::new(Active::load(Config::load(file)?)?);
        let changed = changed_keys(&old.config, &new.config)?;
        let rebind =
            |section, old, new| (old != new).then(|| listeners.bind(section, new)).transpose();
        let http = rebind("http", old.config.http.listen, new.config.http.listen)?;
        let console = rebind("console", old.console_address(), new.console_address())?;
        let prepared = self.relay.prepare(&new.config)?;

        let known = self.relay.listeners();
        self.registry.configure(stats_settings(&new.config));
        new.config.proxies.iter().for_each(|proxy| self.registry.add_upstream(&proxy.name));
        self.relay.commit(prepared);
        self.active.send_replace(Arc::clone(&new));
        self.announce_proxies(&known);
        let mut replaced = Vec::new();
        if let Some(bound) = http {
            replaced.extend(listeners.http.take());
            listeners.http = bound.map(|bound| self.serve_http(bound));
        }
        if let Some(bound) = console {
            replaced.extend(listeners.console.take());
            listeners.console = bound.map(|bound| self.serve_console(bound));
        }
        replaced.into_iter().for_each(|listener| Handle::current().block_on(listener.close()));

        if descriptors::needed(&new.config) > descriptors::needed(&old.config) {
            descriptors::warn_if_short(&new.config);
        }
        info!(changed = changed.join(", "), "reloaded");
        Ok(())
    }
}

/// The keys that `new` adds or changes, unless one of them needs a restart.
fn changed_keys(old: &Config, new: &Config) -> Result<Vec<String>, Fault> {
    let old = old.settings();
    let changed = new.settings().into_iter().filter(|setting| !old.contains(setting));
    changed
        .map(|new| match old.iter().find(|old| old.key == new.key && !old.reloads) {
            Some(old) => {
                Err(Fault::NeedsRestart { key: new.key, from: old.value.clone(), to: new.value })
            }
            None => Ok(new.key),
        })
        .collect()
}
