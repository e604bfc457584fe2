//! The sections of a receipt: stories with their evidence, commits, files and checks.

use ralph_journal::{CheckTally, Receipt, ReviewTally, StoryTally};
use ralph_model::text::{count, headline, list};
use ralph_model::{
    Candidate, ChangeKind, ChangedFile, IterationResult, NewTests, ReviewVerdict, RunResult,
};

use super::amounts::{cost, tokens};

/// The most changed files that are listed. `--json` has them all.
const FILES_SHOWN: usize = 40;
/// The most lines of a failed check's output that are shown.
const CHECK_LINES: usize = 8;
/// The most characters in a line of a review.
const REVIEW_WIDTH: usize = 400;
/// Begins a line that belongs to the story or check above it.
const CONTINUATION: &str = "\n          ";

/// The sections that have something to say, each as its heading and its indented text.
pub fn sections(receipt: &Receipt) -> Vec<(&'static str, String)> {
    // The reason of a run that has succeeded names its doubts already.
    let doubts = receipt
        .doubts
        .iter()
        .filter(|_| receipt.result != RunResult::Success);
    let commits = receipt
        .commits
        .iter()
        .map(|it| format!("{} {}", it.short_id(), it.subject));
    let waiting = receipt.waiting.iter().map(|it| {
        format!(
            "The commits wait on `{}`, since {}. Clear the way and use `ralph resume`, or merge \
             them:\n{}",
            it.branch, it.reason, it.command
        )
    });
    let files = receipt.changed_files.iter().take(FILES_SHOWN).map(file);
    let unlisted = receipt.changed_files.len().saturating_sub(FILES_SHOWN);
    let files = files.chain((unlisted > 0).then(|| format!("and {unlisted} more")));
    let points = receipt
        .review
        .iter()
        .map(|point| format!("- {}", point.replace('\n', "\n  ")));
    let or = |text: String, if_empty: &str| {
        if text.is_empty() {
            if_empty.to_owned()
        } else {
            text
        }
    };
    let all = [
        ("Not verified", lines(doubts.map(ToString::to_string))),
        ("Outcome", receipt.outcome.join("\n")),
        (
            "Review",
            lines(receipt.completion_review.iter().flat_map(review)),
        ),
        ("Stories", lines(receipt.stories.iter().map(story))),
        ("Commits", or(lines(commits), "none")),
        ("Not delivered", lines(waiting)),
        ("Changed files", lines(files)),
        (
            "Checks",
            or(lines(receipt.checks.iter().map(check)), "none was run"),
        ),
        ("For the reviewer", lines(points)),
    ];
    let filled = all.into_iter().filter(|(_, text)| !text.is_empty());
    filled
        .map(|(heading, text)| (heading, format!("  {}", text.replace('\n', "\n  "))))
        .collect()
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    Vec::from_iter(lines).join("\n")
}

/// A story's result and, below it, the evidence: its tries, its new tests and its review.
fn story(story: &StoryTally) -> String {
    let (word, reason) = match story.result {
        Some(IterationResult::Succeeded) => ("done", ""),
        Some(IterationResult::Failed) => ("FAILED", &*story.reason),
        Some(IterationResult::Blocked) => ("BLOCKED", &*story.reason),
        Some(IterationResult::Parked) => ("WAITING", &*story.reason),
        None => ("begun", ""),
    };
    let title = headline(&story.title, 80);
    let iterations = count(story.iterations as usize, "iteration");
    let mut lines = vec![format!("{word:9} {}: {title} ({iterations})", story.id)];
    lines.extend(reason.lines().map(String::from));
    lines.extend(
        story
            .candidates
            .iter()
            .map(|it| candidate(it, story.chosen)),
    );
    lines.extend(story.new_tests.iter().map(new_tests));
    lines.extend(story.review.iter().flat_map(review));
    lines.join(CONTINUATION)
}

fn review(tally: &ReviewTally) -> Vec<String> {
    let one_line = |text: &str| {
        headline(
            &Vec::from_iter(text.split_whitespace()).join(" "),
            REVIEW_WIDTH,
        )
    };
    let verdict = match tally.review.verdict {
        ReviewVerdict::Accept => "accepted",
        ReviewVerdict::Revise => "SENT BACK",
    };
    let mut lines = vec![format!(
        "Review: {verdict} ({}; tokens: {}; cost: {}). {}",
        count(tally.rounds as usize, "round"),
        tokens(&tally.spend),
        cost(&tally.spend),
        one_line(&tally.review.summary)
    )];
    for it in &tally.review.criteria {
        let mark = if it.met { "met" } else { "NOT MET" };
        let evidence = one_line(&it.evidence);
        lines.push(format!(
            "- {mark}: {} - {evidence}",
            one_line(&it.criterion)
        ));
    }
    lines
}

fn new_tests(tests: &NewTests) -> String {
    let result = match tests.failure {
        Some(_) if tests.failed_before => {
            "fail on the code as it was, though a check failed there without them too"
        }
        Some(_) => "fail on the code as it was",
        None => "PASS on the code as it was, and so show nothing about this story",
    };
    format!("The new tests in {} {result}.", list(&tests.files))
}

/// One of several tries at a story. `chosen` is the number of the one that won.
fn candidate(candidate: &Candidate, chosen: Option<u32>) -> String {
    let fate = if chosen == Some(candidate.number) {
        "was chosen".to_owned()
    } else if candidate.passed {
        "passed".to_owned()
    } else {
        format!("failed: {}", candidate.summary)
    };
    let kept = candidate
        .reference
        .as_ref()
        .map(|it| format!(", at `{it}`,"));
    let kept = kept.unwrap_or_default();
    format!(
        "Try {} by {}{kept} {fate}",
        candidate.number, candidate.agent
    )
}

fn file(file: &ChangedFile) -> String {
    let kind = match file.kind {
        ChangeKind::Added => "added",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    };
    let path = file.path.replace('\n', "\\n");
    format!(
        "{kind:9} {path} (+{} -{})",
        file.lines_added, file.lines_removed
    )
}

fn check(check: &CheckTally) -> String {
    let result = match check {
        CheckTally {
            passed: true,
            flaky: true,
            ..
        } => "flaky",
        CheckTally { passed: true, .. } => "passed",
        CheckTally { advisory: true, .. } => "advisory",
        _ => "FAILED",
    };
    let mut history = format!(
        "{}, {} failed",
        count(check.runs as usize, "run"),
        check.failures
    );
    if check.passed_at_start == Some(false) {
        history += ", failing at the start";
    }
    let first = format!("{result:9} {} ({history})", check.name);
    let output = Vec::from_iter(check.output_tail.iter().flat_map(|it| it.lines()));
    let shown = &output[output.len().saturating_sub(CHECK_LINES)..];
    [&[&*first], shown].concat().join(CONTINUATION)
}
