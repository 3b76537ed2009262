//! From one TOML value to a setting within its range, and from a setting to text.

use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use humantime::format_duration;
use pgtally_relay::address::{ListenAddress, UpstreamAddress};
use pgtally_relay::{InvalidValue, Io, UpstreamTls, invalid, spelled};
use pgtally_sql::{FINGERPRINT_VERSION, Fingerprint, FingerprintVersion};
use toml::de::DeValue;

/// Which statements are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Track {
    Top,
    None,
}

spelled!(
    Track { Top = "top", None = "none" },
    refusing "all": "\"all\" is not possible: statements nested inside functions never cross the \
                     wire, so a proxy cannot see them; use \"top\""
);

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub toml: &'a DeValue<'a>,
    /// Where a relative path starts.
    pub base: &'a Path,
}

impl<'a> Value<'a> {
    pub fn boolean(self) -> Result<bool, InvalidValue> {
        self.toml.as_bool().map_or_else(|| self.expected("true or false without quotes"), Ok)
    }

    pub fn text(self) -> Result<&'a str, InvalidValue> {
        self.toml.as_str().map_or_else(|| self.expected("a string in quotes"), Ok)
    }

    pub fn word<T: FromStr<Err = InvalidValue>>(self) -> Result<T, InvalidValue> {
        self.text()?.parse()
    }

    /// An address, where a bare port needs no quotes.
    pub fn address(self) -> Result<&'a str, InvalidValue> {
        self.toml.as_integer().map_or_else(|| self.text(), |port| Ok(port.as_str()))
    }

    pub fn ip_address(self) -> Result<IpAddr, InvalidValue> {
        let text = self.text()?.trim().trim_matches(['[', ']']);
        text.parse().or_else(|_| invalid("expected an IP address, without a port".to_owned()))
    }

    pub fn path(self) -> Result<Option<PathBuf>, InvalidValue> {
        match self.text()? {
            "" => invalid("the path is empty; leave the key out instead"),
            path => Ok(Some(self.base.join(path))),
        }
    }

    pub fn count(self, range: RangeInclusive<usize>) -> Result<usize, InvalidValue> {
        let integer = self
            .toml
            .as_integer()
            .map_or_else(|| self.expected("a whole number without quotes"), Ok)?;
        match usize::from_str_radix(integer.as_str(), integer.radix()) {
            Ok(count) if range.contains(&count) => Ok(count),
            _ => out_of_range(integer, range.start(), range.end()),
        }
    }

    pub fn fingerprint_version(self) -> Result<FingerprintVersion, InvalidValue> {
        let number = self.count(1..=FINGERPRINT_VERSION as usize)? as u32;
        Ok(number.try_into().expect("every version up to the newest exists"))
    }

    pub fn share(self) -> Result<f64, InvalidValue> {
        let digits = match self.toml {
            DeValue::Float(float) => float.as_str(),
            DeValue::Integer(integer) => integer.as_str(),
            _ => return self.expected("a number from 0 to 1 without quotes"),
        };
        match digits.parse() {
            Ok(share) if (0.0..=1.0).contains(&share) => Ok(share),
            _ => out_of_range(digits, 0, 1),
        }
    }

    pub fn duration(self, range: RangeInclusive<Duration>) -> Result<Duration, InvalidValue> {
        const EXAMPLE: &str = "a duration with its unit, such as \"250ms\", \"30s\" or \"5m\"";
        let typed = match self.toml {
            DeValue::Integer(zero) if zero.as_str() == "0" => "0",
            DeValue::String(text) => text.trim(),
            _ => return self.expected(EXAMPLE),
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

    pub fn size(self, range: RangeInclusive<usize>) -> Result<ByteSize, InvalidValue> {
        const EXAMPLE: &str = "a size such as \"64KiB\" or \"4MB\", or a number of bytes";
        let typed = match self.toml {
            DeValue::Integer(_) => return self.count(range).map(|bytes| ByteSize(bytes as u64)),
            DeValue::String(text) => text.trim(),
            _ => return self.expected(EXAMPLE),
        };
        match typed.parse().map(|size: ByteSize| usize::try_from(size.0)) {
            Ok(Ok(size)) if range.contains(&size) => Ok(ByteSize(size as u64)),
            Ok(_) => {
                out_of_range(typed, ByteSize(*range.start() as u64), ByteSize(*range.end() as u64))
            }
            Err(_) => invalid(format!("{typed:?} is not {EXAMPLE}")),
        }
    }

    pub fn list<T>(
        self,
        max_items: usize,
        read: impl Fn(&str) -> Result<T, InvalidValue>,
    ) -> Result<Vec<T>, InvalidValue> {
        let items = self
            .toml
            .as_array()
            .map_or_else(|| self.expected("a list such as [\"a\", \"b\"]"), Ok)?;
        if items.len() > max_items {
            return invalid(format!(
                "the list has {} items; the limit is {max_items}",
                items.len()
            ));
        }
        items.iter().map(|item| read(Value { toml: item.get_ref(), ..self }.text()?)).collect()
    }

    pub fn expected<T>(self, what: &str) -> Result<T, InvalidValue> {
        let kind = self.toml.type_str();
        let article = if kind.starts_with(['a', 'i']) { "an" } else { "a" };
        invalid(format!("expected {what}, not {article} {kind}"))
    }
}

/// A name that becomes a label or is matched against one.
pub(super) fn name(text: &str) -> Result<String, InvalidValue> {
    const MAX_BYTES: usize = 63;
    if !(1..=MAX_BYTES).contains(&text.len()) || text.contains(char::is_control) {
        return invalid(format!("a name has 1 to {MAX_BYTES} bytes and no control characters"));
    }
    Ok(text.to_owned())
}

pub(super) fn fingerprint(text: &str) -> Result<Fingerprint, InvalidValue> {
    let parsed = text.trim().to_ascii_lowercase().parse();
    parsed.or_else(|_| invalid(format!("{text:?} is not a fingerprint of 16 hex digits")))
}

fn out_of_range<T>(
    value: impl Display,
    least: impl Display,
    most: impl Display,
) -> Result<T, InvalidValue> {
    invalid(format!("{value} is out of range ({least} to {most})"))
}

/// A setting as `SHOW CONFIG` gives it.
pub(super) trait Show {
    fn show(&self) -> String;
}

macro_rules! show {
    ($($type:ty),+ => $show:expr) => {
        $(impl Show for $type {
            fn show(&self) -> String {
                ($show)(self).to_string()
            }
        })+
    };
}

show!(bool, u16, usize, f64, String, ByteSize, Io, Track, UpstreamTls => std::convert::identity);
show!(IpAddr, SocketAddr, ListenAddress, UpstreamAddress, Fingerprint, FingerprintVersion => std::convert::identity);
show!(PathBuf => Path::display);
show!(Duration => |duration: &Duration| format_duration(*duration));

impl<T: Show> Show for Option<T> {
    fn show(&self) -> String {
        self.as_ref().map(T::show).unwrap_or_default()
    }
}

impl<T: Show> Show for Vec<T> {
    fn show(&self) -> String {
        format!("{:?}", self.iter().map(T::show).collect::<Vec<_>>())
    }
}
