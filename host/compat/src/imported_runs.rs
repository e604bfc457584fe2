//! Reads the runs that another tool has left in a project's `.ralph/`.
//!
//! The "Run Summary" in `activity.log` has a line for each iteration that ended:
//!
//! ```text
//! - 2025-01-01 12:00:00 | run=ID | iter=1 | story=US-1 | duration=42s | status=success
//! ```
//!
//! An iteration that was cut short has only its log, `runs/run-ID-iter-1.log`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A run of another tool's, which has no journal.
#[derive(Debug)]
pub struct ImportedRun {
    /// The id that the tool gave the run.
    pub id: String,
    /// The iterations, oldest first. There is at least one.
    pub iterations: Vec<ImportedIteration>,
}

/// One iteration of an [`ImportedRun`].
#[derive(Debug, Default)]
pub struct ImportedIteration {
    /// The iteration's number within its run.
    pub number: u32,
    /// The time of its summary line or, if it was cut short, of the last write to its log.
    pub ended_at: Timestamp,
    /// Its duration, or 0 if that is not known.
    pub duration_ms: u64,
    /// Whether its status is `success`.
    pub succeeded: bool,
    /// The id of the story that it worked on.
    pub story: Option<String>,
}

/// Reads the runs from the text of `activity.log` and the names of the files in `runs/`.
///
/// `modified` returns the time at which one of those files was last written. `is_own` says whether
/// an id is that of a run with a journal, which writes the same files and is left out.
pub fn read(
    activity_log: &str,
    log_files: impl IntoIterator<Item = String>,
    modified: impl Fn(&str) -> Option<Timestamp>,
    is_own: impl Fn(&str) -> bool,
) -> Vec<ImportedRun> {
    let mut runs = BTreeMap::<String, BTreeMap<u32, ImportedIteration>>::new();
    for (id, iteration) in activity_log.lines().filter_map(parse_summary) {
        if !is_own(id) {
            let run = runs.entry(id.to_owned()).or_default();
            run.entry(iteration.number).or_insert(iteration);
        }
    }
    for name in log_files {
        if let Some((id, number)) = parse_log_name(&name)
            && !is_own(id)
            && runs.get(id).is_none_or(|run| !run.contains_key(&number))
            && let Some(ended_at) = modified(&name)
        {
            let cut_short = ImportedIteration {
                number,
                ended_at,
                ..Default::default()
            };
            runs.entry(id.to_owned())
                .or_default()
                .insert(number, cut_short);
        }
    }
    let run = |(id, iterations): (_, BTreeMap<_, _>)| ImportedRun {
        id,
        iterations: iterations.into_values().collect(),
    };
    runs.into_iter().map(run).collect()
}

/// Parses a summary line into its run's id and its iteration. Its time is local.
fn parse_summary(line: &str) -> Option<(&str, ImportedIteration)> {
    let mut parts = line.strip_prefix("- ")?.split('|').map(str::trim);
    let local_time = parts.next()?.parse().ok()?;
    let fields = BTreeMap::from_iter(parts.filter_map(|part| part.split_once('=')));
    let seconds = fields.get("duration").unwrap_or(&"").trim_end_matches('s');
    let iteration = ImportedIteration {
        number: fields.get("iter")?.parse().ok()?,
        ended_at: TimeZone::system().to_timestamp(local_time).ok()?,
        duration_ms: u64::from(seconds.parse::<u32>().unwrap_or(0)) * 1000,
        succeeded: fields.get("status") == Some(&"success"),
        story: fields.get("story").map(ToString::to_string),
    };
    Some((fields.get("run")?, iteration))
}

/// Parses a log's file name into its run's id and its iteration's number.
fn parse_log_name(name: &str) -> Option<(&str, u32)> {
    let stem = name.strip_prefix("run-")?.strip_suffix(".log")?;
    let (id, number) = stem.rsplit_once("-iter-")?;
    Some((id, number.parse().ok()?))
}

impl ImportedRun {
    /// Returns the start of the first iteration.
    pub fn started_at(&self) -> Timestamp {
        self.iterations[0].started_at()
    }

    /// Returns the last iteration.
    pub fn last(&self) -> &ImportedIteration {
        &self.iterations[self.iterations.len() - 1]
    }

    /// Returns the name of an iteration's log in `runs/`.
    pub fn log_file(&self, iteration: &ImportedIteration) -> String {
        format!("run-{}-iter-{}.log", self.id, iteration.number)
    }
}

impl ImportedIteration {
    /// Returns the time at which the iteration began.
    pub fn started_at(&self) -> Timestamp {
        let duration = Duration::from_millis(self.duration_ms);
        self.ended_at.checked_sub(duration).unwrap_or(self.ended_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_iteration_comes_from_its_summary_or_else_from_its_log() {
        let log = "## Run Summary\n\
            - 2025-01-01 12:00:00 | run=a | iter=1 | story=S | duration=42s | status=success\n\
            - 2025-01-01 12:00:00 | run=own | iter=1 | status=success\n";
        let files = [
            "run-a-iter-1.log",
            "run-a-iter-2.log",
            "run-own-iter-2.log",
            "x",
        ];
        let runs = read(
            log,
            files.map(String::from),
            |_| Some(Timestamp::MAX),
            |id| id == "own",
        );
        let [run] = &runs[..] else { panic!("{runs:?}") };
        let found = run
            .iterations
            .iter()
            .map(|it| (it.number, it.duration_ms, it.succeeded));
        assert_eq!(Vec::from_iter(found), [(1, 42_000, true), (2, 0, false)]);
        assert_eq!(run.iterations[0].story.as_deref(), Some("S"));
        assert_eq!(run.log_file(run.last()), files[1]);
    }
}
