//! Done needs proof: a commit, and the end of a run, each need the checks to pass.

use ralph_model::ports::Proposal;
use ralph_model::text::list;
use ralph_model::{CommitResult, Ending, Halt, RunResult, Step, TreeReport};

use crate::Run;

impl Run {
    /// The names of the checks that fail on the tree as it is, if any do.
    pub(crate) fn failing_checks(&self) -> Result<Option<String>, Halt> {
        let reports = self.run_checks()?;
        let names = list(reports.iter().filter(|report| !report.passed).map(|report| &report.name));
        Ok(Some(names).filter(|names| !names.is_empty()))
    }

    /// For a tree that has passed the checks.
    pub(crate) fn commit(&self, label: &str, message: &str) -> Result<CommitResult, Halt> {
        if let Some(commit) = self.state().progress.committed.clone() {
            return Ok(CommitResult::Committed(commit));
        }
        let proposal = self.tree().propose_commit(label, message)?;
        if let Proposal::Refused(reason) = proposal {
            return Ok(CommitResult::Refused(reason));
        }
        if let Some(failing) = self.failing_checks()? {
            self.tree().withdraw_commits(label)?;
            return Ok(CommitResult::Refused(format!(
                "A git hook changed files, and now {failing} fails. The commit was undone. Fix the cause."
            )));
        }
        Ok(self
            .accept_commits(label)?
            .map_or(CommitResult::NothingToCommit, CommitResult::Committed))
    }

    /// Gives the last one, if there were any.
    fn accept_commits(&self, label: &str) -> Result<Option<String>, Halt> {
        let accepted = self.tree().accept_commits();
        // What could not be signed does not stay on the branch.
        let commits = accepted.inspect_err(|_| drop(self.tree().withdraw_commits(label)))?;
        let tip = commits.last().map(|commit| commit.id.clone());
        if tip.is_some() {
            self.record_with_tree(Step::Committed { commits })?;
        }
        Ok(tip)
    }

    /// At a success terminal.
    pub(crate) fn finish(&self) -> Result<Ending, Halt> {
        if let Some(failing) = self.failing_checks()? {
            let reason = format!("the pipeline came to its end, but {failing} fails");
            return Ok(Ending { result: RunResult::Failure, reason, remedy: None });
        }
        self.record(Step::EffectIntended { name: "accept".to_owned() })?;
        self.accept_commits("finish")?;
        let TreeReport { stranded, uncommitted, .. } = self.tree().report()?;
        if !stranded.is_empty() {
            return Ok(Ending {
                result: RunResult::Stopped,
                reason: format!("the run's changes to {} could not be committed", list(stranded)),
                remedy: Some("They overlap your uncommitted edits or lie in a submodule. Review them, and commit them yourself.".to_owned()),
            });
        }
        let reason = match self.workflow.checks.len() {
            0 => "the work is unverified, since no check is declared",
            _ => "every check passes",
        };
        let reason = match &uncommitted[..] {
            [] => reason.to_owned(),
            paths => format!("{reason}, but the run did not commit {}", list(paths)),
        };
        Ok(Ending { result: RunResult::Success, reason, remedy: None })
    }

    /// A run that gives up leaves no commit behind that the checks have not passed.
    pub(crate) fn withdraw_unchecked_commits(&self) -> Result<(), Halt> {
        self.record(Step::EffectIntended { name: "withdraw".to_owned() })?;
        let label = format!("unchecked-{}", self.state().entry);
        let withdrawn = self.tree().withdraw_commits(&label)?;
        withdrawn.map_or(Ok(()), |reference| {
            self.tell_reviewer(format!(
                "The agent's own commits were never accepted, so the branch was moved back and the \
                 files kept. The commits are at `{reference}`."
            ))
        })
    }
}
