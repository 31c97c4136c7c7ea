use secrecy::ExposeSecret;
use tempfile::TempDir;

use super::*;
use crate::config::readers::ConfigInputs;
use crate::config::settings::Config;

const NAMED: &str = "[[mcp_files]]\npath = '.vscode/mcp.json'\ninputs_env = { bank-key = 'BANK_KEY' }\n";
const SECRET: &str = "s3cret-5b1e07d2c4";

/// Loads `toml` from a folder that has this `.vscode/mcp.json`.
fn load(toml: &str, json: impl AsRef<[u8]>) -> (TempDir, Result<Config, ConfigError>) {
    let folder = TempDir::new().unwrap();
    std::fs::create_dir(folder.path().join(".vscode")).unwrap();
    std::fs::write(folder.path().join(".vscode/mcp.json"), json).unwrap();
    let dotenv = "# Keys\r\nexport KEY=\"a #b\" # c\r\n\r\nMODE = live # d\r\nPORT=1\r\n";
    std::fs::write(folder.path().join(".env"), dotenv).unwrap();
    std::fs::write(folder.path().join("bad.env"), format!("A=1\nname='{SECRET}\n")).unwrap();
    let source = Source::decode(&folder.path().join("holdpoint.toml"), toml.as_bytes()).unwrap();
    let config = ConfigInputs::default().resolve(&source, &|name| match name {
        "BANK_KEY" => Some(SECRET.into()),
        "HOME" => Some("/home/ann".into()),
        _ => None,
    });
    (folder, config)
}

/// Each server in a line, with `$W` for the workspace.
fn servers(json: impl AsRef<[u8]>) -> Vec<String> {
    let (folder, config) = load(NAMED, json);
    let describe = |(name, target): (&String, &Target)| match target {
        Target::Http { url, headers, .. } => {
            let headers: Vec<_> =
                headers.iter().map(|(name, value)| (name, value.to_str().unwrap())).collect();
            format!("{name}: {url} {headers:?}")
        }
        Target::Stdio { command, args, env, cwd } => {
            let env: Vec<_> =
                env.iter().map(|(name, value)| format!("{name}={}", value.expose_secret())).collect();
            format!("{name}: {command} {args:?} {env:?} in {}", cwd.as_ref().unwrap().display())
        }
    };
    let lines = config.unwrap().servers.iter().map(describe).collect::<Vec<_>>();
    lines.iter().map(|line| line.replace(folder.path().to_str().unwrap(), "$W")).collect()
}

