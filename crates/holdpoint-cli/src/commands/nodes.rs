//! `holdpoint reload` and `holdpoint nodes`.

use clap::Args;
use serde_json::{Value, json};

use crate::client::Connection;
use crate::exit::{Failure, Result, Status};
use crate::output::text::{elements, line, plain, relative_time};
use crate::output::{self, Format, Table};

#[derive(Args)]
pub(crate) struct Target {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn reload(Target { format, connection }: &Target) -> Result {
    let reply = connection.open()?.post(&["reload"], &json!({})).await.map_err(|failure| {
        let is_refused = failure.code.as_deref() == Some("invalid_configuration");
        if is_refused { Failure { status: Status::Failed, ..failure } } else { failure }
    })?;
    show(*format, &reply, &reply["nodes"])?;
    if reply["is_complete"] == true {
        return Ok(Status::Done);
    }
    Err(Failure::failed("not every node has the same configuration")
        .fix("give each node the same file and secrets, and run `holdpoint reload` again"))
}

pub(super) async fn list(Target { format, connection }: &Target) -> Result {
    let reply = connection.open()?.get(&["nodes"]).await?;
    show(*format, &reply, &reply["data"])
}

fn show(format: Format, reply: &Value, nodes: &Value) -> Result {
    let rows = elements(nodes).iter().map(|node| {
        let digest = format!("{:.12}", plain(&node["digest"]));
        [plain(&node["name"]), state(node), digest, relative_time(&node["loaded_at"])]
    });
    format.show(reply, Table::new(["NODE", "STATE", "CONFIGURATION", "LOADED"], rows))?;
    for node in elements(nodes).iter().filter(|node| !format.json && node["is_live"] == true) {
        let remark = |text: String| output::note(line(&format!("{}: {text}", plain(&node["name"]))));
        if let Some(refusal) = node["refusal"].as_str() {
            remark(format!("its last reload changed nothing: {refusal}"));
        }
        if !elements(&node["needs_restart"]).is_empty() {
            remark(format!("these settings need a restart: {}", plain(&node["needs_restart"])));
        }
        elements(&node["warnings"]).iter().for_each(|warning| remark(plain(warning)));
    }
    Ok(Status::Done)
}

fn state(node: &Value) -> String {
    let state = if node["is_live"] == true { node["result"].as_str().unwrap_or("live") } else { "silent" };
    if node["differs"] == true { format!("{state}, differs") } else { state.into() }
}
