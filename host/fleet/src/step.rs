//! What a look at an issue or a request comes to.

use ralph_model::forge::RequestNumber;
use serde::Serialize;

use crate::work::Work;

/// What a step may do.
#[derive(Debug, Clone, Copy)]
pub struct Permit {
    /// Whether the user has named the issue or the request in a command. If not, an issue needs the
    /// label from somebody with write access, and a request must be one of ours for an issue.
    pub is_named: bool,
    /// Whether the caller can run a piece now. If not, it gets [`Wait::Capacity`] in place of one.
    pub may_work: bool,
}

/// What [`Coordinator::step`](crate::Coordinator::step) returns.
pub enum Step {
    /// A piece is to be run, and its outcome applied.
    Work(Box<Work>),
    /// There is nothing to run. Any comment or merge that was due has been made.
    Rest(Standing),
}

/// Where an issue or a request stands.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum Standing {
    /// The issue has an open request, which is the topic from here on.
    Requested {
        /// The request.
        request: RequestNumber,
        /// Its page.
        url: String,
        /// Whether it is a draft, as it is if the work is not verified.
        draft: bool,
    },
    /// Something else has to happen first.
    Waiting {
        /// What that is.
        #[serde(rename = "for")]
        wait: Wait,
        /// The same in words.
        reason: String,
    },
    /// Nothing happens until a person acts.
    NeedsPerson {
        /// Why, and what they can do, in whole sentences.
        reason: String,
    },
    /// The request has been merged.
    Merged,
    /// The issue or the request has been closed.
    Closed,
    /// Nobody with write access has asked for work on it.
    Ignored,
}

/// What an issue or a request waits for. Only [`Wait::Review`] and [`Wait::Merge`] are sure to end
/// with a change that the forge's listings show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// Another process holds its claim.
    Claim,
    /// It needs a piece of work, and the caller has no room for one.
    Capacity,
    /// An issue that it depends on is open.
    Dependency,
    /// The forge has yet to take in a push, or to work out whether the request can be merged.
    Forge,
    /// CI has not passed.
    Ci,
    /// It lacks an approval.
    Review,
    /// It is for a person to merge.
    Merge,
}

impl Standing {
    pub(crate) fn waiting(wait: Wait, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::Waiting { wait, reason }
    }

    pub(crate) fn needs_person(reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::NeedsPerson { reason }
    }
}
