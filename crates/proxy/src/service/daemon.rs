//! The life of the process, from its start to the end of the drain.

use std::path::PathBuf;
use std::sync::Arc;

use humantime::format_duration;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::error::{Fault, ServiceError};
use super::{Control, Service, descriptors, systemd};
use crate::config::Config;

/// Runs the proxy until SIGTERM or SIGINT has drained it. SIGHUP reloads `file`.
pub async fn serve(config: Config, file: Option<PathBuf>) -> Result<(), ServiceError> {
    let mut hangups = listen_for(SignalKind::hangup())?;
    let mut terminations = listen_for(SignalKind::terminate())?;
    let mut interrupts = listen_for(SignalKind::interrupt())?;
    let mut told_to_stop = async || {
        tokio::select! {
            _ = terminations.recv() => {}
            _ = interrupts.recv() => {}
        }
    };

    descriptors::raise_limit();
    descriptors::warn_if_short(&config);
    let service = Service::start_with(config, file, systemd::inherited_sockets()?)?;
    systemd::notify_ready();

    let control = Arc::clone(&service.control);
    let reloads = async {
        while hangups.recv().await.is_some() {
            let _already_logged = control.reload().await;
        }
    };
    tokio::select! {
        () = reloads => {}
        () = told_to_stop() => {}
    }
    tokio::select! {
        () = drain(&control) => {}
        () = told_to_stop() => warn!("a second signal ends the drain"),
    }
    service.stop().await?;
    info!("stopped");
    Ok(())
}

async fn drain(control: &Control) {
    control.begin_shutdown();
    // A reload that is under way would tell systemd "ready" after this has said "stopping".
    drop(control.listeners.lock().await);
    systemd::notify_stopping();
    let config = &control.active().config;
    let [delay, limit] = [config.drain_delay, config.drain_timeout].map(format_duration);
    info!(%delay, timeout = %limit, "draining");
    sleep(config.drain_delay).await;
    if timeout(config.drain_timeout, control.relay.drain()).await.is_err() {
        warn!("drain_timeout is over; closing the connections that are left");
    }
}

fn listen_for(kind: SignalKind) -> Result<Signal, Fault> {
    signal(kind).map_err(|cause| Fault::System { action: "handle signals", cause })
}
