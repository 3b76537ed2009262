//! Cutting text to a number of terminal cells.

use pgtally_stats::internal::columns;
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// Cuts the end off.
pub fn end(text: &str, width: usize) -> String {
    match width {
        _ if text.width() <= width => text.to_owned(),
        0 => String::new(),
        _ => format!("{}…", text.unicode_truncate(width - 1).0),
    }
}

/// Cuts a statement's list of columns first: its table and condition tell it from the others.
pub fn statement(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let Some(columns) = columns(text) else { return end(text, width) };
    let (head, tail) = text.split_at(columns.end);
    let least_head = text[..columns.start].width() + "…".width();
    let head = end(head, width.saturating_sub(tail.width()).max(least_head));
    end(&(head + tail), width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_and_the_condition_stay() {
        let select = "SELECT id, extract(day FROM born), email FROM users WHERE id = $1";
        assert_eq!(statement(select, 40), "SELECT id, ext… FROM users WHERE id = $1");
        assert_eq!(statement(select, 24), "SELECT … FROM users WHE…");
        let update = "UPDATE users SET a = $1, b = $2, c = $3, d = $4 WHERE id = $5";
        assert_eq!(statement(update, 40), "UPDATE users SET a = $1, … WHERE id = $5");
        assert_eq!(statement(update, 24), "UPDATE users SET … WHER…");
    }

    #[test]
    fn wide_characters_take_two_cells() {
        let text = "SELECT 名前, 住所, e\u{301} FROM 顧客👩‍💻 WHERE 番号 = $1";
        for width in 0..60 {
            assert!(statement(text, width).width() <= width);
        }
        assert_eq!(end("顧客名簿", 6), "顧客…");
    }
}
