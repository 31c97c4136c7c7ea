use std::path::Path;
use std::time::Duration;

use holdpoint_core::{LoopSettings, OnUnknown, RuleEffect, ToolExecution};
use secrecy::ExposeSecret;

use super::syntax::Source;
use super::*;

type Variables<'a> = &'a [(&'a str, &'a str)];

const LOCAL: &str = "[providers.local]\nbase_url = 'http://127.0.0.1:1'\n";

const EVERY_KEY: &str = r#"
[server]
listen = "localhost:9"
store = "state/holds.db"
max_body = "2 MiB"
unstored_retention = "2d"

[providers.local]
api = "chat"
base_url = "http://127.0.0.1:1/api/v1/"
api_key_env = "KEY"
timeout = "1h 30m"
idle_timeout = "500ms"
max_retries = 0

[mcp.bank]
url = "http://127.0.0.1:2/mcp"
headers = { X-Team = "billing" }
headers_env = { Authorization = "KEY" }

[mcp.bank.tools.refund]
timeout = "10m"
on_unknown = "retry"

[mcp.files]
command = "files"
args = ["--root", "café"]
env = { MODE = "test" }

[agents.clerk]
model = "local/Qwen/Qwen3"
description = "Settles invoices."
instructions = """
Be brief.
Be right."""
tools = ["bank/*", "files/read"]
temperature = 1
top_p = 0.5
max_output_tokens = 1_000
reasoning_effort = "low"
context_budget = 8000
max_turns = 3
max_repeats_after_denial = 0
tool_execution = "in_order"

[[rules]]
name = "lookups"
tool = "bank/lookup"
effect = "allow"
"#;

fn load(
    inputs: ConfigInputs,
    file: impl AsRef<[u8]>,
    variables: Variables<'_>,
) -> Result<Config, ConfigError> {
    let source = Source::decode(Path::new("etc/holdpoint.toml"), file.as_ref())?;
    inputs.resolve(&source, &|name| {
        variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into())
    })
}

fn at_url(url: &str) -> ConfigInputs {
    ConfigInputs { provider_url: Some(url.into()), ..ConfigInputs::default() }
}

pub(crate) fn config(file: &str) -> Config {
    load(ConfigInputs::default(), file, &[]).unwrap()
}

pub(super) fn error(file: impl AsRef<[u8]>) -> String {
    load(ConfigInputs::default(), file, &[]).unwrap_err().to_string()
}

/// Each provider as `name url key`.
fn providers(inputs: ConfigInputs, file: &str, variables: Variables<'_>) -> Vec<String> {
    let describe = |(name, provider): (String, ProviderSettings)| {
        let key = provider.api_key.as_ref().map_or("-", ExposeSecret::expose_secret);
        format!("{name} {} {key}", provider.base_url)
    };
    load(inputs, file, variables).unwrap().providers.into_iter().map(describe).collect()
}

#[test]
fn nothing_needs_to_be_configured() {
    let config = ConfigInputs::default().resolve(&Source::default(), &|_| None).unwrap();
    assert_eq!(config.boot.listen.to_string(), "127.0.0.1:8321");
    assert_eq!(config.boot.store.file(), Some(Path::new("holdpoint-data/holdpoint.db")));
    assert_eq!(config.boot.max_body_bytes, 32 * 1024 * 1024);
    assert_eq!(config.boot.unstored_retention, Duration::from_hours(24));
    assert!(config.providers.is_empty());
}

