//! The console's language.

use pgtally_stats::internal::Dimension;

#[derive(Debug, PartialEq)]
pub(super) enum Command {
    ShowStatements { limit: usize },
    ShowCallers { by: Dimension, limit: usize },
    ShowTransactions { limit: usize },
    ShowActivity,
    ShowFindings,
    ShowIncidents,
    ShowConfig,
    ShowHelp,
    Reset,
    Reload,
}

pub(super) const HELP: [(&str, &str); 10] = [
    ("SHOW STATEMENTS [LIMIT n]", "the statements, by total time"),
    ("SHOW CALLERS [BY tag] [LIMIT n]", "the applications, or the values of a tag, by total time"),
    ("SHOW TRANSACTIONS [LIMIT n]", "the shapes of transactions, by total time"),
    ("SHOW ACTIVITY", "the open connections"),
    ("SHOW FINDINGS", "what looks worth fixing"),
    ("SHOW INCIDENTS", "pile-ups and outages, newest first"),
    ("SHOW CONFIG", "the settings in effect"),
    ("SHOW HELP", "this list"),
    ("RESET", "discards the statistics"),
    ("RELOAD", "applies the configuration file"),
];

/// The commands of a Query, or `None` if any of it is not understood.
pub(super) fn parse(text: &str) -> Option<Vec<Command>> {
    let lines = text.lines().map(|line| line.split_once("--").map_or(line, |(code, _)| code));
    let code = lines.collect::<Vec<_>>().join(" ");
    code.split(';').filter(|command| !command.trim().is_empty()).map(parse_one).collect()
}

fn parse_one(command: &str) -> Option<Command> {
    let upper = command.to_ascii_uppercase();
    let words = Vec::from_iter(upper.split_whitespace());
    let (list, limit) = match words[..] {
        [ref list @ .., "LIMIT", limit] => (list, limit.parse().ok()?),
        ref list => (list, usize::MAX),
    };
    match list {
        ["SHOW", "STATEMENTS"] => return Some(Command::ShowStatements { limit }),
        ["SHOW", "TRANSACTIONS"] => return Some(Command::ShowTransactions { limit }),
        ["SHOW", "CALLERS"] | ["SHOW", "CALLERS", "BY", "APPLICATION"] => {
            return Some(Command::ShowCallers { by: Dimension::Application, limit });
        }
        // A tag's key keeps its case.
        ["SHOW", "CALLERS", "BY", _] => {
            let by = command.split_whitespace().nth(3)?.parse().ok()?;
            return Some(Command::ShowCallers { by, limit });
        }
        _ => {}
    }
    Some(match words[..] {
        ["SHOW", "ACTIVITY"] => Command::ShowActivity,
        ["SHOW", "FINDINGS"] => Command::ShowFindings,
        ["SHOW", "INCIDENTS"] => Command::ShowIncidents,
        ["SHOW", "CONFIG"] => Command::ShowConfig,
        ["SHOW", "HELP"] => Command::ShowHelp,
        ["RESET"] => Command::Reset,
        ["RELOAD"] => Command::Reload,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_spacing_and_comments_do_not_matter() {
        let commands = parse("-- first; the top\r\n show\tStatements limit 3 ;; reset;");
        assert_eq!(commands, Some(vec![Command::ShowStatements { limit: 3 }, Command::Reset]));
        assert_eq!(parse(" ; "), Some(vec![]));
    }

    #[test]
    fn what_only_resembles_a_command_runs_nothing() {
        for text in ["RESET ALL", "RESET; SELECT 1", "SELECT ';RESET;'", "SHOW STATEMENTS LIMIT -1"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
