//! `ralph run` and `ralph schedule`: make a loop, and set it going.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use fs_err as fs;
use jiff::Timestamp;
use ralph_config::{Flags, Inventory, LoopFlags, Mode, read_text};
use ralph_model::text::{head, list};
use ralph_model::{Agent, Diagnostic, Workflow};
use ralph_process::{find_program, itself, real_path};
use serde_json::json;

use crate::args::{
    BranchArgs, BuildArgs, BuildOptions, Format, NewLoopArgs, RunLoopArgs, ScheduleArgs,
};
use crate::commands::build;
use crate::exit::Status;
use crate::loops::crontab::{self, Schedule};
use crate::loops::{Extras, Loop, LoopState, LoopStatus, runner, timestamp};
use crate::machine::AppContext;
use crate::site::RunCheckout;
use crate::{display, workflow};

const DEFAULT_CAP: u32 = 50;
/// Saved for cron, beside PATH and the variables that say where an agent keeps its login.
const SAVED_VARIABLES: [&str; 6] = [
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "LANG",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "VIRTUAL_ENV",
];

pub(crate) fn run(args: RunLoopArgs) -> Result<Status, Diagnostic> {
    if args.prd.is_some() {
        let options = BuildOptions {
            prd: args.prd,
            branch: args.branch,
            ..BuildOptions::default()
        };
        return build::run(
            BuildArgs {
                options,
                run: args.new.run,
            },
            args.new.max_iter,
        );
    }
    let (mut machine, format) = (AppContext::here()?, args.new.run.format);
    let subject = create(
        &mut machine,
        args.new,
        &args.branch,
        args.delay,
        None,
        args.daemon,
    )?;
    if args.daemon {
        return start_daemon(&subject, args.delay, format);
    }
    if !format.json {
        display::field("Loop", &subject.id);
    }
    runner::to_end(machine, &subject, false, format)
}

pub(crate) fn schedule(args: ScheduleArgs) -> Result<Status, Diagnostic> {
    let (mut machine, format) = (AppContext::here()?, args.new.run.format);
    let schedule = Schedule::parse(&args.cron)?;
    crontab::require(&machine)?;
    let subject = create(
        &mut machine,
        args.new,
        &BranchArgs::default(),
        0,
        Some(&schedule),
        true,
    )?;
    crontab::add(&machine, &subject, &schedule.expression)
        .inspect_err(|_| drop(fs::remove_dir_all(&subject.directory)))?;

    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let keys = list(names.filter(|name| {
        ["_API_KEY", "_AUTH_TOKEN", "_OAUTH_TOKEN"]
            .iter()
            .any(|it| name.ends_with(it))
    }));
    if !keys.is_empty() {
        display::warning(&format!(
            "cron will not have {keys}, since ralph saves no secret; log the agent in, or set that in your crontab"
        ));
    }
    if format.json {
        display::json(
            &json!({ "id": subject.id, "next": schedule.next.iter().map(|it| it.timestamp()).collect::<Vec<_>>() }),
        );
        return Ok(Status::Done);
    }
    display::field("Loop", &subject.id);
    display::field("Schedule", &schedule.expression);
    schedule.next.iter().for_each(|time| {
        display::field("Next", &time.strftime("%a %Y-%m-%d %H:%M %Z").to_string())
    });
    display::line(&format!(
        "\n`ralph once {0}` tries an iteration now, and `ralph stop {0}` ends the schedule.",
        subject.id
    ));
    Ok(Status::Done)
}

