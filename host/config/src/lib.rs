//! The user's files and flags, turned into one validated [`Workflow`].
//!
//! Parse, then resolve: `settings`, `pipeline` and `shell_file` have the files as they are
//! written, and the other modules make sense of them.

mod agent_choice;
mod agent_entry;
mod agents;
mod chains;
mod chores;
mod contracts;
mod detect;
mod document;
mod files;
mod flags;
mod gates;
mod inventory;
mod limits;
mod loop_workflow;
mod origins;
mod pipeline;
mod project;
mod report;
mod review;
mod schema;
mod settings;
mod shell_file;
mod single_phase;
mod story_settings;
mod story_workflow;
mod task;
#[cfg(test)]
mod tests;
mod tools;
mod trust;
mod worktree;

use std::collections::BTreeMap;

use ralph_model::{Agent, Committer, Diagnostic, Interface, Verbosity, Workflow};

pub use agent_choice::{AgentChoice, CHOICE_COMMAND_KEY, PROJECT_CHOICE_FILE, USER_CHOICE_FILE};
pub use agents::SCRIPT_ADAPTER;
pub use detect::test_command;
pub use files::{nearest, read_text};
pub use flags::{Delivery, Flags, LoopFlags, Mode, StoryFlags};
pub use inventory::Inventory;
pub use limits::{Dollars, Jobs, LimitFlags, TimeLimit};
pub use origins::Origin;
pub use pipeline::{CYCLE_BUDGET, Cap, Group, Policy, Source, WORKFLOWS};
pub use project::{LOCK_FILE, Project, RULES_FILE, SETTINGS_FILE, shared_templates};
pub use review::ATTEMPTS_LIMIT;
pub use schema::schemas;
pub use single_phase::PRD_GUIDE;
pub use story_settings::{StoryPaths, StorySettings, TEMPLATE_DIR, TEMPLATES};
pub use task::{STARTER, TASK_FILE, is_starter, read_task};
pub use trust::{Request, Trust};

/// A project's configuration, read once.
pub struct Configuration {
    project: Project,
    settings: settings::Settings,
    /// Those of the settings, while they wait to be reported with the policy's.
    faults: report::Report,
    /// Keys without effect, and agents that are passed over.
    pub warnings: Vec<String>,
}

impl Configuration {
    pub fn read(project: &Project, flags: &Flags) -> Result<Self, Diagnostic> {
        let mut read = Self::read_for_policy(project, flags)?;
        read.faults.conclude(&mut read.warnings).map(|()| read)
    }

    /// It holds back the faults of the settings, to be reported with those of the policy.
    pub fn read_for_policy(project: &Project, flags: &Flags) -> Result<Self, Diagnostic> {
        let (mut faults, mut warnings, mut later) =
            (report::Report::default(), Vec::new(), Vec::new());
        let settings = settings::read(project, flags, &mut faults, &mut later)?;
        faults.hand_over_warnings(&mut warnings);
        warnings.extend(later);
        Ok(Self {
            settings,
            faults,
            project: project.clone(),
            warnings,
        })
    }

    /// The settings, the policy, and the graphs of stories and loops. No agent has to be installed.
    pub fn check(&mut self, inventory: &dyn Inventory) -> Result<(), Diagnostic> {
        self.policy(inventory)?;
        for graph in pipeline::Graph::REPEATED {
            self.compile(graph, String::new(), inventory, false)?;
        }
        Ok(())
    }

    pub fn watchdog(&self) -> ralph_model::WatchdogSettings {
        let settings = self.settings.watchdog();
        ralph_model::WatchdogSettings {
            idle: self.settings.flags.limits.idle_ms.unwrap_or(settings.idle),
            ..settings
        }
    }

    /// How long a run's snapshots, shelves and logs are kept. Zero for ever.
    pub fn keep_days(&self) -> u32 {
        self.settings.keep_days.unwrap_or(30)
    }

    pub fn sandbox(&self) -> ralph_model::SandboxSettings {
        self.settings.sandbox()
    }

    /// All that the project's files ask for that needs the user's trust.
    pub fn requests(
        &self,
        story: &StorySettings,
        inventory: &dyn Inventory,
    ) -> Result<Vec<Request>, Diagnostic> {
        let mut requests = [&self.settings.requests[..], &self.settings.agent_requests].concat();
        requests.extend(agent_choice::requests(story, &inventory.adapters())?);
        requests.extend(self.tool_requests()?);
        Ok(requests)
    }

