//! `holdpoint chat`.
//!
//! Turns are streamed over AG-UI. Decisions go to `/api/v1`, as those of `holdpoint holds` do.

mod answer;
mod holds;
mod keyboard;
mod session;
mod stream;
mod transcript;

use clap::Args;
use reqwest::Method;
use serde_json::Value;

use self::keyboard::Keyboard;
use self::session::Session;
use self::stream::RunEnd;
use self::transcript::Transcript;
use crate::client::{Client, Connection};
use crate::exit::{Failure, Result, Status};
use crate::input::unique_name;
use crate::output::{self, text};
use crate::signals::StopSignals;

#[derive(Args)]
pub(crate) struct Chat {
    /// The agent or workflow [default: the thread's own, else `default`, else the only one]
    agent: Option<String>,
    /// Go on with this thread
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// Leave, rather than wait, when a hold is for other people or a call is frozen
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(chat: Chat) -> Result {
    let client = chat.connection.open()?;
    let known = match &chat.thread {
        Some(id) => client.get(&["threads", id]).await?,
        None => Value::Null,
    };
    let agent = choose_agent(&client, chat.agent.as_deref().or(known["agent"].as_str())).await?;
    let mut signals = StopSignals::catch().map_err(Failure::failed)?;
    let mut session = Session {
        client: &client,
        thread: known["id"].as_str().map_or_else(|| format!("cli-{}", unique_name()), String::from),
        turn: 0,
        has_begun: !known.is_null(),
        has_acted: false,
        waits: !chat.no_wait,
        keyboard: Keyboard::listen(),
        transcript: Transcript::new(&agent),
        awaited: Vec::new(),
        agent,
    };
    let ended = tokio::select! {
        ended = session.prompt_loop() => ended,
        () = signals.next() => Ok(Status::Interrupted),
    };
    if session.has_begun {
        output::note(format_args!("\nGo on with: holdpoint chat --thread {}", text::line(&session.thread)));
    }
    ended
}

async fn choose_agent(client: &Client, wanted: Option<&str>) -> Result<String> {
    let info = client.json(client.agui(Method::GET, &["info"])?).await?;
    let names: Vec<_> =
        info["agents"].as_object().into_iter().flat_map(|agents| agents.keys().cloned()).collect();
    let failure = match (wanted, &names[..]) {
        (None, [only]) => return Ok(only.clone()),
        (_, []) => {
            return Err(Failure::new(Status::NotFound, "the server has no agents")
                .fix("add an [agents.default] table to its configuration"));
        }
        _ if names.iter().any(|name| name == wanted.unwrap_or("default")) => {
            return Ok(wanted.unwrap_or("default").into());
        }
        (Some(name), _) => Failure::new(Status::NotFound, format_args!("there is no agent {name:?}")),
        (None, _) => Failure::invalid("the server has several agents"),
    };
    Err(failure.fix(format_args!("run `holdpoint chat AGENT` with one of: {}", names.join(", "))))
}

impl Session<'_> {
    async fn prompt_loop(&mut self) -> Result {
        if self.keyboard.is_terminal {
            output::note(format_args!("Chatting with {}. /quit or Ctrl-D leaves.", text::line(&self.agent)));
        }
        if self.has_begun && self.take_turn(None).await? == Status::Pending {
            return Ok(Status::Pending);
        }
        while let Some(line) = self.keyboard.ask("> ").await? {
            let message = match line.as_str() {
                "/quit" => break,
                "/cancel" if self.turn == 0 => continue,
                "/retry" => self.transcript.last_prompt.clone(),
                "/cancel" => self.cancel().await.map(|()| None)?,
                _ => Some(self.transcript.prompt(format!("message-{}", unique_name()), &line)),
            };
            self.has_acted = message.is_some();
            if self.take_turn(message).await? == Status::Pending {
                return Ok(Status::Pending);
            }
        }
        Ok(Status::Done)
    }

    /// Follows the thread until it wants another message. Gives `Pending` if the person leaves it waiting.
    async fn take_turn(&mut self, mut message: Option<Value>) -> Result {
        loop {
            let RunEnd { has_holds, is_frozen, failure } = self.follow(message.take()).await?;
            if let Some(failure) = failure {
                self.report_or_fail(failure)?;
            }
            if !has_holds && !is_frozen {
                return Ok(Status::Done);
            }
            self.has_acted = true;
            let waited = if has_holds { self.resolve_hold().await? } else { self.wait_for_thaw().await? };
            if waited == Status::Pending {
                return Ok(Status::Pending);
            }
        }
    }
}
