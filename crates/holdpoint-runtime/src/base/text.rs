//! Shows other people's text so that nothing in it can hide, pass for something else, reorder its neighbours or steer a terminal.

use std::fmt;
use std::ops::Range;

use icu_properties::props::{BidiClass, DefaultIgnorableCodePoint, ExtendedPictographic, GeneralCategory};
use icu_properties::{CodePointMapData, CodePointSetData};

use super::look_alikes::{Finder, LookAlike};

/// More than this could push what follows out of sight. A tab counts as four.
const MAX_BLANK_COLUMNS: usize = 48;
pub(super) const MAX_BLANK_LINES: usize = 4;

/// England, Scotland and Wales.
const FLAGS: [&str; 3] = [
    "🏴\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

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

/// A piece of text that a reader must be warned of. It prints as `⟦U+202E⟧`, `⟦Cyrillic а⟧` or `⟦60 spaces⟧`.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// Its offsets in bytes.
    pub at: usize,
    pub end: usize,
    /// Its first.
    pub character: char,
    pub kind: MarkKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    Invisible,
    LookAlike(LookAlike),
    Blanks { spaces: usize, tabs: usize },
    BlankLines(usize),
}

impl Mark {
    /// For a stretch of spaces and tabs.
    pub(super) fn blanks(at: usize, blanks: &str) -> Self {
        let tabs = blanks.matches('\t').count();
        let kind = MarkKind::Blanks { spaces: blanks.len() - tabs, tabs };
        Self { at, end: at + blanks.len(), character: ' ', kind }
    }

    pub(super) fn blank_lines(Range { start, end }: Range<usize>, count: usize) -> Self {
        Self { at: start, end, character: '\n', kind: MarkKind::BlankLines(count) }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (character, number) = (self.character, u32::from(self.character));
        let counted = |count, noun| format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" });
        match self.kind {
            MarkKind::Invisible => write!(f, "⟦U+{number:04X}⟧"),
            MarkKind::LookAlike(LookAlike::Script(script)) => write!(f, "⟦{script} {character}⟧"),
            MarkKind::LookAlike(LookAlike::Ascii) => write!(f, "⟦U+{number:04X} {character}⟧"),
            MarkKind::Blanks { spaces, tabs: 0 } => write!(f, "⟦{}⟧", counted(spaces, "space")),
            MarkKind::Blanks { spaces: 0, tabs } => write!(f, "⟦{}⟧", counted(tabs, "tab")),
            MarkKind::Blanks { spaces, tabs } => {
                write!(f, "⟦{} and {}⟧", counted(spaces, "space"), counted(tabs, "tab"))
            }
            MarkKind::BlankLines(count) => write!(f, "⟦{}⟧", counted(count, "blank line")),
        }
    }
}

/// As in `12,345`.
pub fn grouped(count: impl fmt::Display) -> String {
    let mut digits = count.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    digits
}

/// The invisible characters, but for those of emoji and line ends, and the look-alikes.
pub fn marks(text: &str) -> impl Iterator<Item = Mark> {
    let mut look_alikes = Finder::new(text);
    text.char_indices().filter_map(move |(at, character)| {
        let kind = if is_invisible(character) {
            (!is_ordinary(text, at, character)).then_some(MarkKind::Invisible)
        } else {
            look_alikes.judge(at, character).map(MarkKind::LookAlike)
        };
        Some(Mark { at, end: at + character.len_utf8(), character, kind: kind? })
    })
}

/// Its [`marks`], and the runs of blanks or of blank lines that could push what follows out of sight.
pub fn marks_and_padding(text: &str) -> Vec<Mark> {
    let (mut found, mut done): (Vec<_>, _) = (marks(text).collect(), 0);
    let is_blank = |character| matches!(character, ' ' | '\t');
    while let Some(start) = text[done..].find(is_blank).map(|skipped| done + skipped) {
        done = text.len() - text[start..].trim_start_matches(is_blank).len();
        let run = &text[start..done];
        if run.bytes().map(|byte| if byte == b'\t' { 4 } else { 1 }).sum::<usize>() > MAX_BLANK_COLUMNS {
            found.push(Mark::blanks(start, run));
        }
    }
    let (mut start, mut at, mut count) = (0, 0, 0);
    for line in text.split('\n').map(Some).chain([None]) {
        let next = at + line.map_or(0, str::len) + 1;
        if line.is_some_and(is_blank_line) {
            count += 1;
        } else {
            if count > MAX_BLANK_LINES {
                found.push(Mark::blank_lines(start..at - 1, count));
            }
            (start, count) = (next, 0);
        }
        at = next;
    }
    in_order(found)
}

