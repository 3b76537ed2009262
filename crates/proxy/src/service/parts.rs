//! The parts of a service, and how settings are applied to them: first all that can fail, then
//! all that takes effect.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use pgtally_history::History;
use pgtally_observe::{Source, Sources};
use pgtally_relay::listener::{Bound, Listener};
use pgtally_relay::{Clock, Relay};
use pgtally_session::Budgets;
use pgtally_stats::Registry;
use pgtally_tap::{Sockets, Taps};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc};
use tracing::{error, info, warn};

use super::background::blocking;
use super::error::{Fault, ServiceError};
use super::listeners::{self, Listeners};
use super::take_over::Inheritance;
use super::{descriptors, save, systemd};
use crate::control::{Active, Control, Password, ReloadError, ReloadRequest};
use crate::settings::{ListenAddress, Settings, read_secret};
use crate::{console, http};

pub(super) struct Parts {
    pub control: Arc<Control>,
    pub relay: Arc<Relay>,
    /// Held for the whole of a reload.
    pub listeners: Mutex<Listeners>,
    file: Option<PathBuf>,
}

impl Parts {
    pub fn start(
        mut active: Active,
        load: impl FnOnce(&Registry) + Send + 'static,
        file: Option<PathBuf>,
        mut inherited: Vec<OwnedFd>,
        taps: Sockets,
        inheritance: Option<Inheritance>,
        reloads: mpsc::Sender<ReloadRequest>,
    ) -> Result<Parts, ServiceError> {
        let settings = &active.settings;
        let own = [settings.http.listen, settings.console.listen];
        let kept = systemd::take_bound_to(&mut inherited, &own);
        let mut listeners = Listeners { inherited: kept, ..Listeners::default() };
        let (handed, statistics) = inheritance.map(|it| (it.listeners, it.statistics)).unzip();
        let handed =
            handed.into_iter().flatten().map(|(socket, origin)| Bound::take_over(socket, origin));
        let unusable = |cause| Fault::System { action: "use a socket of the old process", cause };
        let mut handed = handed.collect::<Result<Vec<_>, _>>().map_err(unusable)?;
        let http = listeners.take_or_bind("http", settings.http.listen, &mut handed)?;
        let console = listeners.take_or_bind("console", settings.console.listen, &mut handed)?;
        let unusable = |cause: &_| warn!(%cause, "cannot use an inherited socket");
        handed.extend(
            inherited.into_iter().flat_map(|one| Bound::inherit(one).inspect_err(unusable)),
        );

        let clock = Clock::start();
        let registry = Registry::new(settings.for_registry(), clock.now());
        registry.set_fingerprint_version(settings.stats.fingerprint_version);
        settings.proxies.iter().for_each(|proxy| registry.add_upstream(&proxy.name));
        let history = History::new(&registry, settings.for_history(), clock.now());
        if let Some((snapshot, series, handed)) = statistics {
            history.take_over(&handed);
            registry.take_over(snapshot, series, clock.now());
            registry.configure(settings.for_registry());
        }
        let budgets = Budgets::default();
        let taps =
            Taps::start(taps, &settings.for_sessions(), &registry, &budgets, move || clock.now());
        let taps = Arc::new(taps.map_err(Fault::Tap)?);
        let relay = Relay::start(&settings.for_relay(), &registry, budgets, clock, handed)?;
        let relay = Arc::new(relay);
        active.listeners = relay.listeners();
        announce(&active.listeners, &[]);
        let control = Control::new(active, registry, history, taps, relay.driver(), clock, reloads);
        let control = control.map_err(|cause| Fault::System { action: "start a thread", cause })?;
        control.sources.add(relay.clone());
        control.sources.add(control.taps.clone());
        relay.share_limits_with(control.predecessors.clone());

        // Traffic comes first, so the files are read while the proxies already listen.
        let (registry, history) = (Arc::clone(&control.registry), Arc::clone(&control.history));
        control.load(move || {
            load(&registry);
            history.write(&[], clock.now());
        });

        let control = Arc::new(control);
        listeners.http = http.map(|bound| serve_http(bound, &control));
        listeners.console = console.map(|bound| serve_console(bound, &control));
        Ok(Parts { control, relay, listeners: Mutex::new(listeners), file })
    }

    /// The connections that stay with this process after an upgrade.
    pub fn own_sources(&self) -> Arc<dyn Source> {
        let sources = Sources::default();
        sources.add(self.relay.clone());
        Arc::new(sources)
    }

    /// Carries out one reload at a time. Cancelling this does not interrupt one that has begun.
    pub async fn serve_reloads(self: Arc<Self>, mut requests: mpsc::Receiver<ReloadRequest>) {
        while let Some(request) = requests.recv().await {
            let parts = Arc::clone(&self);
            // A task of its own, so that a panic costs one reload and not all later ones.
            let reload = tokio::spawn(blocking(move || {
                let failed = |error: &_| error!(%error, "the reload failed; the old settings stay");
                let _caller_left = request.send(parts.reload().inspect_err(failed));
            }));
            let _already_reported = reload.await;
        }
    }

