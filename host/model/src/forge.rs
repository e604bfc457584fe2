//! A repository on a *forge*: a site that hosts git repositories with their issues and requests.
//!
//! A *request* is a pull request or a merge request. All text from a forge is untrusted.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::ids::{CommentId, RepoName, ThreadId, UserName};
use crate::{CommitId, Diagnostic, Halt};

/// The result of a call to a [`Forge`].
pub type ForgeResult<T> = Result<T, ForgeError>;

/// One repository on a forge, as the owner of the token sees it. Secrets are masked in all that is
/// written.
pub trait Forge: Send + Sync {
    /// Returns the user whose token is in use.
    fn current_user(&self) -> ForgeResult<UserName>;
    /// Returns what the forge knows of the repository.
    fn repository(&self) -> ForgeResult<RepoInfo>;
    /// Whether a user may push to the repository. One who does not exist may not.
    fn can_write(&self, user: &UserName) -> ForgeResult<bool>;

    /// Lists the open issues that have a label. While nothing changes it costs one HTTP request.
    fn open_issues(&self, label: &str) -> ForgeResult<Listing<Issue>>;
    /// Returns an issue as it is now. The number of a request is not found.
    fn issue(&self, number: IssueNumber) -> ForgeResult<Issue>;
    /// Returns who last put a label on an issue, or `None` if it lacks the label or nobody
    /// is on record.
    fn labelling(&self, number: IssueNumber, label: &str) -> ForgeResult<Option<Labelling>>;
    /// Lists the issues that the forge records as blocking this one, open or closed.
    fn dependencies(&self, number: IssueNumber) -> ForgeResult<Vec<Dependency>>;

    /// Lists the comments that are on no line of code, oldest first.
    fn comments(&self, topic: Topic) -> ForgeResult<Vec<Comment>>;
    /// Adds a comment.
    fn post_comment(&self, topic: Topic, body: &str) -> ForgeResult<Comment>;
    /// Replaces the text of one of [`Self::comments`].
    fn edit_comment(&self, topic: Topic, id: &CommentId, body: &str) -> ForgeResult<()>;

    /// Lists the open requests. While nothing changes it costs one HTTP request.
    fn open_requests(&self) -> ForgeResult<Listing<Request>>;
    /// Returns a request. Only this call can be relied on for [`Request::mergeability`].
    fn request(&self, number: RequestNumber) -> ForgeResult<Request>;
    /// Finds the open request from `head`, or else a merged or closed one from there into `base`.
    fn find_request(&self, head: &Head, base: &str) -> ForgeResult<Option<Request>>;
    /// Opens a request. The forge refuses a second open one between the same branches.
    fn create_request(&self, request: &NewRequest) -> ForgeResult<Request>;
    /// Replaces a request's text.
    fn edit_request(&self, number: RequestNumber, body: &str) -> ForgeResult<()>;
    /// Marks a draft as ready for review. It does nothing to a request that is not a draft.
    fn mark_ready(&self, number: RequestNumber) -> ForgeResult<()>;
    /// Merges a request, if `head` is still its head and the branch's protection allows it. An
    /// administrator's token gets no exemption. With no `method`, the repository's own is used.
    fn merge(
        &self,
        number: RequestNumber,
        head: &CommitId,
        method: Option<MergeMethod>,
    ) -> ForgeResult<()>;

    /// Lists the latest try of each CI job and status for `commit`, which is the request's head.
    fn ci_jobs(&self, number: RequestNumber, commit: &CommitId) -> ForgeResult<Vec<CiJob>>;
    /// Returns the last mebibyte of a job's log, or `None` if the forge does not have it.
    fn job_log(&self, job: &CiJob) -> ForgeResult<Option<String>>;

    /// Lists the submitted reviews, oldest first.
    fn reviews(&self, number: RequestNumber) -> ForgeResult<Vec<Review>>;
    /// Lists the comments on lines of code, oldest first.
    fn inline_comments(&self, number: RequestNumber) -> ForgeResult<Vec<InlineComment>>;
    /// Adds a comment to the thread of an [`InlineComment`].
    fn reply(&self, number: RequestNumber, thread: &ThreadId, body: &str) -> ForgeResult<()>;
}

