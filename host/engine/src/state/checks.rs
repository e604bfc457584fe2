//! What the checks and guards have said of a worker's checkout.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_model::{Audit, CheckReport, Finding, Fingerprint, Record, Step};

/// The latest results of checks and guards.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct CheckState {
    runs: u32,
    reports: BTreeMap<String, CheckReport>,
    checked: Option<Checked>,
    is_checking: bool,
    is_finishing: bool,
    /// What the guards were last asked about, and what they found.
    guarded: Option<(String, Vec<Finding>)>,
    /// What was last audited, and what was found.
    audited: Option<(String, Audit)>,
    objection: Objection,
}

/// How far the one objection to changed checks has come, for the work in hand.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Objection {
    #[default]
    NotRaised,
    Raised,
    /// An agent has had another try since.
    Answered,
}

/// A round of checks, and the files that it stands for.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Checked {
    pub tree: Fingerprint,
    pub passed: bool,
    pub checks: Vec<String>,
    pub at: Timestamp,
}

impl CheckState {
    /// The state of a new worker. The reports hold only until the first commit.
    pub(super) fn branch_off(&self, has_commits: bool) -> Self {
        let reports = if has_commits {
            BTreeMap::new()
        } else {
            self.reports.clone()
        };
        Self {
            reports,
            is_finishing: self.is_finishing,
            ..Self::default()
        }
    }

    pub(super) fn apply(&mut self, record: &Record, resumed_after_stop: bool) {
        match &record.step {
            Step::RunResumed { reloaded, .. } => {
                self.is_checking = false;
                self.guarded = None;
                self.checked
                    .take_if(|it| *reloaded || (resumed_after_stop && !it.passed));
                if *reloaded {
                    self.reports.clear();
                    self.audited = None;
                }
            }
            Step::RunStopped { .. } => self.is_checking = false,
            Step::Finishing => self.is_finishing = true,
            Step::CheckStarted { .. } => {
                self.runs += 1;
                self.checked = None;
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
                self.checked = Some(Checked {
                    tree: Fingerprint::new(tree),
                    passed: *passed,
                    checks: checks.clone(),
                    at: record.at,
                });
            }
            Step::GuardsRan { tree, findings } => {
                self.guarded = Some((tree.clone(), findings.clone()));
            }
            Step::Rebased { .. } => {
                self.checked = None;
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
                self.settle_audit();
            }
            _ => {}
        }
    }

    /// Accepted work is what later work is compared with, so nothing more is in doubt about it.
    pub(super) fn settle_audit(&mut self) {
        self.audited
            .iter_mut()
            .for_each(|(_, audit)| *audit = Audit::default());
    }

    pub(crate) fn audit_for(&self, subject: &str) -> Option<&Audit> {
        let (known, audit) = self.audited.as_ref()?;
        (known == subject).then_some(audit)
    }

    pub(crate) fn objection(&self) -> Objection {
        self.objection
    }

    /// Whether any check has failed when it last ran.
    pub(super) fn has_failure(&self) -> bool {
        self.reports.values().any(|report| !report.passed)
    }

    /// How many checks have been started.
    pub(crate) fn runs(&self) -> u32 {
        self.runs
    }

    pub(crate) fn report(&self, check: &str) -> Option<&CheckReport> {
        self.reports.get(check)
    }

    pub(crate) fn checked(&self) -> Option<&Checked> {
        self.checked.as_ref()
    }

    /// Whether a round of checks has begun and not ended.
    pub(crate) fn is_checking(&self) -> bool {
        self.is_checking
    }

    /// Whether the checks that run only at the finish count.
    pub(crate) fn is_finishing(&self) -> bool {
        self.is_finishing
    }

    pub(crate) fn findings_for(&self, subject: &str) -> Option<&[Finding]> {
        let (known, findings) = self.guarded.as_ref()?;
        (known == subject).then_some(findings)
    }
}
