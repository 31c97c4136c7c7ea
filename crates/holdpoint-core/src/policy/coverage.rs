//! Which arguments a grant covers, and the words that say so.

use std::collections::BTreeMap;

use serde_json::Value;

use super::input::RuleInput;
use super::rules::Policy;
use crate::base::{Digest, Expression, comparable, shell};
use crate::model::Arguments;
use crate::record::{Coverage, GrantRequest, Leeway, RuleTerms};

/// A longer value is not spelt out in a grant's words.
const MAX_SHOWN_BYTES: usize = 120;
const MAX_PATH_BYTES: usize = 4096;

impl Leeway {
    /// From the narrowest.
    pub const ALL: [Self; 4] = [Self::AtMost, Self::SameFolder, Self::MoreWords, Self::Any];

    /// The public name.
    pub fn name(self) -> &'static str {
        match self {
            Self::AtMost => "at_most",
            Self::SameFolder => "same_folder",
            Self::MoreWords => "more_words",
            Self::Any => "any",
        }
    }

    /// Whether it has a meaning for this approved value.
    pub fn fits(self, approved: &Value) -> bool {
        self.admits(approved, approved)
    }

    fn admits(self, approved: &Value, value: &Value) -> bool {
        let texts = approved.as_str().zip(value.as_str());
        match self {
            Self::Any => true,
            Self::AtMost => {
                match (approved.as_u64().zip(value.as_u64()), approved.as_f64().zip(value.as_f64())) {
                    (Some((most, number)), _) => number <= most,
                    (_, floats) => floats.is_some_and(|(most, number)| (0.0..=most).contains(&number)),
                }
            }
            Self::SameFolder => texts
                .and_then(|(approved, path)| path.strip_prefix(folder(approved)?))
                .is_some_and(stays_in_sight),
            Self::MoreWords => texts.is_some_and(|(approved, line)| has_only_more_words(approved, line)),
        }
    }

    /// What an argument may then be, as in "a number from 0 to 49".
    pub fn describe(self, approved: &Value) -> String {
        match self {
            Self::Any => "anything".into(),
            Self::AtMost => format!("a number from 0 to {approved}"),
            Self::SameFolder => {
                let folder = approved.as_str().and_then(folder).unwrap_or_default();
                format!("a path in or below {} that is not hidden", Value::from(folder))
            }
            Self::MoreWords => {
                format!("made of the commands in {approved}, each with any words added to its end")
            }
        }
    }
}

/// A path up to its last separator, unless that is the root or the `//` of a URL.
fn folder(path: &str) -> Option<&str> {
    let folder = path.get(..=path.rfind(['/', '\\']).filter(|&at| at > 0 && at < MAX_PATH_BYTES)?)?;
    (!folder.ends_with("//")).then_some(folder)
}

/// `..` leaves the folder, and hidden files such as `.git/hooks` or `.env` run code or hold secrets.
/// The text may also be a shell line or a URL, where a space, a glob or an escape could name something else.
fn stays_in_sight(rest: &str) -> bool {
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.chars().all(|each| each.is_alphanumeric() || "_-.+@".contains(each))
    };
    rest.split(['/', '\\']).all(is_plain)
}

fn has_only_more_words(approved: &str, line: &str) -> bool {
    let (Ok(approved), Ok(commands)) = (shell::commands(approved), shell::commands(line)) else {
        return false;
    };
    commands.iter().all(|command| {
        approved.iter().any(|it| it.name == command.name && command.args.starts_with(&it.args))
    })
}

impl GrantRequest {
    /// What it covers, given the approved arguments.
    pub(crate) fn coverage(&self, approved: &Arguments) -> Result<Coverage, String> {
        if let Some(when) = &self.when {
            return Ok(Coverage::When(when.clone()));
        }
        let mut vary = BTreeMap::new();
        for (name, &leeway) in &self.vary {
            let value = approved.get(name).filter(|_| leeway != Leeway::Any).cloned().unwrap_or_default();
            let needed = match leeway {
                _ if leeway.fits(&value) => None,
                Leeway::AtMost => Some("a number of 0 or more"),
                Leeway::SameFolder => {
                    Some("the path of a file in a folder, with a plain name that is not hidden")
                }
                Leeway::MoreWords | Leeway::Any => Some("a shell line of plain commands"),
            };
            if let Some(needed) = needed {
                return Err(format!("`{}` needs the call's argument `{name}` to be {needed}", leeway.name()));
            }
            vary.insert(name.clone(), (leeway, value));
        }
        Ok(Coverage::Like { same: digest_without(approved, &vary), vary })
    }

