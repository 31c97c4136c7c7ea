//! `holdpoint completions`.

use clap::Args;
use clap_complete::Shell;

use crate::exit::{Result, Status};
use crate::output;

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

pub(super) fn run(completions: &Completions, mut cli: clap::Command) -> Result {
    // The generator would panic if it wrote to a closed pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(completions.shell, &mut cli, "holdpoint", &mut script);
    output::write(String::from_utf8_lossy(&script))?;
    Ok(Status::Done)
}
