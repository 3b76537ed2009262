//! When errors and pauses are findings, and the sentence for each kind.

use super::FindingKind;
use crate::aggregate::{Aggregate, Share, Sqlstate};
use crate::evidence::Slowdown;
use crate::units::{HOUR, MILLISECOND, MINUTE, spoken, spoken_count};

/// Errors and pauses are judged over each of these, to catch both a burst and a low, steady rate.
pub(super) const WINDOWS: [u64; 2] = [5 * MINUTE, HOUR];

/// One pause of this length is a finding.
pub(super) const VERY_LONG_IDLE: u64 = 500 * MILLISECOND;
/// So are a few long pauses that add up to this, if they follow one call in `IDLE_ONE_IN`.
const HABITUAL_IDLE: u64 = 200 * MILLISECOND;
const IDLE_ONE_IN: u64 = 10;
const FEW_PAUSES: u64 = 3;

/// With a few errors, failing this often is a finding whatever came before.
const MOSTLY_FAILING: f64 = 0.5;
/// Otherwise the share must have doubled, with a few errors and this share, or with many.
const NOTABLE_ERROR_SHARE: f64 = 0.01;
const FEW_ERRORS: u64 = 3;
const MANY_ERRORS: u64 = 50;
/// Or with these, in a statement that never failed before.
const FIRST_ERRORS: u64 = 10;

/// An entry's totals in one window, and from when to when its periods with errors or pauses ran.
#[derive(Default)]
pub(crate) struct Troubled {
    sums: Aggregate,
    errors_seen: Option<[u64; 2]>,
    idle_seen: Option<[u64; 2]>,
}

/// A finding's figures, before it is put into words.
pub(super) enum Candidate {
    Idle {
        pauses: u64,
        nanos: u64,
        longest: u64,
        is_aborted: bool,
        seen: [u64; 2],
    },
    Errors {
        errors: u64,
        calls: u64,
        nanos: u64,
        commonest: Sqlstate,
        share_before: Option<f64>,
        seen: [u64; 2],
    },
    Slower(Slowdown),
}

impl Troubled {
    pub(super) fn add(&mut self, part: &Aggregate) {
        self.sums.merge_totals(part);
        let (first, last) = (part.counters.first_seen, part.counters.last_seen);
        let widened = |seen: Option<[u64; 2]>| {
            Some(seen.map_or([first, last], |[a, b]| [a.min(first), b.max(last)]))
        };
        if part.errors.total() > 0 {
            self.errors_seen = widened(self.errors_seen);
        }
        if part.counters.long_idles > 0 {
            self.idle_seen = widened(self.idle_seen);
        }
    }
}

impl Candidate {
    pub fn idle(recent: &Troubled) -> Option<Self> {
        let (counters, [first, last]) = (&recent.sums.counters, recent.idle_seen?);
        let (pauses, nanos) = (counters.long_idles, counters.long_idle_nanos);
        let is_habit = nanos >= HABITUAL_IDLE
            && pauses >= counters.calls.div_ceil(IDLE_ONE_IN).max(FEW_PAUSES);
        let longest = counters.max_idle_nanos;
        // A pause is counted when it ends.
        let seen = [first.min(last.saturating_sub(longest)), last];
        (is_habit || longest >= VERY_LONG_IDLE).then_some(Self::Idle {
            pauses,
            nanos,
            longest,
            is_aborted: counters.aborted_idles == pauses,
            seen,
        })
    }

    pub fn errors(recent: &Troubled, total: &Aggregate) -> Option<Self> {
        let (recent, [first, last]) = (&recent.sums, recent.errors_seen?);
        let errors = recent.errors.total();
        let calls = recent.counters.calls.max(errors);
        let share = errors as f64 / calls as f64;
        let calls_before = total.counters.calls.saturating_sub(calls);
        let errors_before = total.errors.total().saturating_sub(errors);
        let share_before = (calls_before > 0).then(|| errors_before as f64 / calls_before as f64);

        let has_risen = share >= 2.0 * share_before.unwrap_or(0.0);
        let enough = if errors_before == 0 { FIRST_ERRORS } else { MANY_ERRORS };
        let is_notable = errors >= enough || errors >= FEW_ERRORS && share >= NOTABLE_ERROR_SHARE;
        (errors >= FEW_ERRORS && share >= MOSTLY_FAILING || has_risen && is_notable).then_some(
            Self::Errors {
                errors,
                calls,
                nanos: recent.counters.mean_nanos().saturating_mul(errors),
                commonest: recent.errors.commonest()?,
                share_before: share_before.filter(|_| has_risen),
                seen: [first, total.samples.last_failure().unwrap_or(last).max(first)],
            },
        )
    }

