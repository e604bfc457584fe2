//! The user's files and flags, turned into one validated [`Workflow`].
//!
//! Parse, then resolve: `settings` and `pipeline` have the files as they are written, and the
//! other modules make sense of them.

mod agents;
mod contracts;
mod detect;
mod files;
mod graph;
mod pipeline;
mod project;
mod settings;
mod task;

use std::path::PathBuf;

use ralph_model::{Interface, Problem, SandboxMode, Workflow};
use serde::{Deserialize, Serialize};

pub use detect::test_command;
pub use project::{Project, SETTINGS_FILE};
pub use task::{STARTER, TASK_FILE, read_task};

/// What the command line can set. It beats every file. A run stores its flags.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flags {
    pub task: Option<String>,
    pub config: Option<PathBuf>,
    pub agents: Vec<String>,
    pub model: Option<String>,
    pub agent_command: Option<String>,
    pub checks: Vec<String>,
    pub cycles: Option<u32>,
    pub sandbox: Option<SandboxMode>,
}

/// What this machine has.
pub trait Inventory {
    /// The plugins that export an interface, by name.
    fn plugins(&self, interface: Interface) -> Vec<String>;
    /// The programs that an adapter is granted.
    fn programs(&self, adapter: &str) -> Vec<String>;
    /// How to get an adapter's program.
    fn install_hint(&self, adapter: &str) -> Option<String>;
    fn has_program(&self, program: &str) -> bool;

    /// The adapters whose programs are all there.
    fn installed_agents(&self) -> Vec<String> {
        let mut adapters = self.plugins(Interface::Adapter);
        adapters.retain(|adapter| {
            let programs = self.programs(adapter);
            !programs.is_empty() && programs.iter().all(|program| self.has_program(program))
        });
        adapters
    }
}

/// A project's configuration, read once.
pub struct Configuration {
    project: Project,
    settings: settings::Settings,
    pipeline: pipeline::Pipeline,
    contracts: contracts::Contracts,
    /// Keys without effect, and agents that are passed over.
    pub warnings: Vec<String>,
}

impl Configuration {
    pub fn read(project: &Project, flags: &Flags) -> Result<Self, Problem> {
        let mut warnings = Vec::new();
        Ok(Self {
            settings: settings::read(project, flags, &mut warnings)?,
            pipeline: pipeline::read(project, &mut warnings)?,
            contracts: contracts::read(project, &mut warnings)?,
            project: project.clone(),
            warnings,
        })
    }

    pub fn workflow(
        &mut self,
        task: String,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Problem> {
        let mut chains =
            agents::Chains { settings: &self.settings, inventory, warnings: &mut self.warnings };
        let counters = graph::counters(&self.pipeline, &self.settings, chains.warnings);
        let graph = graph::Graph {
            pipeline: &self.pipeline,
            counters: &counters,
            contracts: &self.contracts,
        };
        Ok(Workflow {
            task,
            phases: graph.phases(&mut chains)?,
            entry: self.pipeline.entry_phase.clone(),
            failed_route: self.pipeline.recovery.failed_route.clone(),
            cycle_cap: self.pipeline.recovery.cycle_cap,
            checks: self.settings.checks(),
            templates: self.project.templates()?,
            sandbox: self.settings.sandbox(),
            counters,
        })
    }
}
