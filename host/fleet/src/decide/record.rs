//! What a topic's comments record: our rounds and notices, and what people have said.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_model::forge::{Comment, CommentId, ForgeError, Topic, UserName};

use super::{Decision, Notice, above_details};
use crate::coordinator::Coordinator;
use crate::error::Result;
use crate::marker::{Marker, Round, RoundResult};
use crate::piece::{Remark, TaskKind};
use crate::step::Standing;
use crate::text::first_block;

/// The most earlier remarks that a piece is given.
const MOST_REMARKS: usize = 40;

/// A topic's comments.
#[derive(Default)]
pub(crate) struct Record {
    /// Our rounds, oldest first.
    pub rounds: Vec<Posted>,
    /// The keys of our notices.
    notices: Vec<String>,
    /// All the comments, strangers' included, oldest first.
    comments: Vec<Comment>,
}

/// A round, with the text that records it.
pub(crate) struct Posted {
    pub round: Round,
    /// The text below the marker.
    pub text: String,
    /// How many comments there were up to and including this one.
    pub position: usize,
    /// When it was posted. A request's own text counts as older than all else.
    pub at: Timestamp,
}

/// Tells whose words count. It asks the forge once about each person, and lasts for one step, so
/// that somebody who loses their access counts no longer.
pub(super) struct People<'a> {
    coordinator: &'a Coordinator,
    writers: BTreeMap<UserName, Option<bool>>,
}

impl Coordinator {
    pub(crate) fn record(&self, topic: Topic) -> Result<Record> {
        let comments = self.forge.comments(topic)?;
        let mut record = Record::default();
        for (position, comment) in (1..).zip(&comments) {
            match Marker::split(&comment.body) {
                Some(_) if comment.author != *self.user()? => {}
                Some((Marker::Round(round), text)) => record.rounds.push(Posted {
                    round,
                    text: text.to_owned(),
                    position,
                    at: comment.created_at,
                }),
                Some((Marker::Notice(key), _)) => record.notices.push(key),
                Some((Marker::Reply(_), _)) | None => {}
            }
        }
        record.comments = comments;
        Ok(record)
    }
}

impl Record {
    pub(super) fn rounds(&self) -> impl DoubleEndedIterator<Item = &Round> {
        self.rounds.iter().map(|posted| &posted.round)
    }

    pub(super) fn rounds_over(&self) -> usize {
        self.rounds().filter(|round| round.is_over()).count()
    }

    /// Counts the rounds that a request has had since it was opened.
    pub(super) fn rounds_of_mending(&self) -> usize {
        let counts = |round: &&Round| round.is_over() && round.task != TaskKind::Build;
        self.rounds().filter(counts).count()
    }

    /// Returns the last round, if it has asked for a person.
    pub(super) fn stuck(&self) -> Option<&Posted> {
        let last = self.rounds.last();
        last.filter(|posted| posted.round.result == RoundResult::Stuck)
    }

    /// Whether a round with one of these results was given a comment to answer.
    pub(super) fn has_had(&self, id: &CommentId, results: &[RoundResult]) -> bool {
        self.rounds()
            .any(|round| results.contains(&round.result) && round.comments.contains(id))
    }

    /// Returns the decision to tell of an obstacle, unless that has been done.
    pub(super) fn notice(&self, key: String, text: String) -> Decision {
        if self.notices.contains(&key) {
            return Decision::Rest(Standing::needs_person(text));
        }
        Decision::Notice(Notice { key, text })
    }

    /// Returns what writers and our agents have said, leaving out the first `skipped` comments.
    pub(super) fn remarks(&self, people: &mut People<'_>, skipped: usize) -> Result<Vec<Remark>> {
        let mut remarks = Vec::new();
        for comment in self.comments.iter().skip(skipped) {
            remarks.extend(people.remark(&comment.id, &comment.author, &comment.body)?);
        }
        Ok(remarks)
    }
}

/// Keeps the latest of a topic's remarks.
pub(super) fn latest(mut remarks: Vec<Remark>) -> Vec<Remark> {
    remarks.split_off(remarks.len().saturating_sub(MOST_REMARKS))
}

impl<'a> People<'a> {
    pub(super) fn new(coordinator: &'a Coordinator) -> Self {
        Self {
            coordinator,
            writers: BTreeMap::new(),
        }
    }

    /// Whether somebody is known to have write access, or owns the token.
    pub(super) fn is_trusted(&mut self, user: &UserName) -> Result<bool> {
        Ok(self.has_access(user)? == Some(true))
    }

    /// The same, or `None` if the token may not ask. That is no error, or a stranger's comment could
    /// stop all work.
    pub(super) fn has_access(&mut self, user: &UserName) -> Result<Option<bool>> {
        if let Some(known) = self.writers.get(user) {
            return Ok(*known);
        }
        let coordinator = self.coordinator;
        if user == coordinator.user()? {
            return Ok(Some(true));
        }
        let has_access = match coordinator.forge.can_write(user) {
            Err(ForgeError::NotAllowed(why)) => {
                coordinator.warn(format!("the words of `{user}` do not count: {why}"));
                None
            }
            answer => Some(answer?),
        };
        self.writers.insert(user.clone(), has_access);
        Ok(has_access)
    }

    /// Returns a comment as a remark, if it has a trusted person's words or our own agent's. Our
    /// account may be a person's too, so a marker tells the two apart. Another account's marker is
    /// that of another `ralph`, and two of those must not answer each other.
    pub(super) fn remark(
        &mut self,
        id: &CommentId,
        author: &UserName,
        body: &str,
    ) -> Result<Option<Remark>> {
        let id = id.clone();
        if Marker::heads(body) {
            let is_ours = author == self.coordinator.user()?;
            let words = first_block(above_details(body)).filter(|_| is_ours);
            return Ok(words.map(|text| Remark {
                id,
                author: None,
                text,
            }));
        }
        let counts = !body.trim().is_empty() && self.is_trusted(author)?;
        Ok(counts.then(|| Remark {
            id,
            author: Some(author.clone()),
            text: body.to_owned(),
        }))
    }
}
