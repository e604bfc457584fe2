//! Asks the guards about the run's changes, and holds the run to what they and the checks find.

use std::collections::BTreeSet;

use ralph_model::text::list;
use ralph_model::{CheckReport, CheckRule, Finding, Halt, PluginUse, Severity, Step};

use super::checks::CheckRunner;
use super::view::RunView;
use super::{Worker, audit};

/// The most findings of one severity that are kept. An agent that has dealt with them gets the
/// next.
const FINDINGS_LIMIT: usize = 50;

/// Holds the work to all that the present phase demands, and returns reports that must all pass.
pub(crate) fn verify(worker: &mut Worker) -> Result<Vec<CheckReport>, Halt> {
    let work = worker.work_phase();
    let rule = work.map_or(CheckRule::Pass, |work| work.checks);
    let gate_report = match work.and_then(|work| work.gate.clone()) {
        Some(gate) => CheckRunner::new(worker).run_gate(gate)?,
        None => None,
    };
    let mut reports = verify_by(worker, rule)?;
    reports.extend(gate_report);
    Ok(reports)
}

/// Returns the checks' reports under a rule, and a failed one for each guard that blocks the work.
pub(crate) fn verify_by(worker: &mut Worker, rule: CheckRule) -> Result<Vec<CheckReport>, Halt> {
    let mut reports = match rule {
        CheckRule::Pass => checks_on_what_lands(worker)?,
        CheckRule::Skip => Vec::new(),
        CheckRule::Fail => {
            let reports = CheckRunner::new(worker).run()?;
            let demand = "Every check passes. This phase must leave one failing, as a new test \
                          does before its code is written.";
            vec![CheckReport {
                passed: reports.iter().any(|report| !report.passed),
                ..CheckReport::failed("a check must fail", demand.to_owned())
            }]
        }
    };
    let findings = findings(worker)?;
    if let Some(obstacle) = worker.tree().obstacle()? {
        reports.push(CheckReport::failed("git", obstacle));
    }
    for name in BTreeSet::from_iter(guards(worker).into_iter().map(|guard| guard.name)) {
        let blocks = |it: &&Finding| it.guard == name && it.severity == Severity::BlocksWork;
        if let Some(lines) = refuse_for(worker, findings.iter().filter(blocks))? {
            reports.push(CheckReport::failed(format!("guard {name}"), lines));
        }
    }
    Ok(reports)
}

/// Returns the checks' reports, and a failed one if they pass only with files that would not land.
fn checks_on_what_lands(worker: &mut Worker) -> Result<Vec<CheckReport>, Halt> {
    let mut reports = CheckRunner::new(worker).run()?;
    let undone = worker.tree().undone_build_output();
    match reports.iter_mut().find(|report| !report.passed) {
        None => reports.extend(audit::refusal(worker)?),
        Some(_) if undone.is_empty() => {}
        Some(report) => {
            report.output_tail += &format!(
                "\n[What you wrote to {} was undone before the checks. Git ignores it, so no \
                 commit would have it.]",
                list(&undone)
            );
        }
    }
    Ok(reports)
}

/// Returns the names of the checks and guards that fail on the files as they are, if any do.
pub(crate) fn failing(worker: &mut Worker) -> Result<Option<String>, Halt> {
    let reports = verify(worker)?;
    let failed = reports.iter().filter(|report| !report.passed);
    let names = list(failed.map(|report| &report.name));
    Ok(Some(names).filter(|names| !names.is_empty()))
}

/// Returns what to tell the agent if the run's changes may not be committed as they are.
pub(crate) fn objection_to_commit(worker: &mut Worker) -> Result<Option<String>, Halt> {
    let findings = findings(worker)?;
    let blocking = findings.iter().filter(|it| it.severity != Severity::Note);
    Ok(refuse_for(worker, blocking)?.map(|lines| {
        format!(
            "A guard refuses the commit.\n\n{lines}\n\n\
             Take that out of the change, or have git ignore the file."
        )
    }))
}

/// Puts the guards' notes on work that is being accepted into the receipt.
pub(crate) fn report_notes(worker: &mut Worker) -> Result<(), Halt> {
    for finding in findings(worker)? {
        if finding.severity == Severity::Note {
            worker.note_in_receipt(format!("{finding}."))?;
        }
    }
    Ok(())
}

/// Whether a guard blocks something in the pending commits. The receipt is told what.
pub(super) fn block_pending_commits(worker: &mut Worker) -> Result<bool, Halt> {
    let patches = worker.tree().pending_patches()?;
    let paths: BTreeSet<_> = patches.into_iter().map(|patch| patch.path).collect();
    let blocks_them = |finding: &Finding| {
        let is_about_them = finding.path.as_ref().is_none_or(|it| paths.contains(it));
        is_about_them && finding.severity != Severity::Note
    };
    // These findings are about history, so they are kept under no fingerprint.
    let findings = ask_guards(worker, String::new(), blocks_them)?;
    Ok(refuse_for(worker, findings.iter())?.is_some())
}

/// Returns the run's guards, with the phase's own in place of those of the same names.
fn guards(worker: &Worker) -> Vec<PluginUse> {
    let workflow = worker.workflow();
    let own = worker.work_phase().map_or(&[][..], |work| &work.guards);
    let mut guards = workflow.guards.clone();
    guards.retain(|guard| own.iter().all(|other| other.name != guard.name));
    guards.extend_from_slice(own);
    for required in &workflow.required_guards {
        if !guards.contains(required) {
            guards.push(required.clone());
        }
    }
    guards
}

/// Returns the guards' findings. The guards are asked again only if the files, the backlog or the
/// phase's guards have changed.
fn findings(worker: &mut Worker) -> Result<Vec<Finding>, Halt> {
    if guards(worker).is_empty() {
        return Ok(Vec::new());
    }
    let mut subject = worker.tree().fingerprint()?.to_string();
    match &worker.state.backlog_copy {
        Some(copy) => subject += copy,
        None => worker.shared(|shared| subject.extend(shared.backlog.current())),
    }
    if worker.work_phase().is_some_and(|it| !it.guards.is_empty()) {
        subject += &worker.phase_name();
    }
    // A guard may read ignored files, which the fingerprint leaves out.
    if let version @ 1.. = worker.tree().ignored_version() {
        subject += &format!("+{version}");
    }
    match worker.state().checks.findings_for(&subject) {
        Some(findings) => Ok(findings.to_vec()),
        None => ask_guards(worker, subject, |_| true),
    }
}

/// Asks every guard, and records the relevant findings under the key `subject`, the gravest first.
fn ask_guards(
    worker: &mut Worker,
    subject: String,
    is_relevant: impl Fn(&Finding) -> bool,
) -> Result<Vec<Finding>, Halt> {
    let context = worker.context();
    let mut found = BTreeSet::new();
    for guard in guards(worker) {
        let view = &mut RunView::new(worker, &guard);
        found.extend(context.plugins.inspect(&guard.name, view)?);
    }
    let mut findings = Vec::new();
    for severity in [Severity::BlocksWork, Severity::BlocksCommit, Severity::Note] {
        let is_wanted = |it: &&Finding| it.severity == severity && is_relevant(it);
        findings.extend(found.iter().filter(is_wanted).take(FINDINGS_LIMIT).cloned());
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
        worker.note_in_receipt(format!("Refused along the way: {line}."))?;
    }
    Ok((!lines.is_empty()).then(|| lines.join("\n")))
}
