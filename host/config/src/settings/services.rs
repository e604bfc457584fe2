//! `[trackers]` and `[observers]`: the settings of the plugins that can make requests of their own.

use ralph_model::text::list;
use ralph_model::{Diagnostic, Host, Interface, PluginUse};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use toml::{Table, Value};

use super::values::Settings;
use crate::document::schema::AnyTable;
use crate::document::{Key, Report, Reporter, key, table};
use crate::inventory::Inventory;
use crate::project::Project;
use crate::spelling::did_you_mean;
use crate::trust::{ENDPOINT_KEYS, TrustRequest};
use crate::units::as_text;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "an observer is `true`, `false` or a table of its settings"
)]
pub(crate) enum ObserverEntry {
    Switch(bool),
    Settings(#[schemars(with = "AnyTable")] Table),
}

impl ObserverEntry {
    /// Lays a project's entry over the user's, whose settings stay unless it sets them anew.
    pub(super) fn merge(&mut self, over: Self) {
        match (self, over) {
            (Self::Settings(own), Self::Settings(over)) => table::merge(own, over),
            (Self::Settings(_), Self::Switch(true)) => {}
            (own, over) => *own = over,
        }
    }

    /// Returns the entry as the user is asked to trust it.
    pub(super) fn as_text(&self) -> String {
        match self {
            Self::Switch(is_on) => is_on.to_string(),
            Self::Settings(settings) => Value::Table(settings.clone()).to_string(),
        }
    }
}

/// Returns a request for each table under `[trackers]` in a project's file, and for its choice of
/// tracker, each with the plugin's name.
pub(super) fn tracker_requests(file: &Table) -> Vec<(String, TrustRequest)> {
    let request = |(name, entry): (&String, &Value)| {
        let request = TrustRequest::new(format!("trackers.{name}"), as_text(entry));
        (name.clone(), request)
    };
    let entries = table::entries(file, "trackers");
    let chosen = table::get(file, &key!["general", "tracker"]).map(as_text);
    let chosen = chosen.map(|name| (name.clone(), TrustRequest::new("general.tracker", name)));
    entries.into_iter().map(request).chain(chosen).collect()
}

impl Settings {
    /// Returns the observers that are on, each with its settings.
    pub(crate) fn observers(&self) -> Vec<PluginUse> {
        let used = |(name, entry): (&String, &ObserverEntry)| {
            let settings = match entry {
                ObserverEntry::Switch(false) => return None,
                ObserverEntry::Switch(true) => json!({}),
                ObserverEntry::Settings(settings) => json!(settings),
            };
            let name = name.clone();
            Some(PluginUse { name, settings })
        };
        self.observers.iter().filter_map(used).collect()
    }

    /// Returns a tracker or a work source with its settings, unless those await the user's trust.
    pub(crate) fn tracker(
        &self,
        name: &str,
        project: &Project,
        inventory: &dyn Inventory,
    ) -> Result<PluginUse, Diagnostic> {
        let mut requests = self.tracker_requests(inventory);
        requests.retain(|request| {
            let own = self
                .project_trackers
                .iter()
                .filter(|(plugin, _)| plugin == name);
            own.map(|(_, own)| own).any(|own| own == request)
        });
        if !project.allows(&requests)? {
            let keys = list(requests.iter().map(|request| &request.key));
            return Err(Diagnostic::new(
                format!("this project sets {keys}, which you have not allowed"),
                "Look at it with `ralph trust`, since that plugin makes requests in your name.",
            ));
        }
        Ok(PluginUse {
            name: name.to_owned(),
            settings: self.trackers.get(name).map_or(json!({}), |it| json!(it)),
        })
    }

    /// Returns the project's tables for the plugins that can make requests. Any setting of such a
    /// plugin, even a board's name, may decide what is done with the user's key.
    pub(crate) fn tracker_requests(&self, inventory: &dyn Inventory) -> Vec<TrustRequest> {
        let makes_requests = |name: &str| {
            let mut keys = self.trackers.get(name).into_iter().flat_map(Table::keys);
            let manifest = inventory.manifest(name);
            keys.any(|key| ENDPOINT_KEYS.contains(&key.as_str()))
                || manifest.is_some_and(|it| !it.grants.keys.is_empty())
        };
        let tables = self.project_trackers.iter();
        let asking = tables.filter(|(name, _)| makes_requests(name));
        asking.map(|(_, request)| request.clone()).collect()
    }

    /// Returns the variables that the tables name as `api_key_env`.
    pub(super) fn service_key_variables(&self) -> Vec<String> {
        let variable = |(_, table): (Key, &Table)| table.get("api_key_env").map(as_text);
        self.service_tables().filter_map(variable).collect()
    }

    /// Returns each table under `[trackers]` and `[observers]`, with its key.
    fn service_tables(&self) -> impl Iterator<Item = (Key, &Table)> {
        let trackers = self.trackers.iter();
        let observers = self.observers.iter();
        let trackers = trackers.map(|(name, table)| (key!["trackers", name], table));
        trackers.chain(observers.filter_map(|(name, entry)| match entry {
            ObserverEntry::Settings(table) => Some((key!["observers", name], table)),
            ObserverEntry::Switch(_) => None,
        }))
    }
}

/// Checks `base_url` and `api_key_env` in each table.
pub(super) fn check_endpoints(settings: &Settings, reporter: &mut Reporter<'_>) {
    for (key, table) in settings.service_tables() {
        let is_invalid = |name: &str, is_valid: fn(&str) -> bool| {
            let value = table.get(name);
            value.is_some_and(|value| !value.as_str().is_some_and(is_valid))
        };
        // These are reported at the table, lest a key that is written there be shown.
        if is_invalid("base_url", is_plain_url) {
            let message = format!("`{key}.base_url` is not a plain URL");
            let hint = "Write it such as `https://example.org/api`, with no password. \
                        `api_key_env` names the variable that holds a key.";
            reporter.key_error(&key, message, hint);
        }
        if is_invalid("api_key_env", is_variable_name) {
            let message = format!("`{key}.api_key_env` is not the name of a variable");
            let hint = "Put the key in a variable, and write that variable's name here.";
            reporter.key_error(&key, message, hint);
        }
    }
}

pub(super) fn is_plain_url(url: &str) -> bool {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
    let authority = rest.and_then(|rest| rest.split('/').next());
    authority.is_some_and(|it| !it.contains(['@', '*'])) && url.parse::<Host>().is_ok()
}

pub(super) fn is_variable_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    !name.is_empty() && name.bytes().all(is_plain)
}

/// Warns of a table under `[trackers]` that no plugin reads, and of the keys that a plugin does not.
pub(crate) fn check_services(settings: &Settings, inventory: &dyn Inventory, report: &mut Report) {
    let mut reporter = Reporter::new(&settings.document, report);
    let kinds = [Interface::Tracker, Interface::WorkSource];
    let known = kinds.map(|kind| inventory.plugins(kind)).concat();
    for name in settings.trackers.keys() {
        if !known.contains(name) && inventory.refusal(name).is_none() {
            let why = did_you_mean(name, known.iter().map(String::as_str));
            let why = why.unwrap_or(": there is no such tracker or work source".to_owned());
            reporter.no_effect(&key!["trackers", name], why);
        }
    }
    for (key, table) in settings.service_tables() {
        let names = table.keys();
        let names = names.filter(|name| !ENDPOINT_KEYS.contains(&name.as_str()));
        reporter.check_options(&key, names, inventory.manifest(&key[1]));
    }
}
