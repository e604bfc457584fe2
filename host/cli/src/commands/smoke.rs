//! `ralph smoke`: gives each agent a small real task in a scratch project, and shows what works.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use ralph_agents::PluginAgents;
use ralph_config::{Configuration, Flags, Inventory};
use ralph_model::ports::{Agents, AttemptObserver, AttemptRequest, ProjectFiles};
use ralph_model::text::{self, headline};
use ralph_model::{Agent, DOCUMENT_LIMIT, Diagnostic, Event, EventSummary, Halt, WatchdogSettings};
use ralph_workspace::{ConfinedFiles, Repository};
use serde::Serialize;
use serde_json::Value;

use crate::args::SmokeArgs;
use crate::display;
use crate::exit::Status;
use crate::machine::AppContext;

const FILE: &str = "smoke.txt";
const ARTIFACT: &str = "result.json";
const ARTIFACT_TYPE: &str = "smoke_test_result";
const TIME_LIMIT_MS: u64 = 360_000;

#[derive(Default, Serialize)]
struct Parity {
    agent: String,
    plugin: String,
    file_written: bool,
    session: Option<String>,
    events: u64,
    tool_activity: bool,
    artifact: bool,
    breaks: Vec<String>,
}

/// `usual` is the agent to try if none is named.
pub(crate) fn run(args: SmokeArgs, usual: Option<&str>) -> Result<Status, Diagnostic> {
    let machine = AppContext::here()?;
    let mut flags = args.choice.over(args.settings.over(Flags::default()));
    flags.agents.extend(args.agents);
    let mut configuration = Configuration::read(&machine.project, &flags)?;
    configuration
        .warnings
        .iter()
        .for_each(|warning| display::warning(warning));
    let ids = match usual.or(flags
        .agent_command
        .as_ref()
        .map(|_| ralph_config::SCRIPT_ADAPTER))
    {
        _ if !flags.agents.is_empty() => flags.agents,
        Some(usual) => vec![usual.to_owned()],
        None => machine.installed_agents(),
    };
    if ids.is_empty() {
        return Err(Diagnostic::new(
            "no agent is installed",
            "`ralph agents` says how to get one.",
        ));
    }
    let agents: Vec<_> = ids
        .iter()
        .map(|it| configuration.agent(it, &machine))
        .collect::<Result<_, _>>()?;
    machine.interrupt.listen_urgently()?;
    let mut rows = Vec::new();
    for (agent, obstacle) in agents {
        let mut row = Parity {
            agent: agent.id(),
            plugin: agent.adapter.clone(),
            ..Parity::default()
        };
        match obstacle.map_or_else(
            || try_out(&machine, &configuration, agent, &mut row),
            |it| Err(it.into()),
        ) {
            Err(Halt::Interrupted) => return Ok(Status::Interrupted),
            tried => row
                .breaks
                .extend(tried.err().map(|it| Diagnostic::from(it).in_sentences())),
        }
        rows.push(row);
    }
    if args.format.json {
        display::json(&rows);
    } else {
        show(&rows);
    }
    Ok(if rows.iter().all(|it| it.breaks.is_empty()) {
        Status::Done
    } else {
        Status::Failed
    })
}

