//! The text of a configuration file, and excerpts of it that are safe to print.

use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::de::DeTable;

use super::diagnostic::{ConfigError, Diagnostic, Location};

/// The keys whose values an excerpt may show. Listing these, rather than the secret ones, keeps a
/// token hidden when it is under a misspelled key or on a line that does not parse.
const PUBLIC_KEYS: &[&str] = &[
    "api",
    "effect",
    "idle_timeout",
    "kind",
    "listen",
    "max_body",
    "max_handoffs",
    "max_output_tokens",
    "max_repeats_after_denial",
    "max_resets",
    "max_retries",
    "max_rounds",
    "max_stalls",
    "max_steps",
    "max_turns",
    "model",
    "name",
    "on_unknown",
    "participants",
    "plan_review",
    "reasoning_effort",
    "temperature",
    "timeout",
    "tool",
    "tool_execution",
    "tools",
    "top_p",
    "unstored_retention",
];

/// A file's text, with `\n` for every line ending. The default stands for no file.
#[derive(Default)]
pub(crate) struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub(crate) fn read(path: &Path) -> Result<Self, ConfigError> {
        let bytes = std::fs::read(path).map_err(|error| {
            let problem = format!("cannot read {}: {error}", path.display());
            Diagnostic::new(problem, "give the path of a TOML file that this user may read")
        })?;
        Self::decode(path, &bytes)
    }

    pub(crate) fn generated(origin: &str, text: String) -> Self {
        Self { path: origin.into(), text }
    }

    /// Takes UTF-8, and UTF-16 with a byte order mark, as PowerShell's `>` writes it.
    pub(crate) fn decode(path: &Path, bytes: &[u8]) -> Result<Self, ConfigError> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let source = Self { path: path.into(), text: text.replace("\r\n", "\n").replace('\r', "\n") };
        match source.text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
            None => Ok(source),
            Some(offset) => {
                let error = Diagnostic::new(
                    "the file is neither UTF-8 nor UTF-16 with a byte order mark",
                    "save it as UTF-8",
                );
                Err(error.at(source.locate(offset..offset)).into())
            }
        }
    }

    /// The folder from which the file's relative paths start.
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The file's name, or nothing if there is no file.
    pub(crate) fn name(&self) -> Option<String> {
        Some(self.path.display().to_string()).filter(|name| !name.is_empty())
    }

    pub(crate) fn parse(&self) -> Result<DeTable<'_>, ConfigError> {
        DeTable::parse(&self.text).map(toml::Spanned::into_inner).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let fix = syntax_fix(error.message(), self.line_at(span.start));
            Diagnostic::new(format!("invalid TOML: {}", error.message()), fix).at(self.locate(span)).into()
        })
    }

    /// The line on which `span` starts.
    pub(crate) fn locate(&self, span: Range<usize>) -> Location {
        let line = self.line_around(span.start);
        let (before, text) = (&self.text[..line.start], &self.text[line.clone()]);
        let within = |offset: usize| text.floor_char_boundary(offset.saturating_sub(line.start));
        let span = within(span.start)..within(span.end);
        let (public, rest) = text.split_at(public_prefix(text, before));
        // A comment is of no help, and often holds the previous token.
        let end = rest.find('#').map(|comment| public.len() + comment).filter(|&end| end >= span.end);
        Location {
            file: self.path.display().to_string(),
            line: before.matches('\n').count() + 1,
            text: format!("{public}{}", mask(&text[public.len()..end.unwrap_or(text.len())])),
            span,
        }
    }

    /// Like [`Self::locate`], but shows the span itself, which the caller knows to be no secret.
    pub(crate) fn locate_public(&self, span: Range<usize>) -> Location {
        self.reveal(self.locate(span.clone()), span.start)
    }

    /// Like [`Self::locate`], for a file that is not TOML. No word of the line is shown.
    pub(crate) fn locate_masked(&self, span: Range<usize>) -> Location {
        Location { text: mask(self.line_at(span.start)), ..self.locate(span) }
    }

    /// Shows the span of a location that was made for `offset`.
    pub(crate) fn reveal(&self, mut location: Location, offset: usize) -> Location {
        location.text.replace_range(location.span.clone(), &self.line_at(offset)[location.span.clone()]);
        location
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn line_at(&self, offset: usize) -> &str {
        &self.text[self.line_around(offset)]
    }

    fn line_around(&self, offset: usize) -> Range<usize> {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(offset));
        before.rfind('\n').map_or(0, |newline| newline + 1)
            ..before.len() + after.find('\n').unwrap_or(after.len())
    }
}

/// The fix for what often comes with text that is pasted from a page or a chat.
pub(crate) fn paste_fix(line: &str) -> Option<&'static str> {
    if line.trim_start().starts_with("```") {
        Some("remove the Markdown fence: the lines that start with ```")
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("replace the curly quotes with straight ones")
    } else if line.contains(|c: char| !c.is_ascii() && c.is_whitespace() || c == '\u{200B}') {
        Some("retype the spaces on this line: one is a no-break or other special space")
    } else {
        None
    }
}

fn syntax_fix(message: &str, line: &str) -> &'static str {
    if let Some(fix) = paste_fix(line) {
        fix
    } else if message.contains("duplicate") {
        "set each key and table once, and start each rule with its own `[[rules]]`"
    } else if line.contains('\\') {
        r"put text with backslashes in single quotes, as in 'C:\tools'"
    } else {
        r#"write each line as `[table]` or `key = value`, with text in quotes, as in `effect = "ask"`"#
    }
}

/// The length of the start of `line` that cannot hold a secret: a table's header, a key, or a
/// public key with its value.
fn public_prefix(line: &str, lines_before: &str) -> usize {
    let is_key = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_-.\"' \t".contains(c));
    let is_header = |line: &str| line.trim_start().starts_with('[');
    let code = line.split('#').next().unwrap_or_default();
    if is_header(code) && is_key(code.trim().trim_matches(['[', ']'])) {
        return code.len();
    }
    let Some((key, value)) = code.split_once('=') else { return 0 };
    // An element of `args` such as "--key=value", or a token that ends in padding, is not a key.
    let is_quoted_whole = key.matches(['"', '\'']).count().is_multiple_of(2);
    if !is_key(key) || !is_quoted_whole || value.trim_matches(['=', ' ']).is_empty() {
        return 0;
    }
    let header = lines_before.lines().rfind(|line| is_header(line)).unwrap_or_default();
    let in_secret_table = header.contains("env") || header.contains("headers");
    let is_public = PUBLIC_KEYS.contains(&key.trim()) && !in_secret_table && !value.contains('=');
    if is_public { code.len() } else { key.len() }
}

/// Keeps the punctuation that shows a line's shape, and the offset of every byte.
fn mask(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_whitespace() || "\"'“”‘’[]{},=:/".contains(character) {
            masked.push(character);
        } else {
            masked.extend(std::iter::repeat_n('*', character.len_utf8()));
        }
    }
    masked
}
