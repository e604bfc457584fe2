//! Who may push to a repository.
//!
//! The server tells a user's permission only to a repository's administrators, and leaves out what
//! a team grants for the code alone. The rest is worked out from the assignees and the teams.

use ralph_forge_api::github_like::repo_path;
use ralph_forge_api::{encode, found, items, number, text};
use ralph_plugin_sdk::forge::{ForgeError, Result};
use serde_json::Value;

use super::API;

/// Whether a user may push. It is an error if the token may not see enough to tell.
pub(crate) fn can_write(repo: &str, user: &str) -> Result<bool> {
    let path = repo_path(repo);
    let name = encode(user);
    let access = get_if_allowed(&format!("{path}/collaborators/{name}/permission"))?;
    if access
        .as_ref()
        .is_some_and(|it| is_write(&it["permission"]))
    {
        return Ok(true);
    }
    // These are all who may push, and the members of an organisation's teams that may not.
    let assignees = API.get(&format!("{path}/assignees"))?;
    let is_user = |it: &Value| text(&it["login"]).eq_ignore_ascii_case(user);
    if !items(&assignees).iter().any(is_user) {
        return Ok(false);
    }
    let teams = match API.get(&format!("{path}/teams")) {
        Err(ForgeError::Refused(why)) if why.contains("not owned by an organization") => {
            return Ok(true);
        }
        other => other?,
    };
    if items(&teams).iter().all(may_push) {
        return Ok(true);
    }
    let mut has_seen_all = access.is_some();
    for team in items(&teams).iter().filter(|team| may_push(team)) {
        // Only a team's own members and the organisation's owners may see who is in it.
        match get_if_allowed(&format!("/teams/{}/members/{name}", number(&team["id"])))? {
            Some(Value::Null) => {}
            Some(_) => return Ok(true),
            None => has_seen_all = false,
        }
    }
    let organisation = encode(repo.split('/').next().unwrap_or_default());
    match get_if_allowed(&format!("/users/{name}/orgs/{organisation}/permissions"))? {
        Some(role) if role["is_owner"] == true => Ok(true),
        _ if has_seen_all => Ok(false),
        _ => Err(ForgeError::NotAllowed(format!(
            "only an owner of `{organisation}` can see whether `{user}` may push to `{repo}`"
        ))),
    }
}

/// Reads something, which is null if it does not exist. Returns `None` if the token may not ask.
fn get_if_allowed(path: &str) -> Result<Option<Value>> {
    match found(API.get(path)) {
        Err(ForgeError::NotAllowed(_)) => Ok(None),
        other => Ok(Some(other?.unwrap_or_default())),
    }
}

fn may_push(team: &Value) -> bool {
    match &team["units_map"]["repo.code"] {
        Value::Null => team["permission"] == "owner" || team["permission"] == "admin",
        access => is_write(access),
    }
}

fn is_write(permission: &Value) -> bool {
    matches!(permission.as_str(), Some("write" | "admin" | "owner"))
}
