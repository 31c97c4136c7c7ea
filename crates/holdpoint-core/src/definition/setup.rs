//! What a turn runs on. Each part is stored once under its digest, and named by that in the log.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::agent::Agent;
use super::context::ContextOptions;
use super::toolbox::{BuiltIn, Host, Tool, Toolbox};
use super::workflow::Workflow;
use crate::base::{Digest, weight};

/// A definition with its stored form and the digest of that form.
#[derive(Debug)]
pub struct Pinned<T> {
    value: Arc<T>,
    json: Arc<str>,
    digest: Digest,
    weight: usize,
}

impl<T: Serialize + DeserializeOwned> Pinned<T> {
    /// Pins a definition.
    pub fn new(value: T) -> Self {
        let json = serde_json::to_string(&value).expect("definitions have only string keys");
        Self::from_parts(value, &json)
    }

    /// Reads a stored definition.
    pub fn from_json(json: &str) -> Result<Self, serde_json::Error> {
        Ok(Self::from_parts(serde_json::from_str(json)?, json))
    }

    fn from_parts(value: T, json: &str) -> Self {
        let (digest, weight) = (Digest::of_bytes(json.as_bytes()), weight(json.as_bytes()));
        Self { value: Arc::new(value), json: json.into(), digest, weight }
    }
}

impl<T> Pinned<T> {
    /// The name of this definition in logs.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    fn stored(&self) -> (Digest, Arc<str>) {
        (self.digest, self.json.clone())
    }
}

impl<T> Clone for Pinned<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), json: self.json.clone(), ..*self }
    }
}

impl<T> Deref for Pinned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Every agent and workflow that a turn can reach. They refer to each other by name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The one that the root frame runs.
    pub lead: String,
    /// All of them.
    pub members: BTreeMap<String, Member>,
    /// What is done about a long conversation.
    #[serde(default, skip_serializing_if = "ContextOptions::is_default")]
    pub context: ContextOptions,
}

/// An agent or a workflow in a [`Manifest`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// What it is good for, which managers and other agents are told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What it does.
    pub role: Role,
    /// Its tools are stored apart, because they are larger and change less often.
    pub toolbox: Digest,
}

/// What a member does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It asks a model, in a loop.
    Agent(Arc<Agent>),
    /// It directs other members.
    Workflow(Arc<Workflow>),
    /// It runs elsewhere, and only its calls come here.
    External,
}

/// What a turn runs on: a manifest, and the toolboxes that it names.
#[derive(Clone, Debug)]
pub struct Setup {
    manifest: Pinned<Manifest>,
    toolboxes: Arc<[Pinned<Toolbox>]>,
}

impl Setup {
    /// Puts stored definitions together, or says what they lack. Nothing later need check again.
    pub fn new(manifest: Pinned<Manifest>, toolboxes: Vec<Pinned<Toolbox>>) -> Result<Self, String> {
        let require =
            |name: &str| manifest.members.get(name).ok_or_else(|| format!("{name:?} is not defined"));
        require(&manifest.lead)?;
        for (name, member) in &manifest.members {
            let toolbox = toolboxes.iter().find(|toolbox| toolbox.digest == member.toolbox);
            let tools = toolbox.ok_or_else(|| format!("the tools of {name:?} are missing"))?.tools();
            for tool in tools {
                if let Host::BuiltIn(BuiltIn::Delegate(member)) = &tool.host {
                    require(member)?;
                }
            }
            if let Role::Workflow(workflow) = &member.role {
                let locate = |problem: String| format!("in the workflow {name:?}, {problem}");
                let is_agent = |name: &str| matches!(require(name), Ok(Member { role: Role::Agent(_), .. }));
                workflow.validate().map_err(|error| locate(error.problem))?;
                workflow.members().try_for_each(|member| require(member).map(drop))?;
                workflow.check_parts(is_agent, tools).map_err(locate)?;
                workflow.own_members(name, is_agent).iter().try_for_each(|own| require(own).map(drop))?;
            }
        }
        let workflow = |name: &str| match &manifest.members.get(name)?.role {
            Role::Workflow(workflow) => Some(&**workflow),
            Role::Agent(_) | Role::External => None,
        };
        match manifest.members.keys().find(|name| Workflow::contains_itself(name, workflow)) {
            Some(name) => Err(format!("the workflow {name:?} contains itself")),
            None => Ok(Self { toolboxes: toolboxes.into(), manifest }),
        }
    }

    /// That of an outside call: an agent that runs elsewhere, with the one tool that it calls.
    pub fn external(agent: &str, tool: Tool) -> Self {
        let toolbox = Pinned::new(Toolbox::new(vec![tool]));
        let member = Member { description: None, role: Role::External, toolbox: toolbox.digest() };
        let members = [(agent.into(), member)].into();
        let manifest = Manifest { lead: agent.into(), members, context: ContextOptions::default() };
        Self { manifest: Pinned::new(manifest), toolboxes: [toolbox].into() }
    }

    /// The tool of a setup that [`Self::external`] made.
    pub fn external_tool(&self) -> &Tool {
        &self.toolboxes[0].tools()[0]
    }

    /// The setup's id, which is its manifest's digest.
    pub fn digest(&self) -> Digest {
        self.manifest.digest
    }

    /// Its members.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// A member's role.
    pub fn role(&self, member: &str) -> Option<&Role> {
        Some(&self.manifest.members.get(member)?.role)
    }

    /// A member, if it is an agent.
    pub fn agent(&self, member: &str) -> Option<&Arc<Agent>> {
        if let Role::Agent(agent) = self.role(member)? { Some(agent) } else { None }
    }

    /// A member, if it is a workflow.
    pub fn workflow(&self, member: &str) -> Option<&Workflow> {
        if let Role::Workflow(workflow) = self.role(member)? { Some(workflow) } else { None }
    }

    /// A member's tools.
    pub fn toolbox(&self, member: &str) -> Option<&Pinned<Toolbox>> {
        let digest = self.manifest.members.get(member)?.toolbox;
        self.toolboxes.iter().find(|toolbox| toolbox.digest == digest)
    }

    /// Whether any member has a tool that Holdpoint would call.
    pub fn can_send_calls(&self) -> bool {
        let mut tools = self.toolboxes.iter().flat_map(|toolbox| toolbox.tools());
        tools.any(|tool| !matches!(tool.host, Host::Client | Host::BuiltIn(_)))
    }

    /// What a store keeps of it.
    pub fn stored(&self) -> impl Iterator<Item = (Digest, Arc<str>)> {
        self.toolboxes.iter().map(Pinned::stored).chain([self.manifest.stored()])
    }

    /// The [`weight`] of each part that a store keeps.
    pub(crate) fn weights(&self) -> impl Iterator<Item = (Digest, usize)> {
        let toolboxes = self.toolboxes.iter().map(|toolbox| (toolbox.digest, toolbox.weight));
        toolboxes.chain([(self.manifest.digest, self.manifest.weight)])
    }
}

/// The setups that a driver has at hand, by id. It must hold all of [`Thread::setup_ids`](crate::Thread::setup_ids).
pub type Definitions = HashMap<Digest, Setup>;
