//! `[forges]`: which forge each host is, and which token it gets.

use schemars::JsonSchema;
use serde::Deserialize;

use super::services::{is_plain_url, is_variable_name};
use super::values::Settings;
use crate::document::{Reporter, key};

/// What the user says of one host.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
pub struct ForgeSettings {
    /// The plugin for the host's forge, as `--forge` names it.
    pub plugin: Option<String>,
    /// The address of its API. Default: the plugin's path for that, on the host.
    pub base_url: Option<String>,
    /// The variable that holds its token. Default: the plugin's usual ones, and then your login.
    pub api_key_env: Option<String>,
}

/// Checks each table under `[forges]`. Errors point at the table, lest they show a token.
pub(super) fn check(settings: &Settings, reporter: &mut Reporter<'_>) {
    for (host, forge) in &settings.forges {
        let key = key!["forges", host];
        if host.contains('/') || !is_plain_url(&format!("https://{host}")) {
            let hint = "Name the table such as `[forges.\"git.example.org\"]`, with the port if \
                        that is not the usual one.";
            reporter.key_error(&key, format!("`{key}` does not name a host"), hint);
        }
        if !forge.base_url.as_deref().is_none_or(is_plain_url) {
            let hint = "Write it such as `https://git.example.org/api/v1`, with no password.";
            reporter.key_error(&key, format!("`{key}.base_url` is not a plain URL"), hint);
        }
        if !forge.api_key_env.as_deref().is_none_or(is_variable_name) {
            let message = format!("`{key}.api_key_env` is not the name of a variable");
            let hint = "Put the token in a variable, and write that variable's name here.";
            reporter.key_error(&key, message, hint);
        }
    }
}
