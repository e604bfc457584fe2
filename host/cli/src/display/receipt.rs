//! The receipt, for people.

use anstyle::Style;
use ralph_model::text::{count, dollars, headline};
use ralph_model::{
    ChangeKind, ChangedFile, CheckTally, IterationResult, Receipt, RunResult, Spend, StoryTally,
};

use super::rows::cut_to;
use super::{
    BAD, BOLD, CAUTION, GOOD, LOOK, NORMAL, Size, blank_line, duration, evidence, line, styled,
    table,
};

/// `--json` has them all.
const FILES_SHOWN: usize = 40;

pub(crate) fn receipt(receipt: &Receipt) {
    let (style, verdict) = verdict(receipt);
    styled(&[(BOLD, &format!("Receipt of run {}", receipt.run))]);
    styled(&[
        (style.bold(), verdict),
        (NORMAL, &format!(": {}", receipt.reason)),
    ]);
    receipt.hint.iter().for_each(|hint| line(hint));

    for (heading, text) in sections(receipt) {
        blank_line();
        styled(&[(BOLD, heading)]);
        for line in text.lines() {
            let (indent, rest) =
                line.split_at(line.len() - line.trim_start_matches([' ', '-']).len());
            styled(&[(NORMAL, indent), (NORMAL, rest)]);
        }
    }

    blank_line();
    let row = |name: &str, milliseconds: u64, spend: &Spend| {
        [
            name.to_owned(),
            spend.attempts.to_string(),
            duration(milliseconds),
            tokens(spend),
            cost(spend),
        ]
    };
    let phases = receipt
        .phases
        .iter()
        .map(|phase| row(&phase.name, phase.duration_ms, &phase.spend));
    let total = row("total", receipt.duration_ms, &receipt.total());
    match LOOK.size() {
        Size::Compact => table(
            ["Phase", "Time", "Cost"],
            phases.chain([total]).map(|[name, _, time, _, cost]| {
                [
                    cut_to(&name, LOOK.width().saturating_sub(24).max(12)),
                    time,
                    cost,
                ]
            }),
        ),
        _ => table(
            ["Phase", "Attempts", "Time", "Tokens", "Cost"],
            phases.chain([total]),
        ),
    }
}

/// For somewhere else than a terminal.
pub(crate) fn receipt_text(receipt: &Receipt) -> String {
    let (sections, total) = (sections(receipt).into_iter(), receipt.total());
    format!(
        "{}: {}{}\n\nRun {}. Time: {}. Tokens: {}. Cost: {}.",
        verdict(receipt).1,
        receipt.reason,
        String::from_iter(sections.map(|(heading, text)| format!("\n\n{heading}\n{text}"))),
        receipt.run,
        duration(receipt.duration_ms),
        tokens(&total),
        cost(&total),
    )
}

fn verdict(receipt: &Receipt) -> (Style, &'static str) {
    match receipt.result {
        RunResult::Success if receipt.verified => (GOOD, "Done, verified"),
        RunResult::Success => (CAUTION, "Done, unverified"),
        RunResult::Failure => (BAD, "Failed"),
        RunResult::Unstartable => (BAD, "Could not start"),
        RunResult::Paused => (GOOD, "Paused"),
        RunResult::Stopped => (CAUTION, "Stopped with work left"),
        RunResult::Interrupted => (CAUTION, "Stopped"),
        RunResult::Unfinished => (CAUTION, "Unfinished"),
    }
}

