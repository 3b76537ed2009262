//! The threads that own established connections. A question about their connections is a
//! message, which they answer between two reads.

mod buffers;
mod command;
mod connection;
mod epoll;
mod leg;
mod link;
mod offload;
#[expect(unsafe_code, reason = "the kernel reads and writes memory that Rust cannot track")]
mod ring;
mod state;
mod table;
#[expect(unsafe_code, reason = "no library has these two socket options")]
mod tcp;
mod threads;
mod uring;

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use pgtally_observe::Observer;
use pgtally_session::Budgets;
use pgtally_stats::Registry;
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::oneshot;

pub(crate) use self::command::Established;
use self::command::{Command, Connections, Mailbox};
use self::offload::Offload;
use self::state::WorkerSetup;
use self::table::{Inbox, Table};
use crate::clock::Clock;
use crate::error::RelayError;
use crate::settings::Settings;
use crate::words::Io;

pub(super) struct Workers {
    handles: Vec<Handle>,
    uses_ring: bool,
}

struct Handle {
    mailbox: Mailbox,
    connections: Arc<AtomicUsize>,
}

impl Workers {
    pub(super) fn start(
        settings: &Settings,
        registry: &Arc<Registry>,
        budgets: Budgets,
        clock: Clock,
    ) -> Result<Workers, RelayError> {
        let setup = WorkerSetup {
            settings: settings.clone(),
            budgets,
            registry: Arc::clone(registry),
            runtime: tokio::runtime::Handle::current(),
            clock,
        };
        let count = NonZero::new(settings.workers).map_or_else(thread::available_parallelism, Ok);
        let count = count.map_err(RelayError::Worker)?.get();
        if settings.io != Io::Epoll {
            match Workers::spawn(count, true, &setup) {
                Ok(workers) => return Ok(workers),
                Err(cause) if settings.io == Io::Auto => {
                    tracing::info!(%cause, "io_uring is not available; using epoll");
                }
                Err(cause) => tracing::warn!(%cause, "io_uring is not available; using epoll"),
            }
        }
        Workers::spawn(count, false, &setup).map_err(RelayError::Worker)
    }

    pub(super) fn driver(&self) -> &'static str {
        if self.uses_ring { "io_uring" } else { "epoll" }
    }

    pub(super) fn count(&self) -> usize {
        self.handles.len()
    }

    /// Gives the connection to the worker that has the fewest.
    pub(super) fn adopt(&self, established: Established) {
        let least_busy = self.handles.iter().min_by_key(|handle| handle.connections.load(Relaxed));
        if let Some(handle) = least_busy {
            handle.connections.fetch_add(1, Relaxed);
            handle.mailbox.send(Command::Adopt(Box::new(established)));
        }
    }

    pub(super) fn configure(&self, settings: &Settings) {
        self.handles
            .iter()
            .for_each(|handle| handle.mailbox.send(Command::Configure(settings.clone().into())));
    }

    /// Closes the connections whose peers have failed unnoticed.
    pub(super) fn check_peers(&self) {
        let busy = self.handles.iter().filter(|handle| handle.connections.load(Relaxed) > 0);
        busy.for_each(|handle| handle.mailbox.send(Command::CheckPeers));
    }

    /// Closes the connections that are idle now, and from now on any that begins a transaction.
    pub(super) fn drain(&self) {
        self.handles.iter().for_each(|handle| handle.mailbox.send(Command::Drain));
    }

    /// Puts `question` to every observer, with its connections and the time. It blocks for the
    /// answers of the workers that still run.
    pub(super) fn ask<T: Send + 'static>(
        &self,
        question: fn(&mut Observer, Connections<'_, '_>, u64) -> Vec<T>,
    ) -> Vec<T> {
        let (reply, answers) = mpsc::channel();
        for (handle, reply) in self.handles.iter().zip(std::iter::repeat(reply)) {
            handle.mailbox.send(Command::Ask(Box::new(move |observer, connections, now| {
                let _caller_left = reply.send(question(observer, connections, now));
            })));
        }
        answers.into_iter().flatten().collect()
    }

    pub(super) async fn stop(&self) {
        let stopped = self.handles.iter().map(|handle| {
            let (reply, stopped) = oneshot::channel();
            handle.mailbox.send(Command::Stop(reply));
            stopped
        });
        futures::future::join_all(stopped).await;
    }

    fn spawn(count: usize, uses_ring: bool, setup: &WorkerSetup) -> io::Result<Workers> {
        let handles = (0..count).map(|number| Handle::spawn(number, uses_ring, setup.clone()));
        Ok(Workers { handles: handles.collect::<io::Result<_>>()?, uses_ring })
    }
}

impl Handle {
    fn spawn(number: usize, uses_ring: bool, setup: WorkerSetup) -> io::Result<Handle> {
        let (commands, received) = mpsc::channel();
        let waker = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let (mailbox, connections) = (Mailbox { commands, waker }, Arc::<AtomicUsize>::default());
        let inbox = Inbox {
            commands: received,
            mailbox: mailbox.clone(),
            connections: connections.clone(),
        };
        let offload = Offload::start(number, &setup, mailbox.clone())?;
        let (report, started) = mpsc::channel();
        threads::spawn(format!("worker-{number}"), move || {
            if uses_ring {
                let driver = uring::Driver::new(Table::new(inbox, offload, setup));
                run(driver, uring::Driver::run, &report)
            } else {
                let driver = epoll::Driver::new(Table::new(inbox, offload, setup));
                run(driver, epoll::Driver::run, &report)
            }
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Handle { mailbox, connections })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.mailbox.send(Command::Stop(oneshot::channel().0));
    }
}

/// A driver that cannot start is no failure of its thread: the one who started it is told.
fn run<D>(
    driver: io::Result<D>,
    drive: fn(D) -> io::Result<()>,
    report: &mpsc::Sender<io::Result<()>>,
) -> io::Result<()> {
    let (driver, started) = match driver {
        Ok(driver) => (Some(driver), Ok(())),
        Err(cause) => (None, Err(cause)),
    };
    let _starter_left = report.send(started);
    driver.map_or(Ok(()), drive)
}
