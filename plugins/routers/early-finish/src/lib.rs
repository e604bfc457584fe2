//! Takes a phase's `finish` edge after an empty plan or a cycle that changed nothing.

use ralph_plugin_sdk::{Choice, Edge, Outcome, Router, Run, Since, export_router};

struct EarlyFinish;

impl Router for EarlyFinish {
    fn route(run: &Run, outcome: &Outcome, edges: &[Edge]) -> Option<Choice> {
        let finish = edges
            .iter()
            .find(|edge| edge.label == "finish" && outcome.succeeded)?;
        let reason = match outcome.decision.as_deref()? {
            "noop" => "the plan is empty",
            "skipped" if run.changes(Since::Cycle).is_empty() => "this cycle changed nothing",
            _ => return None,
        };
        run.checks_pass().then(|| finish.choose(reason))
    }
}

export_router!(EarlyFinish);
