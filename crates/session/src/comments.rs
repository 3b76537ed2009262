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
        let (mut trace, mut request) = (None, None);
        for (key, value) in self.scratch.iter() {
            match key {
                TRACE_KEY => trace = Some(value),
                REQUEST_KEY => request = Some(value),
                _ => {}
            }
        }
        if trace.or(request).is_none() {
            return Some(cache.tags(&self.scratch));
        }
        let tags = self.scratch.iter().filter(|(key, _)| !matches!(*key, TRACE_KEY | REQUEST_KEY));
        Some(Arc::new(Comments {
            tags: tags.collect(),
            trace_id: trace.and_then(trace_id),
            request_id: request.map(|id| xxh3_64(id.as_bytes())),
            ..Comments::default()
        }))
    }
}

/// The second field of a W3C `traceparent`, where all zeros means none.
fn trace_id(traceparent: &str) -> Option<u128> {
    let start = traceparent.bytes().position(|byte| byte == b'-')? + 1;
    let (digits, rest) = traceparent[start..].split_at_checked(32)?;
    let id = u128::from_str_radix(digits, 16).ok();
    id.filter(|&id| id != 0 && (rest.is_empty() || rest.starts_with('-')))
}
