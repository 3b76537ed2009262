//! A registry, one worker, one connection and a clock.

use std::sync::Arc;

use pgtally_sql::{Fingerprint, Tags};
use pgtally_stats::{
    Call, Client, Finding, FindingKind, Query, Recorder, Registry, Settings, Snapshot, Statement,
};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub const MICRO: u64 = 1000;
pub const MS: u64 = 1000 * MICRO;
pub const SECOND: u64 = 1000 * MS;
pub const MINUTE: u64 = 60 * SECOND;
/// 2027-01-15T08:00:00Z
pub const START: u64 = 1_800_000_000 * SECOND;

pub struct World {
    pub registry: Arc<Registry>,
    pub recorder: Recorder,
    pub client: Client,
    pub now: u64,
    pub random: SmallRng,
}

/// A call of the statement with this number as its fingerprint.
#[derive(Clone)]
pub struct Run {
    pub number: u64,
    pub text: Arc<str>,
    pub is_select: bool,
    pub nanos: u64,
    pub rows: u64,
    pub tags: Tags,
    pub error: Option<[u8; 5]>,
    pub request: Option<u64>,
    pub is_control: bool,
}

pub fn select(number: u64) -> Run {
    let text = format!("SELECT * FROM t{number}").into();
    Run {
        number,
        text,
        is_select: true,
        nanos: 100 * MICRO,
        rows: 1,
        tags: Tags::default(),
        error: None,
        request: None,
        is_control: false,
    }
}

pub fn write(number: u64) -> Run {
    Run { is_select: false, ..select(number).text(&format!("UPDATE t{number} SET a = $1")) }
}

pub fn control(number: u64) -> Run {
    Run { is_control: true, ..write(number).text("BEGIN") }
}

pub fn fingerprint(number: u64) -> Fingerprint {
    Fingerprint::from_bits(number)
}

pub fn find(snapshot: &Snapshot, number: u64) -> Option<Statement> {
    snapshot.statements().into_iter().find(|statement| statement.fingerprint == fingerprint(number))
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!(
        (value / expected - 1.0).abs() <= tolerance,
        "{value} is not within {tolerance} of {expected}"
    );
}

/// The nearest-rank percentile, in milliseconds.
pub fn percentile(nanos: &mut [u64], share: f64) -> f64 {
    let rank = (nanos.len() as f64 * share).ceil() as usize;
    *nanos.select_nth_unstable(rank - 1).1 as f64 / 1e6
}

impl Run {
    pub fn taking(self, nanos: u64) -> Self {
        Self { nanos, ..self }
    }

    pub fn rows(self, rows: u64) -> Self {
        Self { rows, ..self }
    }

    pub fn text(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    pub fn failing(self, sqlstate: &str) -> Self {
        Self { error: Some(sqlstate.as_bytes().try_into().unwrap()), rows: 0, ..self }
    }

    pub fn route(self, route: &str) -> Self {
        Self { tags: [("route", route)].into_iter().collect(), ..self }
    }

    pub fn request(self, id: u64) -> Self {
        Self { request: Some(id), ..self }
    }

    pub fn call(&self, finished: u64) -> Call<'_> {
        let (text, is_select) = (&self.text, self.is_select);
        Call {
            query: Query {
                fingerprint: fingerprint(self.number),
                text,
                truncated: false,
                is_select,
            },
            tags: &self.tags,
            finished,
            nanos: self.nanos,
            plan_nanos: self.nanos / 4,
            shared_time: false,
            rows: self.rows,
            bytes_in: 10,
            bytes_out: 20,
            error: self.error,
        }
    }
}

impl World {
    pub fn new() -> Self {
        Self::with(Settings::default(), 1)
    }

    pub fn with(settings: Settings, seed: u64) -> Self {
        Self::on(Registry::new(settings, START), seed)
    }

    /// Another worker and connection of the same proxy.
    pub fn on(registry: Arc<Registry>, seed: u64) -> Self {
        let (recorder, client) = (registry.recorder(seed), registry.client("main", "shop", "app"));
        Self { registry, recorder, client, now: START, random: SmallRng::seed_from_u64(!seed) }
    }

    pub fn run(&mut self, run: &Run) {
        self.now += run.nanos;
        let mut call = pgtally_stats::internal::Call::from(run.call(self.now));
        (call.request_id, call.is_control, call.can_loop) =
            (run.request, run.is_control, !run.is_control);
        self.recorder.count_call(&mut self.client, &call);
    }

    pub fn repeat(&mut self, times: u64, run: &Run) {
        (0..times).for_each(|_| self.run(run));
    }

    /// Calls whose durations are log-normal around that of `run`. Returns the durations.
    pub fn scatter(&mut self, times: u64, run: &Run, sigma: f64) -> Vec<u64> {
        let mut each = run.clone();
        let mut once = |_| {
            let radius = (-2.0 * (1.0 - self.random.random::<f64>()).ln()).sqrt();
            let normal = radius * (std::f64::consts::TAU * self.random.random::<f64>()).cos();
            each.nanos = (run.nanos as f64 * (sigma * normal).exp()) as u64;
            self.run(&each);
            each.nanos
        };
        (0..times).map(&mut once).collect()
    }

    pub fn extend(&mut self, batch: &Run) {
        self.now += batch.nanos;
        self.recorder.extend(&mut self.client, &batch.call(self.now));
    }

    pub fn idle_after(&mut self, run: &Run, nanos: u64) {
        self.now += nanos;
        self.recorder.idle_in_transaction(&mut self.client, run.call(0).query, nanos, self.now);
    }

    /// Lets time pass, and then does maintenance.
    pub fn wait(&mut self, nanos: u64) {
        self.now += nanos;
        self.registry.maintain(self.now);
    }

    pub fn snapshot(&self) -> Snapshot {
        self.registry.snapshot(self.now)
    }

    #[track_caller]
    pub fn statement(&self, number: u64) -> Statement {
        find(&self.snapshot(), number).expect("the statement has an entry")
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.registry.findings(self.now)
    }

    /// The statements that have a finding of this kind, in order.
    pub fn found(&self, kind: FindingKind) -> Vec<u64> {
        let of_kind = self.findings().into_iter().filter(|finding| finding.kind == kind);
        let mut numbers: Vec<_> = of_kind.map(|finding| finding.fingerprint.to_bits()).collect();
        numbers.sort();
        numbers
    }
}
