//! The life of the process, from its start to the end of the drain.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use humantime::format_duration;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::error::{Fault, ServiceError};
use super::lifecycle::Service;
use super::parts::Parts;
use super::{descriptors, systemd};
use crate::settings::Settings;

/// Runs the proxy until SIGTERM or SIGINT has drained it. SIGHUP reloads `file`.
pub async fn serve(settings: Settings, file: Option<PathBuf>) -> Result<(), ServiceError> {
    let mut hangups = listen_for(SignalKind::hangup())?;
    let mut terminations = listen_for(SignalKind::terminate())?;
    let mut interrupts = listen_for(SignalKind::interrupt())?;
    // Unhandled, it would end the process when a save meets RLIMIT_FSIZE. Now the write fails.
    let _file_too_large = listen_for(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let mut told_to_stop = async || {
        tokio::select! {
            _ = terminations.recv() => {}
            _ = interrupts.recv() => {}
        }
    };

    descriptors::raise_limit();
    descriptors::warn_if_short(&settings);
    let service = Service::start_with(settings, file, systemd::inherited_sockets()?)?;
    systemd::notify_ready();

    let reloads = async {
        while hangups.recv().await.is_some() {
            let _already_logged = service.parts.control.reload().await;
        }
    };
    tokio::select! {
        () = reloads => {}
        () = told_to_stop() => {}
    }
    tokio::select! {
        () = drain(&service.parts) => {}
        () = told_to_stop() => warn!("a second signal ends the drain"),
    }
    service.stop().await?;
    info!("stopped");
    Ok(())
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
    if timeout(settings.drain_timeout, relay.drain()).await.is_err() {
        warn!("drain_timeout is over; closing the connections that are left");
    }
}

fn listen_for(kind: SignalKind) -> Result<Signal, Fault> {
    signal(kind).map_err(|cause| Fault::System { action: "handle signals", cause })
}
