//! A change to one file: shown as a diff, and written whole or not at all.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};
use similar::TextDiff;

use crate::exit::{Failure, Result};
use crate::files::Replacement;

/// Stands for a key wherever one is shown.
pub(super) const KEY_PLACEHOLDER: &str = "hpk_…";

/// Such as `"command"`, which every hook has.
const LONGEST_PLAIN_VALUE: usize = 9;

const BOM: &str = "\u{feff}";

pub(super) struct Change {
    pub(super) path: PathBuf,
    /// `None` is a file that does not exist.
    before: Option<String>,
    after: Option<String>,
    /// It has a key in it, so only its owner may read it.
    pub(super) is_private: bool,
}

impl Change {
    /// A change of nothing, so far.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let before = match fs::read_to_string(path) {
            Ok(text) => Some(text),
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => None,
            Err(error) => {
                return Err(Failure::invalid(format_args!("cannot read {}: {error}", path.display())));
            }
        };
        Ok(Self { path: path.into(), after: before.clone(), before, is_private: false })
    }

    pub(super) fn removal(path: &Path) -> Result<Self> {
        Ok(Self { after: None, ..Self::read(path)? })
    }

    pub(super) fn to(self, text: &str) -> Self {
        Self { after: Some(format!("{}{text}", if self.has_bom() { BOM } else { "" })), ..self }
    }

    pub(super) fn text(&self) -> &str {
        self.before.as_deref().unwrap_or_default().trim_start_matches(BOM)
    }

    pub(super) fn has_bom(&self) -> bool {
        self.before.as_ref().is_some_and(|text| text.starts_with(BOM))
    }

    pub(super) fn is_new(&self) -> bool {
        self.before.is_none()
    }

    pub(super) fn differs(&self) -> bool {
        self.before != self.after
    }

    /// A file with nothing in it is not created, and is removed if it was ours to begin with.
    pub(super) fn drop_if_empty(&mut self, is_ours: bool) {
        let is_empty = |text: &str| text.chars().all(|each| "{}".contains(each) || each.is_whitespace());
        if self.after.as_deref().is_some_and(is_empty) {
            if self.is_new() || (is_ours && !self.path.is_symlink()) {
                self.after = None;
            } else if is_empty(self.text()) {
                self.after.clone_from(&self.before);
            }
        }
    }

    /// It has no lines of context, and none of the values that stay, since those may be other programs' secrets.
    pub(super) fn diff(&self) -> String {
        let [before, after] = without_common_values(
            [&self.before, &self.after].map(|text| masked(text.as_deref().unwrap_or_default())),
        );
        let name = self.path.display().to_string();
        let diff = TextDiff::from_lines(&before, &after);
        let mut shown = diff
            .unified_diff()
            .context_radius(0)
            .missing_newline_hint(false)
            .header(&name, &name)
            .to_string();
        if self.is_private {
            shown += &format!("{name} will hold the agent's key, so only you will be able to read it.\n");
        }
        shown
    }

    fn stage(&self, content: Option<&str>) -> io::Result<Option<Replacement>> {
        content.map(|content| Replacement::stage(&self.path, content, self.is_private)).transpose()
    }

    fn finish(&self, staged: Option<Replacement>) -> io::Result<()> {
        staged.map_or_else(|| fs::remove_file(&self.path), Replacement::commit)
    }

    fn unwritable(&self, error: impl Display) -> Failure {
        Failure::failed(format_args!("cannot write {}: {error}", self.path.display()))
    }
}

/// Shows that the files can be written.
pub(super) fn rehearse(changes: &[Change]) -> Result<()> {
    changes.iter().try_for_each(|each| {
        each.stage(each.after.as_deref()).map(drop).map_err(|error| each.unwritable(error))
    })
}

/// If one fails, those before it are put back.
pub(super) fn apply(changes: impl IntoIterator<Item = Change>) -> Result<()> {
    let changes: Vec<_> = changes.into_iter().filter(Change::differs).collect();
    for (index, change) in changes.iter().enumerate() {
        if let Err(error) = change.stage(change.after.as_deref()).and_then(|staged| change.finish(staged)) {
            for done in &changes[..index] {
                let _ = done.stage(done.before.as_deref()).and_then(|staged| done.finish(staged));
            }
            return Err(change.unwritable(error));
        }
    }
    Ok(())
}

/// A line that only gains a comma is shown too, as is the whole of a file that has one line.
fn without_common_values(texts: [String; 2]) -> [String; 2] {
    let strings = Regex::new(r#"("(?:[^"\\\n]|\\.)*"|'[^'\n]*')( *[:=]?)"#).expect("the pattern is right");
    let [before, after] = texts.each_ref().map(|text| {
        strings.captures_iter(text).map(|found| found.extract::<2>().1[0]).collect::<HashSet<_>>()
    });
    let hide = |found: &Captures<'_>| {
        let (whole, [string, rest]) = found.extract();
        let is_common_value =
            before.contains(string) && after.contains(string) && !rest.ends_with([':', '=']);
        if is_common_value && string.len() > LONGEST_PLAIN_VALUE {
            format!("\"…\"{rest}")
        } else {
            whole.into()
        }
    };
    texts.each_ref().map(|text| strings.replace_all(text, hide).into_owned())
}

/// The text as it is shown.
fn masked(text: &str) -> String {
    let text = text.trim_start_matches(BOM).replace("\r\n", "\n").replace('\t', "    ");
    let mut pieces = text.split("hpk_");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| {
        piece.trim_start_matches(|each: char| each.is_ascii_alphanumeric() || "_-…".contains(each))
    });
    [first].into_iter().chain(rest).collect::<Vec<_>>().join(KEY_PLACEHOLDER)
}
