//! Asks the guards about the run's changes, and holds the run to what they and the checks find.

use std::collections::BTreeSet;

use ralph_model::text::list;
use ralph_model::{CheckReport, CheckRule, Committer, Finding, Halt, PluginUse, Severity, Step};

use super::checks::CheckRunner;
use super::view::RunView;
use super::{Worker, audit, commits};

/// Findings of one severity that are kept. An agent that has dealt with them gets the next.
const FINDINGS_LIMIT: usize = 50;

/// What the present phase demands of the work, as reports that must all pass.
pub(crate) fn verify(worker: &mut Worker) -> Result<Vec<CheckReport>, Halt> {
    let gate = worker.work_phase().and_then(|work| work.gate.clone());
    let rule = worker
        .work_phase()
        .map_or(CheckRule::Pass, |work| work.checks);
    let gate = gate
        .map(|gate| CheckRunner::new(worker).run_gate(&gate))
        .transpose()?;
    let mut reports = verify_by(worker, rule)?;
    reports.extend(gate.flatten());
    Ok(reports)
}

/// The checks' reports under a rule, and a failed one for each guard that blocks the work.
pub(crate) fn verify_by(worker: &mut Worker, rule: CheckRule) -> Result<Vec<CheckReport>, Halt> {
    let mut reports = match rule {
        CheckRule::Pass => checks_on_what_lands(worker)?,
        CheckRule::Skip => Vec::new(),
        CheckRule::Fail => {
            let passed = CheckRunner::new(worker)
                .run()?
                .iter()
                .any(|report| !report.passed);
            let demand = "Every check passes. This phase must leave one failing, as a new test \
                          does before its code is written.";
            vec![CheckReport {
                passed,
                ..CheckReport::failed("a check must fail", demand.to_owned())
            }]
        }
    };
    let findings = findings(worker)?;
    reports.extend(
        worker
            .tree()
            .obstacle()?
            .map(|obstacle| CheckReport::failed("git", obstacle)),
    );
    for name in BTreeSet::from_iter(guards(worker).into_iter().map(|guard| guard.name)) {
        let blocking = findings
            .iter()
            .filter(|it| it.guard == name && it.severity == Severity::BlocksWork);
        reports.extend(
            refuse_for(worker, blocking)?
                .map(|it| CheckReport::failed(format!("guard {name}"), it)),
        );
    }
    Ok(reports)
}

/// The checks' reports, and a failed one if they pass only with files that would not land.
fn checks_on_what_lands(worker: &mut Worker) -> Result<Vec<CheckReport>, Halt> {
    let mut reports = CheckRunner::new(worker).run()?;
    let undone = worker.tree().undone_build_output();
    match reports.iter_mut().find(|report| !report.passed) {
        None => reports.extend(audit::refusal(worker)?),
        Some(_) if undone.is_empty() => {}
        Some(report) => {
            report.output_tail += &format!(
                "\n[What you wrote to {} was undone before the checks. Git ignores it, so no commit \
                 would have it.]",
                list(&undone)
            );
        }
    }
    Ok(reports)
}

/// The names of the checks and guards that fail on the files as they are, if any do.
pub(crate) fn failing(worker: &mut Worker) -> Result<Option<String>, Halt> {
    let reports = verify(worker)?;
    let names = list(
        reports
            .iter()
            .filter(|report| !report.passed)
            .map(|report| &report.name),
    );
    Ok(Some(names).filter(|names| !names.is_empty()))
}

/// What to tell the agent, if the run's changes may not be committed as they are.
pub(crate) fn objection_to_commit(worker: &mut Worker) -> Result<Option<String>, Halt> {
    let findings = findings(worker)?;
    let lines = refuse_for(
        worker,
        findings.iter().filter(|it| it.severity != Severity::Note),
    )?;
    Ok(lines.map(|lines| {
        format!(
            "A guard refuses the commit.\n\n{lines}\n\n\
             Take that out of the change, or have git ignore the file."
        )
    }))
}

