//! Shows a receipt at the terminal.

use ralph_app::receipt::{cost, sections, tokens, verdict};
use ralph_journal::{Receipt, Spend};
use ralph_model::RunResult;
use ralph_model::text::duration;

use super::look::{BAD, BOLD, CAUTION, GOOD, LOOK, NORMAL, Size, cut_to};
use super::write::{blank_line, heading, line, styled, table};

pub(crate) fn receipt(receipt: &Receipt) {
    let style = match receipt.result {
        RunResult::Success if receipt.verified => GOOD,
        RunResult::Paused => GOOD,
        RunResult::Failure | RunResult::Unstartable => BAD,
        _ => CAUTION,
    };
    styled(&[(BOLD, &format!("Receipt of run {}", receipt.run))]);
    let reason = format!(": {}", receipt.reason);
    styled(&[(style.bold(), verdict(receipt)), (NORMAL, &reason)]);
    if let Some(hint) = &receipt.hint {
        line(hint);
    }
    for (title, text) in sections(receipt) {
        heading(title);
        for line in text.lines() {
            // As a part of its own, the indentation is kept when the line is wrapped.
            let rest = line.trim_start_matches([' ', '-']);
            styled(&[(NORMAL, &line[..line.len() - rest.len()]), (NORMAL, rest)]);
        }
    }
    blank_line();
    phase_table(receipt);
}

/// Prints the time, tokens and cost of each phase, in fewer columns if the terminal is narrow.
fn phase_table(receipt: &Receipt) {
    let row = |name: &str, milliseconds: u64, spend: &Spend| {
        let attempts = spend.attempts.to_string();
        let time = duration(milliseconds);
        [name.to_owned(), attempts, time, tokens(spend), cost(spend)]
    };
    let phases = receipt
        .phases
        .iter()
        .map(|it| row(&it.name, it.duration_ms, &it.spend));
    let rows = phases.chain([row("total", receipt.duration_ms, &receipt.total())]);
    if LOOK.size() == Size::Compact {
        let width = LOOK.width().saturating_sub(24).max(12);
        let rows = rows.map(|[name, _, time, _, cost]| [cut_to(&name, width), time, cost]);
        table(["Phase", "Time", "Cost"], rows);
    } else {
        table(["Phase", "Attempts", "Time", "Tokens", "Cost"], rows);
    }
}
