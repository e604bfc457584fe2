//! What agents hand in: JSON that is validated, kept in the journal, and mirrored as Markdown.

use ralph_model::{
    Contract, DOCUMENT_LIMIT, Halt, History, Problem, Step, Submission, WorkPhase, text,
};
use serde_json::{Value, json};

use crate::Run;
use crate::templates::handoff;

const FAULTS_SHOWN: usize = 20;

impl Run {
    /// The latest accepted artifact of a type. It comes from the journal, which no agent can edit.
    pub(crate) fn artifact(&self, kind: &str) -> Result<Option<Value>, Halt> {
        let stored = self.state().artifacts.get(kind).cloned();
        stored.map(|stored| self.load(&stored)).transpose()
    }

    pub(crate) fn clear_stale_artifacts(&self, work: &WorkPhase) -> Result<(), Halt> {
        self.remove_artifacts(work.artifact.iter().flat_map(Contract::files))?;
        let state = self.state().clone();
        let history = work
            .artifact
            .as_ref()
            .filter(|it| it.history.as_ref().is_some_and(|it| it.clears) && !state.loops_back);
        self.remove_artifacts(
            history.map(|it| self.history(it)).iter().flatten().map(String::as_str),
        )?;
        let mut kinds = work.clears.clone();
        kinds.retain(|kind| !state.loops_back && state.artifacts.contains_key(kind));
        if kinds.is_empty() {
            return Ok(());
        }
        let cleared = self.workflow.contracts().filter(|contract| kinds.contains(&contract.kind));
        self.remove_artifacts(cleared.flat_map(Contract::files))?;
        self.record(Step::ArtifactsCleared { kinds })
    }

    /// The files that hold earlier versions, oldest first.
    pub(crate) fn history(&self, contract: &Contract) -> Vec<String> {
        let Some(History { folder, .. }) = &contract.history else { return Vec::new() };
        self.ports
            .files
            .list(folder)
            .iter()
            .map(|it| folder.join(it).display().to_string())
            .collect()
    }

    pub(crate) fn remove_artifacts<'a>(
        &self,
        mut paths: impl Iterator<Item = &'a str>,
    ) -> Result<(), Halt> {
        paths.try_for_each(|path| self.ports.files.vacate(path.as_ref())).map_err(|error| {
            let message = format!("failed to clear the way for an artifact: {error}");
            Problem::new(message, "Remove what is in the way. No link may lead out of the project.")
                .into()
        })
    }

    pub(crate) fn collect_artifact(&self, contract: &Contract) -> Result<Submission, Halt> {
        let (kind, path) = (&contract.kind, self.ports.files.absolute(contract.path.as_ref()));
        let invalid = |faults: &[String]| {
            let (path, faults) = (path.display(), faults.join(";\n"));
            Ok(Submission::Invalid(format!(
                "The `{kind}` artifact is not valid: {faults}.\n\nCorrect `{path}`, keeping what was right.",
            )))
        };
        let bytes = match self.ports.files.read(contract.path.as_ref(), DOCUMENT_LIMIT) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => {
                return Ok(Submission::Missing(format!(
                    "The `{kind}` artifact is missing.\n\nWrite it to `{}`, as JSON that fits this schema:\n\n{}",
                    path.display(),
                    contract.schema,
                )));
            }
            Err(error) => return invalid(&[error.to_string()]),
        };
        let written = (self.ports.mask)(&text::decode(&bytes));
        let content = match parse(&written) {
            Ok(document) => normalize(document, contract),
            Err(_) if contract.schema == true && !written.trim().is_empty() => written.into(),
            Err(error) => return invalid(&[format!("it is not JSON ({error})")]),
        };
        let faults = faults(&contract.schema, &content)?;
        if !faults.is_empty() {
            return invalid(&faults);
        }
        self.write_artifact(contract, &content)?;
        self.record(Step::ArtifactAccepted { kind: kind.clone(), content: self.store(&content)? })?;
        Ok(Submission::Accepted(content))
    }

    fn write_artifact(&self, contract: &Contract, content: &Value) -> Result<(), Halt> {
        let (kind, now) = (&contract.kind, self.ports.clock.now());
        let envelope = json!({
            "name": kind, "type": kind, "content": content, "created_at": now, "updated_at": now, "metadata": {},
        });
        let document = if contract.is_deliverable { content } else { &envelope };
        self.ports.files.write(contract.path.as_ref(), format!("{document:#}\n").as_bytes())?;
        if let Some(History { folder, .. }) = &contract.history {
            let name = format!("{}-{:04}.json", self.id, self.state().attempts);
            self.ports.files.write(&folder.join(name), format!("{document:#}\n").as_bytes())?;
        }
        if let Some(path) = &contract.handoff_path {
            self.ports
                .files
                .write(path.as_ref(), format!("{}\n", handoff(contract, content)).as_bytes())?;
        }
        Ok(())
    }
}

/// Reads JSON as models write it: perhaps fenced, commented, loosely quoted, or encoded twice.
fn parse(text: &str) -> Result<Value, serde_json::Error> {
    let text = text.trim();
    let fenced =
        text.strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
    let text = fenced.unwrap_or(text);
    // The loose parser has no limit on nesting, so it gets only what cannot overflow the stack.
    let loosely = |error| {
        let is_shallow = text.matches(['[', '{']).count() <= 128;
        is_shallow.then(|| json5::from_str(text).ok()).flatten().ok_or(error)
    };
    Ok(match serde_json::from_str(text).or_else(loosely)? {
        Value::String(inner) => serde_json::from_str(&inner).unwrap_or(Value::String(inner)),
        document => document,
    })
}

/// Takes off the envelope that a stored artifact has, drops nulls, and gives words from a fixed
/// list the spelling that the schema has.
fn normalize(mut document: Value, contract: &Contract) -> Value {
    if document["type"] == contract.kind.as_str() && document["content"].is_object() {
        document = document["content"].take();
    }
    if let Some(fields) = document.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
        for (name, value) in fields {
            let words =
                contract.schema["properties"][name]["enum"].as_array().into_iter().flatten();
            let given = value.as_str().unwrap_or_default().trim().to_owned();
            if let Some(word) = words
                .into_iter()
                .find(|it| it.as_str().is_some_and(|it| it.eq_ignore_ascii_case(&given)))
            {
                value.clone_from(word);
            }
        }
    }
    document
}

/// A line for each field at fault.
fn faults(schema: &Value, content: &Value) -> Result<Vec<String>, Problem> {
    let validator =
        jsonschema::validator_for(schema).map_err(|error| Problem::from_error(&error))?;
    let describe = |error: jsonschema::ValidationError| {
        let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
        let subject = if path.is_empty() { "the artifact".to_owned() } else { format!("`{path}`") };
        let message = error.masked_with(subject.clone()).to_string();
        if message.contains(&subject) { message } else { format!("in {subject}, {message}") }
    };
    Ok(validator.iter_errors(content).take(FAULTS_SHOWN).map(describe).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sloppy_json_is_read() {
        for text in
            [r#"{"a":[1]}"#, "```json\n{\"a\":[1]}\n```", "{a: [1,], // why\n}", r#""{\"a\":[1]}""#]
        {
            assert_eq!(parse(text).unwrap(), json!({"a": [1]}), "{text}");
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(parse(&format!("/**/{}", "[".repeat(1_000_000))).is_err());
        assert!(parse(&"[".repeat(1_000_000)).unwrap_err().to_string().contains("recursion limit"));
    }
}
