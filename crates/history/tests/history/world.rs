//! A registry with its history, one worker and a clock.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pgtally_history::{Chart, History, Settings, Span};
use pgtally_sql::{Fingerprint, Tags};
use pgtally_stats::internal::{Call, Filter, Order};
pub use pgtally_stats::units::{HOUR, MILLISECOND as MS, MINUTE, SECOND};
use pgtally_stats::{Client, Query, Recorder, Registry, Snapshot};

/// 2027-01-15T08:00:00Z
pub const START: u64 = 1_800_000_000 * SECOND;
pub const DAY: u64 = 24 * HOUR;

pub struct World {
    pub registry: Arc<Registry>,
    pub history: History,
    pub recorder: Recorder,
    pub client: Client,
    pub tags: Tags,
    pub now: u64,
}

pub fn in_file(path: &Path) -> Settings {
    let mut settings = Settings::default();
    settings.path = Some(path.to_owned());
    settings
}

pub fn between(from: u64, to: u64) -> Span {
    Span::between(Some(from), Some(to))
}

impl World {
    pub fn new() -> World {
        World::with(Settings::default(), START)
    }

    pub fn with(settings: Settings, now: u64) -> World {
        World::after(None, settings, now)
    }

    /// With what an old process has handed over.
    pub fn after(handed: Option<&[u8]>, settings: Settings, now: u64) -> World {
        let registry = Registry::new(Default::default(), now);
        let history = History::new(&registry, settings, now);
        handed.inspect(|bytes| history.take_over(bytes));
        history.resume(now);
        let (recorder, client) = (registry.recorder(1), registry.client("main", "shop", "app"));
        World { registry, history, recorder, client, tags: Tags::default(), now }
    }

    /// A call of statement `number` that finishes now.
    pub fn call(&mut self, number: u64, nanos: u64) {
        self.call_with(number, &format!("SELECT * FROM t{number}"), |call| call.nanos = nanos);
    }

    pub fn call_with(&mut self, number: u64, text: &str, change: impl FnOnce(&mut Call<'_>)) {
        let (fingerprint, text) = (Fingerprint::from_bits(number), &text.into());
        let query = Query { fingerprint, text, truncated: false, is_select: true };
        let mut call = Call::new(query, &self.tags, self.now);
        call.rows = 1;
        change(&mut call);
        self.recorder.count_call(&mut self.client, &call);
    }

    /// Lets time pass, and then does what the service does each second.
    pub fn wait(&mut self, nanos: u64) {
        self.now += nanos;
        self.registry.maintain(self.now);
        self.history.write(&[], self.now);
    }

    pub fn last(&self, nanos: u64) -> Span {
        Span::since(Duration::from_nanos(nanos), self.registry.wall_time(self.now))
    }

    pub fn snapshot(&self, span: Span) -> Snapshot {
        self.history.list(span, &Filter::default(), Order::default(), self.now).snapshot
    }

    pub fn calls(&self, span: Span) -> u64 {
        self.snapshot(span).totals().calls
    }

    pub fn chart(&self, span: Span, by: Option<&str>) -> Chart {
        let split = by.map(|name| name.parse().unwrap());
        self.history.chart(span, &Filter::default(), split.as_ref(), &[], self.now)
    }
}
