use std::borrow::Cow;

use pgtally_sql::Fingerprint;

use crate::aggregate::{Aggregate, Dimension, Label, NO_VALUE, Requests};
use crate::scope::Scope;
use crate::search::Search;

/// Picks the entries that match every field that is set.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Filter {
    pub upstream: Option<String>,
    pub database: Option<String>,
    pub user: Option<String>,
    pub fingerprint: Option<Fingerprint>,
    pub search: Option<Search>,
    /// Values that a call must all have. They narrow an entry's figures to those calls.
    pub callers: Vec<(Dimension, String)>,
}

impl Filter {
    pub fn matches(&self, scope: &Scope, fingerprint: Fingerprint, text: &str) -> bool {
        self.fingerprint.is_none_or(|wanted| wanted == fingerprint)
            && self.matches_scope(scope)
            && self.search.as_ref().is_none_or(|search| search.matches(scope, fingerprint, text))
    }

    pub fn matches_caller(&self, label: &Label) -> bool {
        self.callers.iter().all(|(dimension, value)| label.value(dimension) == value)
    }

    /// The calls of an entry that it picks.
    pub fn part_of<'a>(&self, sums: &'a Aggregate) -> Cow<'a, Aggregate> {
        match self.narrows() {
            true => sums.narrowed(|label| self.matches_caller(label)),
            false => Cow::Borrowed(sums),
        }
    }

    /// Whether it leaves out some calls of an entry.
    pub fn narrows(&self) -> bool {
        !self.callers.is_empty()
    }

    /// Whether it leaves out whole entries.
    pub fn picks_entries(&self) -> bool {
        let names = [&self.upstream, &self.database, &self.user];
        self.picks_statements() || names.iter().any(|name| name.is_some())
    }

    /// Whether it tells the statements of one database and user apart.
    pub fn picks_statements(&self) -> bool {
        self.fingerprint.is_some() || self.search.is_some()
    }

    /// One of `callers` from `KEY:VALUE`. The error says what was expected.
    pub fn parse_tag(tag: &str) -> Result<(Dimension, String), &'static str> {
        let pair =
            tag.split_once([':', '=']).filter(|(key, value)| !key.is_empty() && !value.is_empty());
        let (key, value) = pair.ok_or("KEY:VALUE, such as route:/cart")?;
        Ok((Dimension::Tag(key.into()), value.into()))
    }

    pub fn add_application(&mut self, name: &str) {
        let name = if name.is_empty() { NO_VALUE } else { name };
        self.callers.push((Dimension::Application, name.into()));
    }

    /// Those for which it allows one value, as [`Requests`] names them.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let names =
            [&self.upstream, &self.database, &self.user].into_iter().zip(Requests::SCOPE_KEYS);
        let names = names.filter(|(wanted, _)| wanted.is_some()).map(|(_, key)| key);
        names.chain(self.callers.iter().map(|(dimension, _)| dimension.key()))
    }

    pub(crate) fn matches_scope(&self, scope: &Scope) -> bool {
        let allows = |wanted: &Option<String>, name| wanted.as_deref().is_none_or(|w| w == name);
        allows(&self.upstream, &*scope.upstream)
            && allows(&self.database, &*scope.database)
            && allows(&self.user, &*scope.user)
    }
}
