//! Requests to a running server.

mod backoff;
mod connection;
mod events;
mod http;
mod pages;

pub(crate) use self::backoff::Backoff;
pub(crate) use self::connection::Connection;
pub(crate) use self::events::{Change, Events, HoldFeed};
pub(crate) use self::http::{Client, Query};
pub(crate) use self::pages::Paging;
