//! The HTTP+SSE transport of 2024-11-05, which rmcp lacks.
//!
//! One GET carries everything that the server says, and first of all the URL to post to. The session
//! ends with that stream, which cannot be resumed, so a call that is then unanswered is lost.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::StreamExt;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::timeout;

use super::events::ENDPOINT;
use super::fault::{Fault, TOO_LARGE, UNREADABLE};
use super::http::{Endpoint, TransportError};

/// A server of the newer transport may open a stream and then stay silent.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct LegacySse {
    events: BoxedSseResponse,
    posts: Endpoint,
    unanswered: HashSet<RequestId>,
    /// Why the stream ended, which each unanswered request is yet to be told.
    ending: Option<ErrorData>,
}

/// What shows which request a message answers, when the rest of it makes no sense.
#[derive(Deserialize)]
struct Envelope {
    id: RequestId,
    method: Option<IgnoredAny>,
}

impl LegacySse {
    /// Gives `None` if the server does not speak this transport.
    pub(super) async fn open(endpoint: &Endpoint) -> Result<Option<Self>, Fault> {
        let mut events = match endpoint.listen(None, None, HashMap::new()).await {
            Ok(Some(events)) => events,
            Ok(None) | Err(Fault::Lost(_)) => return Ok(None),
            Err(fault) => return Err(fault),
        };
        let greeting = async {
            loop {
                let event = events.next().await?.ok()?;
                if event.event.as_deref() == Some(ENDPOINT) {
                    return event.data;
                }
            }
        };
        let Ok(Some(address)) = timeout(GREETING_TIMEOUT, greeting).await else { return Ok(None) };
        let posts = endpoint.beside(address.trim())?;
        Ok(Some(Self { events, posts, unanswered: HashSet::new(), ending: None }))
    }

    fn read(&mut self, data: &str) -> Option<ServerJsonRpcMessage> {
        let message = serde_json::from_str(data).ok().or_else(|| {
            let Envelope { id, method: None } = serde_json::from_str(data).ok()? else { return None };
            Some(ServerJsonRpcMessage::error(ErrorData::new(UNREADABLE, "unreadable", None), Some(id)))
        })?;
        match &message {
            ServerJsonRpcMessage::Response(response) => _ = self.unanswered.remove(&response.id),
            ServerJsonRpcMessage::Error(error) => match &error.id {
                Some(id) => _ = self.unanswered.remove(id),
                None if error.error.code == TOO_LARGE => self.ending = Some(error.error.clone()),
                None => {}
            },
            _ => {}
        }
        Some(message)
    }
}

impl Transport<RoleClient> for LegacySse {
    type Error = TransportError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), TransportError>> + Send + 'static {
        match &message {
            ClientJsonRpcMessage::Request(request) => _ = self.unanswered.insert(request.id.clone()),
            ClientJsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notice.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.unanswered.remove(id);
                }
            }
            _ => {}
        }
        let posts = self.posts.clone();
        async move { posts.deliver(&message).await.map_err(TransportError::Client) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            if let Some(error) = &self.ending {
                let id = self.unanswered.extract_if(|_| true).next()?;
                return Some(ServerJsonRpcMessage::error(error.clone(), Some(id)));
            }
            let event = self.events.next().await?.ok()?;
            if matches!(event.event.as_deref(), None | Some("" | "message"))
                && let Some(message) = event.data.and_then(|data| self.read(&data))
            {
                return Some(message);
            }
        }
    }

    /// Dropping the stream ends the session.
    async fn close(&mut self) -> Result<(), TransportError> {
        Ok(())
    }
}