fn try_out(
    machine: &AppContext,
    configuration: &Configuration,
    mut agent: Agent,
    row: &mut Parity,
) -> Result<(), Halt> {
    display::note(&format!("Trying {} ...", row.agent));
    let scratch = tempfile::Builder::new().prefix("ralph-smoke-").tempdir()?;
    let project = fs_err::canonicalize(scratch.path())?.join("project");
    fs_err::create_dir(&project)?;
    fs_err::write(project.join("README.md"), "A scratch project.\n")?;
    let sandbox = machine
        .sandbox(&configuration.sandbox())?
        .apart_from_runs()
        .allowing([&project]);
    machine.check_sandbox(&sandbox)?;
    Repository::create(&project, ("ralph smoke", "smoke@ralph.invalid"), &sandbox)?;
    // A path to the program is from the user's project.
    for program in agent
        .command
        .iter_mut()
        .take(1)
        .filter(|it| it.contains('/'))
    {
        *program = machine.project.root.join(&program).display().to_string();
    }

    let (artifact, watchdog) = (project.join(ARTIFACT), configuration.watchdog());
    let shown = artifact.display().to_string();
    let request = AttemptRequest {
        number: 1,
        prompt: format!(
            "This is a test of your tools. Do these two things, and nothing else.\n\n\
             1. Create the file `{FILE}` in the current folder, with the one line `ok`.\n\
             2. Write this JSON object to `{shown}`: {{\"status\": \"passed\"}}\n"
        ),
        session: None,
        env: [
            ("RALPH_PHASE", "smoke"),
            ("RALPH_ARTIFACT_TYPE", ARTIFACT_TYPE),
            ("RALPH_ARTIFACT", &shown),
        ]
        .map(|(name, value)| (name.into(), value.into()))
        .into(),
        watchdog: WatchdogSettings {
            session_ceiling: agent.timeout_ms.unwrap_or(TIME_LIMIT_MS),
            ..watchdog
        },
        agent,
        cost_left: None,
        may_edit: true,
        class: "development".to_owned(),
        artifact: Configuration::read(&machine.project, &Flags::default())?
            .contracts()?
            .into_iter()
            .find(|it| it.kind == ARTIFACT_TYPE)
            .map(|it| ralph_model::Contract {
                path: ARTIFACT.to_owned(),
                ..it
            }),
        plan: None,
        notes: Vec::new(),
    };
    let (agents, tally) = (
        PluginAgents {
            directories: Vec::new(),
            runtime: machine.runtime.clone(),
            sandbox,
            project: project.clone(),
            services: Arc::default(),
            logs: scratch.path().join("logs"),
        },
        Arc::new(Tally::default()),
    );
    let ended = agents.attempt(request, tally.clone());
    display::incidents(&agents.sandbox);
    ended?;

    let (summary, events, tools) = &*tally.0.lock().unwrap_or_else(PoisonError::into_inner);
    let files = ConfinedFiles::open(&project)?;
    let read = |name: &str| {
        files
            .read(Path::new(name), DOCUMENT_LIMIT)
            .ok()
            .flatten()
            .map(|it| text::decode(&it))
    };
    (row.session, row.events, row.tool_activity) =
        (summary.session().map(|it| it.id), *events, *tools);
    row.file_written = read(FILE).is_some_and(|it| !it.trim().is_empty());
    row.artifact = read(ARTIFACT)
        .and_then(|it| serde_json::from_str::<Value>(&it).ok())
        .is_some_and(|it| it.is_object());
    row.breaks.extend(
        summary
            .failure()
            .map(|it| format!("{}: {}", it.kind, headline(&it.message, 200))),
    );
    let missing = [(row.file_written, "no file"), (row.artifact, "no artifact")];
    row.breaks.extend(
        missing
            .into_iter()
            .filter(|(is_there, _)| !is_there)
            .map(|(_, words)| words.to_owned()),
    );
    Ok(())
}

fn show(rows: &[Parity]) {
    let word = |is_so: bool| if is_so { "yes" } else { "no" }.to_owned();
    let cells = |it: &Parity| {
        let (session, breaks) = (
            it.session
                .as_deref()
                .map_or("none".into(), |it| headline(it, 40)),
            it.breaks.join("; "),
        );
        let breaks = if breaks.is_empty() {
            "none".to_owned()
        } else {
            breaks
        };
        [
            it.agent.clone(),
            word(it.file_written),
            session,
            it.events.to_string(),
            word(it.tool_activity),
            word(it.artifact),
            breaks,
        ]
    };
    display::table(
        [
            "Agent",
            "File written",
            "Session",
            "Events",
            "Tool activity",
            "Artifact",
            "Breaks",
        ],
        rows.iter().map(cells),
    );
}

/// With how many events showed work, and whether one was a tool's.
#[derive(Default)]
struct Tally(Mutex<(EventSummary, u64, bool)>);

impl AttemptObserver for Tally {
    fn event(&self, event: &Event) {
        let (summary, events, tools) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        summary.observe(event);
        *events += u64::from(event.is_progress());
        *tools |= matches!(event, Event::ToolCall { .. });
    }
}
