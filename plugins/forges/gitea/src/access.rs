//! Who may push to a repository.

use ralph_forge_api::github_like::repo_path;
use ralph_forge_api::{encode, found, items, number, text};
use ralph_plugin_sdk::forge::{ForgeError, Result};
use serde_json::Value;

use super::API;

/// Whether a user may push. The server tells that outright only to a repository's administrators.
pub(crate) fn can_write(repo: &str, user: &str) -> Result<bool> {
    let path = repo_path(repo);
    let asked = format!("{path}/collaborators/{}/permission", encode(user));
    match found(API.get(&asked)) {
        Err(ForgeError::NotAllowed(_)) => can_write_by_assignees(&path, user),
        access => Ok(access?.is_some_and(|it| is_write(&it["permission"]))),
    }
}

/// Tells from the users to whom an issue can be assigned. They are those who may push, and the
/// members of an organisation's teams that may not.
fn can_write_by_assignees(path: &str, user: &str) -> Result<bool> {
    let is_user = |it: &Value| text(&it["login"]).eq_ignore_ascii_case(user);
    let assignees = API.get(&format!("{path}/assignees"))?;
    if !items(&assignees).iter().any(is_user) {
        return Ok(false);
    }
    let teams = match API.get(&format!("{path}/teams")) {
        Err(ForgeError::Refused(why)) if why.contains("not owned by an organization") => {
            return Ok(true);
        }
        other => other?,
    };
    let may_push = |team: &&Value| match &team["units_map"]["repo.code"] {
        Value::Null => team["permission"] == "owner" || team["permission"] == "admin",
        access => is_write(access),
    };
    let teams = items(&teams);
    if teams.iter().all(|team| may_push(&team)) {
        return Ok(true);
    }
    for team in teams.iter().filter(may_push) {
        let member = format!("/teams/{}/members/{}", number(&team["id"]), encode(user));
        match found(API.get(&member)) {
            Ok(Some(_)) => return Ok(true),
            Ok(None) | Err(ForgeError::NotAllowed(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Err(ForgeError::NotAllowed(format!(
        "only an administrator of this repository can see whether `{user}` may push to it"
    )))
}

fn is_write(permission: &Value) -> bool {
    matches!(permission.as_str(), Some("write" | "admin" | "owner"))
}
