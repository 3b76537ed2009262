//! Statements as a session holds them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pgtally_sql::{Fingerprint, Tags};
use pgtally_wire::frontend::Target;

use crate::budget::Charge;
use crate::dialect::Confirmation;
use crate::name::Name;
use crate::role::Role;

/// A normalised statement, shared by the connections of a thread.
#[derive(Debug)]
pub struct Statement {
    pub fingerprint: Fingerprint,
    pub text: Arc<str>,
    /// Its end was relayed unread.
    pub truncated: bool,
    pub role: Role,
    pub(crate) class: Class,
    /// The server has parsed it, so no stray quote has made names of a value.
    parsed: AtomicBool,
    /// Set if this one is cut only until its dialect is confirmed.
    pub(crate) whole: Option<Box<Whole>>,
    /// Set once a prepared statement or a portal holds it.
    pub(crate) charge: OnceLock<Charge>,
}

#[derive(Debug)]
pub(crate) struct Whole {
    pub statement: Arc<Statement>,
    pub comments: Option<Arc<Comments>>,
    pub confirmation: Confirmation,
}

impl Statement {
    pub fn is_select(&self) -> bool {
        self.class == Class::Select
    }

    pub(crate) fn new(fingerprint: Fingerprint, text: Arc<str>, class: Class) -> Self {
        let (parsed, charge) = (AtomicBool::new(false), OnceLock::new());
        let role = Role::of(class, &text);
        Self { fingerprint, text, truncated: false, role, class, parsed, whole: None, charge }
    }

    /// A copy that shares the text.
    pub(crate) fn detached(&self) -> Self {
        let copy = Self::new(self.fingerprint, Arc::clone(&self.text), self.class);
        copy.marked(self.truncated)
    }

    pub(crate) fn marked(self, truncated: bool) -> Self {
        Self { truncated, ..self }
    }

    #[inline]
    pub(crate) fn is_parsed(&self) -> bool {
        self.parsed.load(Relaxed)
    }

    pub(crate) fn set_parsed(&self) {
        self.parsed.store(true, Relaxed);
    }

    /// Tells statements apart in the caches.
    pub(crate) fn key(&self) -> u64 {
        Self::key_of(self.fingerprint, self.truncated)
    }

    pub(crate) fn key_of(fingerprint: Fingerprint, truncated: bool) -> u64 {
        fingerprint.to_bits() ^ u64::from(truncated)
    }

    #[inline]
    fn confirmed(&self) -> Option<&Whole> {
        self.whole.as_deref().filter(|whole| whole.confirmation.is_given())
    }

    /// As much of it as may be published by now.
    #[inline]
    pub(crate) fn published(self: &Arc<Self>) -> &Arc<Self> {
        self.confirmed().map_or(self, |whole| &whole.statement)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Select,
    Write,
    /// `BEGIN` and `SAVEPOINT`, which take no time and change no setting.
    Begin,
    /// `SET`, which takes no time.
    Set,
    Utility,
    /// Its text is not known.
    Unknown,
}

impl Class {
    /// Whether it takes no share of time that another statement can take.
    pub(crate) fn is_instant(self) -> bool {
        matches!(self, Class::Begin | Class::Set)
    }
}

/// What is kept of a statement's comments.
#[derive(Debug, Default)]
pub(crate) struct Comments {
    pub tags: Tags,
    pub trace_id: Option<u128>,
    /// A hash, as the id may be of any form.
    pub request_id: Option<u64>,
    pub charge: OnceLock<Charge>,
}

/// A statement as one client wrote it.
#[derive(Clone, Debug)]
pub(crate) struct Sql {
    pub statement: Arc<Statement>,
    pub comments: Option<Arc<Comments>>,
    pub effect: Effect,
    /// The query inside a `PREPARE` or a `DECLARE`.
    pub body: Option<Arc<Statement>>,
}

impl Sql {
    pub(crate) fn plain(statement: Arc<Statement>, comments: Option<Arc<Comments>>) -> Self {
        Self { statement, comments, effect: Effect::None, body: None }
    }

    /// As much of it as may be published by now.
    #[inline]
    pub(crate) fn published(&self) -> (&Statement, Option<&Comments>) {
        match self.statement.confirmed() {
            Some(whole) => (&whole.statement, whole.comments.as_deref()),
            None => (&self.statement, self.comments.as_deref()),
        }
    }
}

/// What a statement does to the state that a session follows. A name of `None` is `ALL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    None,
    Prepare(Name),
    Execute(Name),
    Deallocate(Option<Name>),
    Declare {
        name: Name,
        hold: bool,
    },
    Fetch(Name),
    /// It stands for a `FETCH` from its cursor.
    Fetched,
    Close(Option<Name>),
    DiscardAll,
    EndTransaction,
    /// The statement was not read, so only its tag can tell.
    Unread,
}

impl Effect {
    /// What an `EXECUTE` or a `FETCH` runs.
    pub(crate) fn runs(self) -> Option<Target<Name>> {
        match self {
            Effect::Execute(name) => Some(Target::Statement(name)),
            Effect::Fetch(name) => Some(Target::Portal(name)),
            _ => None,
        }
    }
}
