//! `--resume` and `--inspect-checkpoint`: ralph's own last run, or Ralph Workflow's checkpoint.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_config::{Configuration, Flags, Mode, read_text};
use ralph_model::text::{headline, list};
use ralph_model::{CounterValues, Diagnostic, Handover, Phase, RunResult};
use serde::Deserialize;
use serde_json::json;

use crate::args::Format;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::machine::AppContext;
use crate::{display, moved, prune};

/// Its versions differ in where they write it.
const FILES: [&str; 2] = [".agent/checkpoint.json", "checkpoint.json"];

pub(crate) enum Resumable {
    Run(Box<StoredRun>),
    Checkpoint(Checkpoint),
}

#[derive(Deserialize)]
pub(crate) struct Checkpoint {
    #[serde(skip)]
    file: &'static str,
    phase: String,
    previous_phase: Option<String>,
    #[serde(default)]
    loop_iterations: BTreeMap<String, u32>,
    #[serde(default)]
    outer_progress: BTreeMap<String, u32>,
    #[serde(default)]
    budget_caps: BTreeMap<String, u32>,
}

/// An unfinished run comes first, since agents can write a checkpoint. One that is older than the last run has been taken up.
pub(crate) fn find(machine: &AppContext) -> Result<Option<Resumable>, Diagnostic> {
    let last = last_run(machine)?;
    let last_at = last.as_ref().map(|it| it.state.last_at());
    match last.filter(StoredRun::is_unfinished) {
        Some(run) if moved::has_lost_checkout(&run.dir) => display::note(&format!(
            "Run {} did not finish, but it was in another checkout at this path.",
            run.dir.id
        )),
        Some(run) => return Ok(Some(Resumable::Run(run.into()))),
        None => {}
    }
    let written = |file: &'static str| {
        Some((
            Timestamp::try_from(
                machine
                    .project
                    .root
                    .join(file)
                    .metadata()
                    .ok()?
                    .modified()
                    .ok()?,
            )
            .ok()?,
            file,
        ))
    };
    let newest = FILES
        .into_iter()
        .filter_map(written)
        .max()
        .filter(|(at, _)| last_at.is_none_or(|it| it < *at));
    let Some((_, file)) = newest else {
        return Ok(None);
    };
    let checkpoint =
        serde_json::from_str(&read_text(&machine.project.root.join(file))?.unwrap_or_default());
    let fault = |error| {
        Diagnostic::new(
            format!("`{file}` is no checkpoint: {error}"),
            "Move it away, or leave out `--resume`.",
        )
    };
    Ok(Some(Resumable::Checkpoint(Checkpoint {
        file,
        ..checkpoint.map_err(fault)?
    })))
}

/// A journal that cannot be read is an error, or an older run would be taken for the last.
fn last_run(machine: &AppContext) -> Result<Option<StoredRun>, Diagnostic> {
    for dir in machine
        .project_runs()
        .filter(|it| prune::check_whole(it).is_ok())
    {
        let run = StoredRun::read(dir)?;
        let has_begun = run.state.has_begun() || run.state.result() != Some(RunResult::Unstartable);
        if has_begun && matches!(run.flags.mode, Mode::Pipeline | Mode::Stories(_)) {
            return Ok(Some(run));
        }
    }
    Ok(None)
}

impl Checkpoint {
    fn counters(&self) -> CounterValues {
        CounterValues(
            self.loop_iterations
                .iter()
                .chain(&self.outer_progress)
                .map(|(name, it)| (name.clone(), (*it).min(u32::MAX / 2)))
                .collect(),
        )
    }

    /// `flags`, for a run that starts where this one stood.
    pub(crate) fn hand_over(
        self,
        machine: &AppContext,
        mut flags: Flags,
    ) -> Result<Flags, Diagnostic> {
        let policy = Configuration::read(&machine.project, &flags)?.policy(machine)?;
        let (phases, specs) = (&policy.workflow.phases, &policy.workflow.counters);
        // From a failure it would have gone back to the phase that failed.
        let phase = self
            .previous_phase
            .as_ref()
            .filter(|_| phases.get(&self.phase) == Some(&Phase::Failure))
            .unwrap_or(&self.phase);
        if !phases.contains_key(phase) {
            let message = format!(
                "`{}` is at the phase `{}`, which the policy does not have",
                self.file,
                headline(phase, 80)
            );
            return Err(Diagnostic::new(
                message,
                "Put the phase back, or leave out `--resume` to start anew.",
            ));
        }
        let (counters, unknown): (BTreeMap<_, _>, _) = self
            .counters()
            .0
            .into_iter()
            .filter(|(_, it)| *it > 0)
            .partition(|(name, _)| specs.contains_key(name));
        if !unknown.is_empty() {
            display::warning(&format!(
                "the policy has no counter {}, which `{}` has",
                list(unknown.keys()),
                self.file
            ));
        }
        for cap in policy
            .caps
            .iter()
            .filter(|it| it.is_budget && ["default_max", "developer_iters"].contains(&it.set_by))
        {
            flags.counters.extend(
                self.budget_caps
                    .get(&cap.name)
                    .map(|it| (cap.name.clone(), *it)),
            );
        }
        let work = if *phase == policy.workflow.entry {
            ""
        } else {
            " Whatever is uncommitted counts as that run's work, and will be committed."
        };
        display::note(&format!("Carrying on from `{}`.{work}", self.file));
        Ok(Flags {
            handover: Some(Handover {
                phase: phase.clone(),
                counters: CounterValues(counters),
                source: self.file.to_owned(),
            }),
            ..flags
        })
    }
}

pub(crate) fn inspect(format: Format) -> Result<Status, Diagnostic> {
    let found = find(&AppContext::here()?)?.map(|it| match it {
        Resumable::Run(run) => (
            format!("run {}", run.dir.id),
            run.state.phase().unwrap_or_default().to_owned(),
            run.state.counters().clone(),
        ),
        Resumable::Checkpoint(it) => (it.file.to_owned(), it.phase.clone(), it.counters()),
    });
    match found {
        _ if format.json => display::json(&found.map(|(source, phase, counters)| json!({"source": source, "phase": phase, "counters": counters}))),
        None => display::line("There is no checkpoint, and no run to resume."),
        Some((source, phase, counters)) => {
            display::field("From", &source);
            display::field("Phase", &phase);
            counters.0.iter().for_each(|(name, value)| display::field("Counter", &format!("{name} {value}")));
        }
    }
    Ok(Status::Done)
}
