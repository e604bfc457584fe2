//! The transcript's lines for a step of the journal, whether it is the lead's or a worker's.

use anstyle::Style;
use ralph_model::text::{duration, head, headline, list};
use ralph_model::{
    CheckReport, IterationResult, Message, ReceiptSection, Recovery, Step, Verdict, agent_id,
};

use super::look::{BAD, BOLD, CAUTION, DIM, GOOD, LINE_WIDTH, LOOK, NORMAL};
use super::write::styled;

/// The most lines of a check's output that are shown. Its log has the rest.
const CHECK_LINES: usize = 10;

/// Prints the lines for a step, if it has any. Each begins with `tag`, which is empty for the lead.
pub(super) fn show(tag: &str, step: &Step) {
    let line = |style: Style, label: &str, text: &str| {
        styled(&[
            (BOLD, tag),
            (NORMAL, if tag.is_empty() { "  " } else { " " }),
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
                let text = format!("{} in `{}`", list(&shelf.paths), shelf.directory.display());
                line(CAUTION, "shelved", &text);
            }
            if *result == IterationResult::Blocked {
                line(BAD, "blocked", reason);
            }
        }
        Step::ChainAsked { chain, may_edit } => {
            let manner = if *may_edit { "" } else { ", read-only" };
            line(NORMAL, "asking", &format!("the chain `{chain}`{manner}"));
        }
        Step::AttemptStarted {
            attempt,
            agent,
            model,
            ..
        } => {
            let agent = agent_id(agent, model.as_deref());
            line(NORMAL, &agent, &format!("attempt {attempt}"));
        }
        Step::AttemptEnded {
            verdict: Verdict::Failed(it),
            ..
        } => line(BAD, "failed", &format!("{}: {}", it.kind, it.message)),
        Step::AnswerRefused { feedback } => line(CAUTION, "refused", feedback),
        Step::RecoveryChosen {
            agent,
            recovery,
            by,
        } => recovery_chosen(tag, agent, recovery, by),
        Step::CheckStarted { name } => line(NORMAL, "check", name),
        Step::Watchdog(verdict) => {
            let style = if verdict.ends_attempt { BAD } else { CAUTION };
            line(style, "watchdog", &verdict.to_string());
        }
        Step::OverageBegan { agent } => {
            line(CAUTION, "overage", &ralph_journal::overage_remark(agent))
        }
        Step::Waiting {
            agent,
            until,
            cause,
        } => line(
            CAUTION,
            "paused",
            &ralph_app::receipt::waiting(agent, *until, cause),
        ),
        Step::QuestionAsked { question } | Step::Parked { question } => {
            line(CAUTION, "question", question)
        }
        Step::MessageReceived { message, .. } => {
            let (Message::Steer { text } | Message::Answer { text, .. }) = message;
            line(NORMAL, "from you", text);
        }
        Step::CheckEnded {
            report,
            duration_ms,
            ..
        } => check_ended(tag, report, *duration_ms),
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
        Step::Committed { commits } => {
            for commit in commits {
                let text = format!("{} {}", commit.short_id(), commit.subject);
                line(GOOD, "committed", &text);
            }
        }
        Step::Shelved { shelf, reason } => {
            let paths = list(&shelf.paths);
            line(CAUTION, "shelved", &format!("{paths} ({reason})"));
        }
        Step::Notice { text }
        | Step::ChangesWithheld { text }
        | Step::Reported {
            section: ReceiptSection::Review,
            text,
        } => line(CAUTION, "note", text),
        Step::PhaseEnded { outcome } if outcome.succeeded => line(GOOD, "done", &outcome.summary),
        Step::PhaseEnded { outcome } => line(BAD, "gave up", &outcome.summary),
        _ => {}
    }
}

fn check_ended(tag: &str, report: &CheckReport, milliseconds: u64) {
    let margin = LOOK.glyph("   │ ", "   | ");
    let lines: Vec<_> = report.output_tail.lines().collect();
    for line in &lines[lines.len().saturating_sub(CHECK_LINES)..] {
        styled(&[(BOLD, tag), (DIM, margin), (NORMAL, head(line, LINE_WIDTH))]);
    }
    let result = if report.passed {
        (GOOD, "   passed")
    } else {
        (BAD, "   failed")
    };
    let time = format!(" in {}", duration(milliseconds));
    styled(&[(BOLD, tag), result, (DIM, &time)]);
    if report.output_tail.contains("Permission denied") {
        let hint = "   If the sandbox is the cause, add the path to `sandbox.write` in \
                    ~/.config/ralph-workflow.toml.";
        styled(&[(BOLD, tag), (CAUTION, hint)]);
    }
}

fn recovery_chosen(tag: &str, agent: &str, recovery: &Recovery, router: &str) {
    let text = match recovery {
        Recovery::Retry { after_ms: 0 } => format!("back to {agent}"),
        Recovery::Retry { after_ms } => format!("{agent} again in {}", duration(*after_ms)),
        Recovery::FreshSession => format!("{agent} again, in a new session"),
        Recovery::NextAgent { .. } => format!("falling back from {agent} to the next agent"),
        Recovery::Cooldown { ms } => format!("{agent} rests for {}", duration(*ms)),
        Recovery::GiveUp | Recovery::Halt { .. } => return,
    };
    let arrow = LOOK.glyph("  → ", " -> ");
    styled(&[
        (BOLD, tag),
        (DIM, arrow),
        (DIM, &format!("{text} [{router}]")),
    ]);
}
