//! When a source missed traffic, and why.

use std::collections::BTreeMap;

use crate::units::SECOND;

/// Marks that are this close make one span.
const CLOSE: u64 = 10 * SECOND;
/// Of each cause. Past it the two oldest become one, which errs on the side of saying too much.
const MAX_SPANS: usize = 1024;
const MAX_CAUSES: usize = 16;
/// Of each cause. They reach back at least a minute, which is several writes of history.
const LATEST_SPANS: usize = 8;

#[derive(Default)]
pub(crate) struct Partial(BTreeMap<String, Vec<(u64, u64)>>);

impl Partial {
    pub fn mark(&mut self, cause: &str, now: u64) {
        if self.0.len() < MAX_CAUSES && !self.0.contains_key(cause) {
            self.0.insert(cause.to_owned(), Vec::new());
        }
        let Some(spans) = self.0.get_mut(cause) else { return };
        match spans.last_mut() {
            Some((first, last)) if now.saturating_sub(*last) < CLOSE => {
                (*first, *last) = (now.min(*first), now.max(*last));
            }
            _ => spans.push((now, now)),
        }
        if spans.len() > MAX_SPANS {
            spans[1].0 = spans[0].0;
            spans.remove(0);
        }
    }

    pub fn latest(&self) -> Vec<(String, [u64; 2])> {
        let latest = self.0.iter().flat_map(|(cause, spans)| {
            spans.iter().rev().take(LATEST_SPANS).map(|&span| (cause.clone(), span.into()))
        });
        latest.collect()
    }

    pub fn causes(&self, from: u64, to: u64) -> impl Iterator<Item = &str> {
        let overlaps = move |(first, last): &(u64, u64)| *first <= to && *last >= from;
        self.0
            .iter()
            .filter(move |(_, spans)| spans.iter().any(overlaps))
            .map(|(cause, _)| &**cause)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{Registry, Snapshot};

    #[test]
    fn spans_are_bounded_and_none_is_forgotten() {
        let mut partial = Partial::default();
        (0..5000).for_each(|span| partial.mark("loss", 2 * span * CLOSE));
        assert_eq!(partial.0["loss"].len(), MAX_SPANS);
        let marked = |time| partial.causes(time * CLOSE, time * CLOSE).count();
        assert_eq!([0, 9996, 9997].map(marked), [1, 1, 0]);
    }

    #[test]
    fn a_mark_follows_windows_files_and_resets() {
        let (registry, now) = (Registry::new(Default::default(), SECOND), 600 * SECOND);
        registry.mark_partial("loss", 2 * SECOND);
        assert!(registry.since(Duration::from_secs(60), now).partial_causes().is_empty());
        let saved = Snapshot::from_json(registry.snapshot(now).to_json().as_bytes()).unwrap();
        registry.reset(now);
        assert!(registry.snapshot(now).partial_causes().is_empty());

        let restarted = Registry::new(Default::default(), 2 * now);
        restarted.restore(saved);
        assert_eq!(restarted.snapshot(2 * now).partial_causes(), ["loss"]);
    }
}
