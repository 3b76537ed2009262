//! The life of a process after an upgrade: it relays the connections that it has, and exits with the last.

use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use futures::future::join_all;
use pgtally_relay::listener::Listener;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::background::blocking;
use super::error::{Fault, ServiceError};
use super::hand_over::HandedOver;
use super::lifecycle::Service;
use super::listeners::Listeners;
use super::parts::Parts;
use super::signals::Signals;
use crate::upgrade::{Reporter, Stage};

/// For the HTTP and console connections that were open at the upgrade, once no other is left.
const READERS_TIMEOUT: Duration = Duration::from_secs(10);
/// For the newest process to ask for the last report. It may be in an upgrade of its own.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) async fn retire(
    service: Service,
    HandedOver { channel, backlog, .. }: HandedOver,
    requests: Option<Listener>,
    mut signals: Signals,
) -> Result<(), ServiceError> {
    let Parts { control, relay, listeners, .. } = &*service.parts;
    let stage = watch::Sender::new(Stage::Relaying);
    let (registry, sources) = (Arc::clone(&control.registry), service.parts.own_sources());
    let reporter = Reporter {
        channel,
        backlog,
        registry,
        sources,
        relay: Arc::clone(relay),
        clock: control.clock,
        stage: stage.clone(),
    };
    let ((done, has_reported), runtime) = (oneshot::channel::<()>(), Handle::current());
    let report = move || {
        if let Err(cause) = reporter.answer_orders(&runtime) {
            warn!(%cause, "the newest process has gone; this one's connections go on uncounted");
        }
        drop(done);
    };
    let started = thread::Builder::new().name("reporter".to_owned()).spawn(report);
    started.map_err(|cause| Fault::System { action: "start a thread", cause })?;

    let Listeners { http, console, .. } = mem::take(&mut *listeners.lock().await);
    let readers = tokio::spawn(join_all(
        http.into_iter().chain(console).chain(requests).map(Listener::retire),
    ));
    let settings = &control.active().settings;
    let reached =
        async |wanted: &[Stage]| drop(stage.subscribe().wait_for(|now| wanted.contains(now)).await);
    let drain = async {
        tokio::select! {
            () = reached(&[Stage::Draining, Stage::Stopping]) => {}
            () = signals.stop.received() => sleep(settings.drain_delay).await,
        }
        info!("draining the connections from before the upgrade");
        tokio::select! {
            _ = timeout(settings.drain_timeout, relay.drain()) => {}
            () = reached(&[Stage::Stopping]) => {}
            () = signals.stop.received() => warn!("a second signal ends the drain"),
        }
    };
    let misdirected = async {
        loop {
            tokio::select! {
                _ = signals.reload.recv() => {}
                _ = signals.upgrade.recv() => {}
            }
            warn!("this process has handed over; send signals to the newest one");
        }
    };
    tokio::select! {
        () = relay.retire() => {}
        () = drain => {}
        () = misdirected => {}
    }

    let sources = service.parts.own_sources();
    let counters = blocking(move || sources.summaries()).await;
    stage.send_replace(Stage::Closing(counters.clone()));
    relay.stop().await;
    stage.send_replace(Stage::Stopped(counters));
    let _ends_either_way =
        tokio::join!(timeout(LAST_REPORT_TIMEOUT, has_reported), timeout(READERS_TIMEOUT, readers));
    service.stop().await?;
    info!("stopped");
    Ok(())
}
