//! A provider that speaks one dialect, and learns its quirks.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core::{Digest, FailureKind, ModelFailure, ModelOutput, ModelRequest, Pinned, Toolbox};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::Value;
use url::Url;

use super::attachments::Media;
use super::changes::{Causes, RequestChange};
use super::fault::Fault;
use super::interface::{Draft, Model, Window};
use super::learned_quirks::LearnedQuirks;
use super::prepared::{PreparedRequest, understood_format};
use super::quirks::{self, QuirkExtent, Quirks};
use super::token_count;
use super::tool_lists::{Definition, ToolLists};
use super::tool_refusals::ToolRefusal;
use super::transport::{Decoder, Query, Transport};
use super::windows::Windows;
use crate::config::{HostedTool, KeyHeader, ProviderSettings, Quirk};

/// The wire format of one API.
pub(super) trait Dialect: Send + Sync + 'static {
    type Decoder: Decoder;

    /// Marks the replies that it made, so it must never change.
    const NAME: &str;
    const ENDPOINT: &str;
    const MEDIA: Media;
    const LISTING: &str = "models";
    const KEY_HEADER: KeyHeader = KeyHeader::Bearer;
    const HEADERS: &[(&str, &str)] = &[];
    /// Whether it refuses an argument with a name such as `$top`.
    const HAS_PLAIN_ARGUMENTS: bool = false;

    fn tool(definition: Definition<'_>) -> Value;

    fn decoder(toolbox: &Pinned<Toolbox>) -> Self::Decoder;

    fn body<'a>(prepared: &'a PreparedRequest<'_>) -> impl Serialize + 'a;
}

pub(super) struct Provider<D> {
    transport: Transport,
    windows: Windows,
    tool_lists: ToolLists,
    hosted_tools: Vec<HostedTool>,
    /// The quirks that the configuration gives it.
    configured: Quirks,
    learned: LearnedQuirks,
    dialect: PhantomData<D>,
}

impl<D: Dialect> Provider<D> {
    pub(super) fn new(name: &str, settings: ProviderSettings, client: reqwest::Client) -> Self {
        let headers = headers::<D>(&settings);
        let of_preset = settings.preset.into_iter().flat_map(|preset| preset.quirks.iter().copied());
        Self {
            windows: Windows::new(&settings),
            hosted_tools: settings.hosted_tools.clone(),
            configured: Quirks::default().with(of_preset.chain(settings.mention_only.iter().copied())),
            transport: Transport::new(name, settings, client, headers),
            tool_lists: ToolLists::new(D::tool, D::HAS_PLAIN_ARGUMENTS),
            learned: LearnedQuirks::new(),
            dialect: PhantomData,
        }
    }

    /// Also gives the quirks that earlier refusals have taught.
    fn prepare<'a>(&'a self, request: &'a ModelRequest) -> (PreparedRequest<'a>, Vec<Quirk>) {
        let model = &request.agent.model;
        let format = understood_format(request);
        let remembered = self.learned.of(model, format.as_ref());
        let prepared = PreparedRequest {
            request,
            provider: self.transport.name(),
            maker: format!("{}/{model}", D::NAME),
            tools: self.tool_lists.get(request),
            format,
            quirks: Quirks::of_model(model).and(self.configured).with(remembered.iter().copied()),
        };
        (prepared, remembered)
    }
}

fn headers<D: Dialect>(settings: &ProviderSettings) -> HeaderMap {
    let fixed = |&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    let mut headers: HeaderMap = D::HEADERS.iter().map(fixed).collect();
    let (name, scheme) = match settings.preset.and_then(|preset| preset.key_header).unwrap_or(D::KEY_HEADER) {
        KeyHeader::Bearer => (AUTHORIZATION, "Bearer "),
        KeyHeader::Named(name) => (HeaderName::from_static(name), ""),
    };
    // The configuration has already refused a key that cannot be a header.
    if let Some(key) = &settings.api_key
        && let Ok(mut value) = HeaderValue::try_from(format!("{scheme}{}", key.expose_secret()))
    {
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    headers
}

#[async_trait]
impl<D: Dialect> Model for Provider<D> {
    async fn reply(&self, request: &ModelRequest, draft: &dyn Draft) -> Result<ModelOutput, ModelFailure> {
        let model = &request.agent.model;
        let (prepared, remembered) = self.prepare(request);
        let mut query = ReplyQuery {
            provider: self,
            prepared,
            amendments: Vec::new(),
            has_mended_tools: false,
            causes: Causes::default(),
        };
        query.check()?;
        let mut output =
            self.transport.ask(&mut query, draft).await.map_err(|failure| query.name_image(failure))?;

        // Only now is it known that the amendments helped.
        let ReplyQuery { prepared, amendments, has_mended_tools, causes, .. } = query;
        self.learned.add(model, prepared.format.as_ref(), &amendments);
        if has_mended_tools {
            self.tool_lists.remember(request, &prepared.tools);
        }
        for call in &mut output.calls {
            if let Some(names) = prepared.tools.argument_names.get(&call.name) {
                names.restore(&mut call.arguments);
            }
        }
        let quirks = remembered.into_iter().chain(amendments.iter().map(|each| each.0));
        let changes = causes.explain(quirks.collect(), &prepared.tools, &request.toolbox);
        // The cause stays out of the log, since a provider's words may quote the prompt.
        for RequestChange { kind, tools, .. } in changes.iter().filter(|each| each.cause.is_some()) {
            let provider = self.transport.name();
            tracing::warn!(
                provider,
                ?model,
                change = kind,
                ?tools,
                "a request was changed to suit its provider"
            );
        }
        let of_history = amendments.iter().filter(|each| each.1 == QuirkExtent::History).map(|each| each.0);
        output.native = Some(prepared.native_for_reply(output.native.take(), of_history.collect(), &changes));
        Ok(output)
    }

    async fn models(&self) -> Vec<String> {
        let mut body = self.transport.get(D::LISTING).await;
        if body.is_none() && self.transport.lacks_v1() {
            body = self.transport.get(&format!("v1/{}", D::LISTING)).await;
        }
        let listing: Value = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
        let models = listing.get("data").unwrap_or(&listing).as_array().into_iter().flatten();
        models.filter_map(|model| model["id"].as_str()).map(str::to_owned).collect()
    }

    async fn window(&self, model: &str) -> Option<Window> {
        self.windows.of(model, &self.transport, D::LISTING).await
    }

    async fn count_tokens(&self, request: &ModelRequest) -> Option<u64> {
        let body = || serde_json::to_value(D::body(&self.prepare(request).0)).ok();
        token_count::ask(&self.transport, D::ENDPOINT, body).await
    }

    fn hosted_tools(&self) -> &[HostedTool] {
        &self.hosted_tools
    }
}

/// How many files one error names.
const MAX_NAMED_FILES: usize = 20;

struct ReplyQuery<'a, D> {
    provider: &'a Provider<D>,
    prepared: PreparedRequest<'a>,
    amendments: Vec<(Quirk, QuirkExtent)>,
    has_mended_tools: bool,
    causes: Causes,
}

