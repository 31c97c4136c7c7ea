//! Refuses a query string that would be obeyed only in part. A list would then hold more than was asked for.

use axum::http::Uri;
use url::form_urlencoded;

use crate::error::ApiError;

/// Each key must be one of `known`, and be given once.
pub(crate) fn check(uri: &Uri, known: &[impl AsRef<str>]) -> Result<(), ApiError> {
    let mut given = Vec::new();
    for (key, _) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
        if !known.iter().any(|name| name.as_ref() == key) {
            let names: Vec<_> = known.iter().map(AsRef::as_ref).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            let problem = format_args!("there is no such parameter; this route takes {names}");
            return Err(ApiError::invalid(key, problem).code("unknown_parameter"));
        }
        if given.contains(&key) {
            return Err(ApiError::invalid(key, "this is given twice").code("duplicate_parameter"));
        }
        given.push(key);
    }
    Ok(())
}

/// No key may have an empty value, as a script's has when a variable is not set. A first page's `after` may.
pub(crate) fn check_values(uri: &Uri) -> Result<(), ApiError> {
    let mut pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    match pairs.find(|(key, value)| value.is_empty() && key != "after") {
        Some((key, _)) => Err(ApiError::invalid(key, "this is empty; give it a value, or leave it out")),
        None => Ok(()),
    }
}
