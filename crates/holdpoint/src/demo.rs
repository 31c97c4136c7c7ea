//! Something to try with no provider: a scripted model, and a gated tool that really writes a file.

use std::io::Write;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::parts::Agent;
use crate::testing::{Message, Reply, Request, ScriptedModel};
use crate::tool::{Tool, ToolError};

/// Of the agent, and of its tool set.
pub(crate) const NAME: &str = "demo";
const TOOL: &str = "write_note";

#[derive(Deserialize, JsonSchema)]
struct Note {
    text: String,
}

pub(crate) fn model() -> ScriptedModel {
    ScriptedModel::unrecorded(reply)
}

pub(crate) fn tool(folder: &Path) -> Tool {
    let path = folder.join("notes.txt");
    Tool::new(TOOL, "Adds a line to notes.txt in the data folder.", move |note, _| write(note, path.clone()))
}

pub(crate) fn agent() -> Agent {
    Agent::new(NAME)
        .description("A scripted model that asks to write your message to a file.")
        .tools([format!("{NAME}/{TOOL}")])
}

fn reply(request: &Request) -> Reply {
    let say = |text: &str| Reply::text(format!("[scripted demo] {text}"));
    match request.messages().last() {
        Some(Message::User(text)) => {
            say("I would like to write that down.").and_call(TOOL, json!({ "text": text }))
        }
        Some(Message::Result { output, .. }) => say(output),
        _ => say("Give me a note to write down."),
    }
}

async fn write(note: Note, path: PathBuf) -> Result<String, ToolError> {
    let (line, place) = (format!("{}\n", note.text), path.display().to_string());
    let append =
        move || std::fs::File::options().create(true).append(true).open(path)?.write_all(line.as_bytes());
    match tokio::task::spawn_blocking(append).await {
        Ok(Ok(())) => Ok(format!("Wrote the note to {place}.")),
        Ok(Err(error)) => Err(ToolError::new(format!("Could not write to {place}: {error}"))),
        Err(_) => Err(ToolError::unknown_outcome("the write was interrupted")),
    }
}
