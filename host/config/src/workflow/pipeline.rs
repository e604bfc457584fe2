//! The workflow of a pipeline run.

use std::collections::BTreeMap;

use ralph_model::{Committer, Diagnostic, Workflow};
use serde::Serialize;

use super::builder::{Builder, Purpose};
use crate::pipeline::{BlockKind, CounterCap, Graph, Pipeline, PipelineSource, Role};

/// A pipeline's workflow, with what its files say beyond that, for showing to the user.
pub struct CompiledPipeline {
    /// The workflow that a run would get.
    pub workflow: Workflow,
    /// The files that count, lowest first.
    pub sources: Vec<PipelineSource>,
    /// The budgets and then the loop counters.
    pub caps: Vec<CounterCap>,
    /// The groups of blocks.
    pub groups: Vec<BlockGroup>,
    /// The drain of each phase, by the phase's name.
    pub drains: BTreeMap<String, String>,
}

/// A group of blocks, as the pipeline file declares it.
#[derive(Debug, Serialize)]
pub struct BlockGroup {
    /// The group's name.
    pub name: String,
    /// Its members, of which the first is where it starts.
    pub children: Vec<String>,
    /// The member whose commit completes a cycle.
    pub completion: String,
    /// The members that are shown as coming before the completion.
    pub before_complete: Vec<String>,
    /// The members that are shown as coming after it.
    pub after_complete: Vec<String>,
}

/// Compiles `pipeline.toml`.
pub(crate) fn build(
    mut builder: Builder,
    task: String,
    purpose: Purpose,
) -> Result<CompiledPipeline, Diagnostic> {
    let compiled = builder.compile(Graph::Pipeline, task, purpose)?;
    let pipeline = &compiled.file.pipeline;
    let mut workflow = compiled.workflow;
    workflow.cycle_cap = pipeline.recovery.cycle_cap.map_or(200, u32::from);
    // A phase with a policy of its own may commit.
    let mut phases = pipeline.phases.values();
    workflow.committer = if phases.any(|it| it.policy.is_some() || it.is(Role::Commit)) {
        Committer::Ralph
    } else {
        Committer::Agents
    };
    if let Some(checkpoint) = &builder.settings.flags.checkpoint {
        workflow.own_files.push(checkpoint.source.as_str().into());
        workflow.own_files.push(".agent/tmp".into());
        workflow.adopts_changes = checkpoint.phase != pipeline.entry();
        workflow.checkpoint = Some(checkpoint.clone());
    }
    let phases = pipeline.phases.iter();
    let drains = phases.filter_map(|(name, phase)| Some((name.clone(), phase.drain.clone()?)));
    Ok(CompiledPipeline {
        workflow,
        groups: groups(pipeline),
        drains: drains.collect(),
        sources: compiled.file.sources,
        caps: compiled.caps,
    })
}

fn groups(pipeline: &Pipeline) -> Vec<BlockGroup> {
    let blocks = pipeline.blocks.iter();
    let groups = blocks.filter(|(_, block)| block.kind == Some(BlockKind::Group));
    let groups = groups.map(|(name, group)| BlockGroup {
        name: name.clone(),
        children: group.child_blocks.clone(),
        completion: group.completion_block.clone().unwrap_or_default(),
        before_complete: group.before_complete.clone(),
        after_complete: group.after_complete.clone(),
    });
    groups.collect()
}
