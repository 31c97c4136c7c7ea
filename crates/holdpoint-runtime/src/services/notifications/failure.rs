//! Why an attempt to deliver a notice failed.

use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Response, StatusCode};

use crate::base::error::Fault;
use crate::base::outbound::root_cause;
use crate::store::StoreError;

/// The longest wait that an endpoint can ask for.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

/// It quotes neither the URL nor the reply, which may echo the URL.
pub(super) struct Failure {
    pub(super) problem: String,
    /// The wait that the endpoint asked for.
    pub(super) retry_after: Duration,
    pub(super) cause: Cause,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Cause {
    /// The endpoint said that it is gone for good.
    Gone,
    RateLimit,
    /// Slack's API refused it with this code.
    Slack(String),
    /// Neither the endpoint nor the notice is at fault.
    ThisNode,
    Other,
}

impl Failure {
    pub(super) fn new(problem: String) -> Self {
        Self { problem, retry_after: Duration::ZERO, cause: Cause::Other }
    }

    pub(super) fn of_timeout(timeout: Duration) -> Self {
        Self::new(format!("the endpoint did not answer within {timeout:?}"))
    }

    pub(super) fn of_error(error: reqwest::Error, timeout: Duration) -> Self {
        if error.is_timeout() {
            return Self::of_timeout(timeout);
        }
        Self::new(format!("the endpoint could not be reached: {}", root_cause(&error.without_url())))
    }

    pub(super) fn of_reply(reply: &Response) -> Self {
        let status = reply.status();
        let advice = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        let seconds = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Self {
            problem: format!("the endpoint answered {status}{advice}"),
            retry_after: Duration::from_secs(seconds.unwrap_or_default()).min(MAX_RETRY_AFTER),
            cause: match status {
                StatusCode::GONE => Cause::Gone,
                StatusCode::TOO_MANY_REQUESTS => Cause::RateLimit,
                _ => Cause::Other,
            },
        }
    }

    pub(super) fn has_code(&self, codes: &[&str]) -> bool {
        matches!(&self.cause, Cause::Slack(code) if codes.contains(&code.as_str()))
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let is_local = matches!(fault, Fault::Newer { .. } | Fault::Store(_) | Fault::Closed);
        let cause = if is_local { Cause::ThisNode } else { Cause::Other };
        Self { cause, ..Self::new(format!("its hold could not be read: {fault}")) }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Fault::from(error).into()
    }
}
