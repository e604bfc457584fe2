//! One artifact, from the text that an agent wrote to the files that keep it.

use jiff::Timestamp;
use ralph_model::Contract;
use serde_json::{Value, json};

use crate::templates::handoff;

const FAULTS_SHOWN: usize = 20;

/// The error has a line for each fault.
pub fn read(contract: &Contract, written: &str) -> Result<Value, Vec<String>> {
    let content = match parse(written) {
        Ok(document) => normalize(document, contract),
        Err(_) if contract.schema == true && !written.trim().is_empty() => written.into(),
        Err(error) => return Err(vec![format!("it is not JSON ({error})")]),
    };
    let faults = faults(&contract.schema, &content);
    if faults.is_empty() {
        Ok(content)
    } else {
        Err(faults)
    }
}

/// Paths and their texts: the JSON, and then any copy in Markdown.
pub fn files(contract: &Contract, content: &Value, now: Timestamp) -> Vec<(String, String)> {
    let envelope = json!({
        "name": contract.kind, "type": contract.kind, "content": content, "created_at": now, "updated_at": now, "metadata": {},
    });
    let document = if contract.is_deliverable {
        content
    } else {
        &envelope
    };
    let copy = contract
        .handoff_path
        .clone()
        .map(|it| (it, format!("{}\n", handoff(contract, content))));
    [(contract.path.clone(), format!("{document:#}\n"))]
        .into_iter()
        .chain(copy)
        .collect()
}

/// Reads JSON as models write it: perhaps fenced, commented, loosely quoted, or encoded twice.
pub fn parse(text: &str) -> Result<Value, serde_json::Error> {
    let text = text.trim();
    let fenced = text
        .strip_prefix("```")
        .and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
    let text = fenced.unwrap_or(text);
    // The loose parser has no limit on nesting, so it gets only what cannot overflow the stack.
    let loosely = |error| {
        let is_shallow = text.matches(['[', '{']).count() <= 128;
        is_shallow
            .then(|| json5::from_str(text).ok())
            .flatten()
            .ok_or(error)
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
            let words = contract.schema["properties"][name]["enum"]
                .as_array()
                .into_iter()
                .flatten();
            let given = value.as_str().unwrap_or_default().trim().to_owned();
            if let Some(word) = words.into_iter().find(|it| {
                it.as_str()
                    .is_some_and(|it| it.eq_ignore_ascii_case(&given))
            }) {
                value.clone_from(word);
            }
        }
    }
    document
}

/// A line for each field at fault.
fn faults(schema: &Value, content: &Value) -> Vec<String> {
    let validator = match jsonschema::validator_for(schema) {
        Ok(validator) => validator,
        Err(error) => return vec![format!("its schema cannot be used: {error}")],
    };
    let describe = |error: jsonschema::ValidationError| {
        let path = error
            .instance_path()
            .as_str()
            .trim_start_matches('/')
            .replace('/', ".");
        let subject = if path.is_empty() {
            "the artifact".to_owned()
        } else {
            format!("`{path}`")
        };
        let message = error.masked_with(subject.clone()).to_string();
        if message.contains(&subject) {
            message
        } else {
            format!("in {subject}, {message}")
        }
    };
    validator
        .iter_errors(content)
        .take(FAULTS_SHOWN)
        .map(describe)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sloppy_json_is_read() {
        for text in [
            r#"{"a":[1]}"#,
            "```json\n{\"a\":[1]}\n```",
            "{a: [1,], // why\n}",
            r#""{\"a\":[1]}""#,
        ] {
            assert_eq!(parse(text).unwrap(), json!({"a": [1]}), "{text}");
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(parse(&format!("/**/{}", "[".repeat(1_000_000))).is_err());
        assert!(
            parse(&"[".repeat(1_000_000))
                .unwrap_err()
                .to_string()
                .contains("recursion limit")
        );
    }
}
