//! What this machine has: Ralph's home, the project, plugins and programs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ralph_agents::{AgentGrants, Logins};
use ralph_config::{Inventory, Project, StorySettings};
use ralph_journal::{RunDir, Runs};
use ralph_model::ports::ProjectFiles;
use ralph_model::{
    Agent, Budget, Diagnostic, Interface, Manifest, Measure, PluginUse, SandboxMode,
    SandboxSettings, Workflow,
};
use ralph_process::{Access, Interrupt, Sandbox, find_program, real_path};
use ralph_registry::{Library, Rules, Scope};
use ralph_runtime::{Catalog, Runtime};
use ralph_workspace::{ConfinedFiles, Repository};

use crate::display;
use crate::loops::Loop;

/// Making one changes nothing on disk, but to undo what a crash has left planted.
#[derive(Clone)]
pub(crate) struct AppContext {
    /// Ralph's own state. No agent can write it.
    pub home: PathBuf,
    pub project: Project,
    pub library: Arc<Library>,
    pub runtime: Arc<Runtime>,
    pub interrupt: Interrupt,
}

impl AppContext {
    /// For the project that the current directory lies in.
    pub(crate) fn here() -> Result<Self, Diagnostic> {
        Self::at(&current_dir()?)
    }

    pub(crate) fn at(directory: &Path) -> Result<Self, Diagnostic> {
        let mut machine = Self::bare_at(directory)?;
        machine
            .enter(machine.project.root.clone())
            .map(|()| machine)
    }

    /// It has no plugins and no rules, so that no fault of theirs keeps a run from being stopped or read.
    pub(crate) fn bare() -> Result<Self, Diagnostic> {
        Self::bare_at(&current_dir()?)
    }