/// Those that have something to say, each under its heading.
fn sections(receipt: &Receipt) -> Vec<(&'static str, String)> {
    let mut sections = Vec::new();
    let mut section = |heading, items: &[String], if_empty: Option<&str>| {
        let text = Some(items.join("\n"))
            .filter(|text| !text.is_empty())
            .or(if_empty.map(String::from));
        sections.extend(text.map(|it| (heading, format!("  {}", it.replace('\n', "\n  ")))));
    };
    // The headline of a run that has succeeded names them.
    let doubts = receipt
        .doubts
        .iter()
        .filter(|_| receipt.result != RunResult::Success);
    section(
        "Not verified",
        &Vec::from_iter(doubts.map(ToString::to_string)),
        None,
    );
    section("Outcome", &receipt.outcome, None);
    section(
        "Review",
        &Vec::from_iter(receipt.completion_review.iter().flat_map(evidence::review)),
        None,
    );
    section(
        "Stories",
        &receipt.stories.iter().map(story).collect::<Vec<_>>(),
        None,
    );
    let commits = receipt
        .commits
        .iter()
        .map(|it| format!("{} {}", it.short_id(), it.subject));
    section("Commits", &commits.collect::<Vec<_>>(), Some("none"));
    let waiting = receipt.waiting.iter().flat_map(|it| {
        [
            format!("The commits wait on `{}`, since {}. Clear the way and use `ralph resume`, or merge them:", it.branch, it.reason),
            it.command.clone(),
        ]
    });
    section("Not delivered", &waiting.collect::<Vec<_>>(), None);
    let mut files: Vec<_> = receipt
        .changed_files
        .iter()
        .take(FILES_SHOWN)
        .map(file)
        .collect();
    if receipt.changed_files.len() > FILES_SHOWN {
        files.push(format!(
            "and {} more",
            receipt.changed_files.len() - FILES_SHOWN
        ));
    }
    section("Changed files", &files, None);
    section(
        "Checks",
        &receipt.checks.iter().map(check).collect::<Vec<_>>(),
        Some("none was run"),
    );
    let review: Vec<_> = receipt
        .review
        .iter()
        .map(|point| format!("- {}", point.replace('\n', "\n  ")))
        .collect();
    section("For the reviewer", &review, None);
    sections
}

fn story(story: &StoryTally) -> String {
    let (word, why) = match story.result {
        Some(IterationResult::Succeeded) => ("done", None),
        Some(IterationResult::Failed) => ("FAILED", Some(&story.reason)),
        Some(IterationResult::Blocked) => ("BLOCKED", Some(&story.reason)),
        Some(IterationResult::Parked) => ("WAITING", Some(&story.reason)),
        None => ("begun", None),
    };
    let lines = why
        .into_iter()
        .flat_map(|why| why.lines().map(String::from))
        .chain(evidence::of_story(story));
    let why: String = lines.map(|line| format!("\n          {line}")).collect();
    let iterations = count(story.iterations as usize, "iteration");
    format!(
        "{word:9} {}: {} ({iterations}){why}",
        story.id,
        headline(&story.title, 80)
    )
}

fn file(file: &ChangedFile) -> String {
    let kind = match file.kind {
        ChangeKind::Added => "added",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    };
    format!(
        "{kind:9} {} (+{} -{})",
        file.path.replace('\n', "\\n"),
        file.lines_added,
        file.lines_removed
    )
}

fn check(check: &CheckTally) -> String {
    let result = match (check.passed, check.flaky, check.advisory) {
        (true, true, _) => "flaky",
        (true, false, _) => "passed",
        (false, _, true) => "advisory",
        (false, _, false) => "FAILED",
    };
    let start = if check.passed_at_start != Some(false) {
        ""
    } else {
        ", failing at the start"
    };
    let history = format!(
        "{}, {} failed{start}",
        count(check.runs as usize, "run"),
        check.failures
    );
    let lines: Vec<_> = check
        .output_tail
        .iter()
        .flat_map(|tail| tail.lines())
        .collect();
    let last_lines = lines[lines.len().saturating_sub(8)..]
        .iter()
        .map(|line| format!("\n          {line}"));
    format!(
        "{result:9} {} ({history}){}",
        check.name,
        last_lines.collect::<String>()
    )
}

pub(crate) fn tokens(spend: &Spend) -> String {
    let known = spend
        .usage
        .filter(|_| spend.attempts_with_tokens > 0)
        .map(|usage| {
            let label = if usage.estimated_tokens.is_some() {
                " estimated"
            } else {
                ""
            };
            format!("{}{label}", usage.tokens())
        });
    amount(spend, spend.attempts_with_tokens, known)
}

pub(crate) fn cost(spend: &Spend) -> String {
    let known = spend
        .usage
        .and_then(|usage| match (usage.cost_usd, usage.estimated_cost_usd) {
            (None, None) => None,
            (Some(cost), None) => Some(dollars(cost)),
            (None | Some(0.0), Some(estimate)) => Some(format!("{} estimated", dollars(estimate))),
            (Some(cost), Some(estimate)) => Some(format!(
                "{} + {} estimated",
                dollars(cost),
                dollars(estimate)
            )),
        });
    amount(spend, spend.attempts_with_cost, known)
}

/// What is not known is never shown as zero, nor a part as the whole.
fn amount(spend: &Spend, reporting: u32, known: Option<String>) -> String {
    match known {
        _ if spend.attempts == 0 => "-".to_owned(),
        None => "unknown".to_owned(),
        Some(known) if reporting < spend.attempts => format!("{known} + unknown"),
        Some(known) => known,
    }
}
