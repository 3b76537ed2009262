//! A worker's second thread, for the connections that hold long SQL. Reading megabytes of it takes
//! tens of milliseconds, which the worker's other connections must not wait for.

use std::io;
use std::sync::mpsc;

use pgtally_observe::{Connection, Observer};
use pgtally_session::Settings;

use super::command::{Command, Mailbox};
use super::state::WorkerSetup;
use super::threads;

/// Its thread ends when it is dropped.
pub(super) struct Offload {
    jobs: mpsc::Sender<Job>,
    /// How many jobs have not sent their connections back yet.
    pub unfinished: usize,
}

/// Connections by their keys. They come back in a [`Command::TakeBack`].
type Loans = Vec<(usize, Connection)>;
type Job = Box<dyn FnOnce(&mut Observer) -> Loans + Send>;

impl Offload {
    pub(super) fn start(
        number: usize,
        setup: &WorkerSetup,
        worker: Mailbox,
    ) -> io::Result<Offload> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let mut setup = setup.clone();
        setup.settings.session = without_flushes(setup.settings.session);
        threads::spawn(format!("offload-{number}"), move || {
            let mut observer = setup.observer();
            queue.into_iter().for_each(|job| worker.send(Command::TakeBack(job(&mut observer))));
            Ok(())
        })?;
        Ok(Offload { jobs, unfinished: 0 })
    }

    pub(super) fn run(
        &mut self,
        mut loans: Loans,
        work: impl FnOnce(&mut Observer, &mut Loans) + Send + 'static,
    ) {
        self.unfinished += 1;
        let job = move |observer: &mut Observer| {
            work(observer, &mut loans);
            loans
        };
        self.jobs.send(Box::new(job)).expect("its failure ends the process");
    }

    pub(super) fn close(&mut self, connection: Connection, now: u64) {
        self.run(Vec::new(), move |observer, _| observer.close(connection, now));
    }

    pub(super) fn configure(&mut self, settings: Settings) {
        self.run(Vec::new(), |observer, _| observer.configure(without_flushes(settings), []));
    }
}

/// This thread sees bytes after they were forwarded, too late to add anything to them.
fn without_flushes(settings: Settings) -> Settings {
    Settings { track_planning: false, track_pipelines: false, ..settings }
}