    /// As in "where `to` is "ann" and `amount` is anything".
    pub(crate) fn describe_coverage(&self, approved: &Arguments) -> String {
        if let Some(when) = &self.when {
            return format!("for which `{when}` is true");
        }
        let same = approved.iter().filter(|(name, _)| !self.vary.contains_key(*name)).map(|(name, value)| {
            let shown = (crate::base::json_size(value) <= MAX_SHOWN_BYTES).then(|| value.to_string());
            format!("`{name}` is {}", shown.as_deref().unwrap_or("exactly as in the approved call"))
        });
        let varied = self.vary.iter().map(|(name, leeway)| {
            format!("`{name}` is {}", leeway.describe(approved.get(name).unwrap_or(&Value::Null)))
        });
        match same.chain(varied).collect::<Vec<_>>() {
            clauses if clauses.is_empty() => "with no arguments".into(),
            clauses => format!("where {}, with no other argument", clauses.join(" and ")),
        }
    }
}

fn digest_without(arguments: &Arguments, vary: &BTreeMap<String, (Leeway, Value)>) -> Digest {
    let same = arguments.iter().filter(|(name, _)| !vary.contains_key(*name));
    Digest::of_json(comparable(&same.map(|(name, value)| (name.clone(), value.clone())).collect()))
}

impl Policy {
    /// `unbound` are the call's arguments less those that the operator fills in, which may differ in each call.
    pub(crate) fn covers(&self, coverage: &Coverage, input: &RuleInput<'_>, unbound: &Arguments) -> bool {
        match coverage {
            Coverage::All => true,
            Coverage::When(when) => self.meets_grant(input, when) == Ok(true),
            Coverage::Like { same, vary } => {
                let value = |name| unbound.get(name).unwrap_or(&Value::Null);
                vary.iter().all(|(name, (leeway, approved))| leeway.admits(approved, value(name)))
                    && digest_without(unbound, vary) == *same
            }
        }
    }

    /// Whoever may decide a hold may write such a condition, so its work is bounded.
    pub(crate) fn meets_grant(&self, input: &RuleInput<'_>, when: &Expression) -> Result<bool, String> {
        when.truth(&self.value_of(input, &when.bounded()?)?)
    }

    /// What the rules with these labels say now.
    pub(crate) fn terms_of(&self, labels: Vec<String>) -> RuleTerms {
        let rules = self.rules.iter().filter(|rule| labels.contains(&rule.label()));
        let terms = rules.map(|rule| {
            (rule.tool.to_string(), &rule.when, rule.effect as u8, &rule.requirement, rule.max_grant)
        });
        let digest = Digest::of_serialized(&terms.collect::<Vec<_>>()).expect("they have no maps");
        RuleTerms { labels, digest }
    }

    /// Whether the rules that a grant was given under still say the same.
    pub fn still_says(&self, terms: &RuleTerms) -> bool {
        self.terms_of(terms.labels.clone()).digest == terms.digest
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Leeway::{AtMost, MoreWords, SameFolder};

    #[test]
    fn a_leeway_admits_what_its_words_say() {
        for (leeway, approved, admitted, refused) in [
            (AtMost, json!(49), json!([0, 48.5, 49.0]), json!([49.01, -1, "1", null])),
            (
                SameFolder,
                json!("/app/src/a.rs"),
                json!(["/app/src/b.rs", "/app/src/deep/c.rs"]),
                json!([
                    "/app/b.rs",
                    "/app/src/../b",
                    "/app/src/.git/config",
                    "/app/src2/a",
                    "/app/src/%2e%2e/a",
                    "/app/src/",
                    "/app/src/a -r /home",
                    "/app/src/*",
                    "/app/src/a\\..\\..\\b"
                ]),
            ),
            (
                MoreWords,
                json!("cd app && cargo test"),
                json!(["cargo test --lib", "cd app; cargo test x 2>&1"]),
                json!([
                    "cargo tests",
                    "cargo test; rm -r x",
                    "cargo test $(id)",
                    "cargo test > x",
                    "cargo",
                    1
                ]),
            ),
        ] {
            assert!(leeway.fits(&approved) && !SameFolder.fits(&json!("https://docs.example")));
            for (values, expected) in [(admitted, true), (refused, false)] {
                for value in values.as_array().unwrap() {
                    assert_eq!(leeway.admits(&approved, value), expected, "{value}");
                }
            }
        }
    }
}
