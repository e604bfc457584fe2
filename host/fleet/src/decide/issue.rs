//! Decides whether an issue is to be built, and from which text.

use ralph_model::forge::{
    Head, Issue, IssueNumber, LabelledText, Labelling, Request, RequestState, Topic,
};

use super::plan::{Need, Subject};
use super::record::{People, Record, latest};
use super::{Decision, ISSUE_BRANCH, standing_of, stuck, text_digest};
use crate::claim::has_publication;
use crate::coordinator::Coordinator;
use crate::error::Result;
use crate::git::Side;
use crate::issue_text::{dependencies, visible};
use crate::step::{Permit, Standing, Wait};

/// An issue's title and text.
struct Text {
    title: String,
    body: String,
}

impl Coordinator {
    pub(super) fn decide_issue(&self, number: IssueNumber, permit: Permit) -> Result<Decision> {
        let topic = Topic::Issue(number);
        let issue = self.forge.issue(number)?;
        if !issue.is_open {
            return Ok(Decision::Rest(Standing::Closed));
        }
        let mut people = People::new(self);
        let labelling = match self.forge.labelling(number, &self.settings.label)? {
            Some(labelling) if people.is_trusted(&labelling.by)? => Some(labelling),
            _ if permit.is_named => None,
            _ => return Ok(Decision::Rest(Standing::Ignored)),
        };
        let labelled_at = labelling.as_ref().map(|it| it.at);

        let base_branch = self.forge.repository()?.default_branch;
        let (last_request, branch) = self.requests_of(number, &base_branch)?;
        match last_request {
            Some(request) if request.state == RequestState::Open => {
                return Ok(Decision::Rest(standing_of(&request)));
            }
            Some(request) if labelled_at <= Some(request.updated_at) => {
                return Ok(Decision::Rest(Standing::needs_person(format!(
                    "Its pull request {} is no longer open. To have the issue built anew, give it \
                     the label `{}` again.",
                    request.number, self.settings.label
                ))));
            }
            _ => {}
        }

        let record = self.record(topic)?;
        let Some(text) = self.text_of(issue, labelling, permit, &record, &mut people)? else {
            let text = format!(
                "This issue may have been edited since it was approved, and I cannot see what it \
                 said then. If it is right as it stands, somebody with write access can have it \
                 built by giving it the label `{}` anew.",
                self.settings.label
            );
            let time = labelled_at.unwrap_or_default();
            return Ok(record.notice(format!("edited-{time}"), text));
        };
        if let Some(last) = record.stuck()
            && last.round.text == text_digest(&text.title, &text.body)
            && last.round.labelled_at >= labelled_at
        {
            let since = record.remarks(&mut people, last.position)?;
            if since.iter().all(|remark| remark.author.is_none()) {
                return Ok(Decision::Rest(stuck(&last.text)));
            }
        }
        if let Some(blocker) = self.open_dependency(number, &text.body)? {
            let reason = format!("it depends on {blocker}, which is open");
            return Ok(Decision::Rest(Standing::waiting(Wait::Dependency, reason)));
        }
        if let Some(decision) = self.limit_reached(topic, &record) {
            return Ok(decision);
        }
        if permit.may_work && self.is_taken(topic, &branch)? {
            let text = format!(
                "The branch `{branch}` exists and has no pull request, and I overwrite nobody's \
                 work. Open a pull request from it, or delete it to have the issue built."
            );
            return Ok(record.notice(format!("branch-{branch}"), text));
        }
        Ok(Decision::Work(Box::new(Need {
            topic,
            issue: Some(number),
            title: text.title,
            body: text.body,
            base_branch,
            subject: Subject::Issue {
                branch,
                labelled_at,
            },
            discussion: latest(record.remarks(&mut people, 0)?),
            comments: Vec::new(),
            record,
        })))
    }

    /// Returns an issue's last request, and the branch for its next. Each has a branch of its own.
    fn requests_of(&self, number: IssueNumber, base: &str) -> Result<(Option<Request>, String)> {
        let mut head = Head {
            repository: self.head_name()?,
            branch: format!("{ISSUE_BRANCH}{number}"),
        };
        let mut last = None;
        for next in 2.. {
            let Some(request) = self.forge.find_request(&head, base)? else {
                break;
            };
            if last.insert(request).state == RequestState::Open {
                break;
            }
            head.branch = format!("{ISSUE_BRANCH}{number}-{next}");
        }
        Ok((last, head.branch))
    }

    /// Returns the text that a trusted person has approved, by a label or else by naming the issue,
    /// or `None` if that is no longer to be had.
    fn text_of(
        &self,
        issue: Issue,
        labelling: Option<Labelling>,
        permit: Permit,
        record: &Record,
        people: &mut People<'_>,
    ) -> Result<Option<Text>> {
        let labelled_at = labelling.as_ref().map(|it| it.at);
        let is_edited = match labelling.map(|it| it.text) {
            Some(LabelledText::Known { title, body }) => return Ok(Some(Text { title, body })),
            other => other == Some(LabelledText::Edited),
        };
        // Only its author, and people with write access, can edit an issue.
        let has_trusted_author = people.is_trusted(&issue.author)?;
        let present = Text {
            title: issue.title,
            body: issue.body,
        };
        if labelled_at.is_none() && has_trusted_author {
            return Ok(Some(present));
        }
        let kept = self.files.plan(Topic::Issue(issue.number));
        if let Some(plan) = kept.filter(|it| it.piece.task.labelled_at() == labelled_at) {
            return Ok(Some(Text {
                title: plan.piece.title,
                body: plan.piece.body,
            }));
        }
        let earlier = record.rounds().rfind(|it| it.labelled_at == labelled_at);
        let is_approved = match earlier {
            Some(round) if round.text == text_digest(&present.title, &present.body) => true,
            None if labelled_at.is_none() => true,
            _ => has_trusted_author && (permit.is_named || !is_edited),
        };
        Ok(is_approved.then_some(present))
    }

    /// Names an open issue that this one depends on, in the forge's records or in its text.
    fn open_dependency(&self, number: IssueNumber, body: &str) -> Result<Option<String>> {
        let recorded = self.forge.dependencies(number)?;
        if let Some(open) = recorded.iter().find(|it| it.is_open) {
            return Ok(Some(format!("{}#{}", open.repository, open.number)));
        }
        for other in dependencies(&visible(body)) {
            if other != number && self.is_open(other)? {
                return Ok(Some(format!("#{other}")));
            }
        }
        Ok(None)
    }

    /// Whether a branch exists that is not being published. Our own push comes before its request.
    fn is_taken(&self, topic: Topic, branch: &str) -> Result<bool> {
        Ok(self.git.fetch(Side::Head, branch)?.is_some() && !has_publication(&*self.git, topic)?)
    }
}
