//! What an agent's files should say. Undoing is the plan that wants no hook and no gateway.

use std::path::Path;
use std::time::Duration;

use jsonc_parser::ParseOptions;
use serde_json::{Value, json};

use super::change::{Change, KEY_PLACEHOLDER};
use super::codex::CodexConfig;
use super::json_file::{JsonFile, Syntax, strict};
use super::record::Record;
use super::target::{Target, hooks_file};
use crate::commands::coding_agent::{CodingAgent, OVERTIME};
use crate::exit::{Failure, Result};

pub(super) struct Wanted {
    pub(super) target: Target,
    pub(super) hook: Option<HookCommand>,
    pub(super) gateways: Vec<Gateway>,
}

pub(super) struct Gateway {
    /// Its name among the agent's MCP servers.
    pub(super) entry: String,
    pub(super) url: String,
}

pub(super) struct HookCommand {
    agent: CodingAgent,
    line: String,
    wait: Duration,
}

impl HookCommand {
    pub(super) fn new(agent: CodingAgent, url: &str, key_file: &Path, wait: Option<u32>) -> Result<Self> {
        if cfg!(windows) {
            // PowerShell could not run the line, and the agent would then run every tool.
            return Err(Failure::invalid("hooks need a Unix shell").fix("use WSL, or pass --no-hooks"));
        }
        let program = std::env::current_exe().map_err(Failure::failed)?;
        let unfit = || Failure::failed("the path of holdpoint or of your home folder is not UTF-8");
        let (program, key_file) = program.to_str().zip(key_file.to_str()).ok_or_else(unfit)?;
        let wait = agent.wait(wait);
        let seconds = format!("{}s", wait.as_secs());
        let words =
            [program, "hook", agent.label(), "--url", url, "--api-key-file", key_file, "--wait", &seconds];
        Ok(Self { agent, line: shlex::try_join(words).map_err(Failure::failed)?, wait })
    }

    fn handler(&self, event: &str) -> Value {
        let timeout = self.wait + 3 * OVERTIME;
        let timeout =
            if self.agent == CodingAgent::Gemini { timeout.as_secs() * 1000 } else { timeout.as_secs() };
        let mut handler = json!({ "type": "command", "command": self.line, "timeout": timeout });
        if event == self.agent.before_event() {
            // Otherwise the tool would run if the program were missing or killed. Codex blocks only with a reason.
            // The user's own shell may run this line, and fish has no `{ … }`.
            handler["command"] =
                format!("{} || sh -c 'echo Holdpoint gave no leave. >&2; exit 2'", self.line).into();
            if self.agent == CodingAgent::ClaudeCode {
                handler["onFailure"] = "block".into();
            }
        }
        handler
    }
}

/// The files that differ from what is wanted. `secret` is absent while the key has yet to be made.
pub(super) fn changes(wanted: &Wanted, earlier: &Record, secret: Option<&str>) -> Result<Vec<Change>> {
    let Wanted { target, hook, gateways } = wanted;
    let servers_path = target.servers_file()?;
    let variable = key_variable(wanted)?;
    let secret = secret.unwrap_or(KEY_PLACEHOLDER);
    let servers = gateways
        .iter()
        .map(|each| (each.entry.as_str(), server(*target, &each.url, secret, variable.as_deref())));
    let servers: Vec<_> = servers.collect();
    let has_servers = !servers.is_empty() || !earlier.gateways.is_empty();
    // Whatever the agent makes of a file, our part can still be taken out of it.
    let is_undo = hook.is_none() && servers.is_empty();
    let open = |path: &Path| {
        JsonFile::open(path, target.title(), if is_undo { Syntax::loose() } else { syntax(*target) })
    };

    let mut changes = Vec::new();
    let mut hooks = None;
    if let Some(agent) = target.with_hooks() {
        let file = open(&hooks_file(agent)?)?;
        let mut placed = Vec::new();
        if hook.is_some() {
            check_hooks_are_on(&file)?;
        }
        for &event in [agent.before_event()].iter().chain(agent.after_events()) {
            let handler = hook.as_ref().map(|hook| hook.handler(event));
            placed.push((
                event,
                file.set_hook(event, handler.as_ref(), |command| is_ours(agent, command))?,
                handler,
            ));
        }
        if agent == CodingAgent::Codex {
            let mut config = CodexConfig::open(&servers_path)?;
            config.set_trust(file.path(), &placed)?;
            config.set_servers(&earlier.gateways, &servers)?;
            changes.push(config.finish());
        }
        hooks = Some(file);
    }
    if has_servers && *target != Target::Codex {
        let file =
            hooks.take_if(|file| file.path() == servers_path).map_or_else(|| open(&servers_path), Ok)?;
        file.set_servers(
            if *target == Target::Vscode { "servers" } else { "mcpServers" },
            &earlier.gateways,
            &servers,
        )?;
        changes.push(file.finish());
    }
    changes.extend(hooks.map(JsonFile::finish));

    for change in &mut changes {
        change.is_private = change.path == servers_path && !servers.is_empty() && variable.is_none();
        change.drop_if_empty(earlier.created.contains(&change.path));
    }
    changes.retain(Change::differs);
    Ok(changes)
}

