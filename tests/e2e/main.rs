//! End-to-end tests: the built `ralph`, real components and real git. One binary, so one link.
#![expect(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests")]

mod artifacts;
mod bad_input;
mod budgets;
mod checks;
mod commands;
mod crashes;
mod engine;
mod engine_properties;
mod git_layouts;
mod git_ownership;
mod git_settings;
mod guards;
mod loops;
mod output;
mod parsers;
mod people;
mod pipeline;
mod plugins;
mod prd_formats;
mod real_agents;
mod real_faults;
mod recovery;
mod resume;
mod sandbox;
mod schedule;
mod stories;
mod story_commands;
mod story_settings;
mod support;
mod survivors;
mod undo;
mod watchdog;
