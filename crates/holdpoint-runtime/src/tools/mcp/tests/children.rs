//! Servers over stdio, played by a shell script.

use tempfile::TempDir;

use super::*;
use crate::tools::mcp::pool::Pool;

/// Runs `$ON_PROBE`, `$ON_LIST` and `$ON_CALL` before its usual answers, and notes each call.
const SERVER: &str = r#"
reply() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
fail() { reply '"error":{"code":-32601,"message":"no"}'; }
say() { reply '"result":{"content":[{"type":"text","text":"'"$1"'"}]}'; }
discover() {
  reply '"result":{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{},"ttlMs":0,"cacheScope":"private"}'
}
while read -r line; do
  id=${line#*'"id":'}; id=${id%%,*}
  case $line in
    *'"server/discover"'*) eval "${ON_PROBE:-fail}" ;;
    *'"initialize"'*) : > initialized
      reply '"result":{"protocolVersion":"2024-11-05","capabilities":{},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"tools/list"'*) eval "$ON_LIST"; reply '"result":{"tools":[{"name":"pay","inputSchema":{}}]}' ;;
    *'"tools/call"'*) echo $$ >> calls; eval "$ON_CALL"; say paid ;;
  esac
done
"#;

struct Child {
    folder: TempDir,
    target: Target,
}

impl Child {
    fn new(env: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let target = Target::Stdio {
            command: "sh".into(),
            args: ["-c", SERVER].map(String::from).into(),
            env: env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            cwd: Some(folder.path().into()),
        };
        Self { folder, target }
    }

    fn host(&self) -> Arc<Server> {
        host(self.target.clone())
    }

    fn read(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.folder.path().join(file)).ok()
    }

    /// The id of the process that took each call.
    fn calls(&self) -> Vec<String> {
        self.read("calls").unwrap_or_default().lines().map(String::from).collect()
    }
}

#[tokio::test]
async fn a_child_may_be_new_or_old_or_exit_on_the_probe() {
    for (on_probe, is_old) in [("discover", false), ("fail", true), ("exit 1", true)] {
        let child = Child::new(&[("ON_PROBE", on_probe)]);

        assert_eq!(call(&*child.host()).await, returned("paid"), "{on_probe}");
        assert_eq!(child.read("initialized").is_some(), is_old);
    }
}

#[tokio::test]
async fn a_child_gets_its_own_variables_and_few_of_ours() {
    assert!(std::env::var_os("CARGO_PKG_NAME").is_some(), "Cargo sets this for tests");
    let child = Child::new(&[("ON_CALL", "env > env"), ("MODE", "live")]);

    call(&*child.host()).await;

    let env = child.read("env").unwrap();
    assert!(env.lines().any(|line| line == "MODE=live") && env.lines().any(|line| line.starts_with("PATH=")));
    assert!(!env.contains("CARGO_PKG_NAME"));
}

#[tokio::test]
async fn a_child_that_dies_in_a_call_loses_it_and_is_started_again_for_the_next() {
    let child = Child::new(&[("ON_CALL", "[ -e died ] || { : > died; exit 1; }")]);
    let host = child.host();

    assert!(matches!(call(&*host).await, CallReport::Lost(_)));
    assert_eq!(child.calls().len(), 1);
    assert_eq!(call(&*host).await, returned("paid"));
}

#[tokio::test]
async fn a_child_that_has_died_is_started_again_though_its_stdout_is_still_open() {
    let child = Child::new(&[("ON_CALL", "exec <&-; sleep 60 & say paid; exit")]);
    let host = child.host();

    assert_eq!([call(&*host).await, call(&*host).await], [returned("paid"), returned("paid")]);
    assert_eq!(child.calls().len(), 2);
}

#[tokio::test]
async fn a_child_outlives_a_failed_list() {
    let child = Child::new(&[("ON_LIST", "[ -e calls ] && { fail; continue; }")]);
    let host = child.host();
    call(&*host).await;

    assert!(list_error(&*host).await.contains("error -32601"));

    assert_eq!(call(&*host).await, returned("paid"));
    assert_eq!(child.calls()[0], child.calls()[1]);
}

#[tokio::test]
async fn noise_on_stdout_and_a_flood_on_stderr_do_no_harm() {
    let child = Child::new(&[("ON_CALL", "echo working; printf '%300000s' >&2")]);

    assert_eq!(call(&*child.host()).await, returned("paid"));
}

#[tokio::test]
async fn a_command_that_does_not_serve_is_named_with_the_cause() {
    for (command, cause) in [("no-such-server", "could not start"), ("false", "exited during the handshake")]
    {
        let target =
            Target::Stdio { command: command.into(), args: vec![], env: Default::default(), cwd: None };

        let error = list_error(&*host(target)).await;

        assert!(error.starts_with(&format!("`{command}`: ")) && error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn one_child_takes_every_call_until_the_pool_closes() {
    let (child, pool) = (Child::new(&[("ON_CALL", "trap ': > exited' EXIT")]), Pool::new().unwrap());
    for _ in 0..2 {
        call(&*pool.host("tenant", &child.target)).await;
    }
    assert_eq!(child.calls()[0], child.calls()[1]);
    assert_eq!(child.read("exited"), None);

    pool.close().await;

    assert!(child.read("exited").is_some());
}