    fn bare_at(directory: &Path) -> Result<Self, Diagnostic> {
        let user_config =
            variable("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")));
        let home = home()?;
        ralph_process::recover_from_crashes(&home)
            .iter()
            .for_each(warn_of_recovery);
        let trust_file = Some(home.join("trust.json"));
        Ok(Self {
            project: Project {
                root: Project::find_root(directory).to_owned(),
                user_config,
                trust_file,
                policy_dir: None,
                trusted: BTreeMap::new(),
            },
            library: Arc::default(),
            runtime: Arc::new(Runtime::new(
                Catalog::default(),
                home.join("cache"),
                display::plugin_line,
            )?),
            interrupt: Interrupt::new()?,
            home,
        })
    }

    /// For the story commands, whose project `RALPH_ROOT` can name.
    pub(crate) fn for_stories() -> Result<Self, Diagnostic> {
        let mut machine = Self::bare()?;
        machine.enter(story_root()?).map(|()| machine)
    }

    /// Turns to a project, with its plugins and rules.
    pub(crate) fn enter(&mut self, root: PathBuf) -> Result<(), Diagnostic> {
        self.project.root = root;
        let library = self.open_library()?;
        self.project.trusted = library.rules.trusted();
        self.runtime = Arc::new(self.runtime.with(library.catalog()?));
        self.library = Arc::new(library);
        Ok(())
    }

    pub(crate) fn open_library(&self) -> Result<Library, Diagnostic> {
        let Project {
            root, user_config, ..
        } = &self.project;
        let rules = Rules::read(variable("RALPH_RULES"), user_config.as_deref(), root)?;
        Ok(Library::open(&self.home, root, rules)?)
    }

    /// Why a budget could not limit one of a workflow's agents, if it could not.
    pub(crate) fn blind_budget(&self, workflow: &Workflow, budget: Budget) -> Option<Diagnostic> {
        workflow.agents().find_map(|agent| {
            let reports = &self.manifest(&agent.adapter)?.reports;
            let has_tokens = reports.contains(&Measure::Tokens);
            let has_price = agent.price.or(agent.list_price).is_some();
            let has_cost = reports.contains(&Measure::Cost) || (has_tokens && has_price);
            let id = agent.id();
            if budget.tokens.is_some() && !has_tokens {
                let other = if has_cost { "`--max-cost`" } else { "`--max-time`" };
                return Some(Diagnostic::new(
                    format!("`{id}` reports no tokens, so `--max-tokens` cannot limit it"),
                    format!("Use {other} in its place, or another agent."),
                ));
            }
            let hint = if has_tokens && agent.model.is_some() {
"Its model is not in the list of prices. Give its prices under `[prices]`, or use `--max-tokens` in its place."
} else if has_tokens {
                "Name its model, give its prices under `[prices]`, or use `--max-tokens` in its place."
            } else {
                "Use `--max-time` in its place, or another agent."
            };
            let message = format!("the cost of `{id}` is unknown, so `--max-cost` cannot limit it");
            (budget.cost_usd.is_some() && !has_cost).then(|| Diagnostic::new(message, hint))
        })
    }

    /// Holds a run to the rules. A plugin that does not load stops it, unless it could have no part in it.
    pub(crate) fn apply_rules(&self, workflow: &mut Workflow) -> Result<(), Diagnostic> {
        let wanted = workflow.budget;
        self.library.rules.apply(workflow);
        let Budget {
            cost_usd,
            tokens,
            time_ms,
        } = workflow.budget;
        if wanted.cost_usd > cost_usd || wanted.tokens > tokens || wanted.time_ms > time_ms {
            display::warning(
                "the rules allow a lower budget than you have asked for, and that holds",
            );
        }
        for agent in workflow.agents() {
            self.manifest(&agent.adapter)
                .map_or(Ok(()), |it| self.library.rules.vet_agent(agent, it))?;
        }
        let (catalog, pins, used) = (
            self.runtime.catalog(),
            self.library.pins()?,
            workflow.plugin_names(),
        );
        for (name, why) in catalog.refusals() {
            match pins.get(name) {
                _ if used.contains(name.as_str()) => return Err(why.clone()),
                Some((Scope::Project, _)) => return Err(why.clone()),
                Some((Scope::User, _)) => display::warning(&why.in_sentences()),
                None => {}
            }
        }
        match workflow
            .required_guards
            .iter()
            .find(|it| catalog.get(&it.name).is_none())
        {
            Some(PluginUse { name, .. }) => Err(Diagnostic::new(
                format!("the rules require the guard `{name}`, which is not installed"),
                format!("Run `ralph plugin add --global {name}`."),
            )),
            None => Ok(()),
        }
    }

    /// For the user's own tools, which need their credentials.
    pub(crate) fn no_sandbox(&self) -> Result<Sandbox, Diagnostic> {
        Ok(self.unconfined()?.unconfined())
    }

    /// For a command that the user has asked to have run just as they would run it.
    pub(crate) fn unconfined(&self) -> Result<Sandbox, Diagnostic> {
        let settings = SandboxSettings {
            mode: SandboxMode::Off,
            ..SandboxSettings::default()
        };
        Sandbox::new(
            &settings,
            &self.home,
            &self.project.root,
            self.interrupt.clone(),
        )
        .map_err(Into::into)
    }

    pub(crate) fn story_settings(&self) -> Result<StorySettings, Diagnostic> {
        StorySettings::read(&self.project.root, &self.home)
    }

    /// This program: by its place on PATH if it has one, since that outlasts an upgrade.
    pub(crate) fn own_program(&self) -> Result<PathBuf, Diagnostic> {
        let running = real_path(&std::env::current_exe()?);
        let on_path = find_program("ralph", &self.project.root)
            .filter(|it| it.is_absolute() && real_path(it) == running);
        Ok(on_path.unwrap_or(running))
    }

    pub(crate) fn runs(&self) -> Runs {
        Runs::new(&self.home)
    }

    /// Newest first.
    pub(crate) fn project_runs(&self) -> impl Iterator<Item = RunDir> {
        let root = &self.project.root;
        self.runs()
            .matching(move |project, repository| project == root || repository == root)
    }

    /// The run or loop's run with this id, or else the project's latest.
    pub(crate) fn find_run(&self, id: Option<&str>) -> Result<RunDir, Diagnostic> {
        let (runs, root) = (self.runs(), &self.project.root);
        let Some(id) = id else {
            return self.project_runs().next().ok_or_else(|| {
                Diagnostic::new(
                    format!("`{}` has had no run yet", root.display()),
                    "Start one with `ralph`.",
                )
            });
        };
        let of_loop = || runs.find(&Loop::find(id).ok()?.extras().ok()?.run?);
        runs.find(id).or_else(of_loop).ok_or_else(|| {
            Diagnostic::new(
                format!("there is no run `{id}`"),
                "`ralph list` shows those that there are.",
            )
        })
    }

    /// The loop that `id` names, unless it is a run's.
    pub(crate) fn find_loop(&self, id: Option<&str>) -> Result<Option<Loop>, Diagnostic> {
        id.filter(|id| self.runs().find(id).is_none())
            .map(Loop::find)
            .transpose()
    }

    pub(crate) fn repository(&self, sandbox: &SandboxSettings) -> Result<Repository, Diagnostic> {
        Repository::require(&self.project.root, &self.sandbox(sandbox)?)
    }

    pub(crate) fn sandbox(&self, settings: &SandboxSettings) -> Result<Sandbox, Diagnostic> {
        let settings = SandboxSettings {
            mode: self.library.rules.sandbox_mode(settings.mode),
            ..settings.clone()
        };
        ralph_process::secrets::declare(&settings.secrets);
        let sandbox = Sandbox::new(
            &settings,
            &self.home,
            &self.project.root,
            self.interrupt.clone(),
        )?;
        Ok(self
            .runtime
            .catalog()
            .keeping_agents_apart(sandbox)
            .hiding(self.project.user_tool_settings()))
    }

    /// For commands that run no agent and no check, and so can do without a sandbox if there is none.
    pub(crate) fn sandbox_for_git(&self) -> Result<Sandbox, Diagnostic> {
        let sandbox = self.sandbox(&SandboxSettings::default())?;
        if sandbox.tier().confines() {
            Ok(sandbox)
        } else {
            self.unconfined()
        }
    }

    /// The logins of a workflow's agents that cannot be passed into the sandbox, each with its hint.
    pub(crate) fn login_obstacles(
        &self,
        workflow: &Workflow,
        sandbox: &Sandbox,
    ) -> Vec<Diagnostic> {
        let agents = BTreeMap::from_iter(workflow.agents().map(|it| (it.id(), it)));
        let obstacle = |(id, agent): (String, &Agent)| {
            let adapters = agent
                .state_of
                .as_deref()
                .into_iter()
                .chain([&*agent.adapter]);
            let model = agent.model.as_deref();
            let logins = Logins::open(
                self.runtime.catalog(),
                adapters,
                model,
                sandbox,
                &mut Access::default(),
            );
            logins.obstacle().map(|it| Diagnostic {
                message: format!("agent `{id}`: {}", it.message),
                ..it
            })
        };
        agents.into_iter().filter_map(obstacle).collect()
    }

    pub(crate) fn check_sandbox(&self, sandbox: &Sandbox) -> Result<(), Diagnostic> {
        // An agent that could write Ralph's home could forge the journal, or plant code in the cache.
        let mut writable = sandbox.writable().iter();
        match writable.find(|directory| self.home.starts_with(real_path(directory))) {
            Some(directory) => Err(Diagnostic::new(
                format!(
                    "ralph's own folder `{}` is inside `{}`, which agents can write",
                    self.home.display(),
                    directory.display()
                ),
                "Set `RALPH_HOME` to a folder outside it.",
            )),
            None => {
                self.library.rules.check_tier(sandbox.tier())?;
                Ok(sandbox.check_strength()?)
            }
        }
    }
}

