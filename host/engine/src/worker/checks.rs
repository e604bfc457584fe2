//! Runs the user's checks, and records their results against the files that they ran on.

use std::sync::Arc;

use ralph_model::{Check, CheckReport, Fingerprint, Halt, Part, Since, SnapshotId, Step, Workflow};

use super::Worker;

/// The workflow's checks, in one worker's checkout.
pub(crate) struct CheckRunner<'a> {
    worker: &'a mut Worker,
    workflow: Arc<Workflow>,
}

/// The checks that count now. Those that run only at the finish join the others there.
pub(super) fn active<'a>(workflow: &'a Workflow, worker: &Worker) -> Vec<&'a Check> {
    let is_finishing = worker.state().checks().is_finishing();
    workflow
        .checks
        .iter()
        .filter(|check| is_finishing || !check.at_finish)
        .collect()
}

impl<'a> CheckRunner<'a> {
    pub(crate) fn new(worker: &'a mut Worker) -> Self {
        Self {
            workflow: worker.workflow(),
            worker,
        }
    }

    /// Makes the checks that run only at the finish count from here on.
    pub(crate) fn begin_finishing(&mut self) -> Result<(), Halt> {
        if active(&self.workflow, self.worker).len() == self.workflow.checks.len() {
            return Ok(());
        }
        self.worker.record(Step::Finishing)
    }

    /// The results that count for the files as they are. Unchanged files are not checked twice.
    pub(crate) fn run(&mut self) -> Result<Vec<CheckReport>, Halt> {
        let workflow = Arc::clone(&self.workflow);
        let checks = active(&workflow, self.worker);
        if checks.is_empty() {
            return Ok(Vec::new());
        }
        let before = self.worker.tree().fingerprint()?;
        let known = self
            .worker
            .state()
            .checks()
            .checked()
            .filter(|it| it.tree == before)
            .cloned();
        let mut due = checks.clone();
        // A failure may have been mended in files that git ignores, as by installing packages.
        if let Some(known) = known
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
        self.record_round(&tree, &checks, reports.iter().all(|report| report.passed))?;
        Ok(reports)
    }

    /// Runs the checks whatever is known of these files, for when their surroundings have changed.
    pub(crate) fn run_afresh(&mut self) -> Result<(), Halt> {
        let workflow = Arc::clone(&self.workflow);
        let checks = active(&workflow, self.worker);
        let tree = self.run_each(&checks)?;
        let passed = self.binding_reports().iter().all(|report| report.passed);
        self.record_round(&tree, &checks, passed)
    }

    /// Runs a phase's own check. It may change files, so the others are due again after it.
    pub(super) fn run_gate(&mut self, gate: &Check) -> Result<Option<CheckReport>, Halt> {
        let tree = self.run_each(&[gate])?;
        let report = self.worker.state().checks().report(&gate.name).cloned();
        self.record_round(&tree, &[gate], report.as_ref().is_some_and(|it| it.passed))?;
        Ok(report)
    }

    /// Whether every check that counts so far has passed on the files as they are. It runs none.
    pub(crate) fn have_passed(&mut self) -> Result<bool, Halt> {
        let checks = active(&self.workflow, self.worker);
        if checks.iter().all(|check| check.advisory) {
            return Ok(true);
        }
        let Some(round) = self.worker.state().checks().checked().cloned() else {
            return Ok(false);
        };
        let covers_all = checks
            .iter()
            .all(|check| round.checks.contains(&check.name));
        Ok(round.passed && covers_all && round.tree == self.worker.tree().fingerprint()?)
    }

    /// Whether checks are declared, and all have passed on the files as they are.
    pub(crate) fn is_verified(&mut self) -> Result<bool, Halt> {
        let checks = &self.workflow.checks;
        Ok(checks.iter().any(|check| !check.advisory)
            && active(&self.workflow, self.worker).len() == checks.len()
            && self.have_passed()?)
    }

