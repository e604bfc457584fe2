//! Finds and merges the files of settings.

use ralph_model::{Diagnostic, Price};
use toml::{Table, Value};

use super::{AgentsFile, General, Settings};
use crate::agent_entry::add_aliases;
use crate::document::{Document, Layer, key};
use crate::report::{Report, Spot};
use crate::{Flags, Project, SETTINGS_FILE, files, schema, trust};

const ROUTING: [&str; 2] = ["agent_chains", "agent_drains"];

/// What is at fault goes to `report`, and is left out.
pub(crate) fn read(
    project: &Project,
    flags: &Flags,
    report: &mut Report,
    warnings: &mut Vec<String>,
) -> Result<Settings, Diagnostic> {
    if let Some(path) = flags.config.as_ref().filter(|it| !it.exists()) {
        return Err(Diagnostic::new(
            format!("there is no file `{}`", path.display()),
            "Give `--config` the path of a TOML file.",
        ));
    }
    let (mut document, mut asked, mut gaps) = (Document::default(), Table::new(), Vec::new());
    let mut programs = Vec::new();
    // A file that the user names is the user's own; a project's may have come with a clone.
    let projects = project
        .settings_files()
        .into_iter()
        .filter(|_| flags.config.is_none())
        .map(|it| (it, false));
    for (path, is_users) in project
        .user_settings()
        .into_iter()
        .chain(flags.config.clone())
        .map(|it| (it, true))
        .chain(projects)
    {
        let Some(mut layer) = Layer::read(&path, report)? else {
            gaps.extend(path.exists().then(Vec::new));
            continue;
        };
        gather_general(&mut layer);
        drop_unknown_routing_keys(&mut layer, report);
        layer.fit::<Settings>(retired, report);
        if !is_users {
            let mut own: Table = trust::KEYS
                .into_iter()
                .filter_map(|key| layer.table.remove_entry(key))
                .collect();
            own.insert(
                "agents".to_owned(),
                trust::take_endpoints(&mut layer.table).into(),
            );
            own.insert(
                "general".to_owned(),
                trust::take_in_place(&mut layer.table).into(),
            );
            files::merge(&mut asked, own);
            programs.extend(trust::agent_requests(&layer.table));
            if layer.table.remove("keep_days").is_some() {
                report.no_effect(
                    layer.name_at(&key!["keep_days"]),
                    "; it belongs in your own `ralph-workflow.toml`",
                );
            }
        }
        document.add(layer);
    }
    add_agents_file(project, &mut document, report)?;

    let mut settings = Settings {
        flags: flags.clone(),
        ..files::finish(document.table.clone())?
    };
    (settings.document, settings.gaps) = (document, [gaps, report.broken().to_vec()].concat());
    add_aliases(&mut settings, report);
    trust::apply(project, asked, &mut settings, warnings)?;
    for (pattern, request) in programs {
        trust::require(project, &mut settings, &pattern, &request)?;
        settings.agent_requests.push(request);
    }
    check(&settings, report);
    if flags.config.is_none() && project.settings_files().iter().all(|it| !it.exists()) {
        warn_of_misplaced_files(project, warnings);
    }
    for (name, _) in settings
        .agents
        .iter()
        .filter(|(_, it)| it.settings.contains_key("checks"))
    {
        warnings.push(format!(
            "`checks` under `[agents.{name}]` declares no check; move it to the top of the file"
        ));
    }
    Ok(settings)
}

/// A file with no `[general]` may have its keys at the top.
fn gather_general(layer: &mut Layer) {
    if layer.table.contains_key("general") {
        return;
    }
    let names = schema::own_key_names::<General>();
    let loose: Vec<_> = layer
        .table
        .keys()
        .filter(|it| names.contains(*it) && *it != "checks")
        .cloned()
        .collect();
    loose
        .iter()
        .for_each(|name| layer.move_key(&key![name], &key!["general", name]));
}

/// An entry has several forms, and serde cannot say which key has kept it from fitting one.
fn drop_unknown_routing_keys(layer: &mut Layer, report: &mut Report) {
    let known = [
        ["agents", "max_retries", "retry_delay_ms"],
        ["chain", "drain_class", "capability_class"],
    ];
    let mut dropped = Vec::new();
    for (table, known) in ROUTING.into_iter().zip(known) {
        for (name, entry) in layer
            .table
            .get_mut(table)
            .and_then(Value::as_table_mut)
            .into_iter()
            .flatten()
        {
            let Some(entry) = entry.as_table_mut() else {
                continue;
            };
            dropped.extend(
                entry
                    .keys()
                    .filter(|it| !known.contains(&it.as_str()))
                    .map(|it| (key![table, name, it], files::did_you_mean(it, known))),
            );
            entry.retain(|key, _| known.contains(&key));
        }
    }
    for (key, hint) in dropped {
        report.no_effect(layer.name_at(&key), &hint.unwrap_or_default());
    }
}

