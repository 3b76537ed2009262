//! What shows that the server has parsed a statement. Until then a stray quote may have made names
//! of a value.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pgtally_wire::backend::ErrorFields;

pub(crate) const SYNTAX_ERROR: [u8; 5] = *b"42601";

/// Whether the server sends this error only after its grammar has accepted the whole message.
pub(crate) fn follows_the_parse(error: ErrorFields, text_is_complete: bool) -> bool {
    // A shutdown, a time-out or a recovery conflict can end a connection at any moment.
    if error.fatal {
        return false;
    }
    match &error.sqlstate {
        &SYNTAX_ERROR => false,
        // The grammar (gram.y) raises these too, and then gives a position.
        b"42710" | b"42939" | b"42P20" => error.position.is_none(),
        [b'2', b'3', ..] | [b'4', b'0' | b'2', ..] | [b'P', b'0', ..] => true,
        b"22001" | b"22003" | b"22007" | b"22008" | b"22012" | b"22P02" => true,
        b"25006" | b"25P02" | b"55P03" => true,
        // A cancel can interrupt the parse, so the caller must be able to check the quotes.
        b"57014" => text_is_complete,
        _ => false,
    }
}

/// The latest statements that were parsed, on any thread. Forgetting one only cuts its text again.
pub(crate) struct ParsedFingerprints(Box<[[AtomicU64; WAYS]]>);

/// 32,768 fingerprints in 256 KiB.
const SETS: usize = 8192;
const WAYS: usize = 4;

impl ParsedFingerprints {
    pub(crate) fn contains(&self, key: u64) -> bool {
        self.set(key).iter().any(|slot| slot.load(Relaxed) == key)
    }

    pub(crate) fn insert(&self, key: u64) {
        let set = self.set(key);
        let free = set.iter().find(|slot| [0, key].contains(&slot.load(Relaxed)));
        free.unwrap_or(&set[(key >> 32) as usize % WAYS]).store(key, Relaxed);
    }

    fn set(&self, key: u64) -> &[AtomicU64; WAYS] {
        &self.0[key as usize % SETS]
    }
}

impl Default for ParsedFingerprints {
    fn default() -> Self {
        Self((0..SETS).map(|_| Default::default()).collect())
    }
}

impl fmt::Debug for ParsedFingerprints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ParsedFingerprints")
    }
}
