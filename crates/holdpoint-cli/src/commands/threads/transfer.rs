//! Exports, moves and imports. An export is passed on as text, so that no number in it can change.

use std::path::Path;

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::json;

use crate::client::Client;
use crate::exit::{Failure, Result, Status};
use crate::files::NewFile;
use crate::input;
use crate::output::text::{self, plain};
use crate::output::{self, Format, thread};

pub(super) async fn export(client: &Client, format: Format, id: &str, path: Option<&Path>) -> Result {
    let request = client.request(Method::GET, &["threads", id, "export"], &[])?;
    let Some(path) = path.filter(|path| *path != "-") else {
        output::line(text::escape_json(&client.document(request).await?))?;
        return Ok(Status::Done);
    };
    let file = reserve(path)?;
    file.write(&text::escape_json(&client.document(request).await?))
        .map_err(|error| unwritable(path, error))?;
    format.show(&saved(id, path), format_args!("Exported {} to {}.", text::line(id), path.display()))
}

/// The thread is frozen only once its export has a place to go.
pub(super) async fn move_away(
    client: &Client,
    format: Format,
    id: &str,
    path: &Path,
    to: Option<String>,
) -> Result {
    const AGAIN: &str =
        "the thread may be frozen, but nothing is lost: moving it again gives the same export";
    if path == "-" {
        return Err(
            Failure::invalid("a move is not written to stdout, where it could go unread").fix("name a file")
        );
    }
    let file = reserve(path)?;
    let request = client.request(Method::POST, &["threads", id, "move"], &[])?.json(&json!({ "to": to }));
    let export = client.document(request).await?;
    file.write(&text::escape_json(&export)).map_err(|error| unwritable(path, error).fix(AGAIN))?;
    let name = path.display();
    format.show(
        &saved(id, path),
        format_args!(
            "{} is frozen here, and its export is in {name}. Import it into one store only:\n  \
             holdpoint threads import {name} --url URL",
            text::line(id)
        ),
    )
}

pub(super) async fn import(client: &Client, format: Format, path: &Path) -> Result {
    let request = client.request(Method::POST, &["threads", "import"], &[])?;
    let imported =
        client.json(request.header(CONTENT_TYPE, "application/json").body(input::read(path)?)).await?;
    let mut details = thread::details(&imported);
    details.field("Import", plain(&imported["import"]));
    format.show(&imported, details)
}

fn reserve(path: &Path) -> Result<NewFile<'_>> {
    NewFile::reserve(path).map_err(|error| unwritable(path, error).fix("name another file with --output"))
}

fn unwritable(path: &Path, error: std::io::Error) -> Failure {
    Failure::failed(format_args!("cannot write {}: {error}", path.display()))
}

fn saved(id: &str, path: &Path) -> serde_json::Value {
    json!({ "id": id, "file": path.to_string_lossy() })
}
