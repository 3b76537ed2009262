//! The query strings of the API.

use std::time::Duration;

use axum::extract::Query;
use axum::http::{StatusCode, Uri};
use pgtally_stats::{Filter, MAX_HISTORY, Registry, Snapshot, Statement};

use super::refusal::Refusal;
use crate::sort::{self, FIGURES, Figure};

#[derive(Default)]
pub(super) struct Parameters {
    pub filter: Filter,
    since: Option<Duration>,
    sort: Option<Figure>,
    ascending: bool,
    limit: Option<usize>,
}

pub(super) const FILTERS: &[&str] = &["upstream", "database", "user", "fingerprint", "search"];
pub(super) const WINDOW: &[&str] = &["since"];
pub(super) const ORDER: &[&str] = &["sort", "order", "limit"];

impl Parameters {
    /// Refuses a name outside `accepted`, since an ignored filter would pass for a true answer.
    pub fn parse(uri: &Uri, accepted: &[&[&str]]) -> Result<Parameters, Refusal> {
        let bad = |cause: String| Refusal(StatusCode::BAD_REQUEST, cause);
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri)
            .map_err(|error| bad(error.body_text()))?;
        let accepted = accepted.concat();
        let mut parameters = Parameters::default();
        for (name, value) in pairs {
            if !accepted.contains(&name.as_str()) {
                let known =
                    if accepted.is_empty() { "none".to_owned() } else { accepted.join(", ") };
                return Err(bad(format!("unknown parameter {name:?}; this route takes {known}")));
            }
            parameters
                .set(&name, value)
                .map_err(|cause| bad(format!("{name}: expected {cause}")))?;
        }
        Ok(parameters)
    }

    /// All entries, within the window if there is one.
    pub fn window(&self, registry: &Registry, now: u64) -> Snapshot {
        self.since.map_or_else(|| registry.snapshot(now), |window| registry.since(window, now))
    }

    /// The entries that match the filters, within the window if there is one.
    pub fn select(&self, registry: &Registry, now: u64) -> Snapshot {
        let Some(window) = self.since else { return registry.select(&self.filter, now) };
        let mut snapshot = registry.since(window, now);
        snapshot.retain(&self.filter);
        snapshot
    }

    pub fn arrange(&self, statements: &mut Vec<Statement>) {
        let figure = self.sort.unwrap_or(|s| s.total_ms);
        let sign = if self.ascending { 1.0 } else { -1.0 };
        statements.sort_by(|a, b| (sign * figure(a)).total_cmp(&(sign * figure(b))));
        statements.truncate(self.limit.unwrap_or(usize::MAX));
    }

    /// The error says what was expected.
    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        match name {
            "upstream" => self.filter.upstream = Some(value),
            "database" => self.filter.database = Some(value),
            "user" => self.filter.user = Some(value),
            "search" => self.filter.search = Some(value),
            "fingerprint" => {
                self.filter.fingerprint = Some(value.parse().or(Err("16 hex digits"))?)
            }
            "since" => {
                let window = humantime::parse_duration(&value).ok();
                let window = window.filter(|window| !window.is_zero() && *window <= MAX_HISTORY);
                self.since = Some(window.ok_or("a duration such as 15m, of at most 1h")?);
            }
            "sort" => {
                let choices = || format!("one of {}", FIGURES.map(|(name, _)| name).join(", "));
                self.sort = Some(sort::figure(&value).ok_or_else(choices)?);
            }
            "order" if value == "asc" || value == "desc" => self.ascending = value == "asc",
            "order" => return Err("asc or desc".to_owned()),
            "limit" => self.limit = Some(value.parse().or(Err("a whole number"))?),
            _ => return Err("another parameter".to_owned()),
        }
        Ok(())
    }
}
