//! `ralph doctor`: finds what would stop a run, and says what to do about it. It starts no agent,
//! and no check unless it is asked to.

mod checks;
mod finding;

use std::path::Path;

use ralph_config::{Configuration, Flags, SETTINGS_FILE, read_task, test_command};
use ralph_model::text::count;
use ralph_model::{Check, Diagnostic, Identity, SandboxSettings, Workflow};
use ralph_process::find_program;

use crate::app::App;
use crate::checkout::UserCheckout;

pub use finding::{DoctorFinding, Health};

/// Words that begin a shell line and name no program.
const SHELL_WORDS: &str = ". case cd command echo eval exec exit export false for if set source \
                           test trap true ulimit umask unset until while";

/// Asks whether the checks that have failed may be run again outside the sandbox.
pub type MayCompare<'a> = &'a dyn Fn() -> bool;

/// Examines the project, or reports why the application could not be opened. It runs the checks
/// if it is given `run_checks`.
pub fn examine(
    app: Result<App, Diagnostic>,
    flags: &Flags,
    run_checks: Option<MayCompare<'_>>,
) -> Vec<DoctorFinding> {
    let mut found = Findings::default();
    let Some(app) = &found.unless_error("ralph", app) else {
        return found.0;
    };
    let mut configuration = found.unless_error("settings", app.configuration(flags));
    let workflow = configuration
        .as_mut()
        .and_then(|it| found.pipeline(app, it));
    let sandbox = configuration
        .as_ref()
        .map(Configuration::sandbox)
        .unwrap_or_default();
    match (run_checks, &workflow) {
        (Some(may_compare), _) => {
            let ran = found.unless_error("checks", checks::run(app, flags, may_compare));
            found.0.extend(ran.unwrap_or_default());
        }
        (None, Some(workflow)) => found.check_programs(&app.project.root, workflow),
        (None, None) => found.warn(
            "checks",
            Diagnostic::new("not looked at", "Mend the error above first."),
        ),
    }
    let git = found.git(app, &sandbox);
    found.add("git", git);
    found.sandbox(app, &sandbox, workflow.as_ref());
    if let Some(configuration) = &mut configuration
        && workflow.is_some()
    {
        found.mcp_servers(app, configuration);
    }
    found.add("home", writable_home(&app.home));
    found.plugins(app);
    if let Some(configuration) = &configuration {
        found.observers(app, configuration);
    }
    match read_task(&app.project, flags) {
        Ok(task) => {
            let lines = count(task.lines().count(), "line");
            found.add(
                "task",
                Ok(format!("`{}`, {lines}", flags.task_file().display())),
            );
        }
        // A task can also be given on the command line.
        Err(error) => found.warn("task", error.into()),
    }
    found.0
}

/// The findings so far, with a method for each subject that adds some.
#[derive(Default)]
struct Findings(Vec<DoctorFinding>);

impl Findings {
    /// Adds the message of a success, or an error.
    fn add(&mut self, subject: &'static str, result: Result<String, Diagnostic>) {
        if let Some(message) = self.unless_error(subject, result) {
            self.0
                .push(DoctorFinding::new(subject, Health::Ok, message));
        }
    }

    /// Returns the value of a success, or adds an error.
    fn unless_error<T>(
        &mut self,
        subject: &'static str,
        result: Result<T, Diagnostic>,
    ) -> Option<T> {
        let finding = |it: Diagnostic| {
            DoctorFinding::new(subject, Health::Error, it.message).with_hint(it.hint)
        };
        result.map_err(|error| self.0.push(finding(error))).ok()
    }

    fn warn(&mut self, subject: &'static str, warning: Diagnostic) {
        let finding = DoctorFinding::new(subject, Health::Warning, warning.message);
        self.0.push(finding.with_hint(warning.hint));
    }

    fn pipeline(&mut self, app: &App, configuration: &mut Configuration) -> Option<Workflow> {
        let workflow = configuration.pipeline_workflow(String::new(), app);
        if configuration.warnings.is_empty() {
            self.add("settings", Ok("every file reads".to_owned()));
        }
        for message in configuration.warnings.drain(..) {
            self.warn(
                "settings",
                Diagnostic {
                    message,
                    hint: None,
                },
            );
        }
        let workflow = self.unless_error("pipeline", workflow)?;
        let agents = crate::describe_agents(&workflow);
        let message = format!("agents: {agents}; `ralph ping` tries their logins");
        self.add("pipeline", Ok(message));
        Some(workflow)
    }

