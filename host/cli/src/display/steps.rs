//! The lines for a step of the journal, whether it is the run's own or a worker's.

use anstyle::Style;
use ralph_model::text::{head, headline, list};
use ralph_model::{
    CheckReport, IterationResult, Message, ReceiptSection, Recovery, Step, Verdict, agent_id,
};

use super::transcript::LINE_WIDTH;
use super::{BAD, BOLD, CAUTION, DIM, GOOD, LOOK, NORMAL, duration, styled};

/// Of a failed check. The logs have the rest.
const CHECK_LINES: usize = 10;

/// Each line begins with `who`.
pub(super) fn show(who: &str, step: &Step) {
    let line = |style: Style, label: &str, text: &str| {
        styled(&[
            (BOLD, who),
            (NORMAL, if who.is_empty() { "  " } else { " " }),
            (style.bold(), &format!("{label}: ")),
            (NORMAL, &headline(text, 2 * LINE_WIDTH)),
        ]);
    };
    match step {
        Step::IterationEnded {
            result,
            reason,
            shelf,
            ..
        } => {
            if let Some(shelf) = shelf {
                line(
                    CAUTION,
                    "shelved",
                    &format!("{} in `{}`", list(&shelf.paths), shelf.directory.display()),
                );
            }
            if *result == IterationResult::Blocked {
                line(BAD, "blocked", reason);
            }
        }
        Step::AttemptStarted {
            attempt,
            agent,
            model,
            ..
        } => line(
            NORMAL,
            &agent_id(agent, model.as_deref()),
            &format!("attempt {attempt}"),
        ),
        Step::AttemptEnded {
            verdict: Verdict::Failed(failure),
            ..
        } => line(
            BAD,
            "failed",
            &format!("{}: {}", failure.kind, failure.message),
        ),
        Step::AnswerRefused { feedback } => line(CAUTION, "refused", feedback),
        Step::RecoveryChosen {
            agent,
            recovery,
            by,
        } => recovery_chosen(who, agent, recovery, by),
        Step::CheckStarted { name } => line(NORMAL, "check", name),
        Step::Watchdog(verdict) => line(
            if verdict.ends_attempt { BAD } else { CAUTION },
            "watchdog",
            &verdict.to_string(),
        ),
        Step::OverageBegan { agent } => {
            line(CAUTION, "overage", &ralph_model::overage_remark(agent))
        }
        Step::Waiting {
            agent,
            until,
            cause,
        } => line(CAUTION, "paused", &super::waiting(agent, *until, cause)),
        Step::QuestionAsked { question } | Step::Parked { question } => {
            line(CAUTION, "question", question)
        }
        Step::MessageReceived {
            message: Message::Steer { text } | Message::Answer { text, .. },
            ..
        } => line(NORMAL, "from you", text),
        Step::CheckEnded {
            report,
            duration_ms,
            ..
        } => check_ended(who, report, *duration_ms),
        Step::TrialStarted { check, without } => {
            line(NORMAL, "again", &format!("{check}, without {without}"))
        }
        Step::Doubted { doubt } => line(CAUTION, "unverified", &doubt.to_string()),
        Step::CandidateChosen { number, reason } => {
            line(GOOD, "chose", &format!("try {number}: {reason}"))
        }
        Step::Rebased { onto, .. } => line(
            NORMAL,
            "rebased",
            &format!("onto {}", head(onto.as_str(), 7)),
        ),
        Step::Committed { commits } => commits.iter().for_each(|it| {
            line(
                GOOD,
                "committed",
                &format!("{} {}", it.short_id(), it.subject),
            )
        }),
        Step::Shelved { shelf, reason } => line(
            CAUTION,
            "shelved",
            &format!("{} ({reason})", list(&shelf.paths)),
        ),
        Step::Notice { text }
        | Step::Reported {
            section: ReceiptSection::Review,
            text,
        } => line(CAUTION, "note", text),
        Step::PhaseEnded { outcome } if outcome.succeeded => line(GOOD, "done", &outcome.summary),
        Step::PhaseEnded { outcome } => line(BAD, "gave up", &outcome.summary),
        _ => {}
    }
}

fn check_ended(who: &str, report: &CheckReport, milliseconds: u64) {
    let (style, word) = if report.passed {
        (GOOD, "passed")
    } else {
        (BAD, "failed")
    };
    let lines: Vec<_> = report.output_tail.lines().collect();
    for line in &lines[lines.len().saturating_sub(CHECK_LINES)..] {
        styled(&[
            (BOLD, who),
            (DIM, LOOK.glyph("   │ ", "   | ")),
            (NORMAL, head(line, LINE_WIDTH)),
        ]);
    }
    styled(&[
        (BOLD, who),
        (style, &format!("   {word}")),
        (DIM, &format!(" in {}", duration(milliseconds))),
    ]);
    if report.output_tail.contains("Permission denied") {
        styled(&[
            (BOLD, who),
            (
                CAUTION,
                "   If the sandbox is the cause, add the path to `sandbox.write` in ~/.config/ralph-workflow.toml.",
            ),
        ]);
    }
}

fn recovery_chosen(who: &str, agent: &str, recovery: &Recovery, router: &str) {
    let text = match recovery {
        Recovery::Retry { after_ms: 0 } => format!("back to {agent}"),
        Recovery::Retry { after_ms } => format!("{agent} again in {}", duration(*after_ms)),
        Recovery::FreshSession => format!("{agent} again, in a new session"),
        Recovery::NextAgent { .. } => format!("falling back from {agent} to the next agent"),
        Recovery::Rest { ms } => format!("{agent} rests for {}", duration(*ms)),
        Recovery::GiveUp | Recovery::Halt { .. } => return,
    };
    styled(&[
        (BOLD, who),
        (DIM, LOOK.glyph("  → ", " -> ")),
        (DIM, &format!("{text} [{router}]")),
    ]);
}