    /// The adapters, and the agents that are defined in a file.
    pub fn agent_names(&self, inventory: &dyn Inventory) -> Vec<String> {
        let mut names = inventory.plugins(Interface::Adapter);
        // Such an adapter is an agent only by way of a preset, or of a command of the user's.
        names.retain(|it| {
            inventory
                .manifest(it)
                .is_none_or(|it| it.presets.is_empty())
        });
        names.extend(
            self.settings
                .agents
                .keys()
                .filter(|it| !names.contains(it))
                .cloned()
                .collect::<Vec<_>>(),
        );
        names
    }

    /// The agent with this identifier, and what keeps it from running, if anything does.
    pub fn agent(
        &mut self,
        id: &str,
        inventory: &dyn Inventory,
    ) -> Result<(Agent, Option<Diagnostic>), Diagnostic> {
        let chains = self.chains(inventory);
        let agent = chains.agent(id)?;
        Ok((agent.clone(), chains.obstacle(&agent)))
    }

    /// Whether a flag or a file says which agents to use.
    pub fn names_agents(&self) -> bool {
        let settings::Settings {
            flags,
            general,
            agent_chains,
            ..
        } = &self.settings;
        flags.names_agents()
            || general.agent.is_some()
            || general.agent_cmd.is_some()
            || !agent_chains.is_empty()
    }

    fn chains<'a>(&'a mut self, inventory: &'a dyn Inventory) -> agents::Chains<'a> {
        agents::Chains {
            settings: &self.settings,
            inventory,
            warnings: &mut self.warnings,
            needs_agents: true,
        }
    }

    /// The declared checks and then the commands in `more`, with the real paths of held-out files.
    fn checks(&self, more: &[String]) -> Result<Vec<ralph_model::Check>, Diagnostic> {
        let mut checks = self.settings.checks(more);
        for path in checks
            .iter_mut()
            .filter_map(|check| check.held_out.as_mut())
        {
            let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
            let whole = in_home.map_or_else(
                || self.project.root.join(&*path),
                |(rest, home)| home.join(rest),
            );
            *path = whole.canonicalize().map_err(|error| {
                Diagnostic::new(
                    format!(
                        "the held-out `{}` cannot be opened: {error}",
                        whole.display()
                    ),
                    "Correct `held_out` in the check.",
                )
            })?;
        }
        Ok(checks)
    }

    /// What every kind of run has, without any phase.
    fn common(&mut self, task: String, inventory: &dyn Inventory) -> Result<Workflow, Diagnostic> {
        let workflow = self.common_despite_faults(task, inventory)?;
        self.faults.conclude(&mut self.warnings).map(|()| workflow)
    }

    fn common_despite_faults(
        &mut self,
        task: String,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        self.chains(inventory).warn_of_idle_keys();
        let mut workflow = Workflow {
            task,
            entry: String::new(),
            phases: BTreeMap::new(),
            counters: BTreeMap::new(),
            failed_route: String::new(),
            cycle_cap: 0,
            checks: self.checks(&[])?,
            templates: self.project.templates()?,
            sandbox: self.settings.sandbox(),
            unchecked_gates: Vec::new(),
            guards: self.settings.guards(inventory, &mut self.faults),
            required_guards: Vec::new(),
            committer: Committer::Nobody,
            repeat: None,
            notes: BTreeMap::new(),
            own_files: inventory
                .adapters()
                .iter()
                .filter(|it| {
                    it.grants
                        .programs
                        .iter()
                        .any(|it| inventory.has_program(it))
                })
                .flat_map(|it| &it.project_files)
                .map(Into::into)
                .collect(),
            env: BTreeMap::new(),
            config_files: [
                self.project.config_files(),
                Vec::from_iter(self.settings.flags.config.clone()),
            ]
            .concat(),
            budget: self.settings.budget(),
            watchdog: self.settings.watchdog(),
            notify: self.settings.notify(),
            handover: None,
            adopts_changes: false,
            worktree: self.settings.worktree.settings(),
            in_place: self.settings.flags.in_place || self.settings.general.in_place,
            commit_template: self.settings.general.commit_template.clone(),
            identity: self.settings.identity(),
            verbosity: match self.settings.general.verbosity {
                Some(0) => Verbosity::Quiet,
                Some(3..) => Verbosity::Full,
                Some(1 | 2) | None => Verbosity::Normal,
            },
        };
        workflow
            .sandbox
            .hide
            .extend(workflow.checks.iter().filter_map(|it| it.held_out.clone()));
        self.settings.flags.limits.apply(&mut workflow);
        Ok(workflow)
    }
}
