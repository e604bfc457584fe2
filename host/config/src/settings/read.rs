//! Finds, reads and merges the files of settings.

use ralph_model::Diagnostic;
use toml::Table;

use super::agent_entry::AgentEntry;
use super::format::{AgentsFile, General};
use super::values::{ALIAS_DEFAULTS_KEY, ALIASES_KEY, Settings};
use super::{permissions, services, validate};
use crate::document::{Document, Layer, Report, Reporter, key, schema, table};
use crate::flags::Flags;
use crate::names::NAMES;
use crate::project::{Project, SETTINGS_FILE};
use crate::spelling::did_you_mean;

const FILE_NAME: &str = "ralph-workflow.toml";
/// The tables that say which agents serve which drain.
const ROUTING_TABLES: [&str; 2] = ["agent_chains", "agent_drains"];
/// The keys that an entry in each of those tables can have.
const ROUTING_KEYS: [[&str; 3]; 2] = [
    ["agents", "max_retries", "retry_delay_ms"],
    ["chain", "drain_class", "capability_class"],
];

/// Reads the settings. An invalid value is reported and left out. Findings that have a location go
/// to `report`, and other warnings to `warnings`.
pub(crate) fn read(
    project: &Project,
    flags: &Flags,
    report: &mut Report,
    warnings: &mut Vec<String>,
) -> Result<Settings, Diagnostic> {
    // A file that the user names is the user's own; a project's may have come with a clone.
    let mut user_files = Vec::from_iter(project.user_file(FILE_NAME));
    let mut project_files = Vec::new();
    match &flags.config {
        Some(path) if path.exists() => user_files.push(path.clone()),
        Some(path) => {
            let message = format!("there is no file `{}`", path.display());
            let hint = "Give `--config` the path of a TOML file.";
            return Err(Diagnostic::new(message, hint));
        }
        None => project_files = project.own_files(FILE_NAME),
    }

    let mut document = Document::default();
    let mut dropped_keys = Vec::new();
    let mut requested = Table::new();
    let mut agent_requests = Vec::new();
    let mut project_trackers = Vec::new();
    for (index, path) in user_files.iter().chain(&project_files).enumerate() {
        let Some(mut layer) = Layer::read(path, report)? else {
            dropped_keys.extend(path.exists().then(|| key![]));
            continue;
        };
        gather_general_keys(&mut layer);
        drop_unknown_routing_keys(&mut layer, report);
        layer.check_types::<Settings>(&NAMES.retired.settings, report);
        let is_projects = index >= user_files.len();
        if is_projects {
            table::merge(&mut requested, permissions::take(&mut layer.table));
            agent_requests.extend(permissions::agent_requests(&layer.table));
            project_trackers.extend(services::tracker_requests(&layer.table));
            for name in ["forges", "issues", "keep_days", "serve"] {
                if layer.table.remove(name).is_some() {
                    let why = "; it belongs in your own `ralph-workflow.toml`";
                    report.no_effect(layer.name_at(&key![name]), why);
                }
            }
        }
        document.add(layer);
    }
    add_agents_file(project, &mut document, report)?;

    let mut settings: Settings = table::deserialize(&document.table)?;
    settings.flags = flags.clone();
    settings.document = document;
    settings.project_trackers = project_trackers;
    settings.dropped_keys = [dropped_keys, report.dropped_keys.clone()].concat();
    add_aliases_as_agents(&mut settings, report);
    permissions::apply(project, &requested, &mut settings, warnings)?;
    for (pattern, request) in agent_requests {
        settings.require_trust(project, pattern, &request)?;
        settings.agent_requests.push(request);
    }
    validate::check(&settings, report);
    let looks_elsewhere = flags.config.is_some() || project.pipeline_dir.is_some();
    if !looks_elsewhere && !project_files.iter().any(|path| path.exists()) {
        warn_of_misplaced_files(project, warnings);
    }
    for (name, agent) in &settings.agents {
        if agent.settings.contains_key("checks") {
            warnings.push(format!(
                "`checks` under `[agents.{name}]` declares no check; move it to the top of the file"
            ));
        }
    }
    Ok(settings)
}

