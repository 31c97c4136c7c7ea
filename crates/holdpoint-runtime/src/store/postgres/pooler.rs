//! Refuses a connection pooler that does not give each client a session of its own.

use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::error::StoreError;

const REFUSAL: &str = "its URL leads to a connection pooler, such as PgBouncer, in transaction or statement mode. \
    Holdpoint needs whole sessions: connect to PostgreSQL directly, or set the pooler's `pool_mode` to `session`";

/// It sets and prepares nothing, since that would be left behind on the pooler's connections.
pub(super) async fn refuse_shared_sessions(
    config: &Config,
    tls: &MakeRustlsConnect,
) -> Result<(), StoreError> {
    let (first, second) = tokio::try_join!(connect(config, tls), connect(config, tls))?;
    // Such a pooler hands out its last idle session or its first, so one is shared or one changes.
    let mut sessions = Vec::new();
    for client in [&first, &first, &second, &second, &first] {
        let messages = client.simple_query("SELECT pg_backend_pid()").await?;
        sessions.extend(messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        }));
    }
    match &sessions[..] {
        [a, b, c, d, e] if a == b && a == e && c == d && a != c => Ok(()),
        _ => Err(StoreError::Failed(REFUSAL.into())),
    }
}

/// The connection ends when its client is dropped.
async fn connect(config: &Config, tls: &MakeRustlsConnect) -> Result<Client, StoreError> {
    let (client, connection) = config.connect(tls.clone()).await?;
    tokio::spawn(connection);
    Ok(client)
}
