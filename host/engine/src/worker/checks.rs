//! Runs the user's checks, and records their results against the files that they ran on.

use ralph_model::{
    Check, CheckReport, Fingerprint, Halt, Part, Since, SnapshotId, Step, elapsed_ms,
};

use super::Worker;

/// Runs the workflow's checks in one worker's checkout.
pub(crate) struct CheckRunner<'a> {
    worker: &'a mut Worker,
}

/// Returns the checks that count now. Those that run only at the finish join the others there.
pub(super) fn active(worker: &Worker) -> Vec<Check> {
    let mut checks = worker.workflow.checks.clone();
    checks.retain(|check| worker.state.checks.is_finishing || !check.at_finish);
    checks
}

impl<'a> CheckRunner<'a> {
    pub(crate) fn new(worker: &'a mut Worker) -> Self {
        Self { worker }
    }

    /// Makes the checks that run only at the finish count from here on.
    pub(crate) fn begin_finishing(&mut self) -> Result<(), Halt> {
        if self.are_all_active() {
            return Ok(());
        }
        self.worker.record(Step::Finishing)
    }

    /// Returns the binding checks' results for the files as they are. Unchanged files are not
    /// checked twice.
    pub(crate) fn run(&mut self) -> Result<Vec<CheckReport>, Halt> {
        let checks = active(self.worker);
        if checks.is_empty() {
            return Ok(Vec::new());
        }
        let before = self.worker.tree().fingerprint()?;
        let known = self.worker.state.checks.round.clone();
        let mut due = checks.clone();
        // A failure may have been repaired in files that git ignores, as by installing packages.
        if let Some(known) = known
            && known.tree == before
            && (known.passed || !self.worker.tree().ignored_files_changed(known.at)?)
        {
            due.retain(|check| !known.checks.contains(&check.name));
        }
        if due.is_empty() {
            return Ok(self.binding_reports());
        }
        let mut tree = self.run_each(&due)?;
        // A check such as a formatter has changed files, so what is there now is unchecked. A
        // change in the second round, such as a time stamp, is what this check always does.
        if tree != before {
            tree = self.run_each(&checks)?;
        }
        let reports = self.binding_reports();
        self.record_round(tree, &checks, reports.iter().all(|report| report.passed))?;
        Ok(reports)
    }

    /// Runs the checks whatever is known of these files, for when their surroundings have changed.
    pub(crate) fn run_afresh(&mut self) -> Result<(), Halt> {
        let checks = active(self.worker);
        let tree = self.run_each(&checks)?;
        let passed = self.binding_reports().iter().all(|report| report.passed);
        self.record_round(tree, &checks, passed)
    }

    /// Runs a phase's own check. It may change files, so the others are due again after it.
    pub(super) fn run_gate(&mut self, gate: Check) -> Result<Option<CheckReport>, Halt> {
        let gate = [gate];
        let tree = self.run_each(&gate)?;
        let report = self.worker.state.checks.reports.get(&gate[0].name).cloned();
        self.record_round(tree, &gate, report.as_ref().is_some_and(|it| it.passed))?;
        Ok(report)
    }

    /// Whether every check that counts so far has passed on the files as they are. It runs none.
    pub(crate) fn have_passed(&mut self) -> Result<bool, Halt> {
        let checks = active(self.worker);
        if checks.iter().all(|check| check.advisory) {
            return Ok(true);
        }
        let Some(round) = self.worker.state.checks.round.clone() else {
            return Ok(false);
        };
        let covers_all = checks.iter().all(|it| round.checks.contains(&it.name));
        Ok(round.passed && covers_all && round.tree == self.worker.tree().fingerprint()?)
    }

    /// Whether checks are declared, and all have passed on the files as they are.
    pub(crate) fn is_verified(&mut self) -> Result<bool, Halt> {
        let has_binding = self.worker.workflow.checks.iter().any(|it| !it.advisory);
        Ok(has_binding && self.are_all_active() && self.have_passed()?)
    }

    fn are_all_active(&self) -> bool {
        active(self.worker).len() == self.worker.workflow.checks.len()
    }

    /// Returns the first check that failed in the latest round.
    pub(crate) fn first_failure(&self) -> Option<CheckReport> {
        let has_failed = !self.worker.state.checks.round.as_ref()?.passed;
        let mut reports = self.binding_reports().into_iter();
        reports.find(|report| has_failed && !report.passed)
    }

