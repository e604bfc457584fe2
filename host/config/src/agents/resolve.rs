//! Turns an identifier, `NAME` or `NAME/MODEL`, into an [`Agent`].

use std::path::Path;

use ralph_model::text::list;
use ralph_model::{Agent, Diagnostic, Grants, Interface, Price, agent_id};

use crate::inventory::Inventory;
use crate::names::NAMES;
use crate::settings::{AgentEntry, Overage, SCRIPT_ADAPTER, Settings};
use crate::spelling::nearest;

/// Returns the agent with the identifier `id`, whether or not it is installed.
pub(crate) fn resolve(
    settings: &Settings,
    inventory: &dyn Inventory,
    id: &str,
) -> Result<Agent, Diagnostic> {
    let name = name_in(settings, inventory, id);
    let entry = match (settings.agents.get(name), alias_in(id)) {
        (None, Some(alias)) => settings.alias_entry(alias)?,
        (entry, _) => entry.cloned().unwrap_or_default(),
    };
    let adapter = entry.adapter(name, inventory);
    let parsers = inventory.plugins(Interface::Parser);
    if let Some(parser) = entry.parser()
        && !parsers.iter().any(|known| known == parser)
    {
        let message = format!("agent `{name}` names the parser `{parser}`, and there is none such");
        let hint = format!("The parsers are {}.", list(&parsers));
        return Err(Diagnostic::new(message, hint));
    }
    check_adapter(settings, inventory, name, adapter)?;

    let manifest = inventory.manifest(adapter);
    let model = choose_model(settings, &entry, id.get(name.len() + 1..));
    let prices = [
        Some(&*agent_id(name, model.as_deref())),
        model.as_deref(),
        Some(name),
    ]
    .map(|key| settings.prices.get(key?).copied());
    let priced_as = manifest.and_then(|it| it.priced_as.as_ref());
    let list_price = model
        .iter()
        .chain(priced_as)
        .find_map(|it| Price::listed(it));
    let command = match (&entry.shell_line, command_line(settings, &entry, name)) {
        (Some(line), _) => through_shell(inventory, line),
        (None, Some(line)) => split_command(inventory, line),
        (None, None) => manifest.map(|it| it.command.clone()).unwrap_or_default(),
    };
    let state_of = entry
        .shell_line
        .as_ref()
        .and_then(|line| adapter_started_by(inventory, line));
    let default_timeout = manifest.and_then(|it| it.timeout_seconds);
    let default_timeout_ms = default_timeout.map(|seconds| u64::from(seconds) * 1000);
    Ok(Agent {
        name: name.to_owned(),
        adapter: adapter.to_owned(),
        model,
        price: prices.into_iter().flatten().next(),
        list_price,
        reports_usage: manifest.is_some_and(|it| !it.reports.is_empty()),
        has_provider: adapter != SCRIPT_ADAPTER,
        avoids_overage: entry.overage == Some(Overage::Wait),
        grants: Grants {
            state: entry.grants.state.clone(),
            secrets: entry.grants.secrets.clone(),
            hosts: entry.grants.hosts.clone(),
            ..Grants::default()
        },
        // Without its adapter's flags, an agent prints its answer and nothing before.
        prints_at_end: entry.prints_at_end.unwrap_or(state_of.is_some()),
        command,
        state_of,
        parser: entry.parser().map(String::from),
        timeout_ms: entry.timeout.map(|limit| limit.ms).or(default_timeout_ms),
        base_url: entry.base_url.clone(),
        key_variable: entry.api_key_env.clone(),
        settings: entry.adapter_settings(name, adapter)?,
    })
}

/// Returns the part of `id` that names the agent. An alias or a preset has a slash in its name.
fn name_in<'a>(settings: &Settings, inventory: &dyn Inventory, id: &'a str) -> &'a str {
    let two_parts = id.match_indices('/').nth(1).map_or(id, |(at, _)| &id[..at]);
    let has_two_part_name = alias_in(id).is_some()
        || settings.agents.contains_key(two_parts)
        || inventory.manifest(two_parts).is_some();
    if settings.agents.contains_key(id) {
        id
    } else if has_two_part_name {
        two_parts
    } else {
        id.split('/').next().unwrap_or(id)
    }
}

