//! The span of history that a command is about, as people type it.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{DateTime, Days, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Utc};
use pgtally_history::parse_time;

/// The options that choose a span.
#[derive(clap::Args)]
pub struct WindowOptions {
    /// Only the recent past, such as 15m or 12h; never before the last reset
    #[arg(long, value_name = "DURATION", value_parser = length, conflicts_with_all = ["from", "to"])]
    since: Option<Duration>,
    /// Only from this time on: 02:55 or "2026-12-24 02:55" in local time, or RFC 3339
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Only up to this time [default: now]
    #[arg(long, value_name = "TIME")]
    to: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    Since(Duration),
    /// In nanoseconds since the Unix epoch. An end that is not given is open.
    Between(Option<u64>, Option<u64>),
}

#[derive(Clone, Copy)]
enum Time {
    Exact(u64),
    Local(NaiveDateTime),
    /// The latest such time, or for an end the first after the start.
    OfDay(NaiveTime),
}

impl WindowOptions {
    pub fn window(&self) -> Result<Option<Window>> {
        match (self.since, self.from.or(self.to)) {
            (Some(length), _) => Ok(Some(Window::Since(length))),
            (_, Some(_)) => between(self.from, self.to, &Local::now()).map(Some),
            _ => Ok(None),
        }
    }
}

impl Window {
    /// As parameters of the API.
    pub fn query(self) -> String {
        let time = |(name, nanos): (&str, Option<u64>)| {
            let time = DateTime::from_timestamp_nanos(nanos?.cast_signed());
            Some(format!("{name}={}", time.to_rfc3339_opts(chrono::SecondsFormat::Nanos, true)))
        };
        match self {
            Window::Since(length) => format!("since={}ms", length.as_millis()),
            Window::Between(from, to) => {
                Vec::from_iter([("from", from), ("to", to)].into_iter().filter_map(time)).join("&")
            }
        }
    }

    /// The option to name in an error.
    pub fn option(self) -> &'static str {
        if matches!(self, Window::Since(_)) { "--since" } else { "a span of time" }
    }
}

/// `FROM..TO`, of which one may be left out.
impl FromStr for Window {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Window> {
        let ends = text.split_once("..").filter(|_| text.trim() != "..");
        let (from, to) = ends.context("expected FROM..TO, such as 14:00..14:30")?;
        let end = |text: &str| (!text.trim().is_empty()).then(|| text.parse()).transpose();
        between(end(from)?, end(to)?, &Local::now())
    }
}

impl FromStr for Time {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Time> {
        let text = text.trim();
        let of_day = |text: &str| {
            ["%H:%M:%S%.f", "%H:%M"]
                .iter()
                .find_map(|form| NaiveTime::parse_from_str(text, form).ok())
        };
        let dated = |text: &str| {
            let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
            Some(NaiveDate::parse_from_str(date, "%Y-%m-%d").ok()?.and_time(of_day(time.trim())?))
        };
        // Reports write their times with "UTC".
        let in_utc = || dated(text.strip_suffix('Z').or(text.strip_suffix(" UTC"))?);
        let exact = parse_time(text).or_else(|| Some(nanos(&in_utc()?.and_utc())));
        let exact = exact.or_else(|| (text == "now").then(|| nanos(&Utc::now())));
        let time = exact
            .map(Time::Exact)
            .or(dated(text).map(Time::Local))
            .or(of_day(text).map(Time::OfDay));
        time.context("expected a time such as 02:55, \"2026-12-24 02:55\" or 2026-12-24T02:55:00Z")
    }
}

fn between<Zone: TimeZone>(
    from: Option<Time>,
    to: Option<Time>,
    now: &DateTime<Zone>,
) -> Result<Window> {
    let zone = now.timezone();
    let resolve = |time: Time, after: Option<u64>| {
        let local = match time {
            Time::Exact(nanos) => return Ok(nanos),
            Time::Local(local) => local,
            Time::OfDay(time) => {
                let start =
                    after.map(|after| zone.timestamp_nanos(after.cast_signed()).naive_local());
                match (start, start.unwrap_or(now.naive_local()).date().and_time(time)) {
                    (Some(start), same_day) if same_day < start => same_day + Days::new(1),
                    (None, today) if today > now.naive_local() => today - Days::new(1),
                    (_, same_day) => same_day,
                }
            }
        };
        let time = zone.from_local_datetime(&local).earliest();
        time.map(|time| nanos(&time)).ok_or_else(|| anyhow!("the local clocks skipped {local}"))
    };
    let from = from.map(|time| resolve(time, None)).transpose()?;
    let to = to.map(|time| resolve(time, from)).transpose()?;
    ensure!(from.zip(to).is_none_or(|(from, to)| from < to), "the span must end after it begins");
    Ok(Window::Between(from, to))
}

fn nanos(time: &DateTime<impl TimeZone>) -> u64 {
    let beyond = if time.timestamp() < 0 { 0 } else { i64::MAX };
    time.timestamp_nanos_opt().unwrap_or(beyond).max(0).cast_unsigned()
}

fn length(text: &str) -> Result<Duration> {
    let length = humantime::parse_duration(text)?;
    ensure!(length >= Duration::from_secs(1), "the least is 1s");
    Ok(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_local_and_a_time_of_day_is_the_latest_one() {
        let now = DateTime::parse_from_rfc3339("2026-12-24T09:00:00+01:00").unwrap();
        let cases = [
            ("02:55", "3:10:30", "2026-12-24T01:55:00Z", "2026-12-24T02:10:30Z"),
            ("23:50", "00:10", "2026-12-23T22:50:00Z", "2026-12-23T23:10:00Z"),
            ("08:55", "09:05", "2026-12-24T07:55:00Z", "2026-12-24T08:05:00Z"),
            ("2026-12-01 02:55", "03:00", "2026-12-01T01:55:00Z", "2026-12-01T02:00:00Z"),
            (
                "2026-12-01",
                "2026-12-01 02:55:00 UTC",
                "2026-11-30T23:00:00Z",
                "2026-12-01T02:55:00Z",
            ),
            (
                "2026-12-01T02:55Z",
                "2026-12-01T02:55:00-05:00",
                "2026-12-01T02:55:00Z",
                "2026-12-01T07:55:00Z",
            ),
        ];
        for (from, to, start, end) in cases {
            let window = between(from.parse().ok(), to.parse().ok(), &now).unwrap();
            assert_eq!(window, Window::Between(parse_time(start), parse_time(end)), "{from} {to}");
        }
        for bad in ["..", "14:00", "25:00..", "2026-12-02..2026-12-01"] {
            assert!(bad.parse::<Window>().is_err(), "{bad}");
        }
    }
}
