//! Holds the proxy's counts against the clients' own, period by period.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::clients::{DISTINCT, Tally};
use crate::pgtally::Counts;

#[derive(Default)]
pub struct Audit {
    /// The reading at the end of the last period.
    earlier: Option<Counts>,
    pub calls: u64,
    /// Calls that restarts cut off, which the proxy may or may not have seen.
    pub unknown: u64,
}

impl Audit {
    /// No client may be inside a transaction. Counts must be equal, but for the `unknown` calls.
    pub fn close_period(
        &mut self,
        now: Counts,
        tallies: &BTreeMap<&str, Tally>,
        victims: u64,
    ) -> Result<()> {
        let check = |what: String, read: &dyn Fn(&Counts) -> u64, known: u64, unknown: u64| {
            let counted = read(&now) as i64 - self.earlier.as_ref().map_or(0, read) as i64;
            ensure!(
                (known as i64..=(known + unknown) as i64).contains(&counted),
                "{what}: the proxy counted {counted}, the clients {known} and {unknown} cut off"
            );
            Ok(())
        };
        for (marker, tally) in tallies.iter().filter(|(marker, _)| **marker != DISTINCT) {
            let fields = [
                ("calls", tally.calls, tally.unknown),
                ("errors", tally.errors, tally.unknown),
                ("rows", tally.rows, tally.unknown_rows),
            ];
            for (field, known, unknown) in fields {
                check(
                    format!("{field} of {marker}"),
                    &|counts| counts.of(marker, field),
                    known,
                    unknown,
                )?;
            }
        }
        let calls = victims + tallies.values().map(|tally| tally.calls).sum::<u64>();
        let unknown = tallies.values().map(|tally| tally.unknown).sum();
        check("all calls".to_owned(), &|counts| counts.total("calls"), calls, unknown)?;
        self.calls += calls;
        self.unknown += unknown;
        self.earlier = Some(now);
        Ok(())
    }
}
