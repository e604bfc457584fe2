//! Makes the piece for work that is due. This fetches commits and logs, so it waits for the claim.

use jiff::Timestamp;
use ralph_model::forge::{CiJob, CommentId, ForgeError, IssueNumber, Topic};
use ralph_model::text::head;
use ralph_model::{CommitId, Diagnostic};

use super::record::Record;
use super::text_digest;
use crate::ci_log::excerpt;
use crate::coordinator::Coordinator;
use crate::error::Result;
use crate::git::Side;
use crate::marker::spent;
use crate::piece::{CiFailure, Piece, PieceId, Remark, Task, Thread};
use crate::text::legible;
use crate::work::Plan;

/// The most failed jobs that an agent is told of, and the most whose logs it gets.
const MOST_JOBS: usize = 30;
const MOST_LOGS: usize = 5;
/// The most bytes of what a job says of its result.
const SUMMARY_LIMIT: usize = 2 << 10;

/// Work that is due.
pub(crate) struct Need {
    pub(super) topic: Topic,
    pub(super) issue: Option<IssueNumber>,
    pub(super) title: String,
    pub(super) body: String,
    pub(super) base_branch: String,
    pub(super) subject: Subject,
    pub(super) discussion: Vec<Remark>,
    /// The comments that it is to answer.
    pub(super) comments: Vec<CommentId>,
    pub(super) record: Record,
}

/// What work is due on. `head` is a request's, which has been fetched.
pub(super) enum Subject {
    Issue {
        branch: String,
        labelled_at: Option<Timestamp>,
    },
    Ci {
        head: CommitId,
        failed: Vec<CiJob>,
    },
    Comments {
        head: CommitId,
        threads: Vec<Thread>,
    },
    Base {
        head: CommitId,
    },
}

impl Coordinator {
    pub(crate) fn plan(&self, need: Need) -> Result<Plan> {
        let base = self.git.fetch(Side::Base, &need.base_branch)?;
        let base = base.ok_or_else(|| {
            let message = format!("the remote has no branch `{}`", need.base_branch);
            Diagnostic::new(message, "Push a first commit to it.")
        })?;
        // The key leaves out whatever may change while a piece is at work, such as the base.
        let key = match &need.subject {
            Subject::Issue { branch, .. } => {
                format!("{branch} {}", text_digest(&need.title, &need.body))
            }
            Subject::Ci { head, .. } | Subject::Comments { head, .. } | Subject::Base { head } => {
                head.to_string()
            }
        };
        let rounds = need.record.rounds_over();
        let id = PieceId::new(need.topic, &format!("{} {rounds} {key}", self.key));
        let (start, task) = match need.subject {
            Subject::Issue {
                branch,
                labelled_at,
            } => {
                let task = Task::Build {
                    branch,
                    labelled_at,
                };
                (base.clone(), task)
            }
            Subject::Ci { head, failed } => {
                let failures = self.failures(&failed)?;
                (head, Task::MendCi { failures })
            }
            Subject::Comments { head, threads } => (head, Task::AddressComments { threads }),
            Subject::Base { head } => {
                let branch = need.base_branch.clone();
                (head, Task::MergeBase { branch })
            }
        };
        let spent = spent(need.record.rounds().filter(|round| round.piece != id));
        Ok(Plan {
            piece: Piece {
                id,
                topic: need.topic,
                issue: need.issue,
                title: need.title,
                body: need.body,
                start,
                base,
                task,
                discussion: need.discussion,
                max_cost: self.settings.max_cost.map(|limit| limit - spent),
            },
            base_branch: need.base_branch,
            comments: need.comments,
            spent,
        })
    }

    fn failures(&self, failed: &[CiJob]) -> Result<Vec<CiFailure>> {
        let mut failures = Vec::new();
        for (index, job) in failed.iter().take(MOST_JOBS).enumerate() {
            let log = match (index < MOST_LOGS).then(|| self.forge.job_log(job)) {
                // A token may lack the right to read logs, and the agent can run the checks itself.
                None | Some(Err(ForgeError::NotAllowed(_) | ForgeError::NotFound(_))) => None,
                Some(log) => log?,
            };
            let summary = legible(&job.summary);
            let log = excerpt(&log.unwrap_or_default());
            failures.push(CiFailure {
                name: job.name.clone(),
                log: format!("{}\n\n{log}", head(&summary, SUMMARY_LIMIT)),
            });
        }
        Ok(failures)
    }
}
