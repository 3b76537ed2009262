//! The console's language.

#[derive(Debug, PartialEq)]
pub(super) enum Command {
    ShowStatements { limit: usize },
    ShowActivity,
    ShowFindings,
    ShowIncidents,
    ShowConfig,
    ShowHelp,
    Reset,
    Reload,
}

pub(super) const HELP: [(&str, &str); 8] = [
    ("SHOW STATEMENTS [LIMIT n]", "the statements, by total time"),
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
    let text = text.to_ascii_uppercase();
    let lines = text.lines().map(|line| line.split_once("--").map_or(line, |(code, _)| code));
    let code = lines.collect::<Vec<_>>().join(" ");
    code.split(';').filter(|command| !command.trim().is_empty()).map(parse_one).collect()
}

fn parse_one(command: &str) -> Option<Command> {
    Some(match command.split_whitespace().collect::<Vec<_>>()[..] {
        ["SHOW", "STATEMENTS"] => Command::ShowStatements { limit: usize::MAX },
        ["SHOW", "STATEMENTS", "LIMIT", limit] => {
            Command::ShowStatements { limit: limit.parse().ok()? }
        }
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
