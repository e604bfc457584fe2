//! The lines of a receipt that say why a story can be trusted: its review, its tests and its race.

use ralph_model::text::{count, headline, list};
use ralph_model::{Candidate, NewTests, ReviewTally, ReviewVerdict, StoryTally};

use super::receipt::{cost, tokens};

const WIDTH: usize = 400;

pub(super) fn of_story(story: &StoryTally) -> Vec<String> {
    let mut lines = Vec::from_iter(
        story
            .candidates
            .iter()
            .map(|it| candidate(it, story.chosen)),
    );
    lines.extend(story.new_tests.iter().map(new_tests));
    lines.extend(story.review.iter().flat_map(review));
    lines
}

pub(super) fn review(
    ReviewTally {
        review,
        rounds,
        spend,
    }: &ReviewTally,
) -> Vec<String> {
    let verdict = match review.verdict {
        ReviewVerdict::Accept => "accepted",
        ReviewVerdict::Revise => "SENT BACK",
    };
    let rounds = count(*rounds as usize, "round");
    let mut lines = vec![format!(
        "Review: {verdict} ({rounds}; tokens: {}; cost: {}). {}",
        tokens(spend),
        cost(spend),
        one_line(&review.summary)
    )];
    lines.extend(review.criteria.iter().map(|it| {
        let mark = if it.met { "met" } else { "NOT MET" };
        format!(
            "- {mark}: {} - {}",
            one_line(&it.criterion),
            one_line(&it.evidence)
        )
    }));
    lines
}

fn new_tests(
    NewTests {
        files,
        failure,
        failed_before,
    }: &NewTests,
) -> String {
    let result = match failure {
        Some(_) if *failed_before => {
            "fail on the code as it was, though a check failed there without them too"
        }
        Some(_) => "fail on the code as it was",
        None => "PASS on the code as it was, and so show nothing about this story",
    };
    format!("The new tests in {} {result}.", list(files))
}

fn candidate(candidate: &Candidate, chosen: Option<u32>) -> String {
    let Candidate {
        number,
        agent,
        summary,
        ..
    } = candidate;
    let fate = if chosen == Some(*number) {
        "was chosen".to_owned()
    } else if candidate.passed {
        "passed".to_owned()
    } else {
        format!("failed: {summary}")
    };
    let kept = candidate
        .reference
        .as_ref()
        .map(|it| format!(", at `{it}`,"))
        .unwrap_or_default();
    format!("Try {number} by {agent}{kept} {fate}")
}

fn one_line(text: &str) -> String {
    headline(&Vec::from_iter(text.split_whitespace()).join(" "), WIDTH)
}
