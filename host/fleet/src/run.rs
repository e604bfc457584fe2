//! Runs a piece: the half that has agents, and never sees the token or the forge.

use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_app::assigned::{AssignedEnd, AssignedRun, Assignment, cost_in};
use ralph_app::{App, RunDisplay};
use ralph_config::Flags;
use ralph_journal::Receipt;
use ralph_model::text::headline;
use ralph_model::{Commit, CommitId, Diagnostic, DoubtKind, Halt, RunResult};
use ralph_process::secrets::mask;
use ralph_util::pid_lock;
use ralph_workspace::Repository;
use serde::{Deserialize, Serialize};

use crate::piece::{Ending, Outcome, Piece, PieceId, Task};
use crate::state::{load, piece_branch, piece_dir, save, unless_missing};
use crate::story::{replies, story};
use crate::text::{defuse, title};

const START_FILE: &str = "start.json";

/// Where a piece's run begins. Once this is saved, the story and the branch are ready.
#[derive(Serialize, Deserialize)]
struct Start {
    /// The piece's start or, for a merge of the base, the merge.
    commit: CommitId,
    /// Whether that merge has left out changes of the request's.
    has_conflicts: bool,
}

/// One piece in one repository.
struct Runner<'a> {
    piece: &'a Piece,
    repository: Repository,
    directory: PathBuf,
}

/// Runs a piece in the application's project, or resumes it. One that has ended returns the same
/// outcome again. An error means that no agent could start, or that the user has interrupted it.
///
/// The repository must have the piece's commits. Settings and checks come from the files that are
/// checked out there, which the run leaves alone.
pub fn run_piece(
    app: &App,
    piece: &Piece,
    flags: Flags,
    display: &dyn RunDisplay,
) -> Result<Outcome, Halt> {
    let directory = piece_dir(&app.home, &piece.id);
    fs::create_dir_all(&directory)?;
    let Some(_lock) = pid_lock::take(&directory.join("lock"))? else {
        let message = format!("another process is running `{}`", piece.id);
        return Err(Diagnostic::new(message, "Wait for it to end.").into());
    };
    let repository = app.repository(&app.configuration(&flags)?.sandbox())?;
    let outcome_file = directory.join("outcome.json");
    if let Some(outcome) = load::<Outcome>(&outcome_file) {
        if outcome
            .commit()
            .map_or(Ok(true), |it| repository.has_commit(it))?
        {
            return Ok(outcome);
        }
        // It was made in another clone.
        fs::remove_file(&outcome_file)?;
        unless_missing(fs::remove_file(directory.join(START_FILE)))?;
    }

    let assignment = Assignment {
        directory: directory.clone(),
        branch: piece_branch(&piece.id),
        max_cost: piece.max_cost,
    };
    let runner = Runner {
        piece,
        repository,
        directory,
    };
    let start = runner.start(app, &assignment)?;
    let run = assignment.run(app, flags, display)?;
    let outcome = runner.outcome(&start, run)?;
    if !matches!(
        outcome.ending,
        Ending::OverBudget | Ending::Unfinished { .. }
    ) {
        save(&outcome_file, &outcome)?;
    }
    Ok(outcome)
}

/// Returns the US dollars that a piece's run has cost on this machine, unless that cannot be read.
pub fn cost_so_far(home: &Path, piece: &PieceId) -> Option<f64> {
    cost_in(home, &piece_dir(home, piece))
}