/// Why a call to a forge has no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error, miette::Diagnostic)]
pub enum ForgeError {
    /// The forge cannot be reached, or is in trouble. Nothing has changed there.
    #[error("the forge is unavailable: {0}")]
    #[diagnostic(help("Check the forge's address, or try again later."))]
    Unavailable(String),
    /// A write got no clear answer, so it may have happened. Look before repeating it.
    #[error("the forge may or may not have made the change: {0}")]
    #[diagnostic(help("Look at the forge before you try again."))]
    Uncertain(String),
    /// The forge wants no request for this long. Calls until then fail without sending one.
    #[error("the forge's rate limit is used up for the next {} s", .0.as_secs().max(1))]
    #[diagnostic(help("Try again after that."))]
    RateLimited(Duration),
    /// The token is not valid, or lacks a permission.
    #[error("the forge does not allow it: {0}")]
    #[diagnostic(help("Check that the token is valid, and may write to the repository."))]
    NotAllowed(String),
    /// The thing does not exist, or the token may not see it.
    #[error("the forge cannot find it: {0}")]
    #[diagnostic(help("Check the name or the number, and that the token may see the repository."))]
    NotFound(String),
    /// The forge has understood and said no, as to a merge that is blocked.
    #[error("the forge has refused: {0}")]
    Refused(String),
    /// The user has interrupted the call, or the plugin is broken. A write may have happened.
    #[error(transparent)]
    Halt(#[from] Halt),
}

impl ForgeError {
    /// Whether the trouble may pass with no one's help.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unavailable(_) | Self::Uncertain(_) | Self::RateLimited(_)
        )
    }
}

impl From<ForgeError> for Halt {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Halt(halt) => halt,
            other => Diagnostic::from_typed(&other).into(),
        }
    }
}

impl From<ForgeError> for Diagnostic {
    fn from(error: ForgeError) -> Self {
        Halt::from(error).into()
    }
}

/// Defines a number by which a forge shows something.
macro_rules! number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

number! {
    /// An issue, within its repository.
    IssueNumber
}

number! {
    /// A request, within its repository. On some forges an issue can have the same number.
    RequestNumber
}

/// What a comment is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    /// An issue.
    Issue(IssueNumber),
    /// A request.
    Request(RequestNumber),
}

/// What a forge knows of a repository.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RepoInfo {
    /// Its name as the forge spells it now.
    pub name: RepoName,
    /// The branch that requests usually lead to.
    pub default_branch: String,
    /// The repository that it is a fork of.
    pub parent: Option<RepoName>,
    /// The HTTP address from which git clones it.
    pub clone_url: String,
    /// Its page.
    pub url: String,
}

/// A whole list of issues or requests, in order of number.
#[derive(Debug, Clone, PartialEq)]
pub struct Listing<T> {
    /// The issues or requests.
    pub items: Vec<T>,
    /// Whether they differ from what the same [`Forge`] listed last. The first listing does.
    pub has_changed: bool,
}

/// An issue as it is now.
#[derive(Debug, Clone, Default, PartialEq, Hash)]
pub struct Issue {
    /// Its number.
    pub number: IssueNumber,
    /// Its title.
    pub title: String,
    /// Its text.
    pub body: String,
    /// Who opened it. Only they and people with write access can edit it.
    pub author: UserName,
    /// Whether it is open.
    pub is_open: bool,
    /// The names of its labels.
    pub labels: Vec<String>,
    /// When it was last edited, labelled or commented on. Some forges count whole seconds.
    pub updated_at: Timestamp,
    /// Its page.
    pub url: String,
}

/// The latest time that a label was put on an issue.
#[derive(Debug, Clone, PartialEq)]
pub struct Labelling {
    /// Who put it on. An issue's template can do so in the name of anybody.
    pub by: UserName,
    /// When they did.
    pub at: Timestamp,
    /// What the issue said then.
    pub text: LabelledText,
}

/// What an issue said when it was labelled.
#[derive(Debug, Clone, PartialEq)]
pub enum LabelledText {
    /// It said this.
    Known {
        /// Its title then.
        title: String,
        /// Its text then.
        body: String,
    },
    /// It has been edited since, and the forge does not give the old text.
    Edited,
    /// Something has happened to it since, and the forge does not tell whether that was an edit.
    Unknown,
}

/// An issue that blocks another.
#[derive(Debug, Clone, PartialEq)]
pub struct Dependency {
    /// Its repository, which may be another.
    pub repository: RepoName,
    /// Its number there.
    pub number: IssueNumber,
    /// Whether it is open.
    pub is_open: bool,
}

/// A comment by a person or a bot. The forge's own notes of events are not comments.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Comment {
    /// Its id, which differs from that of every other comment and review on its topic.
    pub id: CommentId,
    /// Who wrote it.
    pub author: UserName,
    /// Its text.
    pub body: String,
    /// When it was written.
    pub created_at: Timestamp,
    /// When it was last changed.
    pub updated_at: Timestamp,
}

impl Comment {
    /// Whether it has been changed since it was written.
    pub fn is_edited(&self) -> bool {
        self.updated_at > self.created_at
    }
}

