//! Reads a run's receipt, and puts it into words for a terminal or a pull request.

mod amounts;
mod sections;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ralph_journal::{Receipt, ReceiptReader, RunDir};
use ralph_model::text::duration;
use ralph_model::{Diagnostic, Failure, RunResult};

use crate::stored_run::{never_began, runner_of};

pub use amounts::{cost, tokens};
pub use sections::sections;

/// Reads a run's receipt from its journal, and says so if the run is waiting or was killed.
pub fn read(run: &RunDir) -> Result<Receipt, Diagnostic> {
    let mut reader: Option<ReceiptReader> = None;
    run.read(|record| match &mut reader {
        Some(reader) => reader.read(record),
        None => reader = ReceiptReader::new(record),
    })?;
    let mut receipt = reader.ok_or_else(|| never_began(run))?.finish();
    if receipt.result == RunResult::Unfinished && runner_of(run).is_none() {
        let hint = "`ralph resume` finds out and carries on. `ralph undo` brings your files back \
                    as they were.";
        receipt.reason = "it was killed, so what its last attempt did is not known".to_owned();
        receipt.hint = Some(hint.to_owned());
        receipt.waiting_until = None;
    } else if let Some(until) = receipt.waiting_until {
        receipt.reason = format!("it is waiting until {}", wake_time(until));
    }
    Ok(receipt)
}

/// The whole receipt as plain text.
pub fn text(receipt: &Receipt) -> String {
    let mut text = format!("{}: {}", verdict(receipt), receipt.reason);
    for (heading, body) in sections(receipt) {
        text += &format!("\n\n{heading}\n{body}");
    }
    let total = receipt.total();
    format!(
        "{text}\n\nRun {}. Time: {}. Tokens: {}. Cost: {}.",
        receipt.run,
        duration(receipt.duration_ms),
        tokens(&total),
        cost(&total),
    )
}

/// The run's result in a few words.
pub fn verdict(receipt: &Receipt) -> &'static str {
    match receipt.result {
        RunResult::Success if receipt.verified => "Done, verified",
        RunResult::Success => "Done, unverified",
        RunResult::Failure => "Failed",
        RunResult::Unstartable => "Could not start",
        RunResult::Paused => "Paused",
        RunResult::Stopped => "Stopped with work left",
        RunResult::Interrupted => "Stopped",
        RunResult::Unfinished => "Unfinished",
    }
}

/// The time at which a waiting run goes on, in the user's time zone.
pub fn wake_time(until: Timestamp) -> String {
    until
        .to_zoned_datetime(TimeZone::system())
        .strftime("%a %d %b %H:%M:%S %Z")
        .to_string()
}

/// Says how long a run waits for an agent, and why.
pub fn waiting(agent: &str, until: Timestamp, cause: &Failure) -> String {
    let length = u64::try_from(until.duration_since(Timestamp::now()).as_millis()).unwrap_or(0);
    let length = duration(length);
    let Failure { kind, message, .. } = cause;
    format!(
        "waiting until {} ({length}) for {agent}: {kind}: {message}",
        wake_time(until)
    )
}
