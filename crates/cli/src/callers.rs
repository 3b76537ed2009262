//! The options that narrow figures to some callers, and that group them by caller.

use anyhow::{Result, anyhow};
use pgtally_stats::Snapshot;
use pgtally_stats::internal::{Dimension, Filter};

#[derive(clap::Args, Clone)]
pub struct CallerOptions {
    /// Count only the calls with this tag, such as route:/cart; may be repeated
    #[arg(long = "tag", value_name = "KEY:VALUE", value_parser = tag)]
    tags: Vec<(Dimension, String)>,
    /// Count only the calls of this application_name
    #[arg(long, value_name = "NAME")]
    application: Option<String>,
    /// Sum up by this tag, or by application [default: the first tag that calls have]
    #[arg(long, value_name = "KEY")]
    pub by: Option<Dimension>,
}

impl CallerOptions {
    pub fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        filter.callers.clone_from(&self.tags);
        self.application.iter().for_each(|name| filter.add_application(name));
        filter
    }

    pub fn dimension(&self, snapshot: &Snapshot) -> Dimension {
        self.by.clone().unwrap_or_else(|| snapshot.first_dimension())
    }
}

fn tag(text: &str) -> Result<(Dimension, String)> {
    Filter::parse_tag(text).map_err(|expected| anyhow!("expected {expected}"))
}
