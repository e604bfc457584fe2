//! The service's metrics, in the text format of Prometheus.

use std::collections::BTreeMap;

use jiff::ZonedDateTime;
use ralph_model::forge::Topic;
use ralph_util::lock;

use crate::service::Service;
use crate::state::RepositoryState;

/// A sample's labels, as names and values, and its value.
type Sample = (Vec<(&'static str, String)>, f64);
/// A metric that has samples for each repository: its name, its help, and how they are found.
type Family = (
    &'static str,
    &'static str,
    fn(&RepositoryState) -> Vec<Sample>,
);

const BY_REPOSITORY: [Family; 7] = [
    ("passes_total", "Passes that have ended.", |state| {
        plain(Some(state.totals.passes as f64))
    }),
    ("failed_passes_total", "Passes that have failed.", |state| {
        plain(Some(state.totals.failed_passes as f64))
    }),
    (
        "last_pass_timestamp_seconds",
        "When a pass last succeeded.",
        |state| plain(state.passed_at.map(|time| time.as_second() as f64)),
    ),
    ("problems_total", "Errors of any kind.", |state| {
        plain(Some(state.totals.problems as f64))
    }),
    ("cost_dollars_total", "What pieces have cost.", |state| {
        plain(Some(state.totals.cost))
    }),
    ("pieces_total", "Jobs that have ended.", pieces),
    ("topics", "Labelled issues and their requests.", topics),
];

impl Service {
    /// Returns the page of metrics.
    pub fn metrics(&self) -> String {
        let spend = self.budget.spend(&ZonedDateTime::now()).ok();
        let gauges = [
            (
                "healthy",
                "Whether every repository's passes succeed in time.",
                Some(f64::from(self.ailments().is_empty())),
            ),
            (
                "runs",
                "Pieces that are running.",
                Some(self.running() as f64),
            ),
            (
                "run_limit",
                "The most pieces that may run at once.",
                Some(self.options.jobs as f64),
            ),
            (
                "daily_budget_dollars",
                "The most that a day may cost.",
                self.options.daily_budget,
            ),
            (
                "spent_today_dollars",
                "The cost of the jobs that have ended today.",
                spend.as_ref().map(|spend| spend.spent),
            ),
            (
                "reserved_dollars",
                "What running pieces may still cost.",
                spend.as_ref().map(|spend| spend.reserved),
            ),
        ];
        let mut page = String::new();
        for (name, help, value) in gauges {
            page += &family(name, help, plain(value));
        }
        let states = lock(&self.states);
        for (name, help, samples_of) in BY_REPOSITORY {
            let mut samples = Vec::new();
            for (watched, state) in self.watched.iter().zip(&*states) {
                for (mut labels, value) in samples_of(state) {
                    labels.insert(0, ("repository", watched.name.clone()));
                    samples.push((labels, value));
                }
            }
            page += &family(name, help, samples);
        }
        page
    }
}

fn plain(value: Option<f64>) -> Vec<Sample> {
    Vec::from_iter(value.map(|value| (Vec::new(), value)))
}

fn pieces(state: &RepositoryState) -> Vec<Sample> {
    let counts = state.totals.pieces.iter();
    let samples = counts.map(|(result, count)| {
        let word = <&str>::from(*result).to_owned();
        (vec![("result", word)], *count as f64)
    });
    samples.collect()
}

fn topics(state: &RepositoryState) -> Vec<Sample> {
    let mut counts = BTreeMap::new();
    for (topic, entry) in &state.topics {
        let kind = match topic {
            Topic::Issue(_) => "issue",
            Topic::Request(_) => "request",
        };
        let state = entry.status(*topic).state.word();
        let labels = vec![("kind", kind.to_owned()), ("state", state)];
        *counts.entry(labels).or_default() += 1.0;
    }
    counts.into_iter().collect()
}

/// Formats one metric. It is a counter if its name says so, and otherwise a gauge.
fn family(name: &str, help: &str, samples: Vec<Sample>) -> String {
    let is_counter = name.ends_with("_total");
    let kind = if is_counter { "counter" } else { "gauge" };
    let name = format!("ralph_serve_{name}");
    let mut text = format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    for (labels, value) in samples {
        let pairs = labels
            .iter()
            .map(|(key, it)| format!("{key}=\"{}\"", escape(it)));
        text += &match Vec::from_iter(pairs).join(",") {
            none if none.is_empty() => format!("{name} {value}\n"),
            labels => format!("{name}{{{labels}}} {value}\n"),
        };
    }
    text
}

fn escape(label: &str) -> String {
    let label = label.replace('\\', r"\\").replace('"', "\\\"");
    label.replace('\n', r"\n")
}
