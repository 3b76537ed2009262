//! One table of the file, which knows the lines of its keys and which keys it may have.

use std::fmt::Display;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{ConfigError, InvalidValue};
use super::{settings, value};

#[derive(Clone, Copy)]
pub(super) struct Section<'a> {
    source: &'a str,
    /// Empty at the top level.
    name: &'static str,
    table: &'a DeTable<'a>,
    offset: Option<usize>,
}

impl<'a> Section<'a> {
    pub fn top(source: &'a str, table: &'a DeTable<'a>) -> Result<Self, ConfigError> {
        Section { source, name: "", table, offset: None }.without_unknown_keys()
    }

    pub fn child(&self, name: &'static str) -> Result<Option<Self>, ConfigError> {
        self.table.get(name).map(|value| self.descend(name, value)).transpose()
    }

    /// The tables of `[[name]]`, or the one of `[name]`.
    pub fn children(&self, name: &'static str) -> Result<Vec<Self>, ConfigError> {
        match self.table.get(name).and_then(|value| value.get_ref().as_array()) {
            Some(tables) => tables.iter().map(|table| self.descend(name, table)).collect(),
            None => Ok(self.child(name)?.into_iter().collect()),
        }
    }

    pub fn get<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&'a DeValue<'a>) -> Result<T, InvalidValue>,
    ) -> Result<Option<T>, ConfigError> {
        let parsed = self.table.get(key).map(|value| parse(value.get_ref()));
        parsed.transpose().map_err(|cause| self.error(key, cause))
    }

    /// Replaces the default in `setting` if the key is there.
    pub fn read<T>(
        &self,
        key: &str,
        setting: &mut T,
        parse: impl FnOnce(&'a DeValue<'a>) -> Result<T, InvalidValue>,
    ) -> Result<(), ConfigError> {
        if let Some(value) = self.get(key, parse)? {
            *setting = value;
        }
        Ok(())
    }

    /// An error on the line of `key`, or of the table's header if the key is absent.
    pub fn error(&self, key: &str, cause: impl Display) -> ConfigError {
        let offset = self.table.get_key_value(key).map(|(key, _)| key.span().start).or(self.offset);
        ConfigError {
            line: offset.map(|offset| line_at(self.source, offset)),
            key: Some(settings::full_key(self.name, key)),
            ..ConfigError::new(cause)
        }
    }

    fn descend(
        &self,
        name: &'static str,
        value: &'a Spanned<DeValue<'a>>,
    ) -> Result<Self, ConfigError> {
        let Some(table) = value.get_ref().as_table() else {
            let wanted = format!("a table under {}", header(name));
            return Err(self.error(name, value::expected(&wanted, value.get_ref())));
        };
        Section { source: self.source, name, table, offset: Some(value.span().start) }
            .without_unknown_keys()
    }

    fn without_unknown_keys(self) -> Result<Self, ConfigError> {
        let known = settings::known_keys();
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
    if section == "proxy" { "[[proxy]]".to_owned() } else { format!("[{section}]") }
}