/// Puts the guards' notes on work that is being accepted into the receipt.
pub(crate) fn report_notes(worker: &mut Worker) -> Result<(), Halt> {
    let mut notes = findings(worker)?
        .into_iter()
        .filter(|it| it.severity == Severity::Note);
    notes.try_for_each(|note| worker.tell_reviewer(format!("{note}.")))
}

/// Undoes the agent's commits, keeping their files, if nothing may be committed or a guard or a
/// hook refuses something in them.
pub(super) fn vet_pending_commits(worker: &mut Worker, label: &str) -> Result<(), Halt> {
    if worker.tree().pending_commits()?.is_empty() {
        return Ok(());
    }
    if worker.workflow().committer == Committer::Nobody {
        return commits::withdraw(worker, label, "are not wanted in this run");
    }
    let patches = worker.tree().pending_patches()?;
    let paths: BTreeSet<_> = patches.into_iter().map(|patch| patch.path).collect();
    let blocks_them = |finding: &Finding| {
        finding.severity != Severity::Note
            && finding
                .path
                .as_ref()
                .is_none_or(|path| paths.contains(path))
    };
    // These findings are about history, so they are kept under no fingerprint.
    let findings = ask_guards(worker, String::new(), blocks_them)?;
    match refuse_for(worker, findings.iter())? {
        Some(_) => commits::withdraw(worker, label, "hold what a guard blocks"),
        None => commits::show_to_hooks(worker, label),
    }
}

/// The run's guards, with the phase's own in place of those of the same names.
fn guards(worker: &Worker) -> Vec<PluginUse> {
    let workflow = worker.workflow();
    let own = worker.work_phase().map_or(&[][..], |work| &work.guards);
    let others = workflow
        .guards
        .iter()
        .filter(|guard| own.iter().all(|it| it.name != guard.name));
    let mut guards: Vec<_> = others.chain(own).cloned().collect();
    for required in &workflow.required_guards {
        if !guards.contains(required) {
            guards.push(required.clone());
        }
    }
    guards
}

/// The guards are asked again only if the files, the backlog or the phase's guards have changed.
fn findings(worker: &mut Worker) -> Result<Vec<Finding>, Halt> {
    if guards(worker).is_empty() {
        return Ok(Vec::new());
    }
    let mut subject = worker.tree().fingerprint()?.to_string();
    match worker.state().backlog_copy() {
        Some(copy) => subject += copy,
        None => worker.shared(|shared| subject.extend(shared.backlog().current())),
    }
    if worker
        .work_phase()
        .is_some_and(|work| !work.guards.is_empty())
    {
        subject += &worker.phase_name();
    }
    match worker.state().checks().findings_for(&subject) {
        Some(findings) => Ok(findings.to_vec()),
        None => ask_guards(worker, subject, |_| true),
    }
}

fn ask_guards(
    worker: &mut Worker,
    subject: String,
    is_relevant: impl Fn(&Finding) -> bool,
) -> Result<Vec<Finding>, Halt> {
    let context = worker.context();
    let mut found = BTreeSet::new();
    for guard in guards(worker) {
        found.extend(
            context
                .plugins
                .inspect(&guard.name, &mut RunView::new(worker, &guard))?,
        );
    }
    let mut findings = Vec::new();
    for severity in [Severity::BlocksWork, Severity::BlocksCommit, Severity::Note] {
        let wanted = found
            .iter()
            .filter(|it| it.severity == severity && is_relevant(it));
        findings.extend(wanted.take(FINDINGS_LIMIT).cloned());
    }
    worker.record(Step::GuardsRan {
        tree: subject,
        findings: findings.clone(),
    })?;
    Ok(findings)
}

/// Notes blocking findings for the receipt, and returns them with a line each.
fn refuse_for<'a>(
    worker: &mut Worker,
    findings: impl Iterator<Item = &'a Finding>,
) -> Result<Option<String>, Halt> {
    let lines: Vec<_> = findings.map(ToString::to_string).collect();
    for line in &lines {
        worker.tell_reviewer(format!("Refused along the way: {line}."))?;
    }
    Ok((!lines.is_empty()).then(|| lines.join("\n")))
}
