//! A signed-in person's request for a page.

use axum::Extension;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use holdpoint_core::GapNotice;
use holdpoint_runtime::base::caller::Role;
use holdpoint_runtime::engine::Scope;
use minijinja::{Value, context};
use url::form_urlencoded;
use url::form_urlencoded::Serializer;

use super::templates;
use crate::access::{Reviewer, SignIn, caller};
use crate::app::App;
use crate::error::ApiError;
use crate::extract::Query;
use crate::filters;

/// How many rows a list shows at once.
pub(super) const PAGE_SIZE: u32 = 25;

/// What a handler has found for its template, or why it has not.
pub(super) type Found = Result<Value, ApiError>;

/// The keys that a page takes in its query string.
#[derive(Clone)]
pub(super) struct Parameters(&'static [&'static str]);

/// Has a page refuse any other key, and one that is repeated.
pub(super) fn taking(keys: &'static [&'static str]) -> Extension<Parameters> {
    Extension(Parameters(keys))
}

pub(super) struct Visit {
    pub(super) app: Scope,
    uri: Uri,
    /// What the layout needs.
    shell: Value,
}

impl FromRequestParts<App> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Response> {
        let uri = parts.uri.clone();
        let Ok(caller) = caller(parts) else {
            let next = uri.path_and_query().map_or("/", |target| target.as_str());
            return Err(Redirect::to(&link("/sign-in", [("next", next)])).into_response());
        };
        let sign_in: SignIn = parts.extensions.get().cloned().unwrap_or_default();
        let viewer = context! {
            principal => caller.principal,
            roles => caller.roles,
            can_run => caller.has(Role::Run),
            can_review => caller.has(Role::Review),
            is_admin => caller.has(Role::Admin),
            csrf_token => sign_in.csrf_token,
        };
        let doubt = app.continuity().doubt.map(|gap| GapNotice::StoreInDoubt(&gap.cause).to_string());
        let shell = context! { viewer, doubt };
        let checked = parts.extensions.get().map_or(Ok(()), |Parameters(known)| filters::check(&uri, known));
        match checked.and(Reviewer::from_request_parts(parts, app).await) {
            Ok(Reviewer(app)) => Ok(Self { app, uri, shell }),
            Err(error) => Err(error_page(error, shell)),
        }
    }
}

impl Visit {
    pub(super) fn render(&self, template: &str, found: Found) -> Response {
        let query: std::collections::BTreeMap<_, _> = self.query().collect();
        match found {
            Ok(found) => {
                let page = context! { query, ..found };
                templates::render(StatusCode::OK, template, context! { ..page, ..self.shell.clone() })
            }
            Err(error) => error_page(error, self.shell.clone()),
        }
    }

    /// Cuts a list that was asked for one row too many, and gives the links to its first and next pages.
    pub(super) fn paginate<T>(&self, rows: &mut Vec<T>, cursor: impl Fn(&T) -> String) -> Value {
        let has_more = rows.len() > PAGE_SIZE as usize;
        rows.truncate(PAGE_SIZE as usize);
        let filters = || self.query().filter(|(key, _)| key != "after");
        let is_later = self.query().any(|(key, _)| key == "after");
        let after = rows.last().filter(|_| has_more).map(|last| ("after".to_owned(), cursor(last)));
        context! {
            first => is_later.then(|| link(self.uri.path(), filters())),
            next => after.map(|after| link(self.uri.path(), filters().chain([after]))),
        }
    }

    fn query(&self) -> impl Iterator<Item = (String, String)> {
        let pairs = form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes());
        pairs.into_owned().filter(|(_, value)| !value.is_empty())
    }
}

/// A parameter for which any text will do.
pub(super) fn word(query: &Query, key: &str) -> Option<String> {
    query.get(key, "text", |text| Some(text.to_owned())).ok().flatten()
}

pub(super) fn link<K: AsRef<str>, V: AsRef<str>>(
    path: &str,
    query: impl IntoIterator<Item = (K, V)>,
) -> String {
    let query = Serializer::new(String::new()).extend_pairs(query).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

fn error_page(error: ApiError, shell: Value) -> Response {
    let message = error.message.clone();
    let status = error.into_response().status();
    templates::render(status, "error.html", context! { status => status.as_u16(), message, ..shell })
}
