//! Checks that a result has proof for each step of the plan, and for each fix that was asked for.

use std::collections::BTreeMap;

use ralph_plugin_sdk::Run;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The least similarity, from 0 to 1, at which another wording of an item counts.
const CLOSE: f64 = 0.88;
/// The least margin by which that similarity must beat the next item's.
const AHEAD: f64 = 0.03;
/// The most characters of a wording that are compared, so that comparing stays quick.
const COMPARED: usize = 200;
/// The most entries that are matched by similarity, for the same reason.
const MOST_INEXACT: usize = 20;

/// The setting `artifact_proof_policy`. Each proof is required unless it is turned off.
#[derive(Deserialize)]
pub(crate) struct ProofPolicy {
    require_plan_proof: Option<bool>,
    require_analysis_proof: Option<bool>,
}

/// The items for which a result must have proof.
#[derive(Default, Serialize)]
pub(crate) struct Demands {
    /// The plan's steps.
    steps: Vec<String>,
    /// The work units of a plan that has no steps. Proof for any one will do.
    units: Vec<String>,
    /// The fixes that the analysis has asked for.
    fixes: Vec<String>,
}

impl Demands {
    /// Collects the demands. `verdicts` are the types of artifact that can ask for fixes.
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
            // The artifact that sent the work back is the one whose fixes are all in the feedback.
            let asked = verdicts.iter().map(|kind| {
                items(&read(kind)["how_to_fix"])
                    .map(text)
                    .collect::<Vec<_>>()
            });
            demands.fixes = asked
                .filter(|fixes| fixes.iter().all(|fix| feedback.contains(fix)))
                .max_by_key(Vec::len)
                .unwrap_or_default();
        }
        demands
    }

    /// Returns feedback for the agent, if its artifact lacks any proof.
    pub(crate) fn unmet(&self, artifact: &Value) -> Option<String> {
        // An agent that says that work is left must not be made to claim that it is done.
        let needs_all = artifact["status"] != "partial";
        let mut errors = compare(
            &self.steps,
            artifact,
            ["plan_items_proven", "plan_item"],
            needs_all,
        );
        errors.extend(compare(
            &self.units,
            artifact,
            ["plan_items_proven", "plan_item"],
            false,
        ));
        if needs_all
            && !self.units.is_empty()
            && items(&artifact["plan_items_proven"]).next().is_none()
        {
            errors.push(format!(
                "`plan_items_proven` names none of the work units: {}",
                self.units.join(", ")
            ));
        }
        errors.extend(compare(
            &self.fixes,
            artifact,
            ["analysis_items_addressed", "how_to_fix_item"],
            needs_all,
        ));
        (!errors.is_empty())
            .then(|| format!("The artifact lacks proof.\n- {}", errors.join("\n- ")))
    }
}

/// Lists the errors in an artifact's `list`, each of whose entries names one of `wanted` in
/// `field`.
fn compare(
    wanted: &[String],
    artifact: &Value,
    [list, field]: [&str; 2],
    needs_all: bool,
) -> Vec<String> {
    let mut counts: BTreeMap<_, _> = wanted.iter().map(|it| (plain(it), (it, 0))).collect();
    let mut errors = Vec::new();
    let mut inexact = 0;
    for entry in items(&artifact[list]).filter(|_| !wanted.is_empty()) {
        let given = text(&entry[field]);
        let mut key = plain(&text(&entry[field]));
        if !counts.contains_key(&key) && inexact < MOST_INEXACT && list != "plan_items_proven" {
            inexact += 1;
            key = nearest(&key, counts.keys()).unwrap_or(key);
        }
        match counts.get_mut(&key) {
            None => errors.push(format!(
                "`{list}` has `{given}`, which is none of those asked for"
            )),
            Some((_, count)) => {
                *count += 1;
                if text(&entry["proof"]).trim().is_empty() {
                    errors.push(format!("`{given}` has no `proof`"));
                }
            }
        }
    }
    for (item, count) in counts.into_values() {
        match count {
            0 if needs_all => errors.push(format!(
                "`{list}` needs an entry with a `proof`, whose `{field}` is `{item}`"
            )),
            2.. => errors.push(format!("`{list}` has `{item}` more than once")),
            _ => {}
        }
    }
    errors
}

/// Finds the one of `wanted` that is clearly the most like `given`.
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
    let (best, key) = scored.first()?;
    let next = scored.get(1).map_or(0.0, |(score, _)| *score);
    (*best >= CLOSE && best - next >= AHEAD).then(|| (*key).clone())
}

/// Returns a text without its case and punctuation.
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
