//! Tests of the engine together with the real configuration and the bundled plugins.
//!
//! Only the world is simulated. Start with [`harness::Project`] to write such a test.

mod artifacts;
mod budgets;
mod checks;
mod fan_out;
mod guards;
mod harness;
mod loops;
mod markdown_tasks;
mod other_chains;
mod parallel_stories;
mod people;
mod pipeline;
mod pipeline_forms;
mod prd_formats;
mod races;
mod random_pipelines;
mod recovery;
mod reviews;
mod roles;
mod routing;
mod simulation;
mod stories;
mod unruly;
mod user_templates;
mod verification;
