//! The JSON of a project's notes, and of its list of logs.

use std::path::Path;

use ralph_config::Mode;
use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;
use serde_json::{Value, json};

use crate::imported;
use crate::project::{ATTEMPT_FILES, Project};

/// The most bytes of a note that are shown.
const NOTE_LIMIT: u64 = 1 << 20;
/// The most attempts, or imported iterations, whose logs are listed.
const ATTEMPTS_LISTED: usize = 100;

/// Returns the note `progress` or `guardrails`, or null if it is missing or empty. If the latest
/// run is a loop, its memory file stands for `progress`.
pub(crate) fn note(project: &Project, name: &str) -> Value {
    let read = |path: &Path, files: Option<ConfinedFiles>| {
        let text = files?.excerpt(path, NOTE_LIMIT).ok()?;
        (!text.is_empty()).then(|| json!({"path": project.display(path), "text": text}))
    };
    if name == "progress"
        && let Some(latest) = project.recent_runs().first()
        && let Mode::Loop(flags) = &latest.summary.details.flags.mode
        && let Some(directory) = flags.memory.parent()
        && let Some(note) = read(&flags.memory, ConfinedFiles::open(directory).ok())
    {
        return note;
    }
    let path = match (name, &project.paths) {
        ("progress", Some(paths)) => &paths.progress,
        ("guardrails", Some(paths)) => &paths.guardrails,
        _ => return Value::Null,
    };
    read(path, project.files_for(path)).unwrap_or_default()
}

/// Lists the logs that are not empty: the project's, and those of one run, by default the latest.
pub(crate) fn list(project: &Project, run: Option<&str>) -> Value {
    let recent = project.recent_runs();
    let imported = project.imported_runs();
    let id = run
        .or(recent.first().map(|it| it.dir.id.as_str()))
        .or(imported.last().map(|it| it.id.as_str()))
        .unwrap_or_default();
    let mut logs = Vec::new();
    let mut add = |name: &str, label: &str| {
        let metadata = project.open_log(name).and_then(|file| file.metadata().ok());
        if let Some(size @ 1..) = metadata.map(|it| it.len()) {
            logs.push(json!({"name": name, "label": label, "size": size}));
        }
    };
    add("activity", "Activity");
    add("errors", "Errors");
    if let Some(Ok(run)) = project.find_run(id).map(|listed| project.run(listed)) {
        let entries = run.summary.details.timeline.iter().rev();
        let attempts = entries.filter_map(|entry| Some((entry.attempt?, &entry.title)));
        for (number, title) in attempts.take(ATTEMPTS_LISTED) {
            for (file, label) in ATTEMPT_FILES {
                add(
                    &format!("run/{id}/{number}/{file}"),
                    &format!("{title}: {label}"),
                );
            }
        }
    }
    if let Some(run) = imported.iter().find(|it| it.id == id) {
        for entry in imported::timeline(run).iter().rev().take(ATTEMPTS_LISTED) {
            add(entry.log.as_deref().unwrap_or_default(), &entry.title);
        }
    }
    logs.into()
}
