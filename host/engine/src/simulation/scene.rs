//! One phase in the real engine, for testing a policy, a router or a guard. All else is scripted.

use std::collections::BTreeMap;
use std::sync::Arc;

use ralph_model::ports::Plugins;
use ralph_model::{
    Agent, Chain, ChangeKind, Check, Choice, Contract, Diagnostic, Edge, FailureKind, Finding,
    Halt, Interface, Outcome, Phase, PluginUse, Recovery, WorkPhase, Workflow,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::stage::Stage;
use crate::{Ports, Run, Start};

pub(super) const ARTIFACT_FILE: &str = ".agent/artifacts/result.json";

/// `docs/writing-plugins.md` has the meaning of each key.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scene {
    settings: Map<String, Value>,
    task: String,
    pub(super) replies: Vec<Reply>,
    pub(super) checks: Vec<bool>,
    pub(super) changes: Option<Vec<Change>>,
    pub(super) outcome: Ending,
    edges: Option<Vec<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Reply {
    pub text: String,
    pub fails: Option<FailureKind>,
    pub artifact: Option<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Change {
    pub path: String,
    pub kind: Option<ChangeKind>,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

impl Change {
    /// The change that an agent makes where the script names none.
    pub(super) fn sample() -> Self {
        Self {
            path: "work.txt".to_owned(),
            added: vec!["work".to_owned()],
            ..Self::default()
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Ending {
    pub succeeded: Option<bool>,
    pub decision: Option<String>,
    pub summary: String,
}

/// What the plugin has done.
#[derive(Default, Serialize)]
pub struct Seen {
    pub(super) prompts: Vec<String>,
    pub(super) commits: Vec<String>,
    pub(super) reports: Vec<String>,
    pub(super) question: Option<String>,
    pub(super) outcome: Option<Outcome>,
    pub(super) route: Option<Choice>,
    /// Its first.
    pub(super) recovery: Option<Recovery>,
    pub(super) findings: Vec<Finding>,
}

impl Scene {
    /// `plugins` must have the bundled routers too.
    pub fn play(
        self,
        plugins: Arc<dyn Plugins>,
        templates: BTreeMap<String, String>,
        plugin: &str,
        interface: Interface,
    ) -> Result<Seen, Halt> {
        let workflow = Workflow {
            templates,
            ..self.workflow(plugin, interface)
        };
        let stage = Stage::new(self, plugins, plugin, interface);
        let ports = Ports::in_memory(Arc::new(stage.clone()), &stage);
        let start = Start::New {
            project: "/project".into(),
            repository: "/project".into(),
        };
        let ending =
            Run::begin("test".to_owned(), workflow, &Value::Null, ports, start)?.run(None)?;
        stage.take_seen().ok_or_else(|| {
            Diagnostic {
                message: ending.reason,
                hint: None,
            }
            .into()
        })
    }

    fn workflow(&self, plugin: &str, interface: Interface) -> Workflow {
        let own = |wanted| {
            Vec::from_iter((interface == wanted).then(|| PluginUse {
                name: plugin.to_owned(),
                settings: self.settings.clone().into(),
            }))
        };
        let bundled = ["declared", "recovery"].map(|name| PluginUse {
            name: name.to_owned(),
            settings: json!({}),
        });
        let labels = self.edges.clone().unwrap_or_else(|| {
            ["success", "failure", "loopback", "finish"]
                .map(String::from)
                .into()
        });
        let edge = |label: String| Edge {
            declaration: label.clone(),
            label,
            target: "next".to_owned(),
            ..Edge::default()
        };
        let agent = |name: &str| Agent {
            name: name.to_owned(),
            ..Agent::default()
        };
        let artifact = self
            .replies
            .iter()
            .any(|it| it.artifact.is_some())
            .then(|| Contract {
                kind: "result".to_owned(),
                path: ARTIFACT_FILE.to_owned(),
                schema: json!({"type": "object"}),
                handoff_path: None,
                handoff_template: String::new(),
                is_deliverable: false,
                history: None,
            });
        let work = WorkPhase {
            policy: own(Interface::Policy).pop().unwrap_or(PluginUse {
                name: "execution".to_owned(),
                settings: json!({}),
            }),
            routers: [own(Interface::Router), bundled.into()].concat(),
            chain: Chain {
                agents: vec![agent("first"), agent("second")],
                max_retries: 1,
                max_refusals: 2,
                ..Chain::default()
            },
            edges: labels.into_iter().map(edge).collect(),
            may_edit: true,
            artifact,
            ..WorkPhase::default()
        };
        let check = Check {
            name: "tests".to_owned(),
            command: "make test".to_owned(),
            timeout_ms: 1000,
            advisory: false,
            retries: 0,
            at_finish: false,
            held_out: None,
        };
        Workflow {
            task: self.task.clone(),
            entry: "work".to_owned(),
            phases: BTreeMap::from([
                ("work".to_owned(), Phase::Work(Box::new(work))),
                ("next".to_owned(), Phase::Success),
                ("failed".to_owned(), Phase::Failure),
            ]),
            failed_route: "failed".to_owned(),
            checks: vec![check],
            guards: own(Interface::Guard),
            ..Workflow::default()
        }
    }
}