    pub fn kind(&self) -> FindingKind {
        match self {
            Self::Idle { .. } => FindingKind::IdleInTransaction,
            Self::Errors { .. } => FindingKind::Errors,
            Self::Slower(_) => FindingKind::Slower,
        }
    }

    /// How much of it is a caller's.
    pub fn part_of(&self, share: &Share) -> u64 {
        match (self, &share.detail) {
            (Self::Idle { .. }, Some(detail)) => detail.idle_nanos,
            (Self::Errors { .. }, Some(detail)) => detail.errors.total(),
            _ => share.nanos,
        }
    }

    /// When it first and last happened.
    pub fn seen(&self) -> [u64; 2] {
        match *self {
            Self::Idle { seen, .. } | Self::Errors { seen, .. } => seen,
            Self::Slower(slowdown) => slowdown.seen,
        }
    }

    pub fn count(&self) -> u64 {
        match *self {
            Self::Idle { pauses, .. } => pauses,
            Self::Errors { errors, .. } => errors,
            Self::Slower(slowdown) => slowdown.calls,
        }
    }

    pub fn cost(&self) -> u64 {
        match *self {
            Self::Idle { nanos, .. } | Self::Errors { nanos, .. } => nanos,
            Self::Slower(Slowdown { calls, before, after, .. }) => {
                (after - before).saturating_mul(calls)
            }
        }
    }

    pub fn summary(&self, query: &str) -> String {
        match *self {
            Self::Idle { pauses, nanos, longest, is_aborted, .. } => format!(
                "{} after this statement{}. {}",
                match pauses {
                    1 => format!("A transaction sat idle for {}", spoken(nanos)),
                    _ => format!(
                        "Transactions sat idle {pauses} times for {} in all (the longest {})",
                        spoken(nanos),
                        spoken(longest),
                    ),
                },
                holding(query, is_aborted),
                match is_aborted {
                    true => "Roll back as soon as it fails.",
                    false =>
                        "Commit first, or move the work that follows it out of the transaction.",
                },
            ),
            Self::Errors { errors, calls, commonest, share_before, .. } => format!(
                "{errors} of {} failed ({}{}), most often with SQLSTATE {}. {}",
                spoken_count(calls, "recent call"),
                percent(errors as f64 / calls as f64),
                share_before.map_or(String::new(), |share| format!(", up from {}", percent(share))),
                commonest.as_str(),
                remedy(commonest.as_str()),
            ),
            Self::Slower(Slowdown { calls, before, after, .. }) => format!(
                "Its last {calls} calls typically took {}, up from {} ({:.1} times as long). Look \
                 for a changed plan, a missing index or lock waits.",
                spoken(after),
                spoken(before),
                after as f64 / before.max(1) as f64,
            ),
        }
    }
}

/// What an idle transaction keeps from others, to follow "after this statement".
pub(super) fn holding(query: &str, is_aborted: bool) -> &'static str {
    let verb = query.split(' ').next().unwrap_or_default().to_ascii_uppercase();
    match &*verb {
        _ if is_aborted => " had failed, keeping a connection",
        "BEGIN" | "START" => ", keeping a connection",
        _ => ", holding locks and a connection",
    }
}

fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 1.0 => format!("{percent:.2}%"),
        percent => format!("{percent:.0}%"),
    }
}

/// The codes are from appendix A of PostgreSQL's manual. The first prefix that matches counts.
fn remedy(sqlstate: &str) -> &'static str {
    const REMEDIES: [(&str, &str); 16] = [
        ("08", "The connection ended meanwhile: look at client timeouts and server restarts."),
        ("22012", "It divides by zero: guard the divisor, for example with NULLIF."),
        ("22", "A value is invalid or out of range: check the input before sending it."),
        ("23502", "A required column is null: give it a value or a default."),
        ("23503", "It breaks a foreign key: check the order of writes."),
        ("23505", "It repeats a unique key: if that is expected, use ON CONFLICT."),
        ("23", "It breaks a constraint: check the data before writing it."),
        ("25P02", "Its transaction had already failed: fix the statement before it."),
        ("40001", "It could not be serialised: retry the transaction, and keep it short."),
        ("40P01", "It deadlocked: take locks in the same order everywhere."),
        ("42501", "It lacks a privilege: check this user's grants."),
        ("42601", "It has a syntax error: fix the code that builds it."),
        ("42", "It does not fit the schema: check that code and migrations agree."),
        ("53", "The server is short of disk, memory or connections."),
        ("55P03", "It could not get a lock: find the transaction that holds it."),
        ("57014", "It was cancelled or timed out: make it faster, or allow it more time."),
    ];
    let known = REMEDIES.iter().find(|(prefix, _)| sqlstate.starts_with(prefix));
    known.map_or("The server's log has the message.", |(_, remedy)| remedy)
}
