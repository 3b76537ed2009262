//! One constant, with whatever gives it a type.

use crate::keyword::Keyword;
use crate::lexer::Class;
use crate::limits::MAX_DIMENSIONS;
use crate::reader::Reader;

/// The most `CAST(` and `(` around one constant. It bounds how often a token is read.
const MAX_WRAPPERS: u32 = 4;

/// Which spellings count as a plain constant.
#[derive(Clone, Copy)]
pub(crate) struct Constants {
    /// They are written to a table, so their casts do not count.
    pub(crate) written: bool,
    /// An `ARRAY[…]` of constants is one.
    pub(crate) arrays: bool,
}

/// Adds a constant that has `CAST(…)` or `(…)::` around it as a bare one, if one is here.
pub(crate) fn unwrap_constant(reader: &mut Reader<'_, '_>, constants: Constants) -> bool {
    let mut probe = reader.probe();
    if !cast_constant(&mut probe, constants) {
        return false;
    }
    reader.add_constant(reader.lexer.token.spaced);
    reader.lexer = probe.lexer;
    true
}

/// Adds a constant with its casts, or without them if it is written. If there is none here,
/// it leaves the reader anywhere.
#[inline]
pub(crate) fn constant(reader: &mut Reader<'_, '_>, constants: Constants) -> bool {
    if bare_constant(reader, constants) {
        if constants.written {
            reader.drop_casts()
        } else {
            reader.casts()
        }
        true
    } else if reader.at(Class::Open) || reader.keyword() == Keyword::Cast {
        if constants.written {
            unwrap_constant(reader, constants)
        } else {
            cast_constant(reader, constants)
        }
    } else {
        typed_literal(reader)
    }
}

#[inline]
fn bare_constant(reader: &mut Reader<'_, '_>, constants: Constants) -> bool {
    match (reader.lexer.token.class, reader.keyword()) {
        (Class::String | Class::Number | Class::Parameter, _)
        | (_, Keyword::Null | Keyword::True | Keyword::False | Keyword::Default) => {
            reader.hide();
            true
        }
        (Class::Sign, _) => reader.hide_signed_number(),
        (_, Keyword::Array) if constants.arrays => hide_array(reader),
        _ => false,
    }
}

/// Adds the `ARRAY[…]` here as one constant, if it holds only constants, arrays and tuples.
#[inline(never)]
fn hide_array(reader: &mut Reader<'_, '_>) -> bool {
    let mut probe = reader.probe();
    probe.keep();
    let mut depth = usize::from(probe.keep_if(Class::OpenSquare));
    // The limit bounds how often a token is read when the array holds something else.
    while (1..=MAX_DIMENSIONS + 1).contains(&depth) {
        let is_named = probe.keep_word(Keyword::Array) || probe.keep_word(Keyword::Row);
        if probe.keep_if(Class::OpenSquare) || probe.keep_if(Class::Open) {
            depth += 1;
            continue;
        }
        let element = Constants { written: true, arrays: false };
        if is_named || !probe.at(Class::CloseSquare) && !constant(&mut probe, element) {
            return false;
        }
        while probe.keep_if(Class::CloseSquare) || depth > 1 && probe.keep_if(Class::Close) {
            depth -= 1;
            if depth == 0 {
                reader.add_constant(reader.lexer.token.spaced);
                reader.lexer = probe.lexer;
                return true;
            }
            probe.casts();
        }
        if !probe.keep_if(Class::Comma) {
            return false;
        }
    }
    false
}

fn cast_constant(reader: &mut Reader<'_, '_>, constants: Constants) -> bool {
    // One bit for each wrapper, innermost last: whether it has the word CAST.
    let (mut spelt_out, mut wrappers) = (0_u32, 0);
    while !bare_constant(reader, constants) {
        spelt_out = spelt_out << 1 | u32::from(reader.keep_word(Keyword::Cast));
        wrappers += 1;
        if wrappers > MAX_WRAPPERS || !reader.keep_if(Class::Open) {
            return false;
        }
    }
    reader.casts();
    (0..wrappers).all(|wrapper| {
        let closed = if spelt_out >> wrapper & 1 == 1 {
            reader.keep_word(Keyword::As) && reader.type_name() && reader.keep_if(Class::Close)
        } else {
            reader.keep_if(Class::Close) && reader.at(Class::Cast)
        };
        reader.casts();
        closed
    })
}

/// The likes of `DATE '2026-01-01'` and `INTERVAL '1' DAY`.
fn typed_literal(reader: &mut Reader<'_, '_>) -> bool {
    let found =
        reader.type_name() && (reader.keep_if(Class::String) || reader.keep_if(Class::Parameter));
    if found {
        reader.interval_fields();
        reader.casts();
    }
    found
}
