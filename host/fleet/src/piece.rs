//! A piece of work and its outcome: all that passes between coordination and an agent's run.
//!
//! Both are JSON in files, so that a piece can run in another process or on another machine.

use std::fmt;

use jiff::Timestamp;
use ralph_model::forge::{CommentId, IssueNumber, ThreadId, Topic, UserName};
use ralph_model::{CommitId, RunId, Usage, digest};
use serde::{Deserialize, Serialize};

/// The most characters of an id, which is also the most in a DNS label.
const ID_LIMIT: usize = 63;

/// Names a piece, such as `issue-7-3f9a0c1d52e8`. Every instance gives the same work the same id.
/// It has only lower-case letters, digits and hyphens, so it can name a file, a branch or a job.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PieceId(String);

impl PieceId {
    /// Makes the id of the work on `topic` that `key` sets apart from all other work.
    pub fn new(topic: Topic, key: &str) -> Self {
        Self(format!("{}-{}", slug(topic), &digest(key)[..12]))
    }

    /// Returns the id's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for PieceId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_allowed = |it: char| matches!(it, 'a'..='z' | '0'..='9' | '-');
        if text.is_empty() || text.len() > ID_LIMIT || !text.chars().all(is_allowed) {
            return Err("a piece's id has up to 63 lower-case letters, digits and hyphens");
        }
        Ok(Self(text))
    }
}

impl fmt::Display for PieceId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Returns a topic as one word, such as `issue-7` or `request-12`.
pub fn slug(topic: Topic) -> String {
    match topic {
        Topic::Issue(number) => format!("issue-{number}"),
        Topic::Request(number) => format!("request-{number}"),
    }
}

/// One story's worth of work on an issue or a request. It has no token, and needs no forge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// Its id. Running a piece again under the same id resumes it.
    pub id: PieceId,
    /// The issue or the request.
    pub topic: Topic,
    /// The issue that the work is to close, which is the only one that its commit may name.
    pub issue: Option<IssueNumber>,
    /// The title of the issue or the request.
    pub title: String,
    /// Its text.
    pub body: String,
    /// The commit that the work goes on top of.
    pub start: CommitId,
    /// The tip of the branch that the work is bound for. A repository that is made for the piece
    /// has this checked out, and so takes its settings and checks from there.
    pub base: CommitId,
    /// What is to be done.
    pub task: Task,
    /// Agents' earlier questions, and what people with write access have said, oldest first.
    pub discussion: Vec<Remark>,
    /// The most US dollars that it may cost, over all its resumptions.
    pub max_cost: Option<f64>,
}

/// What a piece is to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Task {
    /// Build the issue.
    Build {
        /// The branch that gets the work.
        branch: String,
        /// When the issue was given its label, unless it was only named in a command.
        labelled_at: Option<Timestamp>,
    },
    /// Make failed CI jobs pass.
    MendCi {
        /// The jobs.
        failures: Vec<CiFailure>,
    },
    /// Do what reviewers ask, and answer them.
    AddressComments {
        /// Their comments, by thread.
        threads: Vec<Thread>,
    },
    /// Merge [`Piece::base`] into the request, and resolve any conflict.
    MergeBase {
        /// The base's name.
        branch: String,
    },
}

/// A [`Task`] without its details.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskKind {
    /// [`Task::Build`].
    Build,
    /// [`Task::MendCi`].
    MendCi,
    /// [`Task::AddressComments`].
    AddressComments,
    /// [`Task::MergeBase`].
    MergeBase,
}

impl Task {
    /// Returns the task's kind.
    pub fn kind(&self) -> TaskKind {
        match self {
            Self::Build { .. } => TaskKind::Build,
            Self::MendCi { .. } => TaskKind::MendCi,
            Self::AddressComments { .. } => TaskKind::AddressComments,
            Self::MergeBase { .. } => TaskKind::MergeBase,
        }
    }

    pub(crate) fn labelled_at(&self) -> Option<Timestamp> {
        match self {
            Self::Build { labelled_at, .. } => *labelled_at,
            _ => None,
        }
    }

    pub(crate) fn threads(&self) -> &[Thread] {
        match self {
            Self::AddressComments { threads } => threads,
            _ => &[],
        }
    }
}

/// A CI job that has failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CiFailure {
    /// The job's name.
    pub name: String,
    /// What it says of its result, and the part of its log that bears on the failure.
    pub log: String,
}

/// A comment or a review that awaits an answer, with what came before it in its thread.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// The place in the code, unless it is on the request as a whole.
    pub place: Option<Place>,
    /// What has been said, oldest first.
    pub remarks: Vec<Remark>,
}

/// The lines that a thread is on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The thread's id on the forge.
    pub thread: ThreadId,
    /// The file.
    pub path: String,
    /// The line, in the file as it was then.
    pub line: Option<u32>,
    /// The part of the diff that it is on, if the forge gives that.
    pub diff: String,
}

/// Something that a person with write access, or an agent, has said.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    /// The comment or the review.
    pub id: CommentId,
    /// The person, or `None` for an agent.
    pub author: Option<UserName>,
    /// What they said.
    pub text: String,
}

/// What a piece has come to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The piece.
    pub piece: PieceId,
    /// How it has ended.
    pub ending: Ending,
    /// Its run, if one began.
    pub run: Option<RunId>,
    /// The run's receipt as plain text, with each criterion's evidence.
    pub receipt: String,
    /// What its agents have used, over all its resumptions.
    pub usage: Usage,
    /// What the agent has to say to the people who asked for the work.
    pub replies: Vec<Reply>,
}

impl Outcome {
    /// Makes the outcome of a piece that is given up without one of its own, as when its process
    /// keeps failing. Applying it asks for a person.
    pub fn failed(piece: &Piece, reason: impl Into<String>) -> Self {
        Self {
            piece: piece.id.clone(),
            ending: Ending::Failed {
                reason: reason.into(),
            },
            run: None,
            receipt: String::new(),
            usage: Usage::default(),
            replies: Vec::new(),
        }
    }

    /// Returns the commit that has the work, if there is one.
    pub fn commit(&self) -> Option<&CommitId> {
        match &self.ending {
            Ending::Committed { commit, .. } => Some(commit),
            _ => None,
        }
    }
}

/// How a piece has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Ending {
    /// The work is done.
    Committed {
        /// The commit that has it, which descends from [`Piece::start`].
        commit: CommitId,
        /// Whether checks are declared, and passed as they were written on that commit's files.
        verified: bool,
    },
    /// The agent has found nothing to change.
    Unchanged,
    /// The agent needs an answer.
    Asked {
        /// Its question.
        question: String,
    },
    /// The agent could not do it.
    Failed {
        /// Why not.
        reason: String,
    },
    /// It has cost [`Piece::max_cost`]. With a higher limit it can be resumed.
    OverBudget,
    /// The run has stopped for a reason of this machine's, such as a lost login or its own budget
    /// of time. Running the piece again resumes it, and applying this gives it up.
    Unfinished {
        /// Why it has stopped.
        reason: String,
    },
}

/// An agent's answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The place of the [`Thread`] that it answers, counted from 1, or `None` if it is to all.
    pub to: Option<usize>,
    /// What it says.
    pub text: String,
}
