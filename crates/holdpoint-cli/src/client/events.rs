//! Server-sent events, and the feed of holds.

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use holdpoint_runtime::base::outbound::root_cause;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};

use super::backoff::Backoff;
use super::http::Client;
use crate::exit::Result;

pub(crate) struct Events<'a> {
    client: &'a Client,
    stream: BoxStream<'static, std::result::Result<Sse, sse_stream::Error>>,
}

impl<'a> Events<'a> {
    pub(crate) async fn open(client: &'a Client, request: RequestBuilder) -> Result<Self> {
        let response = client.send(request, "text/event-stream").await?;
        Ok(Self { client, stream: SseByteStream::new(response.bytes_stream()).boxed() })
    }

    /// The next event's name and data, or `None` once the server has ended the stream.
    pub(crate) async fn next(&mut self) -> Result<Option<(String, Value)>> {
        while let Some(event) = self.stream.next().await {
            let event = event.map_err(|error| self.client.disconnected(root_cause(&error)))?;
            if let Some(data) = event.data {
                let data =
                    serde_json::from_str(&data).map_err(|error| self.client.unexpected_reply(error))?;
                return Ok(Some((event.event.unwrap_or_default(), data)));
            }
        }
        Ok(None)
    }
}

pub(crate) enum Change {
    /// Anything may have changed unseen, since the feed has only now begun or has had a gap.
    Unknown,
    Hold(Value),
    Erased(Value),
}

/// Changes to holds, for as long as it is read. Once it has reached the server, it outlasts restarts.
pub(crate) struct HoldFeed<'a> {
    client: &'a Client,
    thread: Option<&'a str>,
    events: Option<Events<'a>>,
    backoff: Backoff,
}

impl<'a> HoldFeed<'a> {
    pub(crate) async fn open(client: &'a Client, thread: Option<&'a str>) -> Result<Self> {
        let mut feed = Self { client, thread, events: None, backoff: Backoff::new(None) };
        feed.events = Some(feed.connect().await?);
        Ok(feed)
    }

    /// Gives changes to `take` until it has a result. If `take` cannot reach the server, the feed begins again.
    pub(crate) async fn until<T>(
        mut self,
        mut take: impl AsyncFnMut(Change) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            let taken = match self.next().await {
                Ok(change) => take(change).await,
                Err(failure) => Err(failure),
            };
            match taken {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => self.backoff = Backoff::new(None),
                Err(failure) => {
                    self.events = None;
                    self.backoff.after(failure).await?;
                }
            }
        }
    }

    async fn connect(&self) -> Result<Events<'a>> {
        let request =
            self.client.request(Method::GET, &["holds", "events"], &[("thread_id", self.thread)])?;
        Events::open(self.client, request).await
    }

    async fn next(&mut self) -> Result<Change> {
        let events = match self.events.take() {
            Some(events) => events,
            None => self.connect().await?,
        };
        let events = self.events.insert(events);
        while let Some((name, data)) = events.next().await? {
            match name.as_str() {
                "ready" | "resync" => return Ok(Change::Unknown),
                "hold" => return Ok(Change::Hold(data)),
                "erased" => return Ok(Change::Erased(data["id"].clone())),
                _ => {}
            }
        }
        Err(self.client.disconnected("the server ended the feed"))
    }
}
