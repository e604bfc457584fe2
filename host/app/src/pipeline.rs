//! Starts a pipeline: a new one, or one that carries on from Ralph Workflow's checkpoint.

use std::path::Path;

use ralph_compat::checkpoint::Checkpoint;
use ralph_config::{CompiledPipeline, Configuration, Flags, Mode};
use ralph_model::text::{headline, list};
use ralph_model::{Diagnostic, ImportedCheckpoint, Phase, RunResult};
use ralph_process::real_path;

use crate::app::App;
use crate::branch::BranchRequest;
use crate::checkout::{Target, UserCheckout, has_lost_checkout};
use crate::resume::{Wanted, select};
use crate::run::{PreparedRun, RunDisplay, RunSpec};
use crate::stored_run::StoredRun;

/// Takes a task through the pipeline as a new run, until that stops.
pub fn run(
    app: &App,
    mut flags: Flags,
    branch: &BranchRequest,
    display: &dyn RunDisplay,
) -> Result<RunResult, Diagnostic> {
    flags.delivery = branch.enter(app, &flags, || Ok(None))?;
    let spec = RunSpec::load(app, flags)?;
    let previous = select(app, Wanted::Named(None))
        .ok()
        .flatten()
        .filter(|it| {
            it.flags.mode == Mode::Pipeline
                && it.flags.worktree() == spec.flags.worktree()
                && it.is_unfinished()
        });
    let prepared = PreparedRun::new(app, spec)?;
    if let Some(StoredRun { dir, .. }) = previous {
        let effect = if Target::is_saved_in(&dir) {
            "this one starts without its uncommitted work"
        } else {
            "whatever it left uncommitted now counts as yours"
        };
        app.warn(format!(
            "run {0} did not finish; {effect}. To carry on with it instead, stop this one and use \
             `ralph resume {0}`",
            dir.id
        ));
    }
    Ok(prepared.run(display)?.result)
}

/// Checks that a new run could start, without starting it. Returns the checkout that it would use.
pub fn dry_run(app: &App, spec: &mut RunSpec) -> Result<UserCheckout, Diagnostic> {
    let checkout = UserCheckout::for_run(app, &spec.workflow, &spec.flags)?;
    checkout.lock_if_ready(app, &spec.flags.mode)?;
    crate::tools::settings(app, &mut spec.configuration)?;
    Ok(checkout)
}

/// Reads the pipeline in `directory`, or else the project's, to look at it. No agent has to be
/// installed.
pub fn read(
    app: &App,
    directory: Option<&Path>,
    flags: &Flags,
) -> Result<CompiledPipeline, Diagnostic> {
    let mut project = app.project.clone();
    let has_pipeline = |directory: &Path| directory.join("pipeline.toml").exists();
    if let Some(directory) = directory {
        let hint = "Name the folder that has `pipeline.toml`, such as `.agent`.";
        let mut directory = crate::named_dir(directory, hint)?;
        // The user may have named the project itself.
        if !has_pipeline(&directory) && directory.join(".agent").is_dir() {
            directory = real_path(&directory.join(".agent"));
        }
        project.pipeline_dir = Some(directory);
    }
    let mut configuration = Configuration::read_deferring_errors(&project, flags)?;
    let pipeline = configuration.inspect_pipeline(app);
    app.warn_of_each(&configuration.warnings);
    let pipeline = pipeline?;
    app.warn_of_each(ralph_artifact::templates::template_warnings(
        &pipeline.workflow,
    ));
    if let Some(directory) = project.pipeline_dir.filter(|it| !has_pipeline(it)) {
        let directory = directory.display();
        app.warn(format!(
            "`{directory}` has no `pipeline.toml`, so this is the bundled policy"
        ));
    }
    Ok(pipeline)
}

/// What `ralph --resume` would carry on.
pub enum Resumable {
    /// An unfinished run of ralph's own.
    Run(Box<StoredRun>),
    /// A run of Ralph Workflow.
    Checkpoint(Checkpoint),
}

/// Finds what `ralph --resume` would carry on.
///
/// An unfinished run comes first, since agents can write a checkpoint. A checkpoint that is older
/// than the latest run has been carried on already.
pub fn find_resumable(app: &App) -> Result<Option<Resumable>, Diagnostic> {
    let latest = select(app, Wanted::Latest)?;
    let latest_at = latest.as_ref().map(|it| it.state.last_at());
    if let Some(run) = latest.filter(StoredRun::is_unfinished) {
        if !has_lost_checkout(&run.dir) {
            return Ok(Some(Resumable::Run(run.into())));
        }
        let id = run.dir.id;
        app.note(format!(
            "Run {id} did not finish, but it was in another checkout at this path."
        ));
    }
    Ok(Checkpoint::newest(&app.project.root, latest_at)?.map(Resumable::Checkpoint))
}

/// Changes `flags` so that a new run starts where the checkpoint's run stood.
pub fn start_from_checkpoint(
    app: &App,
    checkpoint: &Checkpoint,
    flags: &mut Flags,
) -> Result<(), Diagnostic> {
    let file = checkpoint.file;
    let pipeline = app.configuration(flags)?.inspect_pipeline(app)?;
    let workflow = &pipeline.workflow;
    // From a failure, that tool would have gone back to the phase that failed.
    let phase = match (
        workflow.phases.get(checkpoint.phase.as_str()),
        &checkpoint.previous_phase,
    ) {
        (Some(Phase::Failure), Some(failed)) => failed,
        _ => &checkpoint.phase,
    };
    if !workflow.phases.contains_key(phase.as_str()) {
        let phase = headline(phase, 80);
        return Err(Diagnostic::new(
            format!("`{file}` is at the phase `{phase}`, which the policy does not have"),
            "Put the phase back, or leave out `--resume` to start anew.",
        ));
    }
    let mut counters = checkpoint.counters();
    counters.0.retain(|_, value| *value > 0);
    let unknown = counters
        .0
        .extract_if(.., |name, _| !workflow.counters.contains_key(name));
    let unknown = list(unknown.map(|(name, _)| name));
    if !unknown.is_empty() {
        app.warn(format!(
            "the policy has no counter {unknown}, which `{file}` has"
        ));
    }
    // The checkpoint's caps beat the defaults, but not what the user has set for this run.
    for cap in &pipeline.caps {
        let is_default = ["default_max", "developer_iters"].contains(&cap.set_by);
        if cap.is_budget
            && is_default
            && let Some(value) = checkpoint.budget_caps.get(&cap.name)
        {
            flags.counters.insert(cap.name.clone(), *value);
        }
    }
    let mut note = format!("Carrying on from `{file}`.");
    if workflow.entry != phase {
        note += " Whatever is uncommitted counts as that run's work, and will be committed.";
    }
    app.note(note);
    flags.checkpoint = Some(ImportedCheckpoint {
        phase: phase.into(),
        counters,
        source: file.to_owned(),
    });
    Ok(())
}
