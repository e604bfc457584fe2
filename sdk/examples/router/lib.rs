//! A router: it chooses among the ways that a phase declares, or leaves that to the next router.

use ralph_plugin_sdk::{
    Choice, Edge, FailureKind, Outcome, Recovery, Router, Run, Setback, Since, export_router,
};
use serde_json::Value;

struct SmallChange;

impl Router for SmallChange {
    fn route(run: &Run, outcome: &Outcome, edges: &[Edge]) -> Option<Choice> {
        let finish = edges.iter().find(|edge| edge.label == "finish")?;
        let most = run.settings_as::<Value>().ok()?["max_lines"]
            .as_u64()
            .unwrap_or(10);
        let changes = run.changes(Since::Run);
        let lines: u64 = changes
            .iter()
            .map(|it| u64::from(it.lines_added + it.lines_removed))
            .sum();
        (outcome.succeeded && lines <= most)
            .then(|| finish.choose(format!("the change has {lines} of at most {most} lines")))
    }

    fn recover(_: &Run, setback: &Setback) -> Option<Recovery> {
        (setback.failure.kind == FailureKind::Stalled).then_some(Recovery::NextAgent(0))
    }
}

export_router!(SmallChange);
