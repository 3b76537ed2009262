use std::sync::Arc;

use super::Slot;
use crate::call::Query;
use crate::requests::SharedWatch;
use crate::scope::{Id, Scope};
use crate::table::Table;

const SET_BITS: u32 = 7;
const WAYS: usize = 4;

/// What a worker has counted since the last drain.
#[derive(Default)]
pub(crate) struct Cache {
    pub slots: Slots,
    pub new_watches: Vec<SharedWatch>,
}

/// For up to 512 statements.
pub(crate) struct Slots {
    sets: Box<[Set]>,
}

#[derive(Default)]
struct Set {
    /// Apart from the slots, so that a search reads few cache lines.
    ids: [Option<Id>; WAYS],
    /// Made when first needed, then used again and again.
    slots: [Option<Box<Slot>>; WAYS],
}

impl Slots {
    /// Where to count for `query`. One that `is_notable` gets an entry even if the table is full.
    #[inline]
    pub(super) fn slot(
        &mut self,
        table: &Table,
        scope: &Arc<Scope>,
        query: Query<'_>,
        is_notable: bool,
    ) -> &mut Slot {
        let id = scope.id(query.fingerprint);
        match self.set(id).way(id) {
            Some(way) => self.set(id).slots[way].get_or_insert_default(),
            None => self.load(table, scope, query, is_notable),
        }
    }

    /// Hands everything to the table, and leaves the cache empty.
    pub fn drain(&mut self, table: &Table) {
        for set in &mut self.sets {
            (0..WAYS).for_each(|way| set.vacate(way, table));
        }
    }

    #[cold]
    fn load(
        &mut self,
        table: &Table,
        scope: &Arc<Scope>,
        query: Query<'_>,
        is_notable: bool,
    ) -> &mut Slot {
        let lease =
            table.lease(scope, query, is_notable).unwrap_or_else(|| table.lease_overflow(scope));
        let set = self.set(lease.id);
        // Only the overflow entry can be here already, and a statement that found no room is rare.
        let way = set.way(lease.id).unwrap_or_else(|| set.least_used_way());
        set.vacate(way, table);
        set.ids[way] = Some(lease.id);
        let slot = set.slots[way].get_or_insert_default();
        slot.occupy(lease);
        slot
    }

    #[inline]
    fn set(&mut self, id: Id) -> &mut Set {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let hash = (id.scope ^ id.fingerprint.to_bits()).wrapping_mul(GOLDEN_RATIO);
        &mut self.sets[(hash >> (u64::BITS - SET_BITS)) as usize]
    }
}

impl Default for Slots {
    fn default() -> Self {
        Self { sets: (0..1 << SET_BITS).map(|_| Set::default()).collect() }
    }
}

impl Set {
    #[inline]
    fn way(&self, id: Id) -> Option<usize> {
        self.ids.iter().position(|&held| held == Some(id))
    }

    /// Statements that run once then replace each other, and frequent ones stay cached.
    fn least_used_way(&self) -> usize {
        let uses = |way: usize| self.ids[way].and(self.slots[way].as_ref()).map(|slot| slot.uses());
        (0..WAYS).min_by_key(|&way| uses(way)).unwrap_or(0)
    }

    fn vacate(&mut self, way: usize, table: &Table) {
        if let (Some(_), Some(slot)) = (self.ids[way].take(), &mut self.slots[way]) {
            slot.vacate(table);
        }
    }
}
