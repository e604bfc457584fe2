//! Follows the transitions and decisions that the phase declares.

use ralph_plugin_sdk::{Choice, Edge, Outcome, Router, Run, export_router};

struct Declared;

impl Router for Declared {
    fn route(_: &Run, outcome: &Outcome, edges: &[Edge]) -> Option<Choice> {
        let edge = |label: &str| edges.iter().find(|edge| edge.label == label);
        if !outcome.succeeded {
            let own = outcome
                .decision
                .as_ref()
                .and_then(|word| edge(&format!("decision:{word}")));
            return Some(own.or_else(|| edge("failure"))?.choose("the phase failed"));
        }
        let decided = outcome.decision.as_deref().and_then(|word| {
            let declared = edge(&format!("decision:{word}"));
            let edge = declared.or_else(|| edge("loopback").filter(|_| word == "loopback"))?;
            Some(edge.choose(format!("the phase ended as `{word}`")))
        });
        decided.or_else(|| Some(edge("success")?.choose("the phase succeeded")))
    }
}

export_router!(Declared);
