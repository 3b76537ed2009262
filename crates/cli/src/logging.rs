//! The log: lines pass through a bounded queue to a thread that writes stderr, so that a reader
//! that stalls or goes away costs log lines and never traffic.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::escape;

const QUEUED_LINES: usize = 1024;
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

/// Dropping it waits a moment for the queued lines to be written.
pub struct Log {
    queue: Arc<Queue>,
}

impl Log {
    pub fn start(format: LogFormat, level: LogLevel) -> Result<Log> {
        let (sender, receiver) = mpsc::sync_channel(QUEUED_LINES);
        let queue = Arc::new(Queue { sender, dropped: AtomicU64::new(0) });
        let writers_queue = Arc::clone(&queue);
        thread::Builder::new()
            .name("pgtally-log".into())
            .spawn(move || write_lines(&receiver, &writers_queue.dropped))
            .context("cannot start the log's thread")?;

        let lines = tracing_subscriber::fmt::layer().with_writer(Arc::clone(&queue));
        let lines = match format {
            LogFormat::Text => lines.with_target(false).boxed(),
            LogFormat::Json => lines.with_target(false).json().flatten_event(true).boxed(),
        };
        // Only our own crates are held to logging no values.
        let ours = Targets::new().with_target("pgtally", Level::from(level));
        tracing_subscriber::registry().with(lines).with(ours).try_init()?;

        // The default hook writes to stderr directly, and a panic's message can quote a statement.
        panic::set_hook(Box::new(|panic| {
            let location = panic.location().map(tracing::field::display);
            tracing::error!(location, "internal error; please report it");
        }));
        Ok(Log { queue })
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let (done, flushed) = mpsc::channel();
        if self.queue.sender.try_send(Message::Flush(done)).is_ok() {
            let _ = flushed.recv_timeout(PATIENCE_AT_EXIT);
        }
    }
}

impl From<LogLevel> for Level {
    fn from(level: LogLevel) -> Level {
        match level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
        }
    }
}

enum Message {
    Line(Vec<u8>),
    Flush(mpsc::Sender<()>),
}

struct Queue {
    sender: SyncSender<Message>,
    dropped: AtomicU64,
}

/// The subscriber writes each event with one call.
impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.sender.try_send(Message::Line(line.to_vec())).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_lines(messages: &Receiver<Message>, dropped: &AtomicU64) {
    loop {
        for message in messages.recv().into_iter().chain(messages.try_iter()) {
            match message {
                Message::Line(line) => {
                    let line = escape::visible(String::from_utf8_lossy(&line).trim_end()) + "\n";
                    let _ = io::stderr().write_all(line.as_bytes());
                }
                Message::Flush(done) => drop(done),
            }
        }
        // Said only once the queue is empty, when there is room for it.
        let lines = dropped.swap(0, Ordering::Relaxed);
        if lines > 0 {
            tracing::error!(lines, "log lines were dropped, because stderr was not being read");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_counts_lines_and_does_not_block() {
        let (sender, receiver) = mpsc::sync_channel(2);
        let queue = Queue { sender, dropped: AtomicU64::new(0) };
        for _ in 0..5 {
            (&queue).write_all(b"line\n").unwrap();
        }
        assert_eq!(receiver.try_iter().count(), 2);
        assert_eq!(queue.dropped.into_inner(), 3);
    }
}
