//! The lines of `--output-format stream-json`, and of a session's transcript.
//! Unknown types and fields are passed over.

use std::collections::BTreeMap;

use ralph_plugin_sdk::Usage;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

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
}

#[derive(Deserialize)]
pub(crate) struct Message<'a> {
    pub id: Option<String>,
    pub usage: Option<Tokens>,
    #[serde(borrow)]
    pub content: Vec<Block<'a>>,
}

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

#[derive(Deserialize)]
pub(crate) struct RateLimit {
    pub status: String,
    #[serde(rename = "resetsAt")]
    pub resets_at: Option<u64>,
}

#[derive(Deserialize)]
pub(crate) struct Denial {
    pub tool_name: String,
}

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
}

impl Tokens {
    pub(crate) fn added_to(self, sum: Usage) -> Usage {
        let add = |sum: u64, more: Option<u64>| sum.saturating_add(more.unwrap_or(0));
        Usage {
            input_tokens: add(sum.input_tokens, self.input_tokens),
            cache_read_tokens: add(sum.cache_read_tokens, self.cache_read_input_tokens),
            cache_write_tokens: add(sum.cache_write_tokens, self.cache_creation_input_tokens),
            output_tokens: add(sum.output_tokens, self.output_tokens),
            cost_usd: sum.cost_usd,
        }
    }
}
