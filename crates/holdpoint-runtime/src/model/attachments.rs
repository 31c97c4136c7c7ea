//! The images and files of a message, and which of them a provider can be sent.

use std::borrow::Cow;

use holdpoint_core::{DataUrl, Digest, Part};

use super::quirks::Quirks;
use crate::config::Quirk;

pub(super) enum Piece<'a> {
    Text(Cow<'a, str>),
    Image(&'a str),
    File { name: &'a str, url: &'a str },
}

/// What a dialect has a place for.
#[derive(Clone, Copy)]
pub(super) struct Media {
    /// Whether it takes the file of this name and URL.
    pub(super) takes_file: fn(&str, &str) -> bool,
    pub(super) in_results: bool,
    /// Whether that also goes for the result of a call that failed.
    pub(super) in_errors: bool,
}

/// How one message of a history is sent.
#[derive(Clone)]
pub(super) struct SendOptions {
    pub(super) quirks: Quirks,
    /// The attachments that the client was told are refused, before the user went on.
    pub(super) given_up: Vec<Digest>,
}

impl SendOptions {
    fn has_given_up(&self, url: &str) -> bool {
        !self.given_up.is_empty() && self.given_up.contains(&Digest::of_bytes(url.as_bytes()))
    }
}

impl Media {
    /// Text alone comes as one piece, since every server takes a string.
    pub(super) fn pieces<'a>(self, parts: &'a [Part], options: &SendOptions) -> Vec<Piece<'a>> {
        let mut merged = Vec::with_capacity(1);
        for part in parts {
            match (merged.last_mut(), self.attach(part, options)) {
                (_, Some(attachment)) => merged.push(attachment),
                (Some(Piece::Text(text)), None) => text.to_mut().extend(["\n", &part.as_text()]),
                (_, None) => merged.push(Piece::Text(part.as_text())),
            }
        }
        if merged.is_empty() { vec![Piece::Text("".into())] } else { merged }
    }

    /// The name and URL of a file that would only be mentioned, though nobody has chosen that.
    pub(super) fn unsendable<'a>(self, part: &'a Part, options: &SendOptions) -> Option<(&'a str, &'a str)> {
        let Part::File { name, url } = part else { return None };
        let is_mentioned = !is_picture(url) && self.attach(part, options).is_none() && !part.is_text();
        (is_mentioned && !options.quirks.has(Quirk::MentionFiles) && !options.has_given_up(url))
            .then_some((name, url))
    }

    /// Gives `None` for a part that goes as text.
    fn attach<'a>(self, part: &'a Part, options: &SendOptions) -> Option<Piece<'a>> {
        let quirks = options.quirks;
        let image = |url: &'a str| {
            (!quirks.has(Quirk::MentionImages) && !options.has_given_up(url)).then_some(Piece::Image(url))
        };
        match part {
            Part::Image(url) => image(url),
            Part::File { url, .. } if is_picture(url) => image(url),
            Part::File { .. } if quirks.has(Quirk::NoFiles) || quirks.has(Quirk::MentionFiles) => None,
            Part::File { name, url } => (self.takes_file)(name, url).then_some(Piece::File { name, url }),
            Part::Text(_) | Part::Other { .. } => None,
        }
    }
}

fn is_picture(url: &str) -> bool {
    let types = ["image/png", "image/jpeg", "image/gif", "image/webp"];
    DataUrl::parse(url).is_some_and(|data| types.contains(&data.media_type))
}

/// The base64 of a PDF that is carried in a URL, whether it is labelled as one or only begins as one.
pub(super) fn inline_pdf(url: &str) -> Option<&str> {
    let data = DataUrl::parse(url).filter(|data| data.is_base64)?;
    (data.media_type == "application/pdf" || data.payload.starts_with("JVBERi0")).then_some(data.payload)
}

/// A file's URL for OpenAI, which goes by the label.
pub(super) fn labelled(url: &str) -> Cow<'_, str> {
    const PDF: &str = "data:application/pdf;base64,";
    inline_pdf(url).filter(|_| !url.starts_with(PDF)).map_or(url.into(), |data| [PDF, data].concat().into())
}
