//! Builds the normalised text, in bounded memory whatever the statement's length.

use std::fmt::Write;

use crate::limits::MAX_TEXT_BYTES;

/// Follows the one element that stands for a list.
pub(crate) const MORE: &str = " /*, ... */";
/// Stands for text that was left out.
pub(crate) const GAP: &str = " /* ... */ ";

/// How much may be added before what can no longer be shown is thrown away.
const SLACK_BYTES: usize = 16 * MAX_TEXT_BYTES;

#[derive(Default)]
pub(crate) struct Text {
    text: String,
    constants: usize,
    /// For each depth of brackets, the place to go back to if the next element is a repeat.
    marks: Vec<Mark>,
    length_after_compacting: usize,
    /// Where the last `$n` ends.
    constant_end: usize,
    /// Overrides whether the next token has a space before it.
    next_spaced: Option<bool>,
}

#[derive(Clone, Copy)]
struct Mark {
    length: usize,
    constants: usize,
}

impl Text {
    pub(crate) fn token(&mut self, spelling: &str, spaced: bool) {
        let would_join =
            self.constant_end == self.text.len() && spelling.starts_with(is_name_character);
        self.space(spaced, would_join);
        if spelling.len() > SLACK_BYTES {
            self.push(&spelling[..boundary_before(spelling, MAX_TEXT_BYTES)]);
            self.push(&spelling[boundary_before(spelling, spelling.len() - MAX_TEXT_BYTES)..]);
        } else {
            self.push(spelling);
        }
    }

    pub(crate) fn constant(&mut self, spaced: bool) {
        self.space(spaced, self.text.ends_with(is_name_character));
        self.constants += 1;
        write!(self.text, "${}", self.constants).expect("a String takes any text");
        self.compact_if_long();
        self.constant_end = self.text.len();
    }

    pub(crate) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.compact_if_long();
    }

    pub(crate) fn ends_with_opening_bracket(&self) -> bool {
        self.text.ends_with('(')
    }

    pub(crate) fn space_next(&mut self, spaced: bool) {
        self.next_spaced = Some(spaced);
    }

    pub(crate) fn mark(&mut self, depth: usize) {
        self.marks.truncate(depth);
        self.marks.resize(depth + 1, Mark { length: self.text.len(), constants: self.constants });
    }

    /// Takes back everything since the last mark at `depth`.
    pub(crate) fn rewind(&mut self, depth: usize) {
        self.marks.truncate(depth + 1);
        let mark = self.marks[depth];
        self.text.truncate(mark.length);
        self.constants = mark.constants;
        let ends_in_constant =
            self.text.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with('$');
        self.constant_end = if ends_in_constant { mark.length } else { 0 };
    }

    pub(crate) fn finish(mut self) -> String {
        if self.text.len() > MAX_TEXT_BYTES {
            let half = (MAX_TEXT_BYTES - GAP.len()) / 2;
            let head = self.text[..boundary_before(&self.text, half)].trim_end();
            let tail = &self.text[boundary_before(&self.text, self.text.len() - half + 3)..];
            return [head, GAP, tail.trim_start()].concat();
        }
        self.text.shrink_to_fit();
        self.text
    }

    fn space(&mut self, spaced: bool, would_join: bool) {
        let spaced = self.next_spaced.take().unwrap_or(spaced);
        if (spaced || would_join) && !self.text.is_empty() {
            self.text.push(' ');
        }
    }

    /// Keeps only what can still be shown: the start, and what comes before each possible end.
    fn compact_if_long(&mut self) {
        if self.text.len() <= 2 * self.length_after_compacting + SLACK_BYTES {
            return;
        }
        let mut copied = boundary_before(&self.text, MAX_TEXT_BYTES);
        let mut kept = self.text[..copied].to_owned();
        let mut length = self.text.len();
        for end in self.marks.iter_mut().map(|mark| &mut mark.length).chain([&mut length]) {
            if *end >= copied {
                let from =
                    boundary_before(&self.text, end.saturating_sub(MAX_TEXT_BYTES)).max(copied);
                kept.push_str(&self.text[from..*end]);
                copied = std::mem::replace(end, kept.len());
            }
        }
        self.length_after_compacting = kept.len();
        self.constant_end = 0;
        self.text = kept;
    }
}

pub(crate) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$' | '\u{80}'..)
}

fn boundary_before(text: &str, at: usize) -> usize {
    (0..=at).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0)
}
