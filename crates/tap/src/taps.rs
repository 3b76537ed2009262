//! The running taps of a process.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pgtally_observe::{Activity, Source, State, Summary, Work};
use pgtally_session::{Budgets, Settings};
use pgtally_stats::Registry;

use crate::diagnosis::{Counters, Figures};
use crate::settings::TapSettings;
use crate::sockets::{Handover, Opened, Sockets, TapError};
use crate::worker::{Handle, Setup, Shared, Worker};

/// All its methods but [`Taps::figures`] and [`Taps::counters`] block until the workers have answered.
pub struct Taps(Mutex<Vec<Arc<Tap>>>);

struct Tap {
    shared: Arc<Shared>,
    workers: Vec<Handle>,
}

impl Taps {
    /// Starts a thread for each ring. `clock` gives the process's time, which never goes back.
    /// The taps of an older process wait for [`Taps::resume`].
    pub fn start(
        sockets: Sockets,
        settings: &Settings,
        registry: &Arc<Registry>,
        budgets: &Budgets,
        clock: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Result<Taps, TapError> {
        let clock = Arc::new(clock);
        let start = |Opened { settings: tap, rings, inherited }| {
            registry.add_upstream(&tap.name);
            let (name, interface, port) = (&tap.name, &tap.interface, tap.port);
            tracing::info!(name, interface, port, workers = rings.len(), "tapping");
            let setup = Setup {
                shared: Arc::new(Shared::new(tap, inherited, rings.len())),
                settings: settings.clone(),
                budgets: budgets.clone(),
                registry: Arc::clone(registry),
                clock: clock.clone(),
            };
            let spawn = |(number, ring)| Handle::spawn(number, ring, setup.clone());
            let workers = rings.into_iter().enumerate().map(spawn).collect::<io::Result<_>>()?;
            Ok(Arc::new(Tap { shared: setup.shared, workers }))
        };
        let taps = sockets.0.into_iter().map(start).collect::<io::Result<_>>();
        Ok(Taps(Mutex::new(taps.map_err(TapError::Thread)?)))
    }

    /// Stops the taps that are not in `kept`, and applies `settings` to the others.
    pub fn configure(&self, kept: &[TapSettings], settings: &Settings) {
        let removed: Vec<_> =
            self.lock().extract_if(.., |tap| !kept.contains(&tap.shared.settings)).collect();
        ask(&removed, Worker::stop);
        let settings = settings.clone();
        ask(&self.all(), move |worker| worker.follower.configure(settings.clone()));
    }

    /// Reads what the kernel still holds, unless suspended, and ends every connection.
    pub fn stop(&self) {
        ask(&self.all(), Worker::stop);
    }

    pub fn figures(&self) -> Vec<(TapSettings, Figures)> {
        self.lock().iter().map(|tap| (tap.shared.settings.clone(), tap.shared.figures())).collect()
    }

    /// By each tap's name.
    pub fn counters(&self) -> Vec<(String, Counters)> {
        self.lock()
            .iter()
            .map(|tap| (tap.shared.settings.name.clone(), tap.shared.counters()))
            .collect()
    }

    /// Copies of the sockets, for [`Sockets::open`] in another process. That process must not resume
    /// its taps before these are suspended.
    pub fn handover(&self) -> io::Result<Vec<(Handover, Vec<OwnedFd>)>> {
        let copy = |worker: &mut Worker| {
            Ok::<_, io::Error>((worker.ring.geometry(), worker.ring.as_fd().try_clone_to_owned()?))
        };
        let hand_over = |tap: Arc<Tap>| {
            let settings = tap.shared.settings.clone();
            let (geometries, sockets): (Vec<_>, _) =
                ask(&[tap], copy).into_iter().collect::<io::Result<_>>()?;
            let geometry = *geometries.first().ok_or(io::ErrorKind::NotConnected)?;
            Ok((Handover { settings, geometry, counters: Counters::default() }, sockets))
        };
        self.all().into_iter().map(hand_over).collect()
    }

    /// Leaves the rings alone from now on, and gives `handovers` the counters as they then stand.
    /// Packets wait in the rings for the next reader.
    pub fn suspend<'a>(&self, handovers: impl IntoIterator<Item = &'a mut Handover>) {
        let taps = self.all();
        ask(&taps, Worker::suspend);
        for (handover, tap) in handovers.into_iter().zip(taps) {
            handover.counters = tap.shared.counters();
        }
    }

    /// After an upgrade, for the one process that goes on.
    pub fn resume(&self) {
        ask(&self.all(), Worker::resume);
    }

    fn all(&self) -> Vec<Arc<Tap>> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Tap>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Source for Taps {
    fn activity(&self) -> Vec<Activity> {
        let parts = ask(&self.all(), |worker| worker.follower.activity(worker.read_up_to));
        parts.into_iter().flatten().collect()
    }

    fn summaries(&self) -> Vec<Summary> {
        let parts = ask(&self.all(), |worker| worker.follower.summaries(worker.read_up_to));
        let own = self.figures().into_iter().map(|(tap, figures)| {
            let mut summary = Summary::new(&tap.name);
            summary.connections.insert(State::Encrypted, 0);
            let logins = [
                ("accepted", figures.accepted_logins),
                ("rejected", figures.rejected_logins),
                ("unreachable", figures.counts.unreachable),
                ("abandoned", figures.abandoned_logins),
            ];
            summary.logins = logins.map(|(outcome, count)| (outcome.to_owned(), count)).into();
            summary.cancel_requests = Some(figures.cancel_requests);
            summary
        });
        own.chain(parts.into_iter().flatten()).collect()
    }

    fn work(&self) -> Vec<Work> {
        let parts = ask(&self.all(), |worker| worker.follower.work(worker.read_up_to));
        parts.into_iter().flatten().collect()
    }
}

/// The answers of the workers that still run.
fn ask<T: Send + 'static>(
    taps: &[Arc<Tap>],
    question: impl Fn(&mut Worker) -> T + Clone + Send + 'static,
) -> Vec<T> {
    let workers = taps.iter().flat_map(|tap| &tap.workers);
    let answers: Vec<_> = workers.map(|worker| worker.ask(question.clone())).collect();
    answers.into_iter().flat_map(|answer| answer.recv()).collect()
}
