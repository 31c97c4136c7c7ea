//! The tools that the servers really have.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::tools::{Listing, Unreachable};

/// What each server answered.
pub(super) struct Inventory<'a>(pub(super) BTreeMap<&'a str, Result<Arc<Listing>, Unreachable>>);

impl Inventory<'_> {
    pub(super) fn servers(&self) -> impl Iterator<Item = &str> {
        self.0.keys().copied()
    }

    pub(super) fn servers_down(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, listing)| listing.is_err()).map(|(&server, _)| server)
    }

    pub(super) fn listings(&self) -> impl Iterator<Item = (&str, &Listing)> {
        self.0.iter().filter_map(|(&server, listing)| Some((server, listing.as_deref().ok()?)))
    }

    /// The server and name of every tool.
    pub(super) fn tools(&self) -> impl Iterator<Item = (&str, &str)> {
        self.listings().flat_map(|(server, listing)| names(listing).map(move |tool| (server, tool)))
    }
}

/// Includes the tools that are left out, since naming one of those is no slip.
pub(super) fn names(listing: &Listing) -> impl Iterator<Item = &str> {
    let usable = listing.tools.iter().map(|spec| spec.name.as_str());
    usable.chain(listing.left_out.iter().map(|(name, _)| name.as_str()))
}
