//! Finds what keeps an agent from running on this machine.

use ralph_model::{Agent, Diagnostic, Manifest, name_matches};

use crate::inventory::Inventory;
use crate::settings::{AGENT_SCRIPT_KEY, SCRIPT_ADAPTER, Settings};
use crate::tools::is_web_address;

/// Returns the first thing that keeps `agent` from running, or `None` if it is ready.
pub(crate) fn obstacle(
    settings: &Settings,
    inventory: &dyn Inventory,
    agent: &Agent,
) -> Option<Diagnostic> {
    let name = &agent.name;
    let manifest = inventory.manifest(&agent.adapter)?;
    if let Some(key) = untrusted_key(settings, agent, &manifest.grants.programs) {
        return Some(Diagnostic::new(
            format!("this project sets `{key}` for agent `{name}`, which you have not allowed"),
            "Look at it with `ralph trust`, since it gets your keys.",
        ));
    }
    if agent.command.is_empty() && !manifest.presets.is_empty() {
        let presets = Vec::from_iter(manifest.preset_manifests().map(|it| it.name));
        return Some(Diagnostic::new(
            format!("agent `{}` has no command to run", agent.id()),
            format!("Name one of {}, or give it a `cmd`.", presets.join(", ")),
        ));
    }
    if let Some(url) = agent.base_url.as_ref().filter(|it| !is_web_address(it)) {
        return Some(Diagnostic::new(
            format!("the `base_url` of agent `{name}` is `{url}`, which is no URL"),
            "Give one such as `http://localhost:11434/v1`.",
        ));
    }
    if agent.base_url.is_some() && agent.model.is_none() && agent.name != agent.adapter {
        return Some(Diagnostic::new(
            format!("agent `{name}` has an endpoint, and no model"),
            format!("Set `agents.{name}.model`, or use `{name}/MODEL`."),
        ));
    }
    // An adapter that is granted keys makes its own requests, and starts no program.
    match manifest.grants.keys.values().next() {
        Some(default_variable) => missing_key(agent, manifest, default_variable),
        None => missing_program(inventory, agent, manifest),
    }
}

/// Returns the first key by which the project decides what `agent` runs, without the user's trust.
fn untrusted_key<'a>(
    settings: &'a Settings,
    agent: &Agent,
    programs: &[String],
) -> Option<&'a str> {
    let name = &agent.name;
    let entry = settings.agents.get(name);
    let has_other_script =
        settings.flags.agent_command.is_some() || entry.is_some_and(|it| it.shell_line.is_some());
    let runs_usual_program = matches!(&agent.command[..], [only] if programs.contains(only));
    let script_keys = [AGENT_SCRIPT_KEY, &format!("agents.{SCRIPT_ADAPTER}.cmd")];
    let (_, key) = settings.untrusted_agents.iter().find(|(pattern, key)| {
        let is_replaced = has_other_script && script_keys.contains(&key.as_str());
        let changes_nothing = runs_usual_program && key.ends_with(".cmd");
        (pattern == name || name_matches(pattern, name)) && !is_replaced && !changes_nothing
    })?;
    Some(key)
}

fn missing_key(agent: &Agent, manifest: &Manifest, default_variable: &str) -> Option<Diagnostic> {
    let (variable, install) = match &agent.key_variable {
        Some(variable) => (variable.as_str(), None),
        // The user's own endpoint may need no key, and must not get the provider's.
        None if agent.base_url.is_some() => return None,
        None => (default_variable, manifest.install.as_deref()),
    };
    let is_set = std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    let message = format!("agent `{}` has no key: `{variable}` is not set", agent.name);
    let hint = format!("To use it, {}.", install.unwrap_or("set that variable"));
    (!is_set).then(|| Diagnostic::new(message, hint))
}

fn missing_program(
    inventory: &dyn Inventory,
    agent: &Agent,
    manifest: &Manifest,
) -> Option<Diagnostic> {
    let name = &agent.name;
    let programs = &manifest.grants.programs;
    let install = manifest.install.as_deref();
    if let Some(own) = agent.command.first().filter(|it| !programs.contains(it)) {
        let message = format!("agent `{name}` needs `{own}`, which is missing or not executable");
        let hint = "Correct the path, or make the file executable with `chmod +x`.";
        return (!inventory.has_program(own)).then(|| Diagnostic::new(message, hint));
    }
    if programs.is_empty() {
        return Some(Diagnostic::new(
            format!("agent `{name}` has no command to run"),
            format!("To use it, {}.", install.unwrap_or("give it a `cmd`")),
        ));
    }
    let program = programs.iter().find(|it| !inventory.has_program(it))?;
    let how = install.map_or(String::new(), |line| format!(" with `{line}`"));
    Some(Diagnostic::new(
        format!("agent `{name}` is not installed: `{program}` is not on PATH"),
        format!("Install it{how}, or choose another with `--agent`."),
    ))
}
