//! Text for people: styled lines that `report` and `diff` print and `top` draws.
//!
//! Users' text enters a line only through [`table`] or [`paragraph`], which escape it.

pub mod callers;
pub mod detail;
pub mod findings;
pub mod incidents;
pub mod shorten;
pub mod table;
pub mod transactions;

pub use pgtally_stats::units;
use ratatui::backend::IntoCrossterm;
use ratatui::style::Style;
use ratatui::text::Line;

use crate::escape;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const CODE: Style = Style::new().cyan();
pub const WARNING: Style = Style::new().yellow();
pub const ALARM: Style = Style::new().red();

pub type Lines = Vec<Line<'static>>;

/// What a terminal, a pipe or a file can show.
#[derive(Clone, Copy)]
pub struct Page {
    /// In terminal cells; `usize::MAX` where nothing needs to be cut.
    pub width: usize,
    pub colour: bool,
}

/// Text wrapped to `width`, each line indented by `indent`.
pub fn paragraph(text: &str, style: Style, indent: usize, width: usize) -> Lines {
    let margin = " ".repeat(indent.min(width / 4));
    let options = textwrap::Options::new(width)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .initial_indent(&margin)
        .subsequent_indent(&margin);
    let text = escape::visible(text);
    let lines = textwrap::wrap(&text, options);
    lines.into_iter().map(|line| Line::styled(line.into_owned(), style)).collect()
}

impl Page {
    pub fn render(self, lines: &[Line<'_>]) -> String {
        let mut text = String::new();
        for line in lines {
            for span in &line.spans {
                let style = line.style.patch(span.style);
                if self.colour && style != PLAIN {
                    text += &style.into_crossterm().apply(&span.content).to_string();
                } else {
                    text += &span.content;
                }
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text
    }
}
