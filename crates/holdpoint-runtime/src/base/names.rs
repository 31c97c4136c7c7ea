//! The names of principals, groups and tenants. Rules compare them exactly, so each has one spelling.

use holdpoint_core::{Author, Channel};

use super::text::is_invisible;

const MAX_NAME_BYTES: usize = 256;

/// Refuses a name that a reader could take for another.
pub(crate) fn check(name: &str) -> Result<(), &'static str> {
    if name.is_empty() {
        Err("is empty")
    } else if name.len() > MAX_NAME_BYTES {
        Err("is longer than 256 bytes")
    } else if name != name.trim() {
        Err("begins or ends with a space")
    } else if name.chars().any(|character| character.is_control() || is_invisible(character)) {
        Err("has an invisible character")
    } else {
        Ok(())
    }
}

/// The name of a principal or a group, checked and in its one spelling.
pub(crate) fn read(name: &str) -> Result<String, &'static str> {
    check(name).map(|()| normalise(name))
}

/// The one spelling of a principal's or a group's name.
///
/// An e-mail address is put in lower case, or its owner could vote once for each way to write it.
pub(crate) fn normalise(name: &str) -> String {
    // Unicode's lower case would turn a stranger's Kelvin sign into someone else's `k`.
    if name.contains('@') { name.to_ascii_lowercase() } else { name.into() }
}

/// Someone whose names have come from a program, and have yet to be checked.
pub fn author(principal: &str, groups: &[String], via: Channel) -> Author {
    Author { groups: normalise_all(groups), ..Author::new(normalise(principal), via) }
}

pub(crate) fn normalise_all(names: &[String]) -> Vec<String> {
    names.iter().map(|name| normalise(name)).collect()
}

/// Says which name is one that no key or token could have.
pub(crate) fn check_author(tenant: &str, author: &Author) -> Result<(), String> {
    let groups = author.groups.iter().map(|group| ("group", group.as_str()));
    let mut names = [("tenant", tenant), ("principal", &author.principal)].into_iter().chain(groups);
    names.try_for_each(|(kind, name)| check(name).map_err(|problem| format!("the {kind} {name:?} {problem}")))
}
