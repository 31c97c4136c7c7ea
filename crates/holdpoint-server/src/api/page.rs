//! One page of a list.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::params::{Param, UpTo};
use crate::extract::{DEFAULT_PAGE, MAX_PAGE};

/// What every list takes besides its own filters.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Paging {
    /// How many to give at most. The default is 20.
    limit: Param<UpTo<{ MAX_PAGE as u64 }>>,
}

/// A part of a list.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub(super) struct Page<T, Id = String> {
    data: Vec<T>,
    has_more: bool,
    first_id: Option<Id>,
    /// The next page's `after`.
    last_id: Option<Id>,
}

impl Paging {
    /// How many to ask for, so as to learn whether there are more.
    pub(super) fn probe(&self) -> u32 {
        self.limit.0.map_or(DEFAULT_PAGE, |limit| limit.0 as u32) + 1
    }

    /// Keeps those that fit. The next page goes on from the last of them, even if that cannot be shown.
    pub(super) fn cut<T, Id>(&self, mut found: Vec<T>, id: impl Fn(&T) -> Id) -> Page<T, Id> {
        let limit = self.probe() as usize - 1;
        let has_more = found.len() > limit;
        found.truncate(limit);
        Page { has_more, first_id: found.first().map(&id), last_id: found.last().map(&id), data: found }
    }
}

impl<T, Id> Page<T, Id> {
    /// A list that is short enough to need no pages.
    pub(super) fn whole(data: Vec<T>, id: impl Fn(&T) -> Id) -> Json<Self> {
        Json(Self { has_more: false, first_id: data.first().map(&id), last_id: data.last().map(&id), data })
    }

    pub(super) fn data(&self) -> &[T] {
        &self.data
    }

    /// The same page, with what its ids stand for.
    pub(super) fn showing<U>(self, data: Vec<U>) -> Json<Page<U, Id>> {
        Json(Page { data, has_more: self.has_more, first_id: self.first_id, last_id: self.last_id })
    }
}
