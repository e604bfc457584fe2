//! What other tools' commands stand for, where `ralph` accepts them under the same names.

/// A command of Ralph Workflow's that is `ralph smoke` with a default agent.
pub struct SmokeAlias {
    /// The command's name.
    pub command: &'static str,
    /// The agent that it tries, unless another is named.
    pub agent: &'static str,
}

/// All such commands.
pub const SMOKE_ALIASES: [SmokeAlias; 2] = [
    SmokeAlias {
        command: "smoke-interactive-claude",
        agent: "claude-interactive",
    },
    SmokeAlias {
        command: "smoke-interactive-agy",
        agent: "agy/Gemini 3.5 Flash (Medium)",
    },
];
