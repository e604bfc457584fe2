//! `ralph init`, `install` and `demo`, which write the files that get a project started.

use ralph_app::setup::{InitScope, InstallRequest};
use ralph_app::{PreparedRun, setup};

use crate::args::{DemoArgs, InstallArgs};
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

pub(crate) fn init(scope: InitScope, template: Option<&str>) -> CommandResult {
    setup::init(terminal::app()?, scope, template)?;
    Ok(Status::Done)
}

/// `--force-init-skills`.
pub(crate) fn renew_skills() -> CommandResult {
    setup::link_skills(&terminal::app()?, /* should_renew */ true)?;
    Ok(Status::Done)
}

pub(crate) fn install(args: &InstallArgs) -> CommandResult {
    let request = InstallRequest {
        skills: args.skills,
        agents: &args.agent,
        global: args.global,
        force: args.force,
    };
    setup::install(&terminal::app_for_stories()?, &request)?;
    Ok(Status::Done)
}

/// Makes a whole run in a sample project, with a script in the agent's place.
pub(crate) fn demo(DemoArgs { directory, format }: DemoArgs) -> CommandResult {
    let mut app = terminal::app()?;
    let spec = setup::demo::create(&mut app, directory)?;
    if !format.json {
        display::line(
            "This is a demo. The agent is scripted: a shell script with fixed answers, not a \
             model.\nThe pipeline, the plugins, the check and git are real.\n",
        );
    }
    let result = PreparedRun::new(&app, spec)?.run(&format)?.result;
    if !format.json {
        display::line(&format!(
            "\nThe sample project is in `{}`. In a project of your own, start with `ralph init`.",
            app.project.root.display()
        ));
    }
    Ok(result.into())
}
