//! Ralph Workflow's checkpoint, from which `ralph --resume` can carry on that tool's run.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use ralph_config::read_text;
use ralph_model::{CounterValues, Diagnostic};
use serde::Deserialize;

/// The places of the checkpoint in a project. Versions of Ralph Workflow differ in which they use.
const FILES: [&str; 2] = [".agent/checkpoint.json", "checkpoint.json"];

/// Where a run of Ralph Workflow stood.
#[derive(Deserialize)]
pub struct Checkpoint {
    /// The file that it was read from, relative to the project.
    #[serde(skip)]
    pub file: &'static str,
    /// The phase that the run was in.
    pub phase: String,
    /// The phase before that, to which a failed run would have gone back.
    pub previous_phase: Option<String>,
    #[serde(default)]
    loop_iterations: BTreeMap<String, u32>,
    #[serde(default)]
    outer_progress: BTreeMap<String, u32>,
    /// The caps of the run's budget counters, by name.
    #[serde(default)]
    pub budget_caps: BTreeMap<String, u32>,
}

/// A file in the checkpoint's place that is no checkpoint.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("`{file}` is no checkpoint")]
#[diagnostic(help("Move it away, or leave out `--resume`."))]
struct NotACheckpoint {
    file: &'static str,
    source: serde_json::Error,
}

ralph_model::into_diagnostic!(NotACheckpoint);

impl Checkpoint {
    /// Reads the project's newest checkpoint, if that was written after the time `since`.
    pub fn newest(project: &Path, since: Option<Timestamp>) -> Result<Option<Self>, Diagnostic> {
        let with_time = |file: &'static str| {
            let modified = project.join(file).metadata().ok()?.modified().ok()?;
            Some((Timestamp::try_from(modified).ok()?, file))
        };
        let newest = FILES.into_iter().filter_map(with_time).max();
        let Some((_, file)) = newest.filter(|(at, _)| Some(*at) > since) else {
            return Ok(None);
        };
        let text = read_text(&project.join(file))?.unwrap_or_default();
        let read = serde_json::from_str(&text).map_err(|source| NotACheckpoint { file, source })?;
        Ok(Some(Self { file, ..read }))
    }

    /// The values of the run's counters, each low enough to be counted on from.
    pub fn counters(&self) -> CounterValues {
        let counters = self.loop_iterations.iter().chain(&self.outer_progress);
        let bounded = counters.map(|(name, value)| (name.clone(), (*value).min(u32::MAX / 2)));
        CounterValues(bounded.collect())
    }
}
