use std::borrow::Cow;

use pgtally_sql::*;

traits! {
    Dialect: Copy, Debug, Default, Eq, Send, Sync;
    Encoding: Copy, Debug, Default, Eq, Send, Sync;
    Fingerprint: Copy, Debug, Display, FromStr, Hash, Ord, Send, Serialize, Sync, DeserializeOwned;
    ParseFingerprintError: Clone, Eq, Error, Send, Sync;
    Folding: Clone, Debug, Default, Eq, Send, Sync;
    PatternError: Clone, Eq, Error, Send, Sync;
    Normalizer: Debug, Default, Send, Sync;
    Kind: Clone, Debug, Eq, Send, Sync;
    Statement: Clone, Debug, Eq, Send, Sync;
    TagKeys: Clone, Debug, Default, Eq, Send, Sync;
    Tags: Clone, Debug, Default, Hash, Ord, Send, Sync;
}

all_fields! {
    Dialect { encoding: Encoding, standard_conforming_strings: bool, unsettled: bool }
    Statement { fingerprint: Fingerprint, start: usize, end: usize, kind: Kind,
        first_comment: Option<usize> }
}

functions! {
    Encoding::from_name(&[u8]) -> Encoding;
    Encoding::decode(Encoding, &[u8]) -> Cow<'_, str>;
    Encoding::byte_offset(Encoding, &[u8], usize) -> usize;
    Fingerprint::from_bits(u64) -> Fingerprint;
    Fingerprint::to_bits(Fingerprint) -> u64;
    Folding::new(bool, &[String]) -> Result<Folding, PatternError>;
    Folding::fold_name(&Folding, &str) -> Cow<'_, str>;
    identifier(&[u8], Dialect, &mut Vec<u8>) -> ();
    Normalizer::new(Folding) -> Normalizer;
    Normalizer::scan(&mut Normalizer, &[u8], Dialect) -> Option<Statement>;
    Normalizer::text(&mut Normalizer, &[u8], Dialect) -> String;
    Normalizer::rejected(&mut Normalizer, &[u8], Dialect, Option<usize>) -> (Fingerprint, String);
    TagKeys::new(&[String]) -> TagKeys;
    Tags::read(&mut Tags, &[u8], Dialect, &TagKeys) -> ();
    Tags::iter(&Tags) -> _;
    Tags::is_empty(&Tags) -> bool;
    Tags::as_str(&Tags) -> &str;
}

constants! {
    u32: FINGERPRINT_VERSION;
    usize: MAX_TEXT_BYTES;
}

enums! {
    Kind { Kind::Select, Kind::Write, Kind::Begin, Kind::Savepoint,
        Kind::Set { changes_dialect: _ }, Kind::Prepare { name: _, body: _ },
        Kind::Execute { name: _ }, Kind::Deallocate { name: _ }, Kind::Declare { name: _, body: _,
        hold: _ }, Kind::Fetch { name: _ }, Kind::Close { name: _ }, Kind::DiscardAll,
        Kind::EndTransaction, Kind::Utility }
}
