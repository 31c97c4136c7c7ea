//! Turns text and numbers into what a page shows. Templates pass variables by reference.

use std::fmt::{self, Write};

use askama::Template;
use askama::filters::{Escaper, Html, Safe};
use holdpoint_core::Timestamp;
use holdpoint_runtime::base::code::Line;
pub(super) use holdpoint_runtime::base::text::grouped;
use holdpoint_runtime::base::text::{
    Mark, MarkKind, is_invisible, marks_and_padding, reveal_only, right_to_left_words, spell,
};

/// How many characters of a text are shown where a hold or an audit entry is only named.
pub(super) const ABRIDGED: usize = 500;

/// How many characters of a question head its hold.
pub(super) const HEADLINE: usize = 140;

/// HTML that a template prints as it is.
pub(super) type Markup = Safe<String>;

/// Escapes whatever else a template prints, and spells out its invisible characters. `askama.toml` names it.
#[derive(Clone, Copy)]
pub(super) struct RevealingEscaper;

impl Escaper for RevealingEscaper {
    fn write_escaped_str<W: Write>(&self, out: W, text: &str) -> fmt::Result {
        // It also writes what forms send back, where a mark on a visible letter would change the value.
        Html.write_escaped_str(out, &reveal_only(text, |mark| mark.kind == MarkKind::Invisible))
    }
}

pub(super) fn render(template: impl Template) -> Markup {
    Safe(template.to_string())
}

/// Markup for text in which every character counts. A highlight tells a real mark from text that merely spells one.
pub(super) fn exact(text: &str) -> Markup {
    highlight(text, marks_and_padding(text).into_iter(), escape)
}

/// Like [`exact`], but its words keep their order from left to right, in whatever script.
pub(super) fn code_line(line: &Line<'_>) -> Markup {
    highlight(line.text, line.marks.iter().copied(), |markup, piece| {
        let mut done = 0;
        for word in right_to_left_words(piece) {
            escape(markup, &piece[done..word.start]);
            markup.push_str("<bdi>");
            done = word.end;
            escape(markup, &piece[word]);
            markup.push_str("</bdi>");
        }
        escape(markup, &piece[done..]);
    })
}

/// Like [`exact`], but it leaves alone what joining scripts and typography need.
pub(super) fn prose(text: &str) -> Markup {
    let is_typography = |mark: &Mark| match (text[..mark.at].chars().next_back(), mark.character) {
        (_, '\u{a0}' | '\u{202f}' | '\u{3000}') => true,
        (Some(before), '\u{200c}' | '\u{200d}') => !before.is_ascii() && !is_invisible(before),
        _ => false,
    };
    highlight(text, marks_and_padding(text).into_iter().filter(|mark| !is_typography(mark)), escape)
}

fn escape(markup: &mut String, piece: &str) {
    let _ = Html.write_escaped_str(markup, piece);
}

fn highlight(text: &str, marks: impl Iterator<Item = Mark>, plain: fn(&mut String, &str)) -> Markup {
    Safe(spell(text, marks, plain, |markup, mark| {
        markup.push_str(&format!("<mark class=\"unseen\">{mark}</mark>"))
    }))
}

/// Its first line, cut down to so many characters. An ellipsis stands for whatever is left out.
pub(super) fn first_line(text: &str, characters: usize) -> String {
    let mut lines = text.trim().lines();
    let first = shorten(lines.next().unwrap_or_default(), characters);
    if lines.next().is_some() && !first.ends_with('…') { first + " …" } else { first }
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

/// As RFC 3339.
pub(super) fn instant(time: &Timestamp) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(time.0).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use holdpoint_runtime::base::code::{Language, list_lines};

    use super::{code_line, duration, exact, grouped, prose};

    #[test]
    fn only_prose_keeps_the_joiners_of_scripts() {
        let persian = "می\u{200c}روم";
        assert_eq!(prose(persian).to_string(), persian);
        assert_eq!(exact(persian).to_string().matches("<mark").count(), 1);
        assert_eq!(prose("<a\u{200d}b").to_string(), "&#60;a<mark class=\"unseen\">⟦U+200D⟧</mark>b");
    }

    #[test]
    fn the_words_of_a_command_cannot_change_places() {
        let shown = code_line(&list_lines(Language::Shell, "cp אא/בב גג")[0]).to_string();
        assert_eq!(shown, "cp <bdi>אא</bdi>/<bdi>בב</bdi> <bdi>גג</bdi>");
    }

    #[test]
    fn numbers_are_short_enough_to_scan() {
        let shown = [-5, 950, 1250, 61_000, 3_660_000, 90_000_000].each_ref().map(duration);
        assert_eq!(shown, ["0 ms", "950 ms", "1.2 s", "1 min 1 s", "1 h 1 min", "1 d 1 h"]);
        assert_eq!([999, 1000, 1_002_030].map(grouped), ["999", "1,000", "1,002,030"]);
    }
}
