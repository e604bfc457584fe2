//! Takes an artifact from the text that an agent wrote to the files that store it.
//!
//! An *artifact* is the JSON document that a phase's agent hands in, such as a plan. Its
//! [`Contract`] has its schema and its paths. The engine and the agents' tools both accept
//! artifacts, and share this crate so that they judge them alike.

#![warn(missing_docs)]

pub mod templates;

use jiff::Timestamp;
use ralph_model::Contract;
use serde_json::{Value, json};

/// The most schema violations that are reported for one artifact.
const MAX_VIOLATIONS: usize = 20;
/// The most brackets in a text that the JSON5 parser gets. It has no limit on nesting of its own,
/// and would overflow the stack.
const MAX_JSON5_BRACKETS: usize = 128;

/// Parses and validates what an agent wrote. The error has a line for each thing that the agent
/// must correct.
pub fn read(contract: &Contract, written: &str) -> Result<Value, Vec<String>> {
    let accepts_any_text = contract.schema == true;
    let content = match parse(written) {
        Ok(document) => normalize(document, contract),
        Err(_) if accepts_any_text && !written.trim().is_empty() => written.into(),
        Err(error) => return Err(vec![format!("it is not JSON ({error})")]),
    };
    let violations = violations(&contract.schema, &content);
    if violations.is_empty() {
        Ok(content)
    } else {
        Err(violations)
    }
}

/// Returns the path and text of each file that stores an artifact: the JSON, then any handoff.
pub fn files(contract: &Contract, content: &Value, now: Timestamp) -> Vec<(String, String)> {
    let document = if contract.is_deliverable {
        content.clone()
    } else {
        json!({
            "name": contract.kind,
            "type": contract.kind,
            "content": content,
            "created_at": now,
            "updated_at": now,
            "metadata": {},
        })
    };
    let mut files = vec![(contract.path.clone(), format!("{document:#}\n"))];
    if let Some(path) = &contract.handoff_path {
        files.push((path.clone(), templates::handoff(contract, content) + "\n"));
    }
    files
}

/// Reads JSON as models write it: perhaps fenced, commented, loosely quoted, or encoded twice.
pub fn parse(text: &str) -> Result<Value, serde_json::Error> {
    let text = text.trim();
    let fenced = text
        .strip_prefix("```")
        .and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
    let text = fenced.unwrap_or(text);
    let document = match serde_json::from_str(text) {
        Err(error) if text.matches(['[', '{']).count() <= MAX_JSON5_BRACKETS => {
            json5::from_str(text).or(Err(error))?
        }
        strict => strict?,
    };
    Ok(match document {
        Value::String(inner) => serde_json::from_str(&inner).unwrap_or(Value::String(inner)),
        document => document,
    })
}

/// Takes off the envelope that a stored artifact has, drops nulls, and spells the values of `enum`
/// fields as the schema does.
fn normalize(mut document: Value, contract: &Contract) -> Value {
    if document["type"] == contract.kind.as_str() && document["content"].is_object() {
        document = document["content"].take();
    }
    if let Some(fields) = document.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
        for (name, value) in fields {
            let allowed = contract.schema["properties"][name]["enum"].as_array();
            let mut words = allowed.into_iter().flatten().filter_map(Value::as_str);
            let answer = value.as_str().unwrap_or_default().trim();
            if let Some(word) = words.find(|word| word.eq_ignore_ascii_case(answer)) {
                *value = word.into();
            }
        }
    }
    document
}

/// Returns a line for each place where `content` violates `schema`.
fn violations(schema: &Value, content: &Value) -> Vec<String> {
    let validator = match jsonschema::validator_for(schema) {
        Ok(validator) => validator,
        Err(error) => return vec![format!("its schema cannot be used: {error}")],
    };
    let describe = |error: jsonschema::ValidationError| {
        let subject = match error.instance_path().as_str().trim_start_matches('/') {
            "" => "the artifact".to_owned(),
            pointer => format!("`{}`", pointer.replace('/', ".")),
        };
        let message = error.masked_with(subject.clone()).to_string();
        if message.contains(&subject) {
            message
        } else {
            format!("in {subject}, {message}")
        }
    };
    let errors = validator.iter_errors(content);
    errors.take(MAX_VIOLATIONS).map(describe).collect()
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
