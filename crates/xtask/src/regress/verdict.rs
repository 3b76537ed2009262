//! Tells a difference that the proxy made from output that varies by itself.

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A run through the proxy printed exactly what a direct run did.
    Same,
    /// Direct runs differ from each other, and no line sets the proxied runs apart from them.
    Unstable,
    Different,
}

impl Verdict {
    /// Judges the outputs of several runs of one script.
    pub fn of(direct: &[String], proxied: &[String]) -> Verdict {
        if proxied.iter().any(|output| direct.contains(output)) {
            return Verdict::Same;
        }
        if direct.iter().all(|output| *output == direct[0]) {
            return Verdict::Different;
        }
        let (direct, proxied) = (line_counts(direct), line_counts(proxied));
        let mut lines = direct.iter().chain(&proxied).flat_map(HashMap::keys);
        let sets_apart = |line: &&str| {
            let (direct, proxied) = (spread(&direct, line), spread(&proxied, line));
            direct.end() < proxied.start() || proxied.end() < direct.start()
        };
        if lines.any(sets_apart) { Verdict::Different } else { Verdict::Unstable }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Verdict::Same => "same",
            Verdict::Unstable => "unstable: same but for lines that also vary between direct runs",
            Verdict::Different => "DIFFERENT",
        })
    }
}

fn line_counts(outputs: &[String]) -> Vec<HashMap<&str, usize>> {
    let mut runs = vec![HashMap::new(); outputs.len()];
    for (counts, output) in runs.iter_mut().zip(outputs) {
        output.lines().for_each(|line| *counts.entry(line).or_default() += 1);
    }
    runs
}

/// The fewest and the most times that one run printed `line`.
fn spread(runs: &[HashMap<&str, usize>], line: &str) -> RangeInclusive<usize> {
    let counts = || runs.iter().map(|run| run.get(line).copied().unwrap_or(0));
    counts().min().unwrap_or(0)..=counts().max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::Verdict;

    fn verdict(direct: [&str; 2], proxied: [&str; 2]) -> Verdict {
        Verdict::of(&direct.map(String::from), &proxied.map(String::from))
    }

    #[test]
    fn steady_output_must_match_exactly() {
        assert_eq!(verdict(["a\nb", "a\nb"], ["a\nb", "a\nb"]), Verdict::Same);
        assert_eq!(verdict(["a\nb", "a\nb"], ["b\na", "b\na"]), Verdict::Different);
    }

    #[test]
    fn a_varying_line_does_not_hide_a_lost_or_added_one() {
        let direct = ["a\npid 1", "a\npid 2"];
        assert_eq!(verdict(direct, ["a\npid 3", "a\npid 4"]), Verdict::Unstable);
        assert_eq!(verdict(direct, ["pid 3", "pid 4"]), Verdict::Different);
        assert_eq!(verdict(direct, ["a\nb\npid 3", "a\nb\npid 4"]), Verdict::Different);
    }
}
