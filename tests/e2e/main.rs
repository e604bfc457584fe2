//! End-to-end tests of the built `ralph`, which plain `cargo test` runs.
//!
//! They need only git, a shell and the usual Unix tools. A test that needs more belongs in
//! `tests/real`. They are one binary, so that they are linked once.
#![expect(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests")]

// Public, so that a helper which only the other test binary uses is not reported as dead code.
#[path = "../support/mod.rs"]
pub mod support;

mod agy;
mod artifacts;
mod bad_input;
mod branches;
mod budgets;
mod checks;
mod commands;
mod configured_agents;
mod delivery;
mod diagnostic_log;
mod doc_links;
mod git_ownership;
mod git_settings;
mod guards;
mod loops;
mod mcp_server;
mod mcp_upstreams;
mod observers;
mod output;
mod parallel_stories;
mod pieces;
mod pipeline;
mod plugin_authoring;
mod plugin_installing;
mod plugin_registries;
mod plugin_rules;
mod plugins;
mod policy_files;
mod prd_formats;
mod recovery;
mod reference;
mod resume;
mod sandbox;
mod schedule;
mod schedulers;
mod serve;
mod simulate;
mod stored_formats;
mod stories;
mod story_commands;
mod story_settings;
mod tools;
mod trust;
mod undo;
mod verification;
mod watchdog;
mod workflow_flags;
mod worktrees;

/// How long one wait may take before its test fails.
const DEADLINE: std::time::Duration = std::time::Duration::from_secs(120);
