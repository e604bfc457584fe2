//! The hidden first line of each text that we post, by which a later step knows what has been done.
//!
//! A marker counts only at the very start of a text by our own account. Quoted words never stand
//! there, and nor does a marker that somebody has copied with "Quote reply".
//!
//! Markers stay on forges for good, so a new field needs a serde default.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_model::CommitId;
use ralph_model::forge::{CommentId, IssueNumber};
use serde::{Deserialize, Serialize};

use crate::piece::{PieceId, TaskKind};

const START: &str = "<!-- ralph ";
const END: &str = " -->";
/// Costs are whole numbers, so that they read back as they were written.
const MICROS_IN_A_DOLLAR: f64 = 1e6;

/// What a text of ours records.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Marker {
    /// What came of a piece.
    Round(Round),
    /// This piece has answered the thread.
    Reply(PieceId),
    /// People have been told of the obstacle that has this key.
    Notice(String),
}

/// A piece, as the forge records it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Round {
    pub piece: PieceId,
    pub task: TaskKind,
    pub result: RoundResult,
    pub issue: Option<IssueNumber>,
    /// The commit that it began at.
    pub start: CommitId,
    /// The commit that it has made the request's head.
    pub pushed: Option<CommitId>,
    /// Whether that commit is verified.
    pub verified: bool,
    /// What it has cost, in millionths of a dollar. A request's first round includes its issue's.
    pub cost: u64,
    /// The comments that it was to answer.
    pub comments: Vec<CommentId>,
    /// A digest of the title and the text that it worked from.
    pub text: String,
    pub labelled_at: Option<Timestamp>,
}

/// What came of a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RoundResult {
    Done,
    /// It has asked for a person.
    Stuck,
    /// It was dropped, since somebody else pushed meanwhile.
    Overtaken,
    /// It has reached the limit on spend. It is not over: a higher limit resumes it.
    OverBudget,
}

impl Round {
    pub(crate) fn is_over(&self) -> bool {
        self.result != RoundResult::OverBudget
    }
}

impl Marker {
    /// Returns `text` with this marker before it.
    pub(crate) fn above(&self, text: &str) -> String {
        let json = serde_json::to_string(self).expect("a marker is plain data");
        format!("{START}{}{END}\n\n{text}", json.replace('>', r"\u003e"))
    }

    /// Whether a text begins with a marker, even one of a later version's.
    pub(crate) fn heads(body: &str) -> bool {
        body.starts_with(START)
    }

    /// Splits a text into its marker and the rest. The caller must know that the text is ours.
    pub(crate) fn split(body: &str) -> Option<(Self, &str)> {
        let (json, rest) = body.strip_prefix(START)?.split_once(END)?;
        Some((serde_json::from_str(json).ok()?, rest.trim()))
    }
}

/// Converts dollars to the unit of [`Round::cost`], rounding up.
pub(crate) fn micros(dollars: f64) -> u64 {
    (dollars * MICROS_IN_A_DOLLAR).ceil() as u64
}

/// Returns the dollars that rounds have cost. A piece that was resumed has several, and counts
/// once.
pub(crate) fn spent<'a>(rounds: impl Iterator<Item = &'a Round>) -> f64 {
    let by_piece = BTreeMap::from_iter(rounds.map(|round| (&round.piece, round.cost)));
    by_piece.into_values().fold(0, u64::saturating_add) as f64 / MICROS_IN_A_DOLLAR
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_reads_back_only_from_the_very_start() {
        let marker = Marker::Notice("a --> b".to_owned());
        let body = marker.above("Words");
        assert_eq!(body.matches("-->").count(), 1);
        assert_eq!(Marker::split(&body), Some((marker, "Words")));
        for before in ["> ", "\n", " ", "```\n"] {
            assert_eq!(Marker::split(&format!("{before}{body}")), None);
        }
    }
}
