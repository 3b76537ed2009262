//! Polls each proxy on a thread of its own, so that a slow one holds up neither keys nor the others.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use pgtally_observe::Activity;
use pgtally_stats::Snapshot;

use crate::api::Api;

/// Rates need two readings, so the second comes early.
const FIRST_INTERVAL: Duration = Duration::from_millis(500);

/// The threads end when it is dropped.
pub struct Feed {
    readings: Receiver<(usize, Result<Reading>)>,
    sources: usize,
}

pub struct Reading {
    pub snapshot: Snapshot,
    pub connections: Vec<Activity>,
}

impl Feed {
    pub fn start(apis: Vec<Api>, interval: Duration) -> Result<Feed> {
        let sources = apis.len();
        let (sender, readings) = mpsc::sync_channel(0);
        for (source, api) in apis.into_iter().enumerate() {
            let sender = sender.clone();
            let poll = move || {
                let mut pause = interval.min(FIRST_INTERVAL);
                while sender.send((source, read(&api))).is_ok() {
                    thread::sleep(pause);
                    pause = interval;
                }
            };
            thread::Builder::new().spawn(poll).context("cannot start a thread for each proxy")?;
        }
        Ok(Feed { readings, sources })
    }

    /// The next reading, and the index of its source.
    pub fn wait(&self) -> Result<(usize, Result<Reading>)> {
        self.readings.recv().context("no proxy is being polled")
    }

    pub fn arrived(&self) -> impl Iterator<Item = (usize, Result<Reading>)> {
        self.readings.try_iter().take(self.sources)
    }
}

fn read(api: &Api) -> Result<Reading> {
    Ok(Reading { snapshot: api.snapshot(None)?, connections: api.connections()? })
}
