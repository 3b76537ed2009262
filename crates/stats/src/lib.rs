//! Bounded per-statement statistics: sampling, histograms, snapshots and findings.
//!
//! Each worker thread counts calls with a [`Recorder`] of its own. A [`Registry`] gathers what they
//! counted and hands it out as a [`Snapshot`], as [`Series`] for Prometheus, or as [`Finding`]s.
//!
//! The crate has no clock: times are nanoseconds since the Unix epoch, given by the caller.
//!
//! ```
//! use pgtally_sql::{Fingerprint, Tags};
//! use pgtally_stats::{Call, Query, Registry, Settings};
//!
//! let registry = Registry::new(Settings::default(), 0);
//! let mut recorder = registry.recorder(1);
//! let mut client = registry.client("main", "shop", "app");
//!
//! let fingerprint = Fingerprint::from_bits(1);
//! let query = Query { fingerprint, text: &"SELECT $1".into(), truncated: false, is_select: true };
//! let call = Call {
//!     query,
//!     tags: &Tags::default(),
//!     finished: 5_000_000,
//!     nanos: 2_000_000,
//!     plan_nanos: 0,
//!     shared_time: false,
//!     rows: 1,
//!     bytes_in: 14,
//!     bytes_out: 66,
//!     error: None,
//! };
//! recorder.record(&mut client, &call);
//!
//! assert_eq!(registry.snapshot(6_000_000).statements()[0].total_ms, 2.0);
//! ```
#![forbid(unsafe_code)]

mod aggregate;
mod call;
mod delta;
mod diff;
mod evidence;
mod explain;
mod filter;
mod findings;
mod hot;
mod lock;
mod partial;
mod registry;
mod released;
mod requests;
mod scope;
mod search;
mod series;
mod settings;
mod snapshot;
mod table;
mod timeline;
mod transactions;
#[doc(hidden)]
pub mod units;

pub use aggregate::buckets::DURATION_BUCKETS;
pub use call::Query;
pub use diff::Figures;
pub use diff::released::{Change, ChangeKind, Diff, diff};
pub use findings::{FindingKind, OpenPause};
pub use hot::{Client, Recorder};
pub use registry::Registry;
pub use released::{Call, Filter, Finding, History, Point, Settings, with_open_pauses};
pub use series::{CallerSeries, Series, StatementSeries};
pub use settings::MAX_ENTRIES;
pub use snapshot::{
    Bucket, Caller, Estimate, SNAPSHOT_VERSION, Snapshot, SnapshotError, Statement, Totals,
};
pub use timeline::MAX_HISTORY;

/// For pgtally's own crates, like every hidden method: any release may change these.
#[doc(hidden)]
pub mod internal {
    pub use crate::aggregate::{
        Aggregate, CALLER_BUDGET, CallerRanking, Callers, Counters, Dimension, Errors, Histogram,
        Label, NO_VALUE, ONE_CALL, OTHER_VALUES, PER_OCTAVE, Requests, Sample, SampledCall,
        Samples, Share, ShareDetail, Sqlstate,
    };
    pub use crate::call::Call;
    pub use crate::delta::{Carried, Delta, PERIOD, Pending, Subscriber};
    pub use crate::diff::{Change, ChangeKind, Comparison, Gate, compare};
    pub use crate::filter::Filter;
    pub use crate::findings::{Finding, Pause, columns, merge as merge_findings, with_open_pauses};
    pub use crate::scope::{Id, Scope, shortened};
    pub use crate::series::{HandedSeries, TagSeries};
    pub use crate::settings::Settings;
    pub use crate::snapshot::{
        CallerList, CallerSum, Detailed, EVICTED, Listing, Order, Top, UNLISTED_CALLERS,
    };
    pub use crate::transactions::{
        Ended, Shape, Transaction, TransactionList, TransactionRow, TransactionSums, Transactions,
        Used,
    };
}
