//! Tables of many things, and the details of one.

use std::fmt::{self, Display};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::text;

/// Unbounded, a cell could wrap around the terminal and pass for the next row.
const MAX_CELL_WIDTH: usize = 72;

pub(crate) struct Table<const N: usize> {
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Self {
        let rows = rows.map(|row| row.map(|content| cell(&content)));
        Self { rows: std::iter::once(headings.map(String::from)).chain(rows).collect() }
    }

    /// A row that is printed before the next is known.
    pub(crate) fn lone_row(row: [String; N], widths: [usize; N]) -> String {
        align(&row.map(|content| cell(&content)), widths)
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest = |column: usize| self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let widths = std::array::from_fn(widest);
        f.write_str(&self.rows.iter().map(|row| align(row, widths)).collect::<Vec<_>>().join("\n"))
    }
}

fn align<const N: usize>(row: &[String; N], widths: [usize; N]) -> String {
    let padded = row
        .iter()
        .zip(widths)
        .map(|(cell, width)| format!("{cell}{}  ", " ".repeat(width.saturating_sub(cell.width()))));
    padded.collect::<String>().trim_end().into()
}

/// Two spaces part the columns, so a cell never has two in a row. One that is cut short says so.
fn cell(content: &str) -> String {
    let content = text::line(content).replace("  ", "␣␣");
    let mut width = 0;
    let overflow = content.char_indices().find(|(_, character)| {
        width += character.width().unwrap_or(1).max(1);
        width > MAX_CELL_WIDTH
    });
    match overflow {
        Some((end, _)) => format!("{}…⟦{} more characters⟧", &content[..end], content[end..].chars().count()),
        None if content.trim().is_empty() => "-".into(),
        None => content.trim().into(),
    }
}

/// Labelled values, each in full. Empty ones are left out.
#[derive(Default)]
pub(crate) struct Details {
    lines: Vec<String>,
}

impl Details {
    pub(crate) fn field(&mut self, label: &str, value: impl AsRef<str>) {
        if !value.as_ref().is_empty() {
            self.lines.push(format!("{:14}{}", format!("{label}:"), text::line(value.as_ref())));
        }
    }

    pub(crate) fn quote(&mut self, label: &str, quotation: &str) {
        if !quotation.trim().is_empty() {
            self.lines.push(format!("{label}:\n{}", text::quote(quotation)));
        }
    }
}

impl Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines.join("\n"))
    }
}
