use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pgtally_sql::{Fingerprint, Tags};
use pgtally_stats::*;

traits! {
    Change: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    ChangeKind: Copy, Debug, Display, Hash, Ord, Send, Serialize, Sync, DeserializeOwned;
    Diff: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    Figures: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    Filter: Clone, Debug, Default, PartialEq, Send, Sync;
    Finding: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    FindingKind: Copy, Debug, Display, Hash, Ord, Send, Serialize, Sync, DeserializeOwned;
    OpenPause: Clone, Debug, PartialEq, Send, Sync;
    History: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    Point: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    Call<'_>: Copy, Debug, Send, Sync;
    Client: Debug, Send, Sync;
    Query<'_>: Copy, Debug, Send, Sync;
    Recorder: Send, Sync;
    Registry: Debug, Send, Sync;
    CallerSeries: Clone, Debug, PartialEq, Send, Sync;
    Series: Clone, Debug, Default, PartialEq, Send, Sync;
    StatementSeries: Clone, Debug, PartialEq, Send, Sync;
    Settings: Clone, Debug, Default, PartialEq, Send, Sync;
    Bucket: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    Caller: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    Estimate: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    Snapshot: Clone, Debug, Default, PartialEq, Send, Serialize, Sync;
    SnapshotError: Clone, Eq, Error, Send, Sync;
    Statement: Clone, Debug, PartialEq, Send, Serialize, Sync, DeserializeOwned;
    Totals: Clone, Debug, Default, PartialEq, Send, Serialize, Sync, DeserializeOwned;
}

all_fields! {
    Change { kind: ChangeKind, regression: bool, fingerprint: Fingerprint, query: String,
        summary: String, before: Option<Figures>, after: Option<Figures> }
    Diff { regressed: bool, changes: Vec<Change> }
    Figures { calls: u64, errors: u64, rows: u64, total_ms: f64, mean_ms: f64, p50_ms: f64,
        p95_ms: f64 }
    Filter { upstream: Option<String>, database: Option<String>, user: Option<String>,
        fingerprint: Option<Fingerprint>, search: Option<String> }
    Finding { kind: FindingKind, upstream: String, database: String, user: String,
        fingerprint: Fingerprint, query: String, summary: String, count: u64, cost_ms: f64,
        parent_fingerprint: Option<Fingerprint>, parent_query: Option<String> }
    OpenPause { upstream: String, database: String, user: String, fingerprint: Fingerprint,
        query: String, nanos: u64 }
    History { points: Vec<Point> }
    Point { time: String, seconds: f64, calls: u64, errors: u64, rows: u64, total_ms: f64 }
    Call { query: Query<'_>, tags: &Tags, finished: u64, nanos: u64, plan_nanos: u64,
        shared_time: bool, rows: u64, bytes_in: u64, bytes_out: u64, error: Option<[u8; 5]> }
    Query { fingerprint: Fingerprint, text: &Arc<str>, truncated: bool, is_select: bool }
    CallerSeries { upstream: String, fingerprint: String, application: String, tags: String,
        calls: f64, seconds: f64 }
    Series { statements: Vec<StatementSeries>, info: Vec<(Fingerprint, String)>,
        callers: Vec<CallerSeries>, totals: Vec<(String, u64)>, entries: u64, text_bytes: u64,
        evictions: u64 }
    StatementSeries { upstream: String, database: String, user: String, fingerprint: String,
        calls: u64, rows: u64, seconds: f64, idle_in_transaction_seconds: f64, errors: Vec<(String,
        u64)>, buckets: Option<Vec<u64>> }
    Settings { sample_rate: f64, slow: Duration, max_entries: usize, max_statements: usize,
        max_histograms: usize, pin: Vec<Fingerprint> }
    Bucket { from_ms: f64, to_ms: f64, calls: f64 }
    Caller { application: String, tags: BTreeMap<String, String>, calls: u64, total_ms: f64 }
    Estimate { p50_ms: [f64; 2], p95_ms: [f64; 2], p99_ms: [f64; 2], caller_calls_margin: f64 }
    Statement { upstream: String, database: String, user: String, fingerprint: Fingerprint,
        query: Arc<str>, calls: u64, recorded: u64, shared_time_calls: u64, rows: u64, errors: u64,
        errors_by_sqlstate: BTreeMap<String, u64>, total_ms: f64, mean_ms: f64, min_ms: f64,
        max_ms: f64, stddev_ms: f64, p50_ms: f64, p95_ms: f64, p99_ms: f64, plan_ms: f64,
        idle_in_transaction_ms: f64, bytes_in: u64, bytes_out: u64, first_seen: String,
        last_seen: String, truncated: bool, callers: Vec<Caller>, estimated: bool,
        estimate: Option<Estimate> }
    Totals { calls: u64, rows: u64, errors: u64, errors_by_sqlstate: BTreeMap<String, u64>,
        total_ms: f64, plan_ms: f64, idle_in_transaction_ms: f64, bytes_in: u64, bytes_out: u64 }
}