/// It stands in for the chains and drains of the settings, unless those have both.
fn add_agents_file(
    project: &Project,
    document: &mut Document,
    report: &mut Report,
) -> Result<(), Diagnostic> {
    let Some(mut layer) = Layer::read(&project.policy_file("agents.toml"), report)? else {
        return Ok(());
    };
    drop_unknown_routing_keys(&mut layer, report);
    layer.fit::<AgentsFile>(|_| None, report);
    layer
        .table
        .retain(|key, _| ROUTING.contains(&key) || key == "forbid_sibling_drain_inference");
    let has = |table: &Table, key: &str| {
        table
            .get(key)
            .and_then(Value::as_table)
            .is_some_and(|it| !it.is_empty())
    };
    if ROUTING.iter().all(|it| has(&document.table, it)) {
        let spot = layer.name_at(&key![ROUTING[0]]);
        report.warn(spot, "this file has no effect: `ralph-workflow.toml` has both `agent_chains` and `agent_drains`");
        return Ok(());
    }
    for key in ROUTING
        .into_iter()
        .filter(|_| ROUTING.iter().any(|it| has(&layer.table, it)))
    {
        if has(&document.table, key) {
            report.no_effect(
                document.name_at(key![key]),
                ": `agents.toml` has the say, unless this file has both chains and drains",
            );
        }
        document.table.remove(key);
    }
    document.add(layer);
    Ok(())
}

fn retired(key: &str) -> Option<&'static str> {
    Some(match key {
        "checkpoint_enabled" => "every run can be resumed",
        "unsafe_mode" => "agents always keep their own MCP servers, inside the sandbox",
        "prompt_path" => "the variable `PROMPT_PATH` names the task's file",
        "templates_dir" => "templates go in `.agent/prompts/`",
        "provider_fallback" => "a chain lists its agents in fallback order",
        "max_cycles" => "`developer_iters` caps the cycles",
        "developer_context" | "max_commit_residual_retries" | "execution_history_limit" => {
            "ralph has no such setting"
        }
        _ if key.starts_with("agent_") && RETIRED_WATCHDOG.iter().any(|it| key.contains(it)) => {
            "ralph's watchdog has no such setting"
        }
        _ => return None,
    })
}

const RETIRED_WATCHDOG: [&str; 17] = [
    "soft_wrapup",
    "no_progress",
    "suspect",
    "waiting_status",
    "descendant",
    "post_tool_result",
    "cpu_idle",
    "log_growth",
    "error_window",
    "_child_progress",
    "_child_heartbeat",
    "_child_stale",
    "_child_exit",
    "drain_window",
    "poll_interval",
    "_enabled",
    "_exit_wait",
];

fn check(settings: &Settings, report: &mut Report) {
    let (document, general) = (&settings.document, &settings.general);
    if settings
        .checks(&[])
        .iter()
        .any(|check| check.command.is_empty())
    {
        let keys = [key!["checks"], key!["general", "checks"]];
        report.fault(
            keys.into_iter()
                .find(|it| document.is_users(it))
                .map_or(Spot::nowhere(key!["--check"]), |it| document.name_at(it)),
            "a check has no command, so it could never fail",
            "Give it a command, or remove it.",
        );
    }
    let is_pattern = |path: &&std::path::PathBuf| {
        path.as_os_str().is_empty() || path.to_string_lossy().contains(['*', '?'])
    };
    let hides_all = settings
        .sandbox
        .hide
        .iter()
        .find(|it| it.parent().is_none());
    for path in settings.sandbox.paths().filter(is_pattern).chain(hides_all) {
        report.fault(
            document.name_at(key!["sandbox"]),
            format!("`{}` cannot be used under `[sandbox]`", path.display()),
            "Name each file or folder by its own path, with no pattern.",
        );
    }
    let is_sound = |it: &Price| {
        [it.input, it.output]
            .into_iter()
            .chain(it.cache_read)
            .chain(it.cache_write)
            .all(|it| it.is_finite() && it >= 0.0)
    };
    for (name, _) in settings.prices.iter().filter(|(_, price)| !is_sound(price)) {
        report.fault(
            document.name_at(key!["prices", name]),
            format!("`prices.{name}` has a price below zero, or no number"),
            "Give US dollars for a million tokens.",
        );
    }
    if general
        .backoff_multiplier
        .is_some_and(|it| !(1.0..=1000.0).contains(&it))
    {
        report.fault(
            document.at(key!["general", "backoff_multiplier"]),
            "`general.backoff_multiplier` is out of range",
            "Use a number from 1 to 1000.",
        );
    }
    let older = key!["general", "agent_idle_timeout_seconds"];
    if document.is_users(&older) && document.is_users(&key!["general", "idle_timeout"]) {
        report.no_effect(document.name_at(older), ": `idle_timeout` beats it");
    }
    let watchdog = settings.watchdog();
    for name in ["idle_timeout", "agent_idle_timeout_seconds"] {
        let key = key!["general", name];
        if watchdog.session_ceiling < watchdog.idle && document.is_users(&key) {
            report.no_effect(
                document.name_at(key),
                ": `agent_max_session_seconds` ends an attempt sooner",
            );
        }
    }
}

fn warn_of_misplaced_files(project: &Project, warnings: &mut Vec<String>) {
    let above = Project::find_root(&project.root).join(SETTINGS_FILE);
    if above.exists() && project.policy_dir.is_none() {
        warnings.push(format!("`{}` and its checks are for work in that project's own folder, so they have no effect here", above.display()));
    }
    if project.root.join("ralph-workflow.toml").exists() && project.policy_dir.is_none() {
        warnings.push(format!(
            "`ralph-workflow.toml` has no effect there; move it to `{SETTINGS_FILE}`"
        ));
    }
}
