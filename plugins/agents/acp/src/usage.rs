//! Reads an agent's usage. ACP has only a session's cost, and agents add tokens in their own ways.

use ralph_plugin_sdk::{Event, Usage};
use serde_json::Value;

/// Reads the session's cost from a `usage_update`, whose other figures only measure the context.
pub(super) fn of_session(update: &Value) -> Option<Event> {
    let cost = Some(&update["cost"]).filter(|it| it["currency"] == "USD")?;
    Some(Event::SessionUsage(Usage {
        cost_usd: Some(cost["amount"].as_f64()?),
        ..Usage::NONE
    }))
}

/// Reads an object of token counts.
pub(super) fn of_tokens(tokens: &Value) -> Option<Usage> {
    let count = |key: &str| tokens[key].as_u64().unwrap_or(0);
    let mut usage = Usage {
        input_tokens: tokens["inputTokens"].as_u64()?,
        cache_read_tokens: count("cachedReadTokens"),
        cache_write_tokens: count("cachedWriteTokens"),
        output_tokens: count("outputTokens"),
        cost_usd: None,
    };
    // Only the total shows whether the input includes cached tokens, and the output reasoning.
    let cached = usage
        .cache_read_tokens
        .saturating_add(usage.cache_write_tokens);
    let beyond =
        count("totalTokens").saturating_sub(usage.input_tokens.saturating_add(usage.output_tokens));
    let thoughts = count("thoughtTokens").min(beyond);
    usage.output_tokens = usage.output_tokens.saturating_add(thoughts);
    if beyond - thoughts < cached {
        usage.input_tokens = usage.input_tokens.saturating_sub(cached);
    }
    Some(usage)
}
