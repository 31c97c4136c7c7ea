//! A setup that is still being put together.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::agent::Agent;
use super::context::ContextOptions;
use super::setup::{Manifest, Member, Pinned, Role, Setup};
use super::toolbox::{BuiltIn, Tool, Toolbox};
use super::workflow::{Action, Workflow, own_member};

/// Agents and workflows with their tools as they are now. A request may still adjust them.
#[derive(Clone, Debug)]
pub struct SetupBuilder {
    /// The one that was asked for.
    pub lead: String,
    /// It, and all that it can reach.
    pub members: BTreeMap<String, MemberBuilder>,
    /// What is done about a long conversation.
    pub context: ContextOptions,
}

/// A member of a [`SetupBuilder`].
#[derive(Clone, Debug)]
pub struct MemberBuilder {
    /// What it is good for.
    pub description: Option<String>,
    /// What it does.
    pub role: Role,
    /// An agent's tools, or those of a graph's nodes.
    pub tools: Vec<Tool>,
}

impl SetupBuilder {
    /// The lead and its tools, unless it is a workflow.
    pub fn lead_agent(&mut self) -> Option<(&mut Agent, &mut Vec<Tool>)> {
        match self.members.get_mut(&self.lead)? {
            MemberBuilder { role: Role::Agent(agent), tools, .. } => Some((Arc::make_mut(agent), tools)),
            _ => None,
        }
    }

    /// Adds to the instructions of the lead, or of every agent if the lead is a workflow.
    pub fn instruct(&mut self, text: &str) {
        if let Some((agent, _)) = self.lead_agent() {
            return agent.instruct(text);
        }
        for member in self.members.values_mut() {
            if let Role::Agent(agent) = &mut member.role {
                Arc::make_mut(agent).instruct(text);
            }
        }
    }

    /// Fixes the definitions for a turn, or says what is wrong with them.
    pub fn pin(mut self) -> Result<Setup, String> {
        let mut own = Vec::new();
        for (name, member) in &self.members {
            if let Role::Workflow(workflow) = &member.role {
                let members = self.own_members(workflow).into_iter();
                own.extend(members.map(|(part, own)| (own_member(name, &part), own)));
            }
        }
        self.members.extend(own);
        let mut toolboxes: Vec<Pinned<Toolbox>> = Vec::new();
        let members = self.members.into_iter().map(|(name, builder)| {
            let MemberBuilder { description, role, mut tools } = builder;
            if let Role::Workflow(workflow) = &role {
                tools.extend(workflow.built_in().map(|built_in| built_in.tool(None)));
            }
            let toolbox = Pinned::new(Toolbox::new(tools));
            let member = Member { description, role, toolbox: toolbox.digest() };
            if toolboxes.iter().all(|other| other.digest() != toolbox.digest()) {
                toolboxes.push(toolbox);
            }
            (name, member)
        });
        let manifest =
            Pinned::new(Manifest { members: members.collect(), lead: self.lead, context: self.context });
        Setup::new(manifest, toolboxes)
    }

    /// The members that exist only inside a workflow: its managers, and its variants of other members.
    fn own_members(&self, workflow: &Workflow) -> Vec<(String, MemberBuilder)> {
        let managers = workflow.managers().into_iter().map(|(part, agent)| {
            let role = Role::Agent(Arc::new(agent));
            (part.into(), MemberBuilder { description: None, role, tools: Vec::new() })
        });
        let variants: Vec<_> = match workflow {
            Workflow::Graph(graph) => {
                let variants = graph.nodes.iter().filter_map(|(name, node)| {
                    let Action::Member { member, output: Some(schema) } = &node.action else { return None };
                    let mut variant = self.members.get(member)?.clone();
                    let Role::Agent(agent) = &mut variant.role else { return None };
                    Arc::make_mut(agent).require_output(name, schema.clone());
                    Some((name.clone(), variant))
                });
                variants.collect()
            }
            Workflow::Handoff(handoff) => {
                let variants = handoff.participants.iter().filter_map(|name| {
                    let mut variant = self.members.get(name)?.clone();
                    let Role::Agent(_) = variant.role else { return None };
                    variant.tools.extend(handoff.targets(name).map(|target| {
                        let description =
                            self.members.get(target).and_then(|target| target.description.as_deref());
                        BuiltIn::Handoff(target.clone()).tool(description)
                    }));
                    Some((name.clone(), variant))
                });
                variants.collect()
            }
            _ => Vec::new(),
        };
        managers.chain(variants).collect()
    }
}