    /// Runs checks without some parts of the checkout, and returns the first that fails. The
    /// results count for nothing else.
    pub(super) fn trial(
        &mut self,
        checks: &[Check],
        since: Since,
        without: &[Part],
    ) -> Result<Option<CheckReport>, Halt> {
        let names: Vec<_> = without.iter().map(ToString::to_string).collect();
        self.in_trial(since, without, |runner| {
            for check in checks {
                if let Some(failure) = runner.try_check(check, &names.join(" and "))? {
                    return Ok(Some(failure));
                }
            }
            Ok(None)
        })
    }

    /// Runs one check of a trial, with its retries. Returns its report if it fails every time.
    fn try_check(&mut self, check: &Check, without: &str) -> Result<Option<CheckReport>, Halt> {
        let mut failure = None;
        for _ in 0..=check.retries {
            self.worker.record(Step::TrialStarted {
                check: check.name.clone(),
                without: without.to_owned(),
            })?;
            let log = format!("trial-{}", self.worker.shared(|it| it.lifecycle.seq));
            let report = self.execute(check, &log)?;
            if report.passed {
                return Ok(None);
            }
            failure = Some(report);
        }
        Ok(failure)
    }

    /// Calls `run` with these parts taken out of the checkout, and puts them back whatever happens.
    fn in_trial<T>(
        &mut self,
        since: Since,
        without: &[Part],
        run: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let begun = self.worker.tree().begin_trial(since, without);
        let result = begun.and_then(|()| run(self));
        let ended = self.worker.tree().end_trial();
        result.and_then(|value| ended.map(|()| value))
    }

    /// Runs a check once, within the run's time.
    fn execute(&mut self, check: &Check, log: &str) -> Result<CheckReport, Halt> {
        self.worker.stop_if_asked()?;
        let mut check = check.clone();
        check.timeout_ms = check.timeout_ms.min(self.worker.balance().time_left_ms()?);
        let report = self.worker.env.checks.run(&check, log)?;
        tracing::debug!(check = check.name, passed = report.passed, "ran a check");
        // A check that the end of the run's time has cut off has not failed.
        if !report.passed {
            self.worker.balance().time_left_ms()?;
        }
        Ok(report)
    }

    fn record_round(
        &mut self,
        tree: Fingerprint,
        checks: &[Check],
        passed: bool,
    ) -> Result<(), Halt> {
        let checks = checks.iter().map(|check| check.name.clone()).collect();
        self.worker.record_with_snapshot(Step::TreeChecked {
            tree,
            passed,
            checks,
        })
    }

    /// Runs these checks, and returns the fingerprint of the files afterwards.
    fn run_each(&mut self, checks: &[Check]) -> Result<Fingerprint, Halt> {
        let before = self.worker.tree().snapshot()?;
        let ran = checks.iter().try_for_each(|check| match check.held_out {
            // What a held-out check leaves behind, such as compiled tests, would give it away.
            Some(_) => self.in_trial(Since::Accepted, &[], |it| {
                it.run_with_retries(check, &before)
            }),
            None => self.run_with_retries(check, &before),
        });
        self.worker.tree().mark_check_output(&before)?;
        ran?;
        // Before the first phase, the preflight may yet have to look at the incidents.
        if self.worker.state().path.entry > 0 {
            self.worker.report_incidents()?;
        }
        self.worker.tree().fingerprint()
    }

    /// Runs a check until it passes or has no retry left. `snapshot` is from before the round.
    fn run_with_retries(&mut self, check: &Check, snapshot: &SnapshotId) -> Result<(), Halt> {
        let context = self.worker.context();
        for retry in 0..=check.retries {
            self.worker.stop_if_asked()?;
            self.worker.balance().time_left_ms()?;
            let name = check.name.clone();
            self.worker
                .append(|_| Step::CheckStarted { name }, Some(snapshot.clone()))?;
            let log = self.worker.state.checks.runs.to_string();
            let started = context.clock.now();
            let report = self.execute(check, &log)?;
            let passed = report.passed;

            self.worker.record(Step::CheckEnded {
                report,
                duration_ms: elapsed_ms(started, context.clock.now()),
                advisory: check.advisory,
                is_retry: retry > 0,
            })?;
            if passed {
                break;
            }
        }
        Ok(())
    }

    /// Returns the latest report of each active check that is not advisory.
    fn binding_reports(&self) -> Vec<CheckReport> {
        let reports = &self.worker.state.checks.reports;
        let binding = active(self.worker).into_iter().filter(|it| !it.advisory);
        binding
            .filter_map(|check| reports.get(&check.name).cloned())
            .collect()
    }
}
