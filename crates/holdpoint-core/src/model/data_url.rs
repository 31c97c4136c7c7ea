//! Files and images that a message carries as URLs.

use data_encoding::BASE64;
use encoding_rs::{Encoding, UTF_8};
use percent_encoding::percent_decode_str;

/// As JSON, in which a control character takes six bytes. No model reads so much.
const MAX_TEXT_BYTES: usize = 24 << 20;

/// The parts of a `data:` URL, with its content as the client wrote it.
///
/// A browser's rules, which the `data-url` crate follows, would drop a text's line breaks and end it at a `#`.
#[derive(Clone, Copy, Debug)]
pub struct DataUrl<'a> {
    /// The media type, without its parameters.
    pub media_type: &'a str,
    /// The `charset` parameter.
    charset: Option<&'a str>,
    /// The content, still encoded.
    pub payload: &'a str,
    /// Whether the encoding is base64, and not percent signs.
    pub is_base64: bool,
}

impl<'a> DataUrl<'a> {
    /// Gives `None` for any other kind of URL.
    pub fn parse(url: &'a str) -> Option<Self> {
        let (head, payload) = url.strip_prefix("data:")?.split_once(',')?;
        let mut fields = head.split(';');
        let media_type = fields.next()?;
        let mut parameters = fields.filter_map(|field| field.split_once('='));
        let charset = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
        let charset = charset.map(|(_, label)| label.trim_matches('"'));
        Some(Self { media_type, charset, payload, is_base64: head.ends_with(";base64") })
    }

    /// The content, if it is text. The bytes decide, since clients label most files `octet-stream`.
    pub fn text(&self) -> Option<String> {
        if self.media_type == "application/pdf" {
            return None;
        }
        let bytes = if self.is_base64 {
            let mut lenient = BASE64.specification();
            (lenient.padding, lenient.ignore) = (None, "= \r\n".into());
            lenient.encoding().ok()?.decode(self.payload.as_bytes()).ok()?
        } else {
            percent_decode_str(self.payload).collect()
        };
        let declared = self.charset.and_then(|label| Encoding::for_label(label.as_bytes()));
        let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((declared.unwrap_or(UTF_8), 0));
        // A replacement character could stand where a name or a currency was.
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
        let is_control = |byte: &u8| *byte < b' ' && !byte.is_ascii_whitespace();
        let fits = text.len() + 5 * text.bytes().filter(is_control).count() <= MAX_TEXT_BYTES;
        (fits && !text.contains('\0') && !text.starts_with("%PDF-")).then(|| text.into_owned())
    }
}

/// A text file in full, and of any other only that it is there.
pub(crate) fn as_text(name: &str, url: &str) -> String {
    let Some(data) = DataUrl::parse(url) else {
        return format!("[the file {name:?} at {url}, which cannot be shown here]");
    };
    match data.text() {
        Some(text) => format!("<file name={name:?}>\n{text}\n</file>"),
        None => format!("[the file {name:?}, which cannot be shown here]"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_text_file_is_shown_in_full() {
        let text = "<file name=\"a\">\né,1\n</file>";
        let mention = "[the file \"a\", which cannot be shown here]";
        for (url, expected) in [
            ("data:text/csv;charset=utf-8;base64,w6ksMQ==", text),
            ("data:application/octet-stream;base64,w6ks\nMQ", text),
            ("data:;base64,77u/w6ksMQ==", text),
            ("data:text/csv;base64,//7pACwAMQA=", text),
            ("data:,%C3%A9,1", text),
            ("data:text/csv; Charset=\"latin1\",%E9,1", text),
            ("data:;charset=windows-1252;base64,6Swx", text),
            ("data:text/csv;charset=utf-16be;base64,AOkALAAx", text),
            ("data:text/csv;charset=shift_jis,%81", mention),
            ("data:text/csv;charset=shift_jis,%89%7E", "<file name=\"a\">\n円\n</file>"),
            ("data:text/csv,invoice #1\n5", "<file name=\"a\">\ninvoice #1\n5\n</file>"),
            ("data:text/csv,%E9,1", mention),
            ("data:application/pdf;base64,w6ksMQ==", mention),
            ("data:;base64,JVBERi0x", mention),
            ("data:application/zip;base64,UEsA", mention),
            ("data:text/plain;base64,!", mention),
            ("https://b/a.txt", "[the file \"a\" at https://b/a.txt, which cannot be shown here]"),
        ] {
            assert_eq!(as_text("a", url), expected, "{url}");
        }
    }
}
