//! Turns names into the things that they stand for now: agents, models and tool servers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use holdpoint_core::{
    AGENTS_LABEL, Agent, Availability, BUILT_IN_LABEL, BuiltIn, Digest, FUNCTIONS_LABEL, Host, MemberBuilder,
    OWN_LABELS, Policy, Provenance, Role, Setup, SetupBuilder, Tool, ToolPattern, is_redacted, public_url,
};
use http::HeaderMap;
use url::Url;

use super::context_memory::ContextMemory;
use super::sign_ins::{Session, Vault};
use crate::base::error::Fault;
use crate::config::{AgentEntry, AllowList, Config, DEMO_PROVIDER, HostedTool, SignInSettings, Target};
use crate::model::{self, Model};
use crate::tools::ToolHost;
use crate::tools::mcp::Pool;
use crate::tools::rust::{RustTool, ToolSet};

/// How long a server's list of tools is reused for new turns.
pub(crate) const LISTING_LIFETIME: Duration = Duration::from_secs(30);

/// The agents, models and tool servers of one configuration.
pub struct Catalog {
    agents: BTreeMap<String, AgentEntry>,
    models: BTreeMap<String, Arc<dyn Model>>,
    sources: BTreeMap<String, Source>,
    /// The labels of the servers whose instructions a model is given.
    trusted: BTreeSet<String>,
    pub(crate) pool: Pool,
    pub(crate) vault: Arc<Vault>,
    allow_list: AllowList,
    pub(super) context_memory: Arc<ContextMemory>,
}

/// Where the tools under one label come from.
enum Source {
    Mcp(Target, Option<Arc<SignInSettings>>),
    InProcess(Arc<dyn ToolHost>),
}

/// An MCP server that a request named. Its secrets are kept only in memory, for that request's run.
#[derive(Clone)]
pub struct RequestedServer {
    label: String,
    url: Url,
    public_url: String,
    /// Whether it has headers, a query or user info.
    has_credentials: bool,
    target: Target,
}

impl RequestedServer {
    /// Every header is a secret, as is all of the URL but [`Self::public_url`].
    pub fn new(label: &str, mut url: Url, headers: HeaderMap) -> Self {
        url.set_fragment(None);
        Self {
            label: label.into(),
            public_url: public_url(&url),
            has_credentials: !headers.is_empty() || url.as_str() != Target::resource(&url),
            target: Target::Http { url: url.clone(), headers, oauth: None },
            url,
        }
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// The part of its URL that may be stored and shown.
    pub fn public_url(&self) -> &str {
        &self.public_url
    }

    fn host(&self, url: &str, needs_credentials: bool) -> Host {
        Host::Requested { url: url.into(), identity: self.target.identity(), needs_credentials }
    }
}

impl fmt::Debug for RequestedServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RequestedServer").field(&self.label).field(&self.public_url).finish()
    }
}

impl Catalog {
    /// Connects to nothing yet.
    pub fn new(config: &Config) -> Result<Self, Fault> {
        let unusable = |error: reqwest::Error| Fault::Http(error.to_string());
        let models = config
            .providers
            .iter()
            .map(|(name, settings)| Ok((name.clone(), model::connect(name, settings.clone())?)));
        let trusted = config.policy.servers.iter().filter(|(_, server)| server.is_trusted);
        let sources = config.servers.iter().map(|(name, target)| {
            (name.clone(), Source::Mcp(target.clone(), config.sign_ins.get(name).cloned()))
        });
        Ok(Self {
            trusted: trusted.map(|(label, _)| label.clone()).collect(),
            agents: config.agents.clone(),
            models: models.collect::<Result<_, _>>().map_err(unusable)?,
            sources: sources.collect(),
            pool: Pool::new().map_err(unusable)?,
            vault: Arc::default(),
            allow_list: config.auth.mcp_urls.clone(),
            context_memory: Arc::default(),
        })
    }

    /// Takes over the connections of the providers and servers that a reload leaves as they were.
    pub(super) fn succeed(&mut self, config: &Config, (old_config, old): (&Config, &Self)) {
        for (name, settings) in &config.providers {
            if let Some(model) = old.model(name).filter(|_| old_config.providers.get(name) == Some(settings))
            {
                self.add_model(name.clone(), model);
            }
        }
        (self.pool, self.vault) = (old.pool.clone(), old.vault.clone());
        self.pool.retire(old_config.servers.values(), config.servers.values());
    }

