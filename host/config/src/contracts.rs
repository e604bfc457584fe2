//! `artifacts.toml`: what each drain's agent hands in, and the schemas of the known types.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use ralph_model::{Contract, Problem};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Project, files};

const DEFAULT: &str = include_str!("../defaults/artifacts.toml");
const KEYS: &str =
    "artifacts drain artifact_type decision_vocabulary artifact_json_path markdown_summary_path";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct File {
    artifacts: BTreeMap<String, Entry>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Entry {
    drain: String,
    artifact_type: String,
    decision_vocabulary: Vec<String>,
    artifact_json_path: Option<String>,
    markdown_summary_path: Option<String>,
}

/// By drain.
pub(crate) struct Contracts(BTreeMap<String, Entry>);

pub(crate) fn read(project: &Project, warnings: &mut Vec<String>) -> Result<Contracts, Problem> {
    let mut merged = files::bundled(DEFAULT)?;
    let bundled: File = files::finish(merged.clone())?;
    for path in project.layers("artifacts") {
        files::merge(
            &mut merged,
            files::read_layer::<File>(&path, KEYS, warnings)?.unwrap_or_default(),
        );
    }
    let mut entries: Vec<_> = files::finish::<File>(merged)?.artifacts.into_iter().collect();
    // Of two for one drain, the user's takes the place of the bundled one.
    entries.sort_by_key(|(name, _)| !bundled.artifacts.contains_key(name));
    for (name, entry) in &entries {
        let is_inside =
            |path: &str| Path::new(path).components().all(|it| matches!(it, Component::Normal(_)));
        let paths = [&entry.artifact_json_path, &entry.markdown_summary_path];
        let (fault, remedy) = if entry.drain.is_empty() || entry.artifact_type.is_empty() {
            ("is incomplete", "Give it a `drain` and an `artifact_type`.")
        } else if !is_inside(&entry.artifact_type)
            || !paths.into_iter().flatten().all(|it| is_inside(it))
        {
            (
                "has a path that is not plainly inside the project",
                "Use one such as `.agent/NOTES.md`.",
            )
        } else {
            continue;
        };
        return Err(Problem::new(format!("`artifacts.{name}` {fault}"), remedy));
    }
    Ok(Contracts(entries.into_iter().map(|(_, entry)| (entry.drain.clone(), entry)).collect()))
}

impl Contracts {
    pub(crate) fn kind(&self, drain: &str) -> Option<String> {
        self.0.get(drain).map(|entry| entry.artifact_type.clone())
    }

    /// The words that a drain's decisions are limited to; empty if they are not.
    pub(crate) fn vocabulary(&self, drain: &str) -> &[String] {
        self.0.get(drain).map_or(&[], |entry| &entry.decision_vocabulary)
    }

    /// `decisions` are the words that the phase has routes for.
    pub(crate) fn contract(&self, drain: &str, decisions: &[&String]) -> Option<Contract> {
        let entry = self.0.get(drain)?;
        let kind = &entry.artifact_type;
        let (schema, handoff) = shape(if decisions.is_empty() { kind } else { "decision" });
        let mut schema: Value = serde_json::from_str(schema).ok()?;
        if !decisions.is_empty() {
            schema["properties"]["status"]["enum"] = json!(decisions);
        }
        Some(Contract {
            kind: kind.clone(),
            path: entry
                .artifact_json_path
                .clone()
                .unwrap_or_else(|| format!(".agent/artifacts/{kind}.json")),
            schema,
            handoff_path: entry.markdown_summary_path.clone(),
            handoff_template: handoff.to_owned(),
            is_deliverable: false,
        })
    }
}

/// A type's schema and the template of its handoff. Any object will do for an unknown type.
fn shape(kind: &str) -> (&'static str, &'static str) {
    macro_rules! file {
        ($name:literal) => {
            include_str!(concat!("../defaults/artifacts/", $name))
        };
    }
    match kind {
        "plan" => (file!("plan.json"), file!("plan.md.jinja")),
        "development_result" => {
            (file!("development_result.json"), file!("development_result.md.jinja"))
        }
        "decision" => (file!("decision.json"), file!("decision.md.jinja")),
        "commit_message" => (file!("commit_message.json"), file!("other.md.jinja")),
        "commit_cleanup" => (file!("commit_cleanup.json"), file!("other.md.jinja")),
        _ => (r#"{"type":"object"}"#, file!("other.md.jinja")),
    }
}
