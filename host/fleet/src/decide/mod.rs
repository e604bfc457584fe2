//! Decides what a topic needs, from what the forge says of it. Nothing here writes.

mod issue;
mod merge;
mod plan;
mod record;
mod request;

use ralph_model::forge::{Request, RequestNumber, RequestState, Topic};
use ralph_model::text::{count, dollars};
use ralph_model::{CommitId, digest};

use self::plan::Need;
use self::record::Record;
use crate::coordinator::Coordinator;
use crate::error::Result;
use crate::marker::spent;
use crate::publication::DETAILS;
use crate::step::{Permit, Standing};
use crate::text::without_fences;

/// How the name of an issue's branch begins.
pub(crate) const ISSUE_BRANCH: &str = "ralph/issue-";
pub(crate) const RAISE_SPEND: &str =
    "To have me go on, raise `--max-cost`, or `max_cost` under `[issues]`.";

/// What a topic needs.
pub(crate) enum Decision {
    /// Nothing.
    Rest(Standing),
    /// Nothing, unless its head, which no round records, comes from a publication that is half
    /// done.
    Unrecorded(Standing),
    /// A comment that asks for a person.
    Notice(Notice),
    /// A piece of work.
    Work(Box<Need>),
    /// A merge of this head.
    Merge(RequestNumber, CommitId),
}

/// A comment about an obstacle, in our own words alone.
pub(crate) struct Notice {
    /// Names the obstacle, so that it is told of once.
    pub key: String,
    pub text: String,
}

impl Coordinator {
    pub(crate) fn decide(&self, topic: Topic, permit: Permit) -> Result<Decision> {
        match topic {
            Topic::Issue(number) => self.decide_issue(number, permit),
            Topic::Request(number) => self.decide_request(number, permit),
        }
    }

    /// Returns the decision for a topic that needs work, if it has reached a limit. The rounds of
    /// an issue are not limited, since each waits for a person.
    fn limit_reached(&self, topic: Topic, record: &Record) -> Option<Decision> {
        let spent = spent(record.rounds());
        let rounds = record.rounds_over();
        if spent >= self.settings.spend_limit() {
            if let Some(last) = record.rounds.last().filter(|it| !it.round.is_over()) {
                return Some(Decision::Rest(stuck(&last.text)));
            }
            let text = format!(
                "I have spent {} on this, which reaches the limit, so it needs a person. \
                 {RAISE_SPEND}",
                dollars(spent)
            );
            return Some(record.notice(format!("spend-{rounds}"), text));
        }
        let rounds = record.rounds_of_mending();
        let is_limited = matches!(topic, Topic::Request(_));
        (is_limited && rounds >= self.settings.max_rounds as usize).then(|| {
            let text = format!(
                "There is more to do after {}, which is the limit, so this needs a person. To have \
                 me go on, raise `--max-rounds`, or `max_rounds` under `[issues]`.",
                count(rounds, "round")
            );
            record.notice(format!("rounds-{rounds}"), text)
        })
    }
}

/// Returns the standing of an issue that has this request.
pub(crate) fn standing_of(request: &Request) -> Standing {
    match request.state {
        RequestState::Open => Standing::Requested {
            request: request.number,
            url: request.url.clone(),
            draft: request.is_draft,
        },
        RequestState::Merged => Standing::Merged,
        RequestState::Closed => Standing::Closed,
    }
}

/// Returns the standing of a topic on which we have posted this call for a person.
pub(crate) fn stuck(posted: &str) -> Standing {
    Standing::needs_person(without_fences(above_details(posted)))
}

/// Returns a comment of ours without its receipt.
fn above_details(posted: &str) -> &str {
    let receipt = format!("\n\n{DETAILS}<summary>");
    posted
        .rsplit_once(&receipt)
        .map_or(posted, |(text, _)| text)
}

/// Returns the digest by which a round records an issue's title and text.
pub(crate) fn text_digest(title: &str, body: &str) -> String {
    digest(format!("{title}\0{body}"))[..32].to_owned()
}
