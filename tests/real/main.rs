//! Tests of the built `ralph` that need more than git and a shell, or that take long.
//!
//! They use real agents, browsers, servers, toolchains and each sandbox tier. Run them with
//! `cargo test --test real`. A test fails if its tool is missing; `.ci/run` installs them all.
#![expect(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests")]

// Public, so that a helper which only the other test binary uses is not reported as dead code.
#[path = "../support/mod.rs"]
pub mod support;

mod acp;
mod acp_stand_in;
mod agy;
mod budgets;
mod checks;
mod crashes;
mod dashboard;
mod dashboard_server;
mod doc_examples;
mod embedding;
mod fan_out;
mod forges;
mod gaming;
mod git_layouts;
mod git_settings;
mod interleaving;
mod issues;
mod logins;
mod loops;
mod mcp_endpoint;
mod mcp_in_runs;
mod mcp_server;
mod mcp_upstreams;
mod openrouter;
mod output;
mod own_checkout;
mod parallel_stories;
mod people;
mod plugin_authoring;
mod plugin_installing;
mod plugin_registries;
mod plugin_rules;
mod pro_and_traces;
mod providers;
mod pull_requests;
mod real_agents;
mod real_faults;
mod real_programs;
mod real_projects;
mod resume;
mod reviews;
mod sandbox;
mod sandbox_development;
mod sandbox_guarantees;
mod sandbox_home;
mod sandbox_network;
mod sandbox_planted;
#[cfg(target_os = "linux")]
mod sandbox_sockets;
mod schedule;
mod schedulers;
mod serve;
mod snapshots;
mod source_programs;
mod stored_formats;
mod stories;
mod survivors;
mod task_tools;
mod terminal;
mod terminal_layout;
mod trust;
mod verification;
mod watchdog;
mod webhooks_and_questions;
mod worktrees;

/// How long one wait may take before its test fails.
const DEADLINE: std::time::Duration = std::time::Duration::from_secs(600);
