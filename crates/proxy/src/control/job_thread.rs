//! A thread that does heavy work for async callers, one job at a time.
//!
//! The allocator keeps for each thread the most that it has ever used, so copies of the statistics
//! made on a pool's many threads would add up.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{io, thread};

use tokio::sync::{mpsc, oneshot};

/// Its thread ends when it is dropped.
pub(super) struct JobThread {
    jobs: mpsc::Sender<Box<dyn FnOnce() + Send>>,
}

impl JobThread {
    pub fn start(name: &str) -> io::Result<JobThread> {
        let (jobs, mut queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>(1);
        let work = move || std::iter::from_fn(|| queue.blocking_recv()).for_each(|job| job());
        thread::Builder::new().name(name.to_owned()).spawn(work)?;
        Ok(JobThread { jobs })
    }

    /// Queues the thread's first job. A panic in it has been reported by the hook, and ends only it.
    pub fn run_first(&self, work: impl FnOnce() + Send + 'static) {
        let job = Box::new(move || drop(catch_unwind(AssertUnwindSafe(work))));
        assert!(self.jobs.try_send(job).is_ok(), "the queue is empty before the first job");
    }

    /// If this is cancelled while it waits for its turn, `work` does not run. A panic is the caller's.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (reply, outcome) = oneshot::channel();
        let job = move || {
            if !reply.is_closed() {
                let _caller_left = reply.send(catch_unwind(AssertUnwindSafe(work)));
            }
        };
        let _noticed_below = self.jobs.send(Box::new(job)).await;
        let outcome = outcome.await.expect("the thread lives as long as its handle");
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
