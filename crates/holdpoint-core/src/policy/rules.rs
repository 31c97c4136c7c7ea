//! The rules and the servers' settings, and the verdict that they give on a call.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use url::Url;

use super::address::Address;
use super::input::RuleInput;
use super::pattern::ToolPattern;
use crate::base::{Digest, Expression};
use crate::definition::{Host, Tool};
use crate::record::Requirement;

/// How long a call may take where the operator has not said.
pub const DEFAULT_TOOL_TIMEOUT: Duration = Duration::from_secs(300);

/// The rules, and what they need to know of the configured servers.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The first that matches applies.
    pub rules: Vec<Rule>,
    /// The configured servers, by name.
    pub servers: BTreeMap<String, ServerPolicy>,
}

/// One rule.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Shown in holds.
    pub name: Option<String>,
    /// The tools that it covers.
    pub tool: ToolPattern,
    /// It matches only the calls for which this holds.
    pub when: Option<Expression>,
    /// What it says of them.
    pub effect: RuleEffect,
    /// Who must agree, if it says to ask.
    pub requirement: Requirement,
    /// How long they have.
    pub expires_after: Option<Duration>,
}

impl Rule {
    /// What [`Self::when`] reads.
    pub const VARIABLES: &[&str] = &["args", "agent", "caller", "tool"];

    /// A rule with no name and no condition, which anyone's yes satisfies.
    pub fn new(tool: ToolPattern, effect: RuleEffect) -> Self {
        Self {
            name: None,
            tool,
            when: None,
            effect,
            requirement: Requirement::default(),
            expires_after: None,
        }
    }

    /// Its name, or else what it matches.
    pub fn label(&self) -> String {
        match (&self.name, &self.when) {
            (Some(name), _) => name.clone(),
            (None, Some(when)) => format!("{} when {when}", self.tool),
            (None, None) => self.tool.to_string(),
        }
    }
}

/// What a rule says, from the loosest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleEffect {
    /// The call runs.
    Allow,
    /// A person decides.
    Ask,
    /// The call does not run.
    Deny,
}

/// The operator's settings for one server.
#[derive(Clone, Debug, Default)]
pub struct ServerPolicy {
    /// Where it is, so that a request which names it by URL meets the same rules.
    pub address: Option<Address>,
    /// Whether rules may rest on what it says of its own tools.
    pub is_trusted: bool,
    /// Settings by tool name.
    pub tools: BTreeMap<String, ToolOptions>,
}

/// The operator's settings for one tool.
#[derive(Clone, Debug, Default)]
pub struct ToolOptions {
    /// How long to wait for its result.
    pub timeout: Option<Duration>,
    /// What to do when its result is lost.
    pub on_unknown: Option<OnUnknown>,
    /// The arguments that we fill in, and that no model sees.
    pub bind: BTreeMap<String, Expression>,
}

impl ToolOptions {
    /// What the expressions of [`Self::bind`] read.
    pub const VARIABLES: &[&str] = &["agent", "call", "caller", "thread"];
}

/// What to do about a call that was sent, but whose result is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnUnknown {
    /// Raise a hold. The default for gated calls.
    Ask,
    /// Tell the model that the outcome is unknown. The default for ungated calls.
    TellModel,
    /// Send it again: the operator declares that this is safe.
    Retry,
}

/// What the policy says of one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The effect.
    pub effect: RuleEffect,
    /// The [label](Rule::label) of the rule that gave it.
    pub rule: Option<String>,
    /// The labels of the looser rules that also had a say.
    pub looser_rules: BTreeSet<String>,
    /// Who must agree. There are several only where several rules had a say.
    pub requirements: Vec<Requirement>,
    /// How long they have.
    pub expires_after: Option<Duration>,
    /// Why a rule's condition could not be evaluated.
    pub problem: Option<String>,
}

impl Policy {
    /// Judges a call by its tool's server and own name, never by the alias.
    pub fn verdict(&self, input: &RuleInput<'_>) -> Verdict {
        let tool = input.tool;
        if let Host::BuiltIn(_) | Host::Function = tool.host {
            // These are parts of a definition, which a rule for all servers is not meant to take apart.
            let rules = self.rules_for(&tool.label, tool).filter(|rule| rule.tool.names_server(&tool.label));
            return self.evaluate(rules, input, RuleEffect::Allow);
        }
        let unmatched = match tool.host {
            Host::Configured { .. } | Host::Caller => RuleEffect::Ask,
            // A request that brings a server says itself which of its calls need approval.
            Host::Requested { .. } | Host::Client | Host::BuiltIn(_) | Host::Function => RuleEffect::Allow,
        };
        let by_label = self.evaluate(self.rules_for(&tool.label, tool), input, unmatched);
        if tool.host == Host::Client {
            // A client runs its own functions, so a hold could not stop one.
            let is_denied = by_label.effect == RuleEffect::Deny;
            return if is_denied { by_label } else { Verdict::without_rule(RuleEffect::Allow) };
        }
        let by_address = self.servers_at(&tool.host).map(|(name, _)| self.evaluate_as(name, input));
        let by_request = tool.require_approval.then(|| Verdict::without_rule(RuleEffect::Ask));
        // In a tie the first is named, and a request chooses its label.
        by_address
            .chain([by_label])
            .chain(by_request)
            .fold(Verdict::without_rule(RuleEffect::Allow), Verdict::and)
    }

    /// Whether the rules deny every call to a configured server's tool, whatever its arguments and its caller.
    pub fn always_denies(&self, tool: &Tool) -> bool {
        let mut denials =
            self.rules_for(&tool.label, tool).take_while(|rule| rule.effect == RuleEffect::Deny);
        denials.any(|rule| rule.when.is_none())
    }

