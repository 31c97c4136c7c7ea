//! What is wrong with a configuration, where, and what to do about it.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// Why a configuration was refused. It displays as several lines, with a snippet and the fix, and
/// holds no secret.
pub struct ConfigError(pub(crate) Box<Diagnostic>);

impl ConfigError {
    /// What is wrong and where, on one line.
    pub fn problem(&self) -> String {
        match &self.0.location {
            Some(Location { file, line, .. }) => format!("{file}:{line}: {}", self.0.problem),
            None => self.0.problem.clone(),
        }
    }

    /// What to do about it.
    pub fn fix(&self) -> &str {
        &self.0.fix
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.render(Level::ERROR.no_name()))
    }
}

/// The same as `Display`, because this is what `unwrap` and `main` print.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ConfigError {}

impl From<Diagnostic> for ConfigError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(Box::new(diagnostic))
    }
}

/// A problem and its fix. Neither text quotes a value that could be a secret.
#[derive(Debug)]
pub(crate) struct Diagnostic {
    pub(crate) problem: String,
    pub(crate) fix: String,
    pub(crate) location: Option<Location>,
}

/// One line of a file with its secrets masked, and a span within it.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub(crate) file: String,
    pub(crate) line: usize,
    pub(crate) text: String,
    pub(crate) span: Range<usize>,
}

impl Diagnostic {
    pub(crate) fn new(problem: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self { problem: printable(problem.as_ref()), fix: printable(fix.as_ref()), location: None }
    }

    pub(crate) fn at(self, location: Location) -> Self {
        Self { location: Some(location), ..self }
    }

    /// Names the flag or variable that a value came from, for want of a line to show.
    pub(crate) fn about(self, origin: &str) -> Self {
        Self { problem: format!("{origin}: {}", self.problem), ..self }
    }

    pub(crate) fn render(&self, level: Level<'_>) -> String {
        let snippet = self.location.as_ref().map(|location| {
            Snippet::source(&location.text)
                .path(&location.file)
                .line_start(location.line)
                .annotation(AnnotationKind::Primary.span(location.span.clone()))
        });
        let group = Group::with_title(level.primary_title(&self.problem))
            .elements(snippet)
            .element(Level::HELP.message(&self.fix));
        Renderer::plain().render(&[group])
    }
}

/// One line, for a log.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Location { file, line, .. }) = &self.location {
            write!(f, "{file}:{line}: ")?;
        }
        write!(f, "{} ({})", self.problem, self.fix)
    }
}

/// Escapes whatever could steer a terminal, forge a log line or hide in a name.
pub(crate) fn printable(text: &str) -> String {
    // Escaping one character at a time would also catch accents, and the vowels of many scripts.
    text.escape_debug().to_string().replace(r"\'", "'").replace(r#"\""#, "\"").replace(r"\\", r"\")
}

/// The candidate that `word` is most likely a slip for, if any is close.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = word.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Suggests the nearest of `choices`, or else lists them.
pub(crate) fn suggest(word: &str, choices: &[&str]) -> String {
    match nearest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("use one of `{}`", choices.join("`, `")),
    }
}
