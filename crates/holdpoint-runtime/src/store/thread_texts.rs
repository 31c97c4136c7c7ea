//! The text by which a thread is found: what its users wrote, and have not taken back.

use std::sync::Arc;

use holdpoint_core::{Content, Entry, Event, Message, Part, Position, Record, Thread};

use super::sql::Statement;
use crate::base::text::fold_case;

/// How much of each message is kept, and of all those that one commit brings.
const MESSAGE_CHARACTERS: usize = 1000;
const MAX_BYTES: usize = 16 << 10;

/// What a commit does to its thread's rows.
#[derive(Debug, Default)]
pub(super) struct TextChanges {
    /// Whether the rows so far are removed first.
    pub(super) replaces_all: bool,
    pub(super) agent: String,
    /// The user messages that one record added, in one letter case, each with the position after that record.
    pub(super) added: Vec<(Position, String)>,
}

impl TextChanges {
    /// `records` are the last that were folded into `thread`, and its rows lack the messages after `indexed`.
    pub(super) fn of(thread: &Thread, records: &[Arc<Record>], indexed: Position) -> Self {
        let replaces_all = records.iter().any(|record| {
            matches!(
                record.event,
                Event::HistoryRewound { .. } | Event::EntryRemoved { .. } | Event::RunDeleted { .. }
            )
        });
        let added =
            if replaces_all { rows(thread, 0).collect() } else { latest_rows(thread, indexed).collect() };
        Self { replaces_all, agent: thread.root().name().into(), added }
    }
}

/// Adds the rows of a thread that was written before there was such a table.
pub(crate) fn insert_whole(thread: &Thread) -> impl Iterator<Item = Statement> {
    let header = thread.header();
    latest_rows(thread, 0).map(|(position, text)| {
        Statement::new("INSERT INTO thread_texts VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING")
            .bind(header.id)
            .bind(position)
            .bind(&header.tenant)
            .bind(&header.owner)
            .bind(thread.root().name())
            .bind(text)
    })
}

/// Each branch of a long thread would otherwise store all of its messages again.
fn latest_rows(thread: &Thread, after: Position) -> impl Iterator<Item = (Position, String)> {
    let mut bytes = 0;
    rows(thread, after).take_while(move |(_, text)| {
        let has_room = bytes <= MAX_BYTES;
        bytes += text.len();
        has_room
    })
}

/// Newest first.
fn rows(thread: &Thread, after: Position) -> impl Iterator<Item = (Position, String)> {
    let records = thread.root().entries().chunk_by(|one, next| one.at == next.at).rev();
    records.take_while(move |entries| entries[0].at > after).filter_map(|entries| {
        let mut text = String::new();
        for message in entries.iter().rev().filter_map(start_of_message) {
            text += &fold_case(&message);
            text.push('\n');
            if text.len() > MAX_BYTES {
                break;
            }
        }
        (!text.is_empty() && !is_in_deleted_run(thread, entries[0].at)).then_some((entries[0].at, text))
    })
}

/// The history keeps the messages of a deleted response, for those that follow it.
fn is_in_deleted_run(thread: &Thread, at: Position) -> bool {
    let mut deleted = thread.runs().filter(|run| !run.is_kept() && !run.start.unstored);
    deleted.any(|run| run.start.from < at && Some(at) <= run.end)
}

fn start_of_message(entry: &Entry) -> Option<String> {
    let Content::Given(Message::User(prompt)) = &entry.content else { return None };
    let texts =
        prompt.parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None });
    let characters = texts.flat_map(|text| text.chars().chain([' '])).take(MESSAGE_CHARACTERS);
    // The databases do not agree on text that has a NUL.
    Some(characters.map(|character| if character.is_control() { ' ' } else { character }).collect())
}