    /// Evaluates a call to a server that a request named as one to this configured server.
    ///
    /// An address is matched loosely, so the annotations may be genuine or not. Both ways count.
    fn evaluate_as(&self, server: &str, input: &RuleInput<'_>) -> Verdict {
        let verdicts =
            [input.tool.host.clone(), Host::Configured { identity: Digest::of_bytes(&[]) }].map(|host| {
                let tool = &Tool { label: server.into(), host, ..input.tool.clone() };
                self.evaluate(self.rules_for(server, tool), &RuleInput { tool, ..*input }, RuleEffect::Ask)
            });
        let [doubting, trusting] = verdicts;
        doubting.and(trusting)
    }

    /// The operator's settings for a tool. Where several servers share its address, the most careful.
    pub fn options(&self, tool: &Tool) -> Option<&ToolOptions> {
        self.all_options(tool).into_iter().min_by_key(|options| options.on_unknown == Some(OnUnknown::Retry))
    }

    /// A request cannot borrow a server's settings by reusing its label.
    pub(super) fn all_options(&self, tool: &Tool) -> Vec<&ToolOptions> {
        let named = self
            .servers
            .get(&tool.label)
            .filter(|_| matches!(tool.host, Host::Configured { .. } | Host::Function));
        let servers = named.into_iter().chain(self.servers_at(&tool.host).map(|(_, server)| server));
        servers.filter_map(|server| server.tools.get(&tool.spec.name)).collect()
    }

    /// Where a request's label for a server would mislead a reviewer: the configured server that it
    /// really is, if any, and a warning.
    pub(crate) fn label_warning(&self, tool: &Tool) -> Option<(Option<&String>, String)> {
        let url = tool.host.public_url()?;
        let (label, names): (_, Vec<_>) =
            (&tool.label, self.servers_at(&tool.host).map(|(name, _)| name).collect());
        let truth = match names.first() {
            _ if names.contains(&label) => return None,
            Some(name) => format!("is the configured server `{name}`"),
            None if self.servers.contains_key(label) => {
                format!("is {url}, and not the configured server of that name")
            }
            None => return None,
        };
        Some((names.first().copied(), format!("what the request calls `{label}` {truth}")))
    }

    /// The configured servers at the URL that a request named.
    pub fn servers_at(&self, host: &Host) -> impl Iterator<Item = (&String, &ServerPolicy)> {
        let address = match host {
            Host::Requested { url, .. } if self.servers.values().any(|server| server.address.is_some()) => {
                Url::parse(url).ok().map(|url| Address::of(&url))
            }
            _ => None,
        };
        self.servers.iter().filter(move |(_, server)| address.is_some() && server.address == address)
    }

    /// The rules whose patterns cover a tool of this server, in order.
    fn rules_for<'a>(&'a self, server: &'a str, tool: &'a Tool) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().filter(move |rule| rule.tool.matches(server, &tool.spec.name))
    }

    /// Whether a call meets a rule's condition.
    pub fn meets(&self, input: &RuleInput<'_>, rule: &Rule) -> Result<bool, String> {
        let Some(when) = &rule.when else { return Ok(true) };
        // An address is matched loosely, which may add rules but must not lend trust.
        let is_trusted = matches!(input.tool.host, Host::Configured { .. })
            && self.servers.get(&input.tool.label).is_some_and(|server| server.is_trusted);
        input.meets(when, is_trusted)
    }

    /// A rule that fails to evaluate may have matched or not, so both it and the next have their say.
    fn evaluate<'a>(
        &self,
        rules: impl Iterator<Item = &'a Rule>,
        input: &RuleInput<'_>,
        otherwise: RuleEffect,
    ) -> Verdict {
        let mut verdict = Verdict::without_rule(RuleEffect::Allow);
        for rule in rules {
            match self.meets(input, rule) {
                Ok(false) => {}
                Ok(true) => return verdict.and(Verdict::of(rule)),
                Err(problem) => {
                    let effect = rule.effect.max(RuleEffect::Ask);
                    verdict = verdict.and(Verdict { effect, problem: Some(problem), ..Verdict::of(rule) });
                }
            }
        }
        verdict.and(Verdict::without_rule(otherwise))
    }
}

impl Verdict {
    fn without_rule(effect: RuleEffect) -> Self {
        Self {
            effect,
            rule: None,
            looser_rules: BTreeSet::new(),
            requirements: Vec::new(),
            expires_after: None,
            problem: None,
        }
    }

    fn of(rule: &Rule) -> Self {
        let requirements = (rule.requirement != Requirement::default()).then(|| rule.requirement.clone());
        Self {
            rule: Some(rule.label()),
            requirements: requirements.into_iter().collect(),
            expires_after: rule.expires_after,
            ..Self::without_rule(rule.effect)
        }
    }

    /// All that either demands, under the name of the stricter.
    fn and(self, other: Self) -> Self {
        let strictness =
            |verdict: &Self| (verdict.effect, !verdict.requirements.is_empty(), verdict.rule.is_some());
        let (mut strict, loose) =
            if strictness(&other) > strictness(&self) { (other, self) } else { (self, other) };
        Requirement::merge(&mut strict.requirements, loose.requirements);
        strict.expires_after = strict.expires_after.into_iter().chain(loose.expires_after).min();
        strict.looser_rules.extend(loose.rule.into_iter().chain(loose.looser_rules));
        strict.problem = strict.problem.or(loose.problem);
        strict
    }
}
