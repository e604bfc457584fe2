//! What the checks and guards have said of a worker's checkout.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_model::{Audit, CheckReport, Finding, Fingerprint, Record, Step};

/// The latest results of checks and guards.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct CheckState {
    /// How many checks have been started.
    pub runs: u32,
    /// The latest report of each check, by its name.
    pub reports: BTreeMap<String, CheckReport>,
    /// The latest round of checks, unless another has begun or it no longer holds.
    pub round: Option<Round>,
    /// Whether a round of checks has begun and not ended.
    pub is_checking: bool,
    /// Whether the checks that run only at the finish count.
    pub is_finishing: bool,
    /// What the guards were last asked about, and what they found.
    guarded: Option<(String, Vec<Finding>)>,
    /// What was last audited, and what was found.
    audited: Option<(String, Audit)>,
    pub objection: Objection,
}

/// How far the objection to changed checks has come. It is raised once for each piece of work.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Objection {
    #[default]
    NotRaised,
    Raised,
    /// An agent has had another try since.
    Answered,
}

/// One run of several checks, and the files for which its results hold.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Round {
    pub tree: Fingerprint,
    /// Whether every check that is not advisory passed.
    pub passed: bool,
    /// The names of the checks that the round covers.
    pub checks: Vec<String>,
    pub at: Timestamp,
}

impl CheckState {
    /// Returns the state for a new worker. The reports hold only until the run's first commit.
    pub(super) fn branch_off(&self, has_commits: bool) -> Self {
        let mut state = Self {
            is_finishing: self.is_finishing,
            ..Self::default()
        };
        if !has_commits {
            state.reports.clone_from(&self.reports);
        }
        state
    }

    /// Takes in the next record.
    pub(super) fn apply(&mut self, record: &Record, resumed_after_stop: bool) {
        match &record.step {
            Step::RunResumed { reloaded, .. } => {
                self.is_checking = false;
                self.guarded = None;
                // A person may have repaired the cause of a failure.
                self.round.take_if(|it| resumed_after_stop && !it.passed);
                if *reloaded {
                    self.round = None;
                    self.reports.clear();
                    self.audited = None;
                }
            }
            Step::RunStopped { .. } => self.is_checking = false,
            Step::Finishing => self.is_finishing = true,
            Step::CheckStarted { .. } => {
                self.runs += 1;
                self.round = None;
                self.is_checking = true;
            }
            Step::CheckEnded { report, .. } => {
                self.reports.insert(report.name.clone(), report.clone());
            }
            Step::TreeChecked {
                tree,
                passed,
                checks,
            } => {
                self.is_checking = false;
                self.round = Some(Round {
                    tree: tree.clone(),
                    passed: *passed,
                    checks: checks.clone(),
                    at: record.at,
                });
            }
            Step::GuardsRan { tree, findings } => {
                self.guarded = Some((tree.clone(), findings.clone()));
            }
            Step::Rebased { .. } => {
                self.round = None;
                self.guarded = None;
                self.audited = None;
            }
            Step::Audited { subject, audit } => {
                self.audited = Some((subject.clone(), audit.clone()))
            }
            Step::ChecksChangeRaised => self.objection = Objection::Raised,
            Step::AttemptStarted { may_edit: true, .. } if self.objection == Objection::Raised => {
                self.objection = Objection::Answered;
            }
            Step::IterationStarted { story: Some(_), .. } => self.objection = Objection::NotRaised,
            // The winner's agent has had its say.
            Step::CandidateChosen { .. } => self.objection = Objection::Answered,
            Step::Committed { .. } => {
                self.guarded = None;
                self.objection = Objection::NotRaised;
                self.clear_audit();
            }
            _ => {}
        }
    }

    /// Empties the audit of work that has been accepted. Later work is compared with that work, so
    /// nothing more is in doubt about it.
    pub(super) fn clear_audit(&mut self) {
        if let Some((_, audit)) = &mut self.audited {
            *audit = Audit::default();
        }
    }

    /// Returns the latest audit, if it was of `subject`.
    pub(crate) fn audit_for(&self, subject: &str) -> Option<&Audit> {
        let (known, audit) = self.audited.as_ref()?;
        (known == subject).then_some(audit)
    }

    /// Whether any check has failed when it last ran.
    pub(super) fn has_failure(&self) -> bool {
        self.reports.values().any(|report| !report.passed)
    }

    /// Returns the guards' latest findings, if they were about `subject`.
    pub(crate) fn findings_for(&self, subject: &str) -> Option<&[Finding]> {
        let (known, findings) = self.guarded.as_ref()?;
        (known == subject).then_some(findings)
    }
}
