//! Reads the tags and the ids in a statement's comments.

use std::sync::Arc;

use pgtally_sql::{Dialect, TagKeys, Tags};
use xxhash_rust::xxh3::xxh3_64;

use crate::cache::Cache;
use crate::statement::Comments;

/// These differ for every request, so they are never tags.
const TRACE_KEY: &str = "traceparent";
const REQUEST_KEY: &str = "request_id";

pub(crate) struct CommentReader {
    keys: TagKeys,
    scratch: Tags,
}

impl CommentReader {
    pub(crate) fn new(tags: &[String]) -> Self {
        let keys = [tags, &[TRACE_KEY.to_owned(), REQUEST_KEY.to_owned()]].concat();
        Self { keys: TagKeys::new(&keys), scratch: Tags::default() }
    }

    /// `sql` must begin outside any token.
    pub(crate) fn read(
        &mut self,
        sql: &[u8],
        dialect: Dialect,
        cache: &mut Cache,
    ) -> Option<Arc<Comments>> {
        self.scratch.read(sql, dialect, &self.keys);
        if self.scratch.is_empty() {
            return None;
        }
        let is_id = |key: &str| key == TRACE_KEY || key == REQUEST_KEY;
        if !self.scratch.iter().any(|(key, _)| is_id(key)) {
            return Some(cache.tags(&self.scratch));
        }
        let value = |wanted| self.scratch.iter().find(|(key, _)| *key == wanted).map(|pair| pair.1);
        Some(Arc::new(Comments {
            tags: self.scratch.iter().filter(|(key, _)| !is_id(key)).collect(),
            trace_id: value(TRACE_KEY).and_then(trace_id),
            request_id: value(REQUEST_KEY).map(|id| xxh3_64(id.as_bytes())),
            ..Comments::default()
        }))
    }
}

/// The second field of a W3C `traceparent`, where all zeros means none.
fn trace_id(traceparent: &str) -> Option<u128> {
    let digits = traceparent.split('-').nth(1).filter(|digits| digits.len() == 32)?;
    u128::from_str_radix(digits, 16).ok().filter(|&id| id != 0)
}
