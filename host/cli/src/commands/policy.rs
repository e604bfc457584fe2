//! Looking at a policy and its settings, with no agent.

use std::path::Path;

use ralph_config::{CYCLE_BUDGET, Configuration, Flags, Policy};
use ralph_engine::CallBounds;
use ralph_model::text::count;
use ralph_model::{Agent, Diagnostic, Phase, Workflow};
use serde_json::{Value, json};

use crate::args::{Format, Picture, absolute};
use crate::display;
use crate::exit::Status;
use crate::machine::AppContext;
use crate::site::RunCheckout;

/// The one in `folder`, or else the project's. It shows any warnings.
pub(crate) fn read(
    directory: Option<&Path>,
    flags: &Flags,
) -> Result<(AppContext, Policy), Diagnostic> {
    let mut machine = AppContext::here()?;
    if let Some(directory) = directory.filter(|it| !it.is_dir()) {
        return Err(Diagnostic::new(
            format!("there is no folder `{}`", directory.display()),
            "Name the folder that has `pipeline.toml`, such as `.agent`.",
        ));
    }
    let is_project = |it: &Path| !it.join("pipeline.toml").exists() && it.join(".agent").is_dir();
    machine.project.policy_dir = directory.map(|it| {
        absolute(&if is_project(it) {
            it.join(".agent")
        } else {
            it.to_owned()
        })
    });
    let mut configuration = Configuration::read_for_policy(&machine.project, flags)?;
    let policy = configuration.policy(&machine);
    configuration
        .warnings
        .iter()
        .for_each(|it| display::warning(it));
    let policy = policy?;
    ralph_engine::template_faults(&policy.workflow)
        .iter()
        .for_each(|it| display::warning(it));
    if let Some(directory) = machine
        .project
        .policy_dir
        .as_ref()
        .filter(|it| !it.join("pipeline.toml").exists())
    {
        display::warning(&format!(
            "`{}` has no `pipeline.toml`, so this is the bundled policy",
            directory.display()
        ));
    }
    Ok((machine, policy))
}

pub(crate) fn check(policy: &Policy, format: Format) -> Status {
    if format.json {
        display::json(&as_json(policy));
    } else {
        display::line("The policy is valid.");
        display::policy_summary(policy);
    }
    Status::Done
}

pub(crate) fn explain(policy: &Policy, picture: Option<Picture>, format: Format) -> Status {
    match picture {
        _ if format.json => display::json(&as_json(policy)),
        Some(Picture::Mermaid) => display::line(&display::mermaid(&policy.workflow)),
        Some(Picture::Text) | None => {
            display::line(&display::ascii(&policy.workflow));
            display::explanation(policy);
        }
    }
    Status::Done
}

fn as_json(
    Policy {
        workflow,
        sources,
        caps,
        groups,
        drains,
    }: &Policy,
) -> Value {
    let describe = |(name, phase): (&String, &Phase)| match phase.work() {
        None => {
            json!({"name": name, "role": "terminal", "outcome": if *phase == Phase::Success { "success" } else { "failure" }})
        }
        Some(work) => {
            let edges = work.edges.iter().map(|it| json!({"label": it.label, "target": it.target, "declaration": it.declaration, "budget_state": it.condition.as_ref().map(|it| it.1)}));
            json!({
                "name": name, "role": work.role, "policy": work.policy.name, "drain": drains.get(name), "may_edit": work.may_edit,
                "agents": Vec::from_iter(work.chain.agents.iter().map(Agent::id)), "edges": Vec::from_iter(edges),
            })
        }
    };
    json!({
        "kind": if sources.last().is_some_and(|it| it.is_whole) { "whole" } else { "overlay" },
        "sources": sources, "entry": workflow.entry, "phases": Vec::from_iter(workflow.phases.iter().map(describe)),
        "counters": caps, "groups": groups, "max_agent_calls": CallBounds::of(workflow),
    })
}

pub(crate) fn check_config(flags: &Flags, format: Format) -> Result<Status, Diagnostic> {
    let machine = AppContext::here()?;
    let mut configuration = Configuration::read_for_policy(&machine.project, flags)?;
    let checked = configuration
        .check(&machine)
        .and_then(|()| configuration.tools().map(drop));
    configuration
        .warnings
        .iter()
        .for_each(|it| display::warning(it));
    checked?;
    if format.json {
        display::json(&json!({"warnings": configuration.warnings}))
    } else {
        display::line("The configuration is valid.")
    }
    Ok(Status::Done)
}

pub(crate) fn dry_run(
    machine: &AppContext,
    workflow: &Workflow,
    flags: &Flags,
    format: Format,
) -> Result<Status, Diagnostic> {
    let site = RunCheckout::survey(machine, workflow, flags)?;
    drop(site.claim(machine, &flags.mode)?);
    crate::services::settings(machine, flags)?;
    let (cycles, bounds) = (
        workflow.counters.get(CYCLE_BUDGET).map(|it| it.cap),
        CallBounds::of(workflow),
    );
    if format.json {
        display::json(
            &json!({"entry": workflow.entry, "cycles": cycles, "max_agent_calls": bounds}),
        );
        return Ok(Status::Done);
    }
    display::in_force("(dry)", &machine.project.root, workflow, &site.sandbox);
    let cycles = cycles
        .map(|it| format!(", and do at most {}", count(it as usize, "cycle")))
        .unwrap_or_default();
    display::line(&format!(
        "\nThis is a dry run. It would begin with `{}`{cycles}.",
        workflow.entry
    ));
    display::call_bounds(&bounds);
    Ok(Status::Done)
}
