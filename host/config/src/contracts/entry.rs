//! `artifacts.toml` as it is written, and the contract that one entry comes to.
//!
//! The doc comments of the deserialized types are what an editor shows, through the schemas.

use std::collections::BTreeMap;

use ralph_model::Contract;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

/// What each drain's agent hands in. It is laid over the default.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct File {
    /// The artifacts, under any names.
    pub artifacts: BTreeMap<String, Entry>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Entry {
    /// Required. Whose artifact it is. Of several entries for one drain, the last counts, so yours
    /// replaces a bundled one.
    pub drain: String,
    /// Required. It picks the schema. For a type that `ralph` does not know, any object will do.
    pub artifact_type: String,
    /// Required for an analysis: the words that it can answer with. Its `decisions` must have
    /// exactly these.
    pub decision_vocabulary: Vec<String>,
    /// Where the agent writes it, inside the project. Default: `.agent/artifacts/TYPE.json`.
    pub artifact_json_path: Option<String>,
    /// Where its handoff goes, a copy in Markdown, inside the project.
    pub markdown_summary_path: Option<String>,
    /// The prompt of this drain's phases that name none.
    pub prompt_template: Option<String>,
    #[schemars(skip)]
    pub artifact_required: Option<toml::Value>,
}

impl Entry {
    /// Returns the entry of a type that no file declares.
    pub(super) fn of_type(artifact_type: &str) -> Self {
        Self {
            artifact_type: artifact_type.to_owned(),
            ..Self::default()
        }
    }

    /// Returns the entry's contract. With any `decisions`, the artifact is a decision among those
    /// words, whatever its type is called.
    pub(super) fn contract(&self, decisions: &[String]) -> Contract {
        let kind = &self.artifact_type;
        let is_decision = !decisions.is_empty();
        let (schema, handoff) = schema_and_handoff(if is_decision { "decision" } else { kind });
        let mut schema: Value = serde_json::from_str(schema).unwrap_or_default();
        if is_decision {
            schema["properties"]["status"]["enum"] = json!(decisions);
        }
        let path = self.artifact_json_path.clone();
        Contract {
            kind: kind.clone(),
            path: path.unwrap_or_else(|| format!(".agent/artifacts/{kind}.json")),
            schema,
            handoff_path: self.markdown_summary_path.clone(),
            handoff_template: handoff.to_owned(),
            is_deliverable: false,
            history: None,
        }
    }
}

/// Returns the contract of a type that no file declares.
pub(crate) fn built_in(kind: &str) -> Contract {
    Entry::of_type(kind).contract(&[])
}

/// Returns a type's schema and the template of its handoff. Any object will do for an unknown type.
fn schema_and_handoff(kind: &str) -> (&'static str, &'static str) {
    macro_rules! files {
        ($schema:literal, $handoff:literal) => {
            (
                include_str!(concat!("../../defaults/artifacts/", $schema, ".json")),
                include_str!(concat!("../../defaults/artifacts/", $handoff, ".md.jinja")),
            )
        };
    }
    match kind {
        "plan" => files!("plan", "plan"),
        "development_result" => files!("development_result", "development_result"),
        "decision" => files!("decision", "decision"),
        "issues" => files!("issues", "issues"),
        "fix_result" => files!("fix_result", "development_result"),
        "product_spec" => files!("product_spec", "product_spec"),
        "commit_message" => files!("commit_message", "other"),
        "story_verdict" => files!("story_verdict", "other"),
        "story_choice" => files!("story_choice", "other"),
        "commit_cleanup" => files!("commit_cleanup", "other"),
        _ => (
            r#"{"type":"object"}"#,
            include_str!("../../defaults/artifacts/other.md.jinja"),
        ),
    }
}
