//! What a server says as it turns a request away for its token.

use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use reqwest::Response;
use rmcp::transport::WWWAuthenticateParams;

/// Tells a token from those before and after it. A reply has that of its request among its extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Revision(pub(crate) i64);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Challenge {
    /// The token that was refused, if one was sent.
    pub(crate) token: Option<Revision>,
    /// The reply's `WWW-Authenticate`, which may be empty.
    pub(crate) header: String,
    /// The scopes that it names.
    pub(crate) scopes: Vec<String>,
    /// Whether the token is good, but not for this request.
    pub(crate) lacks_scope: bool,
    /// Whether it says where to sign in.
    pub(crate) names_metadata: bool,
}

impl Challenge {
    pub(super) fn of(response: &Response) -> Option<Self> {
        let values = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let header = values.filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(", ");
        let params = WWWAuthenticateParams::parse(&header, response.url());
        let lacks_scope = params.is_insufficient_scope();
        let status = response.status();
        (status == StatusCode::UNAUTHORIZED || (status == StatusCode::FORBIDDEN && lacks_scope)).then(|| {
            Self {
                token: response.extensions().get().copied(),
                header,
                scopes: params.scope.unwrap_or_default().split_whitespace().map(String::from).collect(),
                lacks_scope,
                names_metadata: params.resource_metadata_url.is_some(),
            }
        })
    }
}
