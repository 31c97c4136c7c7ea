//! The rules and the servers' settings.

use std::collections::BTreeMap;
use std::time::Duration;

use url::Url;

use super::address::Address;
use super::budget::Budget;
use super::pattern::ToolPattern;
use super::summary::SummaryTemplate;

use crate::base::Expression;
use crate::definition::{Host, Requirement, Tool};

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
    /// When they are reminded.
    pub remind_after: Option<Duration>,
    /// Whether they may answer from Slack.
    pub slack: bool,
    /// What the calls that it allows may add up to.
    pub budget: Option<Budget>,
    /// For how long an approval under it may cover later calls. It is zero if none may.
    pub max_grant: Option<Duration>,
}

impl Rule {
    /// What its condition and its budget read.
    pub const VARIABLES: &[&str] = &["args", "agent", "caller", "tool", "now"];

    /// A rule with no name and no condition, which anyone's yes satisfies.
    pub fn new(tool: ToolPattern, effect: RuleEffect) -> Self {
        Self {
            name: None,
            tool,
            when: None,
            effect,
            requirement: Requirement::default(),
            expires_after: None,
            remind_after: None,
            slack: false,
            budget: None,
            max_grant: None,
        }
    }

    /// Whether it decides every call to its tools, so that no later rule gets one.
    pub fn is_last(&self) -> bool {
        self.when.is_none() && self.budget.is_none()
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
    /// What shows a reviewer what a call would do.
    pub preview: Option<PreviewOptions>,
    /// What says in one line what a call does.
    pub summary: Option<SummaryTemplate>,
}

impl ToolOptions {
    /// What the expressions of [`Self::bind`] read.
    pub const VARIABLES: &[&str] = &["agent", "call", "caller", "thread"];
}

/// How a tool's calls are previewed.
#[derive(Clone, Debug)]
pub struct PreviewOptions {
    /// The configured server that is asked.
    pub server: String,
    /// Its tool.
    pub tool: String,
    /// Each reads [`Rule::VARIABLES`]. Without them, it gets the call's own arguments.
    pub arguments: Option<BTreeMap<String, Expression>>,
    /// Whether it is made again before the call is sent.
    pub recheck: bool,
    /// How long to wait for its answer.
    pub timeout: Duration,
}

impl PreviewOptions {
    /// The hold opens only when its preview has ended, so this is short.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

    /// As `server/tool`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.server, self.tool)
    }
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

impl Policy {
    /// Whether the rules deny every call to a configured server's tool, whatever its arguments and its caller.
    pub fn always_denies(&self, tool: &Tool) -> bool {
        let mut denials =
            self.rules_for(&tool.label, tool).take_while(|rule| rule.effect == RuleEffect::Deny);
        denials.any(|rule| rule.when.is_none())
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
        let Host::Requested { .. } = tool.host else { return None };
        let (label, names): (_, Vec<_>) =
            (&tool.label, self.servers_at(&tool.host).map(|(name, _)| name).collect());
        let truth = match names.first() {
            _ if names.contains(&label) => return None,
            Some(name) => format!("is the configured server `{name}`"),
            None if self.servers.contains_key(label) => {
                format!("is {}, and not the configured server of that name", tool.host.public_url()?)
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
    pub(super) fn rules_for<'a>(&'a self, server: &'a str, tool: &'a Tool) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().filter(move |rule| rule.tool.matches(server, &tool.spec.name))
    }
}
