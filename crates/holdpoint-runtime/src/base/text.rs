//! Shows other people's text so that nothing in it can hide, reorder its neighbours or steer a terminal.

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory};
use icu_properties::{CodePointMapData, CodePointSetData};

/// Whether a reader would miss this character, or take it for a plain space. Line feeds and tabs show.
pub fn is_invisible(character: char) -> bool {
    use GeneralCategory::{
        Control, Format, LineSeparator, ParagraphSeparator, PrivateUse, SpaceSeparator, Unassigned,
    };
    const BLANK_BRAILLE: char = '\u{2800}';
    if character.is_ascii() {
        return character.is_ascii_control() && !matches!(character, '\n' | '\t');
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(character);
    matches!(
        category,
        Control | Format | LineSeparator | ParagraphSeparator | PrivateUse | SpaceSeparator | Unassigned
    ) || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character)
        || character == BLANK_BRAILLE
}

/// Spells each invisible character as its number, as in `⟦U+202E⟧`.
pub fn reveal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_invisible(character) {
            shown.push_str(&format!("⟦U+{:04X}⟧", u32::from(character)));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The same JSON, with invisible characters as `\u` escapes. Compact or pretty, it has them only in strings.
pub fn escape_invisible(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_invisible(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                escaped.push_str(&format!("\\u{unit:04x}"));
            }
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::reveal;

    #[test]
    fn whatever_could_hide_or_steer_is_spelled_out() {
        let shown = reveal("a\u{202e}b\u{200b}\u{1b}[2J\r\u{9b}\u{a0}\u{3164}\u{e0041}");
        assert_eq!(shown, "a⟦U+202E⟧b⟦U+200B⟧⟦U+001B⟧[2J⟦U+000D⟧⟦U+009B⟧⟦U+00A0⟧⟦U+3164⟧⟦U+E0041⟧");
    }

    #[test]
    fn ordinary_text_in_any_script_stays_as_it_is() {
        let text = "Zoe\u{308} नमस्ते שלום 日本語 🙂\n\tend";
        assert_eq!(reveal(text), text);
    }
}
