//! The OpenAI Responses API.
//!
//! A request becomes a submission (`request`, `input`, `tools`, `target`), and a response is a
//! projection of the run that the core answers it with (`projection`, `output`, `items`).

mod choice;
mod compaction_item;
mod context;
mod context_options;
mod continuation;
mod conversations;
mod create;
mod custom;
mod events;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod history;
mod hosted;
mod ids;
mod input;
mod items;
mod list;
mod listing;
mod lookup;
mod ogx;
mod output;
mod projection;
mod provider_state;
mod references;
mod refusals;
mod request;
mod retries;
mod socket;
mod state;
mod stored;
mod target;
mod tools;
mod weight;

use std::sync::Arc;

use axum::Json;
use axum::extract::Request;
use axum::http::header::UPGRADE;
use axum::routing::{get, post};
use holdpoint_core::Channel;
use holdpoint_runtime::base::limits::RequestClass::{Decision, Turn, Work};
use serde_json::{Value, json};

use self::ogx::Dialect;
use self::socket::Sockets;
use crate::access::Runner;
use crate::extract::Query;
use crate::routing::{Audience, CookieUse, RoutePolicy, Routes};

const POLICY: RoutePolicy = RoutePolicy {
    audience: Audience::SignedIn,
    cookie: CookieUse::Ignored,
    channel: |_, _| Channel::Responses,
    allows_cors: false,
    // A stream ends with its run, which should not hang on the lifetime of a token.
    rechecks_feeds: false,
};

pub(crate) fn mount(routes: &mut Routes) {
    use self::conversations::{add_items, delete, delete_item, list_items, retrieve, retrieve_item, update};
    let sockets = Arc::new(Sockets::new(routes.auth.clone()));
    let list_or_open = move |Runner(scope): Runner, dialect: Dialect, query: Query, request: Request| async move {
        if request.headers().get(UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
            return sockets.open(&scope, dialect, request);
        }
        list::list(&scope, &query, dialect).await
    };
    let table = [
        (Turn, "/v1/responses", post(create::create)),
        (Work, "/v1/responses", get(list_or_open)),
        (Turn, "/v1/responses/compact", post(context::compact)),
        (Turn, "/v1/responses/input_tokens", post(context::input_tokens)),
        (Work, "/v1/responses/{id}", get(stored::retrieve).delete(stored::delete)),
        (Decision, "/v1/responses/{id}/cancel", post(stored::cancel)),
        (Work, "/v1/responses/{id}/input_items", get(stored::input_items)),
        (Work, "/v1/conversations", post(conversations::create)),
        (Work, "/v1/conversations/{id}", get(retrieve).post(update).delete(delete)),
        (Work, "/v1/conversations/{id}/items", get(list_items).post(add_items)),
        (Work, "/v1/conversations/{id}/items/{item}", get(retrieve_item).delete(delete_item)),
        (Work, "/v1/models", get(models)),
    ];
    routes.add(&POLICY, table);
    routes.reserve(&POLICY, "/v1");
}

async fn models(Runner(scope): Runner) -> Json<Value> {
    let model =
        |id: String, owner: &str| json!({ "id": id, "object": "model", "created": 0, "owned_by": owner });
    let mut data: Vec<_> =
        scope.catalog().agents().keys().map(|name| model(name.into(), "holdpoint")).collect();
    for (provider, names) in scope.catalog().provider_models().await {
        data.extend(names.iter().map(|name| model(format!("{provider}/{name}"), provider)));
    }
    Json(json!({ "object": "list", "data": data }))
}
