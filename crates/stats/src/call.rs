use std::sync::Arc;

use pgtally_sql::{Fingerprint, Tags};
use xxhash_rust::xxh3::xxh3_64;

/// A statement, as far as statistics know it.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    pub fingerprint: Fingerprint,
    /// The normalised text. An entry keeps the first that it is given.
    pub text: &'a Arc<str>,
    /// Whether the statement was too long to be read to its end.
    pub truncated: bool,
    pub is_select: bool,
}

/// One completed execution of a statement.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    pub query: Query<'a>,
    pub tags: &'a Tags,
    pub finished: u64,
    pub nanos: u64,
    pub plan_nanos: u64,
    pub shared_time: bool,
    pub rows: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub error: Option<[u8; 5]>,
    /// From a `traceparent` in its comments.
    pub trace_id: Option<u128>,
    /// A hash of a `request_id` in its comments.
    pub request_id: Option<u64>,
    /// It begins or ends a transaction or a savepoint.
    pub is_control: bool,
    /// It reads or writes rows, and is no `FETCH`, so it may be part of an N+1 loop.
    pub can_loop: bool,
}

impl<'a> Call<'a> {
    /// One that took and moved nothing.
    #[inline]
    pub fn new(query: Query<'a>, tags: &'a Tags, finished: u64) -> Self {
        Self {
            query,
            tags,
            finished,
            nanos: 0,
            plan_nanos: 0,
            shared_time: false,
            rows: 0,
            bytes_in: 0,
            bytes_out: 0,
            error: None,
            trace_id: None,
            request_id: None,
            is_control: false,
            can_loop: true,
        }
    }

    #[inline]
    pub(crate) fn started(&self) -> u64 {
        self.finished.saturating_sub(self.nanos)
    }

    /// A hash of the id of its request, if it has one.
    #[inline]
    pub(crate) fn request(&self) -> Option<u64> {
        self.trace_id.map(|id| xxh3_64(&id.to_le_bytes())).or(self.request_id)
    }
}
