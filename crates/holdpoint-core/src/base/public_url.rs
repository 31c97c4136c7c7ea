//! The form of a URL that may be stored and shown.
//!
//! Hosted services put a key anywhere in a path, in no fixed shape. So a segment is taken for a secret
//! unless it is plainly made of words, versions and dates, and a tag such as `[redacted-3f9a2c1b]` stands in for it.

use percent_encoding::percent_decode_str;
use url::Url;

use super::digest::Digest;

/// No service issues a key that is this short and has no capital and hardly a digit.
const MAX_WORD_BYTES: usize = 11;
/// As in `v2` and `oauth2`.
const MAX_WORD_DIGITS: usize = 1;

/// Only a part with one of these endings may be longer, as `documentation` is.
const LONG_WORD_ENDINGS: [&str; 9] = ["ance", "ence", "ice", "ing", "ion", "ity", "ive", "ment", "ture"];
const MAX_LONG_WORD_BYTES: usize = 16;
/// As in `http` and `html`.
const MAX_CONSONANTS: usize = 4;
/// Enough for a version and a date.
const MAX_PHRASE_DIGITS: usize = 10;

const TAG_START: &str = "[redacted-";
/// Enough of a digest to tell servers apart.
const TAG_CHARS: usize = 8;

/// A URL without its user info, query and fragment, and with a tag for each secret in its path.
pub fn public_url(url: &Url) -> String {
    let segments = url.path().split('/').map(|segment| match is_public(segment) {
        true => segment.into(),
        false => tags(segment).collect::<Vec<_>>().join("/"),
    });
    url.origin().ascii_serialization() + &segments.collect::<Vec<_>>().join("/")
}

/// The segments of a URL's path that [`public_url`] hides, as the URL spells them.
pub fn path_secrets(url: &Url) -> impl Iterator<Item = &str> {
    url.path().split('/').filter(|segment| !is_public(segment))
}

/// Whether a part of this URL's path has been replaced by a tag.
pub fn is_redacted(url: &Url) -> bool {
    url.path().split('/').any(is_tag)
}

/// A tag for each segment of a path, whatever its case and escapes. A tag stays as it is.
pub(crate) fn tags(path: &str) -> impl Iterator<Item = String> + use<> {
    let tag = |segment: &str| match is_tag(segment) {
        true => segment.into(),
        false => format!("{TAG_START}{}]", &Digest::of_bytes(segment.as_bytes()).to_string()[..TAG_CHARS]),
    };
    let path = percent_decode_str(path).decode_utf8_lossy().to_lowercase();
    path.split('/').filter(|segment| !segment.is_empty()).map(tag).collect::<Vec<_>>().into_iter()
}

fn is_public(segment: &str) -> bool {
    let others = segment.bytes().filter(|byte| !byte.is_ascii_lowercase() && !b"-_.@".contains(byte));
    let is_word = segment.len() <= MAX_WORD_BYTES
        && others.clone().all(|byte| byte.is_ascii_digit())
        && others.count() <= MAX_WORD_DIGITS;
    is_word || is_phrase(segment) || is_tag(segment)
}

/// As in `customer-support`, `v1.0` and `2025-06-18`.
fn is_phrase(segment: &str) -> bool {
    let parts: Vec<_> = segment.trim_start_matches('@').split(['-', '_', '.']).collect();
    // Keys that people must type come in groups of one length.
    let is_grouped = parts.len() > 3 && parts.iter().all(|part| part.len() == parts[0].len());
    !is_grouped
        && segment.bytes().filter(u8::is_ascii_digit).count() <= MAX_PHRASE_DIGITS
        && parts.into_iter().all(|part| is_number(part) || is_version(part) || reads_as_a_word(part))
}

/// A short one, or a date such as `20250618`.
fn is_number(part: &str) -> bool {
    part.bytes().all(|byte| byte.is_ascii_digit())
        && (part.len() <= 4 || (part.len() == 8 && part.starts_with("20")))
}

/// As in `v10` and `v1beta2`.
fn is_version(part: &str) -> bool {
    let Some(version) = part.strip_prefix('v') else { return false };
    let stage = version.trim_matches(|c: char| c.is_ascii_digit());
    is_number(version) || (matches!(stage, "alpha" | "beta") && version.len() <= stage.len() + 2)
}

/// Whether text is short, in lower case and can be pronounced, as no key is.
pub fn reads_as_a_word(part: &str) -> bool {
    let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
    let may_be_long = LONG_WORD_ENDINGS.iter().any(|ending| letters.trim_end_matches('s').ends_with(ending));
    part.len() <= if may_be_long { MAX_LONG_WORD_BYTES } else { MAX_WORD_BYTES }
        && part.len() - letters.len() <= MAX_WORD_DIGITS
        && letters.bytes().all(|byte| byte.is_ascii_lowercase())
        && letters.split(['a', 'e', 'i', 'o', 'u', 'y']).all(|run| run.len() <= MAX_CONSONANTS)
}

fn is_tag(segment: &str) -> bool {
    let digest = segment.strip_prefix(TAG_START).and_then(|rest| rest.strip_suffix(']'));
    digest.is_some_and(|digest| digest.len() == TAG_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Address;

    fn shown(url: &str) -> String {
        public_url(&url.parse().unwrap())
    }

    #[test]
    fn words_are_shown_and_anything_else_is_not() {
        let plain = "https://tools.example:8443/api/v1beta/@acme/my-bank//mcp/";
        assert_eq!(shown(&format!("{plain}?key=1#top").replace("//tools", "//me:pw@tools")), plain);
        let phrases =
            "https://tools.example/customer-support/streamable-http/v1.0/2025-06-18/v1beta2/notifications";
        assert_eq!(shown(phrases), phrases);
        let uuid = "0b9c1f6e-7a52-4c1d-9e0f-2f6a3b8d4c57";
        let keys = [
            "sk-live-x7kq2mpz",
            "abcd-efgh-ijkl-mnop",
            "1234-5678-9012",
            "qzhwkvbamxtleprs",
            "sk_qzhwkvbmxt",
        ];
        for secret in ["Zm9v", "a1b2", uuid, "mcp;k=v"].into_iter().chain(keys) {
            let url = shown(&format!("https://tools.example/s/{secret}/mcp"));
            assert!(url.starts_with("https://tools.example/s/[redacted-") && url.ends_with("]/mcp"), "{url}");
            assert_eq!(shown(&url), url);
        }
    }

    #[test]
    fn a_public_url_has_the_address_of_the_whole_one_and_of_no_other() {
        let address = |url: &str| Address::of(&url.parse().unwrap());
        let whole = address("http://bank.example/Key123/mcp");
        for path in ["Key123/mcp", "key123/MCP", "Key123%2Fmcp", "%4Bey123/%2F/mcp/"] {
            assert_eq!(address(&shown(&format!("http://bank.example/{path}"))), whole, "{path}");
        }
        assert_ne!(address(&shown("http://bank.example/Key124/mcp")), whole);
    }
}
