//! Lists of constants, which collapse to one element.
//!
//! A list is first read ahead. If it turns out to hold anything else, it is read again as an
//! ordinary expression; the limits on nesting here keep that linear.

use crate::constant::{Constants, constant};
use crate::hash;
use crate::keyword::Keyword;
use crate::lexer::{Class, Lexer};
use crate::limits::{MAX_COLUMNS, MAX_DIMENSIONS};
use crate::reader::Reader;
use crate::text::MORE;

/// What encloses a list's elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Enclosure {
    /// The round brackets after `IN`.
    In,
    /// The square brackets after `ARRAY`.
    Array,
    /// Nothing: the rows after `VALUES`.
    Values,
}

/// Reads lists. Its scratch space is allocated once.
#[derive(Debug)]
pub(crate) struct Lists {
    /// What the elements so far have in common, for each column of a tuple.
    columns: Vec<Sample>,
    /// What they have in common around those columns.
    element: Sample,
}

/// One of several parts that are alike.
#[derive(Clone, Copy, Debug)]
struct Sample {
    /// The hash of all but the values. `None` for a bare `NULL`, which is like any other.
    shape: Option<u64>,
    start: usize,
}

impl Lists {
    pub(crate) fn new() -> Self {
        Self { columns: Vec::with_capacity(MAX_COLUMNS), element: Sample { shape: None, start: 0 } }
    }

    /// Adds the list that starts here, if it is one of constants.
    pub(crate) fn collapse(
        &mut self,
        reader: &mut Reader<'_, '_>,
        enclosure: Enclosure,
        constants: Constants,
    ) -> bool {
        let mut probe = reader.probe();
        let Some(depth) = self.read(&mut probe, enclosure, constants) else { return false };
        let frame = hash::mix(hash::LIST ^ depth as u64, self.element.shape.unwrap_or(PLAIN));
        let list = self
            .columns
            .iter()
            .fold(frame, |list, column| hash::mix(list, column.shape.unwrap_or(PLAIN)));
        let hash = hash::mix(reader.hash, list);
        if reader.text.is_some() {
            self.spell(reader, enclosure, depth, constants);
        }
        (reader.lexer, reader.hash) = (probe.lexer, hash);
        true
    }

    /// Passes the list, and gives the number of brackets around each element.
    fn read(
        &mut self,
        probe: &mut Reader<'_, '_>,
        enclosure: Enclosure,
        constants: Constants,
    ) -> Option<usize> {
        self.columns.clear();
        self.element = Sample { shape: None, start: 0 };
        let mut depth = usize::from(enclosure == Enclosure::In && probe.keep_if(Class::Open));
        let mut element_depth = None;
        loop {
            if enclosure == Enclosure::Array {
                depth += open_arrays(probe)?;
            }
            if element_depth.is_none() {
                self.element.start = probe.lexer.token.start;
            }
            if *element_depth.get_or_insert(depth) != depth {
                return None;
            }
            self.read_element(probe, constants)?;
            let close = if enclosure == Enclosure::In { Class::Close } else { Class::CloseSquare };
            while depth > 0 && probe.keep_if(close) {
                depth -= 1;
            }
            if depth == 0 && enclosure != Enclosure::Values || !probe.keep_if(Class::Comma) {
                return element_depth.filter(|_| depth == 0);
            }
        }
    }

    fn read_element(&mut self, probe: &mut Reader<'_, '_>, constants: Constants) -> Option<()> {
        let start = probe.lexer.token.start;
        if !starts_tuple(probe) {
            return self.element.merge(Sample::read(probe, constants)?);
        }
        let is_first = self.element.shape.is_none();
        let is_row = probe.keep_word(Keyword::Row);
        probe.keep_if(Class::Open).then_some(())?;
        let mut width = 0;
        while width == 0 || probe.keep_if(Class::Comma) {
            let sample = Sample::read(probe, constants)?;
            if is_first && width < MAX_COLUMNS {
                self.columns.push(sample);
            } else {
                self.columns.get_mut(width)?.merge(sample)?;
            }
            width += 1;
        }
        probe.keep_if(Class::Close).then_some(())?;
        probe.hash = hash::mix(hash::LIST ^ u64::from(is_row), width as u64);
        probe.casts();
        self.element.merge(Sample { shape: Some(probe.hash), start })
    }

    /// Writes one element that has all the casts. Leaves the reader's place and hash undefined.
    fn spell(
        &self,
        reader: &mut Reader<'_, '_>,
        enclosure: Enclosure,
        depth: usize,
        constants: Constants,
    ) {
        let spaced = enclosure == Enclosure::Values && reader.lexer.token.spaced;
        match enclosure {
            Enclosure::In => reader.keep(),
            Enclosure::Array => _ = open_arrays(reader),
            Enclosure::Values => {}
        }
        go_to(reader, self.element, spaced);
        if self.columns.is_empty() {
            constant(reader, constants);
        } else {
            reader.keep_word(Keyword::Row);
            for &column in &self.columns {
                reader.keep();
                let mut past_own = reader.probe();
                constant(&mut past_own, constants);
                go_to(reader, column, reader.lexer.token.spaced);
                constant(reader, constants);
                reader.lexer = past_own.lexer;
            }
            reader.keep();
            reader.casts();
        }
        reader.write(|text| match enclosure {
            Enclosure::In => text.push(&[MORE, ")"].concat()),
            Enclosure::Array => text.push(&[MORE, "]"].concat().repeat(depth)),
            Enclosure::Values => text.push(MORE),
        });
    }
}

/// The shape of a constant without a cast.
const PLAIN: u64 = hash::mix(hash::START, hash::CONSTANT);

impl Sample {
    #[inline]
    fn read(probe: &mut Reader<'_, '_>, constants: Constants) -> Option<Self> {
        let (start, keyword) = (probe.lexer.token.start, probe.keyword());
        probe.hash = hash::START;
        constant(probe, constants).then_some(())?;
        let is_bare_null = keyword == Keyword::Null && probe.hash == PLAIN;
        Some(Self { shape: (!is_bare_null).then_some(probe.hash), start })
    }

    /// Fails if the two differ.
    #[inline]
    fn merge(&mut self, other: Self) -> Option<()> {
        match (self.shape, other.shape) {
            (None, Some(_)) => *self = other,
            (Some(own), Some(others)) if own != others => return None,
            _ => {}
        }
        Some(())
    }
}

fn starts_tuple(reader: &Reader<'_, '_>) -> bool {
    reader.at(Class::Open) || reader.keyword() == Keyword::Row
}

/// Adds the `[` and `ARRAY[` here, and counts them.
fn open_arrays(reader: &mut Reader<'_, '_>) -> Option<usize> {
    for opened in 0..=MAX_DIMENSIONS {
        let is_spelt_out = reader.keep_word(Keyword::Array);
        if !reader.keep_if(Class::OpenSquare) {
            return (!is_spelt_out).then_some(opened);
        }
    }
    None
}

fn go_to(reader: &mut Reader<'_, '_>, sample: Sample, spaced: bool) {
    reader.lexer = Lexer::new(reader.lexer.sql, sample.start, reader.lexer.dialect);
    reader.write(|text| text.space_next(spaced));
}
