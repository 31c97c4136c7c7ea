//! Entries of the audit trail as rows of CSV that are safe to open in a spreadsheet.

use holdpoint_runtime::base::text::reveal;
use holdpoint_runtime::services::audit::AuditEntry;
use serde_json::{Value, json};

const COLUMNS: [&str; 23] = [
    "id",
    "at",
    "action",
    "is_vote",
    "principal",
    "via",
    "tool",
    "rule",
    "outcome",
    "arguments",
    "requested_arguments",
    "decision",
    "reason",
    "agent",
    "requested_by",
    "origin",
    "thread_id",
    "call_id",
    "hold_id",
    "key_id",
    "key_made_by",
    "detail",
    "erased",
];

/// Excel holds 32,767 UTF-16 units in a cell, and reads the rest as further cells.
const MAX_CELL_BYTES: usize = 32_000;

/// The byte order mark tells Excel that the file is UTF-8.
pub(super) fn header() -> Vec<u8> {
    ["\u{feff}".as_bytes(), &line(COLUMNS)].concat()
}

pub(super) fn row(entry: &AuditEntry) -> Vec<u8> {
    let entry = json!(entry);
    line(COLUMNS.map(|column| match &entry[column] {
        Value::Null => String::new(),
        Value::String(text) => cell(text),
        other => cell(&other.to_string()),
    }))
}

fn line(cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells).expect("a vector takes any write");
    writer.into_inner().expect("a vector takes any write")
}

/// Puts an apostrophe before whatever could begin a formula. In many locales a semicolon begins a cell too.
fn cell(text: &str) -> String {
    let (mut safe, mut is_at_start) = (String::new(), true);
    for c in reveal(&text[..text.ceil_char_boundary(MAX_CELL_BYTES + 1)]).chars() {
        if safe.len() >= MAX_CELL_BYTES {
            return safe + "… (cut)";
        }
        if is_at_start && "=+-@＝＋－＠".contains(c) {
            safe.push('\'');
        }
        is_at_start = matches!(c, ';' | '\t' | '\n') || (is_at_start && (c.is_whitespace() || c == '"'));
        safe.push(c);
    }
    safe
}
