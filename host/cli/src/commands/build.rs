//! `ralph build`, `auto` and `run-next`: work through a PRD's stories.

use std::path::Path;

use jiff::Timestamp;
use ralph_config::{Flags, Mode, StoryFlags};
use ralph_engine::unfinished_reason;
use ralph_model::text::{count, headline, list};
use ralph_model::{Backlog, Diagnostic, SandboxSettings, Story, Workflow};
use serde_json::json;

use crate::args::{BuildArgs, Format, absolute};
use crate::commands::choose_agent;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::machine::{AppContext, runner_of};
use crate::prd::Prd;
use crate::session::Session;
use crate::target::Target;
use crate::{branch, display, moved, workflow};

pub(crate) fn run(args: BuildArgs, iterations: Option<u32>) -> Result<Status, Diagnostic> {
    build(args, iterations, |_, _| Ok(()))
}

pub(crate) fn run_and_save_agent(
    args: BuildArgs,
    iterations: Option<u32>,
) -> Result<Status, Diagnostic> {
    build(args, iterations, |machine, flags| {
        if flags.names_agents() {
            choose_agent::save_for_project(machine, flags)
        } else {
            Ok(())
        }
    })
}

fn build(
    BuildArgs { options, run }: BuildArgs,
    iterations: Option<u32>,
    before_start: impl FnOnce(&AppContext, &Flags) -> Result<(), Diagnostic>,
) -> Result<Status, Diagnostic> {
    let (machine, format) = (AppContext::for_stories()?, run.format);
    moved::follow(&machine)?;
    let (settings, mut named) = (
        machine.story_settings()?,
        options.prd.as_deref().map(absolute),
    );
    let is_dry_run = options.dry_run || settings.switch("RALPH_DRY_RUN")?;
    let of_backlog = || {
        let path = Prd::locate(&machine, named.as_deref())?;
        let backlog = Prd::read(&machine, named.insert(path).clone())?.backlog;
        match backlog.branch {
            None if options.branch.worktree => {
                branch_to_go_on(&machine, named.as_deref(), &backlog)
            }
            branch => Ok(branch),
        }
    };
    let delivery = match is_dry_run {
        true => None,
        false => branch::enter(
            &machine,
            &options.branch,
            &run.clone().over(Flags::default()),
            of_backlog,
        )?,
    };
    // It knows whose change is whose, how often each story has failed, and what was asked.
    let worktree = delivery.as_ref().and_then(|it| it.worktree.as_deref());
    let is_in_place = run.clone().over(Flags::default()).in_place;
    let earlier = StoredRun::of_stories_with(&machine, |it| it.worktree() == worktree)?
        .filter(|it| !moved::has_lost_checkout(&it.dir))
        .filter(|it| !is_in_place || !Target::is_saved_in(&it.dir))
        .filter(|it| it.has_loose_ends() || misjudges_waiting_stories(&machine, it));
    let path = match (&named, earlier.as_ref().and_then(StoredRun::prd)) {
        (None, Some(path)) if settings.find_prds()?.is_empty() => path.to_owned(),
        _ => Prd::locate(&machine, named.as_deref())?,
    };
    let earlier = earlier.filter(|it| it.prd() == Some(&path));
    let story_flags = StoryFlags {
        prd: Some(path.clone()),
        progress: options.progress.as_deref().map(absolute),
        iterations,
        done_before: earlier.as_ref().map_or(0, |it| it.state.history().ended()),
        no_commit: options.no_commit,
        include_revise: options.include_revise,
        attempts: options.attempts,
        after_failure: options.after_failure,
    };
    let prd = match earlier
        .as_ref()
        .map(StoredRun::trusted_prd)
        .transpose()?
        .flatten()
    {
        Some(bytes) => Prd::parse(&machine, path, &bytes)?,
        None => Prd::read(&machine, path)?,
    };
    prd.backlog
        .warnings()
        .iter()
        .take(20)
        .for_each(|warning| display::warning(warning));
    let next = prd.backlog.next(
        &settings.eligibility(&story_flags)?,
        Timestamp::now(),
        |_| false,
    );
    let has_more = |it: &StoredRun| {
        it.state.history().has_open_iteration()
            || (it.state.has_undelivered_commits() && !has_waiting_branch(&machine, it))
            || it.open_questions().len() < it.state.history().questions().len()
    };
    if next.is_none() && !earlier.as_ref().is_some_and(has_more) {
        return Ok(nothing_to_take(&prd));
    }

    let mut flags = run.over(Flags {
        mode: Mode::Stories(story_flags),
        delivery,
        ..Flags::default()
    });
    flags.limits.jobs = options.jobs.map(|it| it.0);
    if is_dry_run {
        return Ok(dry_run(
            next,
            workflow::load(&machine, &flags, None),
            format,
        ));
    }
    choose_agent::on_first_use(&machine, &flags)?;
    let reloaded = earlier
        .as_ref()
        .is_some_and(|it| flags.reshapes(&it.flags) || it.state.result().is_some());
    let workflow = match &earlier {
        Some(earlier) => earlier.workflow(&machine, &flags, reloaded)?,
        None => workflow::load(&machine, &flags, None)?,
    };
    let mut session = Session::prepare(&machine, workflow, flags.clone())?;
    session.renews_budget = true;
    before_start(&machine, &flags)?;
    match earlier {
        Some(earlier) => session.resume(earlier.dir, reloaded, format),
        None => session.start(format),
    }
    .map(Status::from)
}

