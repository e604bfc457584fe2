//! `--check-policy`, `--explain-policy`, `--check-config` and `--dry-run`, which look at the
//! pipeline and its settings without starting an agent.

use std::path::Path;

use ralph_app::{App, RunSpec, pipeline};
use ralph_config::{CYCLE_BUDGET, CompiledPipeline, Configuration, Flags};
use ralph_engine::CallBounds;
use ralph_model::text::count;
use ralph_model::{Agent, Edge, Phase};
use serde_json::{Value, json};

use crate::args::{Format, Picture, PolicyArgs};
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

/// Checks the pipeline in `directory`, or else the project's, and sums it up.
pub(crate) fn check(directory: Option<&Path>, flags: &Flags, format: Format) -> CommandResult {
    let pipeline = pipeline::read(&terminal::app()?, directory, flags)?;
    format.json_or_else(&to_json(&pipeline), || {
        display::line("The policy is valid.");
        display::policy_summary(&pipeline);
    });
    Ok(Status::Done)
}

/// Draws the pipeline, and explains its phases.
pub(crate) fn explain(args: &PolicyArgs, flags: &Flags, format: Format) -> CommandResult {
    let pipeline = pipeline::read(&terminal::app()?, args.policy_dir.as_deref(), flags)?;
    format.json_or_else(&to_json(&pipeline), || match args.picture {
        Some(Picture::Mermaid) => display::line(&display::mermaid(&pipeline.workflow)),
        Some(Picture::Text) | None => {
            display::line(&display::ascii(&pipeline.workflow));
            display::explanation(&pipeline);
        }
    });
    Ok(Status::Done)
}

fn to_json(pipeline: &CompiledPipeline) -> Value {
    let workflow = &pipeline.workflow;
    let edge = |edge: &Edge| {
        json!({
            "label": edge.label, "target": edge.target, "declaration": edge.declaration,
            "budget_state": edge.condition.as_ref().map(|(_, state)| state),
        })
    };
    let phases = workflow.phases.iter().map(|(name, phase)| match phase {
        Phase::Success => json!({"name": name, "role": "terminal", "outcome": "success"}),
        Phase::Failure => json!({"name": name, "role": "terminal", "outcome": "failure"}),
        Phase::Work(work) => json!({
            "name": name, "role": work.role, "policy": work.policy.name,
            "drain": pipeline.drains.get(name.as_str()), "may_edit": work.may_edit,
            "agents": Vec::from_iter(work.chain.agents.iter().map(Agent::id)),
            "edges": Vec::from_iter(work.edges.iter().map(edge)),
        }),
    });
    let is_whole = pipeline.sources.last().is_some_and(|it| it.is_whole);
    json!({
        "kind": if is_whole { "whole" } else { "overlay" }, "sources": pipeline.sources,
        "entry": workflow.entry, "phases": Vec::from_iter(phases), "counters": pipeline.caps,
        "groups": pipeline.groups, "max_agent_calls": CallBounds::of(workflow),
    })
}

/// Checks every configuration file.
pub(crate) fn check_config(flags: &Flags, format: Format) -> CommandResult {
    let app = terminal::app()?;
    let mut configuration = Configuration::read_deferring_errors(&app.project, flags)?;
    let checked = configuration
        .check(&app)
        .and_then(|()| configuration.tools());
    app.warn_of_each(&configuration.warnings);
    checked?;
    let json = json!({"warnings": configuration.warnings});
    format.json_or_else(&json, || display::line("The configuration is valid."));
    Ok(Status::Done)
}

/// Shows what would be in force for a run, and how many calls of agents it could make.
pub(crate) fn dry_run(app: &App, flags: Flags, format: Format) -> CommandResult {
    let mut spec = RunSpec::load(app, flags)?;
    let checkout = pipeline::dry_run(app, &mut spec)?;
    let workflow = &spec.workflow;
    let entry = &workflow.entry;
    let cycles = workflow.counters.get(CYCLE_BUDGET).map(|it| it.cap);
    let bounds = CallBounds::of(workflow);
    let json = json!({"entry": entry, "cycles": cycles, "max_agent_calls": bounds});
    format.json_or_else(&json, || {
        display::in_force("(dry)", &app.project.root, workflow, &checkout.sandbox);
        let cap = cycles.map(|it| format!(", and do at most {}", count(it as usize, "cycle")));
        let cap = cap.unwrap_or_default();
        display::line(&format!(
            "\nThis is a dry run. It would begin with `{entry}`{cap}."
        ));
        display::call_bounds(&bounds);
    });
    Ok(Status::Done)
}
