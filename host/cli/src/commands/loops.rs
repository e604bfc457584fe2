//! `ralph run`, `schedule` and `once`: make a loop, and run it.

use ralph_app::loops::{LoopRequest, Schedule};
use ralph_app::{App, loops};
use ralph_compat::loop_dir::LoopDir;
use ralph_config::Flags;
use ralph_model::Diagnostic;
use serde_json::json;

use crate::args::{BuildArgs, BuildOptions, Format, NewLoopArgs, RunLoopArgs, ScheduleArgs};
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

/// Makes a loop, and runs it here or as a daemon.
pub(crate) fn run(args: RunLoopArgs) -> CommandResult {
    if args.prd.is_some() {
        let options = BuildOptions {
            prd: args.prd,
            branch: args.branch,
            ..BuildOptions::default()
        };
        let run = args.new.run;
        return super::build::run(BuildArgs { options, run }, args.new.max_iter);
    }
    let format = args.new.run.format;
    let (app, mut request) = request(args.new)?;
    request.branch = args.branch.into();
    request.delay_seconds = args.delay;
    request.is_detached = args.daemon;
    let dir = request.create(&app)?;
    let id = &dir.id;
    if !args.daemon {
        if !format.json {
            display::field("Loop", id);
        }
        return Ok(loops::run_to_end(&app, &dir, /* reload */ false, &format)?.into());
    }
    let pid = loops::start_daemon(&dir, args.delay)?;
    format.json_or_else(&json!({ "id": id, "pid": pid }), || {
        display::field("Loop", id);
        display::line(&format!(
            "\nIt goes on in the background. `ralph logs {id} --follow` watches it, and \
             `ralph stop {id}` stops it."
        ));
    });
    Ok(Status::Done)
}

/// Makes a loop, and has cron run it.
pub(crate) fn schedule(args: ScheduleArgs) -> CommandResult {
    let format = args.new.run.format;
    let schedule = Schedule::parse(&args.cron)?;
    let (app, mut request) = request(args.new)?;
    request.is_detached = true;
    let id = request.schedule(&app, &schedule)?.id;
    let next = Vec::from_iter(schedule.next.iter().map(|it| it.timestamp()));
    format.json_or_else(&json!({ "id": id, "next": next }), || {
        display::field("Loop", &id);
        display::field("Schedule", &schedule.expression);
        for time in &schedule.next {
            display::field("Next", &time.strftime("%a %Y-%m-%d %H:%M %Z").to_string());
        }
        display::line(&format!(
            "\n`ralph once {id}` tries an iteration now, and `ralph stop {id}` ends the schedule."
        ));
    });
    Ok(Status::Done)
}

/// Does one iteration of a loop. This is the command in the crontab.
pub(crate) fn once(id: &str, format: Format) -> CommandResult {
    let dir = LoopDir::find(&ralph_app::home()?, id)?;
    ralph_process::instances::restart_with(&dir.extras()?.env)?;
    Ok(loops::tick(&terminal::app_without_plugins()?, &dir, &format)?.into())
}

/// Runs a loop to its end. This is the command of the process that `--daemon` starts.
pub(crate) fn daemon(id: &str, delay: Option<u64>) -> CommandResult {
    let app = terminal::app_without_plugins()?;
    let dir = LoopDir::find(&app.home, id)?;
    dir.update(|state| state.delay_seconds = delay.unwrap_or(state.delay_seconds))?;
    Ok(loops::run_to_end(&app, &dir, /* reload */ false, &Format { json: false })?.into())
}

/// The loop that the arguments ask for, with the application for its project.
fn request(args: NewLoopArgs) -> Result<(App, LoopRequest), Diagnostic> {
    let task = match &args.prompt_file {
        Some(path) => ralph_app::read_named_file(path, "Give `--prompt-file` the task's file.")?,
        None => args.prompt.join(" "),
    };
    if task.trim().is_empty() {
        let mut hint = "Give it in quotes, `ralph run \"fix the tests\"`, or with \
                        `--prompt-file FILE`."
            .to_owned();
        if !args.run.agents.agent.is_empty() {
            hint += " `-p` names the agent, not the prompt.";
        }
        return Err(Diagnostic::new("there is no task", hint));
    }
    let workdir = ralph_app::named_dir(&args.workdir, "Give `--workdir` the project's folder.")?;
    let request = LoopRequest {
        task,
        name: args.name,
        flags: args.run.over(Flags::default()),
        commit: args.commit,
        max_iterations: args.max_iter,
        ..LoopRequest::default()
    };
    Ok((
        terminal::app_without_plugins()?.for_project(&workdir)?,
        request,
    ))
}
