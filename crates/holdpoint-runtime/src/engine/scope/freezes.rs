//! Stops the dispatch of matching calls, lets them go again, and cancels their turns.

use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Freeze, Refusal, Status, ThreadId};

use super::Scope;
use crate::base::caller::Purpose;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::base::names;
use crate::config::{Config, HOOK_LABELS, tool_pattern};
use crate::store::{Change, MAX_FREEZES, Reach, ThreadQuery};
use crate::views::{FreezeRequest, FreezeView};

/// How long the reply to a freeze that is in force already waits for a check of its spelling.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_REASON_BYTES: usize = 1024;
/// A turn that changes its status during one pass through the statuses can slip by it.
const MAX_PASSES: usize = 3;

impl Scope {
    /// The tenant's freezes as this node last read them, oldest first.
    ///
    /// A caller who sees only its own threads may be what a freeze is about. It learns only of those that can stop it, and not why.
    pub fn known_freezes(&self) -> Vec<FreezeView> {
        let mut freezes = self.own_freezes();
        if let Some(owner) = &self.reach.owner {
            freezes.retain(|freeze| freeze.covers_caller([owner.as_str()].into_iter()));
            freezes.iter_mut().for_each(|freeze| freeze.reason = "Only reviewers see the reason.".into());
        }
        freezes.iter().map(|freeze| FreezeView::of(freeze, notice(freeze, self.config()))).collect()
    }

    /// The tenant's freezes, oldest first.
    pub async fn freezes(&self) -> Result<Vec<FreezeView>, Fault> {
        self.engine.store.refresh_continuity().await?;
        Ok(self.known_freezes())
    }

    /// Once this has returned, no node commits the dispatch of a matching call. A repeat gives the first freeze.
    pub async fn freeze(&self, request: FreezeRequest) -> Result<FreezeView, Fault> {
        self.require(Purpose::Audit)?;
        let FreezeRequest { reason, tool, agent, caller } = request;
        let invalid = |field, problem| Fault::InvalidField { field, problem };
        if reason.trim().is_empty() || reason.len() > MAX_REASON_BYTES {
            return Err(invalid("reason", format!("say why, in at most {MAX_REASON_BYTES} bytes")));
        }
        let name = |field, name: Option<String>| {
            let read = name.map(|name| names::read(name.trim())).transpose();
            read.map_err(|problem| invalid(field, format!("it {problem}; leave it out to match all")))
        };
        let tool = name("tool", tool)?;
        if let Some(error) = tool.as_deref().and_then(|pattern| tool_pattern(pattern).err()) {
            return Err(invalid("tool", format!("{}; {}", error.problem, error.fix)));
        }
        if tool.as_ref().is_some_and(|pattern| pattern.contains([',', ' '])) {
            return Err(invalid("tool", "give one pattern, and make another freeze for the next".into()));
        }
        let new = Freeze {
            id: format!("freeze_{:016x}", rand::random::<u64>()),
            tenant: self.tenant().into(),
            reason: reason.trim().into(),
            tool,
            agent: name("agent", agent)?,
            caller: name("caller", caller)?,
            by: self.author().principal.clone(),
            at: now(),
        };
        self.engine
            .store
            .change_continuity(Change::Freeze(new.clone(), self.author().clone()), new.at)
            .await?;
        let freeze = self.own_freezes().into_iter().find(|freeze| freeze.is_like(&new)).ok_or_else(|| {
            Fault::Invalid(format!(
                "nothing was frozen, because {MAX_FREEZES} freezes are in force; lift some"
            ))
        })?;
        tracing::warn!(freeze = freeze.id, by = freeze.by, "calls are frozen");
        let slip = tokio::time::timeout(LOOKUP_TIMEOUT, self.find_slip(&freeze)).await.ok().flatten();
        Ok(FreezeView::of(&freeze, notice(&freeze, self.config()).or(slip)))
    }