impl<D: Dialect> ReplyQuery<'_, D> {
    /// Refuses a request that could only be sent without something that the client gave or asked for.
    fn check(&self) -> Result<(), ModelFailure> {
        let PreparedRequest { request, provider, .. } = self.prepared;
        // The turn may have begun under another configuration, or in another store.
        for tool in &request.agent.settings.hosted_tools {
            HostedTool::admit(
                tool["type"].as_str().unwrap_or_default(),
                &self.provider.hosted_tools,
                provider,
            )
            .map_err(|problem| ModelFailure::new(FailureKind::Rejected, problem))?;
        }
        let mut files = self.prepared.unsendable_files(D::MEDIA);
        if files.is_empty() {
            return Ok(());
        }
        files.truncate(MAX_NAMED_FILES);
        let names: Vec<_> = files.iter().map(|(name, _)| format!("the file \"{name:.200}\"")).collect();
        let message = format!(
            "the provider `{provider}` cannot take {}; send it as UTF-8 text, use another provider, or send a new \
             message to go on without it",
            names.join(" or ")
        );
        let refused = files.iter().map(|(_, url)| Digest::of_bytes(url.as_bytes())).collect();
        Err(ModelFailure {
            kind: FailureKind::Rejected,
            message,
            code: Some("unsupported_file".into()),
            refused,
            window: None,
        })
    }

    /// A provider's code says that an image is refused, but not which. So it is named only if it can be no other.
    fn name_image(&self, mut failure: ModelFailure) -> ModelFailure {
        if failure.kind != FailureKind::Rejected
            || !failure.code.as_ref().is_some_and(|code| code.contains("image"))
        {
            return failure;
        }
        let advice = match Vec::from_iter(self.prepared.images_in_doubt(D::MEDIA))[..] {
            [] => return failure,
            [url] => {
                failure.refused.push(Digest::of_bytes(url.as_bytes()));
                let name = match url.split('?').next().filter(|_| !url.starts_with("data:")) {
                    // A link's query may hold a secret.
                    Some(link) => format!("the image at {link:.200}"),
                    None => "the newest image that was sent as data".into(),
                };
                format!("{name} is refused; send a new message to go on without it")
            }
            _ => "it may mean any of several images, so none will be left out; take the right one out of the history".into(),
        };
        failure.message = format!("{} ({advice})", failure.message);
        failure
    }
}

impl<D: Dialect> Query for ReplyQuery<'_, D> {
    type Decoder = D::Decoder;

    fn url(&self) -> Url {
        let transport = &self.provider.transport;
        if self.prepared.quirks.has(Quirk::UnderV1) && transport.lacks_v1() {
            return transport.url(&format!("v1/{}", D::ENDPOINT));
        }
        transport.url(D::ENDPOINT)
    }

    fn body(&self) -> Vec<u8> {
        let tools = self.prepared.tools.json();
        let mut json = Vec::with_capacity(1024 + tools.map_or(0, |tools| tools.get().len()));
        serde_json::to_writer(&mut json, &D::body(&self.prepared)).expect("a request has only string keys");
        json
    }

    fn decoder(&self) -> D::Decoder {
        D::decoder(&self.prepared.request.toolbox)
    }

    fn amend(&mut self, fault: &Fault) -> bool {
        // Its words may name a tool or a limit, but only a shorter request helps.
        if fault.code == Some(ModelFailure::OVERFLOW) {
            return false;
        }
        let cause = self.provider.transport.describe(fault);
        // A refusal of a tool quotes its names, which could pass for the words of any quirk.
        if let Some(refusal) = ToolRefusal::of(fault, &self.prepared.tools.sent) {
            let (request, refused) = (self.prepared.request, &self.prepared.tools);
            let Some(mended) = self.provider.tool_lists.mend(request, refused, &refusal) else {
                return false;
            };
            self.causes.add_mending(refused, &mended, cause);
            (self.prepared.tools, self.has_mended_tools) = (Arc::new(mended), true);
            return true;
        }
        let (refused, quirks) = ((self.url(), self.body()), self.prepared.quirks);
        for (quirk, extent) in quirks::suggested_by(fault) {
            self.prepared.quirks = quirks.with([quirk]);
            if (self.url(), self.body()) != refused {
                self.amendments.push((quirk, extent));
                self.causes.add_quirk(quirk, cause);
                return true;
            }
        }
        self.prepared.quirks = quirks;
        false
    }
}
