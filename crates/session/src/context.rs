use pgtally_sql::Folding;

use crate::Budgets;
use crate::exchange::Exchange;
use crate::reader::Reader;
use crate::statement::{Class, Statement};

/// Enough for the connections that one thread has in mid-statement at a time.
const MAX_SPARE_EXCHANGES: usize = 128;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Whether calls become events.
    pub track: bool,
    pub track_utility: bool,
    /// Whether statements are read even when they are not tracked.
    pub track_activity: bool,
    /// Whether a Flush is added after each Bind.
    pub track_planning: bool,
    /// Whether a Flush is added after each Execute in a pipeline.
    pub track_pipelines: bool,
    pub max_observed_bytes: usize,
    pub folding: Folding,
    /// The keys of the tags that may be kept.
    pub tags: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            track: true,
            track_utility: true,
            track_activity: true,
            track_planning: false,
            track_pipelines: false,
            max_observed_bytes: 4 << 20,
            folding: Folding::default(),
            tags: Vec::new(),
        }
    }
}

impl Settings {
    /// Whether a session may ask for a Flush to be added. If so, a client's bytes must be shown to
    /// the session before they are forwarded.
    pub fn adds_flushes(&self) -> bool {
        self.track && (self.track_planning || self.track_pipelines)
    }

    pub(crate) fn reads_statements(&self) -> bool {
        self.track || self.track_activity
    }

    pub(crate) fn tracks(&self, statement: &Statement) -> bool {
        let utility = matches!(statement.class, Class::Begin | Class::Set | Class::Utility);
        self.track && (self.track_utility || !utility)
    }
}

/// The settings, caches and spare buffers that the sessions of one thread share.
pub struct Context {
    pub(crate) settings: Settings,
    pub(crate) budgets: Budgets,
    pub(crate) reader: Reader,
    pub(crate) flush_offsets: Vec<usize>,
    #[expect(clippy::vec_box, reason = "a session takes one without moving it")]
    spare_exchanges: Vec<Box<Exchange>>,
}

impl Context {
    pub fn new(settings: Settings, budgets: Budgets) -> Self {
        Self {
            reader: Reader::new(&settings, &budgets),
            settings,
            budgets,
            flush_offsets: Vec::new(),
            spare_exchanges: Vec::new(),
        }
    }

    /// Statements that are already prepared keep their fingerprints and tags.
    pub fn configure(&mut self, settings: Settings) {
        *self = Self::new(settings, self.budgets.clone());
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Where the caller should add a Flush to the chunk last given to
    /// [`Session::client_sent`](crate::Session::client_sent), in rising order.
    /// [`Session::client_sends`](crate::Session::client_sends) gives them to its caller instead.
    pub fn flush_offsets(&self) -> &[usize] {
        &self.flush_offsets
    }

    pub(crate) fn take_exchange(&mut self) -> Box<Exchange> {
        self.spare_exchanges.pop().unwrap_or_default()
    }

    pub(crate) fn recycle(&mut self, mut exchange: Box<Exchange>) {
        // A tap can be further on in one connection than in the one that takes this next.
        exchange.ledger.answered_at = 0;
        if self.spare_exchanges.len() < MAX_SPARE_EXCHANGES && exchange.held_bytes() < 16 << 10 {
            self.spare_exchanges.push(exchange);
        }
    }
}
