use pgtally_sql::Fingerprint;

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
}

impl Filter {
    pub fn matches(&self, scope: &Scope, fingerprint: Fingerprint, text: &str) -> bool {
        let allows = |wanted: &Option<String>, name| wanted.as_deref().is_none_or(|w| w == name);
        self.fingerprint.is_none_or(|wanted| wanted == fingerprint)
            && allows(&self.upstream, &*scope.upstream)
            && allows(&self.database, &*scope.database)
            && allows(&self.user, &*scope.user)
            && self.search.as_ref().is_none_or(|search| search.matches(scope, fingerprint, text))
    }
}
