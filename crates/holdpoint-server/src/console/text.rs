//! The filters that turn text and numbers into what a page shows.

use std::fmt::Write;

use holdpoint_runtime::base::text::is_invisible;
use minijinja::{HtmlEscape, Value};

/// Markup for text in which every character counts. A highlight tells a real invisible character from
/// text that merely spells one.
pub(super) fn exact(text: &str) -> Value {
    mark(text, |_, _| false)
}

/// Like [`exact`], but it leaves alone what emoji, joining scripts and typography need.
pub(super) fn prose(text: &str) -> Value {
    mark(&text.replace("\r\n", "\n"), |before, character| match character {
        '\u{a0}' | '\u{202f}' | '\u{3000}' => true,
        '\u{200d}' if before == '\u{fe0f}' => true,
        '\u{200c}' | '\u{200d}' | '\u{fe0f}' => !before.is_ascii() && !is_invisible(before),
        _ => false,
    })
}

fn mark(text: &str, is_harmless: impl Fn(char, char) -> bool) -> Value {
    let mut markup = String::with_capacity(text.len());
    let (mut done, mut before) = (0, ' ');
    for (at, character) in text.char_indices() {
        if is_invisible(character) && !is_harmless(before, character) {
            let (plain, number) = (HtmlEscape(&text[done..at]), u32::from(character));
            let _ = write!(markup, "{plain}<mark class=\"unseen\">⟦U+{number:04X}⟧</mark>");
            done = at + character.len_utf8();
        }
        before = character;
    }
    let _ = write!(markup, "{}", HtmlEscape(&text[done..]));
    Value::from_safe_string(markup)
}

/// Cuts a text down to so many characters and an ellipsis, and says whether it had to.
pub(super) fn shorten(text: &mut String, characters: usize) -> bool {
    let end = text.char_indices().nth(characters).map(|(end, _)| end);
    end.inspect(|&end| text.replace_range(end.., "…")).is_some()
}

/// Milliseconds, in the one or two units that matter.
pub(super) fn duration(milliseconds: i64) -> String {
    let (seconds, minutes, hours) = (milliseconds / 1000, milliseconds / 60_000, milliseconds / 3_600_000);
    match seconds {
        ..1 => format!("{} ms", milliseconds.max(0)),
        1..60 => format!("{seconds}.{} s", milliseconds % 1000 / 100),
        60..3600 => format!("{minutes} min {} s", seconds % 60),
        3600..86_400 => format!("{hours} h {} min", minutes % 60),
        _ => format!("{} d {} h", hours / 24, hours % 24),
    }
}

/// As in `12,345`.
pub(super) fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// Milliseconds since 1970, as RFC 3339.
pub(super) fn instant(milliseconds: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(milliseconds).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::{duration, exact, grouped, prose};

    #[test]
    fn only_prose_keeps_the_joiners_of_emoji() {
        let emoji = "❤\u{fe0f}\u{200d}🔥";
        assert_eq!(prose(emoji).to_string(), emoji);
        assert_eq!(exact(emoji).to_string().matches("<mark").count(), 2);
        assert_eq!(prose("<a\u{200d}b").to_string(), "&lt;a<mark class=\"unseen\">⟦U+200D⟧</mark>b");
    }

    #[test]
    fn numbers_are_short_enough_to_scan() {
        let shown = [-5, 950, 1250, 61_000, 3_660_000, 90_000_000].map(duration);
        assert_eq!(shown, ["0 ms", "950 ms", "1.2 s", "1 min 1 s", "1 h 1 min", "1 d 1 h"]);
        assert_eq!([999, 1_002_030].map(grouped), ["999", "1,002,030"]);
    }
}
