//! The `.env` file that the command is likely to load. Its loaders let the environment win.
//!
//! Every language's loader has its own dialect, so this reads what they share and passes over any
//! other line, where a strict parser would give up.

use std::collections::HashMap;
use std::env;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

use crate::source::read_bounded;

const MAX_BYTES: u64 = 1 << 20;
/// Of a value once its variables are expanded, which can double it on every line.
const MAX_VALUE_BYTES: usize = 4096;

/// It holds passwords, so it is not `Debug`.
#[derive(Default)]
pub struct Dotenv(HashMap<String, String>);

impl Dotenv {
    /// Empty if there is no such file. Python's virtual environments are often folders of that name.
    pub fn read() -> Result<Dotenv> {
        let path = Path::new(".env");
        let Some(Ok(file)) = path.is_file().then(|| File::open(path)) else {
            return Ok(Dotenv::default());
        };
        let bytes = read_bounded(file, MAX_BYTES).context("cannot read .env")?;
        Ok(Dotenv::parse(&encoding_rs::UTF_8.decode(&bytes).0))
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).filter(|value| !value.trim().is_empty()).cloned()
    }

    fn parse(mut text: &str) -> Dotenv {
        let mut dotenv = Dotenv::default();
        while !text.is_empty() {
            let (line, mut rest) = split_line(text);
            if let Some((name, value)) = assignment(line) {
                let from_value = &text[line.len() - value.len()..];
                let value = match quoted(from_value) {
                    Some((inside, after)) => {
                        rest = split_line(after).1;
                        let is_literal = value.starts_with('\'') && !inside.contains("${");
                        if is_literal { inside.to_owned() } else { dotenv.expand(inside) }
                    }
                    None => dotenv.expand(without_comment(value).trim_end()),
                };
                dotenv.0.insert(name.to_owned(), value);
            }
            text = rest;
        }
        dotenv
    }

    /// A bare `$NAME` that nothing defines stays, since it is more likely part of a password.
    fn expand(&self, mut text: &str) -> String {
        let value = |name: &str| env::var(name).ok().or_else(|| self.get(name));
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once('$')
            && expanded.len() < MAX_VALUE_BYTES
        {
            expanded += before.strip_suffix('\\').unwrap_or(before);
            let (replacement, rest) = if before.ends_with('\\') {
                (None, after)
            } else if let Some((inside, rest)) =
                after.strip_prefix('{').and_then(|after| after.split_once('}'))
            {
                let (name, default) = inside.split_once('-').unwrap_or((inside, ""));
                let found = value(name.trim_end_matches(':')).filter(|found| !found.is_empty());
                (Some(found.unwrap_or_else(|| default.to_owned())), rest)
            } else {
                let (name, rest) = after.split_at(name_length(after));
                value(name).map_or((None, after), |found| (Some(found), rest))
            };
            expanded += replacement.as_deref().unwrap_or("$");
            text = rest;
        }
        expanded + text
    }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once(['\n', '\r']).unwrap_or((text, ""))
}

fn name_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// The name, and the rest of the line from the value on.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let exported = line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t']));
    let line = exported.map_or(line, str::trim_start);
    let (name, rest) = line.split_at(name_length(line));
    let value = rest.trim_start().strip_prefix('=').or_else(|| rest.strip_prefix(": "))?;
    Some((name, value.trim_start()))
}

/// What is between the quotes, which may be several lines, and what follows them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| "'\"`".contains(*first))?;
    let text = &text[1..];
    let (end, _) = text.match_indices(quote).find(|(at, _)| !text[..*at].ends_with('\\'))?;
    Some((&text[..end], &text[end + 1..]))
}

fn without_comment(value: &str) -> &str {
    let mut marks = value.match_indices('#').map(|(at, _)| at);
    let comment = marks.find(|&at| at == 0 || value[..at].ends_with([' ', '\t']));
    &value[..comment.unwrap_or(value.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_people_write_them() {
        for (text, url) in [
            ("URL=a", Some("a")),
            ("  export URL = a#b  # c\r\nOTHER=1\r\n", Some("a#b")),
            ("URL=\"a b\" # c", Some("a b")),
            ("URL: a", Some("a")),
            ("URL=old\nURL='new'", Some("new")),
            ("NAME=it's mine\nnot a setting\nURL=a\nLAST='b'", Some("a")),
            ("URL=a\nKEY=\"first\nURL=b\nlast\"", Some("a")),
            ("HOST_=db\nURL=${HOST_}/$HOST_/${PORT_:-5}/${NONE_}", Some("db/db/5/")),
            ("HOST_=db\nURL=pa$$word_\\$HOST_", Some("pa$$word_$HOST_")),
            ("HOST_=db\nURL='$HOST_'", Some("$HOST_")),
            ("# URL=a\nTEST_URL=b\nURL_2=c", None),
            ("URL= # to be filled in", None),
        ] {
            assert_eq!(Dotenv::parse(text).get("URL").as_deref(), url, "{text}");
        }
    }

    #[test]
    fn expansion_is_bounded() {
        let dotenv = Dotenv::parse(&format!("A_=a\n{}", "A_=$A_$A_\n".repeat(64)));
        assert!(dotenv.get("A_").unwrap().len() < 3 * MAX_VALUE_BYTES);
    }
}
