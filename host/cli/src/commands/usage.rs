//! `ralph usage`: tokens and cost over all runs.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ralph_model::{Problem, Spend, Step, agent_id};
use serde_json::{Map, Value, json};

use crate::args::UsageArgs;
use crate::display;
use crate::exit::Status;
use crate::machine::Machine;

const GROUPS: [(&str, &str); 3] = [("project", "Project"), ("agent", "Agent"), ("day", "Day")];

pub(crate) fn run(args: &UsageArgs) -> Result<Status, Problem> {
    let since =
        args.since.and_then(|it| Timestamp::now().checked_sub(Duration::from_millis(it.ms)).ok());
    let (mut groups, mut total, zone) =
        (<[BTreeMap<String, Spend>; 3]>::default(), Spend::default(), TimeZone::system());
    for dir in Machine::bare()?.runs().newest_first().filter(|it| it.journal_path().exists()) {
        // By worker: where the attempt that is going on counts, if it does.
        let (mut project, mut attempts) = (String::new(), BTreeMap::new());
        let read = dir.read(|record| {
            let usage = match record.step {
                Step::RunStarted { project: path, .. } => {
                    return project = path.display().to_string();
                }
                Step::AttemptStarted { agent, model, .. } => {
                    let keys = [
                        project.clone(),
                        agent_id(&agent, model.as_deref()),
                        zone.to_datetime(record.at).date().to_string(),
                    ];
                    attempts.insert(
                        record.worker,
                        since.is_none_or(|since| record.at >= since).then_some(keys),
                    );
                    None
                }
                Step::AttemptEnded { usage: Some(usage), .. } => Some(usage),
                _ => return,
            };
            let Some(Some(keys)) = attempts.get(&record.worker) else { return };
            let spends = groups
                .iter_mut()
                .zip(keys)
                .map(|(group, key)| group.entry(key.clone()).or_default());
            spends.chain([&mut total]).for_each(|spend| match usage {
                Some(usage) => spend.add(usage),
                None => spend.attempts += 1,
            });
        });
        read.map_or_else(|problem| display::warning(&problem.message), drop);
    }
    if args.format.json {
        let rows = |key: &str, group: &BTreeMap<String, Spend>| -> Value {
            let row = |(name, spend): (&String, &Spend)| {
                let mut row = json!(spend);
                row[key] = json!(name);
                row
            };
            group.iter().map(row).collect()
        };
        let mut report: Map<_, _> = GROUPS
            .iter()
            .zip(&groups)
            .map(|((key, _), group)| (format!("by_{key}"), rows(key, group)))
            .collect();
        report.insert("total".to_owned(), json!(total));
        display::json(&report);
        return Ok(Status::Done);
    }
    let row = |name: &str, spend: &Spend| {
        [name.to_owned(), spend.attempts.to_string(), display::tokens(spend), display::cost(spend)]
    };
    for ((_, heading), group) in GROUPS.iter().zip(&groups).filter(|(_, group)| !group.is_empty()) {
        display::table(
            [heading, "Attempts", "Tokens", "Cost"],
            group.iter().map(|(name, spend)| row(name, spend)),
        );
        display::blank_line();
    }
    display::table(["", "Attempts", "Tokens", "Cost"], [row("Total", &total)]);
    Ok(Status::Done)
}
