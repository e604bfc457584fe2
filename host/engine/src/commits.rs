//! Done needs proof: a commit, a finished story and the end of a run each need the checks to pass.

use std::sync::Arc;

use ralph_model::ports::Proposal;
use ralph_model::text::{count, list};
use ralph_model::{CommitResult, Committer, Ending, Halt, Route, RunResult, Step, TreeReport};

use crate::Run;

impl Run {
    /// The names of the checks and guards that fail on the tree as it is, if any do.
    pub(crate) fn failing_checks(self: &Arc<Self>) -> Result<Option<String>, Halt> {
        let reports = self.run_checks_and_guards()?;
        let names = list(reports.iter().filter(|report| !report.passed).map(|report| &report.name));
        Ok(Some(names).filter(|names| !names.is_empty()))
    }

    /// For a tree that has passed the checks.
    pub(crate) fn commit(
        self: &Arc<Self>,
        label: &str,
        message: &str,
    ) -> Result<CommitResult, Halt> {
        if let Some(commit) = self.state().progress.committed.clone() {
            return Ok(CommitResult::Committed(commit));
        }
        if self.worker.is_some() {
            return self.commit_and_land(label, message);
        }
        self.commit_here(label, message, || self.backlog_with_story_done())
    }

    /// `backlog` gives what the commit is to have for that file.
    pub(crate) fn commit_here(
        self: &Arc<Self>,
        label: &str,
        message: &str,
        backlog: impl FnOnce() -> Result<Option<Vec<u8>>, Halt>,
    ) -> Result<CommitResult, Halt> {
        if self.workflow.committer == Committer::Ralph {
            if let Some(objection) = self.objection_to_commit()? {
                return Ok(CommitResult::Refused(objection));
            }
            let backlog = backlog()?;
            let proposal = self.tree().propose_commit(label, message, backlog.as_deref())?;
            if let Proposal::Refused(reason) = proposal {
                return Ok(CommitResult::Refused(reason));
            }
            let failing =
                self.failing_checks()?.map(|names| format!("now {names} fails. Fix the cause."));
            if let Some(fault) =
                failing.map_or_else(|| self.objection_to_commit(), |it| Ok(Some(it)))?
            {
                self.tree().withdraw_commits(label)?;
                return Ok(CommitResult::Refused(format!(
                    "A git hook changed files, so the commit was undone: {fault}"
                )));
            }
        }
        Ok(self
            .accept_commits(label)?
            .map_or(CommitResult::NothingToCommit, CommitResult::Committed))
    }

    /// Gives the last one, if there were any.
    pub(crate) fn accept_commits(self: &Arc<Self>, label: &str) -> Result<Option<String>, Halt> {
        self.report_guards_notes()?;
        let accepted = self.tree().accept_commits();
        // What could not be signed does not stay on the branch.
        let mut commits = accepted.inspect_err(|_| drop(self.tree().withdraw_commits(label)))?;
        commits.iter_mut().for_each(|it| it.subject = (self.ports.mask)(&it.subject));
        let tip = commits.last().map(|commit| commit.id.clone());
        // A worker's commit counts once it has landed.
        if tip.is_some() && self.worker.is_none() {
            self.record_with_tree(Step::Committed { commits })?;
        }
        Ok(tip)
    }

    /// At a success terminal. No agent has yet been shown the checks that run only here, so if one
    /// of them fails, and the budget allows, the run goes back to its start, once.
    pub(crate) fn finish_or_go_back(self: &Arc<Self>) -> Result<Option<Ending>, Halt> {
        self.begin_finishing()?;
        let (state, specs) = (self.state().clone(), &self.workflow.counters);
        let has_budget = specs
            .iter()
            .any(|(name, spec)| spec.is_budget && !state.counters.is_spent(specs, name));
        let may_go_back = state.is_finishing && !state.has_gone_back && has_budget;
        let Some(failing) = self.failing_checks()?.filter(|_| may_go_back) else {
            return self.finish().map(Some);
        };
        self.tree().begin_cycle()?;
        let route = Route {
            from: self.phase_name(),
            to: self.workflow.entry.clone(),
            label: Route::FINISH_CHECKS.to_owned(),
            reason: format!("{failing} fails"),
            by: None,
            declaration: "checks.at_finish".to_owned(),
            skipped: Vec::new(),
            counters: state.counters,
            begins_cycle: true,
            loops_back: false,
        };
        self.record_with_tree(Step::Routed(route)).map(|()| None)
    }

