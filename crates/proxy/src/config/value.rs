//! From one TOML value to a setting within its range.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use humantime::format_duration;
use toml::de::DeValue;

use super::error::{InvalidValue, invalid};

pub(super) fn boolean(value: &DeValue<'_>) -> Result<bool, InvalidValue> {
    value.as_bool().ok_or_else(|| expected("true or false without quotes", value))
}

pub(super) fn text<'a>(value: &'a DeValue<'_>) -> Result<&'a str, InvalidValue> {
    value.as_str().ok_or_else(|| expected("a string in quotes", value))
}

pub(super) fn word<T: FromStr<Err = InvalidValue>>(value: &DeValue<'_>) -> Result<T, InvalidValue> {
    text(value)?.parse()
}

/// An address, where a bare port needs no quotes.
pub(super) fn address<'a>(value: &'a DeValue<'_>) -> Result<&'a str, InvalidValue> {
    value.as_integer().map_or_else(|| text(value), |port| Ok(port.as_str()))
}

pub(super) fn path(value: &DeValue<'_>, base: &Path) -> Result<Option<PathBuf>, InvalidValue> {
    match text(value)? {
        "" => invalid("the path is empty; leave the key out instead"),
        path => Ok(Some(base.join(path))),
    }
}

pub(super) fn count(
    value: &DeValue<'_>,
    range: RangeInclusive<usize>,
) -> Result<usize, InvalidValue> {
    let integer =
        value.as_integer().ok_or_else(|| expected("a whole number without quotes", value))?;
    match usize::from_str_radix(integer.as_str(), integer.radix()) {
        Ok(count) if range.contains(&count) => Ok(count),
        _ => out_of_range(integer, range.start(), range.end()),
    }
}

pub(super) fn share(value: &DeValue<'_>) -> Result<f64, InvalidValue> {
    let digits = match value {
        DeValue::Float(float) => float.as_str(),
        DeValue::Integer(integer) => integer.as_str(),
        _ => return Err(expected("a number from 0 to 1 without quotes", value)),
    };
    match digits.parse() {
        Ok(share) if (0.0..=1.0).contains(&share) => Ok(share),
        _ => out_of_range(digits, 0, 1),
    }
}

pub(super) fn duration(
    value: &DeValue<'_>,
    range: RangeInclusive<Duration>,
) -> Result<Duration, InvalidValue> {
    const EXAMPLE: &str = "a duration with its unit, such as \"250ms\", \"30s\" or \"5m\"";
    let typed = match value {
        DeValue::Integer(zero) if zero.as_str() == "0" => "0",
        DeValue::String(text) => text.trim(),
        _ => return Err(expected(EXAMPLE, value)),
    };
    // Lower case also keeps "5M" from meaning five months.
    match humantime::parse_duration(&typed.to_lowercase()) {
        Ok(duration) if range.contains(&duration) => Ok(duration),
        Ok(_) => {
            out_of_range(typed, format_duration(*range.start()), format_duration(*range.end()))
        }
        Err(_) => invalid(format!("{typed:?} is not {EXAMPLE}")),
    }
}

pub(super) fn size(
    value: &DeValue<'_>,
    range: RangeInclusive<usize>,
) -> Result<usize, InvalidValue> {
    const EXAMPLE: &str = "a size such as \"64KiB\" or \"4MB\", or a number of bytes";
    let typed = match value {
        DeValue::Integer(_) => return count(value, range),
        DeValue::String(text) => text.trim(),
        _ => return Err(expected(EXAMPLE, value)),
    };
    match typed.parse().map(|size: ByteSize| usize::try_from(size.0)) {
        Ok(Ok(size)) if range.contains(&size) => Ok(size),
        Ok(_) => {
            out_of_range(typed, ByteSize(*range.start() as u64), ByteSize(*range.end() as u64))
        }
        Err(_) => invalid(format!("{typed:?} is not {EXAMPLE}")),
    }
}

pub(super) fn list<T>(
    value: &DeValue<'_>,
    max_items: usize,
    item: impl Fn(&str) -> Result<T, InvalidValue>,
) -> Result<Vec<T>, InvalidValue> {
    let items = value.as_array().ok_or_else(|| expected("a list such as [\"a\", \"b\"]", value))?;
    if items.len() > max_items {
        return invalid(format!("the list has {} items; the limit is {max_items}", items.len()));
    }
    items.iter().map(|value| item(text(value.get_ref())?)).collect()
}

/// A name that becomes a label or is matched against one.
pub(super) fn name(text: &str) -> Result<String, InvalidValue> {
    const MAX_BYTES: usize = 63;
    if !(1..=MAX_BYTES).contains(&text.len()) || text.contains(char::is_control) {
        return invalid(format!("a name has 1 to {MAX_BYTES} bytes and no control characters"));
    }
    Ok(text.to_owned())
}

pub(super) fn expected(what: &str, found: &DeValue<'_>) -> InvalidValue {
    let kind = found.type_str();
    let article = if kind.starts_with(['a', 'i']) { "an" } else { "a" };
    InvalidValue(format!("expected {what}, not {article} {kind}"))
}

fn out_of_range<T>(
    value: impl Display,
    least: impl Display,
    most: impl Display,
) -> Result<T, InvalidValue> {
    invalid(format!("{value} is out of range ({least} to {most})"))
}
