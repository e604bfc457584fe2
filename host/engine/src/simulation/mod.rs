//! The real engine and routers, with scripted outcomes in place of policies and agents.

mod in_memory;
mod nowhere;
mod scene;
mod stage;
mod tree;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ralph_model::ports::Plugins;
use ralph_model::{Diagnostic, Ending, Halt, Outcome, Phase, Route, Step, Workflow};

use self::nowhere::Nowhere;
pub use self::scene::{Scene, Seen};
pub use self::tree::UntrackedTree;
use crate::{Ports, Run, Start};

/// The outcome of each entry into a phase.
#[derive(Default)]
pub struct Script {
    pub outcomes: BTreeMap<String, VecDeque<Outcome>>,
    /// For each phase, once its own have run out.
    pub otherwise: BTreeMap<String, Outcome>,
}

pub struct Simulation {
    /// Those entered, up to the first terminal.
    pub phases: Vec<String>,
    pub routes: Vec<Route>,
    pub succeeded: bool,
    /// If a cap of the engine's, or a fault, ended it before any terminal.
    pub cut_short: Option<Ending>,
}

impl Simulation {
    pub fn run(
        mut workflow: Workflow,
        plugins: Arc<dyn Plugins>,
        script: Script,
    ) -> Result<Self, Halt> {
        (workflow.checks, workflow.guards, workflow.handover) = (Vec::new(), Vec::new(), None);
        let world = Nowhere::new(&workflow, plugins, script);
        let ports = Ports::in_memory(Arc::new(world.clone()), &world);
        let start = Start::New {
            project: "/".into(),
            repository: "/".into(),
        };
        let flags = serde_json::Value::Null;
        let run = Run::begin(
            "simulation".to_owned(),
            workflow.clone(),
            &flags,
            ports,
            start,
        )?;
        let ending = run.run(None)?;

        let (mut phases, mut routes) = (Vec::new(), Vec::new());
        for step in world.take_steps() {
            match step {
                Step::PhaseEntered { phase, .. } => phases.push(phase),
                Step::Routed(route) => routes.push(route),
                _ => {}
            }
        }
        let last = phases.last().and_then(|it| workflow.phases.get(it));
        let cut_short = last.is_none_or(|it| it.work().is_some()).then_some(ending);
        Ok(Self {
            succeeded: last == Some(&Phase::Success),
            phases,
            routes,
            cut_short,
        })
    }
}

fn absent(what: &str) -> Halt {
    Diagnostic {
        message: format!("a simulation has no {what}"),
        hint: None,
    }
    .into()
}