    pub(crate) fn finish(self: &Arc<Self>) -> Result<Ending, Halt> {
        self.begin_finishing()?;
        if let Some(failing) = self.failing_checks()? {
            let reason = format!("the run came to its end, but {failing} fails");
            return Ok(Ending { result: RunResult::Failure, reason, remedy: None });
        }
        let tree = self.tree().report()?;
        // The checks passed with the uncommitted files, so they vouch for no commit without them.
        if tree.uncommitted.is_empty() || self.workflow.committer != Committer::Ralph {
            self.record(Step::EffectIntended { name: "accept".to_owned() })?;
            self.accept_commits("finish")?;
        }
        if let Some(ending) = self.work_left(&tree) {
            return Ok(ending);
        }
        let reason = if self.workflow.checks.iter().all(|it| it.advisory) {
            "no check is declared"
        } else {
            "every check passes"
        };
        let reason = match self.workflow.unchecked_gates.len() {
            0 => reason.to_owned(),
            gates => format!("{reason}, and {} in prose went unchecked", count(gates, "gate")),
        };
        let reason = match (&tree.uncommitted[..], self.workflow.committer) {
            ([_, ..], Committer::Ralph) => {
                format!("{reason}, but the run did not commit {}", list(&tree.uncommitted))
            }
            _ => reason,
        };
        Ok(Ending { result: RunResult::Success, reason, remedy: None })
    }

    /// Why a run whose checks pass is not done all the same.
    pub(crate) fn work_left(&self, tree: &TreeReport) -> Option<Ending> {
        let (state, commits) = (self.state(), self.workflow.committer == Committer::Ralph);
        let objector =
            state.objections.iter().find(|(_, it)| it.is_some() && self.workflow.repeat.is_none());
        let (reason, remedy) = if commits && !tree.stranded.is_empty() {
            (
                format!("the run's changes to {} could not be committed", list(&tree.stranded)),
                "They overlap your uncommitted edits or lie in a submodule. Review them, and commit them yourself.",
            )
        } else if commits
            && !tree.uncommitted.is_empty()
            && (!state.has_commits || !tree.unchecked_commits.is_empty())
        {
            (
                format!("the run did not commit {}", list(&tree.uncommitted)),
                "Review those changes, and commit them yourself.",
            )
        } else if let Some((phase, _)) = objector.filter(|_| tree.changed.is_empty()) {
            (
                format!("nothing was changed, and `{phase}` still objects"),
                "Read its objection in the receipt, and sharpen the task.",
            )
        } else {
            return None;
        };
        Some(Ending { result: RunResult::Stopped, reason, remedy: Some(remedy.to_owned()) })
    }

    /// A pipeline that gives up leaves no commit behind that the checks have not passed.
    pub(crate) fn withdraw_unchecked_commits(&self) -> Result<(), Halt> {
        self.record(Step::EffectIntended { name: "withdraw".to_owned() })?;
        let label = format!("unchecked-{}", self.state().entry);
        self.withdraw_commits(&label, "were never accepted")
    }

    /// `why` completes "The agent's own commits ...".
    pub(crate) fn withdraw_commits(&self, label: &str, why: &str) -> Result<(), Halt> {
        let withdrawn = self.tree().withdraw_commits(label)?;
        withdrawn.map_or(Ok(()), |reference| {
            self.tell_reviewer(format!("The agent's own commits {why}, so the branch was moved back. They are at `{reference}`."))
        })
    }
}
