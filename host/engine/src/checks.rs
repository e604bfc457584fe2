//! Runs the user's checks, and records their results against the tree that they ran on.

use std::time::Duration;

use ralph_model::{CheckReport, Halt, Step};

use crate::Run;

impl Run {
    /// The results for the tree as it is. An unchanged tree is not checked twice.
    pub(crate) fn run_checks(&self) -> Result<Vec<CheckReport>, Halt> {
        if self.workflow.checks.is_empty() {
            return Ok(Vec::new());
        }
        let before = self.tree().fingerprint()?;
        let known = self.state().checked.clone().filter(|checked| checked.tree == before);
        // A failure may have been mended in files that git ignores, as by installing packages.
        if let Some(known) = known
            && (known.passed || !self.tree().ignored_files_changed(known.at)?)
        {
            return Ok(self.latest_reports());
        }
        let mut tree = self.run_each_check()?;
        // A check such as a formatter has changed files, so what is there now is unchecked. A
        // change in the second round, such as a time stamp, is what this check always does.
        if tree != before {
            tree = self.run_each_check()?;
        }
        let reports = self.latest_reports();
        let passed = reports.iter().all(|report| report.passed);
        self.record_with_tree(Step::TreeChecked { tree, passed })?;
        Ok(reports)
    }

    /// Gives the fingerprint of the tree afterwards.
    fn run_each_check(&self) -> Result<String, Halt> {
        let before = self.tree().snapshot()?;
        let ran = self.workflow.checks.iter().try_for_each(|check| {
            self.ports.clock.sleep(Duration::ZERO)?;
            self.append(Step::CheckStarted { name: check.name.clone() }, Some(before.clone()))?;
            let (number, started) = (self.state().check_runs, self.ports.clock.now());
            let report = self.ports.checks.run(check, &number.to_string())?;
            let duration = self.ports.clock.now().duration_since(started);
            let duration_ms = u64::try_from(duration.as_millis()).unwrap_or(0);
            self.record(Step::CheckEnded { report, duration_ms })
        });
        self.tree().disown_by_products(&before)?;
        ran?;
        self.tree().fingerprint()
    }

    pub(crate) fn latest_reports(&self) -> Vec<CheckReport> {
        let state = self.state();
        self.workflow
            .checks
            .iter()
            .filter_map(|check| state.check_reports.get(&check.name).cloned())
            .collect()
    }

    /// Whether every check has passed on the tree as it is. It runs none.
    pub(crate) fn checks_pass(&self) -> Result<bool, Halt> {
        let passed_on = self.state().checked.clone().filter(|checked| checked.passed);
        match passed_on {
            _ if self.workflow.checks.is_empty() => Ok(true),
            Some(checked) => Ok(checked.tree == self.tree().fingerprint()?),
            None => Ok(false),
        }
    }
}