/// What each agent can read. Claude Code and Codex pass over a file that they cannot, and so run with no hook.
fn syntax(target: Target) -> Syntax {
    match target {
        Target::ClaudeCode => Syntax { options: strict(), allows_bom: true },
        Target::Codex => Syntax { options: strict(), allows_bom: false },
        Target::Gemini => {
            Syntax { options: ParseOptions { allow_comments: true, ..strict() }, allows_bom: false }
        }
        Target::Cursor | Target::Vscode => Syntax::loose(),
    }
}

fn check_hooks_are_on(file: &JsonFile) -> Result<()> {
    let settings = file.value();
    let switch = [("/disableAllHooks", true), ("/hooksConfig/enabled", false)]
        .into_iter()
        .find(|(pointer, off)| settings.pointer(pointer).and_then(Value::as_bool) == Some(*off));
    switch.map_or(Ok(()), |(pointer, _)| {
        let name = pointer[1..].replace('/', ".");
        Err(Failure::invalid(format_args!("`{name}` in {} turns all hooks off", file.path().display()))
            .fix("remove it"))
    })
}

/// One that was written or changed by hand counts too, since two hooks would ask twice.
fn is_ours(agent: CodingAgent, command: &str) -> bool {
    let words: Vec<_> = command.split([' ', '\t', '"', '\'']).filter(|word| !word.is_empty()).collect();
    command.contains("holdpoint") && words.windows(2).any(|pair| pair == ["hook", agent.label()])
}

fn server(target: Target, url: &str, secret: &str, variable: Option<&str>) -> Value {
    let token = match (variable, target) {
        (None, _) => secret.into(),
        (Some(name), Target::Codex) => return json!({ "url": url, "bearer_token_env_var": name }),
        (Some(name), Target::Cursor | Target::Vscode) => format!("${{env:{name}}}"),
        (Some(name), Target::ClaudeCode | Target::Gemini) => format!("${{{name}}}"),
    };
    let headers = json!({ "Authorization": format!("Bearer {token}") });
    match target {
        Target::Codex => json!({ "url": url, "http_headers": headers }),
        Target::Cursor => json!({ "url": url, "headers": headers }),
        _ => json!({ "type": "http", "url": url, "headers": headers }),
    }
}

/// An MCP entry has the key in it, unless its file is in a Git repository. It then names this variable.
fn key_variable(Wanted { target, gateways, .. }: &Wanted) -> Result<Option<String>> {
    let file = target.servers_file()?;
    let real = file.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
    let is_tracked = !gateways.is_empty() && real.ancestors().any(|folder| folder.join(".git").exists());
    Ok(is_tracked.then(|| format!("HOLDPOINT_KEY_{}", target.label().to_uppercase().replace('-', "_"))))
}

/// The pattern of the names under which an agent's hook sees the tools of an MCP server.
fn tools_of(agent: CodingAgent, server: &str) -> String {
    match agent {
        CodingAgent::ClaudeCode => format!("mcp__{server}__*"),
        CodingAgent::Codex => format!("mcp__{}__*", server.replace('-', "_")),
        CodingAgent::Gemini => format!("mcp_{server}_*"),
    }
}

pub(super) fn next_steps(wanted: &Wanted, key_file: &Path) -> Result<String> {
    let (title, label) = (wanted.target.title(), wanted.target.label());
    let mut lines =
        vec![format!("Connected {title}. Restart it. `holdpoint connect {label} --undo` takes this back.")];
    if let Some(variable) = key_variable(wanted)? {
        let file = shlex::try_quote(&key_file.to_string_lossy()).map_err(Failure::failed)?.into_owned();
        lines.push(format!(
            "Its settings are in a Git repository, so the key is not in them. Before you start it, run:\n    \
             export {variable}=$(cat {file})"
        ));
    }
    if let Some(hook) = &wanted.hook {
        lines.push(format!(
            "A tool that no rule matches waits for a person. If the server has no rules for {title} yet, \
             `holdpoint rules starter {label}` prints some that let it read."
        ));
        lines.extend(wanted.gateways.iter().map(|gateway| {
            format!(
                "The gateway checks its own calls. So that the hook does not ask about them too, give the server this rule:\n\n\
                 [[rules]]\ntool = \"{label}/{}\"\neffect = \"allow\"\n",
                tools_of(hook.agent, &gateway.entry)
            )
        }));
        match hook.agent {
            CodingAgent::Codex => lines.push(
                "Codex skips a hook that it does not trust. Check that /hooks lists these as trusted.".into(),
            ),
            CodingAgent::Gemini => {
                lines.push("Gemini CLI runs hooks only in folders that you have told it to trust.".into())
            }
            CodingAgent::ClaudeCode => {}
        }
    }
    Ok(lines.join("\n"))
}
