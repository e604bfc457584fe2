//! What other tools' commands stand for, where `ralph` accepts them under the same names.

/// The agent that Ralph Workflow's command `smoke-interactive-claude` tries.
pub const SMOKE_INTERACTIVE_CLAUDE: Option<&str> = Some("claude-interactive");

/// The agent that Ralph Workflow's command `smoke-interactive-agy` tries.
pub const SMOKE_INTERACTIVE_AGY: Option<&str> = Some("agy/Gemini 3.5 Flash (Medium)");
