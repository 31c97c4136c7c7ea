//! Renders templates. Whatever they print is escaped, and its invisible characters are spelled out.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use holdpoint_runtime::base::text::reveal;
use minijinja::{AutoEscape, Environment, Value, escape_formatter};

use super::assets::embed;
use super::text;
use crate::error::ApiError;

const TEMPLATES: &[(&str, &str)] = embed!("templates":
    "audit.html", "base.html", "batch.html", "card.html", "card_alone.html", "chat.html", "decide.html",
    "error.html", "graph.html", "hold.html", "icons.html", "inbox.html", "layout.html", "parts.html",
    "preview.html", "sign_in.html", "thread.html", "threads.html", "timeline.html",
);

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(environment);

pub(super) fn render(status: StatusCode, name: &str, context: Value) -> Response {
    match ENVIRONMENT.get_template(name).and_then(|template| template.render(context)) {
        Ok(page) => (status, Html(page)).into_response(),
        Err(error) => {
            tracing::error!(template = name, "cannot render a page: {error:#}");
            ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the page cannot be shown").into_response()
        }
    }
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    environment.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => escape_formatter(out, state, &reveal(text).into()),
        _ if value.is_none() => Ok(()),
        _ => escape_formatter(out, state, value),
    });
    environment.add_filter("exact", text::exact);
    environment.add_filter("prose", text::prose);
    environment.add_filter("duration", text::duration);
    environment.add_filter("grouped", text::grouped);
    environment.add_filter("instant", text::instant);
    for (name, source) in TEMPLATES {
        environment.add_template(name, source).expect("the embedded templates are well formed");
    }
    environment
}
