//! `holdpoint connect`.

mod change;
mod codex;
mod json_file;
mod keys;
mod plan;
mod record;
mod target;

use clap::Args;

use self::change::Change;
use self::keys::Keys;
use self::plan::{Gateway, HookCommand, Wanted};
use self::record::{Record, Stored};
use self::target::Target;
use crate::client::{Client, Connection};
use crate::exit::{Failure, Result, Status};
use crate::input::{self, time};
use crate::output::{self, text};

#[derive(Args)]
pub(crate) struct Connect {
    /// The agent to set up, for all your projects
    agent: Target,

    /// A gateway whose tools it gets; may be repeated [default for cursor and vscode: the only one]
    #[arg(long = "gateway", value_name = "NAME")]
    gateways: Vec<String>,

    /// Add only the gateways, and leave the agent's own tools unchecked
    #[arg(long, requires = "gateways")]
    no_hooks: bool,

    /// How long a hook waits for a person [default: 9m, or 45s for gemini]
    #[arg(long, value_name = "DURATION", value_parser = time::seconds, conflicts_with = "no_hooks")]
    wait: Option<u32>,

    /// Take the change out again, and revoke the key
    #[arg(long, conflicts_with_all = ["gateways", "wait"])]
    undo: bool,

    /// Apply the change without asking
    #[arg(long, short)]
    yes: bool,

    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(command: &Connect) -> Result {
    let (client, stored) = (command.connection.open()?, Stored::of(command.agent)?);
    if command.undo { undo(command, &client, &stored).await } else { connect(command, client, &stored).await }
}

async fn connect(command: &Connect, client: Client, stored: &Stored) -> Result {
    let (target, url, earlier) = (command.agent, address(&client)?, stored.record()?);
    let hooks = target.with_hooks().filter(|_| !command.no_hooks);
    let hook =
        hooks.map(|agent| HookCommand::new(agent, &url, &stored.key_file, command.wait)).transpose()?;
    let wanted = Wanted { target, hook, gateways: gateways(command, &client).await? };

    let kept = keys::working(&command.connection, stored, &earlier, &url).await?;
    let preview = plan::changes(&wanted, &earlier, kept.as_deref())?;
    if kept.is_some() && preview.is_empty() {
        output::line(format_args!("{} is already connected to {url}.", target.title()))?;
        return Ok(Status::Done);
    }
    let mut keys =
        if kept.is_some() { None } else { Some(Keys::check(&command.connection, client, target).await?) };
    show(&preview)?;
    if let Some(keys) = &keys {
        output::line(keys.intentions(&stored.key_file))?;
    }
    confirm(command)?;
    // No key is made for a change that cannot be written.
    stored.prepare()?;
    change::rehearse(&preview)?;

    let mut record = Record { url: url.clone(), ..earlier.clone() };
    let mut secret = kept.unwrap_or_default();
    if let Some(keys) = &mut keys {
        (record.key_id, secret) = keys.make(&url).await?;
    }
    // The agent may have rewritten its files while the question was open.
    let applied = plan::changes(&wanted, &earlier, Some(&secret)).and_then(|changes| {
        record.gateways = wanted.gateways.iter().map(|gateway| gateway.entry.clone()).collect();
        record
            .created
            .extend(changes.iter().filter(|change| change.is_new()).map(|change| change.path.clone()));
        change::apply(stored.changes(&record, &secret)?.into_iter().chain(changes))
    });
    if let Some(keys) = &keys {
        keys.retire(if applied.is_ok() { &earlier } else { &record }, &url).await;
    }
    applied?;
    output::line(plan::next_steps(&wanted, &stored.key_file)?)?;
    Ok(Status::Done)
}

/// The files come first, since a hook whose server is gone denies everything.
async fn undo(command: &Connect, client: &Client, stored: &Stored) -> Result {
    let (target, record) = (command.agent, stored.record()?);
    let plan = || plan::changes(&Wanted { target, hook: None, gateways: Vec::new() }, &record, None);
    let preview = plan()?;
    if preview.is_empty() && record.key_id.is_empty() {
        output::line(format_args!("{} is not connected.", target.title()))?;
        return Ok(Status::Done);
    }
    show(&preview)?;
    if !record.key_id.is_empty() {
        output::line(format_args!("The key {} will be revoked.", record.key_id))?;
    }
    confirm(command)?;
    change::apply(plan()?.into_iter().chain([Change::removal(&stored.key_file)?]))?;
    if !record.key_id.is_empty() {
        keys::revoke(client, &record, &address(client)?).await.map_err(|failure| {
            let problem = format!("the change is undone, but the key is not revoked: {}", failure.problem);
            Failure::new(failure.status, problem)
                .fix(format_args!("run this again with an administrator's key and --url {}", record.url))
        })?;
    }
    stored.forget()?;
    output::line(format_args!("Disconnected {}. Restart it.", target.title()))?;
    Ok(Status::Done)
}

fn address(client: &Client) -> Result<String> {
    Ok(client.url(&[])?.as_str().trim_end_matches('/').to_owned())
}

async fn gateways(command: &Connect, client: &Client) -> Result<Vec<Gateway>> {
    if command.gateways.is_empty() && command.agent.with_hooks().is_some() {
        return Ok(Vec::new());
    }
    let listed = client.get(&["gateways"]).await?;
    let names: Vec<_> =
        text::elements(&listed["data"]).iter().filter_map(|each| each["name"].as_str()).collect();
    let refuse = |problem: String| {
        Failure::invalid(problem).fix(match &names[..] {
            [] => {
                "add a table such as [gateways.ops] to the server's configuration, and run `holdpoint reload`"
                    .into()
            }
            names => format!("pass --gateway with one of: {}", names.join(", ")),
        })
    };
    if let Some(unknown) = command.gateways.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(refuse(format!("the server has no gateway {unknown:?}")));
    }
    if command.gateways.is_empty() && names.len() != 1 {
        return Err(refuse(format!("the server has {} gateways", names.len())));
    }
    let chosen = names
        .iter()
        .filter(|name| command.gateways.is_empty() || command.gateways.iter().any(|each| each == *name));
    chosen
        .map(|name| {
            Ok(Gateway { entry: format!("holdpoint-{name}"), url: client.url(&["mcp", name])?.into() })
        })
        .collect()
}

fn show(changes: &[Change]) -> Result<()> {
    changes.iter().try_for_each(|change| output::line(change.diff()))
}

fn confirm(command: &Connect) -> Result<()> {
    if command.yes || input::confirms("Go ahead?") {
        return Ok(());
    }
    Err(Failure::failed("nothing was changed").fix("answer y, or pass --yes"))
}