    pub fn add_model(&mut self, provider: String, model: Arc<dyn Model>) {
        self.models.insert(provider, model);
    }

    pub fn add_tools(&mut self, label: String, tools: Vec<RustTool>) {
        self.sources.insert(label, Source::InProcess(Arc::new(ToolSet::new(tools))));
    }

    /// Whether it was given nothing to run, and so offers the scripted agent `demo`.
    pub fn is_demo(&self) -> bool {
        self.models.contains_key(DEMO_PROVIDER)
    }

    pub fn has_models(&self) -> bool {
        !self.models.is_empty()
    }

    pub fn agents(&self) -> &BTreeMap<String, AgentEntry> {
        &self.agents
    }

    /// Each provider's name, with the models that it says it has.
    pub async fn provider_models(&self) -> Vec<(&str, Vec<String>)> {
        join_all(self.models.iter().map(|(name, model)| async { (name.as_str(), model.models().await) }))
            .await
    }

    /// Resolves an agent or a workflow, `provider/model`, or a bare model where there is one provider.
    pub async fn setup_builder(&self, tenant: &str, name: &str) -> Result<SetupBuilder, Fault> {
        let mut members = BTreeMap::new();
        if !self.agents.contains_key(name) {
            let role = Role::Agent(Arc::new(self.bare_agent(name)?));
            members.insert(name.into(), MemberBuilder { description: None, role, tools: Vec::new() });
        }
        let mut pending = vec![name.to_owned()];
        while let Some(name) = pending.pop() {
            let Some(agent_entry) = self.agents.get(&name).filter(|_| !members.contains_key(&name)) else {
                continue;
            };
            let tools = self.tools(tenant, &name, agent_entry).await?;
            pending.extend(
                tools.iter().filter(|tool| tool.label == AGENTS_LABEL).map(|tool| tool.spec.name.clone()),
            );
            if let Role::Workflow(workflow) = &agent_entry.role {
                pending.extend(workflow.members().cloned());
            }
            let (description, mut role) = (agent_entry.description.clone(), agent_entry.role.clone());
            let is_used = |label: &str| tools.iter().any(|tool| tool.label == label);
            if let Role::Agent(agent) = &mut role
                && let Some(text) = self.instructions(tenant, is_used).await
            {
                Arc::make_mut(agent).instruct(&text);
            }
            members.insert(name, MemberBuilder { description, role, tools });
        }
        Ok(SetupBuilder { lead: name.into(), members, context: Default::default() })
    }

    /// Fixes the definitions of an agent or a workflow. A slip in the name is not taken for a bare model.
    pub async fn setup(&self, tenant: &str, name: &str) -> Result<Setup, Fault> {
        if !self.agents.contains_key(name) {
            let names: Vec<_> = self.agents.keys().map(String::as_str).collect();
            let hint = format!("the agents and workflows are: {}", names.join(", "));
            return Err(Fault::UnknownModel { name: name.into(), hint });
        }
        self.setup_builder(tenant, name).await?.pin().map_err(Fault::Misdefined)
    }

    /// What these servers say of how to use their tools. Only a trusted one may add to a model's instructions.
    pub(crate) async fn instructions(&self, tenant: &str, is_used: impl Fn(&str) -> bool) -> Option<String> {
        let hosts = self.trusted.iter().filter(|label| is_used(label));
        let hosts: Vec<_> =
            hosts.filter_map(|label| Some((label, self.configured(tenant, label)?.1))).collect();
        let listings: Vec<_> = hosts.iter().map(|(_, host)| host.list(LISTING_LIFETIME)).collect();
        let listings = join_all(listings).await;
        let texts = hosts.iter().zip(listings).filter_map(|((label, _), listing)| {
            Some(format!(
                "Instructions from the MCP server {label:?}:\n{}",
                listing.ok()?.instructions.as_ref()?
            ))
        });
        texts.reduce(|earlier, text| format!("{earlier}\n\n{text}"))
    }

