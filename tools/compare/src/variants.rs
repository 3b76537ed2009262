//! Changes one token at a time. Where the parser sees the same statement, so should pgtally.

use crate::corpus::Statement;
use crate::report::Report;
use crate::tokens::{Class, Token, tokens};

/// Longer statements are only respaced: each token costs a parse of the whole.
const MAX_TOKENS: usize = 200;

pub fn check(statement: &Statement, report: &mut Report) {
    let shown = tokens(&statement.text);
    // Past a gap, a shortened text may start inside a quoted name.
    if !statement.text.contains("/* ... */")
        && shown.iter().any(|token| token.class == Class::String)
    {
        report.add("a string survives", &[&statement.text]);
    }
    let written = tokens(&statement.sql);
    if let Some(respaced) = Statement::new(&respace(&written))
        && (respaced.theirs == statement.theirs && respaced.ours != statement.ours)
    {
        report.add("comments or case change the fingerprint", &[&statement.text, &respaced.text]);
    }
    for (index, token) in written.iter().enumerate().filter(|_| written.len() <= MAX_TOKENS) {
        let is_signed = index > 0 && matches!(written[index - 1].spelling, "+" | "-");
        for (kind, replacement) in replacements(token, is_signed) {
            let mut sql = statement.sql.clone();
            sql.replace_range(token.range.clone(), &replacement);
            if let Some(variant) = Statement::new(&sql)
                && variant.ours != statement.ours
                && (variant.theirs == statement.theirs || token.class == Class::String)
                && !(token.class == Class::Number
                    && numbers(&statement.text) != numbers(&variant.text))
            {
                report.add(
                    &format!("{kind} changes the fingerprint"),
                    &[&statement.text, &variant.text],
                );
            }
        }
    }
}

fn replacements(token: &Token<'_>, is_signed: bool) -> Vec<(&'static str, String)> {
    match token.class {
        Class::String => vec![("another string", r" E'it\'s; -- ' ".to_owned())],
        Class::Number if is_signed => vec![("another number", " 77 ".to_owned())],
        Class::Number => vec![
            ("another number", " 77 ".to_owned()),
            ("a sign", " -77 ".to_owned()),
            ("NULL for a number", " NULL ".to_owned()),
        ],
        Class::Name | Class::Reserved if !token.spelling.contains('"') => {
            let kind = if token.class == Class::Name {
                "quoting a name"
            } else {
                "quoting a reserved word"
            };
            vec![(kind, format!(" \"{}\" ", token.spelling.to_ascii_lowercase()))]
        }
        _ => Vec::new(),
    }
}

/// The ordinals and type modifiers, which are meant to count.
fn numbers(text: &str) -> Vec<&str> {
    tokens(text)
        .iter()
        .filter(|token| token.class == Class::Number)
        .map(|token| token.spelling)
        .collect()
}

fn respace(written: &[Token<'_>]) -> String {
    let shout = |token: &Token<'_>| match token.class {
        Class::Name | Class::Reserved if !token.spelling.contains('"') => {
            token.spelling.to_ascii_uppercase()
        }
        _ => token.spelling.to_owned(),
    };
    Vec::from_iter(written.iter().map(shout)).join("/* ' /* ; */ */\t")
}
