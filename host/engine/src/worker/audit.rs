//! The *audit*, which finds out what passing checks depend on: files that the commit lacks, or
//! changes to the checks themselves. It runs the checks again without those, in a *trial*.

use std::collections::BTreeMap;

use ralph_model::text::list;
use ralph_model::{
    Audit, Check, CheckReport, CheckRule, Committer, DoubtKind, FailureKind, Halt, NewTests, Part,
    Since, Step, WorkParts, WorkPhase,
};

use super::Worker;
use super::checks::{self, CheckRunner};
use crate::state::Objection;

/// Returns the audit of work on which the checks pass. Unchanged work is not audited twice.
pub(crate) fn run(worker: &mut Worker) -> Result<Audit, Halt> {
    let checks = binding_checks(worker);
    if checks.is_empty() {
        return Ok(Audit::default());
    }
    if let Some(audit) = current(worker)? {
        return Ok(audit);
    }
    let since = start_of_work(worker);
    let audit = Trials::new(worker, since, checks).audit()?;
    let subject = subject(worker)?;
    worker.record(Step::Audited {
        subject,
        audit: audit.clone(),
    })?;
    Ok(audit)
}

/// Returns the audit of the files as they are, if there has been one.
pub(crate) fn current(worker: &mut Worker) -> Result<Option<Audit>, Halt> {
    let subject = subject(worker)?;
    Ok(worker.state().checks.audit_for(&subject).cloned())
}

/// Records why the work that is being accepted is not verified, if it is not.
pub(crate) fn record_doubts(worker: &mut Worker) -> Result<(), Halt> {
    for doubt in current(worker)?.unwrap_or_default().doubts() {
        worker.record(Step::Doubted { doubt })?;
    }
    Ok(())
}

/// Audits all of a run's work against its start. One piece of work may weaken a check that still
/// passes, for a later one to profit, and some checks did not have to pass on each piece.
pub(crate) fn audit_whole_run(lead: &mut Worker) -> Result<(), Halt> {
    let workflow = lead.workflow();
    // A piece of work is a commit or, where nobody commits, an iteration.
    let mut pieces = lead.shared(|shared| shared.branch.commits.len());
    if workflow.committer == Committer::Nobody {
        pieces += lead.shared(|shared| shared.history.ended()) as usize;
    }
    let doubts = lead.shared(|shared| shared.doubts.clone());
    let is_doubted = doubts.iter().any(|it| it.kind == DoubtKind::ChecksChanged);
    let all_must_pass = workflow
        .work_phases()
        .all(|it| it.checks == CheckRule::Pass);
    let mut checks = binding_checks(lead);
    checks.retain(|check| match pieces {
        0 => false,
        // A single piece has had its own audit, with the checks that had to pass on it.
        1 => check.at_finish || !all_must_pass,
        _ => true,
    });
    if checks.is_empty() || is_doubted || !CheckRunner::new(lead).have_passed()? {
        return Ok(());
    }
    let parts = lead.tree().parts(Since::Run)?;
    if parts.check_changes.is_empty() && parts.new_tests.is_empty() {
        return Ok(());
    }
    for doubt in Trials::new(lead, Since::Run, checks).audit()?.doubts() {
        lead.record(Step::Doubted { doubt })?;
    }
    Ok(())
}

/// Returns a failed report if the checks pass only with ignored files that would not be delivered.
pub(super) fn refusal(worker: &mut Worker) -> Result<Option<CheckReport>, Halt> {
    let audit = run(worker)?;
    // In place those files are in the user's checkout, and may be just what was asked for.
    if audit.ignored_files.is_empty() || worker.tree().is_in_place() {
        return Ok(None);
    }
    Ok(Some(CheckReport::failed(
        "in a fresh checkout",
        format!(
            "The checks pass only with {}, which git ignores, so no commit would have that. Keep \
             what is needed in files that git tracks, or have the code make it.{}",
            list(&audit.ignored_files),
            describe_failure(&audit)
        ),
    )))
}

