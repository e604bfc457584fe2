//! Turns an outcome into a push and texts, and gets each of those onto the forge once.

use ralph_model::CommitId;
use ralph_model::forge::{
    ForgeError, Head, IssueNumber, NewRequest, RequestNumber, RequestState, ThreadId, Topic,
};
use ralph_workspace::Pushed;
use serde::{Deserialize, Serialize};
use tracing::debug;

use crate::coordinator::Coordinator;
use crate::decide::{ISSUE_BRANCH, RAISE_SPEND, standing_of, stuck, text_digest};
use crate::error::Result;
use crate::marker::{Marker, Round, RoundResult, micros};
use crate::piece::{Ending, Outcome, PieceId, Task, TaskKind};
use crate::step::{Standing, Wait};
use crate::text::{block, title};
use crate::work::Plan;

/// The most bytes of an agent's words, and of a receipt. GitHub takes 65,536 characters in all.
const WORDS_LIMIT: usize = 8_000;
const RECEIPT_LIMIT: usize = 48_000;
const TITLE_LIMIT: usize = 120;
/// Begins the part of a comment that a reader has to unfold.
pub(crate) const DETAILS: &str = "<details>";
const ANSWER: &str = "A reply here, from somebody with write access,";
const OVERTAKEN: &str = "Somebody pushed while I was working, so I have dropped that work. \
    I will start again from their commit, if it is still needed.";

/// All that an outcome is to become on the forge. Its texts are safe to post.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Publication {
    round: Round,
    push: Option<Push>,
    /// The replies to threads on the code.
    replies: Vec<(ThreadId, String)>,
    /// The comment, or the new request's text, without its marker.
    text: String,
}

/// A commit, and where it goes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Push {
    /// To a new branch, for a new request.
    Open(Opening),
    /// To the request's branch.
    Update(CommitId),
    /// To a branch beside the request's, since the request is ready and the commit is not verified.
    Aside(CommitId),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Opening {
    commit: CommitId,
    branch: String,
    base: String,
    title: String,
}

fn aside_branch(piece: &PieceId) -> String {
    format!("ralph/unverified/{piece}")
}

impl Publication {
    /// `is_draft` says whether the topic is a request that is now a draft.
    pub(crate) fn new(plan: &Plan, outcome: &Outcome, is_draft: bool) -> Self {
        let piece = &plan.piece;
        let mut this = Self {
            round: Round {
                piece: piece.id.clone(),
                task: piece.task.kind(),
                result: RoundResult::Stuck,
                issue: piece.issue,
                start: piece.start.clone(),
                pushed: None,
                verified: false,
                cost: micros(outcome.usage.dollars()),
                comments: plan.comments.clone(),
                text: text_digest(&piece.title, &piece.body),
                labelled_at: piece.task.labelled_at(),
            },
            push: None,
            replies: Vec::new(),
            text: String::new(),
        };
        let words = words_for_all(plan, outcome);
        let retry = format!("{ANSWER} has me try again.");
        match (&outcome.ending, &piece.task) {
            (Ending::Committed { commit, verified }, Task::Build { branch, .. }) => {
                this.set_pushed(commit, *verified);
                this.open(plan, outcome, commit, branch);
            }
            (Ending::Committed { commit, verified }, _) if *verified || is_draft => {
                this.set_pushed(commit, *verified);
                this.push = Some(Push::Update(commit.clone()));
                let deed = match piece.task.kind() {
                    TaskKind::MendCi => "to mend the failure in CI",
                    TaskKind::MergeBase => "which merges the base branch",
                    TaskKind::AddressComments | TaskKind::Build => "in answer to the comments",
                };
                let state = if *verified {
                    "verified"
                } else {
                    "not verified"
                };
                let lead = format!("I have pushed {commit}, {deed}. It is {state}.");
                this.answer_threads(plan, outcome, &lead);
                this.comment(&lead, &words, "", outcome);
            }
            (Ending::Committed { commit, .. }, _) => {
                this.push = Some(Push::Aside(commit.clone()));
                let lead = format!(
                    "My change is not verified, so it is not in this request. It is {commit}, on \
                     the branch `{}`, and the receipt says what is in doubt.",
                    aside_branch(&piece.id)
                );
                let hint = format!("If it is right, merge it into this request's branch. {retry}");
                this.comment(&lead, &words, &hint, outcome);
            }
            (Ending::Unchanged, Task::AddressComments { .. }) => {
                this.round.result = RoundResult::Done;
                let lead = "I have read the comments, and changed nothing.";
                this.answer_threads(plan, outcome, lead);
                this.comment(lead, &words, "", outcome);
            }
            (Ending::Unchanged, _) => {
                let lead = "I have found nothing to change, so this needs a person.";
                this.comment(lead, &words, &retry, outcome);
            }
            (Ending::Asked { question }, _) => {
                let hint = format!("{ANSWER} resumes the work.");
                this.comment("I have a question.", question, &hint, outcome);
            }
            (Ending::Failed { reason } | Ending::Unfinished { reason }, _) => {
                let lead = "I could not do this, so it needs a person.";
                this.comment(lead, reason, &retry, outcome);
            }
            (Ending::OverBudget, _) => {
                this.round.result = RoundResult::OverBudget;
                let lead = "I have reached the limit on spend, so this needs a person.";
                this.comment(lead, "", RAISE_SPEND, outcome);
            }
        }
        this
    }

