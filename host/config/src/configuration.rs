//! The crate's entry point: a project's configuration, and the workflows that are built from it.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_model::{
    Agent, Backlog, Chain, Contract, Diagnostic, Interface, PluginUse, SandboxSettings,
    ToolSettings, WatchdogSettings, Workflow,
};

use crate::agents::{self, AgentOverrides};
use crate::document::{Report, key};
use crate::flags::{Flags, LoopFlags};
use crate::inventory::Inventory;
use crate::origins::{self, Origin};
use crate::pipeline::{self, Graph};
use crate::project::Project;
use crate::retries::Retries;
use crate::settings::{self, ForgeSettings, IssueSettings, ServeSettings, Settings};
use crate::trust::TrustRequest;
use crate::workflow::pipeline::CompiledPipeline;
use crate::workflow::story::StoryOptions;
use crate::workflow::{self, Builder, Purpose, loops, one_shot, story};
use crate::{contracts, tools};

/// A project's settings together with a run's flags. The other files are read when a method needs
/// them.
///
/// An error is a [`Diagnostic`] that lists all that is wrong with the files, each with its place.
pub struct Configuration {
    project: Project,
    settings: Settings,
    /// The errors in the settings, while they wait to be reported with those of a pipeline file.
    settings_report: Report,
    /// The warnings so far: keys without effect, and agents that are passed over.
    pub warnings: Vec<String>,
}

impl Configuration {
    /// Reads the settings, and fails if they have any error.
    pub fn read(project: &Project, flags: &Flags) -> Result<Self, Diagnostic> {
        let mut read = Self::read_deferring_errors(project, flags)?;
        read.settings_report.finish(&mut read.warnings)?;
        Ok(read)
    }

    /// Reads the settings, and holds back their errors until a workflow is built, so that the user
    /// sees them together with those of the pipeline file.
    pub fn read_deferring_errors(project: &Project, flags: &Flags) -> Result<Self, Diagnostic> {
        let mut settings_report = Report::default();
        let mut other_warnings = Vec::new();
        let settings = settings::read(project, flags, &mut settings_report, &mut other_warnings)?;
        let mut warnings = Vec::new();
        settings_report.move_warnings(&mut warnings);
        warnings.extend(other_warnings);
        Ok(Self {
            project: project.clone(),
            settings,
            settings_report,
            warnings,
        })
    }

    /// Returns the flags in force.
    pub fn flags(&self) -> &Flags {
        &self.settings.flags
    }

    /// Returns the watchdog's limits.
    pub fn watchdog(&self) -> WatchdogSettings {
        self.settings.watchdog_with_flags()
    }

    /// Returns the number of days for which a run's snapshots, shelves and logs are kept, or 0 if
    /// they are kept for ever.
    pub fn keep_days(&self) -> u32 {
        self.settings.keep_days()
    }

    /// Returns the sandbox's settings.
    pub fn sandbox(&self) -> SandboxSettings {
        self.settings.sandbox()
    }

    /// Returns what the user says of forges, by host.
    pub fn forges(&self) -> &BTreeMap<String, ForgeSettings> {
        &self.settings.forges
    }

    /// Returns how far to go with issues and their requests.
    pub fn issues(&self) -> IssueSettings {
        self.settings.issues.settings()
    }

    /// Returns what `ralph serve` watches, and its limits.
    pub fn serve(&self) -> ServeSettings {
        self.settings.serve.clone()
    }

    /// Returns the observers that are on, each with its settings.
    pub fn observers(&self) -> Vec<PluginUse> {
        self.settings.observers()
    }

    /// Returns a tracker or a work source with its settings. It fails if the plugin can make
    /// requests, and the project's settings for it await the user's trust.
    pub fn tracker(&self, name: &str, inventory: &dyn Inventory) -> Result<PluginUse, Diagnostic> {
        self.settings.tracker(name, &self.project, inventory)
    }

    /// Returns the tracker or work source that the settings name. It fails only for an error in the
    /// settings that bears on trackers, with which a backlog could be misread.
    pub fn chosen_tracker(&mut self) -> Result<Option<String>, Diagnostic> {
        let keys = [key!["trackers"], key!["general", "tracker"]];
        if keys.iter().any(|key| self.settings.was_dropped(key)) {
            self.settings_report.finish(&mut self.warnings)?;
        }
        Ok(self.settings.general.tracker.clone())
    }

    /// Reads `mcp.toml`, and returns the tools' settings that are in force.
    pub fn tools(&mut self) -> Result<ToolSettings, Diagnostic> {
        tools::read(&self.project, &mut self.warnings)
    }

    /// Reads `artifacts.toml`, and returns a contract for each type of artifact that is known.
    pub fn contracts(&mut self) -> Result<Vec<Contract>, Diagnostic> {
        Ok(contracts::read_valid(&self.project, &mut self.warnings)?.all())
    }

    /// Returns each key of the settings, the pipeline and the artifacts, with its value and source.
    pub fn origins(&mut self) -> Result<Vec<Origin>, Diagnostic> {
        let mut report = Report::default();
        let file = pipeline::read(&self.project, Graph::Pipeline, &mut report)?;
        let contracts = contracts::read(&self.project.layers("artifacts"), &mut report)?;
        let file = report.finish_with(file, &mut self.warnings)?;
        let mut all = origins::of_settings(&self.settings);
        all.extend(origins::of_document("pipeline", &file.document));
        all.extend(origins::of_document("artifacts", &contracts.document));
        Ok(all)
    }