/// Returns the second part of `id`, if the first is the adapter of aliases.
fn alias_in(id: &str) -> Option<&str> {
    let mut parts = id.split('/');
    let is_alias = parts.next() == Some(&NAMES.alias_adapter);
    parts.next().filter(|alias| is_alias && !alias.is_empty())
}

/// Checks that the adapter of the agent `name` is loaded.
fn check_adapter(
    settings: &Settings,
    inventory: &dyn Inventory,
    name: &str,
    adapter: &str,
) -> Result<(), Diagnostic> {
    if let Some(refusal) = inventory.refusal(adapter) {
        return Err(refusal.clone());
    }
    let adapters = inventory.plugins(Interface::Adapter);
    if adapters.iter().any(|known| known == adapter) {
        return Ok(());
    }
    let known = adapters.iter().chain(settings.agents.keys());
    let hint = match nearest(adapter, known.clone().map(String::as_str)) {
        Some(nearest) => format!("Did you mean `{nearest}`?"),
        None if settings.agents.contains_key(name) => {
            format!("Set `agents.{name}.plugin` to one of {}.", list(&adapters))
        }
        None => format!("The agents are {}.", list(known)),
    };
    let message = format!("there is no agent named `{adapter}`");
    Err(Diagnostic::new(message, hint))
}

/// Picks the model. A flag beats a file, and a model in the agent's identifier, `own`, beats one
/// that is given for all agents in the same place.
fn choose_model(settings: &Settings, entry: &AgentEntry, own: Option<&str>) -> Option<String> {
    let from_flag = settings.flags.model.as_deref();
    let chosen_model = if settings.flags.agents.is_empty() {
        from_flag.or(own)
    } else {
        own.or(from_flag)
    };
    let declared = entry.model.as_ref().or(settings.general.model.as_ref());
    let model = chosen_model.map(String::from).or(declared.cloned());
    model.filter(|model| !model.is_empty())
}

/// Returns the command that a flag, a file or a variable gives the agent in place of its adapter's.
fn command_line(settings: &Settings, entry: &AgentEntry, name: &str) -> Option<String> {
    let if_script = |line: &Option<String>| line.clone().filter(|_| name == SCRIPT_ADAPTER);
    let variable = format!("RALPH_{}_BINARY", name.to_uppercase().replace('-', "_"));
    if_script(&settings.flags.agent_command)
        .or(entry.cmd.clone())
        .or(if_script(&settings.general.agent_cmd))
        .or(std::env::var(variable).ok().filter(|it| !it.is_empty()))
}

/// Splits a command into words. The path of a program is taken whole, spaces and all.
fn split_command(inventory: &dyn Inventory, line: String) -> Vec<String> {
    let is_path = inventory.has_program(&line) || Path::new(&line).is_file();
    match shlex::split(&line) {
        Some(words) if !is_path => words,
        _ => vec![line],
    }
}

/// Returns the command that runs a shell line. The script adapter appends the prompt's file, which
/// the line sees as `$1`, so no path or prompt ever becomes shell text.
fn through_shell(inventory: &dyn Inventory, line: &str) -> Vec<String> {
    let mut script = line.to_owned();
    if !line.contains("{prompt}") {
        script.insert_str(0, "exec <\"$1\"; ");
    }
    for placeholder in ["\"{prompt}\"", "'{prompt}'", "{prompt}"] {
        script = script.replace(placeholder, "\"$1\"");
    }
    let has_bash = inventory.has_program("bash");
    let shell = if has_bash { "bash" } else { "/bin/sh" };
    [shell, "-c", &script, shell].map(String::from).into()
}

/// Returns the adapter whose program a shell line mentions, and whose state it therefore needs.
fn adapter_started_by(inventory: &dyn Inventory, line: &str) -> Option<String> {
    let ends_word = |it: char| it.is_whitespace() || "/\"'|;(".contains(it);
    let is_mentioned = |program: &String| line.split(ends_word).any(|word| word == program);
    let mut adapters = inventory.plugins(Interface::Adapter).into_iter();
    adapters.find(|adapter| inventory.programs(adapter).iter().any(is_mentioned))
}