#[test]
fn a_claude_desktop_file_is_read_however_it_was_saved() {
    let file = r#"{
        // Left by the app.
        "globalShortcut": "Ctrl+Space",
        "mcpServers": {
            "My Files": { "command": "npx", "args": ["-y", "a//b", 8080,], "autoApprove": ["write"], },
            /* Not in use. */ "old": { "url": "${env:GONE}", "disabled": true },
        },
    }"#;
    let utf16: Vec<u8> = format!("\u{FEFF}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [file.into(), format!("\u{FEFF}{}", file.replace('\n', "\r\n")).into(), utf16] {
        assert_eq!(servers(saved), [r#"My_Files: npx ["-y", "a//b", "8080"] [] in $W"#]);
    }
}

#[test]
fn an_editors_variables_are_filled_in() {
    let list = r#"{
        "bank": { "type": "http", "url": "http://${HOST:-127.0.0.1}/mcp", "headers": { "X-Key": "${input:bank-key}" } },
        "git": {
            "command": "${userHome}${/}git", "args": ["${workspaceFolder}", "${BANK_KEY}", "${KEY}", "${1%.*}", "${"],
            "cwd": "repo", "envFile": ".env", "env": { "PORT": 2, "TOKEN": "${env:BANK_KEY}", "UNSET": null }
        }
    }"#;
    for file in
        [format!(r#"{{"inputs": [], "servers": {list}}}"#), format!(r#"{{"mcp": {{"servers": {list}}}}}"#)]
    {
        let args = format!(r#"["$W", "{SECRET}", "${{KEY}}", "${{1%.*}}", "${{"]"#);
        assert_eq!(
            servers(file),
            [
                format!(r#"bank: http://127.0.0.1/mcp [("x-key", "{SECRET}")]"#),
                format!(
                    r#"git: /home/ann/git {args} ["KEY=a #b", "MODE=live", "PORT=2", "TOKEN={SECRET}"] in $W/repo"#
                ),
            ]
        );
    }
}

#[test]
fn a_table_adds_options_to_a_files_server_but_cannot_define_it_again() {
    let file = r#"{"servers": {"bank": {"url": "http://127.0.0.1/mcp"}}}"#;
    let oauth =
        "oauth = { token_url = 'http://127.0.0.1/t', client_id = 'a', client_secret_env = 'BANK_KEY' }";

    let config = load(&format!("{NAMED}[mcp.bank]\n{oauth}\ntools.pay.timeout = '1s'"), file).1.unwrap();
    let error = load(&format!("{NAMED}[mcp.bank]\ncommand = 'bank'"), file).1.unwrap_err().to_string();

    assert!(matches!(config.servers["bank"], Target::Http { oauth: Some(_), .. }));
    assert!(config.policy.servers["bank"].tools.contains_key("pay"));
    assert!(error.contains("already defined") && error.contains("mcp.json:1"), "{error}");
}

#[test]
fn a_mistake_is_named_with_its_line_and_no_secret() {
    for (server, cause) in [
        (r#""a": {"command": "x" "args": ["SECRET"]}"#, "expected comma"),
        (r#""a": {"command": "C:\SECRET"}"#, "double each backslash"),
        (r#""a": {“command”: “SECRET”}"#, "curly quotes"),
        (r#""a": {"command": "x", "args": "SECRET"}"#, "expected an array"),
        (r#""a": {"command": "x", "arg": ["SECRET"]}"#, "did you mean `args`"),
        (r#""a": {"command": "x", "command": "SECRET"}"#, "set twice"),
        (r#""a": {"command": "x", "url": "http://h/SECRET"}"#, "does not go with"),
        (r#""a": {"command": " "}"#, "`command` is empty"),
        (r#""a": {"command": "x", "disabledTools": ["rm"]}"#, "does not apply `disabledTools`"),
        (r#""a": {"command": "x", "envFile": "gone.env"}"#, "cannot read"),
        (r#""a": {"command": "${env:NOT_SET}"}"#, "NOT_SET is empty or not set"),
        (r#""a": {"command": "${input:other}"}"#, "cannot prompt for the input `other`"),
        (r#""a": {"command": "${config:python}"}"#, "only inside an editor"),
        (r#""a": {"url": "SECRET"}"#, "must start with http"),
        (r#""a": {"url": "http://h", "headers": {"Key: SECRET": ""}}"#, "name is not valid"),
        (r#""a": {"type": "stdio"}"#, "needs a `url` or a `command`"),
        (r#""client": {"command": "x"}"#, "reserved"),
        (r#""": {"command": "x"}"#, "needs a name"),
        (r#""a b": {"command": "x"}, "a_b": {"command": "x"}"#, "already defined"),
    ] {
        let file = format!("{{\r\n\"servers\": {{\r\n{}\r\n}}}}", server.replace("SECRET", SECRET));

        let error = load(NAMED, file).1.unwrap_err().to_string();

        assert!(error.contains(cause) && error.contains("mcp.json:3") && !error.contains(SECRET), "{error}");
    }
}

#[test]
fn a_file_that_defines_nothing_is_named() {
    for (toml, file, cause) in [
        (NAMED, "// Soon.", "the file is empty"),
        (NAMED, r#"{"bank": {"command": "x"}}"#, "neither `mcpServers` nor `servers`"),
        (NAMED, r#"{"servers": {"a": {"command": "x", "envFile": "bad.env"}}}"#, "bad.env:2"),
        ("[[mcp_files]]\npath = '~/gone.json'", "", "cannot read /home/ann/gone.json"),
    ] {
        let error = load(toml, file).1.unwrap_err().to_string();

        assert!(error.contains(cause) && !error.contains(SECRET), "{error}");
    }
}
