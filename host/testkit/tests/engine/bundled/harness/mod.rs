//! Runs a project's configuration with the bundled plugins, on the testkit's in-memory ports.
//!
//! A test describes a [`Project`], says what its [`Agent`] does in some phases, and then asks the
//! [`Run`] what happened. Tests of routing alone use the lighter [`ScriptedPipeline`].

mod agent;
mod pipeline_files;
mod plugins;
mod project;
mod run;
mod scripted_pipeline;

pub(crate) use agent::Agent;
pub(crate) use pipeline_files::{IN_BLOCKS, IN_PHASES, TERMINALS, initials, phase, routes};
pub(crate) use plugins::{RUNTIME, read_backlog};
pub(crate) use project::{CONFIG_SH, PIPELINE_FILE, PRD, Project, story_flags};
pub(crate) use run::Run;
pub(crate) use scripted_pipeline::{Act, ScriptedPipeline, pipeline_workflow};

/// Asserts that `text` contains `wanted`.
#[track_caller]
pub(crate) fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected `{wanted}` in:\n{text}");
}

/// Asserts that `text` does not contain `unwanted`.
#[track_caller]
pub(crate) fn assert_lacks(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "found `{unwanted}` in:\n{text}");
}
