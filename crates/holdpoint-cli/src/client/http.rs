//! Sends a request, and turns each failure into a message that says what to do.

use std::fmt::Display;

use holdpoint_runtime::base::outbound::root_cause;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use crate::exit::{Failure, Result, Status};

const JSON: &str = "application/json";
pub(super) const KEY_VARIABLE: &str = "HOLDPOINT_API_KEY";

/// Parameters without a value are left out.
pub(crate) type Query<'a> = [(&'a str, Option<&'a str>)];

pub(crate) struct Client {
    pub(super) http: reqwest::Client,
    pub(super) base: Url,
    pub(super) has_key: bool,
}

impl Client {
    /// The address of a page or a route. Each segment stays one, whatever it contains.
    pub(crate) fn url(&self, segments: &[&str]) -> Result<Url> {
        let would_vanish = |id: &&&str| matches!(**id, "" | "." | "..") || id.contains(char::is_control);
        if let Some(id) = segments.iter().find(would_vanish) {
            return Err(Failure::invalid(format_args!("{id:?} is not an id")));
        }
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Ok(url)
    }

    /// A request for a route under `/api/v1`.
    pub(crate) fn request(&self, method: Method, path: &[&str], query: &Query<'_>) -> Result<RequestBuilder> {
        let mut url = self.url(&[&["api", "v1"], path].concat())?;
        for (name, value) in query.iter().filter_map(|(name, value)| Some((name, (*value)?))) {
            // The server would take it for no filter, so a script's unset variable would match everything.
            if value.is_empty() {
                return Err(Failure::invalid(format_args!("the filter on `{name}` is empty")));
            }
            url.query_pairs_mut().append_pair(name, value);
        }
        Ok(self.http.request(method, url))
    }

    /// A request for a route under `/agui`.
    pub(crate) fn agui(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        Ok(self.http.request(method, self.url(&[&["agui"], path].concat())?))
    }

    pub(crate) async fn get(&self, path: &[&str]) -> Result<Value> {
        self.json(self.request(Method::GET, path, &[])?).await
    }

    pub(crate) async fn post(&self, path: &[&str], body: &Value) -> Result<Value> {
        self.json(self.request(Method::POST, path, &[])?.json(body)).await
    }

    pub(crate) async fn delete(&self, path: &[&str]) -> Result<Value> {
        self.json(self.request(Method::DELETE, path, &[])?).await
    }

    pub(crate) async fn json(&self, request: RequestBuilder) -> Result<Value> {
        serde_json::from_str(&self.document(request).await?).map_err(|error| self.unexpected_reply(error))
    }

    /// The JSON of a reply, as the server spelled it.
    pub(crate) async fn document(&self, request: RequestBuilder) -> Result<String> {
        let body =
            self.send(request, JSON).await?.bytes().await.map_err(|error| self.request_failed(&error))?;
        serde_json::from_slice::<serde::de::IgnoredAny>(&body)
            .map_err(|error| self.unexpected_reply(error))?;
        String::from_utf8(body.into()).map_err(|error| self.unexpected_reply(error))
    }

    /// Gives a successful reply whose media type has `kind` in it.
    pub(crate) async fn send(&self, request: RequestBuilder, kind: &str) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.request_failed(&error))?;
        if !response.status().is_success() {
            return Err(self.error_reply(response).await);
        }
        match response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()) {
            Some(found) if found.contains(kind) => Ok(response),
            found => Err(self.unexpected_reply(format_args!("its type is {}", found.unwrap_or("not given")))),
        }
    }

    /// Gives `take` whole lines only, so a reply that breaks off leaves no half of one.
    pub(crate) async fn read_lines(
        &self,
        request: RequestBuilder,
        kind: &str,
        mut take: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (mut response, mut unfinished) = (self.send(request, kind).await?, Vec::new());
        let cut_off = |error| self.request_failed(&error).fix("the export is not whole; run it again");
        while let Some(chunk) = response.chunk().await.map_err(cut_off)? {
            let end = chunk.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
            if end > 0 {
                unfinished.extend(&chunk[..end]);
                take(&String::from_utf8_lossy(&unfinished))?;
                unfinished.clear();
            }
            unfinished.extend(&chunk[end..]);
        }
        if unfinished.is_empty() { Ok(()) } else { Err(self.unexpected_reply("its last line is not whole")) }
    }

    /// Filters take a thread's own id, where routes also take the one that its client chose.
    pub(crate) async fn thread_id(&self, name: Option<&str>) -> Result<Option<String>> {
        match name {
            Some(alias) if alias.parse::<holdpoint_runtime::views::ThreadId>().is_err() => {
                Ok(self.get(&["threads", alias]).await?["id"].as_str().map(String::from))
            }
            id => Ok(id.map(String::from)),
        }
    }

    /// No whole reply came.
    pub(crate) fn request_failed(&self, error: &reqwest::Error) -> Failure {
        if !error.is_connect() {
            return self.disconnected(root_cause(error));
        }
        Failure::new(Status::Unreachable, format_args!("cannot reach {}: {}", self.base, root_cause(error)))
            .fix("start it with `holdpoint serve`, or give its address with --url or HOLDPOINT_URL")
    }

    pub(crate) fn disconnected(&self, cause: impl Display) -> Failure {
        Failure::new(Status::Unreachable, format_args!("lost the connection to {}: {cause}", self.base))
            .fix("the request may have taken effect; a decision, a move or an import is safe to repeat")
    }

    /// The reply is not one that Holdpoint gives.
    pub(crate) fn unexpected_reply(&self, cause: impl Display) -> Failure {
        Failure::failed(format_args!("the reply from {} is not what Holdpoint sends: {cause}", self.base))
            .fix("set --url or HOLDPOINT_URL to the address that `holdpoint serve` prints, without /v1")
    }

    async fn error_reply(&self, response: Response) -> Failure {
        let http_status = response.status();
        let status = match http_status.as_u16() {
            400 | 413 | 422 => Status::Invalid,
            401 | 403 => Status::Forbidden,
            404 => Status::NotFound,
            409 => Status::Conflict,
            429 | 502..=504 => Status::Unreachable,
            _ => Status::Failed,
        };
        let body: Value = response.json().await.unwrap_or_default();
        let code = body["error"]["code"].as_str();
        // Status 3 must mean that an id leads nowhere, and never that the address does.
        let is_ours = status != Status::NotFound || code == Some("not_found");
        let mut failure = match body["error"]["message"].as_str() {
            Some(message) if is_ours => Failure::new(status, message),
            Some(message) => self.unexpected_reply(message),
            None if matches!(status, Status::Unreachable | Status::Forbidden) => {
                Failure::new(status, format_args!("{} answered {http_status}", self.base))
            }
            None => self.unexpected_reply(http_status),
        };
        failure.code = code.map(String::from);
        match (http_status, self.has_key) {
            (StatusCode::UNAUTHORIZED, false) => {
                failure.fix(format_args!("put a key in {KEY_VARIABLE}, or name its file with --api-key-file"))
            }
            (StatusCode::UNAUTHORIZED, true) => {
                failure.fix("the key may have expired or been revoked; `holdpoint keys create` makes another")
            }
            _ => failure.fix_for(Status::Unreachable, "try again in a moment"),
        }
    }
}
