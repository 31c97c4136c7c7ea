//! Format 1 stored the paths of MCP URLs whole. This keeps their secrets from being shown or exported.
//!
//! A stored tool keeps its whole URL, since its thread needs that to carry on.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::value::RawValue;
use url::Url;

use super::call::Outcome;
use super::event::{Event, Record};
use super::hold::Subject;
use super::run::RunStart;
use crate::base::{Digest, path_secrets, public_url};
use crate::definition::{Definitions, Host, Pinned, Setup, Tool};

/// Where a run's details repeat a request's URL.
const ECHOED_URL: &str = r#""server_url":""#;

/// Hides the URLs in the texts of a record of format 1.
pub(crate) fn redact_texts(record: &mut Arc<Record>) {
    match &mut Arc::make_mut(record).event {
        Event::CallLost { cause: text, .. }
        | Event::CallSettled {
            outcome: Outcome::NotRun { cause: text } | Outcome::Unknown { cause: text },
            ..
        }
        | Event::HoldOpened {
            subject: Subject::UnknownOutcome { cause: text } | Subject::Approval { reason: Some(text), .. },
            ..
        } => redact_sentence(text),
        Event::RunStarted(run) => Arc::get_mut(run).into_iter().for_each(redact_echo),
        _ => {}
    }
}

/// A server's error may repeat the path alone.
fn redact_sentence(text: &mut String) {
    let words = text.split_whitespace().map(|word| word.trim_end_matches([':', ',']));
    for url in words.filter_map(secret_url).collect::<Vec<_>>() {
        *text = text.replace(url.as_str(), &public_url(&url));
        path_secrets(&url).for_each(|secret| *text = text.replace(secret, "[redacted]"));
    }
}

fn redact_echo(run: &mut RunStart) {
    let values = run.details.get().split(ECHOED_URL).skip(1).filter_map(|rest| rest.split('"').next());
    for url in values.filter_map(secret_url).collect::<Vec<_>>() {
        if let Ok(details) = RawValue::from_string(run.details.get().replace(url.as_str(), &public_url(&url)))
        {
            run.details = details;
        }
    }
}

fn secret_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let has_secret = path_secrets(&url).next().is_some();
    has_secret.then_some(url)
}

/// Hides the URLs of a log's tools. That gives its definitions other digests, which the records follow.
pub fn redact_tools(records: &mut [Arc<Record>], definitions: &mut Definitions) {
    let redacted = definitions.iter().filter_map(|(&digest, setup)| Some((digest, redact_setup(setup)?)));
    let mut renamed = HashMap::<Digest, Digest>::new();
    for (digest, setup) in redacted.collect::<Vec<_>>() {
        renamed.insert(digest, setup.digest());
        definitions.remove(&digest);
        definitions.insert(setup.digest(), setup);
    }
    for record in records {
        if let Some(&new) = record.event.setup_id().and_then(|old| renamed.get(&old))
            && let Event::TurnStarted { setup_id, .. } = &mut Arc::make_mut(record).event
        {
            *setup_id = new;
        } else if matches!(record.event, Event::HoldOpened { .. })
            && let Event::HoldOpened { subject: Subject::Approval { changed: Some(tool), .. }, .. } =
                &mut Arc::make_mut(record).event
        {
            redact_tool(Arc::make_mut(tool));
        }
    }
}

/// `None` if it has nothing to hide.
fn redact_setup(setup: &Setup) -> Option<Setup> {
    let (mut manifest, mut toolboxes) = (setup.manifest().clone(), Vec::new());
    for (name, member) in &mut manifest.members {
        let mut toolbox = setup.toolbox(name)?.clone();
        if toolbox.tools().iter().any(|tool| whole_url(tool).is_some()) {
            toolbox = Pinned::new(toolbox.changed(redact_tool));
        }
        member.toolbox = toolbox.digest();
        toolboxes.push(toolbox);
    }
    let is_changed =
        manifest.members.iter().any(|(name, new)| new.toolbox != setup.manifest().members[name].toolbox);
    is_changed.then(|| Setup::new(Pinned::new(manifest), toolboxes).ok())?
}

fn redact_tool(tool: &mut Tool) {
    if let (Some(whole), Host::Requested { url, .. }) = (whole_url(tool), &mut tool.host) {
        *url = public_url(&whole);
    }
}

fn whole_url(tool: &Tool) -> Option<Url> {
    if let Host::Requested { url, .. } = &tool.host { secret_url(url) } else { None }
}
