//! `[[mcp_files]]`: servers from the JSON that Claude Desktop, Cursor and VS Code write.

mod json;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use http::HeaderMap;

use self::json::Field;
use self::variables::Variables;
use crate::config::settings::mcp::Target;
use crate::config::syntax::{
    ConfigError, Diagnostic, Environment, Location, Secret, Source, Table, is_name_character, values,
};

/// Each is the name of the object of servers in some program's file.
const LIST_KEYS: [&str; 3] = ["mcpServers", "servers", "mcp.servers"];
const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];
const OTHER_KEYS: [&str; 8] = ["args", "command", "cwd", "disabled", "enabled", "env", "envFile", "headers"];
/// Ignoring one of these would give a server more than its owner meant to.
const RESTRICTIONS: [&str; 4] = ["disabledTools", "excludeTools", "includeTools", "sandboxEnabled"];

/// A server that a file defines.
pub(super) struct Imported {
    pub(super) name: String,
    pub(super) target: Target,
    pub(super) location: Location,
}

pub(super) fn read(
    root: &Table<'_>,
    folder: &Path,
    environment: Environment<'_>,
) -> Result<Vec<Imported>, ConfigError> {
    let mut servers = Vec::new();
    let entries = root.elements("mcp_files", "[[mcp_files]]")?;
    for entry in entries.iter() {
        let table = entry.table()?;
        table.allow_only(&["path", "inputs_env", "inputs_file"])?;
        let (path, bytes) = table.required("path", r#""mcp.json""#)?.parse(|path| {
            let path = match path.strip_prefix("~/") {
                Some(rest) => Path::new(&variables::home(environment)?).join(rest),
                None => folder.join(path),
            };
            read_bytes(&path).map(|bytes| (path, bytes))
        })?;
        let mut inputs = BTreeMap::new();
        for input in Secret::tables(&table, "inputs")? {
            if let Some((_, first)) = inputs.insert(input.entry.key, (input.entry.text()?, input)) {
                return Err(first.entry.key_error("`inputs_file` has this input too", "remove one"));
            }
        }
        let variables = Variables { environment, inputs, workspace: workspace_of(&path) };
        servers.extend(read_file(&Source::decode(&path, &bytes)?, &variables)?);
    }
    Ok(servers)
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    std::fs::read(path).map_err(|error| {
        let problem = format!("cannot read {}: {error}", path.display());
        Diagnostic::new(problem, "give the path of a file that this user may read")
    })
}

/// The folder that an editor would have open.
fn workspace_of(file: &Path) -> PathBuf {
    let mut folder = std::path::absolute(file).unwrap_or_else(|_| file.into());
    folder.pop();
    if folder.ends_with(".vscode") || folder.ends_with(".cursor") {
        folder.pop();
    }
    folder
}

fn read_file(source: &Source, variables: &Variables<'_>) -> Result<Vec<Imported>, ConfigError> {
    let document = json::parse(source)?;
    let root = Field::root(source, &document);
    let mut lists = root.fields()?;
    // VS Code's settings.json has them one level down.
    if let Some(section) = lists.iter().find(|field| field.key == "mcp") {
        lists.extend(section.fields()?);
    }
    lists.retain(|field| LIST_KEYS.contains(&field.key));
    if lists.is_empty() {
        let fix = r#"put them in `{ "mcpServers": { "NAME": { … } } }`"#;
        return Err(root.error("the file has neither `mcpServers` nor `servers`", fix));
    }
    let mut servers = Vec::new();
    for list in lists {
        for field in list.fields()? {
            let server = Server { fields: field.fields()?, variables };
            if server.is_enabled()? {
                let name = field.key.trim().replace(|c| !is_name_character(c), "_");
                servers.push(Imported {
                    name,
                    target: server.target(&field)?,
                    location: field.key_location(),
                });
            }
        }
    }
    Ok(servers)
}

/// One server's object.
struct Server<'a> {
    fields: Vec<Field<'a>>,
    variables: &'a Variables<'a>,
}

