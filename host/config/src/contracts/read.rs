//! Reads, merges and validates the `artifacts.toml` files.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use ralph_model::Diagnostic;

use super::entry::{Entry, File};
use super::set::Contracts;
use crate::document::{Document, Layer, Report, Reporter, key, table};
use crate::project::Project;

/// Returns the bundled artifacts with the files at `paths` laid over them.
pub(crate) fn read(paths: &[PathBuf], report: &mut Report) -> Result<Contracts, Diagnostic> {
    let mut document = Document::default();
    document.add_bundled(include_str!("../../defaults/artifacts.toml"));
    let mut is_complete = true;
    for path in paths.iter().filter(|path| path.exists()) {
        let Some(mut layer) = Layer::read(path, report)? else {
            is_complete = false;
            continue;
        };
        layer.check_types::<File>(&[], report);
        document.add(layer);
    }
    let file: File = table::deserialize(&document.table)?;
    Ok(Contracts {
        entries: by_drain(file, &mut Reporter::new(&document, report)),
        document,
        is_complete,
    })
}

/// Returns the project's artifacts, and fails if their files have any error.
pub(crate) fn read_valid(
    project: &Project,
    warnings: &mut Vec<String>,
) -> Result<Contracts, Diagnostic> {
    let mut report = Report::default();
    let contracts = read(&project.layers("artifacts"), &mut report)?;
    report.finish(warnings)?;
    Ok(contracts)
}

/// Validates the entries, and returns for each drain the one that is written last.
fn by_drain(file: File, reporter: &mut Reporter) -> BTreeMap<String, Entry> {
    let document = reporter.document;
    let mut in_order = Vec::from_iter(file.artifacts);
    in_order.sort_by_cached_key(|(name, _)| {
        let key = key!["artifacts", name];
        (
            document.layers_with(&key).pop(),
            document.name_at(&key).span.start,
        )
    });
    let mut latest = BTreeMap::new();
    for (name, entry) in &in_order {
        check_entry(name, entry, reporter);
        let Some((other, replaced)) = latest.insert(&entry.drain, (name, entry)) else {
            continue;
        };
        let Entry {
            drain,
            artifact_type,
            ..
        } = entry;
        if drain.is_empty() || !document.is_written(&key!["artifacts", other]) {
            continue;
        }
        if replaced.artifact_type == *artifact_type {
            let message = format!(
                "artifacts `{other}` and `{name}` both give the drain `{drain}` \
                 the type `{artifact_type}`"
            );
            reporter.key_error(&key!["artifacts", name], message, "Keep one.");
        } else {
            let why = format!(": `{name}` is for the same drain, and comes later");
            reporter.no_effect(&key!["artifacts", other], why);
        }
    }
    // Collecting into a map keeps the last entry of each key.
    let entries = in_order.into_iter().map(|(_, entry)| entry);
    entries.map(|entry| (entry.drain.clone(), entry)).collect()
}

fn check_entry(name: &str, entry: &Entry, reporter: &mut Reporter) {
    let table = key!["artifacts", name];
    for (key, value) in [
        ("drain", &entry.drain),
        ("artifact_type", &entry.artifact_type),
    ] {
        if value.is_empty() {
            let message = format!("artifact `{name}` has no `{key}`");
            let hint = format!("Add it under `[{table}]`.");
            reporter.error(&table.child(key), message, hint);
        }
    }
    // The type is part of the default path.
    for (key, path) in [
        ("artifact_type", Some(&entry.artifact_type)),
        ("artifact_json_path", entry.artifact_json_path.as_ref()),
        (
            "markdown_summary_path",
            entry.markdown_summary_path.as_ref(),
        ),
    ] {
        if path.is_some_and(|path| !is_inside_project(path)) {
            let message =
                format!("the `{key}` of artifact `{name}` is not plainly inside the project");
            let hint = "Use a path such as `.agent/NOTES.md`.";
            reporter.error(&table.child(key), message, hint);
        }
    }
    if entry.artifact_required.is_some() {
        let message = format!("artifact `{name}` has `artifact_required`, which is not read here");
        let hint = "Move it to the phase, in `pipeline.toml`.";
        reporter.key_error(&table.child("artifact_required"), message, hint);
    }
}

/// Whether a path is relative, and has neither `..` nor `.git` in it.
fn is_inside_project(path: &str) -> bool {
    let mut parts = Path::new(path).components();
    parts.all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")))
}