    /// Returns the commit that is to be pushed.
    pub(crate) fn commit(&self) -> Option<&CommitId> {
        let (Push::Open(Opening { commit, .. }) | Push::Update(commit) | Push::Aside(commit)) =
            self.push.as_ref()?;
        Some(commit)
    }

    /// Whether it takes several writes, so that a crash could leave it half done.
    pub(crate) fn has_several_writes(&self) -> bool {
        self.push.is_some() || !self.replies.is_empty()
    }

    fn set_pushed(&mut self, commit: &CommitId, verified: bool) {
        self.round.result = RoundResult::Done;
        self.round.pushed = Some(commit.clone());
        self.round.verified = verified;
    }

    fn open(&mut self, plan: &Plan, outcome: &Outcome, commit: &CommitId, branch: &str) {
        let issue = plan.piece.issue.unwrap_or_default();
        self.round.cost += micros(plan.spent);
        self.text = format!("Closes #{issue}\n\n");
        if !self.round.verified {
            self.text += "This is a draft because the work is not verified.\n\n";
        }
        self.text += &block(&outcome.receipt, RECEIPT_LIMIT);
        let name = Some(title(&plan.piece.title, TITLE_LIMIT)).filter(|it| !it.is_empty());
        self.push = Some(Push::Open(Opening {
            commit: commit.clone(),
            branch: branch.to_owned(),
            base: plan.base_branch.clone(),
            title: name.unwrap_or(format!("Issue {issue}")),
        }));
    }

    /// Sets the comment. `lead` and `hint` are our own sentences, and `words` are an agent's.
    fn comment(&mut self, lead: &str, words: &str, hint: &str, outcome: &Outcome) {
        let mut parts = vec![lead.to_owned()];
        parts.extend((!words.is_empty()).then(|| block(words, WORDS_LIMIT)));
        parts.extend((!hint.is_empty()).then(|| hint.to_owned()));
        if !outcome.receipt.is_empty() {
            let receipt = block(&outcome.receipt, RECEIPT_LIMIT);
            parts.push(format!(
                "{DETAILS}<summary>Receipt</summary>\n\n{receipt}\n\n</details>"
            ));
        }
        self.text = parts.join("\n\n");
    }

    fn answer_threads(&mut self, plan: &Plan, outcome: &Outcome, lead: &str) {
        for (number, thread) in (1..).zip(plan.piece.task.threads()) {
            let Some(place) = &thread.place else { continue };
            let text = match outcome.replies.iter().find(|it| it.to == Some(number)) {
                Some(reply) => format!("{lead}\n\n{}", block(&reply.text, WORDS_LIMIT)),
                None => lead.to_owned(),
            };
            self.replies.push((place.thread.clone(), text));
        }
    }

    /// Turns this into the comment that says that its commit has not been pushed.
    fn drop_work(&mut self) {
        self.round.result = RoundResult::Overtaken;
        self.round.pushed = None;
        self.round.verified = false;
        self.round.comments.clear();
        self.replies.clear();
        self.text = OVERTAKEN.to_owned();
    }
}

/// Returns those of an agent's replies that have no thread on the code to go to.
fn words_for_all(plan: &Plan, outcome: &Outcome) -> String {
    let threads = plan.piece.task.threads();
    let has_thread = |number: usize| {
        let thread = threads.get(number.wrapping_sub(1));
        thread.is_some_and(|it| it.place.is_some())
    };
    let replies = outcome.replies.iter();
    let general = replies.filter(|reply| !reply.to.is_some_and(has_thread));
    Vec::from_iter(general.map(|reply| &*reply.text)).join("\n\n")
}

