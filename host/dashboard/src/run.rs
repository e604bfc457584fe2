//! What is shown of one run.

use std::sync::Arc;

use ralph_config::Mode;
use ralph_journal::RunDir;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Phase, RunResult};
use serde_json::{Value, json};

use crate::Backend;
use crate::imported::ImportedRun;
use crate::spend::{self, SpendBy};
use crate::summary::Summary;

const DIFF_LIMIT: usize = 1 << 20;

pub(crate) struct Run {
    pub dir: RunDir,
    pub summary: Arc<Summary>,
    pub is_running: bool,
}

/// Two objects as one.
pub(crate) fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}

/// For one whose journal cannot be read.
pub(crate) fn damaged_row(dir: &RunDir, at: jiff::Timestamp, problem: &Diagnostic) -> Value {
    json!({
    "id": dir.id, "kind": "other", "task": "", "status": "failure", "reason": problem.message, "verified": false,
    "started_at": at, "last_at": at, "duration_ms": 0, "commits": 0, "spend": spend::view(&Default::default()),
    })
}

pub(crate) fn imported_view(run: &ImportedRun) -> Value {
    let nothing = json!({
    "remedy": null, "can_stop": false, "can_steer": false, "budget": ralph_model::Budget::default(), "now": [], "outcome": [], "review": [], "doubts": [],
    "checks": [], "commit_list": [], "changed_files": [], "graph": null, "spend_by": SpendBy::default().view(),
    });
    merged(run.row(), nothing)
}

impl Run {
    fn is_killed(&self) -> bool {
        self.summary.receipt.result == RunResult::Unfinished && !self.is_running
    }

    pub(crate) fn is_over(&self) -> bool {
        self.summary.receipt.result == RunResult::Success || self.summary.facts.is_undone
    }

    /// A build that is going on, or was killed, takes a done story's reopening for an agent's slip.
    pub(crate) fn guards_done_stories(&self) -> bool {
        self.summary.receipt.result == RunResult::Unfinished && !self.is_over()
    }

    pub(crate) fn row(&self) -> Value {
        let Summary { receipt, facts } = &*self.summary;
        let status = match receipt.result {
            _ if facts.is_undone => json!("undone"),
            RunResult::Unfinished if !self.is_running => json!("killed"),
            RunResult::Unfinished => {
                json!(if receipt.waiting_until.is_some() {
                    "waiting"
                } else {
                    "running"
                })
            }
            RunResult::Unstartable => json!("failure"),
            result => json!(result),
        };
        let is_pruned = facts.workflow.phases.is_empty();
        let kind = match facts.flags.mode {
            _ if facts.repeats_stories == Some(true) => "stories",
            _ if facts.repeats_stories == Some(false) => "loop",
            Mode::Pipeline => "pipeline",
            Mode::Loop(_) => "loop",
            Mode::Stories(_) => "stories",
            _ => "other",
        };
        json!({
        "id": receipt.run, "kind": kind, "task": if is_pruned { "A run that has been pruned".to_owned() } else { headline(facts.workflow.task.trim_start_matches(['#', ' ', '\n']), 200) }, "status": status,
        "reason": if self.is_killed() { "it was killed, so what its last attempt did is not known" } else { &receipt.reason },
        "verified": receipt.verified, "started_at": receipt.started_at, "last_at": facts.last_at, "duration_ms": receipt.duration_ms,
        "commits": receipt.commits.len(), "spend": spend::view(&self.summary.spend()),
        })
    }

    pub(crate) fn view(&self, backend: &dyn Backend) -> Value {
        let Summary { receipt, facts } = &*self.summary;
        let has_workers = facts.lanes.keys().any(Option::is_some);
        let now = facts
            .lanes
            .iter()
            .filter(|(worker, _)| self.is_running && worker.is_some() == has_workers);
        let is_answered = facts.awaits_answer
            && receipt.result == RunResult::Stopped
            && backend
                .open_questions(&self.dir)
                .is_ok_and(|it| it.is_empty());
        let hint = match &receipt.hint {
            _ if self.is_killed() => Some(format!(
                "`ralph resume {}` finds out and carries on.",
                receipt.run
            )),
            _ if is_answered => Some(format!(
                "You have answered. `ralph resume {}` carries on with that.",
                receipt.run
            )),
            hint => hint.clone(),
        };
        merged(
            self.row(),
            json!({
            "remedy": hint, "can_stop": self.is_running, "can_steer": !self.is_over(), "budget": facts.workflow.budget,
            "now": Vec::from_iter(now.map(|it| &it.1.activity)), "outcome": receipt.outcome, "review": receipt.review,
            "doubts": Vec::from_iter(receipt.doubts.iter().map(ToString::to_string)), "checks": receipt.checks,
            "commit_list": receipt.commits, "changed_files": receipt.changed_files, "graph": self.graph(), "spend_by": facts.spend_by.view(),
            }),
        )
    }

    fn graph(&self) -> Option<Value> {
        let facts = &self.summary.facts;
        let phases = &facts.workflow.phases;
        let (mut order, mut edges) = (
            vec![phases.get_key_value(&facts.workflow.entry)?],
            Vec::new(),
        );
        let mut at = 0;
        while let Some(&(from, phase)) = order.get(at) {
            let declared = phase
                .work()
                .into_iter()
                .flat_map(|it| &it.edges)
                .filter(|it| it.is_ordinary())
                .map(|it| (&it.target, &it.label));
            let taken = facts
                .routes
                .iter()
                .filter(|it| it.0.0 == *from)
                .map(|((_, to), (_, label, _))| (to, label));
            let mut targets = Vec::new();
            for (to, label) in taken.chain(declared) {
                if let Some(target) = phases.get_key_value(to).filter(|_| !targets.contains(&to)) {
                    let route = facts.routes.get(&(from.clone(), to.clone()));
                    edges.push(json!({"from": from, "to": to, "label": label.trim_start_matches("decision:"), "taken": route.map_or(0, |it| it.0), "reason": route.map(|it| &it.2)}));
                    order.extend(order.iter().all(|it| it.0 != to).then_some(target));
                    targets.push(to);
                }
            }
            at += 1;
        }
        let phase = |(name, phase): (&String, &Phase)| {
            let kind = match phase {
                Phase::Work(_) => "work",
                Phase::Success => "success",
                Phase::Failure => "failure",
            };
            let is_live = self.is_running
                && facts
                    .lanes
                    .values()
                    .any(|it| it.activity.phase.as_ref() == Some(name));
            json!({"name": name, "kind": kind, "entries": facts.entries.get(name).unwrap_or(&0), "is_live": is_live})
        };
        Some(json!({"phases": Vec::from_iter(order.into_iter().map(phase)), "edges": edges}))
    }

    /// `None` unless it is one of this run's.
    pub(crate) fn commit(
        &self,
        id: &str,
        backend: &dyn Backend,
    ) -> Result<Option<Value>, Diagnostic> {
        let Summary { receipt, facts } = &*self.summary;
        let Some((commit, evidence)) = receipt
            .commits
            .iter()
            .find(|it| it.id.as_str() == id)
            .zip(facts.evidence.get(id))
        else {
            return Ok(None);
        };
        let diff = backend.diff(&receipt.project, id, DIFF_LIMIT)?;
        Ok(Some(json!({
        "id": id, "subject": commit.subject, "diff": diff.as_deref().map(String::from_utf8_lossy), "is_cut": diff.as_ref().is_some_and(|it| it.len() >= DIFF_LIMIT),
        "checks": Vec::from_iter(evidence.checks.values()), "findings": evidence.findings,
        })))
    }
}
