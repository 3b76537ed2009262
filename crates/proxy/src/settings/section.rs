//! One table of the file, which knows the lines of its keys and which keys it may have.

use std::fmt::Display;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::ConfigError;
use super::keys::known_keys;
use super::table::{Table, full_key};
use super::value::Value;

#[derive(Clone, Copy)]
pub(super) struct Section<'a> {
    source: &'a str,
    /// Where relative paths start.
    base: &'a Path,
    /// Empty at the top level.
    name: &'static str,
    table: &'a DeTable<'a>,
    offset: Option<usize>,
}

impl<'a> Section<'a> {
    pub fn top(
        source: &'a str,
        base: &'a Path,
        table: &'a DeTable<'a>,
    ) -> Result<Self, ConfigError> {
        Section { source, base, name: "", table, offset: None }.without_unknown_keys()
    }

    fn child(&self, name: &'static str) -> Result<Option<Self>, ConfigError> {
        self.table.get(name).map(|value| self.descend(name, value)).transpose()
    }

    /// The tables of `[[name]]`, or the one of `[name]`.
    pub fn children(&self, name: &'static str) -> Result<Vec<Self>, ConfigError> {
        match self.table.get(name).and_then(|value| value.get_ref().as_array()) {
            Some(tables) => tables.iter().map(|table| self.descend(name, table)).collect(),
            None => Ok(self.child(name)?.into_iter().collect()),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// `defaults`, with the keys that are here in their place.
    pub fn read<T: Table>(&self, mut defaults: T) -> Result<T, ConfigError> {
        for key in T::KEYS {
            let Some(value) = self.table.get(key.name) else { continue };
            let value = Value { toml: value.get_ref(), base: self.base };
            (key.read)(&mut defaults, value).map_err(|cause| self.error(key.name, cause))?;
        }
        Ok(defaults)
    }

    /// The table of this kind, or its defaults if there is none.
    pub fn read_child<T: Table + Default>(&self) -> Result<T, ConfigError> {
        self.child(T::NAME)?.map_or_else(|| Ok(T::default()), |child| child.read(T::default()))
    }

    /// An error on the line of `key`, or of the table's header if the key is absent.
    pub fn error(&self, key: &str, cause: impl Display) -> ConfigError {
        let offset = self.table.get_key_value(key).map(|(key, _)| key.span().start).or(self.offset);
        ConfigError {
            line: offset.map(|offset| line_at(self.source, offset)),
            key: Some(full_key(self.name, key)),
            ..ConfigError::new(cause)
        }
    }

    fn descend(
        &self,
        name: &'static str,
        value: &'a Spanned<DeValue<'a>>,
    ) -> Result<Self, ConfigError> {
        let found = Value { toml: value.get_ref(), base: self.base };
        let no_table = || found.expected(&format!("a table under {}", header(name)));
        let table = found.toml.as_table().map_or_else(no_table, Ok);
        let table = table.map_err(|cause| self.error(name, cause))?;
        Section { name, table, offset: Some(value.span().start), ..*self }.without_unknown_keys()
    }

    fn without_unknown_keys(self) -> Result<Self, ConfigError> {
        let known = known_keys();
        let unknown = (self.table.keys())
            .filter(|key| !known.contains(&(self.name, key.get_ref().as_ref())))
            .min_by_key(|key| key.span().start);
        match unknown.map(Spanned::get_ref) {
            Some(key) => Err(self.error(key, format!("unknown key; {}", self.advice(key, &known)))),
            None => Ok(self),
        }
    }

    fn advice(&self, unknown: &str, known: &[(&str, &str)]) -> String {
        let homes: Vec<_> = known.iter().filter(|(_, key)| *key == unknown).collect();
        match homes.first() {
            Some(("", _)) => return "it belongs at the top, before the first table".to_owned(),
            Some((section, _)) => return format!("it belongs under {}", header(section)),
            None => {}
        }
        let here: Vec<&str> = known
            .iter()
            .filter(|(section, _)| *section == self.name)
            .map(|(_, key)| *key)
            .collect();
        let unknown = unknown.to_ascii_lowercase();
        let nearest = (here.iter())
            .map(|key| (strsim::jaro_winkler(&unknown, key), key))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        match nearest {
            Some((similarity, key)) if similarity > 0.8 => format!("did you mean `{key}`?"),
            _ => format!("the keys here are {}", here.join(", ")),
        }
    }
}

/// The line, counted from 1, that holds the byte at `offset`.
pub(super) fn line_at(source: &str, offset: usize) -> usize {
    1 + source.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

fn header(section: &str) -> String {
    if matches!(section, "proxy" | "tap") {
        format!("[[{section}]]")
    } else {
        format!("[{section}]")
    }
}
