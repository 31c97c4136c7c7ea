//! The values of query parameters.

use std::borrow::Cow;

use holdpoint_core::{CallId, HoldId, HoldStatus, Position, Status, ThreadId, Timestamp};
use holdpoint_runtime::store::HoldOrder;
use holdpoint_runtime::views::HoldKind;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::decision::parse_hold_id;

/// A value that is written as text, with what it takes to read it and to describe it.
pub(super) trait ParamValue: Sized {
    /// Its error finishes the phrase "expected …".
    fn parse(text: &str) -> Result<Self, String>;

    fn schema() -> Schema {
        json_schema!({ "type": "string" })
    }
}

/// A parameter that a request may leave out.
pub(super) struct Param<T>(pub(super) Option<T>);

impl<T> Default for Param<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: ParamValue> Deserialize<'de> for Param<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let invalid = |expected| D::Error::custom(format_args!("expected {expected}, found {text:?}"));
        Ok(Self(Some(T::parse(&text).map_err(invalid)?)))
    }
}

impl<T: ParamValue> JsonSchema for Param<T> {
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

impl ParamValue for String {
    fn parse(text: &str) -> Result<Self, String> {
        // No name has one, and PostgreSQL's text cannot.
        (!text.contains('\0')).then(|| text.into()).ok_or_else(|| "text without a NUL character".into())
    }
}

impl ParamValue for ThreadId {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| "a thread's id".into())
    }
}

impl ParamValue for CallId {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| "a call's id".into())
    }
}

impl ParamValue for HoldId {
    fn parse(text: &str) -> Result<Self, String> {
        parse_hold_id(text).ok_or_else(|| "a hold's id".into())
    }
}

impl ParamValue for Timestamp {
    /// The store has milliseconds. Rounding up keeps both "at or after" and "before" exact.
    fn parse(text: &str) -> Result<Self, String> {
        let time: jiff::Timestamp = text.parse().map_err(|_| "a time such as 2026-03-01T09:00:00Z")?;
        Ok(Self(time.as_millisecond() + i64::from(time.subsec_nanosecond() % 1_000_000 > 0)))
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

impl<const MAX: Position> ParamValue for UpTo<MAX> {
    fn parse(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().filter(|number| (1..=MAX).contains(number));
        number.map(Self).ok_or_else(|| format!("a number from 1 to {MAX}"))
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

impl<T: Choice> ParamValue for T {
    fn parse(text: &str) -> Result<Self, String> {
        let found = Self::all().find(|(name, _)| *name == text);
        found.map(|(_, value)| value).ok_or_else(|| format!("one of {}", Self::names().join(", ")))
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
