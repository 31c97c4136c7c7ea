//! WebSocket mode: many requests to create a response on one connection, one after another.

mod inflow;
mod kept;
mod session;
mod wire;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use holdpoint_runtime::engine::Scope;
use hyper::upgrade::OnUpgrade;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use self::kept::Kept;
use self::session::Session;
use self::wire::Wire;
use super::ogx::Dialect;
use crate::auth::{Authenticator, origin};
use crate::error::ApiError;

/// What all of a router's WebSockets share.
pub(super) struct Sockets {
    auth: Arc<Authenticator>,
    kept: Arc<Kept>,
}

impl Sockets {
    pub(super) fn new(auth: Arc<Authenticator>) -> Self {
        // That is room for two of the heaviest histories that a request may bring.
        let kept = Arc::new(Kept::new(auth.runtime.limits().settings.body_memory / 4));
        Self { auth, kept }
    }

    /// Answers a handshake.
    pub(super) fn open(
        &self,
        scope: &Scope,
        dialect: Dialect,
        request: Request,
    ) -> Result<Response, ApiError> {
        let accepted = create_response_with_body(&request, Body::empty).map_err(|error| {
            ApiError::new(StatusCode::BAD_REQUEST, format_args!("this is no WebSocket handshake: {error}"))
        })?;
        let (mut head, _) = request.into_parts();
        origin::refuse_foreign_socket(&head, &self.auth.settings())?;
        let upgrade = head.extensions.remove::<OnUpgrade>().ok_or_else(|| {
            ApiError::new(
                StatusCode::UPGRADE_REQUIRED,
                "the server that serves this router cannot upgrade a connection",
            )
        })?;
        let slot = scope.admit_stream()?;
        let session = Session::new(self.auth.clone(), self.kept.clone(), head, dialect)?;
        let runtime = self.auth.runtime.clone();
        tokio::spawn(async move {
            if let Ok(connection) = upgrade.await {
                session.run(Wire::new(connection, &runtime).await).await;
            }
            drop(slot);
        });
        Ok(accepted)
    }
}
