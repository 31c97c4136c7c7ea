//! The OpenAI Responses API.
//!
//! A request becomes a submission (`request`, `input`, `tools`, `placement`), and a response is a
//! projection of the run that the core answers it with (`projection`, `output`, `items`).

mod carried;
mod choice;
mod conversations;
mod create;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod history;
mod hosted;
mod ids;
mod input;
mod items;
mod listing;
mod ogx;
mod output;
mod placement;
mod projection;
mod recall;
mod refusals;
mod request;
mod retries;
mod stored;
mod tools;
mod verdict;
mod weight;

use axum::routing::{get, post};
use axum::{Json, Router};
use holdpoint_core::Channel;
use holdpoint_runtime::base::limits::RequestClass;
use serde_json::{Value, json};

use crate::access::Runner;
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
    let work = Router::new()
        .route("/v1/responses/{id}", get(stored::retrieve).delete(stored::delete))
        .route("/v1/responses/{id}/input_items", get(stored::input_items))
        .route("/v1/conversations", post(conversations::create))
        .route("/v1/conversations/{id}", get(retrieve).post(update).delete(delete))
        .route("/v1/conversations/{id}/items", get(list_items).post(add_items))
        .route("/v1/conversations/{id}/items/{item}", get(retrieve_item).delete(delete_item))
        .route("/v1/models", get(models));
    routes.add(&POLICY, RequestClass::Work, work);
    routes.add(
        &POLICY,
        RequestClass::Decision,
        Router::new().route("/v1/responses/{id}/cancel", post(stored::cancel)),
    );
    routes.add_turns(&POLICY, Router::new().route("/v1/responses", post(create::create)));
    routes.reserve(&POLICY, "/v1");
}

async fn models(Runner(app): Runner) -> Json<Value> {
    let model =
        |id: String, owner: &str| json!({ "id": id, "object": "model", "created": 0, "owned_by": owner });
    let mut data: Vec<_> =
        app.catalog().agents().keys().map(|name| model(name.into(), "holdpoint")).collect();
    for (provider, names) in app.catalog().provider_models().await {
        data.extend(names.iter().map(|name| model(format!("{provider}/{name}"), provider)));
    }
    Json(json!({ "object": "list", "data": data }))
}