/// Returns a failed report if the work passes only with changed checks, and its agent has not yet
/// had a chance to answer that. Tests do rightly change, so an agent that insists is not refused
/// again.
pub(super) fn objection(
    worker: &mut Worker,
    work: &WorkPhase,
) -> Result<Option<CheckReport>, Halt> {
    let state = worker.state();
    let has_tries_left = state.progress.tries_after(FailureKind::Refused) < work.chain.max_refusals;
    if !work.may_edit || !has_tries_left || state.checks.objection == Objection::Answered {
        return Ok(None);
    }
    let Some(audit) = current(worker)?.filter(|it| !it.check_changes.is_empty()) else {
        return Ok(None);
    };
    worker.record(Step::ChecksChangeRaised)?;
    Ok(Some(CheckReport::failed(
        "without your changes to it",
        format!(
            "The checks pass only because of your changes to how the work is judged, in {}.{}\n\n\
             If those changes get around a failure, take them back and fix the code. If the task \
             really calls for them, keep them and say why: the work is then accepted, and marked \
             as having changed its checks. If a test contradicts the task, say so in a question.",
            list(&audit.check_changes),
            describe_failure(&audit)
        ),
    )))
}

/// Runs the tests that a story adds on the code as it was, unless that is done for these files.
pub(crate) fn try_new_tests(worker: &mut Worker) -> Result<(), Halt> {
    let mut checks = binding_checks(worker);
    checks.retain(|check| check.held_out.is_none());
    let workflow = worker.workflow();
    let is_wanted = workflow.backlog().is_some_and(|spec| spec.tries_new_tests);
    let iteration = worker.state.iteration().cloned();
    let Some(iteration) = iteration.filter(|_| is_wanted && !checks.is_empty()) else {
        return Ok(());
    };
    let subject = worker.tree().fingerprint()?;
    if matches!(&iteration.new_tests, Some((tried, _)) if *tried == subject) {
        return Ok(());
    }
    let since = start_of_work(worker);
    let parts = worker.tree().parts(since)?;
    let mut tests = None;
    if !parts.added_tests.is_empty() && !parts.code.is_empty() {
        let failure = Trials::new(worker, since, checks).failure_without(&[Part::Code])?;
        tests = Some(NewTests {
            files: parts.added_tests,
            failure,
            failed_before: iteration.began_failing,
        });
    }
    worker.record(Step::NewTestsTried { subject, tests })
}

/// Returns where the work in hand begins. Without commits, a story's lies on that of earlier ones.
fn start_of_work(worker: &Worker) -> Since {
    if worker.state.story().is_some() && !worker.workflow.ralph_commits() {
        Since::Cycle
    } else {
        Since::Accepted
    }
}

/// Returns the checks that the worker's work has to pass.
fn binding_checks(worker: &Worker) -> Vec<Check> {
    let mut checks = checks::active(worker);
    // A work unit's files are checked once they have been joined with the others'.
    checks.retain(|check| !check.advisory && worker.state.unit().is_none());
    checks
}

/// Returns a key for all that an audit depends on: the files, the ignored files and the checks.
fn subject(worker: &mut Worker) -> Result<String, Halt> {
    let checks = binding_checks(worker).len();
    let files = worker.tree().fingerprint()?;
    let ignored = worker.tree().ignored_version();
    Ok(format!("{files}/{ignored}/{checks}"))
}

/// Describes the check that failed in a trial, for the agent.
fn describe_failure(audit: &Audit) -> String {
    let describe =
        |it: &CheckReport| format!(" Without that, `{}` fails:\n\n{}", it.name, it.output_tail);
    audit.failure.as_ref().map(describe).unwrap_or_default()
}

/// The trials of one piece of work. None is run twice.
struct Trials<'a> {
    worker: &'a mut Worker,
    since: Since,
    checks: Vec<Check>,
    /// The result of each trial so far, by the parts that it left out.
    failures: BTreeMap<Vec<Part>, Option<CheckReport>>,
}

impl<'a> Trials<'a> {
    fn new(worker: &'a mut Worker, since: Since, checks: Vec<Check>) -> Self {
        Self {
            worker,
            since,
            checks,
            failures: BTreeMap::new(),
        }
    }

