//! Reads a preview's text as tables. Values stay as they were written, so no number is rounded.

use std::cmp::Reverse;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::code::{Difference, compare};

const MAX_COLUMNS: usize = 40;
const MAX_CELLS: usize = 20_000;
const MAX_TABLES: usize = 20;
/// How many objects and lists may lie around a table.
const MAX_DEPTH: usize = 8;
const MAX_PATH_BYTES: usize = 200;

/// JSON that has lists of objects in it.
#[derive(Debug, Default)]
pub struct Tables<'a> {
    /// Those that have changed come first, and then the longest.
    pub tables: Vec<Table<'a>>,
    /// All that lies outside them, each with its path and its JSON.
    pub rest: Vec<(Difference, (String, &'a str))>,
}

/// A JSON list of objects.
#[derive(Debug)]
pub struct Table<'a> {
    /// Where it lies, as in `data.statements[0].rows`. It is empty if the list is all there is.
    pub path: String,
    /// The first one usually names the row. Those that have changed follow it.
    pub columns: Vec<String>,
    /// Those that have changed come first. Each cell is JSON, or nothing if its row lacks the column.
    pub rows: Vec<(Difference, Vec<Option<&'a str>>)>,
    /// Those in which a row differs from the one whose place it took.
    pub changed_columns: Vec<String>,
}

impl<'a> Tables<'a> {
    /// `None` unless tables would show all that the text says.
    pub fn read(text: &'a str) -> Option<Self> {
        Some(Self::find(text)?.sorted())
    }

    /// The rows of both texts, if they have tables of the same shapes.
    pub fn compare(before: &'a str, after: &'a str) -> Option<Self> {
        let (old, new) = (Self::find(before)?, Self::find(after)?);
        (old.tables.len() == new.tables.len()).then_some(())?;
        let tables = old.tables.into_iter().zip(new.tables).map(|(old, new)| Table::compare(old, new));
        Some(
            Self { tables: tables.collect::<Option<_>>()?, rest: compare(&bare(old.rest), &bare(new.rest))? }
                .sorted(),
        )
    }

    fn find(text: &'a str) -> Option<Self> {
        let mut found = Self::default();
        found.add(String::new(), serde_json::from_str::<&RawValue>(text).ok()?.get(), 0)?;
        let cells: usize = found.tables.iter().map(|table| table.columns.len() * table.rows.len()).sum();
        ((1..=MAX_TABLES).contains(&found.tables.len()) && cells <= MAX_CELLS).then_some(found)
    }

    fn add(&mut self, path: String, json: &'a str, depth: usize) -> Option<()> {
        (depth <= MAX_DEPTH).then_some(())?;
        let (tables, rest) = (self.tables.len(), self.rest.len());
        if is_rows(json) {
            let objects: Vec<Members<'a>> = serde_json::from_str(json).ok()?;
            if is_wrapping(&objects) {
                for (index, object) in objects.into_iter().enumerate() {
                    self.add_members(&format!("{path}[{index}]"), object, depth)?;
                }
            } else {
                self.tables.push(Table::of(path.clone(), &objects)?);
            }
        } else if json.starts_with('{') {
            self.add_members(&path, serde_json::from_str(json).ok()?, depth)?;
        }
        if self.tables.len() == tables {
            self.rest.truncate(rest);
            self.rest.push((Difference::Same, (path, json)));
        }
        Some(())
    }

    fn add_members(&mut self, path: &str, Members(members): Members<'a>, depth: usize) -> Option<()> {
        // Each member repeats the path, so a long one would multiply.
        (path.len() <= MAX_PATH_BYTES).then_some(())?;
        let dot = if path.is_empty() { "" } else { "." };
        members
            .into_iter()
            .try_for_each(|(key, json)| self.add(format!("{path}{dot}{}", spell_key(&key)), json, depth + 1))
    }

    fn sorted(mut self) -> Self {
        self.tables.sort_by_key(|table| Reverse((table.is_changed(), table.rows.len())));
        self
    }
}

impl<'a> Table<'a> {
    fn of(path: String, objects: &[Members<'a>]) -> Option<Self> {
        let mut columns = Vec::new();
        for (key, _) in objects.iter().flat_map(|object| &object.0) {
            if !columns.contains(key) && columns.len() <= MAX_COLUMNS {
                columns.push(key.clone());
            }
        }
        let is_blank = columns.is_empty() && !objects.is_empty();
        if is_blank || columns.len() > MAX_COLUMNS || columns.len() * objects.len() > MAX_CELLS {
            return None;
        }
        let row = |Members(members): &Members<'a>| {
            let cell = |column| members.iter().find(|(key, _)| key == column).map(|(_, json)| *json);
            (Difference::Same, columns.iter().map(cell).collect())
        };
        let rows = objects.iter().map(row).collect();
        Some(Self { path, columns, rows, changed_columns: Vec::new() })
    }

    fn compare(old: Self, new: Self) -> Option<Self> {
        let is_alike = old.columns == new.columns || old.rows.is_empty() || new.rows.is_empty();
        (is_alike && old.path == new.path).then_some(())?;
        let columns = if new.rows.is_empty() { old.columns } else { new.columns };
        let mut rows = compare(&bare(old.rows), &bare(new.rows))?;
        let mut is_changed = vec![false; columns.len()];
        for run in rows.chunk_by(|one, next| one.0 != Difference::Same && next.0 != Difference::Same) {
            let (removed, added): (Vec<_>, Vec<_>) = run.iter().partition(|row| row.0 == Difference::Removed);
            for (was, now) in removed.iter().zip(&added).filter(|_| removed.len() == added.len()) {
                (0..columns.len()).for_each(|column| is_changed[column] |= was.1[column] != now.1[column]);
            }
        }
        let mut order: Vec<_> = (0..columns.len()).collect();
        order.sort_by_key(|column| *column > 0 && !is_changed[*column]);
        rows.sort_by_key(|(difference, _)| *difference == Difference::Same);
        rows.iter_mut().for_each(|(_, cells)| *cells = order.iter().map(|column| cells[*column]).collect());
        let name = |column: &usize| columns[*column].clone();
        let changed_columns = order.iter().filter(|column| is_changed[**column]).map(name).collect();
        Some(Self { path: new.path, columns: order.iter().map(name).collect(), rows, changed_columns })
    }

    /// How many rows it has now.
    pub fn length(&self) -> usize {
        self.rows.iter().filter(|(difference, _)| *difference != Difference::Removed).count()
    }

    pub fn is_changed(&self) -> bool {
        self.rows.iter().any(|(difference, _)| *difference != Difference::Same)
    }
}

/// Quotes a key that could pass for another, for an index or for a path.
pub fn spell_key(key: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "_-$@".contains(character);
    if !key.is_empty() && key.chars().all(is_plain) { key.into() } else { Value::from(key).to_string() }
}

fn is_rows(json: &str) -> bool {
    json.strip_prefix('[').is_some_and(|inner| inner.trim_start().starts_with(['{', ']']))
}

/// Whether the objects are no rows themselves but hold some, as the results of SQL statements do.
fn is_wrapping(objects: &[Members<'_>]) -> bool {
    let holds_rows = |(key, json): &(String, &str)| {
        is_rows(json) && (key == "rows" || (objects.len() == 1 && json.contains('{')))
    };
    !objects.is_empty() && objects.iter().all(|Members(members)| members.iter().any(holds_rows))
}

fn bare<T>(items: Vec<(Difference, T)>) -> Vec<T> {
    items.into_iter().map(|(_, item)| item).collect()
}

/// An object's members in their order. It refuses a key that comes twice, since one of the two would be lost.
struct Members<'a>(Vec<(String, &'a str)>);

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, &'de RawValue>()? {
            if self.0.len() > MAX_COLUMNS || self.0.iter().any(|(known, _)| *known == key) {
                return Err(A::Error::custom("too many keys, or one twice"));
            }
            self.0.push((key, value.get()));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Difference, Tables};

    fn lengths(text: &str) -> Vec<String> {
        Tables::read(text)
            .unwrap()
            .tables
            .iter()
            .map(|table| format!("{} {}", table.length(), table.path))
            .collect()
    }

    #[test]
    fn a_table_keeps_every_digit_and_member_or_is_none() {
        let Tables { tables, rest } =
            Tables::read(r#"{"n": {"m": 2}, "rows": [{"b": 1.10}, {"a": 123456789012345678901234}]}"#)
                .unwrap();
        assert_eq!(tables[0].columns, ["b", "a"]);
        assert_eq!(tables[0].rows[0].1, [Some("1.10"), None]);
        assert_eq!(tables[0].rows[1].1, [None, Some("123456789012345678901234")]);
        assert_eq!(rest, [(Difference::Same, ("n".into(), r#"{"m": 2}"#))]);
        for text in [r#"[{"id": 1, "id": 2}]"#, r#"[{"a": 1}, 2]"#, "[{}]", r#"{"a": 1}"#, r#"[{"a": 1}"#] {
            assert!(Tables::read(text).is_none(), "{text}");
        }
    }

    #[test]
    fn every_list_of_rows_is_found_and_the_longest_comes_first() {
        let statements = r#"{"data": {"statements": [{"sql": "a", "rows": []}, {"rows": [{"id": 1}]}]}}"#;
        assert_eq!(lengths(statements), ["1 data.statements[1].rows", "0 data.statements[0].rows"]);
        assert_eq!(
            lengths(r#"{"warnings": [{"w": 1}], "a.b": [{"id": 1}, {"id": 2}]}"#),
            ["2 \"a.b\"", "1 warnings"]
        );
        assert_eq!(lengths(r#" [{"id": 1, "tags": []}]"#), ["1 "]);
        assert_eq!(lengths(r#"[{"items": [{"n": 1}]}, {"items": [{"n": 2}]}]"#), ["2 "]);
    }

    #[test]
    fn changed_rows_and_columns_come_first() {
        let text = |euros| {
            let rows =
                (0..60).map(|id| json!({ "a": id, "b": "x", "euros": if id == 55 { euros } else { 10 } }));
            json!(rows.collect::<Vec<_>>()).to_string()
        };
        let (before, after) = (text(10), text(99));

        let table = Tables::compare(&before, &after).unwrap().tables.remove(0);

        assert_eq!(table.columns, ["a", "euros", "b"]);
        assert_eq!(table.changed_columns, ["euros"]);
        assert_eq!(table.rows[0], (Difference::Removed, vec![Some("55"), Some("10"), Some("\"x\"")]));
        assert_eq!(
            (table.rows[1].0, table.rows[1].1[1], table.length()),
            (Difference::Added, Some("99"), 60)
        );
    }
}
