//! The threads that own established connections. A question about their connections is a
//! message, which they answer between two reads.

mod buffers;
mod command;
mod connection;
mod epoll;
mod leg;
mod link;
#[expect(unsafe_code, reason = "the kernel reads and writes memory that Rust cannot track")]
mod ring;
mod state;
mod table;
#[expect(unsafe_code, reason = "no library has these two socket options")]
mod tcp;
mod uring;

use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::{io, panic, thread};

use pgtally_observe::{Activity, Summary};
use pgtally_session::Budgets;
use pgtally_stats::Registry;
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::oneshot;

use self::command::Command;
pub(crate) use self::command::Established;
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
    commands: mpsc::Sender<Command>,
    waker: Arc<OwnedFd>,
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
            handle.send(Command::Adopt(Box::new(established)));
        }
    }

    pub(super) fn configure(&self, settings: &Settings) {
        self.handles
            .iter()
            .for_each(|handle| handle.send(Command::Configure(settings.clone().into())));
    }

    /// Closes the connections whose peers have failed unnoticed.
    pub(super) fn check_peers(&self) {
        let busy = self.handles.iter().filter(|handle| handle.connections.load(Relaxed) > 0);
        busy.for_each(|handle| handle.send(Command::CheckPeers));
    }

    /// Closes the connections that are idle now, and from now on any that begins a transaction.
    pub(super) fn drain(&self) {
        self.handles.iter().for_each(|handle| handle.send(Command::Drain));
    }

    pub(super) fn activity(&self) -> Vec<Activity> {
        self.gather(Command::Activity)
    }

    pub(super) fn summaries(&self) -> Vec<Summary> {
        self.gather(Command::Summaries)
    }

    pub(super) async fn stop(&self) {
        futures::future::join_all(self.ask(Command::Stop)).await;
    }

    /// Blocks for the answers of the workers that still run.
    fn gather<T>(&self, question: fn(oneshot::Sender<Vec<T>>) -> Command) -> Vec<T> {
        self.ask(question)
            .into_iter()
            .flat_map(oneshot::Receiver::blocking_recv)
            .flatten()
            .collect()
    }

    fn ask<T>(&self, question: fn(oneshot::Sender<T>) -> Command) -> Vec<oneshot::Receiver<T>> {
        let answers = self.handles.iter().map(|handle| {
            let (reply, answer) = oneshot::channel();
            handle.send(question(reply));
            answer
        });
        answers.collect()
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
        let connections = Arc::new(AtomicUsize::new(0));
        let inbox = Inbox {
            commands: received,
            waker: Arc::clone(&waker),
            connections: Arc::clone(&connections),
        };
        let (report, started) = mpsc::channel();
        thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
            if uses_ring {
                run(uring::Driver::new(Table::new(inbox, setup)), uring::Driver::run, &report);
            } else {
                run(epoll::Driver::new(Table::new(inbox, setup)), epoll::Driver::run, &report);
            }
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Handle { commands, waker, connections })
    }

    fn send(&self, command: Command) {
        // A worker that has stopped drops the command, and with it any connection or question.
        if self.commands.send(command).is_ok() {
            let _ = rustix::io::write(&self.waker, &1_u64.to_ne_bytes());
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.send(Command::Stop(oneshot::channel().0));
    }
}

fn run<D>(
    driver: io::Result<D>,
    drive: fn(D) -> io::Result<()>,
    report: &mpsc::Sender<io::Result<()>>,
) {
    let driver = match driver {
        Ok(driver) => driver,
        Err(cause) => return drop(report.send(Err(cause))),
    };
    let _ = report.send(Ok(()));
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| drive(driver)));
    if let Err(cause) = outcome.unwrap_or_else(|_| Err(io::Error::other("it panicked"))) {
        // Living on would look healthy while a share of all new connections is dropped.
        tracing::error!(%cause, "a worker has failed; exiting");
        std::process::exit(1);
    }
}