    /// Finds the parts that the checks depend on. A trial of the commit by itself, and one without
    /// its changes to the checks, clear most work. Only if one fails are the parts tried singly.
    fn audit(mut self) -> Result<Audit, Halt> {
        let mut parts = self.worker.tree().parts(self.since)?;
        let has_work = parts.code.len() + parts.check_changes.len() + parts.new_tests.len() > 0;
        // Without commits, the user's files and the run's are delivered as one.
        if !has_work || !self.worker.workflow.ralph_commits() {
            parts.users_files.clear();
        }
        let present = |part, paths: &[String]| Vec::from_iter((!paths.is_empty()).then_some(part));
        let ignored = present(Part::IgnoredFiles, &parts.ignored_files);
        let users = present(Part::UsersFiles, &parts.users_files);
        let changes = present(Part::CheckChanges, &parts.check_changes);
        let new_tests = present(Part::NewTests, &parts.new_tests);

        let mut audit = Audit {
            check_changes: parts.lost_tests.clone(),
            ..Audit::default()
        };
        let uncommitted = [&ignored[..], &users].concat();
        let all = [&uncommitted[..], &changes, &new_tests].concat();
        // Passing without all of them is not enough: a new test may itself need a file that the
        // commit lacks.
        if self.failure_without(&uncommitted)?.is_none() && self.failure_without(&all)?.is_none() {
            return Ok(audit);
        }

        // The parts that the checks have passed without, which stay out of the later trials.
        let mut gone = Vec::new();
        for (part, paths, blamed) in [
            (ignored, &parts.ignored_files, &mut audit.ignored_files),
            (users, &parts.users_files, &mut audit.users_files),
        ] {
            match self.failure_without(&[&gone[..], &part].concat())? {
                Some(failure) => {
                    blamed.clone_from(paths);
                    audit.failure.get_or_insert(failure);
                }
                None => gone.extend(part),
            }
        }
        gone.extend(changes);
        let mut failure = self.failure_without(&[&gone[..], &new_tests].concat())?;
        if matches!(&failure, Some(report) if wants_new_tests(report, &parts)) {
            failure = self.failure_without(&gone)?;
        }
        if failure.is_some() {
            let mut blamed = [parts.check_changes, parts.new_tests].concat();
            blamed.retain(|path| !parts.lost_tests.contains(path));
            audit.check_changes.extend(blamed);
            audit.failure = failure;
        }
        Ok(audit)
    }

    /// Returns the first check that fails without these parts.
    fn failure_without(&mut self, parts: &[Part]) -> Result<Option<CheckReport>, Halt> {
        if parts.is_empty() {
            return Ok(None);
        }
        if let Some(known) = self.failures.get(parts) {
            return Ok(known.clone());
        }
        let failure = CheckRunner::new(self.worker).trial(&self.checks, self.since, parts)?;
        self.failures.insert(parts.to_vec(), failure.clone());
        Ok(failure)
    }
}

/// Whether a check has failed only for lack of the new tests: it names one, finds no test at all,
/// or demands coverage. Any other failure may be an old test's, which a new file has overridden.
fn wants_new_tests(failure: &CheckReport, parts: &WorkParts) -> bool {
    let output = failure.output_tail.to_lowercase();
    let signs = [
        "no tests ran",
        "no tests found",
        "no test files",
        "no test target",
        "coverage",
    ];
    let has_sign = signs.iter().any(|sign| output.contains(sign));
    let is_named = |path: &String| failure.output_tail.contains(path);
    let names_new_test = parts.new_tests.iter().any(is_named);
    let words = output.split(|letter: char| !letter.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let is_count = |word: &str| word.parse::<u32>().is_ok_and(|count| count > 0);
    let counts_failures = words
        .windows(2)
        .any(|pair| is_count(pair[0]) && pair[1] == "failed");
    (has_sign || names_new_test) && !parts.added_tests.is_empty() && !counts_failures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_tests_are_excused_only_where_no_old_test_fails() {
        let parts = WorkParts {
            new_tests: vec!["tests/test_new.py".into()],
            added_tests: vec!["tests/test_new.py".into()],
            ..WorkParts::default()
        };
        for (output, expected) in [
            (
                "ERROR: file or directory not found: tests/test_new.py",
                true,
            ),
            ("no tests ran in 0.01s", true),
            (
                "FAIL Required test coverage of 90% not reached.\n4 passed",
                true,
            ),
            ("coverage: 95%\n1 failed, 3 passed", false),
            ("AssertionError", false),
        ] {
            assert_eq!(
                wants_new_tests(&CheckReport::failed("test", output.into()), &parts),
                expected,
                "{output}"
            );
        }
    }
}
