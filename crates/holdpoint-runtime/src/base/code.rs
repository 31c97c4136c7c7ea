//! Recognises code, patches and file edits among arguments, so that the console and the command show them as such.
//!
//! It goes by the names that tools commonly use. A wrong guess changes only the layout, since nothing is left out.

use std::collections::HashSet;
use std::hash::Hash;

use serde_json::{Map, Value};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::text::{MAX_BLANK_LINES, Mark, in_order, is_blank_line, marks_and_padding};

/// Comparing takes quadratic time at worst, so longer texts are shown one after the other.
pub const MAX_COMPARED_LINES: usize = 5000;

const SQL_VERBS: &[&str] = &[
    "alter", "begin", "create", "delete", "drop", "explain", "grant", "insert", "merge", "pragma", "replace",
    "revoke", "select", "truncate", "update", "with",
];

/// The names of a text and of its replacement.
const REPLACEMENTS: [(&str, &str); 5] = [
    ("old_string", "new_string"),
    ("old_str", "new_str"),
    ("old_text", "new_text"),
    ("oldText", "newText"),
    ("oldString", "newString"),
];

/// What kind of code an argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Shell,
    Sql,
    Patch,
    Other,
}

/// How a line or a row differs from before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    Same,
    Removed,
    Added,
}

impl Language {
    /// That of the argument of this name, if it is code.
    pub fn of(name: &str, text: &str) -> Option<Self> {
        let first_word = text.split_whitespace().next()?;
        match name {
            "command" | "cmd" if text.starts_with("*** Begin Patch") => Some(Self::Patch),
            "command" | "cmd" => Some(Self::Shell),
            "sql" => Some(Self::Sql),
            "query" | "statement" if SQL_VERBS.iter().any(|verb| verb.eq_ignore_ascii_case(first_word)) => {
                Some(Self::Sql)
            }
            "patch" | "diff" | "input" if is_patch(text) => Some(Self::Patch),
            "script" | "code" => text.contains(char::is_whitespace).then_some(Self::Other),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Shell => "shell",
            Self::Sql => "SQL",
            Self::Patch => "patch",
            Self::Other => "code",
        }
    }
}

impl Difference {
    /// That of a line of a patch.
    pub fn in_patch(line: &str) -> Self {
        match line.chars().next() {
            Some('-') => Self::Removed,
            Some('+') => Self::Added,
            _ => Self::Same,
        }
    }

    pub fn sign(self) -> char {
        match self {
            Self::Same => ' ',
            Self::Removed => '-',
            Self::Added => '+',
        }
    }
}

/// Two members of an object that say what to replace, and with what.
#[derive(Debug)]
pub struct Replacement<'a> {
    pub names: (&'static str, &'static str),
    pub before: &'a str,
    pub after: &'a str,
}

impl<'a> Replacement<'a> {
    pub fn among(members: &'a Map<String, Value>) -> Option<Self> {
        REPLACEMENTS.into_iter().find_map(|names| {
            Some(Self {
                names,
                before: members.get(names.0)?.as_str()?,
                after: members.get(names.1)?.as_str()?,
            })
        })
    }
}

/// Whether it is a unified diff, or a patch as Codex writes one.
pub fn is_patch(text: &str) -> bool {
    text.starts_with("*** Begin Patch")
        || text.lines().any(|line| line.starts_with("@@ -") && line.contains(" +"))
}

/// A line as it is shown.
#[derive(Debug)]
pub struct Line<'a> {
    /// From 1. One line can stand for many blank ones.
    pub number: usize,
    pub difference: Difference,
    /// Without its end.
    pub text: &'a str,
    pub marks: Vec<Mark>,
}

pub fn list_lines(language: Language, code: &str) -> Vec<Line<'_>> {
    // To a shell, a carriage return is part of a word. So it stays, and is marked.
    let keeps_returns = language == Language::Shell || !is_all_crlf(code);
    let difference =
        |line| if language == Language::Patch { Difference::in_patch(line) } else { Difference::Same };
    let lines = code
        .split_terminator('\n')
        .map(|line| (difference(line), if keeps_returns { line } else { bare(line) }));
    mark_lines(&lines.collect::<Vec<_>>())
}

/// Every line of both texts. `None` if they have too many.
pub fn compare_lines<'a>(before: &'a str, after: &'a str) -> Option<Vec<Line<'a>>> {
    let lines = |text: &'a str| {
        let lines = text.split('\n').filter(|_| !text.is_empty()).take(MAX_COMPARED_LINES + 1);
        lines.collect::<Vec<_>>()
    };
    let mut compared = compare(&lines(before), &lines(after))?;
    compared.pop_if(|last| *last == (Difference::Same, ""));
    // Where a carriage return may be what has changed, it stays, and so is marked.
    let is_alike = is_all_crlf(before) && is_all_crlf(after);
    for (_, line) in compared.iter_mut().filter(|(difference, _)| is_alike || *difference == Difference::Same)
    {
        *line = bare(line);
    }
    Some(mark_lines(&compared))
}