impl<'a> Server<'a> {
    fn get(&self, key: &str) -> Option<&Field<'a>> {
        self.fields.iter().find(|field| field.key == key)
    }

    fn is_enabled(&self) -> Result<bool, ConfigError> {
        let flag = |key| self.get(key).map(Field::flag).transpose();
        Ok(flag("disabled")? != Some(true) && flag("enabled")? != Some(false))
    }

    fn target(&self, name: &Field<'_>) -> Result<Target, ConfigError> {
        self.fields.iter().try_for_each(check_key)?;
        match (URL_KEYS.iter().find_map(|key| self.get(key)), self.get("command")) {
            (Some(url), None) => self.http(url),
            (None, Some(command)) => self.child_process(command),
            (Some(_), Some(command)) => {
                Err(command.key_error("`command` does not go with `url`", "remove one"))
            }
            (None, None) => Err(name.key_error(values::NO_ADDRESS, r#"add one, or `"disabled": true`"#)),
        }
    }

    fn http(&self, url: &Field<'_>) -> Result<Target, ConfigError> {
        let mut headers = HeaderMap::new();
        for header in self.object("headers")? {
            values::add_header(&mut headers, header.key, &self.expand(&header)?)
                .map_err(|problem| header.blame(problem))?;
        }
        let url = values::http_url(&self.expand(url)?).map_err(|problem| url.blame(problem))?;
        Ok(Target::Http { url, headers, oauth: None })
    }

    fn child_process(&self, command: &Field<'_>) -> Result<Target, ConfigError> {
        let workspace = &self.variables.workspace;
        let mut env = BTreeMap::new();
        if let Some(file) = self.get("envFile") {
            let path = workspace.join(self.expand(file)?);
            let source = Source::decode(&path, &read_bytes(&path).map_err(|problem| file.blame(problem))?)?;
            env.extend(
                variables::read_env_file(&source)?.into_iter().map(|(name, value)| (name, value.into())),
            );
        }
        for setting in self.object("env")? {
            let name = values::variable_name(setting.key).map_err(|problem| setting.blame(problem))?;
            env.insert(name, self.expand(&setting)?.into());
        }
        // `mcp-remote`, for one, fills in its own variables, which keeps them off its command line.
        let is_own = |name: &str| env.contains_key(name);
        let expand = |arg: &Field<'_>| {
            self.variables.expand(arg.text()?, &is_own).map_err(|problem| arg.blame(problem))
        };
        let args = self.get("args").map(Field::elements).transpose()?;
        let args = args.iter().flatten().map(expand).collect::<Result<_, _>>()?;
        let cwd = self.get("cwd").map(|cwd| self.expand(cwd)).transpose()?;
        Ok(Target::Stdio {
            command: values::program(&self.expand(command)?).map_err(|problem| command.blame(problem))?,
            args,
            env,
            cwd: Some(cwd.map_or_else(|| workspace.clone(), |cwd| workspace.join(cwd))),
        })
    }

    fn object(&self, key: &str) -> Result<Vec<Field<'a>>, ConfigError> {
        Ok(self.get(key).map(Field::fields).transpose()?.unwrap_or_default())
    }

    fn expand(&self, field: &Field<'_>) -> Result<String, ConfigError> {
        self.variables.expand(field.text()?, &|_| false).map_err(|problem| field.blame(problem))
    }
}

/// Each program adds keys of its own, so an unknown one passes unless it is plainly a slip.
fn check_key(field: &Field<'_>) -> Result<(), ConfigError> {
    let key = field.key;
    if RESTRICTIONS.contains(&key) && !field.is_off() {
        let fix = "remove it, and limit the server by an agent's `tools` or by rules";
        return Err(field.key_error(format!("Holdpoint does not apply `{key}`"), fix));
    }
    let is_slip_for =
        |known: &&str| *known != key && strsim::osa_distance(&known.to_lowercase(), &key.to_lowercase()) <= 1;
    match URL_KEYS.into_iter().chain(OTHER_KEYS).find(is_slip_for) {
        Some(known) => {
            Err(field.key_error(format!("unknown key `{key}`"), format!("did you mean `{known}`?")))
        }
        None => Ok(()),
    }
}
