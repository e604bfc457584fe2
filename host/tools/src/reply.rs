//! What a tool answers.

use ralph_model::Halt;
use ralph_process::secrets;
use serde_json::{Value, json};

pub(crate) type Answer<T = Reply> = Result<T, Fault>;

pub struct Reply {
    /// MCP's content blocks.
    pub(crate) blocks: Vec<Value>,
    pub(crate) structured: Option<Value>,
    pub is_error: bool,
}

pub(crate) enum Fault {
    /// For the agent to read.
    Told(String),
    Halt(Halt),
}

impl Reply {
    pub fn text(&self) -> String {
        Vec::from_iter(self.blocks.iter().filter_map(|it| it["text"].as_str())).join("\n")
    }

    pub(crate) fn of(block: Value) -> Self {
        Self {
            blocks: vec![block],
            structured: None,
            is_error: false,
        }
    }

    pub(crate) fn failed(self) -> Self {
        Self {
            is_error: true,
            ..self
        }
    }

    pub(crate) fn masked(mut self) -> Self {
        for text in self.blocks.iter_mut().filter_map(|it| it.get_mut("text")) {
            if let Some(std::borrow::Cow::Owned(masked)) = text.as_str().map(secrets::mask) {
                *text = masked.into();
            }
        }
        self.structured = self
            .structured
            .and_then(|it| serde_json::from_str(&secrets::mask(&it.to_string())).ok());
        self
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        let mut block = json!({"type": "text"});
        block["text"] = text.into();
        Self::of(block)
    }
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        value.to_string().into()
    }
}

impl From<String> for Fault {
    fn from(text: String) -> Self {
        Self::Told(text)
    }
}

impl From<&str> for Fault {
    fn from(text: &str) -> Self {
        Self::Told(text.to_owned())
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Told(match error.kind() {
            std::io::ErrorKind::NotFound => "There is no such file or folder.".to_owned(),
            _ => format!("It failed: {error}."),
        })
    }
}

impl From<Halt> for Fault {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}