    fn reload(&self) -> Result<(), ReloadError> {
        let mut listeners = self.listeners.blocking_lock();
        if !self.control.is_ready() || self.control.has_handed_over.load(Ordering::Relaxed) {
            return Err(ReloadError::ShuttingDown);
        }
        systemd::notify_reloading();
        let outcome = self.file.as_ref().ok_or(ReloadError::NoFile).and_then(|file| {
            let applied = self.apply(file, &mut listeners);
            self.control.last_reload_succeeded.store(applied.is_ok(), Ordering::Relaxed);
            applied.map_err(|error| ReloadError::Refused(error.to_string()))
        });
        systemd::notify_ready();
        outcome
    }

    fn apply(&self, file: &Path, listeners: &mut Listeners) -> Result<(), ServiceError> {
        let (control, before) = (&self.control, self.control.active());
        let mut active = activate(Settings::load(file)?)?;
        let (old, new) = (&before.settings, &active.settings);
        let changed = changed_keys(old, new)?;
        let rebind =
            |section, old, new| (old != new).then(|| listeners.bind(section, new)).transpose();
        let http = rebind("http", old.http.listen, new.http.listen)?;
        let console = rebind("console", old.console.listen, new.console.listen)?;
        let prepared = self.relay.prepare(&new.for_relay())?;

        control.registry.configure(new.for_registry());
        new.proxies.iter().for_each(|proxy| control.registry.add_upstream(&proxy.name));
        self.relay.commit(prepared);
        control.taps.configure(&new.taps, &new.for_sessions());
        if descriptors::needed(new) > descriptors::needed(old) {
            descriptors::warn_if_short(new);
        }
        active.listeners = self.relay.listeners();
        control.active.send_replace(Arc::new(active));
        announce(&control.active().listeners, &before.listeners);
        let mut replaced = Vec::new();
        if let Some(bound) = http {
            replaced.extend(listeners.http.take());
            listeners.http = bound.map(|bound| serve_http(bound, control));
        }
        if let Some(bound) = console {
            replaced.extend(listeners.console.take());
            listeners.console = bound.map(|bound| serve_console(bound, control));
        }
        replaced.into_iter().for_each(|listener| Handle::current().block_on(listener.close()));
        info!(changed = changed.join(", "), "reloaded");
        Ok(())
    }
}

/// Validates `settings`, and reads the secrets that they name.
pub(super) fn activate(settings: Settings) -> Result<Active, ServiceError> {
    settings.validate()?;
    if let Some(path) = &settings.stats.save {
        save::warn_if_folder_is_missing(path);
    }
    let secret = |key, path: &Option<PathBuf>| {
        path.as_deref().map(read_secret).transpose().map_err(|cause| Fault::Secret { key, cause })
    };
    let password = secret("console.password_file", &settings.console.password_file)?;
    let token = secret("http.token_file", &settings.http.token_file)?;
    let password = password.as_deref().map(Password::new);
    Ok(Active { settings, token, password, listeners: Vec::new() })
}

fn serve_http(bound: Bound, control: &Arc<Control>) -> Listener {
    let server = http::Server::new(Arc::clone(control));
    listeners::serve("http", bound, move |stream, peer| server.clone().serve(stream, peer))
}

fn serve_console(bound: Bound, control: &Arc<Control>) -> Listener {
    let server = console::Server::new(Arc::clone(control));
    listeners::serve("console", bound, move |stream, peer| server.clone().serve(stream, peer))
}

fn announce(proxies: &[(String, ListenAddress)], known: &[(String, ListenAddress)]) {
    for (name, address) in proxies.iter().filter(|new| !known.contains(new)) {
        info!(kind = "proxy", name, %address, "listening");
    }
}

/// The keys that `new` adds or changes, unless one of them needs a restart.
fn changed_keys(old: &Settings, new: &Settings) -> Result<Vec<String>, Fault> {
    if let Some(tap) = new.taps.iter().find(|tap| old.taps.iter().all(|old| old.name != tap.name)) {
        return Err(Fault::NewTap(tap.name.clone()));
    }
    let old = old.list();
    let changed = new.list().into_iter().filter(|setting| !old.contains(setting));
    changed
        .map(|new| match old.iter().find(|old| old.key == new.key && !old.reloads) {
            Some(_) if new.key.starts_with("tap.") => Err(Fault::ChangedTap(new.key)),
            Some(old) => {
                Err(Fault::NeedsRestart { key: new.key, from: old.value.clone(), to: new.value })
            }
            None => Ok(new.key),
        })
        .collect()
}
