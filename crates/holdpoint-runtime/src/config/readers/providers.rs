//! The `[providers]` tables, and the providers that the environment implies without them.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use secrecy::SecretString;
use url::Url;

use crate::config::settings::hosted_tools::HostedTool;
use crate::config::settings::presets::{Api, Preset, Quirk};
use crate::config::settings::providers::{ContextWindows, ProviderSettings};
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Environment, Secret, Table, suggest, values};

pub(super) type Providers = BTreeMap<String, ProviderSettings>;

const DEFAULT_NAME: &str = "default";
const APIS: [(&str, Api); 3] =
    [("chat", Api::Chat), ("responses", Api::Responses), ("anthropic", Api::Anthropic)];
const ATTACHMENTS: [(&str, Quirk); 2] = [("images", Quirk::MentionImages), ("files", Quirk::MentionFiles)];
const ENDPOINTS: [&str; 3] = ["/chat/completions", "/responses", "/messages"];
const MIN_WINDOW: u32 = 512;
const OLLAMA_PORT: u16 = 11434;

pub(super) fn read(
    root: &Table<'_>,
    provider_url: Option<&str>,
    environment: Environment<'_>,
) -> Result<Providers, ConfigError> {
    let mut providers = Providers::new();
    for entry in root.table("providers")?.entries() {
        let name = entry.name()?;
        let provider = provider(&name, &entry.table()?, environment)?;
        providers.insert(name, provider);
    }
    let Some(text) = provider_url else {
        return Ok(if providers.is_empty() { from_environment(environment)? } else { providers });
    };
    let about_flag = |error: Diagnostic| error.about("--provider-url or HOLDPOINT_PROVIDER_URL");
    let name = only_name(&providers).unwrap_or(DEFAULT_NAME).to_owned();
    if let Some(provider) = providers.get_mut(&name) {
        provider.base_url = base_url(text, provider.api, provider.preset).map_err(about_flag)?;
        return Ok(providers);
    }
    let url = chat_url(text).map_err(about_flag)?;
    // A key goes only to the server that it was set for.
    let openai_url = environment("OPENAI_BASE_URL").and_then(|text| chat_url(&text).ok());
    let is_openai = providers.is_empty() && openai_url.as_ref() == Some(&url);
    let api_key = if is_openai { key_in(Preset::OPENAI.key_variable, environment)? } else { None };
    providers.insert(name, ProviderSettings { api_key, ..ProviderSettings::new(url) });
    Ok(providers)
}

/// The name of the provider, if there is exactly one.
pub(super) fn only_name(providers: &Providers) -> Option<&str> {
    providers.keys().next().filter(|_| providers.len() == 1).map(String::as_str)
}

pub(super) fn provider(
    name: &str,
    table: &Table<'_>,
    environment: Environment<'_>,
) -> Result<ProviderSettings, ConfigError> {
    table.allow_only(&[
        "preset",
        "api",
        "base_url",
        "api_key_env",
        "api_key_file",
        "timeout",
        "idle_timeout",
        "max_retries",
        "hosted_tools",
        "mention_only",
        "context_window",
    ])?;
    // A name alone does not send a provider's key elsewhere, unless the provider has no address of its own.
    let by_name =
        Preset::named(name).filter(|preset| preset.origin.is_none() || table.get("base_url").is_none());
    let preset = table.parse("preset", preset)?.or(by_name);
    let api = table.choice("api", &APIS)?;
    let api = api.or(preset.map(|preset| preset.api)).unwrap_or(Api::Chat);
    let url = match (table.parse("base_url", |text| base_url(text, api, preset))?, preset) {
        (Some(url), _) => url,
        (None, Some(preset)) => preset_url(preset, api, environment)?.ok_or_else(|| {
            let variable = preset.url_variable.unwrap_or_default();
            table.error(
                "`base_url` is missing",
                format!("add your own endpoint as `base_url`, or set {variable}"),
            )
        })?,
        (None, None) => {
            let fix = r#"add a line such as `base_url = "http://127.0.0.1:11434/v1"` or `preset = "ollama"`"#;
            return Err(table.error("`base_url` is missing", fix));
        }
    };
    let own_key = Secret::optional(table, "api_key", environment, api_key)?;
    let api_key = match (own_key, preset) {
        (None, Some(preset)) => match key_in(preset.key_variable, environment)? {
            None if preset.needs_key => {
                let problem = format!("the environment variable {} is empty or not set", preset.key_variable);
                return Err(table.error(problem, "set it, or name another with `api_key_env`"));
            }
            key => key,
        },
        (key, _) => key,
    };
    let hosted_tools = choices(table, "hosted_tools", &HostedTool::NAMES)?;
    if let Some(entry) =
        table.get("hosted_tools").filter(|_| !hosted_tools.is_empty() && api != Api::Responses)
    {
        return Err(entry.key_error(
            "only the Responses API has hosted tools",
            r#"set `api = "responses"`, or remove the key"#,
        ));
    }
    let defaults = ProviderSettings::new(url);
    let duration = |key| table.parse(key, values::duration);
    Ok(ProviderSettings {
        api,
        preset,
        api_key,
        hosted_tools,
        mention_only: choices(table, "mention_only", &ATTACHMENTS)?,
        context_window: table.optional("context_window", context_windows)?.unwrap_or_default(),
        timeout: duration("timeout")?.unwrap_or(defaults.timeout),
        idle_timeout: duration("idle_timeout")?.unwrap_or(defaults.idle_timeout),
        max_retries: table.count("max_retries", 0)?.unwrap_or(defaults.max_retries),
        ..defaults
    })
}

