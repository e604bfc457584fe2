//! The context of every command: ralph's home, the project, its plugins and its rules.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ralph_agents::AgentGrants;
use ralph_compat::Warn;
use ralph_compat::loop_dir::LoopDir;
use ralph_compat::story_settings::StorySettings;
use ralph_config::{Configuration, Flags, Inventory, Project, Trust, TrustRequest};
use ralph_journal::{RunDir, Runs};
use ralph_model::ports::Incidents;
use ralph_model::{Diagnostic, Interface, Manifest, SandboxMode, SandboxSettings};
use ralph_process::{Interrupt, Sandbox, find_program, real_path, secrets};
use ralph_registry::{Library, Rules};
use ralph_runtime::{Catalog, Runtime};
use ralph_util::env::path_variable;
use ralph_workspace::Repository;

use crate::frontend::{Frontend, Notice};
use crate::paths::home;

/// The application, turned to one project.
///
/// Opening it changes nothing on disk, except to undo what a crashed run's agent has planted.
#[derive(Clone)]
pub struct App {
    /// The directory of ralph's own state, which no agent can write.
    pub home: PathBuf,
    /// The project's directory, and the places of its configuration.
    pub project: Project,
    /// The installed plugins, and the organisation's rules.
    pub library: Arc<Library>,
    /// Loads and calls plugins.
    pub runtime: Arc<Runtime>,
    /// Tells whether a person has asked this process to stop.
    pub interrupt: Interrupt,
    /// Where notices and questions go.
    pub frontend: Arc<dyn Frontend>,
}

impl App {
    /// Opens the application for the project that `directory` lies in.
    pub fn open(directory: &Path, frontend: Arc<dyn Frontend>) -> Result<Self, Diagnostic> {
        let app = Self::without_plugins(directory, frontend)?;
        app.for_project(&app.project.root)
    }

    /// Opens the application with no plugins and no rules, so that an error in those cannot keep a
    /// run from being stopped or read.
    pub fn without_plugins(
        directory: &Path,
        frontend: Arc<dyn Frontend>,
    ) -> Result<Self, Diagnostic> {
        let home = home()?;
        let incidents = ralph_process::recover_from_crashes(&home);
        let default_config = || Some(std::env::home_dir()?.join(".config"));
        let project = Project {
            root: Project::find_root(directory).to_owned(),
            user_config: path_variable("XDG_CONFIG_HOME").or_else(default_config),
            trust_file: Some(home.join("trust.json")),
            ..Project::default()
        };
        let runtime = Runtime::new(
            Catalog::default(),
            home.join("cache"),
            frontend.plugin_output(),
        )?;
        let app = Self {
            home,
            project,
            library: Arc::default(),
            runtime: Arc::new(runtime),
            interrupt: Interrupt::new()?,
            frontend,
        };
        app.warn_of_recovery(&incidents);
        Ok(app)
    }

    /// The same application for the project at `root`, with that project's plugins and rules.
    pub fn for_project(&self, root: &Path) -> Result<Self, Diagnostic> {
        let mut app = self.clone();
        app.project.root = root.to_owned();
        let library = app.open_library()?;
        app.project.trusted = library.rules.trusted();
        app.runtime = Arc::new(app.runtime.with(library.catalog()?));
        app.library = Arc::new(library);
        Ok(app)
    }

    /// Reads the lock files of installed plugins, and the rules, as they are now.
    pub fn open_library(&self) -> Result<Library, Diagnostic> {
        let root = &self.project.root;
        let user_config = self.project.user_config.as_deref();
        let rules = Rules::read(path_variable("RALPH_RULES"), user_config, root)?;
        Ok(Library::open(&self.home, root, rules)?)
    }

    /// Reads the project's configuration, with `flags` over it.
    pub fn configuration(&self, flags: &Flags) -> Result<Configuration, Diagnostic> {
        Configuration::read(&self.project, flags)
    }

    /// Reads the settings of the story commands.
    pub fn story_settings(&self) -> Result<StorySettings, Diagnostic> {
        StorySettings::read(&self.project.root, &self.home)
    }

    /// Saves that the user allows the project `requests`, and nothing else.
    pub fn save_trust(&self, requests: &[TrustRequest]) -> Result<(), Diagnostic> {
        let file = self.project.trust_file.clone().unwrap_or_default();
        if requests.is_empty() && !file.exists() {
            return Ok(());
        }
        let mut trust = Trust::read(&file)?;
        trust.set(&self.project.root, requests);
        Ok(ralph_workspace::save_json(&file, &trust)?)
    }

    /// Sends the front end a line of a command's result.
    pub(crate) fn say(&self, text: impl AsRef<str>) {
        self.frontend.notify(Notice::Output(text.as_ref()));
    }

    /// Sends the front end what the sandbox has refused or undone, for a command that has no
    /// journal to record that in.
    pub fn warn_of_incidents(&self, sandbox: &Sandbox) {
        for incident in sandbox.take() {
            self.frontend.notify(Notice::Incident(&incident));
        }
    }

    /// Sends the front end a remark.
    pub fn note(&self, text: impl AsRef<str>) {
        self.frontend.notify(Notice::Note(text.as_ref()));
    }

    /// Sends the front end a warning.
    pub fn warn(&self, text: impl AsRef<str>) {
        self.frontend.notify(Notice::Warning(text.as_ref()));
    }

    /// Sends the front end each of several warnings.
    pub fn warn_of_each(&self, warnings: impl IntoIterator<Item = impl AsRef<str>>) {
        for warning in warnings {
            self.warn(warning);
        }
    }

