//! Ids, digests, JSON, schemas, expressions, shell lines and URLs: what every other module builds on.

pub mod decoding;
mod digest;
mod expression;
mod expression_paths;
mod id;
mod json;
pub(crate) mod lenient;
mod metering;
mod public_url;
mod quantity;
mod schema;
pub(crate) mod shell;

pub use self::digest::Digest;
pub use self::expression::Expression;
pub use self::expression_paths::PathUse;
pub use self::id::{CallId, Entropy, HoldId, MalformedId, Position, ReplyId, RunId, ThreadId, Timestamp};
pub use self::json::{
    MAX_DEPTH, MAX_WEIGHT, comparable, is_too_deep, is_too_heavy, json_size, rounds_an_integer, weight,
    weight_of, weight_of_field,
};
pub(crate) use self::json::{VALUE_WEIGHT, exceeds, weigh, weigh_fields};
pub use self::metering::Meter;
pub(crate) use self::public_url::tags;
pub use self::public_url::{is_redacted, path_secrets, public_url, reads_as_a_word};
pub use self::quantity::{Amount, amount, spell_duration};
pub use self::schema::Schema;