    /// Returns all that the project asks for that needs the user's trust. `of_other_files` are the
    /// agents' commands that files other than the TOML ones ask for.
    pub fn requests(
        &self,
        of_other_files: Vec<TrustRequest>,
        inventory: &dyn Inventory,
    ) -> Result<Vec<TrustRequest>, Diagnostic> {
        let mut requests = self.settings.permissions.clone();
        requests.extend_from_slice(&self.settings.agent_requests);
        requests.extend(self.settings.tracker_requests(inventory));
        requests.extend(of_other_files);
        requests.extend(tools::requests(&self.project)?);
        Ok(requests)
    }

    /// Returns the names of the adapters, and then of the other agents that a file defines.
    pub fn agent_names(&self, inventory: &dyn Inventory) -> Vec<String> {
        let mut names = inventory.plugins(Interface::Adapter);
        // An adapter with presets is an agent only through one of them, or with the user's command.
        let presets = |name: &str| inventory.manifest(name).map_or(0, |it| it.presets.len());
        names.retain(|name| presets(name) == 0);
        for name in self.settings.agents.keys() {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        names
    }

    /// Returns the agent with this identifier, and what keeps it from running, if anything does.
    pub fn agent(
        &self,
        id: &str,
        inventory: &dyn Inventory,
    ) -> Result<(Agent, Option<Diagnostic>), Diagnostic> {
        let agent = agents::resolve(&self.settings, inventory, id)?;
        let obstacle = agents::obstacle(&self.settings, inventory, &agent);
        Ok((agent, obstacle))
    }

    /// Whether a flag or a file says which agents to use.
    pub fn names_agents(&self) -> bool {
        let has_chains = !self.settings.agent_chains.is_empty();
        self.flags().names_agents() || self.has_default_agent() || has_chains
    }

    /// Whether `[general]` names an agent or a script.
    pub fn has_default_agent(&self) -> bool {
        self.settings.has_default_agent()
    }

    /// Changes the choice of agents for the workflows that are built afterwards.
    pub fn override_agents(&mut self, overrides: AgentOverrides) -> Result<(), Diagnostic> {
        overrides.apply(&self.project, &mut self.settings)
    }

    /// Checks the settings and the files of all three graphs. No agent need be installed.
    pub fn check(&mut self, inventory: &dyn Inventory) -> Result<(), Diagnostic> {
        let mut builder = self.builder(inventory);
        for graph in [Graph::Pipeline, Graph::Story, Graph::Loop] {
            builder.compile(graph, String::new(), Purpose::Inspect)?;
        }
        Ok(())
    }

    /// Compiles the pipeline for showing, so no agent need be installed.
    pub fn inspect_pipeline(
        &mut self,
        inventory: &dyn Inventory,
    ) -> Result<CompiledPipeline, Diagnostic> {
        workflow::pipeline::build(self.builder(inventory), String::new(), Purpose::Inspect)
    }

    /// Builds the workflow of a pipeline run.
    pub fn pipeline_workflow(
        &mut self,
        task: String,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        if self.flags().review.is_some() {
            return Err(Diagnostic::new(
                "`--review` is for builds and loops, and a pipeline has its own reviewing phases",
                "Leave it out. `[agent_chains]` gives those phases their agents.",
            ));
        }
        Ok(workflow::pipeline::build(self.builder(inventory), task, Purpose::Run)?.workflow)
    }

    /// Builds the workflow of a loop.
    pub fn loop_workflow(
        &mut self,
        task: String,
        flags: &LoopFlags,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        loops::build(self.builder(inventory), task, flags)
    }

    /// Builds the workflow that builds the stories of a backlog.
    pub fn story_workflow(
        &mut self,
        options: StoryOptions,
        backlog: &Backlog,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        story::build(self.builder(inventory), options, backlog)
    }

    /// Returns the agents that would build a story. `retries` override the chain's.
    pub fn story_chain(
        &mut self,
        retries: Retries,
        inventory: &dyn Inventory,
    ) -> Result<Chain, Diagnostic> {
        story::chain(&mut self.builder(inventory), retries)
    }

    /// Builds the workflow in which `chain` writes a PRD to `out`.
    pub fn prd_workflow(
        &mut self,
        request: String,
        out: &Path,
        chain: Chain,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        one_shot::prd(self.builder(inventory), request, out, chain)
    }

    /// Builds the workflow that writes a message for the user's own changes, and perhaps commits.
    pub fn message_workflow(
        &mut self,
        should_commit: bool,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        one_shot::message(self.builder(inventory), should_commit)
    }

    /// Builds the workflow that turns an idea into a task.
    pub fn task_workflow(
        &mut self,
        idea: String,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        let settings = &mut self.settings;
        if !settings.flags.names_agents() {
            settings.flags.agents = Vec::from_iter(settings.prompt_helper.agent.clone());
        }
        one_shot::task_from_idea(self.builder(inventory), idea)
    }

    fn builder<'a>(&'a mut self, inventory: &'a dyn Inventory) -> Builder<'a> {
        Builder {
            project: &self.project,
            settings: &self.settings,
            inventory,
            settings_report: &mut self.settings_report,
            warnings: &mut self.warnings,
        }
    }
}
