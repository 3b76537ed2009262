//! The messages, as JSON. A later release must understand this one: within a protocol version,
//! unknown fields and orders are ignored, and a new field has a default.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pgtally_observe::{Activity, Summary, Work};
use pgtally_relay::listener::Origin;
use pgtally_stats::internal::{Delta, Finding, HandedSeries};
use serde::{Deserialize, Serialize};

pub(crate) const PROTOCOL: u32 = 1;
/// Set in the environment of a process that is to take over.
pub(crate) const VARIABLE: &str = "PGTALLY_UPGRADE";
/// With this value, that process starts itself once more and exits, so that the one that takes
/// over becomes a child of systemd, which neither waits for nor watches any other main process.
pub(crate) const DETACH: &str = "detach";

#[derive(Serialize, Deserialize)]
#[serde(tag = "message", rename_all = "snake_case")]
pub(crate) enum FromNew {
    Hello { protocols: Vec<u32>, pid: u32 },
    Ready { pid: u32, version: String },
    Failed { cause: String },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Handover {
    pub protocol: u32,
    pub sender: Process,
    pub listeners: Vec<Origin>,
    /// Each with its number of sockets.
    pub taps: Vec<(pgtally_tap::Handover, usize)>,
    pub predecessors: Vec<Process>,
    /// The counters of the processes that have exited.
    pub departed: Vec<Summary>,
    pub series: HandedSeries,
    /// The file that the statistics came from or went to, which the new process may replace.
    pub saved_file: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Go {}

/// An older process, as of its latest report.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Process {
    pub pid: u32,
    pub version: String,
    /// When it handed over, in nanoseconds since the Unix epoch.
    pub since: u64,
    pub summaries: Vec<Summary>,
    /// How much of each upstream's `max_connections` it uses.
    pub connections: BTreeMap<String, usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub(crate) enum Order {
    Activity,
    Work,
    /// A CancelRequest whose key the new process does not know.
    Cancel {
        packet: Vec<u8>,
    },
    Drain,
    Stop,
    /// Only what every report has.
    #[serde(other)]
    Report,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    /// What was counted since the last report.
    pub deltas: Vec<Delta>,
    /// Some were dropped, because nobody asked for too long.
    pub overflowed: bool,
    /// Its loops and slowdowns, which deltas do not show. None if they cannot have changed.
    pub findings: Option<Vec<Finding>>,
    pub summaries: Vec<Summary>,
    pub connections: BTreeMap<String, usize>,
    pub activity: Vec<Activity>,
    pub work: Vec<Work>,
    /// The key of the cancel request was this process's.
    pub cancelled: bool,
    /// The process now exits.
    pub last: bool,
}