    /// The first check that failed in the latest round.
    pub(crate) fn first_failure(&self) -> Option<CheckReport> {
        let has_failed = self
            .worker
            .state()
            .checks()
            .checked()
            .is_some_and(|round| !round.passed);
        self.binding_reports()
            .into_iter()
            .find(|report| has_failed && !report.passed)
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
                let mut failure = None;
                for _ in 0..=check.retries {
                    let started = Step::TrialStarted {
                        check: check.name.clone(),
                        without: names.join(" and "),
                    };
                    runner.worker.record(started)?;
                    let log = format!("trial-{}", runner.worker.shared(|it| it.lifecycle().seq()));
                    failure = Some(runner.execute(check, &log)?).filter(|report| !report.passed);
                    if failure.is_none() {
                        break;
                    }
                }
                if failure.is_some() {
                    return Ok(failure);
                }
            }
            Ok(None)
        })
    }

    fn in_trial<T>(
        &mut self,
        since: Since,
        without: &[Part],
        run: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let result = self
            .worker
            .tree()
            .begin_trial(since, without)
            .and_then(|()| run(self));
        let ended = self.worker.tree().end_trial();
        result.and_then(|value| ended.map(|()| value))
    }

    fn execute(&mut self, check: &Check, log: &str) -> Result<CheckReport, Halt> {
        self.worker.stop_if_asked()?;
        let timeout_ms = check.timeout_ms.min(self.worker.balance().time_left_ms()?);
        let report = self.worker.env().checks.run(
            &Check {
                timeout_ms,
                ..check.clone()
            },
            log,
        )?;
        // A check that the end of the run's time has cut off has not failed.
        if !report.passed {
            self.worker.balance().time_left_ms()?;
        }
        Ok(report)
    }

    fn record_round(
        &mut self,
        tree: &Fingerprint,
        checks: &[&Check],
        passed: bool,
    ) -> Result<(), Halt> {
        let checks = checks.iter().map(|check| check.name.clone()).collect();
        self.worker.record_with_snapshot(Step::TreeChecked {
            tree: tree.to_string(),
            passed,
            checks,
        })
    }

    /// Returns the fingerprint of the files afterwards.
    fn run_each(&mut self, checks: &[&Check]) -> Result<Fingerprint, Halt> {
        let before = self.worker.tree().snapshot()?;
        let ran = checks.iter().try_for_each(|check| match check.held_out {
            // What it leaves behind, such as compiled tests, would give it away.
            Some(_) => self.in_trial(Since::Accepted, &[], |it| {
                it.run_with_retries(check, &before)
            }),
            None => self.run_with_retries(check, &before),
        });
        self.worker.tree().mark_check_output(&before)?;
        ran?;
        // The preflight may yet have to look at them.
        if self.worker.state().path().entry() > 0 {
            self.worker.report_incidents()?;
        }
        self.worker.tree().fingerprint()
    }

    fn run_with_retries(&mut self, check: &Check, snapshot: &SnapshotId) -> Result<(), Halt> {
        let context = self.worker.context();
        for retry in 0..=check.retries {
            self.worker.stop_if_asked()?;
            self.worker.balance().time_left_ms()?;
            let name = check.name.clone();
            self.worker
                .append(|_| Step::CheckStarted { name }, Some(snapshot.clone()))?;
            let log = self.worker.state().checks().runs().to_string();
            let started = context.clock.now();
            let report = self.execute(check, &log)?;
            let passed = report.passed;
            let duration = context.clock.now().duration_since(started);
            self.worker.record(Step::CheckEnded {
                report,
                duration_ms: u64::try_from(duration.as_millis()).unwrap_or(0),
                advisory: check.advisory,
                is_retry: retry > 0,
            })?;
            if passed {
                break;
            }
        }
        Ok(())
    }

    fn binding_reports(&self) -> Vec<CheckReport> {
        let state = self.worker.state().checks();
        let binding = active(&self.workflow, self.worker)
            .into_iter()
            .filter(|it| !it.advisory);
        binding
            .filter_map(|check| state.report(&check.name).cloned())
            .collect()
    }
}
