//! A client of small queries beside one that sends long statements. Only the first is measured.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use pgtally_testkit::{Batch, Script};

use super::{Outcome, Running, Slice};

/// Small queries are due at this interval, and timed from when they were due. A client that only
/// asked after each answer would meet a stall once, and never show it in a percentile.
const INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub struct Neighbours {
    pub set_up: &'static str,
    pub long_statement: String,
}

pub struct SideBySide {
    small: Script,
    large: Script,
    long_query: Batch,
    slices: Vec<Slice>,
    statements: u64,
}

impl Neighbours {
    pub fn start(&self, port: u16) -> SideBySide {
        let (small, mut large) = (Script::connect(port), Script::connect(port));
        large.query(self.set_up);
        let long_query = Batch::new().query(&self.long_statement);
        SideBySide { small, large, long_query, slices: Vec::new(), statements: 1 }
    }
}

impl Running for SideBySide {
    fn slice(&mut self, length: Duration) -> Result<()> {
        let (start, mut slice) = (Instant::now(), Slice::default());
        let long_statements = thread::scope(|scope| {
            let large = scope.spawn(|| {
                let mut sent = 0;
                while start.elapsed() < length {
                    self.large.exchange(&self.long_query).ok();
                    sent += 1;
                }
                sent
            });
            for due in (0..).map(|turn| turn * INTERVAL).take_while(|due| *due < length) {
                thread::sleep(due.saturating_sub(start.elapsed()));
                self.small.query("SELECT 1");
                slice.latencies.push((start.elapsed() - due).as_secs_f64() * 1e6);
            }
            slice.seconds = start.elapsed().as_secs_f64();
            large.join().map_err(|_| anyhow!("a long statement failed"))
        })?;
        slice.queries = slice.latencies.len() as u64;
        self.statements += slice.queries + long_statements;
        self.slices.push(slice);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Outcome> {
        Ok(Outcome { slices: self.slices, statements: self.statements..=self.statements })
    }
}