/// The branch that a request comes from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Head {
    /// The repository that has the branch. It is empty for a fork that is deleted, and may be so
    /// for any fork in [`Forge::open_requests`].
    pub repository: RepoName,
    /// The branch's name. Anybody's fork can have a branch of any name.
    pub branch: String,
}

/// A pull request or a merge request.
#[derive(Debug, Clone, Default, PartialEq, Hash)]
pub struct Request {
    /// Its number.
    pub number: RequestNumber,
    /// Its title.
    pub title: String,
    /// Its text.
    pub body: String,
    /// Who opened it.
    pub author: UserName,
    /// Whether it is open, merged or closed.
    pub state: RequestState,
    /// Whether it is a draft.
    pub is_draft: bool,
    /// The branch that it comes from.
    pub head: Head,
    /// The commit at the tip of that branch. After a push it can lag for a moment.
    pub head_commit: CommitId,
    /// The branch that it leads to.
    pub base: String,
    /// Whether it could be merged now.
    pub mergeability: Mergeability,
    /// When it was last pushed to, edited, reviewed or commented on. Neither CI nor a move of the
    /// base counts.
    pub updated_at: Timestamp,
    /// Its page.
    pub url: String,
}

/// Where a request stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum RequestState {
    /// It is open.
    #[default]
    Open,
    /// It has been merged.
    Merged,
    /// It has been closed without a merge.
    Closed,
}

/// What a forge thinks of merging a request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Mergeability {
    /// The forge has not worked it out yet.
    #[default]
    Unknown,
    /// The forge reports no obstacle. It may still refuse the merge.
    Mergeable,
    /// The head conflicts with the base. Some forges also say so while they are checking, so git
    /// has the last word.
    Conflict,
    /// The head has to contain the base's tip first.
    Behind,
    /// It is a draft, or lacks an approval, a check or something else that the forge demands.
    Blocked,
}

/// A request that is to be opened.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NewRequest {
    /// The branch that it comes from, in this repository or a fork of it.
    pub head: Head,
    /// The branch that it leads to.
    pub base: String,
    /// Its title.
    pub title: String,
    /// Its text. Every forge closes an issue at the merge for a line such as `Closes #7`.
    pub body: String,
    /// Whether it is a draft.
    pub is_draft: bool,
}

/// How a request's commits join the base.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MergeMethod {
    /// With a merge commit.
    Merge,
    /// As one commit.
    Squash,
    /// One by one, on top of the base.
    Rebase,
}

/// A job of CI, or a status that another service has set on a commit.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CiJob {
    /// Its name.
    pub name: String,
    /// How it stands.
    pub state: CiState,
    /// What it says of its result, which may be all that there is in place of a log.
    pub summary: String,
    /// Its page, if it has one.
    pub url: Option<String>,
    /// What the forge needs to find its log, if it may have one.
    pub log: Option<String>,
}

/// How a CI job stands. Each state outweighs those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CiState {
    /// It has passed, was skipped, or is allowed to fail.
    Passed,
    /// It is waiting or running.
    #[default]
    Pending,
    /// It was cancelled or waits for a person, so it says nothing of the code.
    Stopped,
    /// It has failed or timed out.
    Failed,
}

impl CiState {
    /// Returns the state of all the jobs together, or `None` if none has been reported.
    pub fn of(jobs: &[CiJob]) -> Option<Self> {
        jobs.iter().map(|job| job.state).max()
    }
}

/// A review of a request.
#[derive(Debug, Clone, PartialEq)]
pub struct Review {
    /// Its id, which differs from that of every comment and other review on its request.
    pub id: CommentId,
    /// Who made it.
    pub author: UserName,
    /// What they decided. A person's latest decision is the one that counts.
    pub decision: ReviewDecision,
    /// What they wrote, apart from their comments on lines.
    pub body: String,
    /// The head that they reviewed, if the forge tells.
    pub commit: Option<CommitId>,
    /// When they submitted it.
    pub submitted_at: Timestamp,
}

/// What a reviewer has decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReviewDecision {
    /// They approve.
    Approved,
    /// They ask for changes.
    ChangesRequested,
    /// They have decided nothing, so an earlier decision of theirs stands.
    Commented,
    /// Their decision has been dismissed, so they now have none.
    Dismissed,
}

/// A comment on a line of a request's code.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct InlineComment {
    /// The comment.
    pub comment: Comment,
    /// The thread that it is in, with its replies.
    pub thread: ThreadId,
    /// The file.
    pub path: String,
    /// The line, in the file as it was when the comment was written.
    pub line: Option<u32>,
    /// The part of the diff that it is on. It is empty if the forge does not give it.
    pub diff: String,
    /// Whether the forge says that the thread is resolved. Not every forge tells.
    pub is_resolved: bool,
}
