//! `artifacts.toml`: what each drain's agent hands in, and the schemas of the known types.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use ralph_model::{Contract, Diagnostic};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::document::{Document, Layer, key};
use crate::report::{Report, Spot};
use crate::{Configuration, Project, files};

const DEFAULT: &str = include_str!("../defaults/artifacts.toml");

/// What each drain's agent hands in. It is laid over the default.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct File {
    /// The artifacts, under any names.
    artifacts: BTreeMap<String, Entry>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Entry {
    /// Required. Whose artifact it is. Of several entries for one drain, the last counts, so yours
    /// replaces a bundled one.
    drain: String,
    /// Required. It picks the schema. For a type that `ralph` does not know, any object will do.
    artifact_type: String,
    /// Required for an analysis: the words that it can answer with. Its `decisions` must have
    /// exactly these.
    decision_vocabulary: Vec<String>,
    /// Where the agent writes it, inside the project. Default: `.agent/artifacts/TYPE.json`.
    artifact_json_path: Option<String>,
    /// Where its handoff goes, a copy in Markdown, inside the project.
    markdown_summary_path: Option<String>,
    /// The prompt of this drain's phases that name none.
    prompt_template: Option<String>,
    #[schemars(skip)]
    artifact_required: Option<toml::Value>,
}

/// By drain.
pub(crate) struct Contracts {
    entries: BTreeMap<String, Entry>,
    pub document: Document,
    /// False if a file is no TOML.
    pub is_whole: bool,
}

impl Configuration {
    /// One for each type of artifact that is known here.
    pub fn contracts(&mut self) -> Result<Vec<Contract>, Diagnostic> {
        Ok(self.read_contracts()?.all())
    }

    pub(crate) fn read_contracts(&mut self) -> Result<Contracts, Diagnostic> {
        let mut report = Report::default();
        let contracts = read(&self.project, &mut report)?;
        report.conclude(&mut self.warnings).map(|()| contracts)
    }
}

pub(crate) fn read(project: &Project, report: &mut Report) -> Result<Contracts, Diagnostic> {
    read_layers(&project.layers("artifacts"), report)
}

/// The bundled artifacts, with these files laid over them.
pub(crate) fn read_layers(paths: &[PathBuf], report: &mut Report) -> Result<Contracts, Diagnostic> {
    let mut document = Document::bundled(DEFAULT);
    let mut is_whole = true;
    for path in paths.iter().filter(|it| it.exists()) {
        let Some(mut layer) = Layer::read(path, report)? else {
            is_whole = false;
            continue;
        };
        layer.fit::<File>(|_| None, report);
        document.add(layer);
    }
    let mut listed: Vec<_> = files::finish::<File>(document.table.clone())?
        .artifacts
        .into_iter()
        .collect();
    listed.sort_by_cached_key(|(name, _)| {
        (
            document.layers_with(&key!["artifacts", name]).pop(),
            document.name_at(key!["artifacts", name]).span.start,
        )
    });
    let mut entries = BTreeMap::new();
    for (name, entry) in listed {
        check(&document, &name, &entry, report);
        let earlier = entries.insert(entry.drain.clone(), (name.clone(), entry.clone()));
        let Some((other, earlier)) = earlier
            .filter(|(it, _)| document.is_users(&key!["artifacts", it]) && !entry.drain.is_empty())
        else {
            continue;
        };
        if earlier.artifact_type == entry.artifact_type {
            let message = format!(
                "artifacts `{other}` and `{name}` both give the drain `{}` the type `{}`",
                entry.drain, entry.artifact_type
            );
            report.fault(
                document.name_at(key!["artifacts", name]),
                message,
                "Keep one.",
            );
        } else {
            report.no_effect(
                document.name_at(key!["artifacts", other]),
                &format!(": `{name}` is for the same drain, and comes later"),
            );
        }
    }
    Ok(Contracts {
        is_whole,
        entries: entries
            .into_iter()
            .map(|(drain, (_, entry))| (drain, entry))
            .collect(),
        document,
    })
}

fn check(document: &Document, name: &str, entry: &Entry, report: &mut Report) {
    let at = |last: &str| document.at(key!["artifacts", name, last]);
    for (key, _) in [
        ("drain", &entry.drain),
        ("artifact_type", &entry.artifact_type),
    ]
    .into_iter()
    .filter(|(_, it)| it.is_empty())
    {
        report.fault(
            at(key),
            format!("artifact `{name}` has no `{key}`"),
            format!("Add it under `[artifacts.{name}]`."),
        );
    }
    let is_inside = |path: &str| {
        Path::new(path)
            .components()
            .all(|it| matches!(it, Component::Normal(part) if !part.eq_ignore_ascii_case(".git")))
    };
    for (key, path) in [
        ("artifact_type", Some(&entry.artifact_type)),
        ("artifact_json_path", entry.artifact_json_path.as_ref()),
        (
            "markdown_summary_path",
            entry.markdown_summary_path.as_ref(),
        ),
    ] {
        if path.is_some_and(|it| !is_inside(it)) {
            report.fault(
                at(key),
                format!("the `{key}` of artifact `{name}` is not plainly inside the project"),
                "Use a path such as `.agent/NOTES.md`.",
            );
        }
    }
    if entry.artifact_required.is_some() {
        let spot = document.name_at(key!["artifacts", name, "artifact_required"]);
        report.fault(
            spot,
            format!("artifact `{name}` has `artifact_required`, which is not read here"),
            "Move it to the phase, in `pipeline.toml`.",
        );
    }
}