fn context_windows(entry: &Entry<'_>) -> Result<ContextWindows, ConfigError> {
    if !entry.is_table() {
        return Ok(ContextWindows { of_all: Some(entry.count(MIN_WINDOW)?), ..ContextWindows::default() });
    }
    let table = entry.table()?;
    let by_model = table.entries().iter().map(|model| Ok((model.key.to_string(), model.count(MIN_WINDOW)?)));
    Ok(ContextWindows { of_all: None, by_model: by_model.collect::<Result<_, ConfigError>>()? })
}

fn choices<T: Copy>(table: &Table<'_>, key: &str, names: &[(&str, T)]) -> Result<Vec<T>, ConfigError> {
    let list = table.elements(key, &format!("{key} = [{:?}]", names[0].0))?;
    list.iter().map(|entry| entry.choice(names)).collect()
}

fn preset(name: &str) -> Result<&'static Preset, Diagnostic> {
    Preset::named(name).ok_or_else(|| {
        let names: Vec<_> = Preset::ALL.iter().map(|preset| preset.name).collect();
        Diagnostic::new("there is no such preset", suggest(name, &names))
    })
}

/// Where the provider's own clients would look for it.
fn preset_url(preset: &Preset, api: Api, environment: Environment<'_>) -> Result<Option<Url>, Diagnostic> {
    let Some((name, text)) = preset.url_variable.and_then(|name| Some((name, environment(name)?))) else {
        return preset.origin.map(|origin| base_url(origin, api, Some(preset))).transpose();
    };
    let url = if preset.name == Preset::OLLAMA.name {
        ollama_url(&text)
    } else {
        base_url(&text, api, Some(preset))
    };
    url.map(Some).map_err(|error| error.about(name))
}

fn from_environment(environment: Environment<'_>) -> Result<Providers, Diagnostic> {
    let mut providers = Providers::new();
    for preset in [&Preset::OPENAI, &Preset::ANTHROPIC, &Preset::OLLAMA] {
        let api_key = key_in(preset.key_variable, environment)?;
        let is_named =
            preset.url_variable.and_then(environment).is_some() || (preset.needs_key && api_key.is_some());
        let Some(url) = preset_url(preset, preset.api, environment)?.filter(|_| is_named) else { continue };
        // Most servers that OPENAI_BASE_URL is pointed at have only chat completions in common with OpenAI.
        let is_look_alike = preset.name == Preset::OPENAI.name
            && Some(url.origin().ascii_serialization().as_str()) != preset.origin;
        let mut provider = ProviderSettings { api_key, ..ProviderSettings::new(url) };
        if !is_look_alike {
            (provider.api, provider.preset) = (preset.api, Some(preset));
        }
        providers.insert(preset.name.into(), provider);
    }
    Ok(providers)
}

fn key_in(name: &str, environment: Environment<'_>) -> Result<Option<SecretString>, Diagnostic> {
    environment(name).map(|key| api_key(key).map_err(|error| error.about(name))).transpose()
}

fn api_key(key: String) -> Result<SecretString, Diagnostic> {
    if key.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
        return Ok(key.into());
    }
    Err(Diagnostic::new("the key has a line break or a character that is not ASCII", "copy the key again"))
}

fn chat_url(text: &str) -> Result<Url, Diagnostic> {
    base_url(text, Api::Chat, None)
}

/// The URL without a final slash, and with the rest of the usual path if it stops short of that.
fn base_url(text: &str, api: Api, preset: Option<&Preset>) -> Result<Url, Diagnostic> {
    let mut url = values::http_url(text)?;
    let path = url.path().trim_end_matches('/').to_owned();
    if let Some(endpoint) = ENDPOINTS.iter().find(|endpoint| path.ends_with(*endpoint)) {
        return Err(Diagnostic::new(
            "expected a base URL, found an endpoint",
            format!("remove `{endpoint}`"),
        ));
    }
    let usual = preset.map_or("/v1", |preset| preset.path);
    let begun = usual.rmatch_indices('/').find(|&(end, _)| end > 0 && path.ends_with(&usual[..end]));
    let rest = match begun {
        _ if path.is_empty() => usual,
        Some((end, _)) => &usual[end..],
        // Anthropic's own clients add this to whatever they are given.
        None if api == Api::Anthropic && !path.ends_with("/v1") => "/v1",
        None => "",
    };
    url.set_path(&format!("{path}{rest}"));
    Ok(url)
}

/// Reads `[scheme://][host][:port][/path]`. As in Ollama, only a missing scheme implies its own port.
fn ollama_url(text: &str) -> Result<Url, Diagnostic> {
    let text = text.trim_matches(['"', '\'']).trim();
    let (scheme, rest) = match text.split_once("://") {
        Some((scheme, rest)) => (Some(scheme), rest),
        None => ((text == "ollama.com").then_some("https"), text),
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') && authority.parse::<Ipv6Addr>().is_err() => (host, port),
        _ => (authority, ""),
    };
    // The variable also tells Ollama where to listen, so it often holds a wildcard.
    let host = match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V6(ip)) if ip.is_unspecified() => "[::1]".into(),
        Ok(IpAddr::V6(ip)) => format!("[{ip}]"),
        _ if matches!(host, "" | "0" | "0.0.0.0") => "127.0.0.1".into(),
        _ => host.to_owned(),
    };
    let port = if port.is_empty() && scheme.is_none() { OLLAMA_PORT.to_string() } else { port.into() };
    let mut url = values::http_url(&format!("{}://{host}:{port}/{path}", scheme.unwrap_or("http")))?;
    url.set_path(&format!("{}/v1", url.path().trim_end_matches('/').trim_end_matches("/v1")));
    Ok(url)
}