#[test]
fn every_key_is_read() {
    let config = load(ConfigInputs::default(), EVERY_KEY, &[("KEY", "k\n")]).unwrap();
    assert_eq!(config.boot.listen.to_string(), "127.0.0.1:9");
    assert_eq!(config.boot.store.file(), Some(Path::new("etc/state/holds.db")));
    assert_eq!(
        (config.boot.max_body_bytes, config.boot.unstored_retention),
        (2 << 20, Duration::from_hours(48))
    );

    let local = &config.providers["local"];
    assert_eq!(local.base_url.as_str(), "http://127.0.0.1:1/api/v1");
    assert_eq!(local.api_key.as_ref().unwrap().expose_secret(), "k");
    assert_eq!((local.timeout.as_secs(), local.idle_timeout.as_millis(), local.max_retries), (5400, 500, 0));

    let Target::Http { url, headers, .. } = &config.servers["bank"] else { panic!("expected HTTP") };
    assert_eq!([&headers["x-team"], &headers["authorization"]], ["billing", "k"]);
    assert_eq!(config.policy.servers["bank"].address, Some(holdpoint_core::Address::of(url)));
    let refund = &config.policy.servers["bank"].tools["refund"];
    assert_eq!((refund.timeout, refund.on_unknown), (Some(Duration::from_mins(10)), Some(OnUnknown::Retry)));
    let Target::Stdio { command, args, env, .. } = &config.servers["files"] else { panic!("expected stdio") };
    assert_eq!(
        [command, &args[0], &args[1], env["MODE"].expose_secret()],
        ["files", "--root", "café", "test"]
    );
    assert_eq!(config.policy.servers["files"].address, None);

    let (AgentEntry { description, tools, .. }, agent) = (&config.agents["clerk"], agent(&config, "clerk"));
    assert_eq!([&agent.name, &agent.provider, &agent.model], ["clerk", "local", "Qwen/Qwen3"]);
    assert_eq!(description.as_deref(), Some("Settles invoices."));
    assert_eq!(tools.iter().map(ToString::to_string).collect::<Vec<_>>(), ["bank/*", "files/read"]);
    let settings = &agent.settings;
    assert_eq!((settings.temperature, settings.top_p), (Some(1.0), Some(0.5)));
    assert_eq!((settings.max_output_tokens, settings.reasoning_effort.as_deref()), (Some(1000), Some("low")));
    let tool_execution = ToolExecution::InOrder;
    assert_eq!(
        agent.loop_settings,
        LoopSettings {
            max_turns: 3,
            max_repeats_after_denial: 0,
            tool_execution,
            context_budget: Some(8000),
            max_tool_calls: None
        }
    );

    let rule = &config.policy.rules[0];
    assert_eq!((rule.name.as_deref(), rule.effect), (Some("lookups"), RuleEffect::Allow));
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let crlf = EVERY_KEY.replace('\n', "\r\n");
    let marked = format!("\u{FEFF}{crlf}");
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        let config = load(ConfigInputs::default(), bytes, &[("KEY", "k")]).unwrap();
        assert_eq!(agent(&config, "clerk").instructions.as_deref(), Some("Be brief.\nBe right."));
    }
    let latin1 = error(b"\n# caf\xE9\n");
    assert!(latin1.contains("holdpoint.toml:2") && latin1.contains("save it as UTF-8"), "{latin1}");
    let unmarked = error(crlf.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert!(unmarked.contains("save it as UTF-8"), "{unmarked}");
}

#[test]
fn an_error_shows_the_file_the_line_and_the_fix() {
    let expected = "\
unknown value for `effect`
 --> etc/holdpoint.toml:3:10
  |
3 | effect = 'alow'
  |          ^^^^^^
  |
  = help: did you mean `allow`?";
    assert_eq!(error("[[rules]]\ntool = 'bank/pay'\neffect = 'alow'"), expected);
}

