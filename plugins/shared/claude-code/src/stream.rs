//! The lines of `--output-format stream-json`, and of a session's transcript.
//! Unknown types and fields are passed over.

use std::collections::BTreeMap;

use ralph_plugin_sdk::Usage;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// One line. Each `type` has only some of the fields.
#[derive(Deserialize)]
pub(crate) struct Line<'a> {
    #[serde(rename = "type")]
    pub kind: String,
    pub subtype: Option<String>,
    pub session_id: Option<String>,
    /// An object in `assistant` and `user` lines, and text in some `system` lines.
    #[serde(borrow)]
    pub message: Option<&'a RawValue>,
    pub parent_tool_use_id: Option<String>,
    #[serde(alias = "isApiErrorMessage")]
    pub is_api_error_message: Option<bool>,

    pub error_status: Option<u16>,
    pub error: Option<Value>,
    pub content: Option<Value>,
    pub tag: Option<String>,
    pub rate_limit_info: Option<RateLimit>,

    pub result: Option<String>,
    pub is_error: Option<bool>,
    pub errors: Option<Vec<String>>,
    pub api_error: Option<String>,
    pub api_error_status: Option<u16>,
    pub terminal_reason: Option<String>,
    pub permission_denials: Option<Vec<Denial>>,
    pub usage: Option<Tokens>,
    #[serde(alias = "totalCostUSD")]
    pub total_cost_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    pub session_usage: Option<BTreeMap<String, Tokens>>,
    /// This run's usage by model. Unlike `usage` it has subagents' tokens, and unlike `modelUsage`
    /// none from before a resume.
    pub model_usage_since_last_result: Option<BTreeMap<String, Tokens>>,
    pub event: Option<StreamEvent>,
}

/// A piece of a reply, with `--include-partial-messages`.
#[derive(Deserialize)]
pub(crate) struct StreamEvent {
    /// The reply's final count, in `message_delta`.
    pub usage: Option<Tokens>,
}

/// The `message` of an `assistant` or `user` line.
#[derive(Deserialize)]
pub(crate) struct Message<'a> {
    #[serde(default)]
    pub model: String,
    pub id: Option<String>,
    pub usage: Option<Tokens>,
    #[serde(borrow)]
    pub content: Vec<Block<'a>>,
}

/// One block of a message: text, reasoning, a tool call or a tool's result.
#[derive(Deserialize)]
pub(crate) struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, alias = "thinking")]
    pub text: String,
    #[serde(default, alias = "tool_use_id")]
    pub id: String,
    #[serde(default)]
    pub name: String,
    #[serde(borrow)]
    pub input: Option<&'a RawValue>,
    /// Text, or a list of blocks.
    pub content: Option<Value>,
    pub is_error: Option<bool>,
}

/// The state of the plan's usage limit.
#[derive(Deserialize)]
pub(crate) struct RateLimit {
    pub status: String,
    #[serde(rename = "resetsAt")]
    pub resets_at: Option<u64>,
    #[serde(default, rename = "isUsingOverage")]
    pub is_using_overage: bool,
}

/// A tool call that was not permitted.
#[derive(Deserialize)]
pub(crate) struct Denial {
    pub tool_name: String,
}

/// Token counts, in either of the two spellings that lines have.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Tokens {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    output_tokens: Option<u64>,
    #[serde(rename = "costUSD")]
    cost_usd: Option<f64>,
}

impl Tokens {
    pub(crate) fn usage(self) -> Usage {
        Usage {
            input_tokens: self.input_tokens.unwrap_or(0),
            cache_read_tokens: self.cache_read_input_tokens.unwrap_or(0),
            cache_write_tokens: self.cache_creation_input_tokens.unwrap_or(0),
            output_tokens: self.output_tokens.unwrap_or(0),
            cost_usd: self.cost_usd,
        }
    }
}