impl Contracts {
    /// Each that is named, and where.
    pub(crate) fn drains(&self) -> impl Iterator<Item = (&str, Spot<'_>)> {
        let entries = self
            .document
            .get(&key!["artifacts"])
            .and_then(toml::Value::as_table);
        entries.into_iter().flatten().filter_map(|(name, it)| {
            Some((
                it.get("drain")?.as_str()?,
                self.document.at(key!["artifacts", name, "drain"]),
            ))
        })
    }

    pub(crate) fn kind(&self, drain: &str) -> Option<String> {
        self.entries
            .get(drain)
            .map(|entry| entry.artifact_type.clone())
    }

    /// The words that a drain's decisions are limited to; empty if they are not.
    pub(crate) fn vocabulary(&self, drain: &str) -> &[String] {
        self.entries
            .get(drain)
            .map_or(&[], |entry| &entry.decision_vocabulary)
    }

    pub(crate) fn template(&self, drain: &str) -> Option<&str> {
        self.entries.get(drain)?.prompt_template.as_deref()
    }

    /// `decisions` are the words that the phase has routes for.
    pub(crate) fn contract(&self, drain: &str, decisions: &[&String]) -> Option<Contract> {
        Some(self.entries.get(drain)?.contract(decisions))
    }

    /// One for each type that is declared or built in.
    fn all(&self) -> Vec<Contract> {
        let words = ["completed", "request_changes", "failed"].map(String::from);
        let declared = self.entries.values().map(|it| it.artifact_type.as_str());
        let built_in = [
            "review",
            "verification",
            "review_analysis_decision",
            "smoke_test_result",
            "product_spec",
        ];
        let of = |kind: &str| {
            let entry = self.entry_of("", kind);
            let words = if entry.decision_vocabulary.is_empty() {
                &words[..]
            } else {
                &entry.decision_vocabulary
            };
            entry.contract(&Vec::from_iter(
                words.iter().filter(|_| kind.ends_with("_decision")),
            ))
        };
        std::collections::BTreeSet::from_iter(declared.chain(built_in))
            .into_iter()
            .map(of)
            .collect()
    }

    /// For a role that needs this type, whatever else its drain is for.
    pub(crate) fn of_kind(&self, drain: &str, kind: &str) -> Contract {
        self.entry_of(drain, kind).contract(&[])
    }

    fn entry_of(&self, drain: &str, kind: &str) -> Entry {
        let declared = self
            .entries
            .get(drain)
            .into_iter()
            .chain(self.entries.values())
            .find(|it| it.artifact_type == kind);
        declared.cloned().unwrap_or_else(|| Entry {
            artifact_type: kind.to_owned(),
            ..Entry::default()
        })
    }
}

impl Entry {
    fn contract(&self, decisions: &[&String]) -> Contract {
        let kind = &self.artifact_type;
        let (schema, handoff) = shape(if decisions.is_empty() {
            kind
        } else {
            "decision"
        });
        let mut schema: Value = serde_json::from_str(schema).unwrap_or_default();
        if !decisions.is_empty() {
            schema["properties"]["status"]["enum"] = json!(decisions);
        }
        Contract {
            kind: kind.clone(),
            path: self
                .artifact_json_path
                .clone()
                .unwrap_or_else(|| format!(".agent/artifacts/{kind}.json")),
            schema,
            handoff_path: self.markdown_summary_path.clone(),
            handoff_template: handoff.to_owned(),
            is_deliverable: false,
            history: None,
        }
    }
}

/// The contract of a type that no drain declares.
pub(crate) fn built_in(kind: &str) -> Contract {
    Entry {
        artifact_type: kind.to_owned(),
        ..Entry::default()
    }
    .contract(&[])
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
        "development_result" => (
            file!("development_result.json"),
            file!("development_result.md.jinja"),
        ),
        "decision" => (file!("decision.json"), file!("decision.md.jinja")),
        "issues" => (file!("issues.json"), file!("issues.md.jinja")),
        "fix_result" => (
            file!("fix_result.json"),
            file!("development_result.md.jinja"),
        ),
        "product_spec" => (file!("product_spec.json"), file!("product_spec.md.jinja")),
        "commit_message" => (file!("commit_message.json"), file!("other.md.jinja")),
        "story_verdict" => (file!("story_verdict.json"), file!("other.md.jinja")),
        "story_choice" => (file!("story_choice.json"), file!("other.md.jinja")),
        "commit_cleanup" => (file!("commit_cleanup.json"), file!("other.md.jinja")),
        _ => (r#"{"type":"object"}"#, file!("other.md.jinja")),
    }
}
