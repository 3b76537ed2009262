//! Finds the statements that only one of the two puts together, and says why.

use std::collections::BTreeMap;

use crate::corpus::Statement;
use crate::report::Report;
use crate::tokens::{Class, Token, tokens};

pub fn compare(statements: &[Statement], report: &mut Report) {
    let by_ours = group(statements, |statement| (statement.ours.to_bits(), statement.theirs));
    let by_theirs = group(statements, |statement| (statement.theirs, statement.ours.to_bits()));
    let agreed = |statement: &&Statement| {
        by_ours[&statement.ours.to_bits()].len() == 1 && by_theirs[&statement.theirs].len() == 1
    };
    println!("{} distinct valid statements", statements.len());
    println!("{} fingerprints by pgtally, {} by libpg_query", by_ours.len(), by_theirs.len());
    println!(
        "{} statements have exactly the same company under both",
        statements.iter().filter(agreed).count()
    );

    for (first, other) in pairs(&by_ours) {
        report.add(
            &format!("only pgtally merges: {}", why_merged(first, other)),
            &[&first.sql, &other.sql],
        );
    }
    for (first, other) in pairs(&by_theirs) {
        report.add(
            &format!("only libpg_query merges: {}", why_split(first, other)),
            &[&first.text, &other.text],
        );
    }
    let by_spelling =
        group(statements, |statement| (statement.ours.to_bits(), spelt_alike(&statement.text)));
    for (first, other) in pairs(&by_spelling) {
        report.add(
            "one fingerprint, with texts that differ in more than case, spaces and quotes",
            &[&first.text, &other.text],
        );
    }
}

/// One statement for each inner key, for each outer key.
type Groups<'a, K> = BTreeMap<u64, BTreeMap<K, &'a Statement>>;

fn group<K: Ord>(statements: &[Statement], keys: impl Fn(&Statement) -> (u64, K)) -> Groups<'_, K> {
    let mut groups = Groups::new();
    for statement in statements {
        let (outer, inner) = keys(statement);
        groups.entry(outer).or_default().entry(inner).or_insert(statement);
    }
    groups
}

fn pairs<'a, K>(groups: &Groups<'a, K>) -> impl Iterator<Item = (&'a Statement, &'a Statement)> {
    groups.values().flat_map(|group| group.values().copied().zip(group.values().copied().skip(1)))
}

fn spelt_alike(text: &str) -> String {
    text.to_lowercase().replace(" to $", "=$").replace("!=", "<>").replace([' ', '"'], "")
}

fn why_merged(first: &Statement, other: &Statement) -> &'static str {
    let words = tokens(&first.text);
    let has = |wanted: &[&str]| {
        words
            .iter()
            .any(|word| wanted.iter().any(|wanted| word.spelling.eq_ignore_ascii_case(wanted)))
    };
    let casts = |statement: &Statement| {
        statement.sql.to_lowercase().replace("cast", "::").matches("::").count()
    };
    let in_case = |sql: &str| sql.to_lowercase().matches("when").count();
    if has(&["insert", "update"])
        && casts(first) + casts(other) > 2 * first.text.matches("::").count()
    {
        "casts of written values"
    } else if first.text.contains("/*, ... */") || in_case(&first.sql) != in_case(&other.sql) {
        "lists and neighbours that collapse"
    } else if has(&["set"]) && !has(&["update"]) {
        "the value of a setting"
    } else if has(&["declare", "fetch", "move", "close", "execute", "prepare", "current"]) {
        "counts, and names of cursors and prepared statements"
    } else if pg_query::is_utility_stmt(&first.sql).is_ok_and(|utility| utility == [true]) {
        "constants in a utility statement"
    } else {
        "constants that the grammar turns into something else"
    }
}

/// Goes by the first token in which the normalised texts differ.
fn why_split(first: &Statement, other: &Statement) -> &'static str {
    let (ones, others) = (tokens(&first.text), tokens(&other.text));
    let bare = |token: &Token<'_>| token.spelling.trim_matches('"').to_ascii_lowercase();
    let alike =
        ones.iter().zip(&others).take_while(|(one, other)| bare(one) == bare(other)).count();
    let differing = Vec::from_iter([ones.get(alike), others.get(alike)].into_iter().flatten());
    let any = |wanted: &[&str]| differing.iter().any(|token| wanted.contains(&token.spelling));
    let all = |class| differing.len() == 2 && differing.iter().all(|token| token.class == class);
    if differing.is_empty() {
        "the case of quoted names, or a list that collapses in only one"
    } else if all(Class::Number) {
        "ordinals and type modifiers"
    } else if any(&["::"]) {
        "casts of constants"
    } else if any(&[","]) {
        "the number of arguments, columns or items"
    } else if any(&["(", ")"]) {
        "brackets"
    } else if all(Class::Name) {
        "aliases, the order of items, and names that libpg_query ignores"
    } else if differing.iter().any(|token| token.class == Class::Parameter) {
        "a constant against another kind of item"
    } else {
        "optional words and synonyms"
    }
}