    /// Says so if a freeze names a tool that its server lacks, or a caller that is not known.
    async fn find_slip(&self, freeze: &Freeze) -> Option<String> {
        if let Some(caller) = &freeze.caller {
            let reach = Reach { tenant: self.tenant().into(), owner: Some(caller.clone()) };
            let threads = self
                .engine
                .store
                .threads(&reach, ThreadQuery { status: None, after: None, limit: 1 })
                .await
                .ok()?;
            let mut declared = self.config().auth.keys.iter().map(|key| key.caller.principal.as_str());
            if threads.is_empty() && !freeze.covers_caller(&mut declared) {
                return Some(format!("No thread or declared key is of {caller:?}, so check its spelling."));
            }
        }
        let text = freeze.tool.as_ref()?;
        let pattern = tool_pattern(text).ok()?;
        let (label, _, host) = self
            .catalog()
            .hosts(self.tenant(), std::slice::from_ref(&pattern))
            .into_iter()
            .find(|(label, ..)| pattern.names_server(label))?;
        let listing = host.list(Duration::MAX).await.ok()?;
        let is_known = listing.tools.iter().any(|spec| freeze.covers_tool(label, &spec.name));
        (!is_known)
            .then(|| format!("No tool of the server {label:?} matches {text:?}, so check its spelling."))
    }

    /// Gives `false` if no such freeze is in force.
    pub async fn unfreeze(&self, id: &str) -> Result<bool, Fault> {
        let Some(freeze) = self.find_freeze(id).await? else { return Ok(false) };
        self.engine.store.change_continuity(Change::Unfreeze(freeze, self.author().clone()), now()).await?;
        Ok(true)
    }

    /// Cancels every turn under way that a freeze matches. Gives how many, or `None` if there is no such freeze.
    pub async fn cancel_frozen(&self, id: &str) -> Result<Option<usize>, Fault> {
        let Some(freeze) = self.find_freeze(id).await? else { return Ok(None) };
        let statuses =
            Status::ALL.into_iter().filter(|status| !matches!(status, Status::Idle | Status::Moved));
        let mut total = 0;
        for _ in 0..MAX_PASSES {
            let before = total;
            for status in statuses.clone() {
                let mut query = ThreadQuery { status: Some(status), after: None, limit: 64 };
                while let threads @ [.., last] = &self.threads(query).await?[..] {
                    query.after = Some(*last);
                    for outcome in
                        join_all(threads.iter().map(|&id| self.cancel_if_matched(id, &freeze))).await
                    {
                        total += match outcome {
                            Ok(was_cancelled) => usize::from(was_cancelled),
                            Err(
                                Fault::UnknownThread(_)
                                | Fault::Refused(Refusal::TurnEnded(_) | Refusal::Moved { .. }),
                            ) => 0,
                            Err(fault) if fault.is_unreadable() => 0,
                            Err(fault) => return Err(fault),
                        };
                    }
                }
            }
            if total == before {
                break;
            }
        }
        Ok(Some(total))
    }

    async fn cancel_if_matched(&self, id: ThreadId, freeze: &Freeze) -> Result<bool, Fault> {
        let thread = self.read(id).await?;
        let definitions = self.definitions(&thread, thread.setup_ids().collect()).await?;
        let is_matched = freeze.matches_turn(&thread, &self.config().policy, &definitions);
        if is_matched {
            self.cancel(id, Some(thread.turn())).await?;
        }
        Ok(is_matched)
    }

    async fn find_freeze(&self, id: &str) -> Result<Option<Freeze>, Fault> {
        self.require(Purpose::Administer)?;
        self.engine.store.refresh_continuity().await?;
        Ok(self.own_freezes().into_iter().find(|freeze| freeze.id == id))
    }

    fn own_freezes(&self) -> Vec<Freeze> {
        let row = self.engine.store.continuity_row();
        row.freezes.iter().filter(|freeze| freeze.tenant == self.tenant()).cloned().collect()
    }
}

/// A misspelt name would stop nothing. It cannot be refused, since callers bring names of their own.
fn notice(freeze: &Freeze, config: &Config) -> Option<String> {
    let mut agents = config.agents.keys().chain(config.gateways.keys());
    let agent = freeze.agent.as_ref().filter(|agent| !agents.any(|name| name.eq_ignore_ascii_case(agent)));
    let agent = agent.map(|agent| format!("No agent, workflow or gateway here is named {agent:?}."));
    let server = freeze.tool.as_ref().and_then(|pattern| Some(pattern.split_once('/')?.0)).filter(|label| {
        let is_in_rules = config.policy.rules.iter().any(|rule| rule.tool.names_server(label));
        !(label.contains(['*', '?'])
            || is_in_rules
            || HOOK_LABELS.contains(label)
            || config.taken_label(label).is_some())
    });
    let unknown = agent.or(server.map(|server| format!("No server here is named {server:?}.")))?;
    Some(format!("{unknown} So this stops only calls that bring that name themselves."))
}
