//! The life of the process, from its start to the end of the drain.

use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{io, mem};

use humantime::format_duration;
use pgtally_stats::units::nanos;
use pgtally_tap::Sockets;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use super::background::blocking;
use super::error::{Fault, ServiceError};
use super::hand_over::{HandedOver, hand_over};
use super::lifecycle::Service;
use super::parts::Parts;
use super::retired::retire;
use super::signals::Signals;
use super::take_over::{Inheritance, OldProcess};
use super::{descriptors, requests, systemd, take_over};
use crate::control::{Control, UpgradeError, UpgradeRequest};
use crate::settings::Settings;

const PREDECESSOR_CHECK: Duration = Duration::from_millis(50);

/// What must be done before the process has a second thread.
pub struct Prepared {
    taps: Sockets,
    upgrade: Option<(OldProcess, Inheritance)>,
}

/// Receives what an old process hands over, opens the sockets of the taps that it does not, and
/// takes `CAP_NET_RAW` from this thread and those that it starts.
pub fn prepare(settings: &Settings) -> Result<Prepared, ServiceError> {
    let mut upgrade = take_over::receive().map_err(cannot_take_over)?;
    let handed = upgrade.as_mut().map(|(_, inheritance)| mem::take(&mut inheritance.taps));
    let taps = Sockets::open(&settings.taps, settings.workers, handed.unwrap_or_default());
    Ok(Prepared { taps: taps.map_err(Fault::Tap)?, upgrade })
}

/// Runs the proxy until SIGTERM or SIGINT has drained it, or its last connection has ended after
/// an upgrade. SIGHUP reloads `file`, and SIGUSR2 upgrades.
pub async fn serve(settings: Settings, file: Option<PathBuf>) -> Result<(), ServiceError> {
    let prepared = prepare(&settings)?;
    serve_with(settings, file, prepared).await
}

/// Like [`serve`], for a caller that has called [`prepare`] while it had one thread.
pub async fn serve_with(
    settings: Settings,
    file: Option<PathBuf>,
    prepared: Prepared,
) -> Result<(), ServiceError> {
    let mut signals = Signals::listen()?;
    descriptors::raise_descriptor_limit();
    descriptors::warn_if_short(&settings);
    let Prepared { taps, upgrade } = prepared;
    let (old, inheritance) = upgrade.unzip();
    let inherited = if old.is_some() { Vec::new() } else { systemd::inherited_sockets()? };
    let service = Service::start_with(settings, file, inherited, taps, inheritance)?;
    // Before the old process names this one, which may then be asked to reload or upgrade at once.
    let (sender, upgrades) = mpsc::channel(1);
    let _first_and_only = service.parts.control.upgrades.set(sender);
    let unheard = |error: &_| warn!(%error, "cannot listen for `reload --pid` and `upgrade --pid`");
    let requests = requests::listen(&service.parts.control).inspect_err(unheard).ok();
    if let Some(old) = old {
        replace(old, &service).await?;
    }
    service.announce();
    systemd::notify_ready();

    if let Some(handed_over) = run(&service, &mut signals, upgrades).await {
        return retire(service, handed_over, requests, signals).await;
    }
    tokio::select! {
        () = drain(&service.parts) => {}
        () = signals.stop.received() => warn!("a second signal ends the drain"),
    }
    let predecessors = Arc::clone(&service.parts.control.predecessors);
    blocking(move || predecessors.stop()).await;
    service.stop().await?;
    info!("stopped");
    Ok(())
}

async fn replace(old: OldProcess, service: &Service) -> Result<(), Fault> {
    let Parts { control, relay, listeners, .. } = &*service.parts;
    old.replace(&control.predecessors).map_err(cannot_take_over)?;
    service.background.store.lock().await.is_handed_over = false;
    relay.resume();
    let taps = Arc::clone(&control.taps);
    blocking(move || taps.resume()).await;
    let history = Arc::clone(&control.history);
    control.read(move |_, now| history.resume(now)).await;
    listeners.lock().await.resume();
    Ok(())
}

fn cannot_take_over(cause: io::Error) -> Fault {
    Fault::System { action: "take over from the old process", cause }
}

/// Returns when the process has handed over, or else is told to stop.
async fn run(
    service: &Service,
    signals: &mut Signals,
    mut upgrades: mpsc::Receiver<UpgradeRequest>,
) -> Option<HandedOver> {
    let control = &service.parts.control;
    loop {
        let reloads = async {
            while signals.reload.recv().await.is_some() {
                let _already_logged = control.reload().await;
            }
        };
        let caller = tokio::select! {
            biased;
            () = signals.stop.received() => return None,
            _ = signals.upgrade.recv() => None,
            caller = upgrades.recv() => caller,
            () = reloads => return None,
            () = drain_overdue_predecessors(control) => return None,
        };
        match hand_over(service, signals.stop.received()).await {
            Ok(handed_over) => {
                let _caller_left = caller.map(|caller| caller.send(Ok(handed_over.to.clone())));
                return Some(handed_over);
            }
            Err(error) => {
                error!(%error, "the upgrade failed; this process goes on as it was");
                let was_told_to_stop = matches!(error, UpgradeError::ShuttingDown);
                let _caller_left = caller.map(|caller| caller.send(Err(error)));
                if was_told_to_stop {
                    return None;
                }
            }
        }
    }
}

/// The newest process keeps the time, so that a reload of `upgrade_timeout` reaches them all.
async fn drain_overdue_predecessors(control: &Control) {
    while !control.predecessors.is_empty() {
        let limit = control.active().settings.upgrade_timeout;
        if !limit.is_zero() {
            control.predecessors.drain_older_than(control.clock.now().saturating_sub(nanos(limit)));
        }
        sleep(PREDECESSOR_CHECK).await;
    }
    pending().await
}

async fn drain(Parts { control, relay, listeners, .. }: &Parts) {
    control.ready.store(false, Ordering::Relaxed);
    // A reload that is under way would tell systemd "ready" after this has said "stopping".
    drop(listeners.lock().await);
    systemd::notify_stopping();
    let settings = &control.active().settings;
    let [delay, limit] = [settings.drain_delay, settings.drain_timeout].map(format_duration);
    info!(%delay, timeout = %limit, "draining");
    sleep(settings.drain_delay).await;
    let predecessors = async {
        while !control.predecessors.is_empty() {
            control.predecessors.drain_older_than(u64::MAX);
            sleep(PREDECESSOR_CHECK).await;
        }
    };
    let all = async { tokio::join!(relay.drain(), predecessors) };
    if timeout(settings.drain_timeout, all).await.is_err() {
        warn!("drain_timeout is over; closing the connections that are left");
    }
}
