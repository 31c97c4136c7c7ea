//! The flags that say what an audit trail is verified against.

use std::path::{Path, PathBuf};

use clap::Args;
use holdpoint_runtime::services::audit::{PublicKey, Verifier};
use serde_json::{Deserializer, Value};

use super::file::read;
use crate::exit::{Failure, Result};

#[derive(Args, Default)]
pub(crate) struct Trust {
    /// A public key that signs the audit trail, or a file of such keys; repeat it for each node
    #[arg(long = "key", value_name = "KEY|FILE", allow_hyphen_values = true)]
    keys: Vec<String>,
    /// A file of checkpoints that the trail must have, from `holdpoint audit checkpoint` or a webhook
    #[arg(long = "checkpoint", value_name = "FILE")]
    checkpoints: Vec<PathBuf>,
}

impl Trust {
    pub(crate) fn verifier(&self) -> Result<Verifier> {
        let mut verifier = Verifier::default();
        for key in &self.keys {
            verifier.trust(key.parse().map_or_else(|()| keys_in(key.as_ref()), |key| Ok(vec![key]))?);
        }
        for file in &self.checkpoints {
            let text = read(file)?;
            let mut values = Deserializer::from_str(&text).into_iter::<Value>().peekable();
            let mut expect = |value: &Value| value["seal"].as_str().is_some_and(|seal| verifier.expect(seal));
            // A webhook has one as its `data`, and the API a list.
            let mut is_checkpoint = |value: &Value| match value.get("data").unwrap_or(value) {
                Value::Array(list) => !list.is_empty() && list.iter().all(&mut expect),
                one => expect(one),
            };
            if values.peek().is_none() || !values.all(|value| value.is_ok_and(|value| is_checkpoint(&value)))
            {
                return Err(Failure::invalid(format_args!("{} must hold checkpoints, and nothing else", file.display()))
                    .fix("save what `holdpoint audit checkpoint` prints, or the bodies of `audit.checkpoint` webhooks"));
            }
        }
        Ok(verifier)
    }

    pub(crate) fn has_checkpoints(&self) -> bool {
        !self.checkpoints.is_empty()
    }
}

fn keys_in(file: &Path) -> Result<Vec<PublicKey>> {
    let text = read(file)?;
    let jwk_sets = Deserializer::from_str(&text).into_iter::<Value>().map_while(|value| value.ok());
    let jwks = jwk_sets.flat_map(|set| set["keys"].as_array().cloned().unwrap_or_default());
    let listed = jwks.filter(|jwk| jwk["crv"] == "Ed25519").filter_map(|jwk| jwk["x"].as_str()?.parse().ok());
    Some(listed.chain(PublicKey::all_in(&text)).collect::<Vec<_>>())
        .filter(|keys| !keys.is_empty())
        .ok_or_else(|| {
            Failure::invalid(format_args!("{} has no Ed25519 public key", file.display()))
                .fix("name the `.pub` file beside the audit key, or save what `holdpoint audit key` prints")
        })
}
