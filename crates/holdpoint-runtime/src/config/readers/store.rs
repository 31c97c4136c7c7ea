//! Where the store is, and the `[node]` table.

use std::path::Path;
use std::time::Duration;

use crate::config::settings::boot::{ClusterSettings, NodeSettings, StoreLocation};
use crate::config::syntax::{ConfigError, Diagnostic, Environment, Table, values};

pub(crate) const AUDIT_KEY_VARIABLE: &str = "HOLDPOINT_AUDIT_KEY_FILE";

const DEFAULT_STORE: &str = "holdpoint-data/holdpoint.db";
const LONGEST_DURATION: Duration = Duration::from_hours(24);

/// A model's reply that is cut short is asked for again, so it is not worth a long wait with the port closed.
const DEFAULT_REQUEST_PERIOD: Duration = Duration::from_secs(10);

/// For a shared store. With SQLite there is no other node that requests could go to.
const DEFAULT_NOTICE_PERIOD: Duration = Duration::from_secs(2);

pub(super) fn read(
    server: &Table<'_>,
    folder: &Path,
    overriding: Option<&Path>,
    environment: Environment<'_>,
) -> Result<StoreLocation, ConfigError> {
    if let Some(store) = overriding {
        let location = locate(store, Path::new(""), environment);
        return Ok(location.map_err(|error| error.about("--store or HOLDPOINT_STORE"))?);
    }
    let store = server.parse("store", |text| locate(text.as_ref(), folder, environment))?;
    // The default follows the file too, so that starting from another folder finds the same holds.
    Ok(store.unwrap_or_else(|| StoreLocation::Sqlite(folder.join(DEFAULT_STORE))))
}

pub(super) fn read_node(root: &Table<'_>, store: &StoreLocation) -> Result<NodeSettings, ConfigError> {
    let table = root.table("node")?;
    table.allow_only(&["notice_period", "grace_period", "lease", "query_timeout", "connections"])?;
    let duration = |key, default| table.parse(key, bounded_duration).map(|set| set.unwrap_or(default));
    let defaults = ClusterSettings::default();
    let connections = table.count("connections", 1)?;
    let cluster = ClusterSettings {
        lease: duration("lease", defaults.lease)?,
        query_timeout: duration("query_timeout", defaults.query_timeout)?,
        connections: connections.map_or(defaults.connections, |count| count.min(1000) as usize),
    };
    let notice = |text: &str| if text == "0s" { Ok(Duration::ZERO) } else { bounded_duration(text) };
    let default_notice = if store.file().is_some() { Duration::ZERO } else { DEFAULT_NOTICE_PERIOD };
    Ok(NodeSettings {
        cluster,
        notice_period: table.parse("notice_period", notice)?.unwrap_or(default_notice),
        grace_period: duration("grace_period", LONGEST_DURATION)?,
        request_period: duration("grace_period", DEFAULT_REQUEST_PERIOD)?,
    })
}

fn bounded_duration(text: &str) -> Result<Duration, Diagnostic> {
    let duration = values::duration(text)?;
    if (Duration::from_secs(1)..=LONGEST_DURATION).contains(&duration) {
        return Ok(duration);
    }
    Err(Diagnostic::new("this duration is out of range", r#"write one from "1s" to "24h""#))
}

/// Reads a path or a URL that was given outside any file.
pub(crate) fn store_location(store: &Path) -> Result<StoreLocation, String> {
    locate(store, Path::new(""), &|name| std::env::var(name).ok()).map_err(|error| error.to_string())
}

fn locate(store: &Path, folder: &Path, environment: Environment<'_>) -> Result<StoreLocation, Diagnostic> {
    let text = store.to_string_lossy().to_ascii_lowercase();
    let problem = match text.trim().split_once("://") {
        Some(("postgres" | "postgresql", _)) => return postgres(&store.to_string_lossy(), environment),
        Some(_) => "this kind of URL leads to no store",
        None if text.trim().is_empty() => "the store's path is empty",
        // SQLite gives this name a meaning of its own.
        None if text == ":memory:" => "a store in memory would lose its holds",
        // It would become the name of a file, password and all.
        None if text.starts_with("postgres:")
            || ["host=", "password="].iter().any(|key| text.contains(key)) =>
        {
            "a database must be given as a URL"
        }
        None => return Ok(StoreLocation::Sqlite(folder.join(store))),
    };
    let fix = format!("give the path of a SQLite file, such as {DEFAULT_STORE}, or a postgres:// URL");
    Err(Diagnostic::new(problem, fix))
}

#[cfg(feature = "postgres")]
fn postgres(url: &str, environment: Environment<'_>) -> Result<StoreLocation, Diagnostic> {
    let fix = "write it like postgres://user:password@host:5432/database?sslmode=verify-full";
    let address = crate::config::settings::postgres::PostgresAddress::parse(url, environment("PGPASSWORD"));
    Ok(StoreLocation::Postgres(Box::new(address.map_err(|problem| Diagnostic::new(problem, fix))?)))
}

#[cfg(not(feature = "postgres"))]
fn postgres(_url: &str, _environment: Environment<'_>) -> Result<StoreLocation, Diagnostic> {
    Err(Diagnostic::new(
        "this build has no PostgreSQL store",
        "turn on the holdpoint crate's feature `postgres`",
    ))
}
