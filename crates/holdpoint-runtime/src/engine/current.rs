//! The configuration in force, which a reload replaces as a whole.

use std::sync::Arc;

use super::catalog::Catalog;
use crate::config::Config;

/// One configuration with the catalog that was made from it. Whoever needs both takes them together.
#[derive(Clone, Debug)]
pub(crate) struct Current {
    pub(crate) config: Arc<Config>,
    pub(crate) catalog: Arc<Catalog>,
    /// How many reloads came before it.
    pub(crate) edition: u64,
}