/// Whether a new run would be wrong about stories that this one has not delivered. It would build
/// them again although they wait on its branch, or skip them although the user has deleted that.
fn misjudges_waiting_stories(machine: &AppContext, earlier: &StoredRun) -> bool {
    let path = earlier
        .prd()
        .filter(|_| earlier.state.has_undelivered_commits());
    let Some(prd) = path.and_then(|path| Prd::read(machine, path.to_owned()).ok()) else {
        return false;
    };
    let history = earlier.state.history();
    let are_open = prd
        .backlog
        .unfinished()
        .any(|story| history.has_finished(story));
    are_open == has_waiting_branch(machine, earlier)
}

fn has_waiting_branch(machine: &AppContext, earlier: &StoredRun) -> bool {
    let repository = machine.repository(&SandboxSettings::default()).ok();
    let found = repository.zip(earlier.state.waiting_branch());
    found.is_some_and(|(repository, name)| repository.has_branch(name).unwrap_or(false))
}

/// The branch of the last build with `--worktree`, if that is unfinished.
fn branch_to_go_on(
    machine: &AppContext,
    prd: Option<&Path>,
    backlog: &Backlog,
) -> Result<Option<String>, Diagnostic> {
    let earlier = StoredRun::of_stories_with(machine, |it| it.worktree().is_some())?;
    let Some(earlier) = earlier.filter(|it| it.prd() == prd && runner_of(&it.dir).is_none()) else {
        return Ok(None);
    };
    let Some(branch) = earlier.flags.delivery.as_ref().map(|it| it.branch.clone()) else {
        return Ok(None);
    };
    if earlier.is_unfinished() {
        return Ok(Some(branch));
    }
    let is_done_there = |story: &&Story| earlier.state.history().has_finished(story);
    let unmerged = list(backlog.unfinished().filter(is_done_there).map(|it| &it.id));
    if unmerged.is_empty() || earlier.state.undone_from().is_some() {
        return Ok(None);
    }
    Err(Diagnostic::new(
        format!("the branch `{branch}` has finished {unmerged}, which would be built again"),
        format!(
            "Merge it, go on there with `--branch={branch}`, or name a new branch to start afresh."
        ),
    ))
}

fn nothing_to_take(prd: &Prd) -> Status {
    match unfinished_reason(&prd.backlog) {
        Some(problem) => {
            display::problem(&problem);
            Status::WorkLeft
        }
        None => {
            display::note(&format!(
                "Nothing to build: the PRD's {} marked done.",
                match prd.backlog.stories.len() {
                    1 => "one story is".to_owned(),
                    all => format!("{} are all", count(all, "story")),
                }
            ));
            Status::Done
        }
    }
}

/// It needs no agent, so one that is missing is only a warning.
fn dry_run(next: Option<&Story>, workflow: Result<Workflow, Diagnostic>, format: Format) -> Status {
    let workflow = workflow
        .inspect_err(|problem| display::warning(&problem.message))
        .ok();
    let checks: Vec<_> = workflow
        .iter()
        .flat_map(|it| &it.checks)
        .map(|check| &check.command)
        .collect();
    if format.json {
        display::json(&json!({ "next": next.map(|story| &story.id), "checks": checks }));
        return Status::Done;
    }
    display::line("This is a dry run: no agent starts, and nothing changes.");
    next.iter()
        .for_each(|it| display::field("Next", &format!("{}: {}", it.id, headline(&it.title, 100))));
    workflow
        .iter()
        .for_each(|it| display::field("Agents", &display::agents(it)));
    checks
        .iter()
        .for_each(|command| display::field("Check", command));
    Status::Done
}
