//! `ralph simulate`: shows where a pipeline leads, given how each phase ends.

use ralph_app::{pipeline, simulate};
use ralph_config::Flags;
use ralph_engine::{CallBounds, Simulation};
use ralph_model::Route;
use ralph_model::text::list;
use serde_json::json;

use crate::args::SimulateArgs;
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

pub(crate) fn run(args: &SimulateArgs) -> CommandResult {
    let app = terminal::app()?;
    let flags = args.cycles.over(Flags::default());
    let workflow = pipeline::read(&app, args.policy_dir.as_deref(), &flags)?.workflow;
    let bounds = CallBounds::of(&workflow);
    let script = simulate::script(&workflow, args.outcomes.as_deref())?;
    let run = Simulation::run(workflow, app.runtime.clone(), script)?;
    let result = if run.succeeded { "success" } else { "failure" };
    let reason = run.cut_short.map(|it| it.reason);
    let json = json!({
        "phases": run.phases, "result": result, "reason": reason, "routes": run.routes,
        "max_agent_calls": bounds,
    });
    args.format.json_or_else(&json, || {
        let headings = ["Phase", "Edge", "Next", "Decided by"];
        display::table(headings, run.routes.iter().map(row));
        let reason = reason.unwrap_or(format!("it ends at {}", list(run.phases.last())));
        display::line(&format!("\nResult: {result}; {reason}."));
        display::call_bounds(&bounds);
    });
    Ok(Status::Done)
}

fn row(route: &Route) -> [String; 4] {
    let edge = route.label.trim_start_matches("decision:").to_owned();
    let mut why = route.decided_by();
    why.extend(
        route
            .skipped
            .iter()
            .map(|it| format!("; `{it}` is at its cap")),
    );
    [route.from.to_string(), edge, route.to.to_string(), why]
}
