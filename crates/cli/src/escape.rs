//! Keeps users' text as text. Anyone who can name a table chooses what these functions are given.

pub use pgtally_proxy::escape::visible;

/// A JSON document on one line, safe to print.
pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(visible(&serde_json::to_string(value)?) + "\n")
}

/// JSON that is already written, made safe to print without a change to its values.
pub fn json_lines(json: &str) -> String {
    json.lines().map(|line| visible(line) + "\n").collect()
}

/// Text for a Markdown paragraph or table cell.
pub fn markdown(text: &str) -> String {
    let characters: Vec<char> = visible(text).chars().collect();
    let mut shown = String::with_capacity(text.len());
    for (index, &character) in characters.iter().enumerate() {
        let before = &characters[..index];
        let next = characters.get(index + 1).copied().unwrap_or(' ');
        let is_markup = match character {
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '#' | '@' => true,
            '_' => !(before.last().is_some_and(|c| c.is_alphanumeric()) && next.is_alphanumeric()),
            '$' => !next.is_ascii_digit(),
            // Emoji, and addresses that would become links.
            ':' => next != ' ' && next != ':' && before.last() != Some(&':'),
            '.' => before.ends_with(&['w'; 3]),
            _ => false,
        };
        match character {
            '<' => shown.push_str("&lt;"),
            '>' => shown.push_str("&gt;"),
            '&' => shown.push_str("&amp;"),
            _ if is_markup => shown.extend(['\\', character]),
            _ => shown.push(character),
        }
    }
    shown
}

/// Text for a CSV field. A leading apostrophe keeps a spreadsheet from running it as a formula.
pub fn spreadsheet(text: &str) -> String {
    let shown = visible(text);
    if shown.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{shown}") } else { shown }
}

#[cfg(test)]
mod tests {
    use pgtally_proxy::escape::steers_layout;

    use super::*;

    const STEERING: &str = "a\x1b[2J\u{9b}\u{202e}\n\x7f表";

    #[test]
    fn controls_are_spelled_out() {
        assert_eq!(visible(STEERING), r"a\u001b[2J\u009b\u202e\u000a\u007f表");
    }

    #[test]
    fn json_keeps_its_values() {
        let text = format!("\\{STEERING}");
        let line = json(&text).unwrap();
        assert!(!line.trim_end().contains(|c: char| c.is_control() || steers_layout(c)));
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }

    #[test]
    fn markdown_has_no_markup_left() {
        assert_eq!(markdown("<b>a|b</b> &lt;"), r"&lt;b&gt;a\|b&lt;/b&gt; &amp;lt;");
        assert_eq!(markdown("![x](http://a) `_y_`"), r"!\[x\](http\://a) \`\_y\_\`");
        assert_eq!(markdown("www.example"), r"www\.example");
    }

    #[test]
    fn markdown_leaves_ordinary_sql_readable() {
        let sql = "UPDATE order_items SET a = $1::text WHERE t.id = $2";
        assert_eq!(markdown(sql), sql);
    }

    #[test]
    fn formulas_become_text() {
        assert_eq!(spreadsheet("=1+1"), "'=1+1");
        assert_eq!(spreadsheet(" @SUM(A1)"), "' @SUM(A1)");
        assert_eq!(spreadsheet("\t=1"), r"\u0009=1");
        assert_eq!(spreadsheet("SELECT a = b"), "SELECT a = b");
    }
}