enums! {
    ChangeKind { ChangeKind::Slower, ChangeKind::Failing, ChangeKind::MoreCalls, ChangeKind::New,
        ChangeKind::Gone }
    FindingKind { FindingKind::NPlusOne, FindingKind::IdleInTransaction, FindingKind::Errors,
        FindingKind::Slower }
    SnapshotError { SnapshotError::Damaged(_), SnapshotError::Newer { version: _ },
        SnapshotError::Fingerprints { version: _ } }
}

functions! {
    ChangeKind::as_str(ChangeKind) -> &'static str;
    diff(&Snapshot, &Snapshot) -> Diff;
    FindingKind::as_str(FindingKind) -> &'static str;
    with_open_pauses(Vec<Finding>, Vec<OpenPause>) -> Vec<Finding>;
    Client::set_application(&mut Client, &str) -> ();
    Recorder::record(&mut Recorder, &mut Client, &Call<'_>) -> ();
    Recorder::extend(&mut Recorder, &mut Client, &Call<'_>) -> ();
    Recorder::idle_in_transaction(&mut Recorder, &mut Client, Query<'_>, u64, u64) -> ();
    Recorder::disconnect(&mut Recorder, &mut Client, u64) -> ();
    Registry::new(Settings, u64) -> Arc<Registry>;
    Registry::configure(&Registry, Settings) -> ();
    Registry::add_upstream(&Registry, &str) -> ();
    Registry::recorder(&Arc<Registry>, u64) -> Recorder;
    Registry::client(&Registry, &str, &str, &str) -> Client;
    Registry::maintain(&Registry, u64) -> ();
    Registry::wait_for_work(&Registry, Duration) -> ();
    Registry::wake(&Registry) -> ();
    Registry::snapshot(&Registry, u64) -> Snapshot;
    Registry::select(&Registry, &Filter, u64) -> Snapshot;
    Registry::since(&Registry, Duration, u64) -> Snapshot;
    Registry::history(&Registry, &Filter, u64) -> History;
    Registry::findings(&Registry, u64) -> Vec<Finding>;
    Registry::reset(&Registry, u64) -> ();
    Registry::restore(&Registry, Snapshot) -> ();
    Registry::scrape(&Registry) -> Series;
    Snapshot::from_json(&[u8]) -> Result<Snapshot, SnapshotError>;
    Snapshot::to_json(&Snapshot) -> String;
    Snapshot::started(&Snapshot) -> u64;
    Snapshot::taken(&Snapshot) -> u64;
    Snapshot::statements(&Snapshot) -> Vec<Statement>;
    Snapshot::other(&Snapshot) -> Totals;
    Snapshot::totals(&Snapshot) -> Totals;
    Snapshot::distribution(&Snapshot) -> Vec<Bucket>;
    Snapshot::findings(&Snapshot) -> &[Finding];
    Snapshot::add_open_pauses(&mut Snapshot, Vec<OpenPause>) -> ();
    Snapshot::merge(&mut Snapshot, Snapshot) -> ();
    Snapshot::after(&Snapshot, &Snapshot) -> Snapshot;
    Snapshot::retain(&mut Snapshot, &Filter) -> ();
}

constants! {
    Duration: MAX_HISTORY;
    [f64; 19]: DURATION_BUCKETS;
    usize: MAX_ENTRIES;
    u32: SNAPSHOT_VERSION;
}
