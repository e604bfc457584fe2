//! Chooses which earlier run a command carries on.

use std::path::Path;

use ralph_compat::loop_dir::LoopDir;
use ralph_config::Mode;
use ralph_model::{Diagnostic, RunResult};

use crate::app::App;
use crate::checkout::{Target, has_lost_checkout};
use crate::stored_run::{StoredRun, is_pruned};

/// The run that a command is looking for.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    /// The run or loop with this id, or with none the project's latest: `ralph resume`.
    Named(Option<&'a str>),
    /// The project's latest pipeline or build that got under way: `ralph --resume`.
    Latest,
    /// The project's latest build, unless it has been undone.
    LatestBuild(BuildPlace<'a>),
    /// The latest build in a place, if a new one there would miss what it knows: `ralph build`.
    Build {
        /// The `--worktree` path of the new build, if it has one.
        worktree: Option<&'a Path>,
        /// Whether the new build has `--in-place`.
        in_place: bool,
    },
    /// The run that holds a loop's journal, if it still fits the loop's files.
    Loop(&'a LoopDir),
}

/// Where a build works.
#[derive(Clone, Copy)]
pub(crate) enum BuildPlace<'a> {
    /// On any branch.
    Anywhere,
    /// On any branch with `--worktree`.
    AnyWorktree,
    /// On the branch with this `--worktree` path, or with none on the user's.
    At(Option<&'a Path>),
}

/// Finds the run that is wanted.
///
/// A search for the latest fails at a journal that cannot be read, or an older run would be taken
/// for the latest.
pub(crate) fn select(app: &App, wanted: Wanted<'_>) -> Result<Option<StoredRun>, Diagnostic> {
    let newest_first = app.project_runs().filter(|dir| !is_pruned(dir));
    match wanted {
        Wanted::Named(id) => StoredRun::read(app.find_run(id)?).map(Some),
        Wanted::Latest => {
            for dir in newest_first {
                let run = StoredRun::read(dir)?;
                let has_begun =
                    run.state.has_begun() || run.state.result() != Some(RunResult::Unstartable);
                let is_of_a_kind = matches!(run.flags.mode, Mode::Pipeline | Mode::Stories(_));
                if has_begun && is_of_a_kind && !run.flags.is_assigned() {
                    return Ok(Some(run));
                }
            }
            Ok(None)
        }
        Wanted::LatestBuild(place) => {
            for dir in newest_first {
                let hint = format!(
                    "To go on without that run, move `{}` away.",
                    dir.path.display()
                );
                let run = StoredRun::read(dir).map_err(|it| Diagnostic::new(it.message, hint))?;
                let is_there = match place {
                    BuildPlace::Anywhere => true,
                    BuildPlace::AnyWorktree => run.flags.worktree().is_some(),
                    BuildPlace::At(worktree) => run.flags.worktree() == worktree,
                };
                if matches!(run.flags.mode, Mode::Stories(_))
                    && is_there
                    && !run.flags.is_assigned()
                {
                    return Ok(Some(run).filter(|it| !it.is_undone()));
                }
            }
            Ok(None)
        }
        Wanted::Build { worktree, in_place } => {
            let latest = select(app, Wanted::LatestBuild(BuildPlace::At(worktree)))?;
            Ok(latest.filter(|run| {
                let works_elsewhere =
                    has_lost_checkout(&run.dir) || (in_place && Target::is_saved_in(&run.dir));
                !works_elsewhere && (run.has_loose_ends() || would_be_misjudged(app, run))
            }))
        }
        Wanted::Loop(dir) => {
            let iterations = dir.state()?.iteration;
            let run = dir.extras()?.run.and_then(|id| app.runs().find(&id));
            // Another tool may have done iterations since, or `workdir` may have been edited.
            Ok(run.and_then(|it| StoredRun::read(it).ok()).filter(|run| {
                iterations <= run.flags.mode.iterations_before() + run.state.history().ended()
                    && run.state.project() == app.project.root
                    && run.is_unfinished()
            }))
        }
    }
}

/// Whether a new build would be wrong about the stories that `run` has finished and not delivered.
/// It would build them again although they wait on that run's branch, or skip them although the
/// user has deleted the branch.
fn would_be_misjudged(app: &App, run: &StoredRun) -> bool {
    if !run.state.has_undelivered_commits() {
        return false;
    }
    let Ok(Some(prd)) = run.read_prd(app) else {
        return false;
    };
    let history = run.state.history();
    let are_open_in_prd = prd.backlog.unfinished().any(|it| history.has_finished(it));
    are_open_in_prd == run.has_waiting_branch(app)
}
