//! The `[worktree]` table, as it is written. Its doc comments are what an editor shows.

use bytesize::ByteSize;
use ralph_model::WorktreeSettings;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;

/// How a run's own copy of your checkout is made.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Worktree {
    /// A shell line that runs once in a fresh copy, in the sandbox, such as `npm ci`.
    setup: Option<String>,
    /// Ignored files, folders or patterns that are copied even past `copy_limit`, such as `.env`.
    copy: Vec<String>,
    /// The most that is copied of files that git does not track. Default: `"2GiB"`.
    copy_limit: Option<Size>,
}

impl Worktree {
    pub(crate) fn settings(&self) -> WorktreeSettings {
        WorktreeSettings {
            setup: self.setup.clone(),
            copy: self.copy.clone(),
            copy_limit: self.copy_limit.map(|it| it.bytes),
        }
    }
}

/// A number of bytes, or such as `500MB` or `2GiB`.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "crate::schema::Size")]
struct Size {
    bytes: u64,
}

impl TryFrom<Value> for Size {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let bytes = match value {
            Value::Integer(bytes) => u64::try_from(bytes).ok(),
            Value::String(text) => text.trim().parse::<ByteSize>().ok().map(|it| it.as_u64()),
            _ => None,
        };
        bytes
            .map(|bytes| Self { bytes })
            .ok_or("not a size, such as \"500MB\", \"2GiB\" or a number of bytes")
    }
}
