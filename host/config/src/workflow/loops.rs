//! The workflow of a loop.

use ralph_model::{Committer, Diagnostic, Note, Repeat, Workflow};
use serde_json::json;

use super::builder::Builder;
use super::iteration::{self, IterationSettings};
use super::review;
use crate::agents::drains::REVIEW_OFF;
use crate::flags::LoopFlags;
use crate::pipeline::Graph;
use crate::retries::Retries;

/// The most bytes of the memory file that go into a prompt.
const MEMORY_LIMIT: u64 = 24 << 10;

/// Compiles `loop.toml`, and adds what the loop's flags say.
pub(crate) fn build(
    mut builder: Builder,
    task: String,
    flags: &LoopFlags,
) -> Result<Workflow, Diagnostic> {
    let settings = builder.settings;
    let iterations = IterationSettings {
        graph: Graph::Loop,
        repeat: Repeat {
            pause_ms: flags.delay_seconds.saturating_mul(1000),
            ..iteration::repeat(settings)
        },
        max_iterations: flags.max_iterations.saturating_sub(flags.done_before),
        policy: "memory-loop",
        policy_settings: json!({
            "done_before": flags.done_before,
            "max_iterations": flags.max_iterations,
            "memory_path": flags.memory,
            "commits": flags.commit,
        }),
        retries: Retries::default(),
    };
    let mut workflow = iterations.build(&mut builder, task)?;
    // Only the flag turns on a loop's review: `general.review` is for stories.
    match settings.flags.review.as_deref() {
        None | Some(REVIEW_OFF) => review::remove(&mut workflow),
        Some(_) => review::configure(&mut workflow, settings),
    }
    workflow.committer = if flags.commit {
        Committer::Ralph
    } else {
        Committer::Agents
    };
    let memory = Note {
        path: flags.memory.clone(),
        prompt_limit: MEMORY_LIMIT,
    };
    workflow.notes.insert("memory".to_owned(), memory);
    Ok(workflow)
}
