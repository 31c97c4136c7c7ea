//! The tools that each gateway offers, and the names under which it does.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use holdpoint_core::{Host, Policy, Schema, Setup, Tool, ToolPattern};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::catalog::LISTING_LIFETIME;
use super::current::Current;
use crate::base::error::Fault;
use crate::config::Config;
use crate::tools::Listing;

/// The tool by which a caller collects a result. A server's tool of that name gets a prefix.
pub const WAIT_TOOL: &str = "holdpoint_wait";

/// Each server's place, and its list if it has ever given one, by label.
type Listings = BTreeMap<String, (Host, Option<Arc<Listing>>)>;

/// The last offer of each gateway, by tenant and name.
///
/// It outlives its servers' outages. Otherwise a tool's name would depend on which of them are up, and a
/// caller could not collect a result while its server is down.
#[derive(Default)]
pub(super) struct GatewayTools(Mutex<HashMap<(String, String), Arc<Offer>>>);

pub(super) struct Offer {
    /// Of the configuration that it was worked out under.
    edition: u64,
    listings: Listings,
    pub(super) tools: Vec<Arc<GatewayTool>>,
    by_name: HashMap<String, Arc<GatewayTool>>,
}

/// A server's tool as a gateway offers it.
#[derive(Debug)]
pub struct GatewayTool {
    /// Its own name, or `SERVER_NAME` where two collide or may.
    pub name: String,
    /// Whether the rules deny every call to it, so that it is not listed.
    pub is_denied: bool,
    /// What its `structuredContent` must fit.
    pub output_schema: Option<Arc<Schema>>,
    pub(super) tool: Tool,
    /// Whether a call to it has been turned down here, as one is that repeats a like call.
    pub(super) has_repeats: AtomicBool,
    /// Its schema less the bound arguments, if it has any.
    unbound_schema: Option<Value>,
    extras: Map<String, Value>,
    setup: OnceLock<Setup>,
}

impl GatewayTools {
    pub(super) fn forget_removed(&self, config: &Config) {
        self.0.lock().retain(|(_, gateway), _| config.gateways.contains_key(gateway));
    }

    /// The offer as it is now. With `wanted`, only the server of that tool is asked, if it is known which that is.
    pub(super) async fn offer(
        &self,
        Current { config, catalog, edition }: &Current,
        tenant: &str,
        gateway: &str,
        wanted: Option<&str>,
    ) -> Result<Arc<Offer>, Fault> {
        let (patterns, key) = (&config.gateways[gateway].tools, (tenant.to_owned(), gateway.to_owned()));
        let last = self.0.lock().get(&key).cloned();
        let current = last.as_ref().filter(|last| last.edition == *edition);
        let only = wanted.and_then(|name| Some(&current?.by_name.get(name)?.tool.label));
        let listed = catalog.hosts(tenant, patterns).into_iter().map(|(label, location, host)| {
            let known = last.as_ref().and_then(|last| last.listings.get(label));
            // After a reload, the label may lead to another server.
            let known =
                known.filter(|(place, _)| *place == location).and_then(|(_, listing)| listing.clone());
            async move {
                if only.is_some_and(|only| only != label) {
                    return (label.to_owned(), (location, known));
                }
                let fresh = host.list(LISTING_LIFETIME).await;
                // The cause names the server's address, which is not for callers.
                let fresh =
                    fresh.inspect_err(|cause| tracing::warn!(label, %cause, "a gateway cannot list tools"));
                (label.to_owned(), (location, fresh.ok().or(known)))
            }
        });
        let listings: Listings = join_all(listed.collect::<Vec<_>>()).await.into_iter().collect();
        let is_same = |last: &Arc<Offer>| {
            let address = |(_, listing): &(Host, Option<Arc<Listing>>)| listing.as_ref().map(Arc::as_ptr);
            listings.values().map(address).eq(last.listings.values().map(address))
        };
        let offer = current.cloned().filter(is_same).unwrap_or_else(|| {
            let offer = Arc::new(Offer::new(*edition, listings, patterns, &config.policy));
            if last.as_ref().is_none_or(|last| last.edition <= *edition) {
                self.0.lock().insert(key, offer.clone());
            }
            offer
        });
        let has_enough = wanted.map_or(!offer.tools.is_empty(), |name| offer.by_name.contains_key(name));
        match unseen(&offer.listings).filter(|_| !has_enough) {
            Some(label) => Err(Fault::Unlisted {
                label: label.into(),
                cause:
                    "it cannot be reached, and until it can, the tools of other servers are named SERVER_NAME"
                        .into(),
            }),
            None => Ok(offer),
        }
    }
}

