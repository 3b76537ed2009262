//! Finds the statements that only gained or lost columns. ORMs list every column, so otherwise one
//! new field makes all of a model's statements new, and none is compared.

use std::collections::{BTreeMap, HashMap};

use pgtally_sql::{Fingerprint, Outline};

use super::rules::Profiles;

/// Of the shorter list of columns. With less in common, as with `count(*)`, it is another statement.
const MIN_OVERLAP: f64 = 0.5;
/// Each is compared with each, so a larger family with one outline stays unpaired.
const MAX_ALIKE: usize = 64;

/// For a fingerprint that only `after` has, the one that it replaces.
pub(super) fn pairs(
    before: &Profiles<'_>,
    after: &Profiles<'_>,
) -> BTreeMap<Fingerprint, Fingerprint> {
    let (gone, mut pairs) = (by_outline(before, after), BTreeMap::new());
    for (key, new) in by_outline(after, before) {
        let Some(old) = gone.get(&key).filter(|old| old.len().max(new.len()) <= MAX_ALIKE) else {
            continue;
        };
        let mut candidates = Vec::new();
        for (from, old) in old {
            for (to, new) in &new {
                let distance = before[from].text.len().abs_diff(after[to].text.len());
                candidates.push((old.overlap(new), distance, *to, *from));
            }
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let mut taken = Vec::new();
        for (overlap, _, to, from) in candidates {
            if overlap >= MIN_OVERLAP && !pairs.contains_key(&to) && !taken.contains(&from) {
                pairs.insert(to, from);
                taken.push(from);
            }
        }
    }
    pairs
}

/// The statements of `own` that `other` lacks.
fn by_outline(
    own: &Profiles<'_>,
    other: &Profiles<'_>,
) -> HashMap<u64, Vec<(Fingerprint, Outline)>> {
    let mut families = HashMap::<_, Vec<_>>::new();
    for (fingerprint, profile) in own.iter().filter(|(id, _)| !other.contains_key(id)) {
        if let Some(outline) = Outline::of(profile.text) {
            families.entry(outline.key).or_default().push((*fingerprint, outline));
        }
    }
    families
}
