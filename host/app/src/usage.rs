//! Adds up tokens and cost: over this machine's runs, or over receipts from other machines.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ralph_journal::{RunDir, Spend};
use ralph_model::{Diagnostic, Step, Usage, agent_id};
use serde::Deserialize;

use crate::app::App;

/// The names of the ways in which spending is grouped.
pub const GROUPINGS: [&str; 3] = ["project", "agent", "day"];

/// What has been spent.
#[derive(Default)]
pub struct UsageTotals {
    /// The sums by each key, in the order of [`GROUPINGS`].
    pub groups: [BTreeMap<String, Spend>; 3],
    /// The sum of all.
    pub total: Spend,
    /// The time before which spending is left out.
    since: Option<Timestamp>,
}

/// The part of a receipt's JSON that says what its run has spent.
#[derive(Deserialize)]
struct SavedReceipt {
    run: String,
    project: String,
    started_at: Timestamp,
    duration_ms: u64,
    usage: Vec<SavedAgentSpend>,
}

#[derive(Deserialize)]
struct SavedAgentSpend {
    agent: String,
    model: Option<String>,
    attempts: u32,
    attempts_with_tokens: u32,
    attempts_with_cost: u32,
    #[serde(flatten)]
    usage: Option<Usage>,
}

impl UsageTotals {
    /// Adds up the receipts at `paths`, which may be directories of them, or with none every run's
    /// journal.
    pub fn read(
        app: &App,
        paths: &[PathBuf],
        since: Option<Timestamp>,
    ) -> Result<Self, Diagnostic> {
        let mut totals = Self {
            since,
            ..Self::default()
        };
        if paths.is_empty() {
            for run in app.runs().newest_first() {
                if run.journal_path().exists()
                    && let Err(error) = totals.add_run(&run)
                {
                    app.warn(error.message);
                }
            }
        }
        let mut receipts = Vec::new();
        for path in paths {
            if path.is_dir() {
                find_receipts(app, path, &mut receipts)?;
            } else {
                receipts.push(read_receipt(path)?);
            }
        }
        // A resumed run may have several receipts, of which the longest covers all. Two machines
        // can give a run the same id, but hardly the same start as well.
        receipts.sort_by_key(|it| it.duration_ms);
        let by_run = receipts.iter().map(|it| ((&it.run, it.started_at), it));
        for receipt in BTreeMap::from_iter(by_run).into_values() {
            for it in &receipt.usage {
                let spend = Spend {
                    attempts: it.attempts,
                    attempts_with_tokens: it.attempts_with_tokens,
                    attempts_with_cost: it.attempts_with_cost,
                    usage: it.usage,
                };
                let agent = agent_id(&it.agent, it.model.as_deref());
                totals.add(&receipt.project, &agent, receipt.started_at, spend);
            }
        }
        Ok(totals)
    }

    fn add(&mut self, project: &str, agent: &str, at: Timestamp, spend: Spend) {
        if Some(at) < self.since {
            return;
        }
        let day = TimeZone::system().to_datetime(at).date().to_string();
        for (group, key) in self.groups.iter_mut().zip([project, agent, &day]) {
            *group.entry(key.to_owned()).or_default() += spend;
        }
        self.total += spend;
    }

    fn add_run(&mut self, run: &RunDir) -> Result<(), Diagnostic> {
        let [project, _] = run.places().unwrap_or_default();
        let project = project.display().to_string();
        // The agent and the start of each worker's latest attempt, to which its usage counts.
        let mut attempts = BTreeMap::new();
        run.read(|record| {
            let mut spend = Spend::default();
            match record.step {
                Step::AttemptStarted { agent, model, .. } => {
                    let agent = agent_id(&agent, model.as_deref());
                    attempts.insert(record.worker, (agent, record.at));
                    spend.attempts = 1;
                }
                Step::AttemptEnded {
                    usage: Some(usage), ..
                } => spend.add(usage),
                Step::SummaryMade(summary) => {
                    spend.attempts = 1;
                    if let Some(usage) = summary.usage {
                        spend.add(usage);
                    }
                    let agent = agent_id(&summary.agent, summary.model.as_deref());
                    return self.add(&project, &agent, record.at, spend);
                }
                _ => return,
            }
            if let Some((agent, started)) = attempts.get(&record.worker) {
                self.add(&project, agent, *started, spend);
            }
        })?;
        Ok(())
    }
}

/// Reads the JSON files below a directory. One that is no receipt only gets a warning, since a job
/// that died early must not hide what the others have spent.
fn find_receipts(app: &App, directory: &Path, receipts: &mut Vec<SavedReceipt>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() && !path.is_symlink() {
            find_receipts(app, &path, receipts)?;
        } else if path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("json"))
        {
            match read_receipt(&path) {
                Ok(receipt) => receipts.push(receipt),
                Err(error) => app.warn(format!("{error}, so it is left out")),
            }
        }
    }
    Ok(())
}

fn read_receipt(path: &Path) -> Result<SavedReceipt, Diagnostic> {
    let hint = "Give files that `ralph receipt --json` has written, or folders of them.";
    let text = crate::read_named_file(path, hint)?;
    let message = |error| format!("`{}` is no receipt ({error})", path.display());
    serde_json::from_str(&text).map_err(|error| Diagnostic::new(message(error), hint))
}
