//! A process's way to the stored sign-ins, and its copy of them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use holdpoint_core::Digest;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, OnceCell, watch};

use super::state::SignIn;
use crate::base::error::Fault;
use crate::config::{BootSettings, SignInSettings};
use crate::store::audit::KeyFile;
use crate::store::sign_ins::{self, SignInRow};
use crate::store::{self, Access, Cipher, Store};

/// It outlives catalogs. Until it is attached to a store, it has no sign-ins.
#[derive(Default)]
pub(crate) struct Vault {
    backing: OnceLock<Backing>,
    cipher: OnceLock<Cipher>,
    /// It spares the servers that have no sign-in from reading the store, and feeds the console's banner.
    copy: Mutex<HashMap<(String, Digest), Arc<SignIn>>>,
    /// By server. Of this process's requests, only one at a time asks the store for the right to refresh.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// Each refresh holds a receiver.
    pub(super) refreshes: watch::Sender<()>,
    /// Tells the sweep of a sign-in on this node.
    pub(crate) changed: Notify,
}

enum Backing {
    /// Weak, since a server that is still in a pool must not keep the store open.
    Node(Weak<dyn Store>),
    /// It opens the store only once a server asks for a sign-in, and changes nothing.
    Reader(Box<BootSettings>, OnceCell<Option<Arc<dyn Store>>>),
}

impl Vault {
    /// For a node, whose store has made the key's file if there was none.
    pub(crate) async fn attach(&self, store: &Arc<dyn Store>, key: &KeyFile) -> Result<(), Fault> {
        let cipher =
            Cipher::read(key).map_err(|error| Fault::Misconfigured(format!("the audit key: {error}")))?;
        let cipher = self.cipher.get_or_init(|| cipher);
        self.backing.get_or_init(|| Backing::Node(Arc::downgrade(store)));
        for SignIn { row, authorization, about, .. } in
            self.read_all().await?.iter().map(|sign_in| &**sign_in)
        {
            // So that the old keys can be dropped.
            if let Some(authorization) = authorization.as_ref().filter(|_| cipher.has_old_keys()) {
                sign_ins::rewrite(&**store, row, &cipher.encrypt(&SignIn::context(row), authorization))
                    .await?;
            }
            if let Some(mut about) =
                about.clone().filter(|it| cipher.has_old_keys() && !it.replaced.is_empty())
            {
                about.replaced.iter_mut().for_each(|tokens| tokens.encrypt_anew(&row.server, cipher));
                sign_ins::rewrite_about(&**store, row, &json!(about).to_string()).await?;
            }
        }
        Ok(())
    }

    /// For a command that runs beside the servers, or without any.
    pub(crate) fn reader(boot: &BootSettings) -> Self {
        let backing = Backing::Reader(boot.clone().into(), OnceCell::new());
        Self { backing: backing.into(), ..Self::default() }
    }

    /// Returns once no refresh is under way, whose tokens would otherwise be lost.
    pub(crate) async fn close(&self) {
        self.refreshes.closed().await;
        if let Some(Backing::Reader(_, opened)) = self.backing.get()
            && let Some(Some(store)) = opened.get()
        {
            store.close().await;
        }
    }

    /// The store and the key, if this process may change sign-ins.
    pub(crate) fn writer(&self) -> Option<(Arc<dyn Store>, &Cipher)> {
        let Backing::Node(store) = self.backing.get()? else { return None };
        store.upgrade().zip(self.cipher.get())
    }

    /// As it was last read.
    pub(crate) fn known(&self, settings: &SignInSettings) -> Arc<SignIn> {
        let known = self.copy.lock().get(&(settings.server.clone(), settings.identity)).cloned();
        known.unwrap_or_else(|| {
            SignIn::read(SignInRow::empty(&settings.server, settings.identity), None).into()
        })
    }

    /// As it is now, or as it was last read if the store is away.
    pub(crate) async fn read(&self, settings: &SignInSettings) -> Arc<SignIn> {
        let SignInSettings { server, identity, .. } = settings;
        if let Some(store) = self.store().await
            && let Ok(row) = sign_ins::find(&*store, server, *identity).await
        {
            let row = row.unwrap_or_else(|| SignInRow::empty(server, *identity));
            let sign_in = Arc::new(SignIn::read(row, self.cipher.get()));
            self.copy.lock().insert((server.clone(), *identity), sign_in.clone());
            return sign_in;
        }
        self.known(settings)
    }

    /// By their servers' names.
    pub(crate) async fn read_all(&self) -> Result<Vec<Arc<SignIn>>, Fault> {
        let rows = sign_ins::all(&*self.store().await.ok_or(Fault::Closed)?).await?;
        let all: Vec<_> =
            rows.into_iter().map(|row| Arc::new(SignIn::read(row, self.cipher.get()))).collect();
        *self.copy.lock() =
            all.iter().map(|it| ((it.row.server.clone(), it.row.identity), it.clone())).collect();
        Ok(all)
    }

    pub(super) fn turn(&self, server: &str) -> Arc<tokio::sync::Mutex<()>> {
        self.turns.lock().entry(server.into()).or_default().clone()
    }

    async fn store(&self) -> Option<Arc<dyn Store>> {
        match self.backing.get()? {
            Backing::Node(store) => store.upgrade(),
            Backing::Reader(boot, opened) => {
                let open = || async {
                    let key = KeyFile::of(&boot.store, boot.audit_key_file.as_deref());
                    let _ = Cipher::read(&key).map(|cipher| self.cipher.get_or_init(|| cipher));
                    store::open(&boot.store, &key, Access::Read).await.ok().map(Arc::from)
                };
                opened.get_or_init(open).await.clone()
            }
        }
    }
}
