//! `ralph doctor`: what would stop a run, and how to mend it. It starts no agent, and no check
//! unless it is asked to.

use ralph_config::{
    Configuration, Flags, Mode, SETTINGS_FILE, StoryFlags, read_task, test_command,
};
use ralph_model::text::count;
use ralph_model::{Diagnostic, Identity, SandboxSettings, Workflow};
use ralph_process::find_program;

use crate::args::DoctorArgs;
use crate::display::{self, Finding, Health};
use crate::exit::Status;
use crate::machine::AppContext;
use crate::site::RunCheckout;

#[derive(Default)]
struct Findings(Vec<Finding>);

pub(crate) fn run(flags: &Flags, args: &DoctorArgs) -> Result<Status, Diagnostic> {
    let mut findings = Findings::default();
    match AppContext::here() {
        Ok(machine) => findings.examine(&machine, flags, args),
        Err(problem) => findings.add("ralph", Err(problem)),
    }
    if args.format.json {
        display::json(&findings.0);
    } else {
        display::findings(&findings.0);
    }
    Ok(if findings.0.iter().any(|it| it.health == Health::Error) {
        Status::Failed
    } else {
        Status::Done
    })
}

impl Findings {
    fn add(&mut self, subject: &'static str, result: Result<String, Diagnostic>) {
        self.0.push(match result {
            Ok(message) => Finding {
                subject,
                health: Health::Ok,
                message,
                hint: None,
            },
            Err(Diagnostic { message, hint }) => Finding {
                subject,
                health: Health::Error,
                message,
                hint,
            },
        });
    }

    fn warn(&mut self, subject: &'static str, Diagnostic { message, hint }: Diagnostic) {
        self.0.push(Finding {
            subject,
            health: Health::Warning,
            message,
            hint,
        });
    }

    fn examine(&mut self, machine: &AppContext, flags: &Flags, args: &DoctorArgs) {
        let workflow = self.configuration(machine, flags);
        let sandbox = Configuration::read(&machine.project, flags)
            .map(|it| it.sandbox())
            .unwrap_or_default();
        match &workflow {
            _ if args.checks => self.run_checks(machine, flags, args.yes),
            Some(workflow) => self.checks(machine, workflow),
            None => self.warn(
                "checks",
                Diagnostic::new("not looked at", "Mend the error above first."),
            ),
        }
        let git = machine.repository(&sandbox).and_then(|repository| {
            repository.check_ready()?;
            repository
                .complete_identity(&mut Identity::default())?
                .into_iter()
                .for_each(|it| self.warn("git", it));
            Ok(repository.root.display().to_string())
        });
        self.add("git", git);
        self.sandbox(machine, &sandbox, workflow.as_ref());
        match workflow.map_or(Ok(Vec::new()), |_| super::mcp::try_servers(machine, flags)) {
            Ok(servers) => servers.into_iter().for_each(|(name, it)| {
                self.add(
                    "mcp",
                    it.map(|it| format!("`{name}` has {}", count(it.len(), "tool"))),
                )
            }),
            Err(problem) => self.add("mcp", Err(problem)),
        }
        self.add("home", home(machine));
        let plugins: Vec<_> = machine.runtime.catalog().plugins().collect();
        let loaded = plugins
            .iter()
            .try_for_each(|plugin| machine.runtime.prepare(plugin));
        self.add(
            "plugins",
            loaded
                .map(|()| format!("{} load", count(plugins.len(), "plugin")))
                .map_err(Diagnostic::from),
        );
        let pins = machine.library.pins().unwrap_or_default();
        for (_, why) in machine
            .runtime
            .catalog()
            .refusals()
            .iter()
            .filter(|it| pins.contains_key(it.0))
        {
            self.add("plugins", Err(why.clone()));
        }
        // A task can also be given on the command line.
        match read_task(&machine.project, flags) {
            Ok(task) => self.add(
                "task",
                Ok(format!(
                    "`{}`, {}",
                    flags.task_file().display(),
                    count(task.lines().count(), "line")
                )),
            ),
            Err(problem) => self.warn("task", problem),
        }
    }

