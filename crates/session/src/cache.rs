//! One copy of each statement and of each set of tags, for all connections of a thread.

use std::sync::{Arc, OnceLock};

use pgtally_sql::Tags;
use xxhash_rust::xxh3::xxh3_64;

use crate::budget::{Budget, Charge};
use crate::name::ByHash;
use crate::statement::{Comments, Statement};

/// What no session holds is dropped each time that this much has been added.
const UNUSED_BYTES: usize = 512 << 10;
/// Roughly what an item takes besides its text.
const ITEM_BYTES: usize = 160;

pub(crate) struct Cache {
    budget: Arc<Budget>,
    statements: ByHash<u64, Arc<Statement>>,
    tags: ByHash<u64, Arc<Comments>>,
    bytes_until_sweep: usize,
}

impl Cache {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        let (statements, tags) = Default::default();
        Self { budget, statements, tags, bytes_until_sweep: UNUSED_BYTES }
    }

    #[inline(always)]
    pub(crate) fn statement(
        &mut self,
        key: u64,
        make: impl FnOnce() -> Statement,
    ) -> Arc<Statement> {
        if let Some(statement) = self.statements.get(&key) {
            return Arc::clone(statement);
        }
        self.insert(key, make)
    }

    #[inline(never)]
    fn insert(&mut self, key: u64, make: impl FnOnce() -> Statement) -> Arc<Statement> {
        let statement = Arc::new(make());
        self.make_room(statement_bytes(&statement));
        self.statements.insert(key, Arc::clone(&statement));
        statement
    }

    pub(crate) fn tags(&mut self, tags: &Tags) -> Arc<Comments> {
        let key = xxh3_64(tags.as_str().as_bytes());
        if let Some(comments) = self.tags.get(&key) {
            return Arc::clone(comments);
        }
        let comments = Arc::new(Comments { tags: tags.clone(), ..Comments::default() });
        self.make_room(comments_bytes(&comments));
        self.tags.insert(key, Arc::clone(&comments));
        comments
    }

    /// Charges it to the budget of stored text, once however many hold it. False if that is spent.
    pub(crate) fn store_statement(&mut self, statement: &Statement) -> bool {
        self.charge(&statement.charge, || statement_bytes(statement))
    }

    pub(crate) fn store_comments(&mut self, comments: &Comments) -> bool {
        self.charge(&comments.charge, || comments_bytes(comments))
    }

    fn charge(&mut self, paid: &OnceLock<Charge>, bytes: impl Fn() -> usize) -> bool {
        if paid.get().is_some() {
            return true;
        }
        match Charge::within(&self.budget, bytes()) {
            Some(charge) => paid.set(charge).is_ok(),
            None => {
                // Items that were closed hold their charge until they are swept.
                self.make_room(bytes());
                false
            }
        }
    }

    fn make_room(&mut self, bytes: usize) {
        if bytes > self.bytes_until_sweep {
            self.statements.retain(|_, statement| Arc::strong_count(statement) > 1);
            self.tags.retain(|_, comments| Arc::strong_count(comments) > 1);
            let in_use = self.statements.len() + self.tags.len();
            self.statements.shrink_to(2 * in_use + UNUSED_BYTES / ITEM_BYTES);
            self.tags.shrink_to(2 * in_use + UNUSED_BYTES / ITEM_BYTES);
            // A sweep visits all that is in use, so sweeps get rarer as that grows.
            self.bytes_until_sweep = UNUSED_BYTES + in_use * ITEM_BYTES / 4;
        }
        self.bytes_until_sweep = self.bytes_until_sweep.saturating_sub(bytes);
    }
}

fn statement_bytes(statement: &Statement) -> usize {
    let whole = statement.whole.as_ref().map_or(0, |whole| {
        statement_bytes(&whole.statement) + whole.comments.as_deref().map_or(0, comments_bytes)
    });
    statement.text.len() + ITEM_BYTES + whole
}

fn comments_bytes(comments: &Comments) -> usize {
    comments.tags.as_str().len() + ITEM_BYTES
}
