//! The tools that each gateway offers, and the names under which it does.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use futures_util::future::try_join_all;
use holdpoint_core::{Host, Policy, Schema, Setup, Tool, ToolPattern};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::catalog::{Catalog, LISTING_LIFETIME};
use crate::base::error::Fault;
use crate::config::Config;
use crate::tools::Listing;

/// The tool by which a caller collects a result. A server's tool of that name gets a prefix.
pub const WAIT_TOOL: &str = "holdpoint_wait";

/// Each server's place and its list, by label.
type Listings = BTreeMap<String, (Host, Arc<Listing>)>;

/// The last offer of each gateway, by tenant and name.
///
/// It outlives its servers' outages. Otherwise a tool's name would depend on which of them are up, and a
/// caller could not collect a result while its server is down.
#[derive(Default)]
pub(super) struct GatewayTools(Mutex<HashMap<(String, String), Arc<Offer>>>);

pub(super) struct Offer {
    listings: Listings,
    pub(super) tools: Vec<Arc<GatewayTool>>,
    by_name: HashMap<String, Arc<GatewayTool>>,
}

/// A server's tool as a gateway offers it.
#[derive(Debug)]
pub struct GatewayTool {
    /// Its own name, or `SERVER_NAME` where two collide.
    pub name: String,
    /// Whether the rules deny every call to it, so that it is not listed.
    pub is_denied: bool,
    /// What its `structuredContent` must fit.
    pub output_schema: Option<Schema>,
    pub(super) tool: Tool,
    /// Its schema less the bound arguments, if it has any.
    unbound_schema: Option<Value>,
    extras: Map<String, Value>,
    setup: OnceLock<Setup>,
}

impl GatewayTools {
    /// The offer as it is now. With `wanted`, only the server of that tool is asked, if it is known which that is.
    pub(super) async fn offer(
        &self,
        (config, catalog): (&Config, &Catalog),
        tenant: &str,
        gateway: &str,
        wanted: Option<&str>,
    ) -> Result<Arc<Offer>, Fault> {
        let (patterns, key) = (&config.gateways[gateway].tools, (tenant.to_owned(), gateway.to_owned()));
        let last = self.0.lock().get(&key).cloned();
        let only = wanted.and_then(|name| Some(&last.as_ref()?.by_name.get(name)?.tool.label));
        let listed = catalog.hosts(tenant, patterns).into_iter().map(|(label, location, host)| {
            let known = last.as_ref().and_then(|last| Some(last.listings.get(label)?.1.clone()));
            async move {
                let listing = match known {
                    Some(known) if only.is_some_and(|only| only != label) => known,
                    known => host.list(LISTING_LIFETIME).await.or_else(|cause| {
                        known.ok_or_else(|| Fault::Unlisted { label: label.into(), cause: cause.to_string() })
                    })?,
                };
                Ok::<_, Fault>((label.to_owned(), (location, listing)))
            }
        });
        let listings: Listings = try_join_all(listed.collect::<Vec<_>>()).await?.into_iter().collect();
        let is_same = |last: &Arc<Offer>| {
            listings.values().zip(last.listings.values()).all(|((_, new), (_, old))| Arc::ptr_eq(new, old))
        };
        Ok(last.filter(is_same).unwrap_or_else(|| {
            let offer = Arc::new(Offer::new(listings, patterns, &config.policy));
            self.0.lock().insert(key, offer.clone());
            offer
        }))
    }
}

impl Offer {
    fn new(listings: Listings, patterns: &[ToolPattern], policy: &Policy) -> Self {
        let mut tools = Vec::new();
        for (label, (location, listing)) in &listings {
            let is_offered = |name: &str| patterns.iter().any(|pattern| pattern.matches(label, name));
            for spec in listing.tools.iter().filter(|spec| is_offered(&spec.name)) {
                let tool = Tool::new(label, location.clone(), spec.clone());
                let extras = listing.extras.get(&spec.name).cloned().unwrap_or_default();
                tools.push(GatewayTool {
                    name: spec.name.clone(),
                    is_denied: policy.always_denies(&tool),
                    output_schema: extras.get("outputSchema").cloned().map(Schema::new),
                    unbound_schema: policy.unbound_schema(&tool),
                    tool,
                    extras,
                    setup: OnceLock::new(),
                });
            }
        }
        let shared = shared_names(&tools);
        for each in tools.iter_mut().filter(|each| shared.contains(&each.name)) {
            each.name = format!("{}_{}", each.tool.label, each.name);
        }
        // Nobody could say which tool such a name means.
        let shared = shared_names(&tools);
        shared
            .iter()
            .for_each(|name| tracing::warn!(name, "a gateway leaves out tools that would share a name"));
        let tools: Vec<_> =
            tools.into_iter().filter(|each| !shared.contains(&each.name)).map(Arc::new).collect();
        let by_name = tools.iter().map(|each| (each.name.clone(), each.clone())).collect();
        Self { listings, tools, by_name }
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<GatewayTool>> {
        self.by_name.get(name).cloned()
    }
}

fn shared_names(tools: &[GatewayTool]) -> HashSet<String> {
    let mut seen = HashSet::from([WAIT_TOOL]);
    tools.iter().filter(|each| !seen.insert(&each.name)).map(|each| each.name.clone()).collect()
}

impl GatewayTool {
    /// The schema of the arguments that a caller gives.
    pub fn input_schema(&self) -> &Value {
        self.unbound_schema.as_ref().unwrap_or(self.tool.spec.schema.json())
    }

    /// Its entry in MCP's list of tools.
    pub fn definition(&self) -> Value {
        let mut fields = self.extras.clone();
        fields.insert("name".into(), self.name.as_str().into());
        fields.insert("inputSchema".into(), self.input_schema().clone());
        fields.extend(self.tool.spec.description.clone().map(|text| ("description".into(), text.into())));
        fields.extend(self.tool.spec.annotations.clone().map(|hints| ("annotations".into(), hints)));
        fields.into()
    }

    pub(super) fn setup(&self, gateway: &str) -> &Setup {
        self.setup.get_or_init(|| Setup::external(gateway, self.tool.clone()))
    }
}
