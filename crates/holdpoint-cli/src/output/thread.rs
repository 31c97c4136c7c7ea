//! A thread and its conversation.

use serde_json::Value;

use super::hold;
use super::layout::Details;
use super::text::{self, elements, plain, time_and_age};

pub(crate) fn page(thread: &Value) -> String {
    let entries = elements(&thread["transcript"]).iter().map(entry);
    std::iter::once(details(thread).to_string()).chain(entries).collect::<Vec<_>>().join("\n\n")
}

pub(crate) fn details(thread: &Value) -> Details {
    let mut details = Details::default();
    details.field("Thread", plain(&thread["id"]));
    details.field("Status", plain(&thread["status"]));
    details.field("Turn", plain(&thread["turn"]));
    details.field("Agent", plain(&thread["agent"]));
    details.field("Owner", plain(&thread["owner"]));
    details.field("Alias", plain(&thread["alias"]));
    details.field("Created", time_and_age(&thread["created_at"]));
    details.field("Updated", time_and_age(&thread["updated_at"]));
    if let origin @ Value::Object(_) = &thread["forked_from"] {
        details.field(
            "Forked from",
            format!("{} at {}", plain(&origin["thread_id"]), plain(&origin["position"])),
        );
    }
    details.field("Moved to", plain(&thread["moved_to"]));
    for step in elements(&thread["steps"]).iter().filter(|step| elements(&step["path"]).len() > 1) {
        details.field("Step", format!("{}: {}", text::joined(&step["path"], " > "), plain(&step["status"])));
    }
    for held in elements(&thread["holds"]) {
        let (id, kind) = (plain(&held["id"]), plain(&held["kind"]));
        details.field("Waits for", format!("{id}, {kind}: {}", hold::subject(held)));
    }
    for held in elements(&thread["remembered"]) {
        details.field("Remembered", format!("{}: {}", plain(&held["id"]), hold::tool(held)));
    }
    details
}

fn entry(entry: &Value) -> String {
    let speaker = plain(elements(&entry["path"]).last().unwrap_or(&entry["role"]));
    let mut lines = vec![heading(&speaker), text::quote(entry["text"].as_str().unwrap_or_default())];
    for made in elements(&entry["calls"]) {
        let tool = plain(&made["tool"]);
        lines.push(call(&tool, &made["arguments"].to_string()));
        lines.extend(made["result"].as_str().map(|output| result(&tool, output)));
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

pub(crate) fn heading(speaker: &str) -> String {
    format!("[{}]", text::line(speaker))
}

/// `arguments` are JSON.
pub(crate) fn call(tool: &str, arguments: &str) -> String {
    format!("  → {} {}", text::line(tool), text::line(&text::escape_json(arguments)))
}

pub(crate) fn result(tool: &str, output: &str) -> String {
    format!("  ← {}\n{}", text::line(tool), text::quote(output)).trim_end().into()
}
