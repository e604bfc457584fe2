//! The files that a story build writes, and the variables that name them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ralph_config::StoryFlags;
use ralph_model::{Diagnostic, Note};

use super::variables::StoryVariables;

/// The files and directories that a story build writes, by absolute paths.
#[derive(Debug, Clone)]
pub struct StoryPaths {
    /// The log to which agents add what they have done and learnt.
    pub progress: PathBuf,
    /// The lessons that agents are to heed.
    pub guardrails: PathBuf,
    /// The log of failed iterations.
    pub errors: PathBuf,
    /// The log of iterations and of agents' own entries.
    pub activity: PathBuf,
    /// The directory with a log and a summary of each iteration.
    pub runs: PathBuf,
    /// The directory for temporary files.
    pub scratch: PathBuf,
}

impl StoryPaths {
    /// Returns the paths that the variables and the flags give, or else the usual ones.
    pub(super) fn read(variables: &StoryVariables, flags: &StoryFlags) -> Result<Self, Diagnostic> {
        let path = |name, default| variables.writable_path(name, default);
        Ok(Self {
            progress: match &flags.progress {
                Some(given) => given.clone(),
                None => path("PROGRESS_PATH", ".ralph/progress.md")?,
            },
            guardrails: path("GUARDRAILS_PATH", ".ralph/guardrails.md")?,
            errors: path("ERRORS_LOG_PATH", ".ralph/errors.log")?,
            activity: path("ACTIVITY_LOG_PATH", ".ralph/activity.log")?,
            runs: path("RUNS_DIR", ".ralph/runs")?,
            scratch: path("TMP_DIR", ".ralph/.tmp")?,
        })
    }

    /// Returns the paths in a workflow's variables for agents, or `None` if it is no story build.
    pub fn from_env(env: &BTreeMap<String, String>) -> Option<Self> {
        Some(Self {
            progress: env.get("PROGRESS_PATH")?.into(),
            guardrails: env.get("GUARDRAILS_PATH")?.into(),
            errors: env.get("ERRORS_LOG_PATH")?.into(),
            activity: env.get("ACTIVITY_LOG_PATH")?.into(),
            runs: env.get("RUNS_DIR")?.into(),
            scratch: env.get("TMP_DIR")?.into(),
        })
    }

    /// Returns the paths as variables for agents.
    pub(super) fn env(&self) -> BTreeMap<String, String> {
        let variables = [
            ("PROGRESS_PATH", &self.progress),
            ("GUARDRAILS_PATH", &self.guardrails),
            ("ERRORS_LOG_PATH", &self.errors),
            ("ACTIVITY_LOG_PATH", &self.activity),
            ("RUNS_DIR", &self.runs),
            ("TMP_DIR", &self.scratch),
        ];
        variables
            .map(|(name, path)| (name.to_owned(), path.display().to_string()))
            .into()
    }

    /// Returns the files that prompts quote, each with the most bytes of it that they quote.
    pub(super) fn notes(&self) -> BTreeMap<String, Note> {
        let note = |name: &str, path: &PathBuf, prompt_limit| {
            let path = path.clone();
            (name.to_owned(), Note { path, prompt_limit })
        };
        BTreeMap::from([
            note("progress", &self.progress, 12 << 10),
            note("guardrails", &self.guardrails, 8 << 10),
            note("errors", &self.errors, 2 << 10),
            note("activity", &self.activity, 0),
        ])
    }
}
