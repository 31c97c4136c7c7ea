//! The ids that an application keeps.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Fault};

/// Names a thread: one conversation, or one run of a workflow. Its text begins with `thread_`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ThreadId(pub(crate) holdpoint_core::ThreadId);

/// Names a hold, and is all that it takes to decide it. Its text begins with `hold_`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct HoldId(pub(crate) holdpoint_core::HoldId);

macro_rules! conversions {
    ($name:ident, $what:literal) => {
        impl From<holdpoint_core::$name> for $name {
            fn from(id: holdpoint_core::$name) -> Self {
                Self(id)
            }
        }

        impl From<$name> for holdpoint_core::$name {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "pattern": concat!("^", $what, "_[0-9a-z]+$") })
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let malformed = |_| Fault::Invalid(format!("{text:?} is not the id of a {}", $what)).into();
                text.parse().map(Self).map_err(malformed)
            }
        }
    };
}

conversions!(ThreadId, "thread");
conversions!(HoldId, "hold");
