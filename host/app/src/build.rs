//! Works through a PRD's stories, carrying on the last build if that knows something of them.

use std::path::Path;

use jiff::Timestamp;
use ralph_compat::story_settings::StorySettings;
use ralph_config::{BranchFlags, Flags, Mode, StoryFlags};
use ralph_engine::Question;
use ralph_model::text::list;
use ralph_model::{Diagnostic, Story};

use crate::app::App;
use crate::branch::BranchRequest;
use crate::checkout::follow_move;
use crate::prd::{Prd, PrdFinder};
use crate::resume::{BuildPlace, Wanted, select};
use crate::run::{PreparedRun, RunSpec};
use crate::stored_run::{StoredRun, runner_of};

/// The most warnings about a PRD that are worth showing.
const MOST_WARNINGS: usize = 20;

/// What the user has asked to have built.
#[derive(Default)]
pub struct BuildRequest {
    /// The agents, checks and limits. Its mode and delivery are filled in here.
    pub flags: Flags,
    /// The PRD, if one is named, and how its stories are taken.
    pub stories: StoryFlags,
    /// The branch to work on.
    pub branch: BranchRequest,
    /// Whether to change nothing. `RALPH_DRY_RUN` can ask for that too.
    pub dry_run: bool,
}

/// A build whose PRD has been read, and which is yet to start.
pub struct BuildPlan {
    /// The PRD.
    pub prd: Prd,
    /// The story that would be taken first.
    pub next: Option<Story>,
    /// Whether a story is ready, or the last build has something to finish.
    pub has_work: bool,
    /// Whether the user wants only to be told what would happen.
    pub is_dry_run: bool,
    /// The flags of the run.
    pub flags: Flags,
    /// The build to carry on. It knows how many times each story has failed, and what was asked.
    previous: Option<StoredRun>,
}

impl BuildPlan {
    /// Enters the branch, finds the PRD and reads it.
    pub fn new(app: &App, request: BuildRequest) -> Result<Self, Diagnostic> {
        let BuildRequest {
            mut flags,
            mut stories,
            branch,
            dry_run,
        } = request;
        follow_move(app)?;
        let settings = app.story_settings()?;
        let is_dry_run = dry_run || settings.switch("RALPH_DRY_RUN")?;
        if !is_dry_run {
            flags.delivery = branch.enter(app, &flags, || {
                // Keep the choice, so that a person is not asked for it twice.
                let finder = PrdFinder::new(app, &flags, stories.tracker.as_deref())?;
                stories.prd = finder.locate(stories.prd.as_deref())?;
                let prd = finder.read(stories.prd.as_deref())?;
                match prd.backlog.branch {
                    None if branch.worktree => unfinished_branch(app, &prd),
                    name => Ok(name),
                }
            })?;
        }

        let previous = select(
            app,
            Wanted::Build {
                worktree: flags.worktree(),
                in_place: flags.in_place,
            },
        )?;
        let finder = PrdFinder::new(app, &flags, stories.tracker.as_deref())?;
        let owing = previous.as_ref().filter(|run| run.state.owes_source());
        let owing = owing.map(|run| run.dir.id.clone());
        let previous = previous.filter(|run| is_compatible(run, &finder));
        stories.prd = match &previous {
            Some(run) if stories.prd.is_none() && settings.find_prds()?.is_empty() => {
                run.prd().map(Path::to_owned)
            }
            _ => finder.locate(stories.prd.as_deref())?,
        };
        let previous = previous.filter(|it| it.prd() == stories.prd.as_deref());
        if let Some(id) = owing.filter(|_| previous.is_none()) {
            app.warn(format!(
                "the last build has yet to update its work source; `ralph resume {id}` does that"
            ));
        }
        stories.done_before = previous.as_ref().map_or(0, |it| it.state.history().ended());
        let prd = read_prd(app, &finder, previous.as_ref(), stories.prd.as_deref())?;
        if stories.prd.is_none() {
            stories.tracker = Some(prd.origin.plugin().to_owned());
        }
        app.warn_of_each(prd.backlog.warnings().iter().take(MOST_WARNINGS));

        let next = next_story(&prd, &settings, &stories)?;
        flags.mode = Mode::Stories(stories);
        let has_work =
            next.is_some() || previous.as_ref().is_some_and(|it| has_more_to_do(app, it));
        Ok(Self {
            prd,
            next,
            has_work,
            is_dry_run,
            flags,
            previous,
        })
    }