    /// The servers and the sets of Rust tools that these patterns reach, by label.
    pub(crate) fn hosts(
        &self,
        tenant: &str,
        patterns: &[ToolPattern],
    ) -> Vec<(&str, Host, Arc<dyn ToolHost>)> {
        let is_reached = |label: &str| {
            label != FUNCTIONS_LABEL && patterns.iter().any(|pattern| pattern.matches_server(label))
        };
        let sources = self.sources.iter().filter(|(label, _)| is_reached(label));
        let opened = sources.map(|(label, source)| (label.as_str(), self.open(tenant, label, source)));
        opened.map(|(label, (location, host))| (label, location, host)).collect()
    }

    /// The sets of Rust tools, by label.
    pub(crate) fn tool_sets(&self) -> impl Iterator<Item = (&str, Arc<dyn ToolHost>)> {
        self.sources.iter().filter_map(|(label, source)| match source {
            Source::InProcess(host) if label != FUNCTIONS_LABEL => Some((label.as_str(), host.clone())),
            _ => None,
        })
    }

    async fn tools(&self, tenant: &str, name: &str, agent_entry: &AgentEntry) -> Result<Vec<Tool>, Fault> {
        let in_nodes: Vec<_> = match &agent_entry.role {
            Role::Workflow(workflow) => workflow.tools().collect(),
            Role::Agent(_) | Role::External => Vec::new(),
        };
        // Our own labels must be spelled out, so that `*/*` means the tools of all servers and no more.
        let patterns = |label| {
            let is_ours = OWN_LABELS.contains(&label);
            agent_entry.tools.iter().filter(move |pattern| {
                pattern.names_server(label) || (!is_ours && pattern.matches_server(label))
            })
        };
        let uses =
            |label| patterns(label).next().is_some() || in_nodes.iter().any(|(server, _)| *server == label);
        let sources = self.sources.iter().filter(|(label, _)| uses(label.as_str()));
        let listings: Vec<_> =
            sources.map(|(label, source)| list(label, self.open(tenant, label, source))).collect();
        let mut tools: Vec<_> = try_join_all(listings).await?.into_iter().flatten().collect();
        if uses(BUILT_IN_LABEL) {
            tools.extend(BuiltIn::OFFERED.map(|built_in| built_in.tool(None)));
        }
        let others = self.agents.iter().filter(|(other, _)| *other != name && uses(AGENTS_LABEL));
        tools.extend(others.map(|(other, agent_entry)| {
            BuiltIn::Delegate(other.clone()).tool(agent_entry.description.as_deref())
        }));
        tools.retain(|tool| {
            let (label, name) = (tool.label.as_str(), tool.spec.name.as_str());
            in_nodes.contains(&(label, name))
                || agent_entry.tools.iter().any(|pattern| pattern.matches(label, name))
        });
        Ok(tools)
    }

    /// The tools of a server that a request named.
    pub async fn tools_of(&self, tenant: &str, server: &RequestedServer) -> Result<Vec<Tool>, Fault> {
        self.admit(server).map_err(Fault::Forbidden)?;
        let location = server.host(&server.public_url, server.has_credentials);
        list(&server.label, (location, self.pool.host(tenant, &server.target))).await
    }

    /// Refuses a server that requests may not name.
    pub fn admit(&self, server: &RequestedServer) -> Result<(), String> {
        if self.allow_list.allows(&server.url) {
            return Ok(());
        }
        let url = &server.public_url;
        Err(format!("the MCP server {url} is not on this server's allow-list (`auth.allowed_mcp_urls`)"))
    }

    /// Refuses a type of tool that this provider may not be asked to run.
    pub fn admit_hosted_tool(&self, provider: &str, kind: &str) -> Result<(), String> {
        HostedTool::admit(kind, self.models.get(provider).map_or(&[], |model| model.hosted_tools()), provider)
    }

    pub(crate) fn model(&self, provider: &str) -> Option<Arc<dyn Model>> {
        self.models.get(provider).cloned()
    }

