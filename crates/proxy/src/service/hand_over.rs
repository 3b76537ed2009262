//! The old process's part of an upgrade, up to the point from which the new one serves.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{io, process};

use pgtally_observe::{Source, Summary};
use pgtally_relay::listener::Origin;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tokio::process::{Child, Command};
use tokio::time::timeout;
use tracing::info;

use super::background::blocking;
use super::lifecycle::Service;
use super::systemd;
use super::take_over::same_command;
use crate::control::{UpgradeError, Upgraded};
use crate::upgrade::{
    Backlog, Channel, DETACH, FromNew, Go, Handover, PROTOCOL, Process, VARIABLE,
};

/// For the new process to start and read its configuration. Nothing is paused meanwhile.
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// For it to load the statistics. New HTTP and console connections wait meanwhile.
const READY_TIMEOUT: Duration = Duration::from_secs(30);
/// For the exit status of a process that has closed its channel.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// What a process that has handed over needs in order to go on reporting.
pub(super) struct HandedOver {
    pub to: Upgraded,
    pub channel: Arc<Channel>,
    pub backlog: Arc<Backlog>,
}

struct NewProcess {
    child: Child,
    /// A pidfd.
    detached: Option<OwnedFd>,
    channel: Arc<Channel>,
}

/// After an error all is as it was. `stop` gives up an upgrade that is under way.
pub(super) async fn hand_over(
    service: &Service,
    stop: impl Future<Output = ()>,
) -> Result<HandedOver, UpgradeError> {
    if process::id() == 1 {
        return Err(UpgradeError::ProcessOne);
    }
    let mut new = NewProcess::start()?;
    let outcome = transfer(service, &mut new, stop).await;
    if outcome.is_err() {
        new.channel.interrupt();
        let _already_ended = new.detached.map(|pidfd| pidfd_send_signal(pidfd, Signal::KILL));
        let _already_ended = new.child.kill().await;
    }
    outcome
}

async fn transfer(
    service: &Service,
    new: &mut NewProcess,
    stop: impl Future<Output = ()>,
) -> Result<HandedOver, UpgradeError> {
    tokio::pin!(stop);
    let (control, relay) = (&service.parts.control, &service.parts.relay);
    match new.answer(HELLO_TIMEOUT, &mut stop, |_| Ok(())).await? {
        FromNew::Hello { protocols, pid } if protocols.contains(&PROTOCOL) => {
            new.identify(pid).await
        }
        _ => return Err(UpgradeError::Protocol(PROTOCOL)),
    }

    // No reload, save, scrape or report may change what is handed over.
    let mut listeners = service.parts.listeners.lock().await;
    let mut store = service.background.store.lock().await;
    let sockets = relay.sockets().into_iter().chain(listeners.sockets());
    let sockets: io::Result<Vec<(Origin, OwnedFd)>> = sockets.collect();
    let (origins, mut sockets): (_, Vec<_>) =
        sockets.map_err(UpgradeError::System)?.into_iter().unzip();
    let taps = Arc::clone(&control.taps);
    let mut rings = Vec::new();
    for (tap, its_sockets) in
        blocking(move || taps.handover()).await.map_err(UpgradeError::System)?
    {
        rings.push((tap, its_sockets.len()));
        sockets.extend(its_sockets);
    }
    let (predecessors, own) = (Arc::clone(&control.predecessors), service.parts.own_sources());
    let (older, summaries) = blocking(move || (predecessors.pause(), own.summaries())).await;
    let older = older.map_err(UpgradeError::Silent)?;
    listeners.pause();
    let taps = Arc::clone(&control.taps);
    let suspend = move || {
        taps.suspend(rings.iter_mut().map(|(tap, _)| tap));
        (rings, taps.summaries().into_iter().map(Summary::without_gauges))
    };
    let (rings, tapped) = blocking(suspend).await;
    let departed = tapped.chain(older.departed.clone()).collect();

    let backlog = Arc::new(Backlog::default());
    let (registry, subscriber, now) =
        (Arc::clone(&control.registry), backlog.clone(), control.clock.now());
    let (snapshot, series, subscribers) =
        blocking(move || registry.hand_over(subscriber, now)).await;
    let history = Arc::clone(&control.history);
    let history = blocking(move || history.hand_over(now)).await;
    let (processes, channels): (_, Vec<_>) = older.living.iter().cloned().unzip();
    let version = env!("CARGO_PKG_VERSION").to_owned();
    let handover = Handover {
        protocol: PROTOCOL,
        sender: Process {
            pid: process::id(),
            version,
            since: now,
            summaries,
            connections: relay.connections(),
        },
        listeners: origins,
        predecessors: processes,
        taps: rings,
        departed,
        series,
        saved_file: store.own.clone(),
    };
    let send = move |channel: &Channel| {
        channel.send(&handover)?;
        sockets.iter().try_for_each(|socket| channel.send_descriptor(socket))?;
        channels.iter().try_for_each(|older| channel.send_descriptor(older))?;
        channel.send(&snapshot)?;
        channel.send_bytes(&history)
    };

    let ready = new.answer(READY_TIMEOUT, &mut stop, send).await;
    // Before anyone can learn of the new process: who connects after that must not land here.
    relay.pause();
    match ready.and_then(|ready| new.go(ready)) {
        Ok(to) => {
            control.has_handed_over.store(true, Ordering::Relaxed);
            control.predecessors.forget();
            store.is_handed_over = true;
            let taps = Arc::clone(&control.taps);
            blocking(move || taps.stop()).await;
            info!(pid = to.pid, version = to.version, "handed over to the new process");
            Ok(HandedOver { to, channel: Arc::clone(&new.channel), backlog })
        }
        Err(error) => {
            relay.resume();
            let registry = Arc::clone(&control.registry);
            let (history, clock) = (Arc::clone(&control.history), control.clock);
            let take_back = move || {
                registry.take_back(subscribers, || backlog.take().0);
                history.resume(clock.now());
            };
            blocking(take_back).await;
            listeners.resume();
            let taps = Arc::clone(&control.taps);
            blocking(move || taps.resume()).await;
            Err(error)
        }
    }
}

