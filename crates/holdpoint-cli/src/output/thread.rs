//! A thread and its conversation.

use serde_json::Value;

use super::text::{self, both_times, elements, plain};
use super::{Sheet, hold};

pub(crate) fn page(thread: &Value) -> String {
    let entries = elements(&thread["transcript"]).iter().map(entry);
    std::iter::once(sheet(thread).to_string()).chain(entries).collect::<Vec<_>>().join("\n\n")
}

pub(crate) fn sheet(thread: &Value) -> Sheet {
    let mut sheet = Sheet::default();
    sheet.fact("Thread", plain(&thread["id"]));
    sheet.fact("Status", plain(&thread["status"]));
    sheet.fact("Turn", plain(&thread["turn"]));
    sheet.fact("Agent", plain(&thread["agent"]));
    sheet.fact("Owner", plain(&thread["owner"]));
    sheet.fact("Alias", plain(&thread["alias"]));
    sheet.fact("Created", both_times(&thread["created_at"]));
    sheet.fact("Updated", both_times(&thread["updated_at"]));
    if let origin @ Value::Object(_) = &thread["forked_from"] {
        sheet.fact(
            "Forked from",
            format!("{} at {}", plain(&origin["thread_id"]), plain(&origin["position"])),
        );
    }
    sheet.fact("Moved to", plain(&thread["moved_to"]));
    for step in elements(&thread["steps"]).iter().filter(|step| elements(&step["path"]).len() > 1) {
        sheet.fact("Step", format!("{}: {}", text::joined(&step["path"], " > "), plain(&step["status"])));
    }
    for held in elements(&thread["holds"]) {
        let (id, kind) = (plain(&held["id"]), plain(&held["kind"]));
        sheet.fact("Waits for", format!("{id}, {kind}: {}", hold::subject(held)));
    }
    for held in elements(&thread["remembered"]) {
        sheet.fact("Remembered", format!("{}: {}", plain(&held["id"]), hold::tool(held)));
    }
    sheet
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
