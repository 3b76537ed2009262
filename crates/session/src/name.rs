use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use pgtally_wire::startup::as_the_server_keeps;
use xxhash_rust::xxh3::xxh3_64;

/// The name of a prepared statement or a portal, as a hash, which spares an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(u64);

impl Name {
    pub(crate) const UNNAMED: Self = Self(0);

    pub(crate) fn new(name: &[u8]) -> Self {
        if name.is_empty() { Self::UNNAMED } else { Self(xxh3_64(as_the_server_keeps(name))) }
    }
}

/// A map whose keys are hashes already.
pub(crate) type ByHash<K, V> = HashMap<K, V, BuildHasherDefault<Prehashed>>;

#[derive(Default)]
pub(crate) struct Prehashed(u64);

impl Hasher for Prehashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64(bytes);
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}
