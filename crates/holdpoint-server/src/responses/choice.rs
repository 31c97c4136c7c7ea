//! A request's `tool_choice`. Its form can be checked before any server is listed.

use std::fmt::Display;

use holdpoint_core::{Host, ModelSettings, Tool, ToolChoice, Toolbox};
use serde::Deserialize;
use serde_json::Value;

use super::ids;
use crate::error::ApiError;
use crate::extract::{read_list, read_object};

pub(super) enum Choice<'a> {
    Mode(ToolChoice),
    /// The turn's first reply must call one of these.
    Forced(Selector<'a>),
    /// The turn has no other tools.
    Allowed(ToolChoice, Vec<Selector<'a>>),
}

pub(super) enum Selector<'a> {
    Function(String),
    /// A hosted tool, by its type.
    Hosted(&'a str),
    Server {
        label: &'a str,
        tool: Option<&'a str>,
    },
}

#[derive(Deserialize)]
struct SelectorFields<'a> {
    r#type: &'a str,
    server_label: Option<&'a str>,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

impl<'a> Choice<'a> {
    pub(super) fn read(choice: &'a Value) -> Result<Self, ApiError> {
        if !choice.is_object() {
            let problem = r#"expected "auto", "none", "required" or an object"#;
            return read_mode(choice)
                .map(Self::Mode)
                .ok_or_else(|| ApiError::invalid("tool_choice", problem));
        }
        if choice["type"] != "allowed_tools" {
            return match Selector::read(choice, &"tool_choice")? {
                Selector::Hosted(kind) => {
                    Err(ApiError::unsupported("tool_choice", format_args!("forcing a tool of type {kind:?}")))
                }
                selector => Ok(Self::Forced(selector)),
            };
        }
        let mode = read_mode(&choice["mode"]).ok_or_else(|| {
            ApiError::invalid("tool_choice.mode", r#"expected "auto", "none" or "required""#)
        })?;
        if choice["tools"].is_null() {
            return Err(ApiError::missing("tool_choice.tools"));
        }
        let selectors = read_list(&choice["tools"], "tool_choice.tools")?.iter().enumerate();
        let selectors =
            selectors.map(|(index, tool)| Selector::read(tool, &format_args!("tool_choice.tools[{index}]")));
        Ok(Self::Allowed(mode, selectors.collect::<Result<_, _>>()?))
    }

    pub(super) fn is_free(&self) -> bool {
        matches!(self, Self::Mode(ToolChoice::Auto))
    }

    pub(super) fn requires_a_call(&self) -> bool {
        matches!(self, Self::Mode(ToolChoice::Required))
    }

    pub(super) fn allows_hosted(&self, kind: &str) -> bool {
        let Self::Allowed(_, selectors) = self else { return true };
        selectors.iter().any(|selector| matches!(selector, Selector::Hosted(allowed) if *allowed == kind))
    }

    /// What the response shows of the choice that was `given`.
    pub(super) fn echo(&self, given: &Value) -> Option<Value> {
        let mut echo = (!given.is_null()).then(|| given.clone())?;
        if let Self::Allowed(ToolChoice::Auto, _) = self {
            echo["mode"] = "auto".into();
        }
        if let Some(Value::Array(tools)) = echo.get_mut("tools") {
            tools.retain(|tool| matches!(tool["type"].as_str(), Some("function" | "custom" | "mcp")));
        }
        Some(echo)
    }

    /// A tool that is not allowed is taken away, so that it cannot run even if the model names it.
    pub(super) fn apply(&self, settings: &mut ModelSettings, tools: &mut Vec<Tool>) -> Result<(), ApiError> {
        let invalid = |problem| Err(ApiError::invalid("tool_choice", problem));
        let selectors = match self {
            Self::Mode(_) => &[][..],
            Self::Forced(selector) => std::slice::from_ref(selector),
            Self::Allowed(_, selectors) => selectors,
        };
        let mut own = selectors.iter().filter(|selector| !matches!(selector, Selector::Hosted(_)));
        if !own.all(|selector| tools.iter().any(|tool| selector.picks(tool))) {
            return invalid("it names no tool of this request");
        }
        settings.tool_choice = match self {
            Self::Mode(mode) => mode.clone(),
            Self::Allowed(mode, _) => {
                tools.retain(|tool| selectors.iter().any(|selector| selector.picks(tool)));
                mode.clone()
            }
            Self::Forced(selector) => {
                let toolbox = Toolbox::new(tools.clone());
                let picked = toolbox.tools().iter().filter(|tool| selector.picks(tool));
                let aliases: Vec<_> = picked.map(|tool| tool.alias.clone()).collect();
                if let [alias] = &aliases[..] {
                    ToolChoice::Tool(alias.clone())
                } else {
                    settings.first_tools = aliases;
                    ToolChoice::Required
                }
            }
        };
        if settings.tool_choice == ToolChoice::Required
            && tools.is_empty()
            && settings.hosted_tools.is_empty()
        {
            return invalid("there are no tools to choose from");
        }
        Ok(())
    }
}

fn read_mode(mode: &Value) -> Option<ToolChoice> {
    match if mode.is_null() { "auto" } else { mode.as_str()? } {
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::None),
        "required" => Some(ToolChoice::Required),
        _ => None,
    }
}

impl<'a> Selector<'a> {
    fn read(value: &'a Value, at: &dyn Display) -> Result<Self, ApiError> {
        let SelectorFields { r#type, server_label, namespace, name } = read_object(value, at)?;
        let missing = |key| ApiError::missing(format_args!("{at}.{key}"));
        Ok(match r#type {
            "function" | "custom" => {
                Self::Function(ids::qualify(namespace, name.ok_or_else(|| missing("name"))?))
            }
            "mcp" => Self::Server { label: server_label.ok_or_else(|| missing("server_label"))?, tool: name },
            kind => Self::Hosted(kind),
        })
    }

    fn picks(&self, candidate: &Tool) -> bool {
        match (self, candidate.host == Host::Client) {
            (Self::Function(name), true) => *name == candidate.spec.name,
            (Self::Server { label, tool }, false) => {
                *label == candidate.label && tool.is_none_or(|name| name == candidate.spec.name)
            }
            _ => false,
        }
    }
}
