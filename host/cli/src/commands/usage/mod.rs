//! `ralph usage`: tokens and cost over all runs.

mod receipts;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ralph_journal::RunDir;
use ralph_model::{Diagnostic, Spend, Step, agent_id};
use serde_json::{Map, Value, json};

use crate::args::UsageArgs;
use crate::display;
use crate::exit::Status;
use crate::machine::AppContext;

const GROUPS: [(&str, &str); 3] = [("project", "Project"), ("agent", "Agent"), ("day", "Day")];

pub(crate) fn run(args: &UsageArgs) -> Result<Status, Diagnostic> {
    let since = args.since.and_then(|it| {
        Timestamp::now()
            .checked_sub(Duration::from_millis(it.ms))
            .ok()
    });
    let mut sums = Sums {
        since,
        zone: TimeZone::system(),
        groups: Default::default(),
        total: Spend::default(),
    };
    if args.receipts.is_empty() {
        for dir in AppContext::bare()?
            .runs()
            .newest_first()
            .filter(|it| it.journal_path().exists())
        {
            sums.add_run(&dir)
                .unwrap_or_else(|problem| display::warning(&problem.message));
        }
    }
    for receipt in receipts::read_all(&args.receipts)? {
        for tally in &receipt.usage {
            sums.add(
                &receipt.project,
                &agent_id(&tally.agent, tally.model.as_deref()),
                receipt.started_at,
                tally.spend(),
            );
        }
    }
    if args.format.json {
        display::json(&sums.to_json())
    } else {
        sums.show()
    }
    Ok(Status::Done)
}

struct Sums {
    since: Option<Timestamp>,
    zone: TimeZone,
    /// In the order of `GROUPS`.
    groups: [BTreeMap<String, Spend>; 3],
    total: Spend,
}

impl Sums {
    fn add(&mut self, project: &str, agent: &str, at: Timestamp, spend: Spend) {
        if self.since.is_none_or(|since| at >= since) {
            let keys = [
                project.to_owned(),
                agent.to_owned(),
                self.zone.to_datetime(at).date().to_string(),
            ];
            self.groups
                .iter_mut()
                .zip(keys)
                .for_each(|(group, key)| *group.entry(key).or_default() += spend);
            self.total += spend;
        }
    }

    fn add_run(&mut self, dir: &RunDir) -> Result<(), Diagnostic> {
        let project = dir
            .places()
            .map(|[it, _]| it.display().to_string())
            .unwrap_or_default();
        // By worker: the agent and the start of the attempt that is going on.
        let mut attempts = BTreeMap::new();
        let read = dir.read(|record| {
            let mut spend = Spend::default();
            match record.step {
                Step::AttemptStarted { agent, model, .. } => {
                    attempts.insert(
                        record.worker,
                        (agent_id(&agent, model.as_deref()), record.at),
                    );
                    spend.attempts = 1;
                }
                Step::AttemptEnded {
                    usage: Some(usage), ..
                } => spend.add(usage),
                Step::SummaryMade(summary) => {
                    spend.attempts = 1;
                    summary.usage.into_iter().for_each(|it| spend.add(it));
                    return self.add(
                        &project,
                        &agent_id(&summary.agent, summary.model.as_deref()),
                        record.at,
                        spend,
                    );
                }
                _ => return,
            }
            attempts
                .get(&record.worker)
                .into_iter()
                .for_each(|(agent, at)| self.add(&project, agent, *at, spend));
        });
        Ok(read.map(drop)?)
    }

    fn to_json(&self) -> Map<String, Value> {
        let rows = |key: &str, group: &BTreeMap<String, Spend>| -> Value {
            let row = |(name, spend): (&String, &Spend)| {
                let mut row = json!(spend);
                row[key] = json!(name);
                row
            };
            group.iter().map(row).collect()
        };
        let groups = GROUPS
            .iter()
            .zip(&self.groups)
            .map(|((key, _), group)| (format!("by_{key}"), rows(key, group)));
        groups
            .chain([("total".to_owned(), json!(self.total))])
            .collect()
    }

    fn show(&self) {
        let row = |name: &str, spend: &Spend| {
            [
                name.to_owned(),
                spend.attempts.to_string(),
                display::tokens(spend),
                display::cost(spend),
            ]
        };
        for ((_, heading), group) in GROUPS
            .iter()
            .zip(&self.groups)
            .filter(|(_, group)| !group.is_empty())
        {
            display::table(
                [heading, "Attempts", "Tokens", "Cost"],
                group.iter().map(|(name, spend)| row(name, spend)),
            );
            display::blank_line();
        }
        display::table(
            ["", "Attempts", "Tokens", "Cost"],
            [row("Total", &self.total)],
        );
    }
}
