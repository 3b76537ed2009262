//! The query strings of the API.

use axum::extract::Query;
use axum::http::{StatusCode, Uri};
use pgtally_history::{Split, parse_time};
use pgtally_stats::internal::{Filter, Order};

use super::refusal::Refusal;
use crate::control::Question;
use crate::sort::{self, FIGURES};

#[derive(Default)]
pub(super) struct Parameters {
    pub question: Question,
    pub order: Order,
    pub split: Option<Split>,
    /// The start and the end of a comparison's baseline.
    pub before: [Option<u64>; 2],
}

pub(super) const FILTERS: &[&str] =
    &["upstream", "database", "user", "fingerprint", "search", "tag", "application"];
pub(super) const WINDOW: &[&str] = &["since", "from", "to"];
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
        match parameters.question {
            Question { since: Some(_), from, to, .. } if from.or(to).is_some() => {
                Err(bad("give either since, or from and to".to_owned()))
            }
            Question { from: Some(from), to: Some(to), .. } if from >= to => {
                Err(bad("from: expected a time before to".to_owned()))
            }
            _ => Ok(parameters),
        }
    }

    /// The error says what was expected.
    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        let Parameters { question: Question { filter, since, from, to }, order, split, before } =
            self;
        // An offset's plus sign arrives as a space unless it was encoded.
        let time = || {
            let with_plus = value.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
            let time = parse_time(&value).or_else(|| parse_time(&with_plus?));
            time.ok_or("a time in RFC 3339, such as 2026-12-24T02:55:00Z")
        };
        match name {
            "upstream" => filter.upstream = Some(value),
            "database" => filter.database = Some(value),
            "user" => filter.user = Some(value),
            "search" => filter.search = Some(value.into()),
            "fingerprint" => filter.fingerprint = Some(value.parse().or(Err("16 hex digits"))?),
            "tag" => filter.callers.push(Filter::parse_tag(&value)?),
            "application" => filter.add_application(&value),
            "since" => {
                let length =
                    humantime::parse_duration(&value).ok().filter(|length| !length.is_zero());
                *since = Some(length.ok_or("a duration such as 15m or 12h")?);
            }
            "from" => *from = Some(time()?),
            "to" => *to = Some(time()?),
            "before_from" => before[0] = Some(time()?),
            "before_to" => before[1] = Some(time()?),
            "by" => *split = value.parse().ok(),
            "sort" => {
                let choices = || format!("one of {}", FIGURES.map(|(name, _)| name).join(", "));
                order.figure = sort::figure(&value).ok_or_else(choices)?;
                order.is_by_plain_sums = sort::PLAIN_SUMS.contains(&&*value);
            }
            "order" if value == "asc" || value == "desc" => order.ascending = value == "asc",
            "order" => return Err("asc or desc".to_owned()),
            "limit" => order.limit = value.parse().or(Err("a whole number"))?,
            _ => return Err("another parameter".to_owned()),
        }
        Ok(())
    }
}