impl Offer {
    fn new(edition: u64, listings: Listings, patterns: &[ToolPattern], policy: &Policy) -> Self {
        let mut tools = Vec::new();
        for (label, (location, listing)) in &listings {
            let Some(listing) = listing else { continue };
            let is_offered = |name: &str| patterns.iter().any(|pattern| pattern.matches(label, name));
            for spec in listing.tools.iter().filter(|spec| is_offered(&spec.name)) {
                let tool = Tool::new(label, location.clone(), spec.clone());
                let extras = listing.extras.get(&spec.name).cloned().unwrap_or_default();
                tools.push(GatewayTool {
                    name: spec.name.clone(),
                    is_denied: policy.always_denies(&tool),
                    output_schema: listing.output_schemas.get(&spec.name).cloned(),
                    unbound_schema: policy.unbound_schema(&tool),
                    tool,
                    has_repeats: AtomicBool::new(false),
                    extras,
                    setup: OnceLock::new(),
                });
            }
        }
        // A server that has never answered may have a tool of any name.
        let (shared, may_collide) = (shared_names(&tools), unseen(&listings).is_some());
        for each in tools.iter_mut().filter(|each| may_collide || shared.contains(&each.name)) {
            each.name = each.prefixed_name();
        }
        // Nobody could say which tool such a name means.
        let shared = shared_names(&tools);
        shared
            .iter()
            .for_each(|name| tracing::warn!(name, "a gateway leaves out tools that would share a name"));
        let tools: Vec<_> =
            tools.into_iter().filter(|each| !shared.contains(&each.name)).map(Arc::new).collect();
        // A client may have listed the tools while they had prefixes.
        let prefixed = tools.iter().map(|each| (each.prefixed_name(), each.clone()));
        let prefixed = prefixed.filter(|(name, _)| !shared.contains(name));
        let by_name = prefixed.chain(tools.iter().map(|each| (each.name.clone(), each.clone()))).collect();
        Self { edition, listings, tools, by_name }
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<GatewayTool>> {
        self.by_name.get(name).cloned()
    }
}

/// A schema as it was written, unless MCP's own clients would refuse the whole list over its top level.
fn listable(written: &Value) -> Value {
    let has_objects =
        |properties: &Value| properties.as_object().is_some_and(|all| all.values().all(Value::is_object));
    let has_names =
        |required: &Value| required.as_array().is_some_and(|all| all.iter().all(Value::is_string));
    if written["type"] == "object"
        && written.get("properties").is_none_or(has_objects)
        && written.get("required").is_none_or(has_names)
    {
        return written.clone();
    }
    let mut schema = Schema::new(written.clone()).understood().clone();
    schema["type"] = "object".into();
    for property in schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|all| all.values_mut())
    {
        if let Value::Bool(is_allowed) = *property {
            *property = if is_allowed { json!({}) } else { json!({ "not": {} }) };
        }
    }
    schema
}

/// The label of a server whose tools are not known.
fn unseen(listings: &Listings) -> Option<&str> {
    listings.iter().find(|(_, (_, listing))| listing.is_none()).map(|(label, _)| label.as_str())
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
        fields.insert("inputSchema".into(), listable(self.input_schema()));
        fields.extend(self.tool.spec.description.clone().map(|text| ("description".into(), text.into())));
        fields.extend(self.tool.spec.annotations.clone().map(|hints| ("annotations".into(), hints)));
        fields.into()
    }

    fn prefixed_name(&self) -> String {
        format!("{}_{}", self.tool.label, self.tool.spec.name)
    }

    pub(super) fn setup(&self, gateway: &str) -> &Setup {
        self.setup.get_or_init(|| Setup::external(gateway, self.tool.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_is_changed_only_where_a_client_would_refuse_the_whole_list() {
        let nullable = json!({"type": "object", "properties": {"a": {"nullable": true, "required": true}}});
        for (written, listed) in [
            (nullable.clone(), nullable),
            (
                json!({"type": "object", "properties": [], "required": null}),
                json!({"type": "object", "properties": {}}),
            ),
            (json!({"properties": {"a": true}}), json!({"type": "object", "properties": {"a": {}}})),
        ] {
            assert_eq!(listable(&written), listed);
        }
    }
}
