//! How readers see connections, wherever their bytes come from.

use std::sync::{Arc, PoisonError, RwLock};

use crate::activity::Activity;
use crate::summary::Summary;
use crate::work::Work;

/// Something that has connections. Its methods may block for a moment while they ask other
/// threads, so they are not called on a thread that moves traffic or runs async tasks.
pub trait Source: Send + Sync {
    fn activity(&self) -> Vec<Activity>;

    /// At least one for each of its upstreams, also before the first connection.
    fn summaries(&self) -> Vec<Summary>;

    /// For load and incidents. A source without it counts for load only as its calls finish.
    fn work(&self) -> Vec<Work> {
        Vec::new()
    }
}

/// Any number of sources, read as one. It has one summary for each upstream.
#[derive(Default)]
pub struct Sources(RwLock<Vec<Arc<dyn Source>>>);

impl Sources {
    pub fn add(&self, source: Arc<dyn Source>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(source);
    }

    fn all(&self) -> Vec<Arc<dyn Source>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Source for Sources {
    fn activity(&self) -> Vec<Activity> {
        self.all().iter().flat_map(|source| source.activity()).collect()
    }

    fn summaries(&self) -> Vec<Summary> {
        Summary::merged(self.all().iter().flat_map(|source| source.summaries()))
    }

    fn work(&self) -> Vec<Work> {
        self.all().iter().flat_map(|source| source.work()).collect()
    }
}
