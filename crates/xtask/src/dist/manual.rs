//! Man pages from the binary's own help, so that they cannot differ from it.

use anyhow::Result;

use super::Binary;

/// clap indents a description at least this far, and what it describes less.
const DESCRIPTION_INDENT: usize = 10;

/// Each page's name and its roff source.
pub fn pages(binary: &Binary) -> Result<Vec<(String, String)>> {
    let help = binary.output(&["--help"])?;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| indent(line) == 2);
    let commands = listed.filter_map(|line| line.split_whitespace().next());

    let mut pages = Vec::new();
    for command in commands.filter(|command| *command != "help") {
        let name = format!("pgtally-{command}");
        let page =
            page(&name, &binary.version, &binary.output(&[command, "--help"])?, &["pgtally"]);
        pages.push((name, page));
    }
    let others: Vec<_> = pages.iter().map(|(name, _)| name.as_str()).collect();
    let main = page("pgtally", &binary.version, &help, &others);
    pages.push(("pgtally".into(), main));
    Ok(pages)
}

fn page(name: &str, version: &str, help: &str, others: &[&str]) -> String {
    let (about, rest) = help.split_once("\nUsage:").unwrap_or((help, ""));
    let (usage, sections) = rest.split_once("\n\n").unwrap_or((rest, ""));
    let summary = about.split("\n\n").next().unwrap_or_default().trim().replace('\n', " ");
    let mut page =
        format!(".TH {} 1 \"\" \"pgtally {version}\"\n.nh\n.ad l\n", name.to_uppercase());
    page += &format!(".SH NAME\n{name} \\- {}", text(&summary));
    page += ".SH SYNOPSIS\n.nf\n";
    page.extend(usage.lines().map(text));
    page += ".fi\n.SH DESCRIPTION\n";
    page.extend(
        about.trim().lines().map(|line| if line.is_empty() { ".PP\n".into() } else { text(line) }),
    );

    for line in sections.lines().filter(|line| !line.trim().is_empty()) {
        page += &match (indent(line), line.strip_suffix(':')) {
            (0, Some(heading)) => format!(".SH {}\n", heading.to_uppercase()),
            (0, None) => format!(".PP\n{}", text(line)),
            (DESCRIPTION_INDENT.., _) if line.trim_start().starts_with(['[', '-']) => {
                format!(".br\n{}", text(line))
            }
            (DESCRIPTION_INDENT.., _) => text(line),
            _ => {
                let (term, description) = line.trim().split_once("  ").unwrap_or((line, ""));
                format!(".TP\n.B {}{}", text(term), text(description))
            }
        };
    }
    let others: Vec<_> = others.iter().map(|name| format!(".BR {name} (1)")).collect();
    page + ".SH SEE ALSO\n"
        + &others.join(",\n")
        + "\n.PP\nThe manual is in share/doc/pgtally, under /usr or /usr/local.\n"
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// One line that roff prints as it is, in characters that can be pasted into a shell.
fn text(line: &str) -> String {
    let escapes = [
        ("\\", "\\e"),
        ("-", "\\-"),
        ("'", "\\(aq"),
        ("\"", "\\(dq"),
        ("`", "\\(ga"),
        ("~", "\\(ti"),
    ];
    match escapes.iter().fold(line.trim().to_owned(), |line, (from, to)| line.replace(from, to)) {
        empty if empty.is_empty() => empty,
        line => format!("\\&{line}\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn help_becomes_sections_and_no_line_a_request() {
        let help = "Run it\n\n.env is read.\n\nUsage: pgtally run\n\nOptions:\n  -o, --output <FILE>\n          \
                    A file\n\nExamples:\n  pgtally run -- 'a\\b'  Runs it\n";
        let page = page("pgtally-run", "1", help, &["pgtally"]);
        for part in [
            ".SH NAME\npgtally-run \\- \\&Run it\n",
            "\n\\&.env is read.\n",
            ".SH OPTIONS\n.TP\n.B \\&\\-o, \\-\\-output <FILE>\n\\&A file\n",
            ".B \\&pgtally run \\-\\- \\(aqa\\eb\\(aq\n\\&Runs it\n",
        ] {
            assert!(page.contains(part), "{part} is not in {page}");
        }
    }
}
