//! One constant, with whatever gives it a type.

use crate::keyword::Keyword;
use crate::lexer::Class;
use crate::reader::Reader;

/// The most `CAST(` and `(` around one constant. It bounds how often a token is read.
const MAX_WRAPPERS: u32 = 4;

/// Adds a constant that has `CAST(…)` or `(…)::` around it as a bare one, if one is here.
pub(crate) fn unwrap_constant(reader: &mut Reader<'_, '_>) -> bool {
    let mut probe = reader.probe();
    if !cast_constant(&mut probe) {
        return false;
    }
    reader.add_constant(reader.lexer.token.spaced);
    reader.lexer = probe.lexer;
    true
}

/// Adds a constant with its casts, or without them if it is `written`. If there is none here,
/// it leaves the reader anywhere.
#[inline]
pub(crate) fn constant(reader: &mut Reader<'_, '_>, written: bool) -> bool {
    if bare_constant(reader) {
        if written {
            reader.drop_casts()
        } else {
            reader.casts()
        }
        true
    } else if reader.at(Class::Open) || reader.keyword() == Keyword::Cast {
        if written { unwrap_constant(reader) } else { cast_constant(reader) }
    } else {
        typed_literal(reader)
    }
}

#[inline]
fn bare_constant(reader: &mut Reader<'_, '_>) -> bool {
    match (reader.lexer.token.class, reader.keyword()) {
        (Class::String | Class::Number | Class::Parameter, _)
        | (_, Keyword::Null | Keyword::True | Keyword::False | Keyword::Default) => {
            reader.hide();
            true
        }
        (Class::Sign, _) => reader.hide_signed_number(),
        _ => false,
    }
}

fn cast_constant(reader: &mut Reader<'_, '_>) -> bool {
    // One bit for each wrapper, innermost last: whether it has the word CAST.
    let (mut spelt_out, mut wrappers) = (0_u32, 0);
    while !bare_constant(reader) {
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
