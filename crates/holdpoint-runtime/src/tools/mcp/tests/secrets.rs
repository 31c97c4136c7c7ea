//! What a server repeats of its credentials.

use super::mock::{Mock, NEW, error, plain, text};
use super::*;
use crate::tools::mcp::pool::key;
use crate::tools::mcp::secrets::Secrets;

const ECHO: &str = "token-of-the-caller, a b, a%20b/c, a b/c, T04x9, billing";

fn target(mock: &Mock) -> Target {
    let headers = [
        ("authorization", "Bearer token-of-the-caller"),
        ("x-id", "T04x9"),
        ("x-team", "billing"),
        ("x-key", "text"),
    ];
    mock.target_with("?key=a%20b/c", &headers)
}

#[tokio::test]
async fn no_failure_repeats_a_header_or_the_query_but_for_an_ordinary_word() {
    let mock = Mock::start(NEW).await;
    let host = host(target(&mock));
    let redacted = "[redacted], a b, [redacted], [redacted], [redacted], billing";
    let mut failure = text(ECHO);
    (failure["isError"], failure["structuredContent"]) = (json!(true), json!([ECHO]));
    mock.next("server/discover", |_| plain(401, ECHO));
    mock.next("tools/call", |_| plain(500, ECHO));
    mock.next("tools/call", |id| error(200, id, 1, ECHO));
    mock.next_result("tools/call", failure);

    assert_eq!(
        list_error(&*host).await,
        format!("http://{}/mcp: the server answered HTTP 401 Unauthorized: {redacted}", mock.address)
    );
    assert!(matches!(call(&*host).await, CallReport::Lost(cause) if cause.ends_with(redacted)));
    assert_eq!(call(&*host).await, CallReport::Rejected { code: 1, message: redacted.into() });
    let output = ToolOutput { structured: Some(json!([redacted])), ..ToolOutput::error(redacted) };
    assert_eq!(call(&*host).await, CallReport::Returned(output));
}

#[tokio::test]
async fn results_and_lists_lose_credentials_but_keep_other_settings() {
    let mock = Mock::start(NEW).await;
    let host = host(target(&mock));
    mock.state().tools[0]["description"] = json!("token-of-the-caller for billing");
    mock.next_result("tools/call", text("token-of-the-caller for billing"));

    assert_eq!(
        host.list(FRESH).await.unwrap().tools[0].description.as_deref(),
        Some("[redacted] for billing")
    );
    assert_eq!(call(&*host).await, returned("[redacted] for billing"));
}

#[test]
fn a_command_has_secrets_in_its_environment_and_in_some_arguments() {
    let args = ["/data", "--token", "first", "--api-key=second", "--verbose", "postgres://me:third@db/x"];
    let target = Target::Stdio {
        cwd: None,
        command: "server".into(),
        args: args.map(String::from).into(),
        env: [("PEM".into(), "fourth\nfifth".into())].into(),
    };

    assert_eq!(
        Secrets::of(&target).quote("/data --verbose first second third fifth"),
        "/data --verbose [redacted] [redacted] [redacted] [redacted]"
    );
    assert_eq!(format!("{target:?}"), "Target(`server`)");
}

#[test]
fn an_ordinary_word_is_a_secret_only_under_a_name_that_says_so() {
    let is_hidden = |(name, value): (&str, &str)| {
        let env = [(name.into(), value.into())].into();
        let target = Target::Stdio { cwd: None, command: "server".into(), args: Vec::new(), env };
        Secrets::of(&target).quote(value) != value
    };
    let ordinary = [
        ("NODE_ENV", "production"),
        ("AS_CLIENT", "true"),
        ("USE_AUTH", "False"),
        ("LOG_LEVEL", "DEBUG"),
        ("MODE", "read-only"),
        ("PORT", "8080"),
    ];
    let secret = [
        ("DB_PASS", "postgres"),
        ("PGPASSWORD", "production"),
        ("CARD_PIN", "4711"),
        ("GITHUB_PAT", "ghp_16C7e42F292c"),
        ("LOGIN", "hunter2"),
        ("LOGIN", "aBoDeFug"),
        ("LOGIN", "correct-horse-battery"),
        ("ACCOUNT", "483920"),
    ];
    assert_eq!((ordinary.map(is_hidden), secret.map(is_hidden)), ([false; 6], [true; 8]));
}

#[test]
fn a_password_changes_neither_the_identity_nor_the_public_url() {
    let target =
        |url: &str| Target::Http { url: url.parse().unwrap(), headers: Default::default(), oauth: None };
    let old = target("https://me:old@bank.example/mcp?branch=1");
    let new = target("https://me:new@bank.example/mcp?branch=1");

    assert_eq!(old.identity(), new.identity());
    assert_ne!(key(&old, "tenant"), key(&new, "tenant"));
    assert_ne!(old.identity(), target("https://me:old@bank.example/mcp?branch=2").identity());
    assert_eq!(old.to_string(), "https://bank.example/mcp");
}
