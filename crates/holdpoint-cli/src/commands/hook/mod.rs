//! `holdpoint hook`, which a coding agent runs before and after each tool.
//!
//! The agents run the tool if a hook crashes, is slow, or exits with any status but 0 and 2. So every way out of here
//! is an answer or status 2, and comes in time. clap also uses 2, for a bad command line.

mod after;
mod answer;
mod before;
mod event;
mod receipt;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use self::event::Event;
use super::coding_agent::{CodingAgent, OVERTIME};
use crate::client::Connection;
use crate::exit::{Failure, Result};
use crate::input::time;
use crate::output::{self, text};
use crate::signals::StopSignals;

const DENIED: u8 = 2;

#[derive(Args)]
pub(crate) struct Hook {
    /// The agent that runs this hook
    agent: CodingAgent,

    /// How long to wait for a person; keep it 10s below the agent's timeout for hooks [default: 9m, or 45s for gemini]
    #[arg(long, value_name = "DURATION", value_parser = time::seconds)]
    wait: Option<u32>,

    #[command(flatten)]
    connection: Connection,
}

impl Hook {
    /// It runs around every tool, so it starts no logging and no pool of threads.
    pub(crate) fn run(&self) -> ExitCode {
        std::panic::set_hook(Box::new(|panic| {
            deny(&Failure::failed(panic));
            std::process::exit(DENIED.into());
        }));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let answered = runtime.map_err(Failure::failed).and_then(|runtime| {
            let answer = runtime.block_on(self.answer());
            // Dropping it would wait for a read of stdin that may never end.
            runtime.shutdown_background();
            let mut stdout = io::stdout().lock();
            writeln!(stdout, "{}", answer?).and_then(|()| stdout.flush()).map_err(Failure::failed)
        });
        answered.map_or_else(|failure| deny(&failure), |()| ExitCode::SUCCESS)
    }

    async fn answer(&self) -> Result<Value> {
        let mut signals = StopSignals::catch().map_err(Failure::failed)?;
        let deadline = Instant::now() + self.agent.wait(self.wait);
        let event = bounded(&mut signals, deadline, Event::read(self.agent)).await?;
        if event.hook_event_name == self.agent.before_event() {
            let verdict = before::ask(self.agent, &self.connection, &event, deadline);
            return Ok(answer::before(
                self.agent,
                bounded(&mut signals, deadline + OVERTIME, verdict).await?,
            ));
        }
        // The tool has run, and a denial would now hide its result from the model.
        let Some(receipt) = receipt::take(self.agent, &event) else { return Ok(json!({})) };
        let report = after::report(&self.connection, &event, &receipt);
        if let Err(failure) = bounded(&mut signals, Instant::now() + after::PATIENCE, report).await {
            output::note(format_args!("Holdpoint was not told the result: {}", text::line(&failure.problem)));
        }
        Ok(answer::after(self.agent, &event, receipt.is_edited))
    }
}

async fn bounded<T>(
    signals: &mut StopSignals,
    by: Instant,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        () = signals.next() => Err(Failure::failed("the hook was told to stop")),
        done = timeout_at(by, work) => done.unwrap_or_else(|_| Err(Failure::failed("the hook got no reply in time"))),
    }
}

/// The model reads this, so it leaves out the failure's fix, which is for whoever set the hook up.
fn deny(failure: &Failure) -> ExitCode {
    output::note(format_args!(
        "The call has not run, because Holdpoint could not check it: {}. Tell the user.",
        text::line(&failure.problem)
    ));
    ExitCode::from(DENIED)
}
