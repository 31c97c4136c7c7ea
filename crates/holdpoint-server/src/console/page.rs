//! A signed-in person's request for a page.

use askama::Template;
use axum::Extension;
use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect, Response};
use holdpoint_core::{Digest, RewindNotice};
use holdpoint_runtime::base::caller::{Caller, DEFAULT_TENANT, Role};
use holdpoint_runtime::engine::Scope;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::views::{FreezeView, SignInView};
use url::form_urlencoded::{self, Serializer};

use super::icon;
use crate::access::{Reviewer, SignIn, caller};
use crate::error::ApiError;
use crate::filters;

/// How many rows a list shows at once.
pub(super) const PAGE_SIZE: u32 = 25;

/// A handler's HTML, or why it has none.
pub(super) type Rendered = Result<String, ApiError>;

/// The keys that a page takes in its query string.
#[derive(Clone)]
pub(super) struct Parameters(&'static [&'static str]);

/// Has a page refuse any other key, and one that is repeated.
pub(super) fn taking(keys: &'static [&'static str]) -> Extension<Parameters> {
    Extension(Parameters(keys))
}

pub(super) struct PageRequest {
    pub(super) scope: Scope,
    pub(super) page: Page,
}

/// What `layout.html` needs, and so every template that extends it.
pub(super) struct Page {
    uri: Uri,
    pub(super) viewer: Caller,
    pub(super) can_run: bool,
    pub(super) can_review: bool,
    pub(super) is_operator: bool,
    /// Whether to warn that the nodes have different configurations.
    pub(super) nodes_differ: bool,
    pub(super) csrf_token: Option<String>,
    /// The warning that the store may have lost work.
    pub(super) doubt: Option<String>,
    pub(super) freezes: Vec<FreezeView>,
    /// The sign-ins to MCP servers that hold calls up.
    pub(super) sign_ins: Vec<SignInView>,
}

/// The links beneath a list.
pub(super) struct Pager {
    pub(super) first: Option<String>,
    pub(super) next: Option<String>,
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    page: &'a Page,
    status: u16,
    message: String,
}

impl FromRequestParts<Runtime> for PageRequest {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, runtime: &Runtime) -> Result<Self, Response> {
        let uri = parts.uri.clone();
        let Ok(caller) = caller(parts).cloned() else {
            let next = uri.path_and_query().map_or("/", |target| target.as_str());
            return Err(Redirect::to(&link("/sign-in", [("next", next)])).into_response());
        };
        let sign_in: SignIn = parts.extensions.get().cloned().unwrap_or_default();
        let reviewer = Reviewer::from_request_parts(parts, runtime).await;
        let mut sign_ins = if reviewer.is_ok() { runtime.sign_ins().needing_attention() } else { Vec::new() };
        // Who the operators are is not for other tenants.
        sign_ins.iter_mut().filter(|_| caller.tenant != DEFAULT_TENANT).for_each(|it| it.signed_in_by = None);
        let page = Page {
            sign_ins,
            uri,
            viewer: caller.clone(),
            can_run: caller.has(Role::Run),
            can_review: caller.has(Role::Review),
            is_operator: caller.is_operator(),
            nodes_differ: caller.is_operator() && runtime.nodes_differ(),
            freezes: reviewer.as_ref().map(|Reviewer(scope)| scope.known_freezes()).unwrap_or_default(),
            csrf_token: sign_in.csrf_token,
            doubt: runtime
                .continuity()
                .doubt
                .map(|rewind| RewindNotice::StoreInDoubt(&rewind.cause).to_string()),
        };
        let checked =
            parts.extensions.get().map_or(Ok(()), |Parameters(known)| filters::check(&page.uri, known));
        match checked.and(reviewer) {
            Ok(Reviewer(scope)) => Ok(Self { scope, page }),
            Err(error) => Err(page.error(error)),
        }
    }
}

impl Page {
    pub(super) fn respond(&self, rendered: Rendered) -> Response {
        rendered.map_or_else(|error| self.error(error), |html| Html(html).into_response())
    }

    fn error(&self, error: ApiError) -> Response {
        let (message, status) = (error.message.clone(), error.into_response().status());
        (status, Html(ErrorPage { page: self, status: status.as_u16(), message }.to_string())).into_response()
    }

    pub(super) fn is_at(&self, path: &str) -> bool {
        self.uri.path() == path
    }

    /// It changes whenever the banner does.
    pub(super) fn banner_tag(&self) -> String {
        let sign_ins = self.sign_ins.iter().flat_map(|it| [it.server.as_str(), it.status.phrase()]);
        Digest::of_json(self.freezes.iter().map(|freeze| freeze.id.as_str()).chain(sign_ins).collect())
            .to_string()
    }

    /// Cuts a list that was asked for one row too many, and gives the links to its first and next pages.
    pub(super) fn paginate<T>(&self, rows: &mut Vec<T>, cursor: impl Fn(&T) -> String) -> Pager {
        let has_more = rows.len() > PAGE_SIZE as usize;
        rows.truncate(PAGE_SIZE as usize);
        let filters = || self.query().filter(|(key, _)| key != "after");
        let after = rows.last().filter(|_| has_more).map(|last| ("after".to_owned(), cursor(last)));
        Pager {
            first: self.param("after").map(|_| link(self.uri.path(), filters())),
            next: after.map(|after| link(self.uri.path(), filters().chain([after]))),
        }
    }

    /// A parameter of the query string for which any text will do.
    pub(super) fn param(&self, key: &str) -> Option<String> {
        self.query().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The same for a name, which often brings a space along when it is pasted.
    pub(super) fn trimmed_param(&self, key: &str) -> Option<String> {
        self.param(key).map(|name| name.trim().to_owned()).filter(|name| !name.is_empty())
    }

    fn query(&self) -> impl Iterator<Item = (String, String)> {
        let pairs = form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes());
        pairs.into_owned().filter(|(_, value)| !value.is_empty())
    }
}

pub(super) fn link<K: AsRef<str>, V: AsRef<str>>(
    path: &str,
    query: impl IntoIterator<Item = (K, V)>,
) -> String {
    let query = Serializer::new(String::new()).extend_pairs(query).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}