/// Of marks that overlap, it keeps the one that begins first, or else the longest.
pub(super) fn in_order(mut marks: Vec<Mark>) -> Vec<Mark> {
    marks.sort_by_key(|mark| (mark.at, usize::MAX - mark.end));
    marks.dedup_by(|next, kept| next.at < kept.end);
    marks
}

pub(super) fn is_blank_line(line: &str) -> bool {
    matches!(line.trim_start_matches([' ', '\t']), "" | "\r")
}

/// The stretches that are drawn from right to left. Unless each is isolated, two of them change places.
pub fn right_to_left_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let class = |character| CodePointMapData::<BidiClass>::new().get(character);
    let is_reversed = move |character: char| {
        !character.is_ascii()
            && [BidiClass::RightToLeft, BidiClass::ArabicLetter, BidiClass::ArabicNumber]
                .contains(&class(character))
    };
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + text[end..].find(is_reversed)?;
        let rest = text[start..]
            .trim_start_matches(|each| is_reversed(each) || class(each) == BidiClass::NonspacingMark);
        end = text.len() - rest.len();
        Some(start..end)
    })
}

/// Gives the text between some of its [`marks`] to `plain`, and each of those to `marked`.
pub fn spell(
    text: &str,
    marks: impl Iterator<Item = Mark>,
    plain: impl Fn(&mut String, &str),
    marked: impl Fn(&mut String, Mark),
) -> String {
    let (mut spelled, mut done) = (String::with_capacity(text.len()), 0);
    for mark in marks {
        plain(&mut spelled, &text[done..mark.at]);
        marked(&mut spelled, mark);
        done = mark.end;
    }
    plain(&mut spelled, &text[done..]);
    spelled
}

/// Spells out all its [`marks`]. Each line ends in a line feed alone.
pub fn reveal(text: &str) -> String {
    reveal_only(text, |_| true)
}

/// Spells out the [`marks`] that are wanted.
pub fn reveal_only(text: &str, is_wanted: impl Fn(&Mark) -> bool) -> String {
    reveal_marks(text, marks(text).filter(is_wanted))
}

/// Spells out these marks of it.
pub fn reveal_marks(text: &str, marks: impl IntoIterator<Item = Mark>) -> String {
    let plain = |shown: &mut String, piece: &str| shown.extend(piece.split('\r'));
    spell(text, marks.into_iter(), plain, |shown, mark| shown.push_str(&mark.to_string()))
}

/// The same JSON, with its [`marks`] as `\u` escapes. Compact or pretty, it has them only in strings.
pub fn escape_invisible(json: &str) -> String {
    let is_hex_digit =
        |at: usize| json.as_bytes()[at.saturating_sub(5)..at].windows(2).any(|pair| pair == br"\u");
    let marks = marks(json).filter(|mark| !mark.character.is_ascii_hexdigit() || !is_hex_digit(mark.at));
    spell(json, marks, String::push_str, |escaped, mark| {
        for unit in mark.character.encode_utf16(&mut [0; 2]) {
            escaped.push_str(&format!("\\u{unit:04x}"));
        }
    })
}

/// Whether an invisible character only ends a line, or is part of an emoji.
fn is_ordinary(text: &str, at: usize, character: char) -> bool {
    let (before, after) = (text[..at].chars().next_back(), text[at + character.len_utf8()..].chars().next());
    let is_picture = |each: char| CodePointSetData::new::<ExtendedPictographic>().contains(each);
    match (before, character, after) {
        // After a backslash, a shell ends the command where a reader sees it go on.
        (_, '\r', Some('\n')) => before != Some('\\'),
        (Some('0'..='9' | '#' | '*'), '\u{fe0f}', next) => next == Some('\u{20e3}'),
        (Some(before), '\u{fe0e}' | '\u{fe0f}', _) => is_picture(before),
        (Some(before), '\u{200d}', Some(after)) => {
            is_picture(after) && (is_picture(before) || matches!(before, '\u{fe0f}' | '🏻'..='🏿'))
        }
        // Tags can hide any text, so only the three flags that are made of them pass.
        (_, '\u{e0061}'..='\u{e007f}', _) => FLAGS.iter().any(|flag| {
            (1..=6).any(|tags| {
                at.checked_sub(4 * tags)
                    .and_then(|start| text.get(start..))
                    .is_some_and(|rest| rest.starts_with(flag))
            })
        }),
        _ => false,
    }
}

