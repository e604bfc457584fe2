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
    pub ignored_files: Vec<String>,
    pub users_files: Vec<String>,
    pub check_changes: Vec<String>,
    pub new_tests: Vec<String>,
    pub code: Vec<String>,
    /// Files that have lost tests which no trial can put back, such as examples in comments.
    pub lost_tests: Vec<String>,
    /// Files, new or not, that have gained tests.
    pub added_tests: Vec<String>,
}

/// What passing checks have turned out to depend on. Each list is empty if they do not.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub ignored_files: Vec<String>,
    pub users_files: Vec<String>,
    pub check_changes: Vec<String>,
    /// The check that failed without those changes or, if there are none, without those files.
    pub failure: Option<CheckReport>,
}

impl Audit {
    /// Why work with this audit is not verified.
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
    pub kind: DoubtKind,
    /// Paths or, for [`DoubtKind::NothingChanged`], the ids of stories.
    pub names: Vec<String>,
}

/// The kinds of [`Doubt`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DoubtKind {
    ChecksChanged,
    NeedsUncommittedFiles,
    NeedsIgnoredFiles,
    NothingChanged,
}

impl Doubt {
    /// Adds it to a list that has each kind, and each name, once.
    pub fn add_to(&self, doubts: &mut Vec<Self>) {
        let Some(same) = doubts.iter_mut().find(|it| it.kind == self.kind) else {
            return doubts.push(self.clone());
        };
        let new: Vec<_> = self
            .names
            .iter()
            .filter(|it| !same.names.contains(it))
            .collect();
        same.names.extend(new.into_iter().cloned());
    }
}

impl std::fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = list(&self.names);
        match self.kind {
            DoubtKind::ChecksChanged => write!(formatter, "the checks were changed, in {names}"),
            DoubtKind::NeedsUncommittedFiles => {
                write!(
                    formatter,
                    "the checks pass only with your uncommitted {names}"
                )
            }
            DoubtKind::NeedsIgnoredFiles => {
                write!(
                    formatter,
                    "the checks pass only with {names}, which git ignores"
                )
            }
            DoubtKind::NothingChanged => write!(formatter, "nothing was changed for {names}"),
        }
    }
}

/// How a story's new tests fare on the code as it was before the story.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewTests {
    pub files: Vec<String>,
    /// The check that fails there. Without one, the tests show nothing about the story's code.
    pub failure: Option<CheckReport>,
    /// Whether a check failed before the story began, so that the failure may be an older one.
    pub failed_before: bool,
}

/// A reviewer's answer: the artifact `story_verdict`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub verdict: ReviewVerdict,
    pub summary: String,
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
    Accept,
    Revise,
}

/// What a reviewer has found about one acceptance criterion or prose gate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Criterion {
    pub criterion: String,
    pub met: bool,
    pub evidence: String,
}

/// One of several tries at a story, which were made side by side.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// Counted from 1.
    pub number: u32,
    /// The agent that made it.
    pub agent: String,
    /// Whether its agent finished, and the checks pass.
    pub passed: bool,
    /// How it ended.
    pub summary: String,
    /// Its work, if it has changed anything.
    pub commit: Option<CommitId>,
    /// The git reference that keeps that commit.
    pub reference: Option<String>,
    pub lines_changed: u32,
    pub doubts: Vec<Doubt>,
    /// What its agent has asked a person.
    pub question: Option<String>,
}
