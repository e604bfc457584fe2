//! A tool's reply, and its errors.

use ralph_model::Halt;
use ralph_process::secrets;
use serde_json::{Value, json};

/// The result of a tool, or of a step in one.
pub(crate) type ToolResult<T = Reply> = Result<T, ToolError>;

/// What a tool returns to the model.
pub struct Reply {
    /// The content, as MCP's content blocks.
    pub(crate) blocks: Vec<Value>,
    /// MCP's structured content, which only the user's servers return.
    pub(crate) structured: Option<Value>,
    /// Whether the call has failed.
    pub is_error: bool,
}

/// Why a tool has not done what it was asked to.
pub(crate) enum ToolError {
    /// An explanation for the model, which can then correct its call.
    Message(String),
    /// A reason to stop the run, of which the model is not told.
    Halt(Halt),
}

impl Reply {
    /// Returns the text of all the blocks, joined by line breaks.
    pub fn text(&self) -> String {
        Vec::from_iter(self.blocks.iter().filter_map(|it| it["text"].as_str())).join("\n")
    }

    /// Makes a reply of one content block.
    pub(crate) fn of(block: Value) -> Self {
        Self {
            blocks: vec![block],
            structured: None,
            is_error: false,
        }
    }

    /// Marks the call as failed.
    pub(crate) fn failed(mut self) -> Self {
        self.is_error = true;
        self
    }

    /// Masks every known secret in the text and the structured content.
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
        // `json!` would copy the text, which can be large.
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

impl From<String> for ToolError {
    fn from(text: String) -> Self {
        Self::Message(text)
    }
}

impl From<&str> for ToolError {
    fn from(text: &str) -> Self {
        Self::Message(text.to_owned())
    }
}

impl From<std::io::Error> for ToolError {
    fn from(error: std::io::Error) -> Self {
        Self::Message(match error.kind() {
            std::io::ErrorKind::NotFound => "There is no such file or folder.".to_owned(),
            _ => format!("It failed: {error}."),
        })
    }
}

impl From<Halt> for ToolError {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}
