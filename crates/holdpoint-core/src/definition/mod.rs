//! Agents, workflows and tools as they are defined, before any of them runs.

mod agent;
mod approvers;
mod builder;
mod built_in;
mod context;
mod setup;
mod toolbox;
mod workflow;

pub use self::agent::{Agent, LoopSettings, ModelSettings, OutputFormat, ToolChoice, ToolExecution};
pub use self::approvers::{Approver, Escalation, Requirement, ReviewTerms};
pub use self::builder::{MemberBuilder, SetupBuilder};
pub use self::built_in::{AGENTS_LABEL, BUILT_IN_LABEL, FUNCTIONS_LABEL, OWN_LABELS};
pub use self::context::{ContextOptions, Truncation};
pub use self::setup::{Definitions, Manifest, Member, Pinned, Role, Setup};
pub use self::toolbox::{BuiltIn, CLIENT_LABEL, Host, Tool, ToolSpec, Toolbox};
pub(crate) use self::workflow::{ASSESSOR, MANAGER, own_member};
pub use self::workflow::{
    Action, Edge, Finding, Graph, GroupChat, Handoff, Magentic, Node, ProgressLedger, Prompts, Workflow,
    WorkflowError,
};
