//! Registers a route and its description in one step, so that there is never one without the other.

use std::sync::{Arc, LazyLock};

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::{Method, header};
use axum::middleware::map_request_with_state;
use axum::routing::{MethodFilter, MethodRouter, get, on};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::node::Runtime;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::filters;
use crate::routing::{RoutePolicy, Routes};

const PREFIX: &str = "/api/v1";
const JSON: &str = "application/json";

/// The routes so far, and the OpenAPI 3.1 description of them.
pub(super) struct Api {
    routes: Vec<Route>,
    paths: Value,
    /// Whether it works out the schemas of bodies and replies, which only the document needs.
    is_thorough: bool,
    /// A field that a request may leave out is always there in a reply, so each has its own schemas.
    requests: SchemaGenerator,
    replies: SchemaGenerator,
}

struct Route {
    /// With `method`, it finds the description in [`Api::paths`].
    path: String,
    method: String,
    class: RequestClass,
    handler: MethodRouter<Runtime>,
}

/// The description of one route.
pub(super) struct Operation<'a> {
    class: &'a mut RequestClass,
    is_thorough: bool,
    json: &'a mut Value,
    requests: &'a mut SchemaGenerator,
    replies: &'a mut SchemaGenerator,
}

/// Why a request failed. It has changed nothing, unless the status is 5xx.
#[derive(JsonSchema)]
#[schemars(rename = "Error")]
#[expect(dead_code, reason = "it only describes the body of an `ApiError`")]
struct Failure {
    error: ApiError,
}

impl Api {
    fn of(register: fn(&mut Self), is_thorough: bool) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            settings.definitions_path = "/components/schemas".into();
        });
        let mut api = Self {
            is_thorough,
            routes: Vec::new(),
            paths: json!({}),
            requests: settings.clone().for_deserialize().into_generator(),
            replies: settings.for_serialize().into_generator(),
        };
        register(&mut api);
        api
    }

    /// Serves `path`, which is relative to `/api/v1`. `id` names the operation in generated clients.
    pub(super) fn route<T: 'static>(
        &mut self,
        method: Method,
        path: &str,
        id: &str,
        handler: impl Handler<T, Runtime>,
    ) -> Operation<'_> {
        let filter = MethodFilter::try_from(method.clone()).expect("routes use the standard methods");
        let full_path = format!("{PREFIX}{path}");
        let method = method.as_str().to_ascii_lowercase();
        let (index, handler) = (self.routes.len(), on(filter, handler));
        self.routes.push(Route {
            path: full_path.clone(),
            method: method.clone(),
            class: RequestClass::Work,
            handler,
        });
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Value = names
            .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }))
            .collect();
        let json = &mut self.paths[full_path][method];
        *json = json!({ "operationId": id, "tags": [path.split('/').nth(1)], "parameters": parameters });
        let class = &mut self.routes[index].class;
        Operation {
            class,
            is_thorough: self.is_thorough,
            json,
            requests: &mut self.requests,
            replies: &mut self.replies,
        }
        .refusal(
            "4XX",
            "The request is faulty, its caller is unknown or lacks the role, or its id leads nowhere.",
        )
        .refusal("5XX", "The store is unavailable, or a thread is damaged.")
    }

    /// The document takes a fifth of a start to make, so that waits until someone asks for it.
    pub(super) fn mount(register: fn(&mut Self), routes: &mut Routes, policy: &'static RoutePolicy) {
        let api = Self::of(register, false);
        let table = api.routes.into_iter().map(|Route { path, method, class, handler }| {
            let parameters = api.paths[&path][method]["parameters"].as_array().into_iter().flatten();
            let in_query = parameters.filter(|parameter| parameter["in"] == "query");
            let known = in_query.filter_map(|parameter| Some(parameter["name"].as_str()?.into())).collect();
            (class, path, handler.route_layer(map_request_with_state(known, check_query)))
        });
        routes.add(policy, table);
        let document = Arc::new(LazyLock::new(move || Self::of(register, true).document()));
        let show = get(async move || ([(header::CONTENT_TYPE, JSON)], Bytes::clone(&document)));
        routes.add(&RoutePolicy::PAGES, [(RequestClass::Review, "/openapi.json", show)]);
    }

    fn document(mut self) -> Bytes {
        let mut schemas = self.replies.take_definitions(true);
        schemas.extend(self.requests.take_definitions(true));
        let bearer =
            json!({ "type": "http", "scheme": "bearer", "description": "An API key or an OIDC token." });
        let document = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Holdpoint",
                "version": env!("CARGO_PKG_VERSION"),
                "description": "Review holds, manage threads and keys, read the audit trail, and ask for leave to run a call.",
            },
            "paths": self.paths,
            "components": { "schemas": schemas, "securitySchemes": { "bearer": bearer } },
            // A server on loopback that has no keys asks for none.
            "security": [{ "bearer": [] }, {}],
        });
        Bytes::from(document.to_string())
    }
}

/// A route takes what its description lists, and nothing else.
async fn check_query(State(known): State<Arc<[String]>>, request: Request) -> Result<Request, ApiError> {
    filters::check(request.uri(), &known)?;
    filters::check_values(request.uri())?;
    Ok(request)
}

impl Operation<'_> {
    /// It counts against this rate, and not that for work.
    pub(super) fn class(self, class: RequestClass) -> Self {
        *self.class = class;
        self
    }

    pub(super) fn summary(self, text: &str) -> Self {
        self.json["summary"] = text.into();
        self
    }

    /// It takes the fields of `T`, which are all optional, in its query string.
    pub(super) fn query<T: JsonSchema>(self) -> Self {
        let mut fields = T::json_schema(self.requests).to_value();
        let (Some(fields), Some(parameters)) =
            (fields["properties"].as_object_mut(), self.json["parameters"].as_array_mut())
        else {
            return self;
        };
        for (name, field) in fields {
            let description = field.as_object_mut().and_then(|field| field.remove("description"));
            let description = description.unwrap_or_else(|| "".into());
            parameters
                .push(json!({ "name": name, "in": "query", "description": description, "schema": field }));
        }
        self
    }

    /// It takes a JSON body.
    pub(super) fn body<T: JsonSchema>(self) -> Self {
        let schema = self.is_thorough.then(|| self.requests.subschema_for::<T>());
        self.json["requestBody"] = json!({ "required": true, "content": { JSON: { "schema": schema } } });
        self
    }

    pub(super) fn optional_body<T: JsonSchema>(self) -> Self {
        let operation = self.body::<T>();
        operation.json["requestBody"]["required"] = false.into();
        operation
    }

    pub(super) fn reply<T: JsonSchema>(self, status: &str, meaning: &str) -> Self {
        if !self.is_thorough {
            return self;
        }
        let schema = self.replies.subschema_for::<T>();
        self.json["responses"][status] =
            json!({ "description": meaning, "content": { JSON: { "schema": schema } } });
        self
    }

    pub(super) fn refusal(self, status: &str, meaning: &str) -> Self {
        self.reply::<Failure>(status, meaning)
    }

    /// It answers with a sequence of `T`. OpenAPI has `itemSchema` for those only from 3.2.
    pub(super) fn stream<T: JsonSchema>(self, media_type: &str, meaning: &str) -> Self {
        let item = self.is_thorough.then(|| self.replies.subschema_for::<T>());
        let content = json!({ "schema": { "type": "string" }, "x-itemSchema": item });
        self.json["responses"]["200"] = json!({ "description": meaning, "content": { media_type: content } });
        self
    }
}
