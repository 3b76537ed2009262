//! Medians and their spread. Nothing here assumes a distribution.

use crate::results::{ArmResult, Round};

#[derive(Clone, Copy)]
pub struct Summary {
    pub median: f64,
    pub quartiles: [f64; 2],
    /// Holds the true median with 95% confidence. `None` under six values, which are too few.
    pub interval: Option<[f64; 2]>,
}

impl Summary {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Summary> {
        let mut values: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        let rank = confident_rank(values.len());
        Some(Summary {
            median: quantile(&values, 0.5)?,
            quartiles: [quantile(&values, 0.25)?, quantile(&values, 0.75)?],
            interval: rank.map(|rank| [values[rank], values[values.len() - 1 - rank]]),
        })
    }

    pub fn of_arm(arm: &ArmResult, figure: impl Fn(&Round) -> Option<f64>) -> Option<Summary> {
        Summary::of(arm.rounds.iter().filter_map(figure))
    }

    /// Combines two arms' figures round by round, so that the machine's slow drift cancels.
    pub fn paired(
        [arm, against]: [&ArmResult; 2],
        figure: impl Fn(&Round) -> Option<f64>,
        combine: impl Fn(f64, f64) -> f64,
    ) -> Option<Summary> {
        let pairs = arm.rounds.iter().zip(&against.rounds);
        Summary::of(
            pairs.filter_map(|(ours, theirs)| Some(combine(figure(ours)?, figure(theirs)?))),
        )
    }

    pub fn throughput_ratio(arms: [&ArmResult; 2]) -> Option<Summary> {
        Summary::paired(arms, |round| Some(round.queries_per_second), |ours, theirs| ours / theirs)
    }
}

/// Interpolates between the neighbouring values of `sorted`.
pub fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    let position = sorted.len().checked_sub(1)? as f64 * share;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    Some(below + (above - below) * position.fract())
}

/// The highest index whose value is above the true median with a chance of at most 2.5%: the
/// number of values below the median is binomial.
fn confident_rank(count: usize) -> Option<usize> {
    let mut log_chance = count as f64 * 0.5_f64.ln();
    let mut sum = 0.0;
    let unlikely = (0..count).take_while(|&below| {
        sum += log_chance.exp();
        log_chance += ((count - below) as f64 / (below + 1) as f64).ln();
        sum <= 0.025
    });
    unlikely.last()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_the_sign_test() {
        let interval = |count: u32| Summary::of((1..=count).map(f64::from)).unwrap().interval;
        assert_eq!(interval(5), None);
        assert_eq!(interval(6), Some([1.0, 6.0]));
        assert_eq!(interval(20), Some([6.0, 15.0]));
        assert_eq!(interval(100), Some([40.0, 61.0]));
    }

    #[test]
    fn rounds_without_a_figure_are_left_out() {
        let summary = Summary::of([4.0, f64::NAN, 1.0, f64::INFINITY, 2.0, 3.0]).unwrap();
        assert_eq!((summary.median, summary.quartiles), (2.5, [1.75, 3.25]));
        assert!(Summary::of([f64::NAN]).is_none());
    }
}