impl NewProcess {
    fn start() -> Result<NewProcess, UpgradeError> {
        let mut command = same_command();
        let path = PathBuf::from(command.get_program());
        info!(binary = %path.display(), "upgrading");
        let failed = |cause| UpgradeError::Start { path: path.clone(), cause };
        let (channel, other_end) = Channel::pair().map_err(failed)?;
        command.env(VARIABLE, if systemd::is_watching() { DETACH } else { "1" }).stdin(other_end);
        let child = Command::from(command).spawn().map_err(failed)?;
        Ok(NewProcess { child, detached: None, channel: Arc::new(channel) })
    }

    /// Notes which process has said hello. One that is not the child may be detaching from it.
    async fn identify(&mut self, pid: u32) {
        if self.child.id() != Some(pid) {
            let pid = Pid::from_raw(pid.cast_signed());
            self.detached = pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
            let _a_wrapper_may_stay = timeout(EXIT_TIMEOUT, self.child.wait()).await;
        }
    }

    /// Runs `send`, and waits for the next message.
    async fn answer(
        &mut self,
        limit: Duration,
        stop: impl Future<Output = ()>,
        send: impl FnOnce(&Channel) -> io::Result<()> + Send + 'static,
    ) -> Result<FromNew, UpgradeError> {
        let channel = Arc::clone(&self.channel);
        let exchange = blocking(move || {
            // A process that has failed takes no more, but may have said why.
            let _explained_by_the_answer = send(&channel);
            channel.receive()
        });
        let answer = tokio::select! {
            answer = timeout(limit, exchange) => answer.map_err(|_| UpgradeError::Timeout(limit))?,
            () = stop => return Err(UpgradeError::ShuttingDown),
        };
        match answer {
            Ok(FromNew::Failed { cause }) => Err(UpgradeError::Refused(cause)),
            Ok(message) => Ok(message),
            Err(cause) => Err(match timeout(EXIT_TIMEOUT, self.child.wait()).await {
                Ok(Ok(status)) if self.detached.is_none() => UpgradeError::Exited(status),
                _ => UpgradeError::System(cause),
            }),
        }
    }

    fn go(&self, ready: FromNew) -> Result<Upgraded, UpgradeError> {
        let FromNew::Ready { pid, version } = ready else {
            return Err(UpgradeError::Protocol(PROTOCOL));
        };
        self.channel.send(&Go {}).map_err(UpgradeError::System)?;
        systemd::notify_main_process(pid);
        Ok(Upgraded { pid, version, previous_pid: process::id() })
    }
}
