//! `holdpoint store`.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use holdpoint_runtime::base::text::reveal;
use holdpoint_runtime::services::audit::Verifier;
use holdpoint_runtime::services::maintenance::{StoreAdmin, VerifySummary};

use crate::exit::Outcome;
use crate::input::trust::Trust;
use crate::output::Progress;
use crate::settings::StoreSettings;

#[derive(Subcommand)]
pub(crate) enum Store {
    /// Move a SQLite store, open holds and all, to an empty PostgreSQL database, and retire the file
    Copy {
        /// The database's `postgres://` URL; its password may come from PGPASSWORD
        #[arg(value_name = "URL")]
        to: PathBuf,
        #[command(flatten)]
        from: StoreSettings,
    },
    /// Copy a SQLite store to a new file, even while it is being served
    Backup {
        /// The file to create
        #[arg(value_name = "FILE")]
        to: PathBuf,
        #[command(flatten)]
        from: StoreSettings,
    },
    /// Replay every log and check the index tables and the signed audit trail, even while the store is being served
    Verify {
        #[command(flatten)]
        store: StoreSettings,
        #[command(flatten)]
        trust: Trust,
    },
    /// Say that a store which is in doubt has lost nothing, so that its earlier turns go on
    Confirm(StoreSettings),
    /// Say that a store has gone back in time, so that each call that was open or due gets an unknown outcome
    Rewound(StoreSettings),
}

pub(super) async fn run(command: Store) -> Outcome {
    let (store, summary) = match command {
        Store::Copy { to, from } => {
            let (source, target, mut progress) = (from.locate()?, StoreAdmin::at(&to)?, Progress::new());
            let show = |table: &str, done, all| {
                progress.show(done == all, || format!("{table}: {done} of {all} rows"))
            };
            source.copy_to(&target, show).await?;
            print(&format!(
                "Copied {source} to {target}. The file is retired: no server will open it again."
            ));
            let summary = verify(&target, Verifier::default()).await?;
            (target, summary)
        }
        Store::Backup { to, from } => {
            let (source, backup) = (from.locate()?, StoreAdmin::at(&to)?);
            source.back_up(&to).await?;
            print(&format!("Backed {source} up to {backup}."));
            let summary = verify(&backup, Verifier::default()).await?;
            (backup, summary)
        }
        Store::Verify { store, trust } => {
            let (store, verifier) = (store.locate()?, trust.verifier().map_err(|failure| failure.problem)?);
            let summary = verify(&store, verifier).await?;
            store.doubt().await?.iter().for_each(|notice| print(notice));
            (store, summary)
        }
        Store::Confirm(settings) => {
            let store = settings.locate()?;
            return Ok(report(&store, store.confirm(operator()).await?));
        }
        Store::Rewound(settings) => {
            let store = settings.locate()?;
            return Ok(report(&store, store.declare_rewound(operator()).await?));
        }
    };
    let VerifySummary { threads, running_threads, busy_threads, open_holds, trail, problems } = summary;
    print(&trail.map_or("The audit trail was not checked. Format 1 does not sign it.".into(), |trail| {
        trail.to_string()
    }));
    print(&format!(
        "{store}: threads {threads}, running {running_threads}, open holds {open_holds}, problems {problems}"
    ));
    if busy_threads > 0 {
        print(&format!("Threads that changed too often to be compared with the index: {busy_threads}"));
    }
    Ok(if problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn report(store: &StoreAdmin, result: &str) -> ExitCode {
    print(&format!("{store} {result}"));
    ExitCode::SUCCESS
}

/// For the audit trail. Whoever can write to the store could claim any name.
fn operator() -> String {
    let account = ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    format!("operator:{}", account.as_deref().unwrap_or("unknown"))
}

async fn verify(store: &StoreAdmin, verifier: Verifier) -> Result<VerifySummary, Box<dyn Error>> {
    let mut progress = Progress::new();
    let summary = store.verify(verifier, |summary, problems| {
        for problem in problems {
            progress.clear();
            print(&reveal(&problem));
        }
        progress.show(false, || {
            format!(
                "verified {} threads and {} audit entries",
                summary.threads,
                summary.trail.unwrap_or_default().entries
            )
        });
    });
    let summary = summary.await;
    progress.clear();
    Ok(summary?)
}

/// Nobody need be reading.
fn print(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}
