//! The form of a URL that may be stored and shown.
//!
//! Hosted services put a key anywhere in a path, in no fixed shape. So a segment is taken for a secret
//! unless it is plainly a word, and a tag such as `[redacted-3f9a2c1b]` stands in for it.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::Digest;

/// No service issues a key that is this short and has no capital and hardly a digit.
const MAX_WORD_BYTES: usize = 11;
/// As in `v2` and `oauth2`.
const MAX_WORD_DIGITS: usize = 1;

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
    is_word || is_tag(segment)
}

fn is_tag(segment: &str) -> bool {
    let digest = segment.strip_prefix(TAG_START).and_then(|rest| rest.strip_suffix(']'));
    digest.is_some_and(|digest| digest.len() == TAG_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Address;

    fn shown(url: &str) -> String {
        public_url(&url.parse().unwrap())
    }

    #[test]
    fn words_are_shown_and_anything_else_is_not() {
        let plain = "https://tools.example:8443/api/v1beta/@acme/my-bank//mcp/";
        assert_eq!(shown(&format!("{plain}?key=1#top").replace("//tools", "//me:pw@tools")), plain);
        for secret in ["Zm9v", "a1b2", "correct-horse", "0b9c1f6e-7a52-4c1d-9e0f-2f6a3b8d4c57", "mcp;k=v"] {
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
