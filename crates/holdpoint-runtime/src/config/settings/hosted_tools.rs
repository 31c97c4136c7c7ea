//! The tools that a provider runs itself. No rule sees their calls, so the operator must allow each.

/// A tool of OpenAI's Responses API that needs nothing from the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostedTool {
    WebSearch,
    FileSearch,
    CodeInterpreter,
}

impl HostedTool {
    pub(crate) const NAMES: [(&str, Self); 3] = [
        ("web_search", Self::WebSearch),
        ("file_search", Self::FileSearch),
        ("code_interpreter", Self::CodeInterpreter),
    ];

    /// The tool of a definition's or an item's type, such as `web_search_preview` or `web_search_call`.
    fn named(kind: &str) -> Option<(&'static str, Self)> {
        let is_it =
            |name| kind.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'));
        Self::NAMES.into_iter().find(|&(name, _)| is_it(name))
    }

    pub(crate) fn of(kind: &str) -> Option<Self> {
        Self::named(kind).map(|(_, tool)| tool)
    }

    /// Refuses a type of tool that is not among those `allowed` for this provider.
    pub(crate) fn admit(kind: &str, allowed: &[Self], provider: &str) -> Result<(), String> {
        match Self::named(kind) {
            Some((_, tool)) if allowed.contains(&tool) => Ok(()),
            Some((name, _)) => Err(format!(
                "the hosted tool {kind:?} is not allowed, because `providers.{provider}.hosted_tools` does not list {name:?}"
            )),
            None => Err(format!("Holdpoint does not support tools of type {kind:?}")),
        }
    }

    /// What to `include`, so that a call has its result when it goes back to a provider that stores nothing.
    pub(crate) fn result_field(self) -> Option<&'static str> {
        match self {
            Self::WebSearch => None,
            Self::FileSearch => Some("file_search_call.results"),
            Self::CodeInterpreter => Some("code_interpreter_call.outputs"),
        }
    }
}