/// Publishing. The caller holds the topic's claim. Each write is skipped if it has been made, and
/// the last is the one that tells a later step that the round is over.
impl Coordinator {
    pub(crate) fn publish(&self, topic: Topic, mut publication: Publication) -> Result<Standing> {
        let round = &publication.round;
        debug!(piece = %round.piece, ?round.result, "publishing");
        let is_this = |it: &Round| it == round || (it.piece == round.piece && it.is_over());
        let record = self.record(topic)?;
        if let Some(posted) = record.rounds.iter().find(|it| is_this(&it.round)) {
            return Ok(standing_after(&posted.round, &posted.text));
        }
        let ended = match topic {
            Topic::Issue(number) => self.open_request(number, &mut publication)?,
            Topic::Request(number) => self.update_request(number, &mut publication)?,
        };
        if let Some(standing) = ended {
            return Ok(standing);
        }
        let Publication { round, text, .. } = publication;
        let standing = standing_after(&round, &text);
        self.post(topic, &Marker::Round(round), &text)?;
        Ok(standing)
    }

    /// Returns the issue's standing, unless a comment is still to be posted.
    fn open_request(
        &self,
        number: IssueNumber,
        publication: &mut Publication,
    ) -> Result<Option<Standing>> {
        if !self.forge.issue(number)?.is_open {
            return Ok(Some(Standing::Closed));
        }
        let Some(Push::Open(opening)) = publication.push.clone() else {
            return Ok(None);
        };
        let head = Head {
            repository: self.head_name()?,
            branch: opening.branch,
        };
        // Anybody who can push can write a claim, and must not have us push to another branch.
        if !head.branch.starts_with(ISSUE_BRANCH) {
            return Ok(Some(Standing::Ignored));
        }
        if let Some(request) = self.forge.find_request(&head, &opening.base)? {
            return Ok(Some(standing_of(&request)));
        }
        if let Pushed::BranchMoved = self.git.push(&opening.commit, &head.branch, None)? {
            publication.drop_work();
            return Ok(None);
        }
        let request = self.forge.create_request(&NewRequest {
            head,
            base: opening.base,
            title: opening.title,
            body: Marker::Round(publication.round.clone()).above(&publication.text),
            is_draft: !publication.round.verified,
        })?;
        Ok(Some(standing_of(&request)))
    }

    /// Returns the request's standing, unless a comment is still to be posted.
    fn update_request(
        &self,
        number: RequestNumber,
        publication: &mut Publication,
    ) -> Result<Option<Standing>> {
        let request = self.forge.request(number)?;
        if request.state != RequestState::Open {
            return Ok(Some(standing_of(&request)));
        }
        let round = &publication.round;
        let pushed = match &publication.push {
            Some(Push::Update(commit)) => {
                let branch = &request.head.branch;
                self.git.push(commit, branch, Some(&round.start))?
            }
            Some(Push::Aside(commit)) => {
                self.git.push(commit, &aside_branch(&round.piece), None)?
            }
            Some(Push::Open(_)) | None => Pushed::Done,
        };
        if let Pushed::BranchMoved = pushed {
            publication.drop_work();
        }
        if publication.replies.is_empty() {
            return Ok(None);
        }
        let marker = Marker::Reply(publication.round.piece.clone());
        let mut answered = Vec::new();
        for inline in self.forge.inline_comments(number)? {
            let found = self.own_marker(&inline.comment.author, &inline.comment.body)?;
            answered.extend((found.as_ref() == Some(&marker)).then_some(inline.thread));
        }
        for (thread, text) in &publication.replies {
            if answered.contains(thread) {
                continue;
            }
            match self.forge.reply(number, thread, &marker.above(text)) {
                // The thread has been deleted meanwhile.
                Err(ForgeError::NotFound(_)) => {}
                replied => replied?,
            }
        }
        Ok(None)
    }
}

fn standing_after(round: &Round, text: &str) -> Standing {
    match round.result {
        RoundResult::Stuck | RoundResult::OverBudget => stuck(text),
        RoundResult::Done | RoundResult::Overtaken => {
            Standing::waiting(Wait::Forge, "the forge has yet to take in the last round")
        }
    }
}
