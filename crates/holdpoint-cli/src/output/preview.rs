//! What a held call would do.

use holdpoint_runtime::base::code::{Difference, compare_lines};
use holdpoint_runtime::base::echo::Echoes;
use holdpoint_runtime::base::table::{Table, Tables};
use holdpoint_runtime::base::text::reveal;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::code::signed;
use super::layout::Details;
use super::text::{self, plain};

/// A wider cell is shown whole, but the other rows are not padded to match it.
const MAX_PADDING: usize = 40;

/// `arguments` are those that it was made for.
pub(super) fn add(details: &mut Details, preview: &Value, arguments: &Value, is_edited: bool) {
    if preview.is_null() {
        return;
    }
    let source = match &preview["tool"] {
        Value::Null => "the caller's own claim, which nothing vouches for".into(),
        tool => format!("from {}", plain(tool)),
    };
    details
        .field("Preview", if is_edited { format!("of the call before the edit, {source}") } else { source });
    if preview["is_cut"] == true {
        details.field(
            "Cut short",
            "the preview is longer than 64 KiB, or has an image or a file that is not shown",
        );
    }
    let (before, after) = (preview["previous"].as_str(), preview["text"].as_str());
    let mut answers = vec![("There is no preview, because", preview["error"].as_str().map(reveal))];
    match before.zip(after).and_then(|(before, after)| difference(before, after)) {
        Some(both) => answers.push(("It has changed since the last approval (- before, + now)", Some(both))),
        None => answers.extend([
            ("It says", after.map(laid_out)),
            ("At the last approval it said", before.map(laid_out)),
        ]),
    }
    let echoes = Echoes::between(answers.iter().filter_map(|(_, answer)| answer.as_deref()), arguments);
    if !echoes.is_empty() {
        details.field("Repeats", Echoes::LEGEND);
    }
    for (label, answer) in answers {
        details.quote(label, &echoes.point_out(&answer.unwrap_or_default()));
    }
}

fn laid_out(answer: &str) -> String {
    match Tables::read(answer) {
        Some(tables) => all_lines(&tables),
        None if answer.trim().is_empty() => "(nothing)".into(),
        None => reveal(answer),
    }
}

fn difference(before: &str, after: &str) -> Option<String> {
    Tables::compare(before, after)
        .map(|tables| all_lines(&tables))
        .or_else(|| Some(signed(&compare_lines(before, after)?)))
}

fn all_lines(Tables { tables, rest }: &Tables<'_>) -> String {
    let rest = rest
        .iter()
        .map(|(difference, (path, json))| (*difference, format!("{}: {}", text::line(path), one_line(json))));
    let all = tables.iter().flat_map(lines).chain(rest);
    all.map(|(difference, line)| format!("{} {line}\n", difference.sign())).collect()
}

fn one_line(json: &str) -> String {
    text::escape_json(json).replace(['\n', '\t'], "")
}

/// Cells are JSON, so that none can pass for two.
fn lines(table: &Table<'_>) -> Vec<(Difference, String)> {
    let quoted = |name: &String| text::json(&name.as_str().into());
    let mut rows = vec![(Difference::Same, table.columns.iter().map(quoted).collect::<Vec<_>>())];
    for (difference, cells) in &table.rows {
        rows.push((*difference, cells.iter().map(|cell| one_line(cell.unwrap_or("-"))).collect()));
    }
    let widest = |column: usize| rows.iter().map(|(_, cells)| cells[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..table.columns.len()).map(|column| widest(column).min(MAX_PADDING)).collect();
    let pad = |(cell, width): (&String, &usize)| {
        format!("{cell}{}  ", " ".repeat(width.saturating_sub(cell.width())))
    };
    let align =
        |cells: &[String]| cells.iter().zip(&widths).map(pad).collect::<String>().trim_end().to_owned();
    let mut lines: Vec<_> = rows
        .iter()
        .filter(|_| !widths.is_empty())
        .map(|(difference, cells)| (*difference, align(cells)))
        .collect();
    let mut count = format!("{} row{}", table.length(), if table.length() == 1 { "" } else { "s" });
    if !table.path.is_empty() {
        count += &format!(" in {}", text::line(&table.path));
    }
    if !table.changed_columns.is_empty() {
        count += &format!(
            ", changed in {}",
            table.changed_columns.iter().map(quoted).collect::<Vec<_>>().join(", ")
        );
    }
    lines.insert(0, (Difference::Same, format!("({count})")));
    lines
}
