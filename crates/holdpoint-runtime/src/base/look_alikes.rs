//! Finds the characters that pass for others. The data on confusables is that of Unicode's UTS 39.

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup, Script};
use unicode_security::{GeneralSecurityProfile, skeleton};

/// Those whose letters pass for each other. Others, such as Korean, mix with Latin in ordinary text.
const SCRIPTS: [(Script, &str); 7] = [
    (Script::Latin, "Latin"),
    (Script::Cyrillic, "Cyrillic"),
    (Script::Greek, "Greek"),
    (Script::Armenian, "Armenian"),
    (Script::Cherokee, "Cherokee"),
    (Script::Coptic, "Coptic"),
    (Script::Lisu, "Lisu"),
];

/// These look like no Latin letter, and stand beside them in units such as μm and kΩ.
const DISTINCT_GREEK: &str = "δθλμξπφψΔΘΛΞΠΣΦΨΩ\u{2126}";

/// The most that a host name has between two dots.
const MAX_LABEL_BYTES: usize = 63;

/// Why a character may mislead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LookAlike {
    /// It is of this script, and passes for a letter of another.
    Script(&'static str),
    /// It passes for plain ASCII.
    Ascii,
}

/// Judges the characters of one text, which must come in their order.
pub(super) struct Finder<'a> {
    text: &'a str,
    word: Word,
}

#[derive(Default)]
struct Word {
    end: usize,
    is_ascii: bool,
    has_ascii_letter: bool,
    /// The place in [`SCRIPTS`] of most of its letters, or of the first among equals.
    script: Option<usize>,
    /// Whether it is part of a host name or the like, and all of it passes for ASCII.
    is_ascii_address: bool,
}

impl<'a> Finder<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            text,
            word: Word {
                end: if text.is_ascii() { text.len() } else { 0 },
                is_ascii: true,
                ..Word::default()
            },
        }
    }

    pub(super) fn judge(&mut self, at: usize, character: char) -> Option<LookAlike> {
        if at >= self.word.end {
            let (before, rest) = self.text.split_at(at);
            if !is_in_word(character) {
                return is_false_separator(before, character, &rest[character.len_utf8()..])
                    .then_some(LookAlike::Ascii);
            }
            if is_escape(before, character) {
                return None;
            }
            self.word = Word::read(before, rest);
        }
        self.word.judge(character)
    }
}

impl Word {
    fn read(before: &str, rest: &str) -> Self {
        let (word, after) = rest.split_at(rest.find(|next| !is_in_word(next)).unwrap_or(rest.len()));
        let end = before.len() + word.len();
        if word.is_ascii() {
            return Self { end, is_ascii: true, ..Self::default() };
        }
        let mut counts = [0; SCRIPTS.len()];
        word.chars().filter_map(script_of).for_each(|script| counts[script] += 1);
        Self {
            end,
            is_ascii: false,
            has_ascii_letter: word.contains(|each: char| each.is_ascii_alphabetic()),
            script: (0..counts.len()).rev().max_by_key(|script| counts[*script]),
            is_ascii_address: is_in_address(before, after)
                && word.chars().all(|each| each.is_ascii() || passes_for_ascii(each)),
        }
    }

    fn judge(&self, letter: char) -> Option<LookAlike> {
        if self.is_ascii {
            return None;
        }
        let script = script_of(letter);
        let named = script.map(|script| LookAlike::Script(SCRIPTS[script].1));
        if script.is_some() && script != self.script {
            return named;
        }
        // A letter of a living language, such as the Turkish ı, is suspect only in an address.
        let is_suspect = self.is_ascii_address || (self.has_ascii_letter && !letter.identifier_allowed());
        (is_suspect && !letter.is_ascii() && passes_for_ascii(letter))
            .then(|| named.filter(|named| *named != LookAlike::Script("Latin")).unwrap_or(LookAlike::Ascii))
    }
}

/// Chinese and Japanese have no spaces, so a word of another script ends at their letters.
fn is_in_word(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_alphanumeric();
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(character);
    let script = CodePointMapData::<Script>::new().get(character);
    (character.is_alphanumeric() || GeneralCategoryGroup::Mark.contains(category))
        && ![Script::Han, Script::Hiragana, Script::Katakana].contains(&script)
}

/// The `n` of `\n` is no part of the word that follows it in JSON or in code.
fn is_escape(before: &str, letter: char) -> bool {
    "bfnrtu".contains(letter) && before.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

/// The place in [`SCRIPTS`] of a letter that could pass for one of another script.
fn script_of(letter: char) -> Option<usize> {
    if DISTINCT_GREEK.contains(letter) || !letter.is_alphabetic() {
        return None;
    }
    let script = CodePointMapData::<Script>::new().get(letter);
    SCRIPTS.iter().position(|(known, _)| *known == script)
}

/// What it looks like. UTS 39 lacks some full-width forms, since it expects them to be normalised away.
fn prototype(character: char) -> String {
    match character {
        '！'..='～' => char::from((u32::from(character) - 0xfee0) as u8).into(),
        _ => skeleton(character.encode_utf8(&mut [0; 4])).collect(),
    }
}

/// A letter such as æ is listed as two, but nobody takes it for them.
fn passes_for_ascii(letter: char) -> bool {
    let prototype = prototype(letter);
    !prototype.is_empty() && prototype.is_ascii() && (prototype.len() == 1 || !letter.identifier_allowed())
}

/// Whether it passes for the punctuation that divides an address or a path.
fn is_false_separator(before: &str, character: char, after: &str) -> bool {
    let is_among_ascii = !character.is_ascii()
        && after.starts_with(|next: char| next.is_ascii_alphanumeric())
        && !before.ends_with(|last: char| last.is_alphabetic() && !last.is_ascii());
    is_among_ascii
        && match &*prototype(character) {
            "." | "/" | "\\" | "@" => true,
            "-" => is_in_address("", after),
            _ => false,
        }
}

/// Whether what stands between these is part of a host name, an e-mail address or a file name.
fn is_in_address(before: &str, after: &str) -> bool {
    let is_in_label = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let label = after.bytes().take(MAX_LABEL_BYTES).take_while(is_in_label).count();
    matches!(after.as_bytes()[label..], [b'.' | b'@', b'a'..=b'z', ..])
        || matches!(before.as_bytes(), [.., b'a'..=b'z', b'.' | b'@'])
}
