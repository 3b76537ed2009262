//! Incidents, findings and the causes of partial figures, each as the JSON that the API gives.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::rows::{Rows, unsigned};
use super::{Error, Reader};
use crate::span::Span;

/// An answer has at most this many of a type, the newest.
const MAX_ANSWER: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventType {
    Incident,
    Finding,
    /// A source missed traffic.
    Gap,
}

/// It replaces the stored ones of its subject that it overlaps in time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    event_type: EventType,
    subject: String,
    first: u64,
    last: u64,
    record: String,
}

impl EventType {
    fn name(self) -> &'static str {
        match self {
            Self::Incident => "incident",
            Self::Finding => "finding",
            Self::Gap => "gap",
        }
    }
}

impl Event {
    pub fn new(
        event_type: EventType,
        subject: String,
        [first, last]: [u64; 2],
        record: &impl Serialize,
    ) -> Self {
        let record = serde_json::to_string(record).expect("all keys are strings");
        Self { event_type, subject, first, last, record }
    }
}

impl Rows<'_> {
    pub(super) fn put_event(&self, event: &Event) -> Result<(), Error> {
        const OVERLAPS: &str = "type = ? AND subject = ? AND last_seen >= ? AND first_seen <= ?";
        let [first, last] = [event.first, event.last].map(u64::cast_signed);
        let key = params![event.event_type.name(), event.subject, first, last];
        let earlier =
            self.number(&format!("SELECT min(first_seen) FROM events WHERE {OVERLAPS}"), key)?;
        self.run(&format!("DELETE FROM events WHERE {OVERLAPS}"), key)?;
        let first = earlier.unwrap_or(first).min(first);
        let values = params![event.event_type.name(), event.subject, first, last, event.record];
        self.run("INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    /// Past `max_bytes`, findings go first and incidents last, each from the oldest.
    pub(super) fn trim_events(&self, cutoff: u64, max_bytes: u64) -> Result<(), Error> {
        let sql = "DELETE FROM events WHERE rowid IN (
                     SELECT id FROM (
                       SELECT rowid AS id, last_seen, sum(octet_length(record) + 200)
                              OVER (ORDER BY type DESC, last_seen DESC, rowid) AS bytes
                       FROM events)
                     WHERE last_seen < ? OR bytes > ?)";
        self.run(sql, [cutoff, max_bytes].map(u64::cast_signed)).map(drop)
    }
}

impl Reader<'_> {
    /// Those that overlap `span`, newest first, each with when it was first and last seen.
    pub fn events<T: DeserializeOwned>(
        &self,
        event_type: EventType,
        span: Span,
    ) -> Result<Vec<(T, [u64; 2])>, Error> {
        let mut query = self.rows.db.prepare_cached(
            "SELECT record, first_seen, last_seen FROM events
             WHERE type = ? AND last_seen >= ? AND first_seen < ? ORDER BY first_seen DESC LIMIT ?",
        )?;
        let [from, to] = [span.from, span.to].map(u64::cast_signed);
        let (mut rows, mut events) =
            (query.query(params![event_type.name(), from, to, MAX_ANSWER])?, Vec::new());
        while let Some(row) = rows.next()? {
            // A later release may have added a kind, which is no reason to give up the file.
            if let Ok(record) = serde_json::from_str(&row.get::<_, String>(0)?) {
                events.push((record, [unsigned(row, 1)?, unsigned(row, 2)?]));
            }
        }
        Ok(events)
    }
}
