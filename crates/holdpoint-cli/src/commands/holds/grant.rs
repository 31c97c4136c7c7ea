//! The flags with which an approval also covers later calls.

use clap::Args;
use serde_json::{Map, Value, json};

#[derive(Args)]
#[group(id = "grant_flags", multiple = true, conflicts_with = "remember")]
#[command(next_help_heading = "Also cover later calls")]
pub(super) struct GrantFlags {
    /// Also approve later calls with the same arguments, in the same thread or session; the flags below imply it
    #[arg(long)]
    grant: bool,
    /// Let one argument differ, where HOW is at_most, same_folder, more_words or any; repeat it for several
    #[arg(long, value_name = "NAME=HOW", value_parser = leeway)]
    vary: Vec<(String, String)>,
    /// Cover the calls that meet this CEL condition, whatever the approved arguments
    #[arg(long, value_name = "CONDITION", conflicts_with = "vary")]
    when: Option<String>,
    /// How long the grant lasts [default: 1h]
    #[arg(long = "for", value_name = "DURATION")]
    duration: Option<String>,
    /// How many later calls it covers at most
    #[arg(long, value_name = "N")]
    uses: Option<u32>,
    /// Whose calls it covers [default: thread]
    #[arg(long, value_parser = ["thread", "caller"])]
    scope: Option<String>,
}

fn leeway(text: &str) -> Result<(String, String), &'static str> {
    let (name, how) = text.rsplit_once('=').ok_or("write it like `amount=at_most`")?;
    Ok((name.into(), how.into()))
}

impl GrantFlags {
    /// A decision's `grant`, if any flag asks for one.
    pub(super) fn json(&self) -> Option<Value> {
        let Self { grant, vary, when, duration, uses, scope } = self;
        let vary: Map<_, _> = vary.iter().map(|(name, how)| (name.clone(), json!(how))).collect();
        let is_wanted = *grant
            || !vary.is_empty()
            || uses.is_some()
            || [when, duration, scope].iter().any(|flag| flag.is_some());
        is_wanted
            .then(|| json!({ "vary": vary, "when": when, "for": duration, "uses": uses, "scope": scope }))
    }
}