/// Moves the keys of `[general]` there from the top, in a file that has no such table.
fn gather_general_keys(layer: &mut Layer) {
    if layer.table.contains_key("general") {
        return;
    }
    for name in schema::top_level_names::<General>() {
        // `checks` is a top-level key as well.
        if name != "checks" {
            layer.move_key(&key![name], &key!["general", name]);
        }
    }
}

/// Warns of and removes the unknown keys of chains and drains. Such an entry has several forms, and
/// serde could not say which key kept it from fitting one.
fn drop_unknown_routing_keys(layer: &mut Layer, report: &mut Report) {
    for (table, known) in ROUTING_TABLES.into_iter().zip(ROUTING_KEYS) {
        let mut unknown = Vec::new();
        for (name, entry) in table::entries(&layer.table, table) {
            let keys = entry.as_table().into_iter().flat_map(Table::keys);
            for key in keys.filter(|key| !known.contains(&key.as_str())) {
                unknown.push((key![table, name, key], did_you_mean(key, known)));
            }
        }
        for (key, suggestion) in unknown {
            table::remove(&mut layer.table, &key);
            report.no_effect(layer.name_at(&key), suggestion.unwrap_or_default());
        }
    }
}

/// Adds `agents.toml`. It replaces the chains and drains of the settings, unless those have both.
fn add_agents_file(
    project: &Project,
    document: &mut Document,
    report: &mut Report,
) -> Result<(), Diagnostic> {
    let Some(mut layer) = Layer::read(&project.own_file("agents.toml"), report)? else {
        return Ok(());
    };
    drop_unknown_routing_keys(&mut layer, report);
    layer.check_types::<AgentsFile>(&[], report);
    let is_read =
        |key: &str| ROUTING_TABLES.contains(&key) || key == "forbid_sibling_drain_inference";
    layer.table.retain(|key, _| is_read(key));
    let has = |file: &Table, name: &str| !table::entries(file, name).is_empty();
    if ROUTING_TABLES.iter().all(|name| has(&document.table, name)) {
        let message = "this file has no effect: \
            `ralph-workflow.toml` has both `agent_chains` and `agent_drains`";
        report.warn(layer.name_at(&key!["agent_chains"]), message);
        return Ok(());
    }
    if ROUTING_TABLES.iter().any(|name| has(&layer.table, name)) {
        for name in ROUTING_TABLES {
            if has(&document.table, name) {
                let why =
                    ": `agents.toml` has the say, unless this file has both chains and drains";
                report.no_effect(document.name_at(&key![name]), why);
            }
            document.table.remove(name);
        }
    }
    document.add(layer);
    Ok(())
}

/// Defines an agent for each alias, and reports and drops the aliases that are invalid.
fn add_aliases_as_agents(settings: &mut Settings, report: &mut Report) {
    let mut reporter = Reporter::new(&settings.document, report);
    if let Err(error) = table::deserialize::<AgentEntry>(&settings.alias_defaults) {
        let message = format!("`[{ALIAS_DEFAULTS_KEY}]`: {}", error.message.trim());
        reporter.key_error(&key![ALIAS_DEFAULTS_KEY], message, "Correct it.");
        settings.alias_defaults.clear();
    }
    for alias in Vec::from_iter(settings.aliases.keys().cloned()) {
        let name = format!("{}/{alias}", NAMES.alias_adapter);
        match settings.alias_entry(&alias) {
            Ok(entry) => _ = settings.agents.entry(name).or_insert(entry),
            Err(error) => {
                reporter.key_error(&key![ALIASES_KEY, alias], error.message, "Correct it.");
                settings.aliases.remove(&alias);
            }
        }
    }
}

/// Warns of settings that a user may believe to be in force, in a project that has none.
fn warn_of_misplaced_files(project: &Project, warnings: &mut Vec<String>) {
    let above = Project::find_root(&project.root).join(SETTINGS_FILE);
    if above.exists() {
        warnings.push(format!(
            "`{}` and its checks are for work in that project's own folder, \
             so they have no effect here",
            above.display()
        ));
    }
    if project.root.join(FILE_NAME).exists() {
        warnings.push(format!(
            "`{FILE_NAME}` has no effect there; move it to `{SETTINGS_FILE}`"
        ));
    }
}
