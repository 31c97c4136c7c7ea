//! Reads requests, with errors that name the field.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::{Deref, DerefMut};

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use holdpoint_core::decoding::Repairs;
use holdpoint_core::{MAX_DEPTH, is_too_deep, rounds_an_integer, weight};
use holdpoint_runtime::base::limits::BodyLimit;
use holdpoint_runtime::node::Runtime;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::error::ApiError;
use crate::upload::{BodyCharge, receive};

/// The fields of an [`ExactBody`] that only people and models read.
const PROSE_FIELDS: [&str; 6] = ["context", "description", "error", "feedback", "preview", "reason"];

/// A JSON object within the limits on size, weight and depth. An empty body is an empty object.
/// Ill-formed text in it has become U+FFFD.
pub(crate) struct Body(pub(crate) Document);

/// A parsed body, which counts against the memory for bodies until it is dropped.
pub(crate) struct Document {
    value: Value,
    pub(crate) memory: BodyCharge,
    pub(crate) repairs: Repairs,
}

impl Document {
    pub(crate) fn parse(bytes: &[u8], memory: BodyCharge) -> Result<Self, ApiError> {
        let (json, repairs) = decode(bytes, &memory)?;
        Ok(Self { value: parse(json.as_bytes())?, memory, repairs })
    }
}

impl Deref for Document {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl DerefMut for Document {
    fn deref_mut(&mut self) -> &mut Value {
        &mut self.value
    }
}

impl FromRequest<Runtime> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, runtime: &Runtime) -> Result<Self, ApiError> {
        let (bytes, memory) = receive(request, runtime, BodyLimit::of_request).await?;
        Document::parse(&bytes, memory).map(Self)
    }
}

/// Like [`Body`], but it refuses an integer that would be rounded, and ill-formed text that is not prose.
/// Something else would then run than what was sent.
pub(crate) struct ExactBody(pub(crate) Document);

impl FromRequest<Runtime> for ExactBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, runtime: &Runtime) -> Result<Self, ApiError> {
        let (bytes, memory) = receive(request, runtime, BodyLimit::of_request).await?;
        Self::parse(&bytes, memory)
    }
}

impl ExactBody {
    pub(crate) fn parse(bytes: &[u8], memory: BodyCharge) -> Result<Self, ApiError> {
        // It is parsed twice, and a decision is copied to all who are shown its hold.
        memory.add_weight(weight(bytes))?;
        let (json, repairs) = decode(bytes, &memory)?;
        let value = parse(json.as_bytes())?;
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(&json).unwrap_or_default();
        fields.iter().try_for_each(|(name, field)| check_integers(field.get(), name))?;
        exact_fields(&value).try_for_each(|(name, field)| check_unrepaired(field, repairs, name))?;
        Ok(Self(Document { value, memory, repairs }))
    }
}

fn decode<'a>(bytes: &'a [u8], memory: &BodyCharge) -> Result<(Cow<'a, str>, Repairs), ApiError> {
    let mut repairs = Repairs::default();
    let json = repairs.decode(bytes);
    if let Cow::Owned(copy) = &json {
        memory.add_weight(copy.len())?;
    }
    Ok((json, repairs))
}

/// The fields of a decision or a proposal that are not prose.
pub(crate) fn exact_fields(body: &Value) -> impl Iterator<Item = (&String, &Value)> {
    body.as_object().into_iter().flatten().filter(|(name, _)| !PROSE_FIELDS.contains(&name.as_str()))
}

/// Refuses the part of a body that is found at `at`, if decoding may have changed it.
pub(crate) fn check_unrepaired(
    part: &impl Serialize,
    repairs: Repairs,
    at: impl Display,
) -> Result<(), ApiError> {
    if repairs.may_affect(part) {
        return Err(ApiError::invalid(at, format_args!("it must be exact, but has {}", Repairs::PROBLEM)));
    }
    Ok(())
}

/// Holds the JSON that is found at `at` to the core's rule for the integers in a model's arguments.
pub(crate) fn check_integers(json: &str, at: impl Display) -> Result<(), ApiError> {
    match serde_json::from_str(json) {
        Ok(value) if rounds_an_integer(json, &value) => {
            Err(ApiError::invalid(at, "an integer does not fit in 64 bits; write it as a string"))
        }
        _ => Ok(()),
    }
}