    /// Looks for the program that each check begins with.
    fn check_programs(&mut self, root: &Path, workflow: &Workflow) {
        if workflow.checks.is_empty() {
            let command = test_command(root).unwrap_or("YOUR TEST COMMAND");
            let hint = format!("Add `checks = [{command:?}]` at the top of `{SETTINGS_FILE}`.");
            let message = "none is declared, so the work would go unverified";
            self.warn("checks", Diagnostic::new(message, hint));
        }
        for Check { name, command, .. } in &workflow.checks {
            let program = command.split_whitespace().next().unwrap_or_default();
            // Only the shell can tell what anything less plain means.
            let is_plain = program
                .chars()
                .all(|it| it.is_alphanumeric() || "./-_".contains(it))
                && !SHELL_WORDS.split(' ').any(|word| word == program);
            let result = match find_program(program, root) {
                None if is_plain => Err(Diagnostic::new(
                    format!("`{name}` needs `{program}`, which is missing or not executable"),
                    "Install it, or correct the check.",
                )),
                _ => Ok(format!("`{name}`")),
            };
            self.add("checks", result);
        }
    }

    /// Returns the top of the work tree, if a run could use it.
    fn git(&mut self, app: &App, sandbox: &SandboxSettings) -> Result<String, Diagnostic> {
        let repository = app.repository(sandbox)?;
        repository.check_ready()?;
        if let Some(warning) = repository.complete_identity(&mut Identity::default())? {
            self.warn("git", warning);
        }
        Ok(repository.root.display().to_string())
    }

    fn sandbox(&mut self, app: &App, settings: &SandboxSettings, workflow: Option<&Workflow>) {
        let checkout = app
            .sandbox(settings)
            .and_then(|it| UserCheckout::discover(app, it));
        let Some(UserCheckout { sandbox, .. }) = self.unless_error("sandbox", checkout) else {
            return;
        };
        self.0.extend(DoctorFinding::about(&sandbox));
        let obstacles = workflow.map(|it| crate::rules::login_obstacles(app, it, &sandbox));
        for obstacle in obstacles.unwrap_or_default() {
            self.warn("login", obstacle);
        }
    }

    fn mcp_servers(&mut self, app: &App, configuration: &mut Configuration) {
        let servers = self.unless_error("mcp", crate::tools::try_servers(app, configuration));
        for (name, tools) in servers.unwrap_or_default() {
            let message = tools.map(|it| format!("`{name}` has {}", count(it.len(), "tool")));
            self.add("mcp", message);
        }
    }

    /// A run starts whatever is wrong with an observer, so that is only a warning.
    fn observers(&mut self, app: &App, configuration: &Configuration) {
        for observer in configuration.observers() {
            match crate::service::examine_observer(app, &observer) {
                Ok(()) => self.add("observers", Ok(format!("`{}` is on", observer.name))),
                Err(warning) => self.warn("observers", warning),
            }
        }
    }

    fn plugins(&mut self, app: &App) {
        let catalog = app.runtime.catalog();
        let loaded = catalog.plugins().try_for_each(|it| app.runtime.prepare(it));
        let message = format!("{} load", count(catalog.plugins().count(), "plugin"));
        self.add(
            "plugins",
            loaded.map(|()| message).map_err(Diagnostic::from),
        );
        let pins = app.library.pins().unwrap_or_default();
        let guards = app.library.required_guards(catalog);
        for (name, refusal) in catalog.refusals() {
            if pins.contains_key(name) && !guards.contains_key(name) {
                self.add("plugins", Err(refusal.clone()));
            }
        }
        for (name, result) in guards {
            let message = format!("the guard `{name}`, which the rules require, is there");
            self.add("plugins", result.map(|()| message));
        }
    }
}

/// Returns the path of ralph's home, if that can be written or made.
fn writable_home(home: &Path) -> Result<String, Diagnostic> {
    let existing = home.ancestors().find(|it| it.exists()).unwrap_or(home);
    match tempfile::tempfile_in(existing) {
        Ok(_) => Ok(home.display().to_string()),
        Err(error) => Err(Diagnostic::new(
            format!("`{}` cannot be written: {error}", home.display()),
            "Set `RALPH_HOME` to a folder that you can write.",
        )),
    }
}
