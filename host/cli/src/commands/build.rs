//! `ralph build`, `auto` and `run-next`: work through a PRD's stories.

use ralph_app::agents::choice;
use ralph_app::build::{BuildPlan, BuildRequest};
use ralph_app::{App, RunSpec};
use ralph_config::{Flags, StoryFlags};
use ralph_model::text::{count, headline};
use ralph_model::{Bucket, Diagnostic, Story};
use ralph_process::real_path;
use serde_json::json;

use crate::args::{BuildArgs, Format};
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

/// Builds stories, for at most `iterations` iterations if that is given.
pub(crate) fn run(args: BuildArgs, iterations: Option<u32>) -> CommandResult {
    build(args, iterations, |_, _| Ok(()))
}

/// Builds stories, and saves any agent that is named as the project's choice.
pub(crate) fn run_and_save_agent(args: BuildArgs, iterations: Option<u32>) -> CommandResult {
    build(args, iterations, choice::save_for_project)
}

/// `save_agent` is called if the flags name an agent, once it is known that the build can start.
fn build(
    BuildArgs { options, run }: BuildArgs,
    iterations: Option<u32>,
    save_agent: fn(&App, &Flags) -> Result<(), Diagnostic>,
) -> CommandResult {
    let app = terminal::app_for_stories()?;
    let format = run.format;
    let mut flags = run.over(Flags::default());
    flags.limits.jobs = options.jobs.map(|it| it.0);
    let stories = StoryFlags {
        prd: options.prd,
        tracker: options.tracker,
        progress: options.progress.as_deref().map(real_path),
        iterations,
        done_before: 0,
        no_commit: options.no_commit,
        include_revise: options.include_revise,
        attempts: options.attempts,
        after_failure: options.after_failure,
        is_assigned: false,
    };
    let request = BuildRequest {
        flags,
        stories,
        branch: options.branch.into(),
        dry_run: options.dry_run,
    };
    let plan = BuildPlan::new(&app, request)?;
    if !plan.has_work {
        return Ok(explain_idleness(&plan));
    } else if plan.is_dry_run {
        return Ok(dry_run(&app, plan, format));
    }
    let flags = plan.flags.clone();
    choice::ask_on_first_use(&app, &flags)?;
    let prepared = plan.prepare(&app)?;
    if flags.names_agents() {
        save_agent(&app, &flags)?;
    }
    Ok(prepared.run(&format)?.result.into())
}

/// Says why there is nothing to build.
fn explain_idleness(plan: &BuildPlan) -> Status {
    if let Some(obstacle) = plan.obstacle() {
        display::error(&obstacle);
        return Status::WorkLeft;
    }
    let backlog = &plan.prd.backlog;
    let stories = match backlog.stories.len() {
        0 => {
            display::note("Nothing to build: the backlog is empty.");
            return Status::Done;
        }
        1 => "one story is".to_owned(),
        all => format!("{} are all", count(all, "story")),
    };
    let has_skipped = backlog.buckets().any(|(_, it)| it == Bucket::Skipped);
    let state = if has_skipped {
        "done or skipped"
    } else {
        "marked done"
    };
    display::note(&format!("Nothing to build: the PRD's {stories} {state}."));
    Status::Done
}

/// Says what a build would do. That needs no agent, so a missing one is only a warning.
fn dry_run(app: &App, plan: BuildPlan, format: Format) -> Status {
    let spec = RunSpec::load(app, plan.flags).inspect_err(|error| app.warn(&error.message));
    let workflow = spec.ok().map(|it| it.workflow);
    let checks = workflow.iter().flat_map(|it| &it.checks);
    let checks: Vec<_> = checks.map(|check| &check.command).collect();
    if format.json {
        display::json(&json!({ "next": plan.next.map(|story| story.id), "checks": checks }));
        return Status::Done;
    }
    display::line("This is a dry run: no agent starts, and nothing changes.");
    if let Some(Story { id, title, .. }) = &plan.next {
        display::field("Next", &format!("{id}: {}", headline(title, 100)));
    }
    if let Some(workflow) = &workflow {
        display::field("Agents", &ralph_app::describe_agents(workflow));
    }
    for command in checks {
        display::field("Check", command);
    }
    Status::Done
}
