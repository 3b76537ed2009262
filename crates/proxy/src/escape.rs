//! Users' text on its way to a terminal.

/// Spells out, as `\u001b`, whatever would steer a terminal or reorder a line.
///
/// That is also JSON's escape, so a line of JSON keeps its meaning.
pub fn visible(text: &str) -> String {
    escape(text, |character| format!("\\u{:04x}", u32::from(character)))
}

/// The same in the notation of the console and of labels: `\u{1b}`, `\n`.
pub(crate) fn printable(text: &str) -> String {
    escape(text, |character| character.escape_default().to_string())
}

fn escape(text: &str, notation: fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || steers_layout(character) {
            shown += &notation(character);
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Unicode's bidirectional controls, and its line and paragraph separators.
pub fn steers_layout(character: char) -> bool {
    matches!(
        character,
        '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn marks_and_separators_are_spelled_out() {
        let shown = super::printable("\u{61c}\u{200e}\u{200f}\u{2028}\u{2029}表");
        assert_eq!(shown, r"\u{61c}\u{200e}\u{200f}\u{2028}\u{2029}表");
    }
}
