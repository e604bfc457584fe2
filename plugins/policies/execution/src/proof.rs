//! Holds a result to each step of the plan, and to each fix that was asked for.

use std::collections::BTreeMap;

use ralph_plugin_sdk::Run;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A wording that is not quite the same counts if it is this close, and this far ahead of the next.
const CLOSE: f64 = 0.88;
const AHEAD: f64 = 0.03;
/// So that comparing stays quick: the characters that count, and the entries that may be inexact.
const COMPARED: usize = 200;
const MOST_INEXACT: usize = 20;

#[derive(Deserialize)]
pub(crate) struct ProofPolicy {
    require_plan_proof: Option<bool>,
    require_analysis_proof: Option<bool>,
}

#[derive(Default, Serialize)]
pub(crate) struct Demands {
    steps: Vec<String>,
    /// Of a plan that has no steps. Any one will do.
    units: Vec<String>,
    fixes: Vec<String>,
}

impl Demands {
    pub(crate) fn of(run: &Run, policy: &ProofPolicy, verdicts: &[String]) -> Self {
        let read = |kind: &str| {
            run.artifact(kind)
                .and_then(|it| serde_json::from_str::<Value>(&it).ok())
                .unwrap_or_default()
        };
        let mut demands = Self::default();
        if policy.require_plan_proof != Some(false) && !run.has_empty_plan() {
            let plan = read("plan");
            let title = |(step, place): (&Value, u64)| {
                format!(
                    "Step {}: {}",
                    step["number"].as_u64().unwrap_or(place),
                    text(&step["title"])
                )
            };
            demands.steps = items(&plan["steps"]).zip(1..).map(title).collect();
            let units = items(&plan["work_units"])
                .map(|it| text(&it["unit_id"]))
                .chain(items(&plan["parallel_plan"]).map(|it| text(&it["id"])));
            demands.units = units.filter(|_| demands.steps.is_empty()).collect();
        }
        if let Some(feedback) = run
            .feedback()
            .filter(|_| policy.require_analysis_proof != Some(false))
        {
            let asked = verdicts.iter().map(|kind| {
                items(&read(kind)["how_to_fix"])
                    .map(text)
                    .collect::<Vec<_>>()
            });
            demands.fixes = asked
                .filter(|it| it.iter().all(|it| feedback.contains(it)))
                .max_by_key(Vec::len)
                .unwrap_or_default();
        }
        demands
    }

    /// What to tell the agent, if anything is amiss.
    pub(crate) fn unmet(&self, artifact: &Value) -> Option<String> {
        // Whoever says that work is left must not be made to claim it.
        let needs_all = artifact["status"] != "partial";
        let mut faults = compare(
            &self.steps,
            artifact,
            ["plan_items_proven", "plan_item"],
            needs_all,
        );
        faults.extend(compare(
            &self.units,
            artifact,
            ["plan_items_proven", "plan_item"],
            false,
        ));
        if needs_all
            && !self.units.is_empty()
            && items(&artifact["plan_items_proven"]).next().is_none()
        {
            faults.push(format!(
                "`plan_items_proven` names none of the work units: {}",
                self.units.join(", ")
            ));
        }
        faults.extend(compare(
            &self.fixes,
            artifact,
            ["analysis_items_addressed", "how_to_fix_item"],
            needs_all,
        ));
        (!faults.is_empty())
            .then(|| format!("The artifact lacks proof.\n- {}", faults.join("\n- ")))
    }
}

fn compare(
    wanted: &[String],
    artifact: &Value,
    [list, field]: [&str; 2],
    needs_all: bool,
) -> Vec<String> {
    let mut counts: BTreeMap<_, _> = wanted.iter().map(|it| (plain(it), (it, 0))).collect();
    let (mut faults, mut inexact) = (Vec::new(), 0);
    for entry in items(&artifact[list]).filter(|_| !wanted.is_empty()) {
        let (given, mut key) = (text(&entry[field]), plain(&text(&entry[field])));
        if !counts.contains_key(&key) && inexact < MOST_INEXACT && list != "plan_items_proven" {
            inexact += 1;
            key = nearest(&key, counts.keys()).unwrap_or(key);
        }
        match counts.get_mut(&key) {
            None => faults.push(format!(
                "`{list}` has `{given}`, which is none of those asked for"
            )),
            Some((_, count)) => {
                *count += 1;
                faults.extend(
                    text(&entry["proof"])
                        .trim()
                        .is_empty()
                        .then(|| format!("`{given}` has no `proof`")),
                );
            }
        }
    }
    for (item, count) in counts.into_values() {
        match count {
            0 if needs_all => faults.push(format!(
                "`{list}` needs an entry with a `proof`, whose `{field}` is `{item}`"
            )),
            2.. => faults.push(format!("`{list}` has `{item}` more than once")),
            _ => {}
        }
    }
    faults
}

fn nearest<'a>(given: &str, wanted: impl Iterator<Item = &'a String>) -> Option<String> {
    let start = |text: &str| text.chars().take(COMPARED).collect::<String>();
    let mut scored: Vec<_> = wanted
        .take(100)
        .map(|it| {
            (
                strsim::normalized_levenshtein(&start(given), &start(it)),
                it,
            )
        })
        .collect();
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    let ((best, key), next) = (scored.first()?, scored.get(1).map_or(0.0, |it| it.0));
    (*best >= CLOSE && best - next >= AHEAD).then(|| (*key).clone())
}

/// Without case or punctuation.
fn plain(text: &str) -> String {
    text.to_lowercase()
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
