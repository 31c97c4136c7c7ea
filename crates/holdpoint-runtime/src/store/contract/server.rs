//! A database of its own for each test.

use futures_util::future::join_all;
use tokio_postgres::NoTls;

use crate::config::{ClusterSettings, PostgresAddress};
use crate::store::audit::Signer;
use crate::store::interface::{Access, Store};
use crate::store::postgres::Postgres;

/// Does nothing if no server is named. The nodes open the empty database all at once.
pub(super) async fn with_nodes<const N: usize>(
    sharing: ClusterSettings,
    test: impl AsyncFnOnce(&[Postgres; N]),
) {
    let Ok(url) = std::env::var("HOLDPOINT_TEST_POSTGRES") else { return };
    let (admin, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
    tokio::spawn(connection);
    let name = format!("contract_{}", rand::random::<u64>());
    admin.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();

    let address =
        PostgresAddress::parse(&format!("{}/{name}", url.rsplit_once('/').unwrap().0), None).unwrap();
    let nodes =
        join_all((0..N).map(async |_| {
            Postgres::open(&address, Signer::unsaved(), Access::Serve(sharing)).await.unwrap()
        }))
        .await;
    let nodes = nodes.try_into().ok().unwrap();
    test(&nodes).await;
    join_all(nodes.iter().map(Store::close)).await;
    admin.batch_execute(&format!("DROP DATABASE {name} WITH (FORCE)")).await.unwrap();
}
