//! The one step from outside bytes to JSON text. Whatever is ill-formed becomes U+FFFD.
//!
//! Servers cut text inside an emoji, or pass a file's bytes on, and `serde_json` would refuse the whole message.
//! This works on the text, since the parser that follows may be another library's.

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::{Decoder, UTF_8};
use memchr::memmem;
use regex::{Captures, Regex};
use serde::Serialize;

const REPLACEMENT: &str = "\u{fffd}";

/// Captures half a surrogate pair. An escaped backslash and a whole pair are matched only to be passed over.
static HALVES: LazyLock<Regex> = LazyLock::new(|| {
    let (high, low) = (r"\\u[dD][89abAB][[:xdigit:]]{2}", r"\\u[dD][c-fC-F][[:xdigit:]]{2}");
    Regex::new(&format!(r"(?:\\\\|{high}{low})+|(?<high>{high})|(?<low>{low})"))
        .expect("the pattern is valid")
});

/// Whether decoding has replaced anything in a message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Repairs(bool);

impl Repairs {
    /// Why a part that must be exact is refused.
    pub const PROBLEM: &str = "half a surrogate pair, or bytes that are not UTF-8";

    /// Gives JSON as well-formed text. Escapes of whole characters and the digits of numbers stay as they are.
    pub fn decode<'a>(&mut self, json: &'a [u8]) -> Cow<'a, str> {
        let mut text = String::from_utf8_lossy(json);
        if halves(&text).next().is_some() {
            text = replace_halves(&text, |_| Some(REPLACEMENT.into())).into();
        }
        self.0 |= matches!(text, Cow::Owned(_));
        text
    }

    /// Whether this part of the message may differ from what was sent. Arguments must not.
    pub fn may_affect(self, part: &impl Serialize) -> bool {
        self.0 && serde_json::to_string(part).is_ok_and(|json| json.contains(REPLACEMENT))
    }
}

/// [`Repairs::decode`] for a message in which nothing has to be exact.
pub fn decode(json: &[u8]) -> Cow<'_, str> {
    Repairs::default().decode(json)
}

/// Makes a stream's pieces UTF-8 for the parser of its events, wherever they break.
#[expect(missing_debug_implementations, reason = "its decoder has none")]
pub struct Utf8Pieces(Decoder);

impl Default for Utf8Pieces {
    fn default() -> Self {
        Self(UTF_8.new_decoder_with_bom_removal())
    }
}

impl Utf8Pieces {
    /// Keeps the start of a character back for the next piece.
    pub fn decode(&mut self, piece: &[u8], repairs: &mut Repairs) -> String {
        let mut text = String::with_capacity(self.0.max_utf8_buffer_length(piece.len()).unwrap_or_default());
        repairs.0 |= self.0.decode_to_string(piece, &mut text, false).2;
        text
    }
}

/// Whether a string in this event ends with the first half of a character, which the next event may complete.
pub fn ends_in_half(event: &str) -> bool {
    halves(event).any(|half| is_at_end(event, &half))
}

/// Moves the second half of a character from the start of a string in `next` to its first half in `event`.
///
/// A provider may send one delta in several fields. Halves that pair up in no single way are left as they are.
pub fn join_halves(event: &mut String, next: &mut String) {
    let firsts = halves(event).filter(|half| is_at_end(event, half)).count();
    let seconds = halves(next).filter(|half| is_at_start(next, half));
    let seconds: Vec<_> = seconds.map(|half| half.get_match().as_str()).collect();
    let Some(&second) = seconds.first() else { return };
    if seconds == vec![second; firsts] {
        *event =
            replace_halves(event, |half| is_at_end(event, half).then(|| format!("{}{second}", &half[0])));
        *next = replace_halves(next, |half| is_at_start(next, half).then(String::new));
    }
}

fn halves(json: &str) -> impl Iterator<Item = Captures<'_>> {
    // Most messages have no surrogate, and this search is many times faster.
    let has_any = [br"\ud", br"\uD"].iter().any(|start| memmem::find(json.as_bytes(), *start).is_some());
    has_any.then(|| HALVES.captures_iter(json).filter(is_half)).into_iter().flatten()
}

fn replace_halves(json: &str, with: impl Fn(&Captures<'_>) -> Option<String>) -> String {
    let replace = |found: &Captures<'_>| {
        Some(found).filter(|found| is_half(found)).and_then(&with).unwrap_or_else(|| found[0].into())
    };
    HALVES.replace_all(json, replace).into_owned()
}

fn is_half(found: &Captures<'_>) -> bool {
    found.name("high").or(found.name("low")).is_some()
}

fn is_at_end(json: &str, half: &Captures<'_>) -> bool {
    half.name("high").is_some_and(|high| json[high.end()..].starts_with('"'))
}

fn is_at_start(json: &str, half: &Captures<'_>) -> bool {
    let before = half.name("low").and_then(|low| json[..low.start()].strip_suffix('"'));
    before.is_some_and(|before| !before.ends_with('\\'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_ill_formed_is_replaced() {
        let cases: [(&[u8], &str, bool); 8] = [
            (br#""paid \ud83d""#, "paid \u{fffd}", true),
            (br#""\uDE00\uD83D\u00e9""#, "\u{fffd}\u{fffd}é", true),
            (br#""\ud83d\ud83d\ude00\ude00""#, "\u{fffd}😀\u{fffd}", true),
            (br#""\\\ud83d\n""#, "\\\u{fffd}\n", true),
            (br#""\\ud83d\ude00""#, "\\ud83d\u{fffd}", true),
            (b"\"caf\xe9 \xf0\x9f\"", "caf\u{fffd} \u{fffd}", true),
            (br#""\\ud83d \ud83d\ude00 \ud7ff""#, "\\ud83d 😀 \u{d7ff}", false),
            (br#""\ufffd""#, "\u{fffd}", false),
        ];
        for (json, expected, is_repaired) in cases {
            let mut repairs = Repairs::default();
            let text: String = serde_json::from_str(&repairs.decode(json)).unwrap();
            assert_eq!((text.as_str(), repairs.may_affect(&text)), (expected, is_repaired));
            assert!(!repairs.may_affect(&"another part"));
        }
    }

    #[test]
    fn a_character_is_whole_wherever_a_stream_breaks() {
        let (mut pieces, mut repairs) = (Utf8Pieces::default(), Repairs::default());
        let whole: String = "a😀".bytes().map(|byte| pieces.decode(&[byte], &mut repairs)).collect();
        assert_eq!((whole.as_str(), repairs.0), ("a😀", false));
        assert_eq!(pieces.decode(b"\xf0\x9f\"", &mut repairs), "\u{fffd}\"");
        assert!(repairs.0);
    }

    #[test]
    fn halves_are_joined_only_where_they_pair_up() {
        let join = |event: &str, next: &str| {
            let (mut event, mut next) = (event.to_owned(), next.to_owned());
            join_halves(&mut event, &mut next);
            format!("{event} {next}")
        };
        assert_eq!(
            join(r#"["a\ud83d","a\ud83d"]"#, r#"["\ude00\ud83d","\ude00\ud83d"]"#),
            r#"["a\ud83d\ude00","a\ud83d\ude00"] ["\ud83d","\ud83d"]"#
        );
        for (event, next) in [
            (r#""\ud83d""#, r#""\"\ude00""#),
            (r#""\ud83d.""#, r#""\ude00""#),
            (r#"["\ud83d","\ud83d"]"#, r#"["\ude00","\ude01"]"#),
        ] {
            assert_eq!(join(event, next), format!("{event} {next}"));
        }
    }
}
