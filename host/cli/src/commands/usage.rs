//! `ralph usage`: shows tokens and cost by project, agent and day.

use std::time::Duration;

use jiff::Timestamp;
use ralph_app::receipt::{cost, tokens};
use ralph_app::usage::{GROUPINGS, UsageTotals};
use ralph_journal::Spend;
use serde_json::{Value, json};

use crate::args::UsageArgs;
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

pub(crate) fn run(args: &UsageArgs) -> CommandResult {
    let period = args.since.map(|it| Duration::from_millis(it.ms));
    let since = period.and_then(|it| Timestamp::now().checked_sub(it).ok());
    let totals = UsageTotals::read(&terminal::app_without_plugins()?, &args.receipts, since)?;
    args.format
        .json_or_else(&to_json(&totals), || show(&totals));
    Ok(Status::Done)
}

fn to_json(totals: &UsageTotals) -> Value {
    let mut json = json!({});
    for (key, group) in GROUPINGS.into_iter().zip(&totals.groups) {
        let rows = group.iter().map(|(name, spend)| {
            let mut row = json!(spend);
            row[key] = json!(name);
            row
        });
        json[format!("by_{key}")] = rows.collect();
    }
    json["total"] = json!(totals.total);
    json
}

fn show(totals: &UsageTotals) {
    let row = |name: &str, spend: &Spend| {
        let attempts = spend.attempts.to_string();
        [name.to_owned(), attempts, tokens(spend), cost(spend)]
    };
    for (heading, group) in ["Project", "Agent", "Day"].into_iter().zip(&totals.groups) {
        if !group.is_empty() {
            let rows = group.iter().map(|(name, spend)| row(name, spend));
            display::table([heading, "Attempts", "Tokens", "Cost"], rows);
            display::blank_line();
        }
    }
    let total = row("Total", &totals.total);
    display::table(["", "Attempts", "Tokens", "Cost"], [total]);
}