impl Runner<'_> {
    /// Writes the story and makes the branch, unless the piece has begun in this clone.
    fn start(&self, app: &App, assignment: &Assignment) -> Result<Start, Halt> {
        let Self {
            piece, repository, ..
        } = self;
        let file = self.directory.join(START_FILE);
        if let Some(start) = load(&file)
            && assignment.can_resume(app, repository)?
        {
            return Ok(start);
        }
        for commit in [&piece.start, &piece.base] {
            if !repository.has_commit(commit)? {
                let message = format!("the repository lacks the commit {}", headline(commit, 64));
                return Err(Diagnostic::new(message, "Fetch it, and try again.").into());
            }
        }
        let mut commit = piece.start.clone();
        let mut conflicts = None;
        if let Task::MergeBase { .. } = piece.task {
            let merge = repository.merge_preferring(&piece.start, &piece.base)?;
            commit = merge.commit;
            conflicts = merge.conflicts;
        }
        assignment.begin(repository, &story(piece, conflicts.as_ref()), &commit)?;
        let start = Start {
            commit,
            has_conflicts: conflicts.is_some(),
        };
        save(&file, &start)?;
        Ok(start)
    }

    fn outcome(&self, start: &Start, run: AssignedRun) -> Result<Outcome, Halt> {
        let mut receipt = run.receipt;
        let usage = receipt.total().usage.unwrap_or_default();
        let is_merge = matches!(self.piece.task, Task::MergeBase { .. });
        let is_over_budget = self.piece.max_cost.is_some_and(|it| usage.dollars() >= it);
        let ending = match run.end {
            AssignedEnd::Committed(tip) => Ending::Committed {
                commit: self.seal(start, &tip, &mut receipt)?,
                verified: receipt.verified,
            },
            // The merge is itself the change, unless it has lost something that nobody has missed.
            AssignedEnd::Unchanged { is_reviewed }
                if is_merge && (is_reviewed || !start.has_conflicts) =>
            {
                accept_unchanged(&mut receipt);
                Ending::Committed {
                    commit: self.seal(start, &start.commit, &mut receipt)?,
                    verified: receipt.verified,
                }
            }
            AssignedEnd::Unchanged { .. } => Ending::Unchanged,
            AssignedEnd::Asked(question) => Ending::Asked { question },
            AssignedEnd::Blocked(reason) => Ending::Failed { reason },
            AssignedEnd::Stopped if is_over_budget => Ending::OverBudget,
            AssignedEnd::Stopped => Ending::Unfinished {
                reason: Diagnostic {
                    message: receipt.reason.clone(),
                    hint: receipt.hint.clone(),
                }
                .in_sentences(),
            },
        };
        Ok(Outcome {
            piece: self.piece.id.clone(),
            ending,
            receipt: ralph_app::receipt::text(&receipt),
            run: Some(receipt.run),
            usage,
            replies: replies(&run.messages),
        })
    }

    /// Returns the commit to push, which has the very files of `tip`. It is a new one for a merge,
    /// and where a message would mention somebody, close another issue or show a secret.
    fn seal(&self, start: &Start, tip: &CommitId, receipt: &mut Receipt) -> Result<CommitId, Halt> {
        let piece = self.piece;
        let written = self.repository.messages(&start.commit, tip)?;
        let mut message = defuse(&mask(&written), piece.issue);
        let mut parents = vec![&piece.start];
        if let Task::MergeBase { branch } = &piece.task {
            message = format!("Merge branch '{}'\n\n{message}", title(branch, 200));
            parents.push(&piece.base);
        } else if message == written {
            return Ok(tip.clone());
        }
        let signing = &self.directory.join("signing");
        let id = self.repository.recommit(tip, &parents, &message, signing)?;
        receipt.commits = vec![Commit {
            id: id.clone(),
            subject: headline(&message, 200),
        }];
        Ok(id)
    }
}

/// Corrects the receipt of a run that has checked a merge, and had nothing to add to it.
fn accept_unchanged(receipt: &mut Receipt) {
    receipt
        .doubts
        .retain(|it| it.kind != DoubtKind::NothingChanged);
    let binding = Vec::from_iter(receipt.checks.iter().filter(|check| !check.advisory));
    let have_passed = !binding.is_empty() && binding.iter().all(|check| check.passed);
    receipt.verified = have_passed && receipt.doubts.is_empty();
    receipt.result = RunResult::Success;
    receipt.reason = "the merge needed no further change".to_owned();
    receipt.stories.retain(|story| story.review.is_some());
}