    /// A function that warns, for a part that outlives its borrow of the application.
    pub(crate) fn warner(&self) -> Warn {
        let frontend = Arc::clone(&self.frontend);
        Box::new(move |text| frontend.notify(Notice::Warning(&text)))
    }

    /// Warns of changes by a crashed run's agent that have just been undone.
    pub(crate) fn warn_of_recovery(&self, incidents: &[Diagnostic]) {
        for Diagnostic { message, hint } in incidents {
            let hint = hint.as_deref().unwrap_or_default();
            self.warn(format!("after a crash, {message}. {hint}"));
        }
    }

    /// The runs of all projects.
    pub fn runs(&self) -> Runs {
        Runs::new(&self.home)
    }

    /// The project's runs, newest first.
    pub fn project_runs(&self) -> impl Iterator<Item = RunDir> {
        let root = &self.project.root;
        self.runs()
            .matching(move |project, repository| project == root || repository == root)
    }

    /// Finds a run by its own id or its loop's. With no id, finds the project's latest.
    pub fn find_run(&self, id: Option<&str>) -> Result<RunDir, Diagnostic> {
        let Some(id) = id else {
            let message = format!("`{}` has had no run yet", self.project.root.display());
            let latest = self.project_runs().next();
            return latest.ok_or(Diagnostic::new(message, "Start one with `ralph`."));
        };
        let runs = self.runs();
        let loop_run = || runs.find(&LoopDir::find(&self.home, id).ok()?.run_id()?);
        let found = runs.find(id).or_else(loop_run);
        let hint = "`ralph list` shows those that there are.";
        found.ok_or(Diagnostic::new(format!("there is no run `{id}`"), hint))
    }

    /// Finds the loop that `id` names. Returns `None` if there is no id, or if it is a run's.
    pub fn find_loop(&self, id: Option<&str>) -> Result<Option<LoopDir>, Diagnostic> {
        match id {
            Some(id) if self.runs().find(id).is_none() => Ok(Some(LoopDir::find(&self.home, id)?)),
            _ => Ok(None),
        }
    }

    /// The project's git repository, which it must have.
    pub fn repository(&self, sandbox: &SandboxSettings) -> Result<Repository, Diagnostic> {
        let sandbox = self.sandbox(sandbox)?;
        Ok(Repository::require(&self.project.root, &sandbox)?)
    }

    /// The sandbox that `settings` ask for, made as strict as the rules demand.
    pub fn sandbox(&self, settings: &SandboxSettings) -> Result<Sandbox, Diagnostic> {
        let mut settings = settings.clone();
        settings.mode = self.library.rules.sandbox_mode(settings.mode);
        let services = [Interface::WorkSource, Interface::Observer];
        for plugin in self.runtime.catalog().plugins() {
            if services.iter().any(|it| plugin.interfaces.contains(it)) {
                let variables = plugin.manifest.grants.key_variables();
                settings.keys.extend(variables.map(String::from));
            }
            if let Some(forge) = &plugin.manifest.forge {
                settings
                    .keys
                    .extend(forge.token_variables().map(String::from));
            }
        }
        secrets::declare(&settings.secrets);
        secrets::declare(&settings.keys);
        let sandbox = self
            .runtime
            .catalog()
            .keeping_agents_apart(self.new_sandbox(&settings)?);
        Ok(sandbox.hiding(self.project.user_tool_settings()))
    }

    /// A sandbox that is turned off, whatever the rules say, for a command of the user's own.
    pub fn sandbox_off(&self) -> Result<Sandbox, Diagnostic> {
        self.new_sandbox(&SandboxSettings {
            mode: SandboxMode::Off,
            ..SandboxSettings::default()
        })
    }

    /// The default sandbox or, on a system that has none, one that is turned off. It is for
    /// commands that run git, and no agent or check.
    pub fn sandbox_for_git(&self) -> Result<Sandbox, Diagnostic> {
        let sandbox = self.sandbox(&SandboxSettings::default())?;
        if sandbox.tier().confines() {
            Ok(sandbox)
        } else {
            self.sandbox_off()
        }
    }

    fn new_sandbox(&self, settings: &SandboxSettings) -> Result<Sandbox, Diagnostic> {
        let interrupt = self.interrupt.clone();
        Ok(Sandbox::new(
            settings,
            &self.home,
            &self.project.root,
            interrupt,
        )?)
    }

    /// Refuses a sandbox that is too weak to run agents in.
    pub fn check_sandbox(&self, sandbox: &Sandbox) -> Result<(), Diagnostic> {
        // An agent that could write ralph's home could forge a journal, or plant code in the cache.
        let holds_home = |directory: &&PathBuf| self.home.starts_with(real_path(directory));
        if let Some(directory) = sandbox.writable().iter().find(holds_home) {
            let message = format!(
                "ralph's own folder `{}` is inside `{}`, which agents can write",
                self.home.display(),
                directory.display()
            );
            return Err(Diagnostic::new(
                message,
                "Set `RALPH_HOME` to a folder outside it.",
            ));
        }
        self.library.rules.check_tier(sandbox.tier())?;
        Ok(sandbox.check_strength()?)
    }

    /// The path of this program: its place on `PATH` if it has one, since that outlasts an upgrade.
    pub(crate) fn own_program(&self) -> io::Result<PathBuf> {
        let running = real_path(&std::env::current_exe()?);
        let on_path = find_program("ralph", &self.project.root);
        let is_this_program = |path: &PathBuf| path.is_absolute() && real_path(path) == running;
        Ok(on_path.filter(is_this_program).unwrap_or(running))
    }

    /// A path as people are shown it: relative to the project, if it lies in there.
    pub fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.project.root)
            .unwrap_or(path)
            .display()
            .to_string()
    }
}

impl Inventory for App {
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
