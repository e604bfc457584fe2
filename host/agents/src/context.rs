//! What an attempt works with: the parts that all of a worker's attempts share, and its own.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use fs_err as fs;
use ralph_model::Grants;
use ralph_model::ports::{AttemptObserver, AttemptRequest};
use ralph_process::Sandbox;
use ralph_runtime::Runtime;
use ralph_tools::{Access, ArtifactContext, ModelInfo, Services, State, Toolbox};
use tempfile::TempDir;

/// About the most bytes of one tool result, all of which go into a model's context.
pub(crate) const RESULT_LIMIT: usize = 40_000;

/// Runs agents in one checkout, through their adapter plugins.
#[derive(Clone)]
pub struct PluginAgents {
    /// The runtime for adapters and parsers.
    pub runtime: Arc<Runtime>,
    /// The sandbox, to which each agent's own grants are added.
    pub sandbox: Sandbox,
    /// The directory in which agents work.
    pub project: PathBuf,
    /// The tools' settings, and the user's MCP servers.
    pub services: Arc<Services>,
    /// The directory that gets a subdirectory for each attempt, with its prompt and raw output.
    pub logs: PathBuf,
    /// The only directories in which the tools may write. If there are none, all are allowed.
    pub directories: Vec<PathBuf>,
}

/// The parts of one attempt that do not change while it runs.
pub(crate) struct AttemptContext<'a> {
    pub agents: &'a PluginAgents,
    pub request: AttemptRequest,
    /// The grants in the adapter's manifest.
    pub grants: &'a Grants,
    pub observer: Arc<dyn AttemptObserver>,
    /// The directory for this attempt's logs.
    pub logs: PathBuf,
    /// The directory for files that last as long as the attempt. Its programs can read it.
    pub scratch: TempDir,
}

impl AttemptContext<'_> {
    /// Opens one of the attempt's logs for appending.
    pub(crate) fn open_log(&self, name: &str) -> io::Result<fs::File> {
        let path = self.logs.join(name);
        fs::OpenOptions::new().create(true).append(true).open(path)
    }

    /// Makes a toolbox with all the tools that the attempt's class of work may use.
    pub(crate) fn toolbox(&self) -> io::Result<Toolbox> {
        let request = &self.request;
        let mut access = Access::of_class(&request.class, request.may_edit);
        access.roots.clone_from(&self.agents.directories);
        let env = request.env.iter().cloned();
        Ok(Toolbox {
            project: fs::canonicalize(&self.agents.project)?,
            sandbox: self.agents.sandbox.clone(),
            services: Arc::clone(&self.agents.services),
            env: env.map(|(name, value)| (name, Some(value))).collect(),
            access,
            artifacts: ArtifactContext {
                contracts: Vec::from_iter(request.artifact.clone()),
                is_in_run: true,
                plan: request.plan.clone(),
                draft: self.scratch.path().join(".plan-draft.json"),
                drain: String::new(),
            },
            notes: request.notes.clone(),
            result_limit: RESULT_LIMIT,
            model_info: ModelInfo::default(),
            after_command: None,
            state: State::default(),
        })
    }
}