    /// Reads the configuration and locks the checkout. Each build has the whole budget anew.
    pub fn prepare(self, app: &App) -> Result<PreparedRun<'_>, Diagnostic> {
        let spec = match self.previous {
            Some(run) => {
                let reload = self.flags.needs_reload(&run.flags) || run.state.result().is_some();
                RunSpec::resume(app, run, self.flags, reload)?
            }
            None => RunSpec::load(app, self.flags)?,
        };
        let mut prepared = PreparedRun::new(app, spec)?;
        prepared.renews_budget = true;
        Ok(prepared)
    }

    /// Why stories are left although none can be taken, or `None` if all are done.
    pub fn obstacle(&self) -> Option<Diagnostic> {
        ralph_engine::unfinished_reason(&self.prd.backlog)
    }
}

/// Where a PRD stands, for `ralph status`.
pub struct BuildStatus {
    /// The PRD.
    pub prd: Prd,
    /// The story that a build would take first.
    pub next: Option<Story>,
    /// The questions that agents have asked, and nobody has answered.
    pub questions: Vec<Question>,
}

impl BuildStatus {
    /// Reads the named PRD, or else the project's, and its latest build. `tracker` overrides the
    /// choice of the plugin that reads it.
    pub fn read(
        app: &App,
        named: Option<&Path>,
        tracker: Option<&str>,
    ) -> Result<Self, Diagnostic> {
        let finder = PrdFinder::new(app, &Flags::default(), tracker)?;
        let path = finder.locate(named)?;
        let latest = select(app, Wanted::LatestBuild(BuildPlace::Anywhere))
            .ok()
            .flatten();
        let latest = latest.filter(|it| it.prd() == path.as_deref() && is_compatible(it, &finder));
        let prd = read_prd(
            app,
            &finder,
            latest.as_ref().filter(|it| it.has_loose_ends()),
            path.as_deref(),
        )?;
        let questions = latest.iter().flat_map(StoredRun::open_questions);
        Ok(Self {
            next: next_story(&prd, &app.story_settings()?, &StoryFlags::default())?,
            questions: questions.cloned().collect(),
            prd,
        })
    }
}

/// Whether a build reads its backlog as the user now wants it read. After a kill, a change of the
/// settings or the companions does not count, since it may be an agent's.
fn is_compatible(run: &StoredRun, finder: &PrdFinder<'_>) -> bool {
    let was_killed = run.state.result().is_none();
    run.origin().ok().flatten().is_none_or(|origin| {
        !finder.overrides(&origin) && (was_killed || finder.agrees_with(&origin))
    })
}

/// Reads the backlog as the build that is carried on does, or else as a new one would.
fn read_prd(
    app: &App,
    finder: &PrdFinder<'_>,
    carried_on: Option<&StoredRun>,
    path: Option<&Path>,
) -> Result<Prd, Diagnostic> {
    let prd = carried_on.map_or(Ok(None), |run| run.read_prd(app))?;
    prd.map_or_else(|| finder.read(path), Ok)
}

fn next_story(
    prd: &Prd,
    settings: &StorySettings,
    flags: &StoryFlags,
) -> Result<Option<Story>, Diagnostic> {
    let eligibility = settings.eligibility(flags)?;
    Ok(prd
        .backlog
        .next(&eligibility, Timestamp::now(), |_| false)
        .cloned())
}

/// Whether a build has an iteration to finish, commits or updates to deliver, or an answer to act
/// on.
fn has_more_to_do(app: &App, run: &StoredRun) -> bool {
    let history = run.state.history();
    history.has_open_iteration()
        || run.state.owes_source()
        || (run.state.has_undelivered_commits() && !run.has_waiting_branch(app))
        || run.open_questions().len() < history.questions().len()
}

/// The branch of the last build of this PRD with `--worktree`, if that is unfinished. If it has
/// finished stories that the user has not merged, a new branch would build them again.
fn unfinished_branch(app: &App, prd: &Prd) -> Result<Option<String>, Diagnostic> {
    let latest = select(app, Wanted::LatestBuild(BuildPlace::AnyWorktree))?;
    let latest =
        latest.filter(|it| it.prd() == prd.path(app).as_deref() && runner_of(&it.dir).is_none());
    let Some(run) = &latest else { return Ok(None) };
    let Some(BranchFlags { branch, .. }) = &run.flags.delivery else {
        return Ok(None);
    };
    if run.is_unfinished() {
        return Ok(Some(branch.clone()));
    }
    let is_done_there = |story: &&Story| run.state.history().has_finished(story);
    let unmerged = list(
        prd.backlog
            .unfinished()
            .filter(is_done_there)
            .map(|it| &it.id),
    );
    if unmerged.is_empty() {
        return Ok(None);
    }
    Err(Diagnostic::new(
        format!("the branch `{branch}` has finished {unmerged}, which would be built again"),
        format!(
            "Merge it, go on there with `--branch={branch}`, or name a new branch to start afresh."
        ),
    ))
}