#[test]
fn each_mistake_is_explained_on_its_own_line() {
    for (mistake, advice) in [
        ("[agent.a]", "did you mean `agents`?"),
        ("[server]\nlisen = 1", "did you mean `listen`?"),
        ("[server]\nlisten = '0.0.0.0:80'", "no API keys"),
        ("[server]\nlisten = 8321", "127.0.0.1:8321"),
        ("[server]\nstore = 'mysql://db'", "leads to no store"),
        ("[server]\nstore = 'host=db user=me'", "must be given as a URL"),
        ("[node]\nlease = '10ms'", "out of range"),
        ("[server]\nmax_body = '99999999999999GiB'", "32MiB"),
        ("timeout = 30", "a number and a unit"),
        ("timeout = '-1s'", "above zero"),
        ("timeout = '1 month'", "a number and a unit"),
        ("max_retries = -1", "from 0 to"),
        ("api = 'antropic'", "did you mean `anthropic`?"),
        ("preset = 'olama'", "did you mean `ollama`?"),
        ("[providers.gemini]", "GEMINI_API_KEY is empty or not set"),
        ("[providers.azure]", "set AZURE_OPENAI_ENDPOINT"),
        ("api_key_env = 'SOME_KEY'", "SOME_KEY is empty or not set"),
        ("[providers.b]", "add a line such as `base_url"),
        ("[providers.b]\nbase_url = 'localhost:1'", "must start with http://"),
        ("[providers.b]\nbase_url = 'http://b/v1/chat/completions'", "remove `/chat/completions`"),
        ("[mcp.client]", "reserved"),
        ("[mcp.'a/b']", "cannot be used as a name"),
        ("[mcp.a.tools.b]", "needs a `url` or a `command`"),
        ("[mcp.a]\nurl = 'http://a'\nargs = []", "`args` does not go with `url`"),
        ("[mcp.a]\nurl = 'http://a'\nheaders = { a = '1', A = '2' }", "set twice"),
        ("[mcp.a]\ncommand = 'a'\nenv = { PORT = 1 }", "in quotes"),
        ("[mcp.a]\ncommand = \"C:\\Users\"", "single quotes"),
        ("[agents.a]\nmodel = 'locl/m'", "did you mean `local/m`?"),
        ("[agents.a]\nmodel = 'Qwen/Qwen3'", "`local/Qwen/Qwen3`"),
        ("[agents.a]\nmodel = “m”", "curly quotes"),
        ("[agents.a]\nmodel = 'm'\ntools = 'a/*'", r#"tools = ["bank/*"]"#),
        ("[agents.a]\nmodel = 'm'\ntemperature = nan", "from 0 to 2"),
        ("```", "remove the Markdown fence"),
        ("[rules]", "[[rules]]"),
        ("[[rules]]\ntool = 'a/b'\nname = ''", "name is empty"),
        ("[[rules]]\ntool = 'pay'", "`server/tool`"),
        ("[[rules]]\ntool = 'bank/pay '", "stray space"),
        ("[[rules]]\ntool = 'a/b'\ntool = 'a/c'", "its own `[[rules]]`"),
    ] {
        let file = format!("{LOCAL}{mistake}");
        let (error, place) = (error(&file), format!("holdpoint.toml:{}:", file.lines().count()));
        assert!(error.contains(advice) && error.contains(&place), "{mistake}\n{error}");
    }
}

#[test]
fn a_rule_that_could_not_mean_what_it_says_is_refused() {
    for (keys, expected) in [
        ("effect = 'allow'\nquorum = 2", "asks nobody"),
        ("effect = 'ask'\napprovers = []", "no approver is named"),
        ("effect = 'ask'\napprovers = ['finance']", "expected a user or a group"),
        ("effect = 'ask'\napprovers = ['user:ann', 'user:ann']\nquorum = 2", "more than the number"),
        ("effect = 'ask'\nwhen = 'arg.amount > 1'", "`arg` is not a variable"),
        ("effect = 'ask'\nname = 'a'\n[[rules]]\ntool = 'a/c'\neffect = 'ask'\nname = 'a'", "has this name"),
    ] {
        let error = error(format!("[[rules]]\ntool = 'a/b'\n{keys}"));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_error_shows_a_secret() {
    for file in [
        "[server]\nstore = 'postgres://me:hunter2@db/holds?sslmode=maybe'",
        "[server]\nstore = 'postgres://me:a@hunter2@db/holds'",
        "[server]\nstore = 'postgres://me:hunter2/holds'",
        "[server]\nstore = 'postgres://db/holds?password=a&hunter2=b'",
        "[server]\nstore = 'dbname=holds password=hunter2'",
        "[server]\nlisten = 'x' # hunter2",
        "[providers.a]\napi_key = 'hunter2'",
        "[providers.a]\nbase_url = 'http://a'\napi_key_env = 'sk-hunter2'",
        "[providers.a]\nbase_url = 'htp://a/hunter2?key=hunter2'",
        "[mcp.a]\nurl = 'http://a'\nheaders = 'Authorization: hunter2'",
        "[mcp.a]\nurl = 'http://a'\nheaders = { 'Authorization: hunter2' = '' }",
        "[mcp.a]\nurl = 'http://a'\nheaders = { Authorization = 'hunter2 }",
        "[mcp.a]\ncommand = 'a'\nargs = [\n'hunter2=x' 'b',\n]",
        "[mcp.a.headers]\nAuthorization: Bearer hunter2",
        "[mcp.a.env]\nname = hunter2",
        "[mcp.a.env]\nhunter2==",
        "mcp.a = { command = 'a', env = { KEY = 'hunter2' }, oops = 1 }",
    ] {
        assert!(!error(file).contains("hunter2"), "{}", error(file));
    }
    let inputs = ConfigInputs { store: Some("postgres://me:hunter2@db".into()), ..at_url("hunter2") };
    assert!(!format!("{inputs:?} {:?}", load(inputs.clone(), "", &[])).contains("hunter2"));
}

#[test]
fn a_damaged_file_loads_or_points_at_a_line() {
    for (offset, _) in EVERY_KEY.char_indices() {
        let (before, after) = EVERY_KEY.split_at(offset);
        for file in [before.into(), format!("{before}é{after}"), format!("{before}#\"{after}")] {
            if let Err(error) = load(ConfigInputs::default(), &file, &[("KEY", "k")]) {
                assert!(error.to_string().contains("--> etc/holdpoint.toml:"), "{error}");
            }
        }
    }
}

#[test]
fn overrides_win_over_the_file() {
    let file = "[server]\nlisten = '0.0.0.0:1'\nstore = 'a.db'";
    let config = load(
        ConfigInputs {
            listen: Some("[::1]:2".into()),
            store: Some("b.db".into()),
            ..ConfigInputs::default()
        },
        file,
        &[],
    )
    .unwrap();
    assert_eq!(
        (config.boot.listen.to_string(), config.boot.store.to_string()),
        ("[::1]:2".into(), "b.db".into())
    );
}

#[test]
fn a_bare_model_needs_a_single_provider() {
    let file = format!("{LOCAL}[agents.a]\nmodel = 'qwen3:8b'\n");
    assert_eq!(agent(&config(&file), "a").provider, "local");
    assert!(error(file + &LOCAL.replace("local", "other")).contains("several providers"));
    assert!(error("[agents.a]\nmodel = 'm'").contains("--provider-url"));
}

#[test]
fn the_environment_gives_providers_only_where_the_file_has_none() {
    let variables = [("OPENAI_API_KEY", "o"), ("OPENAI_BASE_URL", ""), ("ANTHROPIC_API_KEY", "a")];
    assert_eq!(
        providers(ConfigInputs::default(), "", &variables),
        ["anthropic https://api.anthropic.com/v1 a", "openai https://api.openai.com/v1 o"]
    );
    assert_eq!(providers(ConfigInputs::default(), LOCAL, &variables), ["local http://127.0.0.1:1/v1 -"]);
}

#[test]
fn a_presets_name_is_enough_to_set_up_its_provider() {
    for (name, variable, url) in [
        ("OpenAI", "OPENAI_API_KEY", "https://api.openai.com/v1"),
        ("azure_openai", "AZURE_OPENAI_API_KEY", "https://mine/openai/v1"),
        ("anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1"),
        ("gemini", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("mistral", "MISTRAL_API_KEY", "https://api.mistral.ai/v1"),
        ("deepseek", "DEEPSEEK_API_KEY", "https://api.deepseek.com/v1"),
        ("openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
        ("ollama", "OLLAMA_API_KEY", "http://127.0.0.1:11434/v1"),
        ("vllm", "VLLM_API_KEY", "http://127.0.0.1:8000/v1"),
        ("llama.cpp", "LLAMA_API_KEY", "http://127.0.0.1:8080/v1"),
    ] {
        let variables = [(variable, "k"), ("AZURE_OPENAI_ENDPOINT", "https://mine/")];
        let read = |file: String| providers(ConfigInputs::default(), &file, &variables);
        assert_eq!(read(format!("[providers.'{name}']")), [format!("{name} {url} k")]);
        assert_eq!(read(format!("providers.a.preset = '{name}'")), [format!("a {url} k")]);
        // With an address of its own, a name is only a name, and no key goes there unasked.
        // Azure is the exception, since each of its customers has an address.
        let expected = if name == "azure_openai" { "http://a/openai/v1 k" } else { "http://a/v1 -" };
        assert_eq!(read(format!("providers.'{name}'.base_url = 'http://a'")), [format!("{name} {expected}")]);
    }
}

#[test]
fn a_base_url_that_stops_short_is_completed() {
    for (setting, path, expected) in [
        ("api = 'responses'", "/", "/v1"),
        ("api = 'chat'", "/paas/v4/", "/paas/v4"),
        ("api = 'anthropic'", "/gateway/", "/gateway/v1"),
        ("api = 'anthropic'", "/v1/", "/v1"),
        ("preset = 'azure'", "/openai/", "/openai/v1"),
        ("preset = 'azure'", "/openai/v1/", "/openai/v1"),
        ("preset = 'gemini'", "/v1beta", "/v1beta/openai"),
        ("preset = 'gemini'", "/v1", "/v1"),
        ("preset = 'openrouter'", "/api", "/api/v1"),
    ] {
        let file = format!("providers.a = {{ {setting}, base_url = 'http://a{path}', api_key_env = 'KEY' }}");
        assert_eq!(
            providers(ConfigInputs::default(), &file, &[("KEY", "k")]),
            [format!("a http://a{expected} k")]
        );
    }
}

#[test]
fn the_environment_picks_each_providers_own_api() {
    use super::settings::presets::Api::{Anthropic, Chat, Responses};
    for (variable, api) in [
        (("ANTHROPIC_API_KEY", "k"), Anthropic),
        (("OPENAI_API_KEY", "k"), Responses),
        (("OPENAI_BASE_URL", "https://api.openai.com/v1/"), Responses),
        (("OPENAI_BASE_URL", "http://a/v1"), Chat),
        (("OLLAMA_HOST", "a"), Chat),
    ] {
        let providers = load(ConfigInputs::default(), "", &[variable]).unwrap().providers;
        assert_eq!(Vec::from_iter(providers.values().map(|provider| provider.api)), [api], "{variable:?}");
    }
}

#[test]
fn a_provider_url_gets_the_openai_key_only_if_that_is_where_it_belongs() {
    let with_base_url = |url| {
        let variables = [("OPENAI_API_KEY", "o"), ("OPENAI_BASE_URL", url), ("OLLAMA_HOST", "b")];
        providers(at_url("http://a"), "", &variables)
    };
    assert_eq!(with_base_url(""), ["default http://a/v1 -"]);
    assert_eq!(with_base_url("http://b/v1"), ["default http://a/v1 -"]);
    assert_eq!(with_base_url("http://a/v1/"), ["default http://a/v1 o"]);
}

#[test]
fn a_provider_url_repoints_the_only_or_the_default_provider() {
    let with_names = |names: &[&str]| {
        let file: String =
            names.iter().map(|name| format!("providers.{name}.base_url = 'http://old'\n")).collect();
        providers(at_url("http://new"), &file, &[])
    };
    assert_eq!(with_names(&["a"]), ["a http://new/v1 -"]);
    assert_eq!(with_names(&["a", "default"]), ["a http://old/v1 -", "default http://new/v1 -"]);
    assert_eq!(
        with_names(&["a", "b"]),
        ["a http://old/v1 -", "b http://old/v1 -", "default http://new/v1 -"]
    );
}

#[test]
fn ollama_host_is_read_as_ollama_reads_it() {
    for (host, url) in [
        ("gpu", "http://gpu:11434"),
        ("gpu:1", "http://gpu:1"),
        (":1", "http://127.0.0.1:1"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (" \"gpu\" ", "http://gpu:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("[::]:1", "http://[::1]:1"),
        ("http://gpu", "http://gpu"),
        ("http://gpu:1/v1/", "http://gpu:1"),
        ("https://gpu/ollama/", "https://gpu/ollama"),
        ("ollama.com", "https://ollama.com"),
    ] {
        assert_eq!(
            providers(ConfigInputs::default(), "", &[("OLLAMA_HOST", host)]),
            [format!("ollama {url}/v1 -")]
        );
    }
}

fn agent<'a>(config: &'a Config, name: &str) -> &'a holdpoint_core::Agent {
    let holdpoint_core::Role::Agent(agent) = &config.agents[name].role else {
        panic!("{name} is a workflow")
    };
    agent
}

#[test]
fn entra_id_names_people_by_their_object_id_unless_the_file_speaks_of_addresses() {
    let entra = "https://login.microsoftonline.com/t/v2.0";
    for (issuer, more, claim) in [
        (entra, "", "oid"),
        (entra, "require_verified_email = false", "email"),
        ("https://login.microsoftonline.com.example/t", "", "email"),
    ] {
        let text = format!("[auth.oidc]\nissuer = '{issuer}'\naudience = 'a'\nroles.run = ['*']\n{more}");
        assert_eq!(
            load(ConfigInputs::default(), text, &[]).unwrap().auth.oidc.as_ref().unwrap().principal_claim,
            claim
        );
    }
}
