//! Finds out whether a provider has refused a request over its tools, and over which.

use super::fault::Fault;

/// What comes just before a tool's index, in the paths of OpenAI, Anthropic, Groq and servers that use pydantic.
const BEFORE_INDEX: [&str; 5] = ["tools[", "tools.", "tools/", "tools\",", "tools', "];
/// Gemini has all functions inside its first tool.
const GEMINIS_LIST: &str = "function_declarations[";

/// llama.cpp and Ollama say that a tool is at fault, but not which.
const ABOUT_ANY_TOOL: [&str; 3] =
    ["schema conversion failed", "tools.function.parameters", "failed to parse grammar"];

pub(super) enum ToolRefusal {
    /// It takes only plain names for arguments.
    ArgumentNames,
    /// The tools at these places in the list that was sent.
    Tools(Vec<usize>),
    AnyTool,
}

impl ToolRefusal {
    /// `sent` has the names of the tools, in the order in which they were sent.
    pub(super) fn of(fault: &Fault, sent: &[String]) -> Option<Self> {
        let words = fault.message.to_ascii_lowercase();
        if words.contains("property keys should match") {
            return Some(Self::ArgumentNames);
        }
        let by_index = |text: &str| Some(indexes(text, sent.len())).filter(|found| !found.is_empty());
        let is_about_tools = fault.own_code.as_deref() == Some("invalid_function_parameters");
        let by_name = || {
            let is_named = |name: &String| {
                let mut places = fault.message.match_indices(name.as_str());
                places.any(|(at, _)| is_quoted_tool(&words[..at], &words[at + name.len()..]))
            };
            let found: Vec<_> = (0..sent.len()).filter(|&index| is_named(&sent[index])).collect();
            Some(found).filter(|found| !found.is_empty())
        };
        let found = match &fault.param {
            Some(param) if !param.contains("tools") && !is_about_tools => return None,
            param => param.as_deref().and_then(by_index).or_else(|| by_index(&words)),
        };
        let found = found.or_else(|| (is_about_tools || words.contains("schema")).then(by_name)?);
        let is_vague = is_about_tools || ABOUT_ANY_TOOL.iter().any(|phrase| words.contains(phrase));
        found.map(Self::Tools).or(is_vague.then_some(Self::AnyTool))
    }
}

fn indexes(text: &str, count: usize) -> Vec<usize> {
    let markers: &[&str] = if text.contains(GEMINIS_LIST) { &[GEMINIS_LIST] } else { &BEFORE_INDEX };
    let after = markers.iter().flat_map(|marker| text.split(marker).skip(1));
    let numbers = after.filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    let mut indexes: Vec<usize> = numbers.filter(|index| *index < count).collect();
    indexes.sort_unstable();
    indexes.dedup();
    indexes
}

/// Whether a name between these texts reads as `function 'name'`.
fn is_quoted_tool(before: &str, after: &str) -> bool {
    let quotes = ['\'', '"', '`'];
    let is_introduced = |before: &str| before.ends_with("function ") || before.ends_with("tool ");
    after.starts_with(quotes) && before.strip_suffix(quotes).is_some_and(is_introduced)
}