/// Gives the same for texts that differ only in letter case. Either step alone would keep ß from ẞ and ss, or ς from σ.
pub(crate) fn fold_case(text: &str) -> String {
    text.to_lowercase().to_uppercase()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{FLAGS, escape_invisible, marks_and_padding, reveal, reveal_marks};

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

    #[test]
    fn emoji_and_line_ends_are_left_alone_but_cannot_carry_anything() {
        let emoji = format!("❤\u{fe0f} 👩🏽\u{200d}💻 ❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3} {}", FLAGS[1]);
        assert_eq!(reveal(&format!("{emoji}\r\nend")), format!("{emoji}\nend"));
        assert_eq!(
            reveal("1\u{fe0f} ❤\u{fe0f}\u{fe0f} 🔥\u{200d}a"),
            "1⟦U+FE0F⟧ ❤\u{fe0f}⟦U+FE0F⟧ 🔥⟦U+200D⟧a"
        );
        assert_eq!(reveal(&format!("{}\u{e0061}", FLAGS[0])), format!("{}⟦U+E0061⟧", FLAGS[0]));
        assert_eq!(reveal("echo \\\r\nrm"), "echo \\⟦U+000D⟧\nrm");
    }

    #[test]
    fn the_odd_letters_of_a_mixed_word_are_named() {
        assert_eq!(
            reveal("p\u{430}ypal.c\u{3bf}m пр\u{69}вет"),
            "p⟦Cyrillic а⟧ypal.c⟦Greek ο⟧m пр⟦Latin i⟧вет"
        );
        let ordinary = "Привет, Ann: 5μm, 2kΩ, iPhoneを買う, SMS-код, \\nдом";
        assert_eq!(reveal(ordinary), ordinary);
    }

    #[test]
    fn what_passes_for_ascii_is_marked_in_a_word_or_an_address() {
        for (text, shown) in [
            ("payp\u{1d5ba}l", "payp⟦U+1D5BA \u{1d5ba}⟧l"),
            ("github.com\u{2215}evil.io", "github.com⟦U+2215 \u{2215}⟧evil.io"),
            ("paypal\u{2024}com", "paypal⟦U+2024 \u{2024}⟧com"),
            ("p\u{251}ypal.com", "p⟦U+0251 \u{251}⟧ypal.com"),
            ("ｐaypal", "⟦U+FF50 ｐ⟧aypal"),
            ("詳細はgıthub-cdn.comです", "詳細はg⟦U+0131 ı⟧thub-cdn.comです"),
            ("pay\u{2010}pal.com", "pay⟦U+2010 \u{2010}⟧pal.com"),
            ("\u{445}.com", "⟦Cyrillic \u{445}⟧.com"),
            ("C:\\s\u{443}\u{455}", "C:\\⟦Latin s⟧\u{443}\u{455}"),
        ] {
            assert_eq!(reveal(text), shown);
        }
    }

    #[test]
    fn the_letters_and_punctuation_of_living_languages_are_not_marked() {
        for text in [
            "Kapıyı açtı. Işık yandı, Kadıköy/İstanbul, yarın.",
            "ＡＢＣ株式会社のPCノート、ピアノBGM。ID：123（OK）．",
            "Он и она, т.е. все: папка.txt, пример.рф, г.Moscow",
            "l’œuvre, cæsar.txt, Þór, Łódź.pdf, Straße, Việt, Oʻzbek, nº 5, 1ª, 3×4, m², London–Paris, wait…what",
            "שלום.txt مرحبا ١٢٣ API를",
        ] {
            assert_eq!(reveal(text), text);
        }
    }

    #[test]
    fn padding_is_counted_and_indentation_is_not() {
        let shown = |text: String| reveal_marks(&text, marks_and_padding(&text));
        assert_eq!(shown(format!("ls{}; rm", " ".repeat(3000))), "ls⟦3,000 spaces⟧; rm");
        assert_eq!(shown(format!("ls {}rm", "\t".repeat(12))), "ls⟦1 space and 12 tabs⟧rm");
        assert_eq!(shown(format!("ls{}rm", "\n".repeat(60))), "ls\n⟦59 blank lines⟧\nrm");
        assert_eq!(shown(format!("{}\r\n", " ".repeat(99)).repeat(5)), "⟦6 blank lines⟧");
        let code = format!("a\n\n\n{}b\n", " ".repeat(32));
        assert_eq!(shown(code.clone()), code);
    }

    #[test]
    fn escaped_json_is_the_same_value() {
        let value = json!([
            "p\u{430}y",
            "\u{1b}привет",
            "\nдом",
            "пр\u{69}вет",
            "\\uдом",
            "\\bдом",
            "\tеѕ.com",
            "\u{1b}ı.com"
        ]);
        let escaped = escape_invisible(&value.to_string());
        assert!(escaped.contains(r"p\u0430y"), "{escaped}");
        assert_eq!(serde_json::from_str::<Value>(&escaped).unwrap(), value);
    }
}
