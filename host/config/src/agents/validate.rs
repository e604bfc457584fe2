//! Checks the agents, chains and drains that the settings declare.

use ralph_model::Diagnostic;

use super::drains;
use super::resolve::resolve;
use crate::document::{Key, Report, Reporter, key};
use crate::inventory::Inventory;
use crate::names::NAMES;
use crate::settings::{
    ALIAS_DEFAULTS_KEY, ALIASES_KEY, AgentEntry, ChainEntry, DrainEntry, Settings,
};

/// The kinds of work that a drain can do.
const CLASSES: [&str; 6] = [
    "planning",
    "development",
    "analysis",
    "review",
    "fix",
    "commit",
];
/// The keys that every adapter which starts a program takes.
const FLAG_KEYS: [&str; 7] = [
    "print_flag",
    "output_flag",
    "streaming_flag",
    "verbose_flag",
    "yolo_flag",
    "model_flag",
    "session_flag",
];
/// The other keys that an agent can have, whatever its adapter's manifest lists.
const COMMON_KEYS: [&str; 5] = ["model", "mcp", "cmd", "timeout", "transport"];

/// Checks every chain, agent and drain, used or not.
pub(crate) fn check_all(settings: &Settings, inventory: &dyn Inventory, report: &mut Report) {
    let reporter = &mut Reporter::new(&settings.document, report);
    check_chains(settings, inventory, reporter);
    check_agents(settings, inventory, reporter);
    for (name, drain) in &settings.agent_drains {
        check_binding(settings, name, drain, reporter);
    }
}

fn check_chains(settings: &Settings, inventory: &dyn Inventory, reporter: &mut Reporter) {
    for (name, chain) in &settings.agent_chains {
        let list = match chain {
            ChainEntry::Table { .. } => key!["agent_chains", name, "agents"],
            ChainEntry::One(_) | ChainEntry::List(_) => key!["agent_chains", name],
        };
        if chain.ids().is_empty() {
            let message = format!("the chain `{name}` is empty");
            reporter.error(&list, message, "List at least one agent.");
        }
        for (index, id) in chain.ids().iter().enumerate() {
            if let Some(mut error) = error_in_id(settings, inventory, id) {
                error.message = format!("in the chain `{name}`, {error}");
                reporter.diagnostic(&list.child(index), error);
            }
        }
    }
}

/// Checks the agents that are defined, and those that are named outside any chain.
fn check_agents(settings: &Settings, inventory: &dyn Inventory, reporter: &mut Reporter) {
    for name in settings.agents.keys() {
        let key = key!["agents", name];
        if !settings.was_dropped(&key)
            && let Err(error) = resolve(settings, inventory, name)
        {
            reporter.diagnostic(&key, error);
        }
    }
    let defaults = settings.general.agent.iter().flat_map(ChainEntry::ids);
    let mut named = Vec::from_iter(defaults.map(|id| ("general", id)));
    named.extend(
        settings
            .prompt_helper
            .agent
            .clone()
            .map(|id| ("prompt_helper", id)),
    );
    for (table, id) in named {
        if let Some(error) = error_in_id(settings, inventory, &id) {
            reporter.diagnostic(&key![table, "agent"], error);
        }
    }
}

/// Returns what is wrong with naming an agent. For one that a file defines, any error is reported
/// at the definition instead.
fn error_in_id(settings: &Settings, inventory: &dyn Inventory, id: &str) -> Option<Diagnostic> {
    let id = id.trim();
    let name = id.split('/').next().unwrap_or(id);
    if settings.agents.contains_key(name) || settings.was_dropped(&key!["agents", name]) {
        return None;
    }
    resolve(settings, inventory, id).err()
}

/// Checks one entry of `[agent_drains]`.
fn check_binding(settings: &Settings, name: &str, drain: &DrainEntry, reporter: &mut Reporter) {
    let table = key!["agent_drains", name];
    let chains = &settings.agent_chains;
    let chain = drain.chain();
    if !chains.contains_key(chain) && !settings.was_dropped(&key!["agent_chains", chain]) {
        let key = match drain {
            DrainEntry::Table { .. } => &table.child("chain"),
            DrainEntry::Chain(_) => &table,
        };
        reporter.unknown(key, "chain", chain, chains.keys());
    }
    let known = CLASSES.map(String::from);
    for (key, class) in [
        ("drain_class", drain.class()),
        ("capability_class", drain.capability_class()),
    ] {
        if let Some(class) = class.filter(|class| !CLASSES.contains(class)) {
            reporter.unknown(&table.child(key), "class", class, known.iter());
        }
    }
}

/// Checks that a drain which a phase names, at `key`, has the binding that the settings demand.
pub(crate) fn check_drain(settings: &Settings, drain: &str, key: &Key, reporter: &mut Reporter) {
    let may_be_dropped = settings.was_dropped(&key!["agent_drains", drain])
        || settings.was_dropped(&key!["general", "agent"]);
    if may_be_dropped || drains::serving(settings, drain) != drain {
        return;
    }
    let binding = settings.agent_drains.get(drain);
    let has_default = settings.has_default_agent() || settings.flags.names_agents();
    let has_class = binding.and_then(DrainEntry::class).is_some();
    if binding.is_none() && !settings.agent_drains.is_empty() && !has_default {
        let message = format!("the drain `{drain}` is not bound to any chain");
        let hint = format!(
            "Add `{drain} = \"CHAIN\"` under `[agent_drains]`, \
             or set `general.agent` for all such drains."
        );
        reporter.error(key, message, hint);
    } else if settings.forbid_sibling_drain_inference && !has_class {
        let message = format!("the drain `{drain}` has no `drain_class`");
        let hint = format!(
            "Give `[agent_drains.{drain}]` one, as `forbid_sibling_drain_inference` demands."
        );
        reporter.error(key, message, hint);
    }
}

/// Warns of each key of an agent that its adapter does not read.
pub(crate) fn warn_of_unused_keys(
    settings: &Settings,
    inventory: &dyn Inventory,
    report: &mut Report,
) {
    let reporter = &mut Reporter::new(&settings.document, report);
    let alias_prefix = format!("{}/", NAMES.alias_adapter);
    for (name, entry) in &settings.agents {
        let table = match name.strip_prefix(&alias_prefix) {
            Some(alias) => key![ALIASES_KEY, alias],
            None => key!["agents", name],
        };
        check_keys(inventory, name, entry, &table, reporter);
    }
    let common = settings.alias_entry("").unwrap_or_default();
    let table = key![ALIAS_DEFAULTS_KEY];
    check_keys(inventory, &NAMES.alias_adapter, &common, &table, reporter);
}

fn check_keys(
    inventory: &dyn Inventory,
    name: &str,
    entry: &AgentEntry,
    table: &Key,
    reporter: &mut Reporter,
) {
    let Some(mut manifest) = inventory.manifest(entry.adapter(name, inventory)).cloned() else {
        return;
    };
    if manifest.grants.programs.is_empty() && !manifest.grants.keys.is_empty() {
        for key in FLAG_KEYS.into_iter().chain(["cmd"]) {
            reporter.no_effect_if_written(&table.child(key), ": this agent starts no program");
        }
    }
    if let Some(options) = &mut manifest.options {
        options.extend(FLAG_KEYS.into_iter().chain(COMMON_KEYS).map(String::from));
    }
    // `checks` under an agent gets a warning of its own.
    let document = reporter.document;
    let keys = entry.settings.keys().filter(|key| *key != "checks");
    let written = keys.filter(|key| document.is_written(&table.child(key)));
    reporter.check_options(table, written, Some(&manifest));
}