/// Makes nothing unless the loop could run.
fn create(
    machine: &mut AppContext,
    args: NewLoopArgs,
    branch: &BranchArgs,
    delay_seconds: u64,
    schedule: Option<&Schedule>,
    is_detached: bool,
) -> Result<Loop, Diagnostic> {
    let task = task(&args)?;
    let workdir = fs::canonicalize(&args.workdir)
        .ok()
        .filter(|it| it.is_dir())
        .ok_or_else(|| {
            Diagnostic::new(
                format!("there is no folder `{}`", args.workdir.display()),
                "Give `--workdir` the project's folder.",
            )
        })?;
    machine.enter(workdir)?;
    let mut flags = args.run.over(Flags::default());
    flags.delivery = crate::branch::enter(machine, branch, &flags, || Ok(None))?;
    let commit = args.commit || branch.pr || branch.worktree;
    let mode = Mode::Loop(LoopFlags {
        commit,
        ..LoopFlags::default()
    });
    let trial = Flags {
        mode,
        task: Some(task.clone()),
        ..flags.clone()
    };
    // In the foreground, the runner is about to give the same warnings.
    let (workflow, warnings) = workflow::load_quietly(machine, &trial, None)?;
    warnings
        .iter()
        .filter(|_| is_detached)
        .for_each(|warning| display::warning(warning));
    let agents = workflow
        .work_phases()
        .next()
        .map(|work| work.chain.agents.clone())
        .unwrap_or_default();
    let env = schedule
        .map(|_| tick_environment(machine, &workflow))
        .unwrap_or_default();
    let site = RunCheckout::survey(machine, &workflow, &trial)?;
    // By the first tick, whoever is working there now may have finished.
    if schedule.is_none() && !branch.worktree {
        site.claim(machine, &trial.mode)?;
    }

    let name = args.name.unwrap_or_else(|| {
        head(
            &task
                .split_whitespace()
                .take(6)
                .collect::<Vec<_>>()
                .join(" "),
            200,
        )
        .to_owned()
    });
    let subject = Loop::create(&name, &task)?;
    let model = flags.model.take();
    if flags.agents.is_empty() {
        flags.agents = agents.iter().map(Agent::id).collect();
    }
    let provider = flags
        .agents
        .first()
        .and_then(|it| it.split('/').next())
        .unwrap_or_default()
        .to_owned();
    subject.save_extras(&Extras {
        flags,
        commit,
        env,
        ..Extras::default()
    })?;
    subject.save_state(&LoopState {
        id: subject.id.clone(),
        name,
        status: LoopStatus::Running,
        provider,
        model: model.unwrap_or_default(),
        workdir: machine.project.root.clone(),
        iteration: 0,
        max_iterations: args.max_iter.unwrap_or(DEFAULT_CAP),
        delay_seconds,
        cron_expression: schedule.map(|it| it.expression.clone()),
        created_at: timestamp(Timestamp::now()),
        last_run_at: None,
    })?;
    Ok(subject)
}

fn task(args: &NewLoopArgs) -> Result<String, Diagnostic> {
    let missing = |path: &PathBuf| {
        Diagnostic::new(
            format!("there is no file `{}`", path.display()),
            "Give `--prompt-file` the task's file.",
        )
    };
    let task = match &args.prompt_file {
        Some(path) => Some(read_text(path)?.ok_or_else(|| missing(path))?),
        None => Some(args.prompt.join(" ")),
    };
    let provider = if args.run.agents.agent.is_empty() {
        ""
    } else {
        " `-p` names the agent, not the prompt."
    };
    let hint = format!(
        "Give it in quotes, `ralph run \"fix the tests\"`, or with `--prompt-file FILE`.{provider}"
    );
    task.filter(|task| !task.trim().is_empty())
        .ok_or_else(|| Diagnostic::new("there is no task", hint))
}

fn tick_environment(machine: &AppContext, workflow: &Workflow) -> BTreeMap<String, String> {
    let adapters: Vec<_> = workflow
        .plugin_names()
        .into_iter()
        .filter_map(|it| machine.runtime.catalog().get(it))
        .collect();
    let homes = adapters
        .iter()
        .flat_map(|it| &it.manifest.grants.state)
        .filter_map(|it| it.strip_prefix('$')?.split('/').next());
    let mut env: BTreeMap<_, _> = homes
        .chain(SAVED_VARIABLES)
        .filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)))
        .collect();

    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut directories: Vec<_> = std::env::split_paths(&path)
        .filter_map(|it| std::path::absolute(it).ok())
        .collect();
    // A version manager's directory on PATH can be a link that goes away with the login session.
    for program in adapters
        .iter()
        .flat_map(|it| machine.programs(&it.manifest.name))
    {
        let directory =
            find_program(&program, &machine.project.root).and_then(|it| it.parent().map(real_path));
        directories.extend(directory.filter(|it| !directories.contains(it)));
    }
    env.extend(
        std::env::join_paths(directories)
            .ok()
            .and_then(|it| Some(("PATH".to_owned(), it.into_string().ok()?))),
    );
    env
}

fn start_daemon(subject: &Loop, delay: u64, format: Format) -> Result<Status, Diagnostic> {
    let log = subject.directory.join("daemon.log");
    let mut child = itself::spawn_daemon(
        &["_run-loop", &subject.id, "--delay", &delay.to_string()],
        fs::File::create(&log)?.into(),
    )?;
    // Until it holds its lock, `ralph stop` could not find it.
    while !subject.has_had_runner() {
        if child.try_wait()?.is_some() && !subject.has_had_runner() {
            subject.update(|state| state.status = LoopStatus::Failed)?;
            return Err(Diagnostic::new(
                "the loop ended as it began",
                format!("`{}` says why.", log.display()),
            ));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    if format.json {
        display::json(&json!({ "id": subject.id, "pid": child.id() }));
    } else {
        display::field("Loop", &subject.id);
        display::line(&format!(
            "\nIt goes on in the background. `ralph logs {0} --follow` watches it, and `ralph stop {0}` stops it.",
            subject.id
        ));
    }
    Ok(Status::Done)
}
