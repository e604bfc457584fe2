//! Converts between the types of `wit/forge.wit` and the model's.

use std::time::Duration;

use jiff::Timestamp;
use ralph_model::forge::{
    CiJob, CiState, Comment, Dependency, ForgeError, Head, InlineComment, Issue, IssueNumber,
    LabelledText, Labelling, MergeMethod, Mergeability, RepoInfo, Request, RequestNumber,
    RequestState, Review, ReviewDecision, Topic,
};
use ralph_model::text::headline;

use super::wit;

/// The longest pause that a forge can ask for. A mistaken header must not stop a service for good.
const LONGEST_WAIT: Duration = Duration::from_hours(1);
/// The most characters of a forge's words in an error.
const MESSAGE_LIMIT: usize = 500;

/// Converts each item of a list.
pub(super) fn all<T>(items: Vec<impl Into<T>>) -> Vec<T> {
    items.into_iter().map(Into::into).collect()
}

fn time(instant: wit::Instant) -> Timestamp {
    let milliseconds = instant.try_into().unwrap_or(i64::MAX);
    Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
}

/// Converts one enum without fields to another that has the same variants.
macro_rules! same_variants {
    ($from:ty => $to:ty: $($variant:ident),+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                match value {
                    $(<$from>::$variant => Self::$variant),+
                }
            }
        }
    };
}

same_variants!(wit::RequestState => RequestState: Open, Merged, Closed);
same_variants!(wit::Mergeability => Mergeability: Unknown, Mergeable, Conflict, Behind, Blocked);
same_variants!(wit::CiState => CiState: Passed, Pending, Stopped, Failed);
same_variants!(
    wit::ReviewDecision => ReviewDecision: Approved, ChangesRequested, Commented, Dismissed
);
same_variants!(MergeMethod => wit::MergeMethod: Merge, Squash, Rebase);

impl From<wit::ForgeError> for ForgeError {
    fn from(error: wit::ForgeError) -> Self {
        let line = |text: String| headline(&text.replace(char::is_control, " "), MESSAGE_LIMIT);
        match error {
            wit::ForgeError::Unavailable(why) => Self::Unavailable(line(why)),
            wit::ForgeError::Uncertain(why) => Self::Uncertain(line(why)),
            wit::ForgeError::RateLimited(seconds) => {
                Self::RateLimited(Duration::from_secs(seconds.into()).min(LONGEST_WAIT))
            }
            wit::ForgeError::NotAllowed(why) => Self::NotAllowed(line(why)),
            wit::ForgeError::NotFound(why) => Self::NotFound(line(why)),
            wit::ForgeError::Refused(why) => Self::Refused(line(why)),
        }
    }
}

impl From<Topic> for wit::Topic {
    fn from(topic: Topic) -> Self {
        match topic {
            Topic::Issue(number) => Self::Issue(number.0),
            Topic::Request(number) => Self::Request(number.0),
        }
    }
}

impl From<&Head> for wit::Head {
    fn from(head: &Head) -> Self {
        Self {
            repo: head.repository.to_string(),
            branch: head.branch.clone(),
        }
    }
}

impl From<wit::RepoInfo> for RepoInfo {
    fn from(info: wit::RepoInfo) -> Self {
        Self {
            name: info.name.into(),
            default_branch: info.default_branch,
            parent: info.parent.map(Into::into),
            clone_url: info.clone_url,
            url: info.url,
        }
    }
}

impl From<wit::Issue> for Issue {
    fn from(issue: wit::Issue) -> Self {
        Self {
            number: IssueNumber(issue.number),
            title: issue.title,
            body: issue.body,
            author: issue.author.into(),
            is_open: issue.is_open,
            labels: issue.labels,
            updated_at: time(issue.updated_at),
            url: issue.url,
        }
    }
}

impl From<wit::Labelling> for Labelling {
    fn from(labelling: wit::Labelling) -> Self {
        Self {
            by: labelling.by.into(),
            at: time(labelling.at),
            text: match labelling.text {
                wit::LabelledText::Known((title, body)) => LabelledText::Known { title, body },
                wit::LabelledText::Edited => LabelledText::Edited,
                wit::LabelledText::Unknown => LabelledText::Unknown,
            },
        }
    }
}

impl From<wit::Dependency> for Dependency {
    fn from(dependency: wit::Dependency) -> Self {
        Self {
            repository: dependency.repo.into(),
            number: IssueNumber(dependency.number),
            is_open: dependency.is_open,
        }
    }
}

impl From<wit::Comment> for Comment {
    fn from(comment: wit::Comment) -> Self {
        Self {
            id: comment.id.into(),
            author: comment.author.into(),
            body: comment.body,
            created_at: time(comment.created_at),
            updated_at: time(comment.updated_at),
        }
    }
}

impl From<wit::Request> for Request {
    fn from(request: wit::Request) -> Self {
        Self {
            number: RequestNumber(request.number),
            title: request.title,
            body: request.body,
            author: request.author.into(),
            state: request.state.into(),
            is_draft: request.is_draft,
            head: Head {
                repository: request.head.repo.into(),
                branch: request.head.branch,
            },
            head_commit: request.head_commit.into(),
            base: request.base,
            mergeability: request.mergeability.into(),
            updated_at: time(request.updated_at),
            url: request.url,
        }
    }
}

impl From<wit::CiJob> for CiJob {
    fn from(job: wit::CiJob) -> Self {
        Self {
            name: job.name,
            state: job.state.into(),
            summary: job.summary,
            url: job.url,
            log: job.log,
        }
    }
}

impl From<wit::Review> for Review {
    fn from(review: wit::Review) -> Self {
        Self {
            id: review.id.into(),
            author: review.author.into(),
            decision: review.decision.into(),
            body: review.body,
            commit: review.commit.map(Into::into),
            submitted_at: time(review.submitted_at),
        }
    }
}

impl From<wit::InlineComment> for InlineComment {
    fn from(inline: wit::InlineComment) -> Self {
        Self {
            comment: inline.comment.into(),
            thread: inline.thread.into(),
            path: inline.path,
            line: inline.line,
            diff: inline.diff,
            is_resolved: inline.is_resolved,
        }
    }
}
