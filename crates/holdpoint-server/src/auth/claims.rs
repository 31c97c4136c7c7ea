//! Who a token's claims say that someone is.

use holdpoint_runtime::config::{OidcSettings, Person};
use serde_json::Value;

const EMAIL: &str = "email";
const EMAIL_VERIFIED: &str = "email_verified";

/// There is no falling back on another claim, or one person could be two principals and vote twice.
pub(super) fn person(claims: &Value, settings: &OidcSettings) -> Result<Person, String> {
    let text = |name: &str| find(claims, name).as_str().ok_or_else(|| format!("it has no `{name}` claim"));
    let name = text(&settings.principal_claim)?;
    // Some providers write the flag as text.
    let is_verified = claims[EMAIL_VERIFIED] == true || claims[EMAIL_VERIFIED] == "true";
    if must_be_verified(settings) && !is_verified {
        let advice = "; if it never sends `email_verified`, choose another `auth.oidc.principal_claim`";
        let advice = if claims[EMAIL_VERIFIED].is_null() { advice } else { "" };
        return Err(format!("the provider has not verified its e-mail address{advice}"));
    }
    // To take this for no groups would also let the person past a rule that denies one of theirs.
    if has_groups_elsewhere(claims, &settings.groups_claim) {
        return Err("its groups are left out, as Entra ID does above 200; have the provider send only the groups \
                    that are assigned to this application, or use app roles with `auth.oidc.groups_claim = \"roles\"`"
            .into());
    }
    let groups = texts(find(claims, &settings.groups_claim));
    settings.person(name, settings.tenant_claim.as_deref().map(text).transpose()?, groups)
}

/// A claim that is one text, or a list of them.
pub(super) fn texts(claim: &Value) -> Vec<String> {
    match claim {
        Value::Array(texts) => texts.iter().filter_map(Value::as_str).map(String::from).collect(),
        Value::String(text) => vec![text.clone()],
        _ => Vec::new(),
    }
}

/// Whether they have all that [`person`] reads.
pub(super) fn are_complete(claims: &Value, settings: &OidcSettings) -> bool {
    let wanted =
        [&settings.principal_claim, &settings.groups_claim].into_iter().chain(&settings.tenant_claim);
    let mut wanted = wanted.map(String::as_str).chain(must_be_verified(settings).then_some(EMAIL_VERIFIED));
    wanted.all(|name| !find(claims, name).is_null())
}

/// Adds what the provider's `userinfo` says of the same person.
pub(super) fn complete(claims: &mut Value, userinfo: Value) -> Result<(), String> {
    let (Value::Object(claims), Value::Object(mut more)) = (claims, userinfo) else {
        return Err("it is not an object".into());
    };
    if more.get("sub") != claims.get("sub") {
        return Err("it is about someone else".into());
    }
    // Each flag is about the address that it came with.
    if !claims.contains_key(EMAIL) {
        claims.remove(EMAIL_VERIFIED);
    } else if more.get(EMAIL) != claims.get(EMAIL) {
        more.remove(EMAIL_VERIFIED);
    }
    for (name, value) in more {
        claims.entry(name).or_insert(value);
    }
    Ok(())
}

/// Whether the token only says where its groups can be asked for.
fn has_groups_elsewhere(claims: &Value, name: &str) -> bool {
    let is_marked =
        !claims["_claim_names"][name].is_null() || (name == "groups" && claims["hasgroups"] == true);
    is_marked && !find(claims, name).is_array()
}

fn must_be_verified(settings: &OidcSettings) -> bool {
    settings.requires_verified_email && settings.principal_claim == EMAIL
}

/// A claim of this very name, which may be a URL, or else a path such as `realm_access.roles`.
fn find<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |value, step| &value[step]))
}