fn parse(bytes: &[u8]) -> Result<Value, ApiError> {
    if bytes.is_empty() {
        return Ok(Map::new().into());
    }
    let too_deep = |field: &dyn Display| {
        ApiError::invalid(field, format_args!("nests more than {MAX_DEPTH} levels deep"))
    };
    let fields: Map<String, Value> = serde_json::from_slice(bytes).map_err(|error| {
        // Only a failure pays for finding where it was.
        let again =
            serde_path_to_error::deserialize::<_, Value>(&mut serde_json::Deserializer::from_slice(bytes));
        match again {
            Ok(_) if error.is_data() => bad_body("must be a JSON object"),
            Err(error) if error.path().iter().len() > MAX_DEPTH => {
                too_deep(error.path().iter().next().map_or(&"", |field| field))
            }
            _ => bad_body(format_args!("is not valid JSON: {error}")).code("invalid_json"),
        }
    })?;
    match fields.iter().find(|(_, value)| is_too_deep(value)) {
        Some((field, _)) => Err(too_deep(field)),
        None => Ok(fields.into()),
    }
}

fn bad_body(problem: impl Display) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, format_args!("the body {problem}"))
}

/// Reads the part of a body that is found at `at`, which is empty for the whole.
pub(crate) fn read<'a, T: Deserialize<'a>>(value: &'a Value, at: impl Display) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let problem = error.inner().to_string();
        let missing = problem.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
        let steps = [at.to_string(), error.path().to_string(), missing.unwrap_or_default().into()];
        let steps: Vec<_> = steps.into_iter().filter(|step| !matches!(step.as_str(), "" | ".")).collect();
        let param = steps.join(".").replace(".[", "[");
        match missing {
            Some(_) => ApiError::missing(param),
            None => {
                ApiError::invalid(param, problem.replace("expected a borrowed string", "expected a string"))
            }
        }
    })
}

/// Like [`read`], for an element of a list. serde alone would take a list for a struct.
pub(crate) fn read_object<'a, T: Deserialize<'a>>(value: &'a Value, at: impl Display) -> Result<T, ApiError> {
    if value.is_object() { read(value, at) } else { Err(ApiError::invalid(at, "expected an object")) }
}

/// The elements of a list. An absent one has none.
pub(crate) fn read_list(value: &Value, at: impl Display) -> Result<&[Value], ApiError> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(elements) => Ok(elements),
        _ => Err(ApiError::invalid(at, "expected a list")),
    }
}

/// The `type` of an object, which says how to read the rest.
pub(crate) fn read_type(value: &Value, at: impl Display) -> Result<Option<&str>, ApiError> {
    #[derive(Deserialize)]
    struct Tagged<'a> {
        r#type: Option<&'a str>,
    }
    read_object(value, at).map(|tagged: Tagged<'_>| tagged.r#type)
}

/// A route's path parameters.
pub(crate) struct Params<T = String>(pub(crate) T);

impl<T: DeserializeOwned + Send> FromRequestParts<Runtime> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, runtime: &Runtime) -> Result<Self, ApiError> {
        let path = Path::from_request_parts(parts, runtime).await;
        path.map(|Path(params)| Self(params)).map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, error))
    }
}

/// A query string. Unknown keys are ignored, and an empty value counts as none.
pub(crate) struct Query(Vec<(String, String)>);

pub(crate) const DEFAULT_PAGE: u32 = 20;
pub(crate) const MAX_PAGE: u32 = 100;

impl Query {
    /// The `limit` of a list.
    pub(crate) fn page_size(&self) -> Result<u32, ApiError> {
        Ok(self.limit()?.unwrap_or(DEFAULT_PAGE))
    }

    /// The same, if it is given.
    pub(crate) fn limit(&self) -> Result<Option<u32>, ApiError> {
        self.get("limit", "a number from 1 to 100", |text| {
            text.parse().ok().filter(|limit| (1..=MAX_PAGE).contains(limit))
        })
    }

    /// The value of `key` as `parse` reads it, or an error that says what was `expected`.
    pub(crate) fn get<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, ApiError> {
        let found = self.0.iter().find(|(name, value)| name == key && !value.is_empty());
        let invalid = |value| ApiError::invalid(key, format_args!("expected {expected}, found {value:?}"));
        found.map(|(_, value)| parse(value).ok_or_else(|| invalid(value))).transpose()
    }
}

impl FromRequestParts<Runtime> for Query {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &Runtime) -> Result<Self, Self::Rejection> {
        let query = parts.uri.query().unwrap_or_default();
        Ok(Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
    }
}

/// A query string as a struct, each of whose fields is read from text.
pub(crate) struct Filters<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequestParts<Runtime> for Filters<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, runtime: &Runtime) -> Result<Self, ApiError> {
        let Ok(Query(pairs)) = Query::from_request_parts(parts, runtime).await;
        // Backwards, so that the first of a repeated key wins.
        let fields: Value = pairs.into_iter().rev().filter(|(_, value)| !value.is_empty()).collect();
        read(&fields, "").map(Self)
    }
}
