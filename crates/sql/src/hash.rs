//! The hash behind fingerprints. Any change here needs a new `FINGERPRINT_VERSION`.

/// Where the hash of a statement, or of what a bracket holds, starts: the first digits of π.
pub(crate) const START: u64 = 0x243f_6a88_85a3_08d3;
/// Where the hash of a name starts.
pub(crate) const NAME: u64 = 0x1319_8a2e_0370_7344;
/// What every constant counts as.
pub(crate) const CONSTANT: u64 = 0xa409_3822_299f_31d0;
/// Sets a reserved word apart from the quoted name with the same letters.
pub(crate) const RESERVED: u64 = 0x082e_fa98_ec4e_6c89;
/// Where the hash of an operator or a punctuation mark starts.
pub(crate) const SYMBOL: u64 = 0x4528_21e6_38d0_1377;
/// Sets apart the numbers that count: ordinals and type modifiers.
pub(crate) const NUMBER: u64 = 0xbe54_66cf_34e9_0c6c;
/// Where the hash of a collapsed list starts.
pub(crate) const LIST: u64 = 0xc0ac_29b7_c97c_50dd;
/// 2⁶⁴ divided by the golden ratio.
pub(crate) const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Adds `value` to `state` with one wide multiplication, whose halves are folded together.
#[inline(always)]
pub(crate) const fn mix(state: u64, value: u64) -> u64 {
    let product = (state.rotate_left(23) ^ value) as u128 * MULTIPLIER as u128;
    product as u64 ^ (product >> 64) as u64
}

/// The hash of a symbol of one byte.
#[inline(always)]
pub(crate) const fn symbol(byte: u8) -> u64 {
    SYMBOL ^ byte as u64
}

/// The hash of a name in lower case.
pub(crate) const fn name(mut bytes: &[u8]) -> u64 {
    let mut hasher = NameHasher::new();
    while let [byte, rest @ ..] = bytes {
        hasher.push(*byte);
        bytes = rest;
    }
    hasher.finish()
}

/// Hashes a name byte by byte, to the value that the lexer reaches eight bytes at a time.
pub(crate) struct NameHasher {
    state: u64,
    chunk: u64,
    filled: u32,
}

impl NameHasher {
    pub(crate) const fn new() -> Self {
        Self { state: NAME, chunk: 0, filled: 0 }
    }

    pub(crate) const fn push(&mut self, byte: u8) {
        self.chunk |= (byte as u64) << (8 * self.filled);
        self.filled += 1;
        if self.filled == 8 {
            *self = Self { state: mix(self.state, self.chunk), chunk: 0, filled: 0 };
        }
    }

    pub(crate) const fn finish(&self) -> u64 {
        mix(self.state, self.chunk)
    }
}
