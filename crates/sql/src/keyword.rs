//! The words that the normaliser must recognise. To it, all others are names.

use crate::hash::NameHasher;

/// Never a name unless it is quoted, so its quotes count.
pub(crate) const RESERVED: u16 = 1;
/// A value follows, so that a minus after it is a sign.
pub(crate) const LEADS: u16 = 1 << 1;
/// A value follows only where this word cannot itself be a column.
pub(crate) const MAY_LEAD: u16 = 1 << 2;
/// A whole condition follows, which may be a chain of `OR` terms.
pub(crate) const STARTS_TERM: u16 = 1 << 3;
/// Binds to the value before it more tightly than `OR`.
pub(crate) const INFIX: u16 = 1 << 4;
/// Ends the list of sort keys, assignments, rows or tables before it.
pub(crate) const ENDS_CLAUSE: u16 = 1 << 5;
/// A type whose modifiers are known to be no secret.
pub(crate) const SIZED_TYPE: u16 = 1 << 6;
/// The grammar allows no function of this name, so brackets after it hold modifiers.
pub(crate) const NEVER_FUNCTION: u16 = 1 << 7;
/// A field of an interval.
pub(crate) const FIELD: u16 = 1 << 8;
/// In a utility statement, the name of a table, schema, database or role follows.
pub(crate) const NAMES_OBJECT: u16 = 1 << 9;

/// A reserved word that has a rule of its own wherever it stands.
pub(crate) const SPECIAL: u16 = 1 << 10;

/// Each variant is its word in camel case, with a final `_` where it would hide a name of the
/// prelude. Fingerprints depend on the flags, not on the order.
macro_rules! keywords {
    ($($flags:expr => $($word:ident)+;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Keyword { Other, $($($word,)+)+ }

        const WORDS: &[(Keyword, &str, u16)] =
            &[(Keyword::Other, "", 0), $($((Keyword::$word, stringify!($word), $flags),)+)+];
    };
}

// The reserved words are those of PostgreSQL 18's `kwlist.h` that cannot name a column.
keywords! {
    RESERVED => Asc Collation Cross CurrentCatalog CurrentDate CurrentRole CurrentUser Deferrable
        Desc Inner Natural Outer SessionUser SystemUser Unique;
    RESERVED | SPECIAL => CurrentSchema End False Left Null Right True;
    RESERVED | INFIX => Isnull Notnull;
    RESERVED | NAMES_OBJECT => User;
    RESERVED | LEADS => All Any As Asymmetric Binary Both Check Column Create Distinct Do Foreign
        Grant Group Initially Into Join Lateral Leading Placing Primary Some_ Symmetric Tablesample
        Trailing Using Variadic With;
    RESERVED | LEADS | SPECIAL => Array Case Cast Default;
    RESERVED | LEADS | NAMES_OBJECT => Analyse Analyze Authorization Concurrently Constraint Freeze
        From Full Only References Table To Verbose;
    RESERVED | LEADS | INFIX => And Collate Ilike Is Overlaps Similar;
    RESERVED | LEADS | INFIX | SPECIAL => In Not;
    RESERVED | LEADS | INFIX | NAMES_OBJECT => Like;
    RESERVED | LEADS | ENDS_CLAUSE => Except Fetch For Intersect Limit Offset Order Union Window;
    RESERVED | STARTS_TERM => Or Then;
    RESERVED | STARTS_TERM | SPECIAL => Else;
    RESERVED | STARTS_TERM | ENDS_CLAUSE => Having Returning Select Where;
    RESERVED | STARTS_TERM | ENDS_CLAUSE | SPECIAL => When;
    RESERVED | STARTS_TERM | ENDS_CLAUSE | NAMES_OBJECT => On;

    LEADS | INFIX => Between;
    INFIX => At Operator;
    MAY_LEAD | INFIX => Escape;
    MAY_LEAD => By Cache Cost Groups Increment Maxvalue Minvalue Passing Range Restart Return Rows Start
        Statistics Value;

    // `char` is here because `"char"` is another type. The others take the precision of theirs.
    RESERVED | SPECIAL | SIZED_TYPE | NEVER_FUNCTION => Char CurrentTime CurrentTimestamp Localtime
        Localtimestamp;
    SIZED_TYPE | NEVER_FUNCTION => Bit Character Dec Decimal Float Interval Nchar Numeric Time
        Timestamp Varchar;
    SIZED_TYPE => Bpchar Geography Geometry Halfvec Sparsevec Timestamptz Timetz Varbit Varying Vector;
    SIZED_TYPE | FIELD => Second;
    FIELD => Day Hour Minute Month Year;

    NAMES_OBJECT => Cluster Copy Database Exists Index Inherit Lock Of Owner Partition Role Schema
        Sequence Template Truncate Vacuum View;
    0 => Abort Alter Atomic Begin Call Characteristics Close Commit Constraints Cube Current
        Deallocate Declare Delete Discard Double Execute Explain First Function Grouping Hold
        Identity Input Insert Key Local Merge Move Names National Next Option_ P0 Password Precision
        Prepare Prepared Procedure Release Replace Reset Revoke Rollback Rollup Routine Row
        Savepoint Session Set Sets System Tablespace Transaction Unnest Update Values Without Work
        Xml Zone;
}

impl Keyword {
    /// The word with this name hash.
    #[inline(always)]
    pub(crate) fn of(hash: u64) -> Self {
        let mut slot = home(hash);
        loop {
            let word = SLOTS[slot];
            if word == Self::Other || HASHES[word as usize] == hash {
                return word;
            }
            slot = (slot + 1) % SLOT_COUNT;
        }
    }

    /// Whether it has any of `flags`.
    #[inline(always)]
    pub(crate) fn is(self, flags: u16) -> bool {
        FLAGS[self as usize] & flags != 0
    }

    /// Its hash where it stands as a keyword.
    #[inline(always)]
    pub(crate) fn hash(self) -> u64 {
        HASHES[self as usize] ^ if self.is(RESERVED) { crate::hash::RESERVED } else { 0 }
    }
}

/// Sparse enough that most names meet an empty slot at once.
const SLOT_COUNT: usize = 2048;

const fn home(hash: u64) -> usize {
    (hash >> 32) as usize % SLOT_COUNT
}

static FLAGS: [u16; WORDS.len()] = {
    let mut flags = [0; WORDS.len()];
    let mut index = 0;
    while index < WORDS.len() {
        flags[index] = WORDS[index].2;
        index += 1;
    }
    flags
};

static HASHES: [u64; WORDS.len()] = {
    let mut hashes = [0; WORDS.len()];
    let mut index = 0;
    while index < WORDS.len() {
        hashes[index] = hash_in_snake_case(WORDS[index].1.as_bytes());
        index += 1;
    }
    hashes
};

static SLOTS: [Keyword; SLOT_COUNT] = {
    let mut slots = [Keyword::Other; SLOT_COUNT];
    let mut index = 1;
    while index < WORDS.len() {
        let mut slot = home(HASHES[index]);
        while !matches!(slots[slot], Keyword::Other) {
            slot = (slot + 1) % SLOT_COUNT;
        }
        slots[slot] = WORDS[index].0;
        index += 1;
    }
    slots
};

const fn hash_in_snake_case(camel: &[u8]) -> u64 {
    let mut hasher = NameHasher::new();
    let mut index = 0;
    while index < camel.len() && camel[index] != b'_' {
        if index > 0 && camel[index].is_ascii_uppercase() {
            hasher.push(b'_');
        }
        hasher.push(camel[index].to_ascii_lowercase());
        index += 1;
    }
    hasher.finish()
}
