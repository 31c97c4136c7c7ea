//! `holdpoint rules`.

mod file;
mod replay;
mod starter;
mod test;

use clap::Subcommand;

use crate::exit::Result;

#[derive(Subcommand)]
pub(crate) enum Rules {
    /// Print rules for coding agents, under which reading is free and changing asks
    Starter(starter::Starter),
    /// Check a table of calls against the verdicts that they should get, with no server and no secrets
    Test(test::Test),
    /// Show what a configuration's rules would have done to the calls in a server's audit trail
    Replay(replay::Replay),
}

pub(super) async fn run(command: &Rules) -> Result {
    match command {
        Rules::Starter(starter) => starter::run(starter),
        Rules::Test(test) => test::run(test),
        Rules::Replay(replay) => replay::run(replay).await,
    }
}
