//! Turns the outcomes that a user has written for `ralph simulate` into a script for the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ralph_config::nearest;
use ralph_engine::Script;
use ralph_model::text::{headline, list};
use ralph_model::{Diagnostic, Outcome, Phase, PhaseName, WorkPhase, Workflow};
use serde::Deserialize;

/// The prefix of the label of an edge that a decision picks.
const DECISION: &str = "decision:";

/// How a phase is to end: every time alike, or on each visit in turn.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a phase has a word, or a list of words")]
enum Words {
    One(String),
    Several(Vec<String>),
}

/// Reads a JSON or TOML file of outcomes by phase. A phase that it does not name succeeds.
pub fn script(workflow: &Workflow, file: Option<&Path>) -> Result<Script, Diagnostic> {
    let mut outcomes = BTreeMap::new();
    for (name, words) in file.map(read).transpose()?.unwrap_or_default() {
        let phase = workflow
            .phases
            .get(&*name)
            .ok_or_else(|| unknown_phase(workflow, &name))?;
        let Some(work) = phase.work() else { continue };
        let words = match words {
            Words::One(word) => vec![word],
            Words::Several(words) => words,
        };
        let to_outcome = |word: &String| {
            outcome(work, word.trim()).ok_or_else(|| unknown_word(&name, work, word))
        };
        let of_phase: Result<_, _> = words.iter().map(to_outcome).collect();
        outcomes.insert(name.into(), of_phase?);
    }
    let success = |(name, phase): (&PhaseName, &Phase)| {
        Some((name.clone(), outcome(phase.work()?, "success")?))
    };
    let otherwise = workflow.phases.iter().filter_map(success).collect();
    Ok(Script {
        outcomes,
        otherwise,
    })
}

fn read(path: &Path) -> Result<BTreeMap<String, Words>, Diagnostic> {
    let hint = "Give `--outcomes` a file such as \
                {\"development_analysis\": [\"request_changes\", \"completed\"]}.";
    let text = crate::read_named_file(path, hint)?;
    let unreadable = |error: String| {
        let message = format!("`{}` cannot be read: {}", path.display(), error.trim_end());
        Diagnostic::new(message, hint)
    };
    if text.trim_start().starts_with('{') {
        serde_json::from_str(&text).map_err(|it| unreadable(it.to_string()))
    } else {
        toml::from_str(&text).map_err(|it| unreadable(it.to_string()))
    }
}

fn unknown_phase(workflow: &Workflow, name: &str) -> Diagnostic {
    let known = || workflow.phases.keys().map(|it| it.as_str());
    let hint = match nearest(name, known()) {
        Some(near) => format!("Did you mean `{near}`?"),
        None => format!("Its phases are {}.", list(known())),
    };
    let name = headline(name, 80);
    let message = format!("the outcomes name the phase `{name}`, which the policy does not have");
    Diagnostic::new(message, hint)
}

fn unknown_word(phase: &str, work: &WorkPhase, word: &str) -> Diagnostic {
    let mut words = BTreeSet::from(["success", "failure"]);
    for edge in &work.edges {
        words.extend(edge.label.strip_prefix(DECISION));
        if edge.label == "loopback" && !edge.is_idle {
            words.insert("has_issues");
        }
    }
    Diagnostic::new(
        format!("`{phase}` cannot end as `{}`", headline(word, 80)),
        format!("Use one of {}.", list(words)),
    )
}

/// The outcome that the phase's policy would return for a word, if it knows the word.
fn outcome(work: &WorkPhase, word: &str) -> Option<Outcome> {
    let role = work.role.as_deref().unwrap_or_default();
    let on_success = &work.edges.first()?.target;
    let decisions = || {
        work.edges
            .iter()
            .filter_map(|it| Some((it.label.strip_prefix(DECISION)?, &it.target)))
    };
    let declared = decisions()
        .map(|(name, _)| name)
        .find(|name| name.eq_ignore_ascii_case(word));
    let can_loop_back = role == "review" || work.edges.iter().any(|it| it.label == "loopback");
    let (succeeded, decision) = match word.to_lowercase().as_str() {
        "failed" if role == "verification" => (false, Some("failed")),
        _ if declared.is_some() => (true, declared),
        "failure" => (false, None),
        // An analysis always answers with a decision, so take one that leads where success does.
        "success" if role == "analysis" => {
            let accepting = decisions().filter(|(_, target)| *target == on_success);
            let names = accepting.map(|(name, _)| name);
            (true, names.min_by_key(|name| *name != "completed"))
        }
        "success" => (true, None),
        "has_issues" | "loopback" if can_loop_back => (true, Some("loopback")),
        "noop" if role == "execution" => (true, Some("noop")),
        // A plugin in the place of the role's own policy may know any word.
        _ if work.prompts.is_none() || work.is_skipped => (true, Some(word)),
        _ => return None,
    };
    Some(Outcome {
        succeeded,
        decision: decision.map(String::from),
        summary: word.to_owned(),
        feedback: None,
    })
}
