//! Gives agents a small real task in a scratch project, and reports what works.

use std::path::Path;

use fs_err as fs;
use ralph_config::{Configuration, Flags, Inventory, SCRIPT_ADAPTER};
use ralph_model::ports::{AttemptRequest, ProjectFiles};
use ralph_model::text::headline;
use ralph_model::{Agent, Contract, DOCUMENT_LIMIT, Diagnostic, Failure, Halt};
use ralph_workspace::{ConfinedFiles, Repository};
use serde::Serialize;
use serde_json::Map;

use crate::app::App;
use crate::one_shot;

const FILE: &str = "smoke.txt";
const ARTIFACT: &str = "result.json";
const ARTIFACT_TYPE: &str = "smoke_test_result";
const TIME_LIMIT_MS: u64 = 360_000;

/// What one agent made of the task.
#[derive(Default, Serialize)]
pub struct SmokeReport {
    /// The agent's id.
    pub agent: String,
    /// Its adapter.
    pub plugin: String,
    /// Whether it wrote the file that it was asked for.
    pub file_written: bool,
    /// The id of its session, by which a run could continue that.
    pub session: Option<String>,
    /// How many of its events showed work.
    pub events: u64,
    /// Whether its output showed a call of a tool.
    pub tool_activity: bool,
    /// Whether it handed in the artifact.
    pub artifact: bool,
    /// What went wrong.
    pub breaks: Vec<String>,
}

/// Tries the agents that `flags` name, or else `default_agent`, or else all that are installed.
pub fn smoke(
    app: &App,
    flags: &Flags,
    default_agent: Option<&str>,
) -> Result<Vec<SmokeReport>, Halt> {
    let mut configuration = app.configuration(flags)?;
    app.warn_of_each(&configuration.warnings);
    let script = flags.agent_command.as_ref().map(|_| SCRIPT_ADAPTER);
    let ids = match default_agent.or(script) {
        _ if !flags.agents.is_empty() => flags.agents.clone(),
        Some(id) => vec![id.to_owned()],
        None => app.installed_agents(),
    };
    if ids.is_empty() {
        let hint = "`ralph agents` says how to get one.";
        return Err(Diagnostic::new("no agent is installed", hint).into());
    }
    let agents: Result<Vec<_>, _> = ids.iter().map(|id| configuration.agent(id, app)).collect();
    app.interrupt.listen_urgently()?;
    let mut reports = Vec::new();
    for (agent, obstacle) in agents? {
        let mut report = SmokeReport {
            agent: agent.id(),
            plugin: agent.adapter.clone(),
            ..SmokeReport::default()
        };
        let tried = match obstacle {
            Some(obstacle) => Err(obstacle.into()),
            None => try_agent(app, &mut configuration, agent, &mut report),
        };
        match tried {
            Err(Halt::Interrupted) => return Err(Halt::Interrupted),
            Err(error) => report.breaks.push(Diagnostic::from(error).in_sentences()),
            Ok(()) => {}
        }
        reports.push(report);
    }
    Ok(reports)
}

fn try_agent(
    app: &App,
    configuration: &mut Configuration,
    mut agent: Agent,
    report: &mut SmokeReport,
) -> Result<(), Halt> {
    app.note(format!("Trying {} ...", report.agent));
    let scratch = tempfile::Builder::new().prefix("ralph-smoke-").tempdir()?;
    let project = fs::canonicalize(scratch.path())?.join("project");
    fs::create_dir(&project)?;
    fs::write(project.join("README.md"), "A scratch project.\n")?;
    let sandbox = app.sandbox(&configuration.sandbox())?.apart_from_runs();
    let sandbox = sandbox.allowing([&project]);
    app.check_sandbox(&sandbox)?;
    Repository::create(&project, ("ralph smoke", "smoke@ralph.invalid"), &sandbox)?;
    // A relative path to the agent's program starts in the user's project.
    if let Some(program) = agent.command.first_mut().filter(|it| it.contains('/')) {
        *program = app.project.root.join(&program).display().to_string();
    }

    let request = request(configuration, agent, &project)?;
    let agents = one_shot::agents_in(app, sandbox, &project, &scratch.path().join("logs"));
    let reply = one_shot::attempt(&agents, request);
    app.warn_of_incidents(&agents.sandbox);
    let reply = reply?;

    let files = ConfinedFiles::open(&project)?;
    let read = |name: &str| {
        let bytes = files
            .read(name.as_ref(), DOCUMENT_LIMIT)
            .unwrap_or_default();
        ralph_model::text::decode(&bytes.unwrap_or_default())
    };
    report.session = reply.summary.session().map(|it| it.id);
    report.events = reply.progress_events;
    report.tool_activity = reply.used_tools;
    report.file_written = !read(FILE).trim().is_empty();
    report.artifact = serde_json::from_str::<Map<_, _>>(&read(ARTIFACT)).is_ok();
    if let Some(Failure { kind, message, .. }) = reply.summary.failure() {
        report
            .breaks
            .push(format!("{kind}: {}", headline(message, 200)));
    }
    if !report.file_written {
        report.breaks.push("no file".to_owned());
    }
    if !report.artifact {
        report.breaks.push("no artifact".to_owned());
    }
    Ok(())
}

fn request(
    configuration: &mut Configuration,
    agent: Agent,
    project: &Path,
) -> Result<AttemptRequest, Diagnostic> {
    let artifact = project.join(ARTIFACT).display().to_string();
    let env = [
        ("RALPH_PHASE", "smoke"),
        ("RALPH_ARTIFACT_TYPE", ARTIFACT_TYPE),
        ("RALPH_ARTIFACT", &artifact),
    ];
    let mut watchdog = configuration.watchdog();
    watchdog.session_ceiling = agent.timeout_ms.unwrap_or(TIME_LIMIT_MS);
    let mut contracts = configuration.contracts()?.into_iter();
    let contract = contracts.find(|it| it.kind == ARTIFACT_TYPE);
    Ok(AttemptRequest {
        number: 1,
        prompt: format!(
            "This is a test of your tools. Do these two things, and nothing else.\n\n\
             1. Create the file `{FILE}` in the current folder, with the one line `ok`.\n\
             2. Write this JSON object to `{artifact}`: {{\"status\": \"passed\"}}\n"
        ),
        env: env.map(|(name, value)| (name.into(), value.into())).into(),
        watchdog,
        agent,
        may_edit: true,
        class: "development".to_owned(),
        artifact: contract.map(|it| Contract {
            path: ARTIFACT.to_owned(),
            ..it
        }),
        ..AttemptRequest::default()
    })
}