    /// Finds where a pinned tool's label leads now, or says why it leads nowhere.
    pub(crate) fn locate(
        &self,
        tenant: &str,
        tool: &Tool,
        provenance: Provenance,
        servers: &[RequestedServer],
    ) -> Result<(Host, Arc<dyn ToolHost>), Availability> {
        let Host::Requested { url, needs_credentials, .. } = &tool.host else {
            let gone =
                || Availability::Missing(format!("the server {:?} is no longer configured", tool.label));
            return self.configured(tenant, &tool.label).ok_or_else(gone);
        };
        let public = tool.host.public_url().unwrap_or_default();
        let lent = servers.iter().rfind(|server| {
            (&server.label, &server.public_url) == (&tool.label, &public)
                && (server.has_credentials || !needs_credentials)
        });
        let server = match lent {
            Some(server) => server.clone(),
            None => RequestedServer::new(&tool.label, self.whole_url(url)?, HeaderMap::new()),
        };
        // The list may have changed while the call was held.
        self.admit(&server).map_err(Availability::Missing)?;
        // Only a request that was made here may bring in a server.
        if lent.is_none()
            && (*needs_credentials || matches!(provenance, Provenance::Adopted | Provenance::Imported))
        {
            return Err(Availability::NeedsCredentials);
        }
        Ok((server.host(url, *needs_credentials), self.pool.host(tenant, &server.target)))
    }

    /// Where the label of a configured server or a set of Rust tools leads.
    pub(crate) fn configured(&self, tenant: &str, label: &str) -> Option<(Host, Arc<dyn ToolHost>)> {
        Some(self.open(tenant, label, self.sources.get(label)?))
    }

    /// A secret in a stored URL's path is known only if the allow-list spells it out.
    fn whole_url(&self, stored: &str) -> Result<Url, Availability> {
        match stored.parse() {
            Ok(url) if is_redacted(&url) => {
                self.allow_list.whole_url(stored).cloned().ok_or(Availability::NeedsCredentials)
            }
            Ok(url) => Ok(url),
            Err(_) => Err(Availability::Missing("its server's URL is not valid".into())),
        }
    }

    pub(crate) async fn close(&self) {
        self.pool.close().await;
        self.vault.close().await;
    }

    fn open(&self, tenant: &str, label: &str, source: &Source) -> (Host, Arc<dyn ToolHost>) {
        let (identity, host) = match source {
            Source::Mcp(target, sign_in) => (
                target.identity(),
                Session::host((&self.vault, &self.pool), tenant, target, sign_in.as_ref()),
            ),
            Source::InProcess(host) if label == FUNCTIONS_LABEL => return (Host::Function, host.clone()),
            Source::InProcess(host) => (Digest::of_bytes(label.as_bytes()), host.clone()),
        };
        (Host::Configured { identity }, host)
    }

    fn bare_agent(&self, name: &str) -> Result<Agent, Fault> {
        let named = name.split_once('/').filter(|(provider, _)| self.models.contains_key(*provider));
        let only = self.models.keys().next().filter(|_| self.models.len() == 1);
        let found = named.or_else(|| Some((only?.as_str(), name)));
        match found.filter(|(provider, model)| !model.is_empty() && *provider != DEMO_PROVIDER) {
            Some((provider, model)) => Ok(Agent {
                name: name.into(),
                provider: provider.into(),
                model: model.into(),
                ..Agent::default()
            }),
            None => Err(Fault::UnknownModel { name: name.into(), hint: self.choices() }),
        }
    }

    fn choices(&self) -> String {
        let providers = self.models.keys().filter(|provider| *provider != DEMO_PROVIDER);
        let choices =
            self.agents.keys().cloned().chain(providers.map(|provider| format!("{provider}/MODEL")));
        format!("use one of: {}", choices.collect::<Vec<_>>().join(", "))
    }
}

/// Adds the tools of a server that a request named to an agent's. Where the agent has the same tool of
/// the same server, the request's stands in for it, so that its stricter terms cannot be sidestepped.
pub fn add_requested(own: &mut Vec<Tool>, requested: Vec<Tool>, policy: &Policy) {
    for tool in requested {
        let same_servers: Vec<_> = policy.servers_at(&tool.host).map(|(label, _)| label).collect();
        own.retain(|own| {
            let is_configured = matches!(own.host, Host::Configured { .. });
            !(is_configured && own.spec.name == tool.spec.name && same_servers.contains(&&own.label))
        });
        own.push(tool);
    }
}

async fn list(label: &str, (location, host): (Host, Arc<dyn ToolHost>)) -> Result<Vec<Tool>, Fault> {
    let listing = host.list(LISTING_LIFETIME).await;
    let listing =
        listing.map_err(|cause| Fault::Unlisted { label: label.into(), cause: cause.to_string() })?;
    Ok(listing.tools.iter().map(|spec| Tool::new(label, location.clone(), spec.clone())).collect())
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("agents", &self.agents.keys()).finish_non_exhaustive()
    }
}
