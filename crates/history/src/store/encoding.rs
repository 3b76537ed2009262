//! Numbers in few bytes. Most of a row's are zero, or close to one that is known already.

use pgtally_stats::internal::Sqlstate;

use super::Error;

/// Far more calls than one bucket can get in a day. It keeps a code within one read.
const MAX_COUNT: u64 = 1 << 54;
const MAX_WIDTH: u32 = 56;
const ENDS_EARLY: Error = Error::Damaged("a row ends early");

/// Before every eight numbers comes a byte with a bit for each. Those that are not zero follow in LEB128.
#[derive(Default)]
pub(super) struct Writer {
    bytes: Vec<u8>,
    /// The position of the latest such byte, and its next bit, which is zero once it is full.
    mask: (usize, u8),
    /// The bits of counts that do not fill a byte yet, and how many they are.
    bits: (u128, u32),
    last_sqlstate: Option<Sqlstate>,
}

pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    /// The bits that are left of the latest mask, below a bit that marks their end.
    mask: u16,
    /// How many bits of `bytes` counts have taken.
    position: usize,
    last_sqlstate: Option<Sqlstate>,
}

impl Writer {
    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    pub fn number(&mut self, mut number: u64) {
        if self.mask.1 == 0 {
            self.mask = (self.bytes.len(), 1);
            self.bytes.push(0);
        }
        if number > 0 {
            self.bytes[self.mask.0] |= self.mask.1;
            while number >= 0x80 {
                self.bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.bytes.push(number as u8);
        }
        self.mask.1 <<= 1;
    }

    pub fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        numbers.into_iter().for_each(|number| self.number(number));
    }

    /// A row's callers and samples repeat its codes, so one that is the last again is left out.
    pub fn sqlstate(&mut self, code: Sqlstate) {
        let is_new = self.last_sqlstate.replace(code) != Some(code);
        self.number(is_new.into());
        if is_new {
            self.bytes(code.as_str().as_bytes());
        }
    }

    /// A number as its difference from one that the reader can work out too.
    pub fn near(&mut self, expected: u64, number: u64) {
        self.number(zigzag(number.wrapping_sub(expected)));
    }

    /// The same in a few bits: an exponential Golomb code, lowest bit first. It is shortest for a
    /// difference of about the square root of `spread`. [`Self::end_counts`] must follow the last.
    pub fn count(&mut self, expected: u64, spread: u64, count: u64) {
        let order = order_for(spread);
        let code =
            zigzag(count.min(MAX_COUNT).wrapping_sub(expected.min(MAX_COUNT))) + (1 << order);
        let width = code.ilog2();
        self.put_bits(1 << (width - order), width - order + 1);
        self.put_bits(code - (1 << width), width);
    }

    pub fn end_counts(&mut self) {
        self.put_bits(0, 7);
        self.bits = (0, 0);
    }

    fn put_bits(&mut self, value: u64, width: u32) {
        let (bits, length) = &mut self.bits;
        (*bits, *length) = (*bits | u128::from(value) << *length, *length + width);
        while *length >= 8 {
            self.bytes.push(*bits as u8);
            (*bits, *length) = (*bits >> 8, *length - 8);
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, mask: 1, position: 0, last_sqlstate: None }
    }

    #[inline]
    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let Some((bytes, rest)) = self.bytes.split_first_chunk() else { return Err(ENDS_EARLY) };
        self.bytes = rest;
        Ok(*bytes)
    }

    pub fn slice(&mut self, length: usize) -> Result<&'a [u8], Error> {
        self.bytes.split_off(..length).ok_or(ENDS_EARLY)
    }

    #[inline]
    pub fn number(&mut self) -> Result<u64, Error> {
        if self.mask == 1 {
            self.mask = 0x100 | u16::from(self.bytes::<1>()?[0]);
        }
        let (is_zero, mut number) = (self.mask & 1 == 0, 0);
        self.mask >>= 1;
        if is_zero {
            return Ok(0);
        }
        for shift in (0..64).step_by(7) {
            let [byte] = self.bytes()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Error::Damaged("a number is too long"))
    }

    #[inline]
    pub fn numbers<const N: usize>(&mut self) -> Result<[u64; N], Error> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = self.number()?;
        }
        Ok(numbers)
    }

    pub fn sqlstate(&mut self) -> Result<Sqlstate, Error> {
        if self.number()? != 0 {
            self.last_sqlstate = Some(Sqlstate::new(&self.bytes::<5>()?));
        }
        self.last_sqlstate.ok_or(Error::Damaged("an error has no code"))
    }

    #[inline]
    pub fn near(&mut self, expected: u64) -> Result<u64, Error> {
        Ok(expected.wrapping_add(unzigzag(self.number()?)))
    }

    #[inline]
    pub fn count(&mut self, expected: u64, spread: u64) -> Result<u64, Error> {
        let (order, zeros) = (order_for(spread), self.next_bits().trailing_zeros());
        let width = zeros + order;
        if width > MAX_WIDTH {
            return Err(Error::Damaged("a count is too long"));
        }
        self.position += zeros as usize + 1;
        let code = self.next_bits() & ((1 << width) - 1) | 1 << width;
        self.position += width as usize;
        Ok(expected.min(MAX_COUNT).wrapping_add(unzigzag(code - (1 << order))))
    }

    pub fn end_counts(&mut self) -> Result<(), Error> {
        let length = std::mem::take(&mut self.position).div_ceil(8);
        self.slice(length).map(drop)
    }

    /// At least 57, with zeros past the end.
    #[inline]
    fn next_bits(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let padded = || std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
        let word = rest.first_chunk().copied().unwrap_or_else(padded);
        u64::from_le_bytes(word) >> (self.position % 8)
    }
}

/// Chance makes a count differ from what is expected by about its square root.
#[inline]
fn order_for(spread: u64) -> u32 {
    (u64::BITS - spread.leading_zeros()).div_ceil(2)
}

/// Makes small differences of either sign small numbers.
pub(super) fn zigzag(difference: u64) -> u64 {
    difference << 1 ^ (difference.cast_signed() >> 63).cast_unsigned()
}

#[inline]
pub(super) fn unzigzag(code: u64) -> u64 {
    code >> 1 ^ (code & 1).wrapping_neg()
}
