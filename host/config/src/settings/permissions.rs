//! Holds back what a project's settings may not change without the user's trust.
//!
//! *Permissions*, such as a wider sandbox, are taken out of the project's file, and put into force
//! only if the user has allowed all of them. *Agent requests*, such as an agent's `cmd`, stay in
//! the file, and keep that agent from running until they are allowed.

use std::path::PathBuf;

use ralph_model::{Diagnostic, Host, SandboxMode, SandboxSettings};
use toml::{Table, Value};

use super::agent_entry::SCRIPT_ADAPTER;
use super::format::Notify;
use super::services::ObserverEntry;
use super::values::{ALIAS_DEFAULTS_KEY, ALIASES_KEY, Settings};
use crate::document::{key, table};
use crate::names::NAMES;
use crate::project::{Project, SETTINGS_FILE};
use crate::trust::{ENDPOINT_KEYS, TrustRequest, untrusted_warning};
use crate::units::as_text;

/// The top-level keys that are taken out of a project's file whole.
pub(crate) const PERMISSION_KEYS: [&str; 3] = ["sandbox", "notify", "observers"];
/// The key of the script that the script adapter runs.
pub(crate) const AGENT_SCRIPT_KEY: &str = "general.agent_cmd";
/// The keys of an agent that cannot change what is run. Any other can, as `cmd` and flags do.
const HARMLESS_AGENT_KEYS: [&str; 14] = [
    "api_retries",
    "can_commit",
    "checks",
    "display_name",
    "json_parser",
    "mcp",
    "model",
    "overage",
    "plugin",
    "prints_at_end",
    "prompt",
    "request",
    "timeout",
    "transport",
];

/// Takes the permissions out of a project's file, and returns them in the same format.
pub(super) fn take(file: &mut Table) -> Table {
    let mut keys = Vec::from(PERMISSION_KEYS.map(|name| key![name]));
    for (agent, _) in table::entries(file, "agents") {
        keys.extend(ENDPOINT_KEYS.map(|name| key!["agents", agent, name]));
    }
    let in_place = key!["general", "in_place"];
    if table::get(file, &in_place) == Some(&Value::Boolean(true)) {
        keys.push(in_place);
    }
    let mut taken = Table::new();
    for key in keys {
        if let Some(value) = table::remove(file, &key) {
            table::merge_at(&mut taken, &key, value);
        }
    }
    taken
}

/// Lays `requested`, from [`take`], over the user's settings: what tightens them at once, and the
/// rest if it is trusted. Its lists add to the user's.
pub(super) fn apply(
    project: &Project,
    requested: &Table,
    settings: &mut Settings,
    warnings: &mut Vec<String>,
) -> Result<(), Diagnostic> {
    let mut asked: Settings = table::deserialize(requested)?;
    let mode = table::get(requested, &key!["sandbox", "mode"]).and_then(Value::as_str);
    let weakens = strength(asked.sandbox.mode) < strength(settings.sandbox.mode);
    if mode.is_some() && !weakens {
        settings.sandbox.mode = asked.sandbox.mode;
    }
    let weaker_mode = mode.filter(|_| weakens);
    tighten(&mut settings.sandbox, &mut asked.sandbox);
    asked.general.in_place &= !settings.general.in_place;

    settings.permissions = list_requests(&asked, weaker_mode);
    settings.is_trusted = project.allows(&settings.permissions)?;
    tracing::debug!(settings.is_trusted, "judged the project's permissions");
    // An endpoint decides an agent's adapter, so it is set either way. An agent that awaits trust
    // never runs.
    for (name, endpoint) in asked.agents {
        if !settings.is_trusted {
            let key = format!("agents.{name}.base_url");
            settings.untrusted_agents.push((name.clone(), key));
        }
        let entry = settings.agents.entry(name).or_default();
        entry.base_url = endpoint.base_url.or(entry.base_url.take());
        entry.api_key_env = endpoint.api_key_env.or(entry.api_key_env.take());
    }
    if !settings.is_trusted {
        warnings.push(untrusted_warning(SETTINGS_FILE, &settings.permissions));
        return Ok(());
    }

    let sandbox = &mut settings.sandbox;
    if weaker_mode.is_some() {
        sandbox.mode = asked.sandbox.mode;
    }
    sandbox.write.extend(asked.sandbox.write);
    sandbox.read.extend(asked.sandbox.read);
    sandbox.sockets.extend(asked.sandbox.sockets);
    sandbox.env.extend(asked.sandbox.env);
    if let Some(hosts) = &mut sandbox.network {
        hosts.extend(asked.sandbox.network.unwrap_or_default());
    }
    settings.general.in_place |= asked.general.in_place;
    settings.notify = Notify::Several([settings.notify.targets(), asked.notify.targets()].concat());
    for (name, entry) in asked.observers {
        let own = settings.observers.entry(name);
        own.or_insert(ObserverEntry::Switch(false)).merge(entry);
    }
    Ok(())
}

