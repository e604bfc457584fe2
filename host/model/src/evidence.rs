//! What a run finds out about work beyond whether the checks pass. `docs/verification.md` has the
//! rules.

use serde::{Deserialize, Serialize};

use crate::text::list;
use crate::{CheckReport, CommitId};

/// A part of a checkout that a *trial*, a further run of the checks, can leave out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// What agents have written and git ignores, other than dependencies.
    IgnoredFiles,
    /// The user's uncommitted changes.
    UsersFiles,
    /// The work's changes to how it is judged: scripts, configuration and existing tests.
    CheckChanges,
    /// What the work only adds to the tests, their helpers and their data.
    NewTests,
    /// The rest of the work.
    Code,
}

impl std::fmt::Display for Part {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::IgnoredFiles => "the agent's ignored files",
            Self::UsersFiles => "your uncommitted files",
            Self::CheckChanges => "the changes to tests and checks",
            Self::NewTests => "the new tests",
            Self::Code => "the new code",
        })
    }
}

/// The paths in each [`Part`] of a checkout.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WorkParts {
    /// The paths in [`Part::IgnoredFiles`].
    pub ignored_files: Vec<String>,
    /// The paths in [`Part::UsersFiles`].
    pub users_files: Vec<String>,
    /// The paths in [`Part::CheckChanges`].
    pub check_changes: Vec<String>,
    /// The paths in [`Part::NewTests`].
    pub new_tests: Vec<String>,
    /// The paths in [`Part::Code`].
    pub code: Vec<String>,
    /// Files that have lost tests which no trial can put back, such as examples in comments.
    pub lost_tests: Vec<String>,
    /// Files, new or not, that have gained tests.
    pub added_tests: Vec<String>,
}

/// What passing checks have turned out to depend on, besides the work's code.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    /// Ignored files that an agent wrote, and without which a check fails.
    pub ignored_files: Vec<String>,
    /// The user's uncommitted files, without which a check fails.
    pub users_files: Vec<String>,
    /// Changed tests and checks, without which a check fails.
    pub check_changes: Vec<String>,
    /// The check that failed without `check_changes` or, if there are none, without those files.
    pub failure: Option<CheckReport>,
}

impl Audit {
    /// Returns the reasons why work with this audit is not verified.
    pub fn doubts(&self) -> Vec<Doubt> {
        let all = [
            (DoubtKind::ChecksChanged, &self.check_changes),
            (DoubtKind::NeedsUncommittedFiles, &self.users_files),
            (DoubtKind::NeedsIgnoredFiles, &self.ignored_files),
        ];
        let found = all.into_iter().filter(|(_, names)| !names.is_empty());
        found
            .map(|(kind, names)| Doubt {
                kind,
                names: names.clone(),
            })
            .collect()
    }
}

/// A reason why a run is not verified, although its checks pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    /// What is in doubt.
    pub kind: DoubtKind,
    /// Paths or, for [`DoubtKind::NothingChanged`], the ids of stories.
    pub names: Vec<String>,
}

/// The kinds of [`Doubt`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DoubtKind {
    /// The checks pass only because the work changed them.
    ChecksChanged,
    /// The checks pass only with the user's uncommitted files.
    NeedsUncommittedFiles,
    /// The checks pass only with files that git ignores.
    NeedsIgnoredFiles,
    /// A story was accepted although nothing was changed for it.
    NothingChanged,
}

impl Doubt {
    /// Adds the doubt to a list that has each kind, and each name, once.
    pub fn add_to(&self, doubts: &mut Vec<Self>) {
        let Some(same) = doubts.iter_mut().find(|doubt| doubt.kind == self.kind) else {
            return doubts.push(self.clone());
        };
        let mut new = self.names.clone();
        new.retain(|name| !same.names.contains(name));
        same.names.extend(new);
    }
}

impl std::fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = list(&self.names);
        formatter.write_str(&match self.kind {
            DoubtKind::ChecksChanged => format!("the checks were changed, in {names}"),
            DoubtKind::NeedsUncommittedFiles => {
                format!("the checks pass only with your uncommitted {names}")
            }
            DoubtKind::NeedsIgnoredFiles => {
                format!("the checks pass only with {names}, which git ignores")
            }
            DoubtKind::NothingChanged => format!("nothing was changed for {names}"),
        })
    }
}

/// How a story's new tests fare on the code as it was before the story.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewTests {
    /// The files that have gained tests.
    pub files: Vec<String>,
    /// The check that fails on the old code. Without one, the tests show nothing about the story.
    pub failure: Option<CheckReport>,
    /// Whether a check failed before the story began, so that the failure may be an older one.
    pub failed_before: bool,
}

/// A reviewer's answer: the artifact `story_verdict`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// Whether the work may land.
    pub verdict: ReviewVerdict,
    /// The reviewer's reasons, in brief.
    pub summary: String,
    /// What the reviewer found about each criterion.
    pub criteria: Vec<Criterion>,
}

impl Review {
    /// The artifact's type.
    pub const ARTIFACT: &str = "story_verdict";
    /// The name of the bundled phase that asks for it, and of its drain.
    pub const PHASE: &str = "story_review";
}

/// Whether reviewed work may land.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewVerdict {
    /// The work may land.
    Accept,
    /// The work goes back to its agent.
    Revise,
}

/// What a reviewer has found about one acceptance criterion or prose gate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Criterion {
    /// The criterion's text.
    pub criterion: String,
    /// Whether the work meets it.
    pub met: bool,
    /// What shows that it is met, or is not.
    pub evidence: String,
}

/// One of several tries at a story, which were made side by side.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// The try's number, counted from 1.
    pub number: u32,
    /// The agent that made the try.
    pub agent: String,
    /// Whether its agent finished, and the checks pass.
    pub passed: bool,
    /// How the try ended, in one line.
    pub summary: String,
    /// A commit with the try's work, if it changed anything.
    pub commit: Option<CommitId>,
    /// The git reference that keeps that commit.
    pub reference: Option<String>,
    /// The lines added and removed, together.
    pub lines_changed: u32,
    /// Why the work would not be verified.
    pub doubts: Vec<Doubt>,
    /// What the agent has asked a person.
    pub question: Option<String>,
}
