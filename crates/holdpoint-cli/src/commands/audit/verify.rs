//! `holdpoint audit verify`, which needs no server and no store.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use holdpoint_runtime::services::audit::{Line, Verifier};

use crate::exit::{Failure, Result, Status};
use crate::input::file::utf16_fix;
use crate::input::trust::Trust;
use crate::output::{self, Progress, text};

/// More than any entry takes.
const MAX_LINE_BYTES: u64 = 1 << 30;

#[derive(Args)]
#[command(mut_arg("keys", |keys| keys.required(true)))]
pub(super) struct Verify {
    /// What `holdpoint audit --export signed` printed, or - for stdin
    #[arg(value_name = "FILE")]
    export: PathBuf,
    #[command(flatten)]
    trust: Trust,
}

pub(super) fn run(Verify { export, trust }: &Verify) -> Result {
    let (mut verifier, mut progress, mut problems) = (trust.verifier()?, Progress::new(), 0);
    let unreadable = |error| Failure::invalid(format_args!("cannot read {}: {error}", export.display()));
    let (mut file, mut bytes) = (open(export).map_err(unreadable)?, Vec::new());
    for number in 1.. {
        bytes.clear();
        if (&mut file).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
            break;
        }
        let line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let found = match serde_json::from_slice::<Line>(line) {
            Ok(line) => {
                verifier.check(&line);
                verifier.take_problems()
            }
            Err(_) if line.is_empty() => continue,
            Err(_) if number == 1 => return Err(not_an_export(export, line)),
            Err(_) => vec![format!("line {number} is neither an entry nor a seal")],
        };
        problems += report(found, &progress);
        progress.show(false, || format!("verified {} entries", verifier.summary.entries));
    }
    if verifier.summary.entries + verifier.summary.seals == 0 {
        return Err(Failure::failed(format_args!("{} has no entries", export.display())));
    }
    verifier.finish();
    problems += report(verifier.take_problems(), &progress);
    progress.clear();
    summarise(&verifier, problems, trust.has_checkpoints());
    Ok(if problems == 0 { Status::Done } else { Status::Failed })
}

fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    Ok(if path == "-" { Box::new(io::stdin().lock()) } else { Box::new(BufReader::new(File::open(path)?)) })
}

fn not_an_export(path: &Path, first_line: &[u8]) -> Failure {
    let failure = Failure::invalid(format_args!("{} does not begin as a signed export does", path.display()));
    let other = "make one with `holdpoint audit --export signed`; the other formats have no signatures";
    failure.fix(utf16_fix(first_line).unwrap_or(other))
}

/// A reader that has gone must not turn a failure into a success, so an error in printing is ignored.
fn report(problems: Vec<String>, progress: &Progress) -> usize {
    for problem in &problems {
        progress.clear();
        let _ = output::line(text::line(problem));
    }
    problems.len()
}

fn summarise(verifier: &Verifier, problems: usize, has_checkpoints: bool) {
    let _ = output::line(format_args!("{}, problems {problems}", verifier.summary));
    if !has_checkpoints {
        output::note("Only --checkpoint can show that no later entries were cut off.");
    }
}
