//! The catalogue of experiments. A case's seconds are its share of the whole run.

mod relay;
mod statistics;
mod tap;

use crate::case::Experiment;

pub use statistics::{CALL, ORM, SET, with_argument};

pub fn all() -> Vec<Experiment> {
    vec![
        relay::relay(),
        tap::beside(),
        tap::hot(),
        tap::floods(),
        statistics::hot(),
        statistics::arguments(),
        statistics::protocols(),
        statistics::activity(),
        statistics::sysbench(),
        statistics::orm(),
        statistics::scrape(),
        relay::pipelines(),
        relay::bulk(),
        relay::neighbours(),
        relay::tls(),
        relay::churn(),
        relay::unix(),
        relay::ceiling(),
        relay::workers(),
    ]
}

/// `1 client`, `16 clients`
fn clients(count: usize) -> String {
    format!("{count} client{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparisons_name_arms_of_their_case() {
        for case in all().into_iter().flat_map(|experiment| experiment.cases) {
            let arms = |label: &str| case.arms.iter().filter(|arm| arm.label == label).count();
            for comparison in &case.comparisons {
                assert_eq!(arms(&comparison.arm), 1, "{}: {}", case.name, comparison.arm);
                assert_eq!(arms(&comparison.against), 1, "{}: {}", case.name, comparison.against);
            }
        }
    }
}
