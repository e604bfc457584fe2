//! Decides what an open request needs: a conflict comes first, then comments, and then CI.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use ralph_model::forge::{
    CiJob, CiState, CommentId, Mergeability, Request, RequestNumber, RequestState, Review,
    ReviewDecision, ThreadId, Topic,
};

use super::merge::{Approval, Readiness};
use super::plan::{Need, Subject};
use super::record::{People, Posted, Record, latest};
use super::{Decision, standing_of, stuck};
use crate::coordinator::Coordinator;
use crate::error::Result;
use crate::git::Side;
use crate::marker::{Marker, RoundResult};
use crate::piece::{Place, Remark, TaskKind, Thread};
use crate::step::{Permit, Standing, Wait};

/// The most threads that one round answers. The rest get the next.
const MOST_THREADS: usize = 30;

/// What the forge says of an open request.
pub(super) struct Facts {
    pub request: Request,
    pub record: Record,
    /// What has been said on the request as a whole.
    remarks: Vec<Remark>,
    /// The threads that await an answer, those with something new first.
    threads: Vec<Thread>,
    pub jobs: Vec<CiJob>,
    pub approval: Approval,
    has_conflict: bool,
}

impl Coordinator {
    pub(super) fn decide_request(&self, number: RequestNumber, permit: Permit) -> Result<Decision> {
        let request = self.forge.request(number)?;
        if request.state != RequestState::Open {
            return Ok(Decision::Rest(standing_of(&request)));
        }
        let mut people = People::new(self);
        let issue = self.issue_of(&request)?;
        if issue.is_none() && !permit.is_named {
            return Ok(Decision::Rest(Standing::Ignored));
        }
        if let Some(reason) = self.objection(&request, &mut people)? {
            return Ok(Decision::Rest(Standing::needs_person(reason)));
        }
        let facts = self.facts(request, &mut people)?;
        let head = &facts.request.head_commit;
        let is_recorded = facts
            .record
            .rounds()
            .any(|it| it.pushed.as_ref() == Some(head));
        let rest = |standing| match is_recorded {
            true => Decision::Rest(standing),
            false => Decision::Unrecorded(standing),
        };

        let task = match (facts.task(), facts.obstacle()) {
            (Some(task), _) => Some(task),
            (None, Some(round)) => return Ok(rest(stuck(&round.text))),
            (None, None) => match facts.readiness(self.settings.merge) {
                Readiness::Waiting(standing) => return Ok(rest(standing)),
                Readiness::Behind => Some(TaskKind::MergeBase),
                Readiness::Ready => None,
            },
        };
        if let Some(issue) = issue
            && !self.is_open(issue)?
        {
            return Ok(rest(Standing::needs_person(format!(
                "Its issue {issue} is closed. Close the pull request too, or reopen the issue."
            ))));
        }
        // The forge's account of the head lags behind a push.
        let tip = self.git.fetch(Side::Head, &facts.request.head.branch)?;
        if tip.as_ref() != Some(head) {
            let reason = "the forge has yet to take in the last push";
            return Ok(Decision::Unrecorded(Standing::waiting(Wait::Forge, reason)));
        }
        let Some(task) = task else {
            return Ok(Decision::Merge(number, head.clone()));
        };
        match self.limit_reached(Topic::Request(number), &facts.record) {
            Some(Decision::Rest(standing)) => Ok(rest(standing)),
            Some(notice) => Ok(notice),
            None => {
                let mut need = facts.need(task);
                need.issue = issue;
                Ok(Decision::Work(Box::new(need)))
            }
        }
    }

    /// Says why a request is not one to work on, if it is not.
    fn objection(
        &self,
        request: &Request,
        people: &mut People<'_>,
    ) -> Result<Option<&'static str>> {
        let head = self.head_forge.repository()?;
        Ok(if request.head.repository != head.name {
            Some(
                "It comes from another repository than the one that `ralph` pushes to. Its code \
                 is not run here.",
            )
        } else if !people.is_trusted(&request.author)? {
            Some("Its author has no write access. Open a pull request of your own from its branch.")
        } else if request.head.branch == head.default_branch && head.parent.is_none() {
            Some("It comes from the default branch, to which `ralph` does not push.")
        } else {
            None
        })
    }

    fn facts(&self, request: Request, people: &mut People<'_>) -> Result<Facts> {
        let number = request.number;
        let mut record = self.record(Topic::Request(number))?;
        if let Some(Marker::Round(round)) = self.own_marker(&request.author, &request.body)? {
            let opening = Posted {
                round,
                text: String::new(),
                position: 0,
                at: Timestamp::MIN,
            };
            record.rounds.insert(0, opening);
        }
        let remarks = record.remarks(people, 0)?;
        let reviews = self.forge.reviews(number)?;
        let mut threads = self.threads(number, &remarks, &reviews, people)?;
        threads.retain(|thread| awaiting(thread, &record).next().is_some());
        threads.sort_by_key(|thread| !awaiting(thread, &record).any(|id| is_new(id, &record)));
        threads.truncate(MOST_THREADS);
        Ok(Facts {
            jobs: self.forge.ci_jobs(number, &request.head_commit)?,
            approval: Approval::of(&request, &record, &reviews, people)?,
            has_conflict: request.mergeability == Mergeability::Conflict
                && self.has_conflict(&request)?,
            request,
            record,
            remarks,
            threads,
        })
    }

    /// Returns all that trusted people have asked for, answered or not.
    fn threads(
        &self,
        number: RequestNumber,
        remarks: &[Remark],
        reviews: &[Review],
        people: &mut People<'_>,
    ) -> Result<Vec<Thread>> {
        let mut general = remarks.to_vec();
        for review in reviews {
            // The words of an approval ask for nothing.
            if let ReviewDecision::ChangesRequested | ReviewDecision::Commented = review.decision {
                general.extend(people.remark(&review.id, &review.author, &review.body)?);
            }
        }
        let alone = |remark| Thread {
            place: None,
            remarks: vec![remark],
        };
        let mut threads = Vec::from_iter(general.into_iter().map(alone));
        let mut indexes: BTreeMap<ThreadId, usize> = BTreeMap::new();
        let mut on_lines = self.forge.inline_comments(number)?;
        let resolved = on_lines.iter().filter(|inline| inline.is_resolved);
        let resolved = BTreeSet::from_iter(resolved.map(|inline| inline.thread.clone()));
        on_lines.retain(|inline| !resolved.contains(&inline.thread));
        for inline in on_lines {
            let comment = &inline.comment;
            let Some(remark) = people.remark(&comment.id, &comment.author, &comment.body)? else {
                continue;
            };
            let index = *indexes
                .entry(inline.thread.clone())
                .or_insert(threads.len());
            if index == threads.len() {
                let place = Place {
                    thread: inline.thread,
                    path: inline.path,
                    line: inline.line,
                    diff: inline.diff,
                };
                threads.push(Thread {
                    place: Some(place),
                    remarks: Vec::new(),
                });
            }
            threads[index].remarks.push(remark);
        }
        Ok(threads)
    }

    /// Asks git, since a forge may report a conflict while it is still checking.
    fn has_conflict(&self, request: &Request) -> Result<bool> {
        let head = self.git.fetch(Side::Head, &request.head.branch)?;
        match head.zip(self.git.fetch(Side::Base, &request.base)?) {
            Some((head, base)) => self.git.conflicts(&head, &base),
            None => Ok(false),
        }
    }
}

