//! Code, patches and the difference of two texts, line by line.

use askama::Template;
use holdpoint_runtime::base::code::{Difference, Language, Line, compare_lines, list_lines};

use super::text::{self, Markup};

#[derive(Template)]
#[template(path = "code.html")]
struct Lines<'a> {
    /// What the gutter shows: `numbered`, `signed`, or `patch` if the lines have signs of their own.
    class: &'static str,
    lines: Vec<Line<'a>>,
}

pub(super) fn listing(language: Language, code: &str) -> Markup {
    let class = if language == Language::Patch { "patch" } else { "numbered" };
    text::render(Lines { class, lines: list_lines(language, code) })
}

/// All of both texts, unless they are too long to compare.
pub(super) fn comparison(before: &str, after: &str) -> Option<Markup> {
    Some(text::render(Lines { class: "signed", lines: compare_lines(before, after)? }))
}
