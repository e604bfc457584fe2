//! End-to-end tests: the built `ralph`, real components and real git. One binary, so one link.
#![expect(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests")]

mod artifacts;
mod bad_input;
mod checks;
mod commands;
mod engine;
mod git_layouts;
mod git_ownership;
mod git_settings;
mod guards;
mod loops;
mod parsers;
mod pipeline;
mod plugins;
mod prd_formats;
mod real_agents;
mod resume;
mod sandbox;
mod schedule;
mod stories;
mod story_commands;
mod story_settings;
mod support;
