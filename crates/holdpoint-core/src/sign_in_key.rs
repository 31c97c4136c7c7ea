//! What a record says of the key that its author signed in with.

use serde::{Deserialize, Serialize};

/// An API key, as far as it bears on who used it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignInKey {
    /// The key's id.
    pub id: String,
    /// Who made it, unless the configuration declares it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<String>,
    /// The other principals who could be using it, because they made it or a key that it descends from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counts_as: Vec<String>,
}