impl Inventory for AppContext {
    fn plugins(&self, interface: Interface) -> Vec<String> {
        let catalog = self.runtime.catalog();
        let plugins = catalog.plugins().chain(catalog.presets());
        let plugins = plugins.filter(|it| it.interfaces.contains(&interface));
        plugins.map(|plugin| plugin.manifest.name.clone()).collect()
    }

    fn manifest(&self, plugin: &str) -> Option<&Manifest> {
        self.runtime.catalog().get(plugin).map(|it| &it.manifest)
    }

    fn refusal(&self, plugin: &str) -> Option<&Diagnostic> {
        self.runtime.catalog().refusals().get(plugin)
    }

    fn has_program(&self, program: &str) -> bool {
        find_program(program, &self.project.root).is_some()
    }
}

/// Held by the process that is carrying out the run.
pub(crate) fn runner_lock(run: &RunDir) -> PathBuf {
    run.path.join("runner.lock")
}

pub(crate) fn runner_of(run: &RunDir) -> Option<i32> {
    crate::pid_lock::holder(&runner_lock(run))
}

pub(crate) fn current_dir() -> Result<PathBuf, Diagnostic> {
    if let Some(directory) = variable("RALPH_WORKSPACE") {
        let message = format!(
            "`RALPH_WORKSPACE` is `{}`, which is no folder",
            directory.display()
        );
        return directory
            .canonicalize()
            .ok()
            .filter(|it| it.is_dir())
            .ok_or_else(|| Diagnostic::new(message, "Correct it, or unset it."));
    }
    std::env::current_dir().map_err(|error| {
        Diagnostic::new(
            format!("the current folder cannot be used: {error}"),
            "Change to your project's folder.",
        )
    })
}

pub(crate) fn home() -> Result<PathBuf, Diagnostic> {
    let home = variable("RALPH_HOME").or_else(|| Some(std::env::home_dir()?.join(".ralph")));
    let home = home
        .ok_or_else(|| Diagnostic::new("there is no home folder", "Set `HOME` or `RALPH_HOME`."))?;
    Ok(real_path(&home))
}

pub(crate) fn story_root() -> Result<PathBuf, Diagnostic> {
    let directory = current_dir()?;
    Ok(variable("RALPH_ROOT").map_or_else(
        || Project::find_root(&directory).to_owned(),
        |it| real_path(&directory.join(it)),
    ))
}

/// A shell word that stands for `text`, with no backslash for cron to misread.
pub(crate) fn shell_word(text: &str) -> String {
    match text
        .chars()
        .all(|it| it.is_alphanumeric() || "/._-+".contains(it))
    {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r#"'"'"'"#)),
    }
}

/// Replaces a file at once, so that a reader sees the old content or the new.
pub(crate) fn save_json(path: &Path, value: &impl serde::Serialize) -> Result<(), Diagnostic> {
    let directory = path.parent().unwrap_or(path);
    fs_err::create_dir_all(directory)?;
    let json = serde_json::to_string_pretty(value).unwrap_or_default() + "\n";
    Ok(ConfinedFiles::open(directory)?.write(path, json.as_bytes())?)
}

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

pub(crate) fn warn_of_recovery(incident: &Diagnostic) {
    let hint = incident.hint.as_deref().unwrap_or_default();
    display::warning(&format!("after a crash, {}. {hint}", incident.message));
}
