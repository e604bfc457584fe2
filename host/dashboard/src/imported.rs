//! Runs that another tool has left behind: the "Run Summary" of a project's `activity.log`.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use ralph_model::Spend;
use ralph_model::text::count;
use serde_json::{Value, json};

use crate::spend;
use crate::summary::Lap;
use crate::timeline::{Entry, Tone};

pub(crate) struct ImportedRun {
    pub id: String,
    /// Each with its number, oldest first. There is at least one.
    pub laps: Vec<(u32, Lap)>,
}

/// `files` are those in `runs/`, where an iteration that was cut short has only its log.
pub(crate) fn read(
    activity_log: &str,
    files: impl Iterator<Item = String>,
    changed: impl Fn(&str) -> Option<Timestamp>,
    is_own: impl Fn(&str) -> bool,
) -> Vec<ImportedRun> {
    let mut runs = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (id, number, lap) in activity_log
        .lines()
        .filter_map(summary)
        .filter(|it| !is_own(&it.0))
    {
        runs.entry(id).or_default().entry(number).or_insert(lap);
    }
    for name in files {
        let parts = name
            .strip_prefix("run-")
            .and_then(|it| it.strip_suffix(".log")?.rsplit_once("-iter-"));
        if let Some((id, Ok(number))) = parts
            .filter(|it| !is_own(it.0))
            .map(|(id, number)| (id, number.parse::<u32>()))
            && runs.get(id).is_none_or(|it| !it.contains_key(&number))
            && let Some(at) = changed(&name)
        {
            let lap = Lap {
                at,
                label: format!("Iteration {number}"),
                duration_ms: 0,
                succeeded: false,
                story: None,
            };
            runs.entry(id.to_owned()).or_default().insert(number, lap);
        }
    }
    runs.into_iter()
        .map(|(id, laps)| ImportedRun {
            id,
            laps: laps.into_iter().collect(),
        })
        .collect()
}

fn summary(line: &str) -> Option<(String, u32, Lap)> {
    let mut parts = line.strip_prefix("- ")?.split('|').map(str::trim);
    let at = TimeZone::system()
        .to_timestamp(parts.next()?.parse().ok()?)
        .ok()?;
    let fields = BTreeMap::from_iter(parts.filter_map(|it| it.split_once('=')));
    let (id, number, story) = (
        *fields.get("run")?,
        *fields.get("iter")?,
        fields.get("story").map(|it| (*it).to_owned()),
    );
    let seconds = fields
        .get("duration")
        .and_then(|it| it.trim_end_matches('s').parse::<u32>().ok())
        .unwrap_or(0);
    let label = story
        .clone()
        .unwrap_or_else(|| format!("Iteration {number}"));
    let lap = Lap {
        at,
        label,
        duration_ms: u64::from(seconds) * 1000,
        succeeded: fields.get("status") == Some(&"success"),
        story,
    };
    Some((id.to_owned(), number.parse().ok()?, lap))
}

fn start_of(lap: &Lap) -> Timestamp {
    lap.at
        .checked_sub(SignedDuration::from_millis(lap.duration_ms.cast_signed()))
        .unwrap_or(lap.at)
}

impl ImportedRun {
    pub(crate) fn started_at(&self) -> Timestamp {
        start_of(&self.laps[0].1)
    }

    pub(crate) fn last_at(&self) -> Timestamp {
        self.laps[self.laps.len() - 1].1.at
    }

    pub(crate) fn row(&self) -> Value {
        let failed = self.laps.iter().filter(|it| !it.1.succeeded).count();
        json!({
        "id": self.id, "kind": "imported", "task": "A run of another tool",
        "status": if self.laps.last().is_some_and(|it| it.1.succeeded) { "success" } else { "failure" },
        "reason": format!("{}, of which {failed} failed", count(self.laps.len(), "iteration")),
        "verified": false, "started_at": self.started_at(), "last_at": self.last_at(),
        "duration_ms": self.laps.iter().map(|it| it.1.duration_ms).sum::<u64>(),
        "commits": 0, "spend": spend::view(&Spend::default()),
        })
    }

    pub(crate) fn timeline(&self) -> Vec<Entry> {
        let entry = |(index, (number, lap)): (usize, &(u32, Lap))| Entry {
            index,
            at: start_of(lap),
            item: lap.story.clone(),
            duration_ms: Some(lap.duration_ms),
            log: Some(format!("iteration/run-{}-iter-{number}.log", self.id)),
            ..Entry::new(
                "iteration",
                Tone::of(lap.succeeded),
                format!("Iteration {number}"),
                "",
            )
        };
        self.laps.iter().enumerate().map(entry).collect()
    }
}
