//! Turns text and numbers into what a page shows. Templates pass variables by reference.

use std::fmt::{self, Display, Write};

use askama::Template;
use askama::filters::{Escaper, Html, Safe};
use holdpoint_core::Timestamp;
use holdpoint_runtime::base::text::{is_invisible, reveal};

/// How many characters of a text are shown where a hold or an audit entry is only named.
pub(super) const ABRIDGED: usize = 500;

/// HTML that a template prints as it is.
pub(super) type Markup = Safe<String>;

/// Escapes whatever else a template prints, and spells out its invisible characters. `askama.toml` names it.
#[derive(Clone, Copy)]
pub(super) struct RevealingEscaper;

impl Escaper for RevealingEscaper {
    fn write_escaped_str<W: Write>(&self, out: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(out, &reveal(text))
    }
}

pub(super) fn render(template: impl Template) -> Markup {
    Safe(template.to_string())
}

/// Markup for text in which every character counts. A highlight tells a real invisible character from
/// text that merely spells one.
pub(super) fn exact(text: &str) -> Markup {
    mark(text, |_, _| false)
}

/// Like [`exact`], but it leaves alone what emoji, joining scripts and typography need.
pub(super) fn prose(text: &str) -> Markup {
    mark(&text.replace("\r\n", "\n"), |before, character| match character {
        '\u{a0}' | '\u{202f}' | '\u{3000}' => true,
        '\u{200d}' if before == '\u{fe0f}' => true,
        '\u{200c}' | '\u{200d}' | '\u{fe0f}' => !before.is_ascii() && !is_invisible(before),
        _ => false,
    })
}

fn mark(text: &str, is_harmless: impl Fn(char, char) -> bool) -> Markup {
    let mut markup = String::with_capacity(text.len());
    let (mut done, mut before) = (0, ' ');
    for (at, character) in text.char_indices() {
        if is_invisible(character) && !is_harmless(before, character) {
            let _ = Html.write_escaped_str(&mut markup, &text[done..at]);
            let _ = write!(markup, "<mark class=\"unseen\">⟦U+{:04X}⟧</mark>", u32::from(character));
            done = at + character.len_utf8();
        }
        before = character;
    }
    let _ = Html.write_escaped_str(&mut markup, &text[done..]);
    Safe(markup)
}

/// Cuts a text down to so many characters and an ellipsis.
pub(super) fn shorten(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

pub(super) fn abridge(text: &str) -> String {
    shorten(text, ABRIDGED)
}

/// Milliseconds, in the one or two units that matter.
pub(super) fn duration(&milliseconds: &i64) -> String {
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
pub(super) fn grouped(count: impl Display) -> String {
    let mut digits = count.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    digits
}

/// As RFC 3339.
pub(super) fn instant(time: &Timestamp) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(time.0).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::{duration, exact, grouped, prose};

    #[test]
    fn only_prose_keeps_the_joiners_of_emoji() {
        let emoji = "❤\u{fe0f}\u{200d}🔥";
        assert_eq!(prose(emoji).to_string(), emoji);
        assert_eq!(exact(emoji).to_string().matches("<mark").count(), 2);
        assert_eq!(prose("<a\u{200d}b").to_string(), "&#60;a<mark class=\"unseen\">⟦U+200D⟧</mark>b");
    }

    #[test]
    fn numbers_are_short_enough_to_scan() {
        let shown = [-5, 950, 1250, 61_000, 3_660_000, 90_000_000].each_ref().map(duration);
        assert_eq!(shown, ["0 ms", "950 ms", "1.2 s", "1 min 1 s", "1 h 1 min", "1 d 1 h"]);
        assert_eq!([999, 1000, 1_002_030].map(grouped), ["999", "1,000", "1,002,030"]);
    }
}