/// Moves the lists that only tighten the sandbox out of `asked`, which keeps those that loosen it.
fn tighten(sandbox: &mut SandboxSettings, asked: &mut SandboxSettings) {
    sandbox.hide.append(&mut asked.hide);
    sandbox.secrets.append(&mut asked.secrets);
    if let Some(asked_hosts) = &mut asked.network {
        // Any list is tighter than an open network.
        let allowed = sandbox.network.get_or_insert_with(|| asked_hosts.clone());
        asked_hosts.retain(|host: &Host| !allowed.iter().any(|other| other.covers(host)));
    }
}

/// Returns a request for each value in `asked`. The trust file stores them, so their order matters.
fn list_requests(asked: &Settings, weaker_mode: Option<&str>) -> Vec<TrustRequest> {
    let mut requests = Vec::new();
    let mut ask = |key: &str, values: Vec<String>| {
        requests.extend(values.iter().map(|value| TrustRequest::new(key, value)));
    };
    let sandbox = &asked.sandbox;
    let as_texts = |paths: &[PathBuf]| paths.iter().map(|it| it.display().to_string()).collect();
    let hosts = sandbox.network.iter().flatten();
    ask(
        "sandbox.mode",
        Vec::from_iter(weaker_mode.map(String::from)),
    );
    ask("sandbox.write", as_texts(&sandbox.write));
    ask("sandbox.read", as_texts(&sandbox.read));
    ask("sandbox.sockets", as_texts(&sandbox.sockets));
    ask("sandbox.env", sandbox.env.clone());
    ask("sandbox.network", hosts.map(Host::to_string).collect());
    if asked.general.in_place {
        ask("general.in_place", vec!["true".to_owned()]);
    }
    ask("notify", asked.notify.targets());
    for (name, agent) in &asked.agents {
        let values = [agent.base_url.clone(), agent.api_key_env.clone()];
        for (key, value) in ENDPOINT_KEYS.iter().zip(values) {
            ask(&format!("agents.{name}.{key}"), Vec::from_iter(value));
        }
    }
    for (name, entry) in &asked.observers {
        ask(&format!("observers.{name}"), vec![entry.as_text()]);
    }
    requests
}

/// Returns each key by which a project's file chooses what runs as an agent, with a pattern of the
/// names of the agents that it concerns.
pub(super) fn agent_requests(file: &Table) -> Vec<(String, TrustRequest)> {
    let mut requests = Vec::new();
    let mut add = |agents: &str, prefix: &str, entry: &Value| {
        let mut ask = |key: String, value| {
            requests.push((agents.to_owned(), TrustRequest::new(key, as_text(value))));
        };
        let Some(keys) = entry.as_table() else {
            return ask(prefix.to_owned(), entry);
        };
        for (key, value) in keys {
            if !HARMLESS_AGENT_KEYS.contains(&key.as_str()) {
                ask(format!("{prefix}.{key}"), value);
            }
        }
    };
    let adapter = &NAMES.alias_adapter;
    for (name, entry) in table::entries(file, "agents") {
        add(name, &format!("agents.{name}"), entry);
    }
    for (alias, entry) in table::entries(file, ALIASES_KEY) {
        let prefix = format!("{ALIASES_KEY}.{alias}");
        add(&format!("{adapter}/{alias}"), &prefix, entry);
    }
    if let Some(entry) = file.get(ALIAS_DEFAULTS_KEY) {
        add(&format!("{adapter}/*"), ALIAS_DEFAULTS_KEY, entry);
    }
    if let Some(script) = table::get(file, &key!["general", "agent_cmd"]) {
        add(SCRIPT_ADAPTER, AGENT_SCRIPT_KEY, script);
    }
    requests
}

/// Ranks a mode: the higher, the more it confines.
fn strength(mode: SandboxMode) -> u8 {
    match mode {
        SandboxMode::Off => 0,
        SandboxMode::Landlock => 1,
        SandboxMode::Auto => 2,
        SandboxMode::Strict => 3,
    }
}
