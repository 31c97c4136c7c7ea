//! OAuth, on rmcp's client: tokens by a client's own secret, and tokens by a person's sign-in.

mod client_credentials;
mod code_flow;
mod requests;
mod tokens;

pub(super) use self::client_credentials::ClientTokens;
pub(crate) use self::code_flow::{Authorization, Authorizer, Callback, RefreshError, Request};
pub(super) use self::tokens::Tokens;
pub(crate) use self::tokens::{AccessToken, Operation, TokenSource};