fn is_all_crlf(text: &str) -> bool {
    text.matches(['\r', '\n']).count() == 2 * text.matches("\r\n").count()
}

fn bare(line: &str) -> &str {
    line.strip_suffix('\r').filter(|rest| !rest.ends_with('\\')).unwrap_or(line)
}

/// A changed line also has a mark on blanks at its end, and on tabs that have changed places with spaces.
fn mark_lines<'a>(lines: &[(Difference, &'a str)]) -> Vec<Line<'a>> {
    let words = |line: &'a str| line.trim_start_matches(['+', '-']).split_whitespace().collect::<Vec<_>>();
    let changed = lines.iter().filter(|(difference, _)| *difference != Difference::Same);
    let without_tabs: HashSet<_> =
        changed.filter(|(_, line)| !line.contains('\t')).map(|(_, line)| words(line)).collect();
    let (mut shown, mut number) = (Vec::new(), 1);
    for run in lines.chunk_by(|one, next| one.0 == next.0 && is_blank_line(one.1) && is_blank_line(next.1)) {
        if run.len() > MAX_BLANK_LINES {
            shown.push(Line {
                number,
                difference: run[0].0,
                text: "",
                marks: vec![Mark::blank_lines(0..0, run.len())],
            });
        } else {
            for (number, &(difference, text)) in (number..).zip(run) {
                let (mut marks, end) = (marks_and_padding(text), text.trim_end_matches([' ', '\t']).len());
                if difference != Difference::Same {
                    marks.extend((end < text.len()).then(|| Mark::blanks(end, &text[end..])));
                    if without_tabs.contains(&words(text)) {
                        marks.extend(text.match_indices('\t').map(|(at, tab)| Mark::blanks(at, tab)));
                    }
                }
                shown.push(Line { number, difference, text, marks: in_order(marks) });
            }
        }
        number += run.len();
    }
    shown
}

/// Every item of both lists. `None` if they have too many.
pub(super) fn compare<T: Clone + Eq + Hash>(before: &[T], after: &[T]) -> Option<Vec<(Difference, T)>> {
    if before.len() + after.len() > MAX_COMPARED_LINES {
        return None;
    }
    let mut all = Vec::new();
    for step in capture_diff_slices(Algorithm::Myers, before, after) {
        let (tag, old, new) = step.as_tag_tuple();
        let mut add =
            |difference, items: &[T]| all.extend(items.iter().map(|item| (difference, item.clone())));
        if tag == DiffTag::Equal {
            add(Difference::Same, &before[old]);
        } else {
            add(Difference::Removed, &before[old]);
            add(Difference::Added, &after[new]);
        }
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::{Language, Line, compare_lines, list_lines};
    use crate::base::text::reveal_marks;

    fn shown(lines: Vec<Line<'_>>) -> Vec<String> {
        lines
            .into_iter()
            .map(|line| format!("{}{}", line.difference.sign(), reveal_marks(line.text, line.marks)))
            .collect()
    }

    fn compared(before: &str, after: &str) -> Vec<String> {
        shown(compare_lines(before, after).unwrap())
    }

    #[test]
    fn a_change_of_line_ends_or_blanks_alone_is_visible() {
        assert_eq!(compared("a\r\nb\r\n", "a\r\nc\r\n"), [" a", "-b", "+c"]);
        assert_eq!(compared("a\n", "a\r\n"), ["-a", "+a⟦U+000D⟧"]);
        assert_eq!(compared("a\r\nb\nc", "a\r\nb\r\nc"), [" a", "-b", "+b⟦U+000D⟧", " c"]);
        assert_eq!(compared("x = 1", "x = 1   "), ["-x = 1", "+x = 1⟦3 spaces⟧"]);
        assert_eq!(compared("\tx", "    x"), ["-⟦1 tab⟧x", "+    x"]);
        assert_eq!(compared("\tx", "\ty"), ["-\tx", "+\ty"]);
        assert_eq!(compared("a", "a\n"), [" a", "+"]);
        assert_eq!(compared("", "a"), ["+a"]);
        assert_eq!(shown(list_lines(Language::Patch, "-b\n+b\r\n")), ["--b", "++b⟦U+000D⟧"]);
    }

    #[test]
    fn a_command_keeps_its_carriage_returns_and_the_numbers_of_its_lines() {
        let command = format!("ls\r{}rm", "\n".repeat(60));
        let lines = list_lines(Language::Shell, &command);
        assert_eq!(lines[2].number, 61);
        assert_eq!(shown(lines), [" ls⟦U+000D⟧", " ⟦59 blank lines⟧", " rm"]);
    }
}
