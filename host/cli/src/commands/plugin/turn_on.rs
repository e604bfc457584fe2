//! Tells the user how to put a plugin that has just been installed to use.

use ralph_config::SETTINGS_FILE;
use ralph_model::text::{headline, list};
use ralph_model::{Action, Interface, Manifest};

const PIPELINE_FILE: &str = ".agent/pipeline.toml";
const OTHER_GRAPHS: &str = "For stories that is `[phases.story]` in `.agent/story.toml`, and for \
                            loops `[phases.loop]` in `.agent/loop.toml`.";

/// Returns a paragraph for each kind of plugin that this one is.
pub(super) fn instructions(manifest: &Manifest, interfaces: &[Interface]) -> Vec<String> {
    let is_agent = interfaces.contains(&Interface::Adapter);
    let kinds = interfaces.iter();
    let kinds = kinds.filter(|it| !is_agent || **it != Interface::Parser);
    let mut paragraphs = Vec::from_iter(kinds.map(|it| for_kind(manifest, *it)));
    if manifest.grants.actions.contains(&Action::AskChain) {
        paragraphs.push(format!(
            "It can ask the chains under `[agent_chains]` in `{SETTINGS_FILE}`."
        ));
    }
    let has_hosts = !manifest.grants.keys.is_empty();
    if interfaces.contains(&Interface::Observer)
        || (has_hosts && interfaces.contains(&Interface::WorkSource))
    {
        paragraphs.push(format!(
            "What `{SETTINGS_FILE}` says of it takes effect once you have used `ralph trust`."
        ));
    }
    let variables = manifest.grants.keys.values().filter(|it| !it.is_empty());
    let variables = list(variables.map(|it| headline(it, 80)));
    if !variables.is_empty() {
        paragraphs.push(format!(
            "It takes its key from {variables}, which you have to set."
        ));
    }
    let options = list(manifest.options.iter().flatten().map(|it| headline(it, 80)));
    if !options.is_empty() {
        paragraphs.push(format!("Its settings are {options}."));
    }
    paragraphs
}

fn for_kind(manifest: &Manifest, kind: Interface) -> String {
    let name = &manifest.name;
    let put = |file: &str, table: &str, line: String| {
        format!(
            "To use it as {}, put this in `{file}`:\n\n  [{table}]\n  {line}",
            noun(kind)
        )
    };
    let in_phase = |line: String| {
        let text = put(PIPELINE_FILE, "phases.development", line);
        format!("{text}\n\n{OTHER_GRAPHS} Its settings go under `settings.{name}` in that table.")
    };
    let with_flag = |command: String, table: &str| {
        format!(
            "To use it as {}:\n\n  {command}\n\nIts settings go under `[{table}.{name}]` in \
             `{SETTINGS_FILE}`.",
            noun(kind)
        )
    };
    match kind {
        Interface::Adapter => {
            let preset = manifest.preset_manifests().next();
            let agent = preset.map_or(name.clone(), |it| it.name);
            with_flag(format!("ralph run \"TASK\" --agent {agent}"), "agents")
        }
        Interface::Parser => put(
            SETTINGS_FILE,
            "agents.NAME",
            format!("json_parser = \"{name}\""),
        ),
        Interface::Policy => in_phase(format!("policy = \"{name}\"")),
        Interface::Router => in_phase(format!("routers = [\"{name}\"]")),
        Interface::Guard => put(SETTINGS_FILE, "guards", format!("{name} = true")),
        Interface::Observer => put(SETTINGS_FILE, "observers", format!("{name} = true")),
        Interface::Tracker => with_flag(
            format!("ralph build --prd FILE --tracker {name}"),
            "trackers",
        ),
        Interface::WorkSource => with_flag(format!("ralph build --tracker {name}"), "trackers"),
        Interface::Forge => format!(
            "To use it as {}:\n\n  ralph --pr --forge {name}",
            noun(kind)
        ),
    }
}

fn noun(kind: Interface) -> &'static str {
    match kind {
        Interface::Adapter => "an agent",
        Interface::Parser => "an agent's parser",
        Interface::Policy => "a phase's policy",
        Interface::Router => "a phase's router",
        Interface::Guard => "a guard",
        Interface::Tracker => "a tracker",
        Interface::WorkSource => "a work source",
        Interface::Observer => "an observer",
        Interface::Forge => "a forge",
    }
}