    fn configuration(&mut self, machine: &AppContext, flags: &Flags) -> Option<Workflow> {
        let read = Configuration::read(&machine.project, flags);
        let mut configuration = read
            .map_err(|problem| self.add("settings", Err(problem)))
            .ok()?;
        let workflow = configuration.pipeline_workflow(String::new(), machine);
        if configuration.warnings.is_empty() {
            self.add("settings", Ok("every file reads".to_owned()));
        }
        for message in configuration.warnings {
            self.warn(
                "settings",
                Diagnostic {
                    message,
                    hint: None,
                },
            );
        }
        self.add(
            "pipeline",
            workflow
                .as_ref()
                .map(|it| {
                    format!(
                        "agents: {}; `ralph ping` tries their logins",
                        display::agents(it)
                    )
                })
                .map_err(Clone::clone),
        );
        workflow.ok()
    }

    fn checks(&mut self, machine: &AppContext, workflow: &Workflow) {
        let root = &machine.project.root;
        if workflow.checks.is_empty() {
            let command = test_command(root).unwrap_or("YOUR TEST COMMAND");
            let hint = format!("Add `checks = [{command:?}]` at the top of `{SETTINGS_FILE}`.");
            self.warn(
                "checks",
                Diagnostic::new("none is declared, so the work would go unverified", hint),
            );
        }
        for check in &workflow.checks {
            let program = check.command.split_whitespace().next().unwrap_or_default();
            // Anything less plain is the shell's own business.
            let is_plain = program
                .chars()
                .all(|it| it.is_alphanumeric() || "./-_".contains(it))
                && !SHELL_WORDS.split(' ').any(|word| word == program);
            self.add(
                "checks",
                match find_program(program, root) {
                    None if is_plain => Err(Diagnostic::new(
                        format!(
                            "`{}` needs `{program}`, which is missing or not executable",
                            check.name
                        ),
                        "Install it, or correct the check.",
                    )),
                    _ => Ok(format!("`{}`", check.name)),
                },
            );
        }
    }

    /// The project's checks and, if it has a PRD and no task, that PRD's gates.
    fn run_checks(&mut self, machine: &AppContext, flags: &Flags, agrees: bool) {
        let run = || {
            let builds = read_task(&machine.project, flags).is_err()
                && !machine.story_settings()?.find_prds()?.is_empty();
            let flags = if builds {
                Flags {
                    mode: Mode::Stories(StoryFlags::default()),
                    ..flags.clone()
                }
            } else {
                Flags {
                    task: Some("Run the checks.".to_owned()),
                    ..flags.clone()
                }
            };
            let (workflow, _) = crate::workflow::load_quietly(machine, &flags, None)?;
            if workflow.checks.is_empty() {
                return Err(Diagnostic::new(
                    "none is declared",
                    format!("Add `checks` at the top of `{SETTINGS_FILE}`."),
                ));
            }
            Ok(super::doctor_checks::run(
                machine, workflow, &flags, agrees,
            )?)
        };
        match run() {
            Ok(findings) => self.0.extend(findings),
            Err(problem) => self.add("checks", Err(problem)),
        }
    }

    fn sandbox(
        &mut self,
        machine: &AppContext,
        settings: &SandboxSettings,
        workflow: Option<&Workflow>,
    ) {
        let site = machine
            .sandbox(settings)
            .and_then(|it| RunCheckout::within(machine, &it, &[], false));
        let Ok(site) = site.map_err(|problem| self.add("sandbox", Err(problem))) else {
            return;
        };
        self.0.extend(Finding::about(&site.sandbox));
        for problem in workflow
            .iter()
            .flat_map(|it| machine.login_obstacles(it, &site.sandbox))
        {
            self.warn("login", problem);
        }
    }
}

const SHELL_WORDS: &str = ". case cd command echo eval exec exit export false for if set source test trap true ulimit umask unset until while";

fn home(machine: &AppContext) -> Result<String, Diagnostic> {
    let existing = machine
        .home
        .ancestors()
        .find(|directory| directory.exists())
        .unwrap_or(&machine.home);
    let shown = machine.home.display().to_string();
    tempfile::tempfile_in(existing)
        .map(|_| shown.clone())
        .map_err(|error| {
            Diagnostic::new(
                format!("`{shown}` cannot be written: {error}"),
                "Set `RALPH_HOME` to a folder that you can write.",
            )
        })
}
