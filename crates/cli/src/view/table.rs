//! A table whose last column is a statement, fitted to a width by leaving columns out.

use pgtally_stats::Statement;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{FAINT, Lines, PLAIN, STRONG, shorten};
use crate::escape;

const GAP: &str = "  ";
const NAME_WIDTH: usize = 21;

pub struct Table {
    pub columns: Vec<Column>,
    /// The last column's title, and then its text for each row.
    pub last_title: String,
    pub last: Vec<String>,
    /// Rows from this one on are sums, and faint.
    pub sums_from: usize,
}

pub struct Column {
    pub title: String,
    pub cells: Vec<String>,
    pub is_number: bool,
    need: Need,
    style: Style,
    least_width: usize,
}

/// How readily a column makes room for the statement.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Extra,
    Useful,
    Wanted,
    Essential,
}

/// Columns for upstream, database and user, each only if the statements differ in it.
pub fn origins<'a>(statements: impl Iterator<Item = &'a Statement> + Clone) -> Vec<Column> {
    let column = |title, name: fn(&Statement) -> &String| {
        Column::names(title, Need::Wanted, statements.clone().map(name).cloned())
    };
    let mut columns = vec![
        column("Upstream", |statement| &statement.upstream),
        column("Database", |statement| &statement.database),
        column("User", |statement| &statement.user),
    ];
    columns.retain(|column| column.cells.iter().any(|cell| *cell != column.cells[0]));
    columns
}

impl Need {
    /// The column goes when the statement would have fewer cells than this.
    fn yields_below(self) -> usize {
        match self {
            Need::Extra => 64,
            Need::Useful => 48,
            Need::Wanted => 40,
            Need::Essential => 12,
        }
    }
}

impl Column {
    pub fn numbers(title: &str, need: Need, cells: impl IntoIterator<Item = String>) -> Column {
        Column { is_number: true, ..Column::names(title, need, cells) }
    }

    pub fn names(title: &str, need: Need, cells: impl IntoIterator<Item = String>) -> Column {
        let cells = cells.into_iter().collect();
        Column { title: title.into(), cells, is_number: false, need, style: PLAIN, least_width: 0 }
    }

    pub fn styled(self, style: Style) -> Column {
        Column { style, ..self }
    }

    /// Keeps a live column from changing its width with every refresh.
    pub fn at_least(self, least_width: usize) -> Column {
        Column { least_width, ..self }
    }

    /// Names the column that the rows are sorted by, which is the last to go.
    pub fn sorted(self, is_sorted: bool) -> Column {
        match is_sorted {
            true => Column { title: format!("{}▾", self.title), need: Need::Essential, ..self },
            false => self,
        }
    }

    fn cell(&self, row: usize) -> String {
        escape::visible(self.cells.get(row).map_or("", String::as_str))
    }

    /// A long name gets no more than its part of the page.
    fn width(&self, page: usize) -> usize {
        let cells = (0..self.cells.len()).map(|row| self.cell(row).width());
        let width = cells.fold(self.title.width().max(self.least_width), usize::max);
        if self.is_number { width } else { width.min(NAME_WIDTH.max(page / 6)) }
    }

    fn padded(&self, text: &str, width: usize) -> String {
        let text = shorten::end(text, width);
        let padding = " ".repeat(width.saturating_sub(text.width()));
        if self.is_number { padding + &text + GAP } else { format!("{text}{padding}{GAP}") }
    }
}

impl Table {
    pub fn new(columns: Vec<Column>, statements: impl IntoIterator<Item = String>) -> Table {
        let last = statements.into_iter().collect();
        Table { columns, last_title: "Statement".into(), last, sums_from: usize::MAX }
    }

    /// The heading, and a line for each row.
    pub fn lines(&self, width: usize) -> Lines {
        let last: Vec<String> = self.last.iter().map(|text| escape::visible(text)).collect();
        let longest = last.iter().map(|text| text.width()).max().unwrap_or(0);
        let (columns, room) = self.fit(width, longest.max(self.last_title.width()));

        let titles = columns.iter().map(|(column, width)| column.padded(&column.title, *width));
        let heading =
            titles.collect::<String>() + &shorten::end(&escape::visible(&self.last_title), room);
        let mut lines = vec![Line::styled(heading, STRONG)];
        for (row, text) in last.iter().enumerate() {
            let cells = columns.iter().map(|(column, width)| {
                Span::styled(column.padded(&column.cell(row), *width), column.style)
            });
            let line: Line<'_> = cells.chain([shorten::statement(text, room).into()]).collect();
            lines.push(if row >= self.sums_from { line.style(FAINT) } else { line });
        }
        lines
    }

    /// The columns that stay, with their widths, and the cells left for the last one.
    fn fit(&self, width: usize, longest: usize) -> (Vec<(&Column, usize)>, usize) {
        let mut kept: Vec<_> =
            self.columns.iter().map(|column| (column, column.width(width))).collect();
        loop {
            let taken: usize = kept.iter().map(|(_, width)| width + GAP.len()).sum();
            let room = width.saturating_sub(taken);
            let weakest = kept.iter().enumerate().rev().min_by_key(|(_, (column, _))| column.need);
            match weakest {
                Some((index, (column, _))) if room < column.need.yields_below().min(longest) => {
                    kept.remove(index);
                }
                _ => return (kept, room),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Table {
        let columns = vec![
            Column::numbers("Calls", Need::Essential, ["1,000".into(), "7".into()]),
            Column::names("Database", Need::Extra, ["顧客".into(), "a\x1b".into()]),
        ];
        Table::new(columns, ["SELECT 名前 FROM 顧客 WHERE id = $1".into(), "BEGIN".into()])
    }

    fn text(width: usize) -> Vec<String> {
        table().lines(width).iter().map(Line::to_string).collect()
    }

    #[test]
    fn columns_line_up() {
        let expected = [
            "Calls  Database  Statement",
            "1,000  顧客      SELECT 名前 FROM 顧客 WHERE id = $1",
            r"    7  a\u001b   BEGIN",
        ];
        assert_eq!(text(usize::MAX), expected);
    }

    #[test]
    fn extra_columns_go_before_the_statement_is_cut() {
        assert_eq!(text(45)[1], "1,000  SELECT 名前 FROM 顧客 WHERE id = $1");
    }

    #[test]
    fn no_line_is_wider_than_the_page() {
        for width in 0..70 {
            assert!(text(width).iter().all(|line| line.width() <= width), "at {width}");
        }
    }
}
