//! Finds the entries that differ only in generated names, and the folding that would merge them.

use std::collections::{BTreeMap, BTreeSet};

use crate::lexer::{Class, Lexer};
use crate::{Dialect, Fingerprint, Folding, Normalizer, name};

/// How many entries of one statement make a flood, and how many names make a family.
const MIN_FLOOD: usize = 20;
/// Only the families with the most names are tried.
const MAX_FAMILIES: usize = 64;

/// An entry to look at: its database, its user and its normalised text.
pub type FloodEntry<'a> = (&'a str, &'a str, &'a str);

/// Many entries that one setting would make few.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flood {
    /// The patterns that fold their names.
    pub patterns: Vec<String>,
    /// The indexes of the entries.
    pub entries: Vec<usize>,
    /// How many entries they would be.
    pub folded_entries: usize,
    /// The folded text of the statement that has the most of them.
    pub query: String,
}

/// The names that match one pattern.
#[derive(Default)]
struct Family<'a> {
    names: BTreeSet<&'a str>,
    /// Those that some statement uses for a table, and not only to qualify one.
    tables: BTreeSet<&'a str>,
}

/// For each name of an entry, whether it stands anywhere without a dot after it.
type Names = BTreeMap<String, bool>;

impl Flood {
    /// The floods among `entries`, the largest first. Each is checked by folding its entries.
    ///
    /// ```
    /// let texts = Vec::from_iter((0..30).map(|job| format!("LISTEN job_{job}")));
    /// let entries = Vec::from_iter(texts.iter().map(|text| ("shop", "app", text.as_str())));
    ///
    /// let floods = pgtally_sql::Flood::find(&entries);
    /// assert_eq!(floods[0].patterns, ["job_*"]);
    /// assert_eq!(floods[0].query, "LISTEN job_*");
    /// ```
    pub fn find(entries: &[FloodEntry<'_>]) -> Vec<Self> {
        let names = Vec::from_iter(entries.iter().map(names_of));
        let patterns = generated_patterns(&names);
        let Ok(folding) = Folding::new(false, &patterns) else { return Vec::new() };
        let mut normalizer = Normalizer::new(folding.clone());

        let mut groups = BTreeMap::<(_, _, Fingerprint), Vec<usize>>::new();
        for (index, &(database, user, text)) in entries.iter().enumerate() {
            if names[index].keys().any(|name| folding.fold_name(name) != **name)
                && let Some(folded) = normalizer.scan(text.as_bytes(), Dialect::default())
            {
                let key =
                    (folding.fold_name(database), folding.fold_name(user), folded.fingerprint);
                groups.entry(key).or_default().push(index);
            }
        }
        let mut groups = Vec::from_iter(groups.into_values().filter(|group| group.len() > 1));
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));

        let mut floods: Vec<Self> = Vec::new();
        for group in groups {
            let patterns = varying_patterns(&group, &names, &folding);
            if let Some(flood) = floods.iter_mut().find(|flood| flood.patterns == patterns) {
                flood.entries.extend(group);
                flood.folded_entries += 1;
            } else if group.len() >= MIN_FLOOD
                && !patterns.is_empty()
                && let Ok(own) = Folding::new(false, &patterns)
            {
                let query =
                    Normalizer::new(own).text(entries[group[0]].2.as_bytes(), Dialect::default());
                floods.push(Self { patterns, entries: group, folded_entries: 1, query });
            }
        }
        floods.sort_by_key(|flood| std::cmp::Reverse(flood.entries.len()));
        floods
    }
}

impl Family<'_> {
    /// Tables that share a prefix are often one application's own, as in `shop_order`. So they must
    /// have numbers or one length, as random names do. Schemas, databases and users need not.
    fn looks_generated(&self) -> bool {
        let numbered = self.names.iter().filter(|name| name.contains(|c: char| c.is_ascii_digit()));
        let mut lengths = BTreeMap::<usize, usize>::new();
        self.names.iter().for_each(|name| *lengths.entry(name.len()).or_default() += 1);
        let of_one_length = lengths.into_values().max().unwrap_or(0);
        let most = numbered.count().max(of_one_length).max(self.names.len() - self.tables.len());
        most >= MIN_FLOOD && most * 4 >= self.names.len() * 3
    }
}

fn names_of(&(database, user, text): &FloodEntry<'_>) -> Names {
    let mut names = Names::from([(database.to_owned(), false), (user.to_owned(), false)]);
    let mut lexer = Lexer::new(text.as_bytes(), 0, Dialect::default());
    while lexer.token.class != Class::End {
        let token = lexer.token;
        lexer.advance();
        if token.class == Class::Word {
            let mut name = Vec::new();
            name::identifier(&text.as_bytes()[token.range()], Dialect::default(), &mut name);
            let stands_alone =
                names.entry(String::from_utf8_lossy(&name).into_owned()).or_default();
            *stands_alone |= lexer.token.class != Class::Dot;
        }
    }
    names
}

/// The patterns of the families that look generated, the most specific first.
fn generated_patterns(names: &[Names]) -> Vec<String> {
    let mut distinct = BTreeMap::<&str, bool>::new();
    for (name, &stands_alone) in names.iter().flatten() {
        *distinct.entry(name).or_default() |= stands_alone;
    }
    let mut families = BTreeMap::<String, Family<'_>>::new();
    for (name, is_table) in distinct {
        for pattern in candidate_patterns(name) {
            let family = families.entry(pattern).or_default();
            family.names.insert(name);
            family.tables.extend(is_table.then_some(name));
        }
    }
    let mut families = Vec::from_iter(families);
    families.retain(|(_, family)| family.looks_generated());
    families.sort_by_key(|(_, family)| std::cmp::Reverse(family.names.len()));
    let mut patterns =
        Vec::from_iter(families.into_iter().take(MAX_FAMILIES).map(|(pattern, _)| pattern));
    patterns.sort_by_key(|pattern| (pattern.starts_with('*'), std::cmp::Reverse(pattern.len())));
    patterns
}

/// Each start of `name` that ends in `_` or `-` before its first digit. If there is none, its
/// letters up to that digit. And its last part.
fn candidate_patterns(name: &str) -> Vec<String> {
    let letters = name.split(|c: char| c.is_ascii_digit() || c == '*').next().unwrap_or(name);
    let starts = letters.match_indices(['_', '-']).map(|(at, _)| &name[..=at]);
    let mut starts = Vec::from_iter(starts.filter(|start| (2..name.len()).contains(&start.len())));
    if starts.is_empty() && (1..name.len()).contains(&letters.len()) {
        starts.push(letters);
    }
    let end = name.rfind(['_', '-']).filter(|&at| at > 0).map(|at| &name[at..]);
    let end = end.filter(|end| end.len() > 1 && end[1..].chars().all(char::is_alphabetic));
    let patterns = starts.into_iter().map(|start| format!("{start}*"));
    patterns.chain(end.map(|end| format!("*{end}"))).collect()
}

/// The patterns of the names that not all entries of `group` have.
fn varying_patterns(group: &[usize], names: &[Names], folding: &Folding) -> Vec<String> {
    let mut entries_with = BTreeMap::<&str, usize>::new();
    for name in group.iter().flat_map(|&index| names[index].keys()) {
        *entries_with.entry(name).or_default() += 1;
    }
    entries_with.retain(|_, entries| *entries < group.len());
    let patterns = entries_with.into_keys().filter_map(|name| {
        Some(folding.fold_name(name)).filter(|folded| folded != name).map(String::from)
    });
    Vec::from_iter(BTreeSet::from_iter(patterns))
}
