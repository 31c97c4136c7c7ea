//! The values that a query string can spell.

use std::borrow::Cow;

use holdpoint_core::{HoldId, HoldStatus, Position, Status, ThreadId, Timestamp};
use holdpoint_runtime::store::HoldOrder;
use holdpoint_runtime::views::HoldKind;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::decision::parse_hold_id;

/// A value that is written as text, with what it takes to read it and to describe it.
pub(super) trait Spelled: Sized {
    fn parse(text: &str) -> Option<Self>;

    /// Finishes the phrase "expected …".
    fn expected() -> String;

    fn schema() -> Schema {
        json_schema!({ "type": "string" })
    }
}

/// A parameter that a request may leave out.
pub(super) struct Word<T>(pub(super) Option<T>);

impl<T> Default for Word<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Spelled> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let misfit = || D::Error::custom(format_args!("expected {}, found {text:?}", T::expected()));
        Ok(Self(Some(T::parse(&text).ok_or_else(misfit)?)))
    }
}

impl<T: Spelled> JsonSchema for Word<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}

impl Spelled for String {
    fn parse(text: &str) -> Option<Self> {
        // No name has one, and PostgreSQL's text cannot.
        (!text.contains('\0')).then(|| text.into())
    }

    fn expected() -> String {
        "text without a NUL character".into()
    }
}

impl Spelled for ThreadId {
    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn expected() -> String {
        "a thread's id".into()
    }
}

impl Spelled for HoldId {
    fn parse(text: &str) -> Option<Self> {
        parse_hold_id(text)
    }

    fn expected() -> String {
        "a hold's id".into()
    }
}

impl Spelled for Timestamp {
    /// The store has milliseconds. Rounding up keeps both "at or after" and "before" exact.
    fn parse(text: &str) -> Option<Self> {
        let time: jiff::Timestamp = text.parse().ok()?;
        Some(Self(time.as_millisecond() + i64::from(time.subsec_nanosecond() % 1_000_000 > 0)))
    }

    fn expected() -> String {
        "a time such as 2026-03-01T09:00:00Z".into()
    }

    fn schema() -> Schema {
        json_schema!({ "type": "string", "format": "date-time" })
    }
}

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy)]
pub(super) struct UpTo<const MAX: Position>(pub(super) Position);

/// Any number that a list is ordered by.
pub(super) type Ordinal = UpTo<{ (1 << 53) - 1 }>;

impl<const MAX: Position> Spelled for UpTo<MAX> {
    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|number| (1..=MAX).contains(number)).map(Self)
    }

    fn expected() -> String {
        format!("a number from 1 to {MAX}")
    }

    fn schema() -> Schema {
        json_schema!({ "type": "integer", "minimum": 1, "maximum": MAX })
    }
}

/// One of a fixed list of names.
pub(super) trait Choice: Sized {
    fn all() -> impl Iterator<Item = (&'static str, Self)>;

    fn names() -> Vec<&'static str> {
        Self::all().map(|(name, _)| name).collect()
    }
}

impl<T: Choice> Spelled for T {
    fn parse(text: &str) -> Option<Self> {
        Self::all().find(|(name, _)| *name == text).map(|(_, value)| value)
    }

    fn expected() -> String {
        format!("one of {}", Self::names().join(", "))
    }

    fn schema() -> Schema {
        json_schema!({ "type": "string", "enum": Self::names() })
    }
}

impl Choice for HoldStatus {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        Self::ALL.into_iter().map(|status| (status.name(), status))
    }
}

impl Choice for Status {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        Self::ALL.into_iter().map(|status| (status.name(), status))
    }
}

impl Choice for HoldOrder {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        [("newest", Self::Newest), ("oldest", Self::Oldest), ("urgent", Self::Urgent)].into_iter()
    }
}

impl Choice for HoldKind {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let kinds = [
            ("approval", Self::Approval),
            ("plan_review", Self::PlanReview),
            ("question", Self::Question),
            ("unknown_outcome", Self::UnknownOutcome),
        ];
        kinds.into_iter()
    }
}