impl Facts {
    /// Returns the last round, if it has asked for a person and nobody has pushed since.
    fn stuck(&self) -> Option<&Posted> {
        let last = self.record.stuck();
        last.filter(|posted| posted.round.start == self.request.head_commit)
    }

    fn has_failed(&self) -> bool {
        CiState::of(&self.jobs) == Some(CiState::Failed)
    }

    /// Returns the comments on the request as a whole that no round has been given.
    fn answers(&self) -> impl Iterator<Item = &CommentId> {
        let by_people = self.remarks.iter().filter(|remark| remark.author.is_some());
        let ids = by_people.map(|remark| &remark.id);
        ids.filter(|id| is_new(id, &self.record))
    }

    /// Returns the work that is due. What has asked for a person is tried again once one answers.
    fn task(&self) -> Option<TaskKind> {
        let stuck_on = self.stuck().map(|posted| posted.round.task);
        let is_answered = self.answers().next().is_some();
        let mut awaiting = self
            .threads
            .iter()
            .flat_map(|it| awaiting(it, &self.record));
        if self.has_conflict && (is_answered || stuck_on != Some(TaskKind::MergeBase)) {
            Some(TaskKind::MergeBase)
        } else if self.has_failed() && is_answered && stuck_on == Some(TaskKind::MendCi) {
            Some(TaskKind::MendCi)
        } else if awaiting.any(|id| is_new(id, &self.record)) {
            Some(TaskKind::AddressComments)
        } else {
            (self.has_failed() && self.obstacle().is_none()).then_some(TaskKind::MendCi)
        }
    }

    /// Returns the round that has asked for a person, unless its cause has gone.
    fn obstacle(&self) -> Option<&Posted> {
        self.stuck().filter(|posted| match posted.round.task {
            TaskKind::MendCi => self.has_failed(),
            TaskKind::MergeBase => {
                self.has_conflict || self.request.mergeability == Mergeability::Behind
            }
            TaskKind::AddressComments | TaskKind::Build => {
                !matches!(self.approval, Approval::Given(at) if at >= posted.at)
            }
        })
    }

    fn need(self, task: TaskKind) -> Need {
        let comments = match (task, self.stuck()) {
            (TaskKind::AddressComments, _) => {
                let ids = self
                    .threads
                    .iter()
                    .flat_map(|it| awaiting(it, &self.record));
                ids.cloned().collect()
            }
            (_, Some(posted)) if posted.round.task == task => self.answers().cloned().collect(),
            _ => Vec::new(),
        };
        let mut discussion = self.remarks;
        if task == TaskKind::AddressComments {
            discussion.retain(|remark| !comments.contains(&remark.id));
        }
        let request = self.request;
        let head = request.head_commit;
        let mut failed = self.jobs;
        failed.retain(|job| job.state == CiState::Failed);
        Need {
            topic: Topic::Request(request.number),
            issue: None,
            title: request.title,
            // Our own text is only a receipt.
            body: Some(request.body)
                .filter(|it| !Marker::heads(it))
                .unwrap_or_default(),
            base_branch: request.base,
            subject: match task {
                TaskKind::MendCi => Subject::Ci { head, failed },
                TaskKind::MergeBase => Subject::Base { head },
                TaskKind::AddressComments | TaskKind::Build => Subject::Comments {
                    head,
                    threads: self.threads,
                },
            },
            discussion: latest(discussion),
            comments,
            record: self.record,
        }
    }
}

/// Returns those of a thread's comments that are people's, and that no round has answered.
fn awaiting<'a>(thread: &'a Thread, record: &'a Record) -> impl Iterator<Item = &'a CommentId> {
    let by_people = thread.remarks.iter().filter(|it| it.author.is_some());
    let ids = by_people.map(|remark| &remark.id);
    ids.filter(|id| !record.has_had(id, &[RoundResult::Done]))
}

/// Whether no round has got as far as answering a comment, or asking about it.
fn is_new(id: &CommentId, record: &Record) -> bool {
    !record.has_had(id, &[RoundResult::Done, RoundResult::Stuck])
}
