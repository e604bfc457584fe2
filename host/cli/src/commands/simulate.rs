//! `ralph simulate`: where a policy leads, given how each phase ends.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_config::{Flags, nearest, read_text};
use ralph_engine::{CallBounds, Script, Simulation};
use ralph_model::text::{headline, list};
use ralph_model::{Diagnostic, Outcome, Phase, WorkPhase, Workflow};
use serde::Deserialize;
use serde_json::json;

use crate::args::SimulateArgs;
use crate::commands::policy;
use crate::display;
use crate::exit::Status;

#[derive(Deserialize)]
#[serde(untagged, expecting = "a phase has a word, or a list of words")]
enum Words {
    One(String),
    Several(Vec<String>),
}

pub(crate) fn run(args: &SimulateArgs) -> Result<Status, Diagnostic> {
    let (machine, policy) = policy::read(
        args.policy_dir.as_deref(),
        &args.cycles.over(Flags::default()),
    )?;
    let (workflow, words) = (
        policy.workflow,
        args.outcomes
            .as_deref()
            .map(read)
            .transpose()?
            .unwrap_or_default(),
    );
    let bounds = CallBounds::of(&workflow);
    let script = script(&workflow, words)?;
    let Simulation {
        phases,
        routes,
        succeeded,
        cut_short,
    } = Simulation::run(workflow, machine.runtime.clone(), script)?;
    let result = if succeeded { "success" } else { "failure" };
    if args.format.json {
        display::json(
            &json!({"phases": phases, "result": result, "reason": cut_short.map(|it| it.reason), "routes": routes, "max_agent_calls": bounds}),
        );
        return Ok(Status::Done);
    }
    let row = |route: &ralph_model::Route| {
        let skipped = route
            .skipped
            .iter()
            .map(|it| format!("; `{it}` is at its cap"))
            .collect::<String>();
        let by = route.decided_by();
        [
            route.from.clone(),
            route.label.trim_start_matches("decision:").to_owned(),
            route.to.clone(),
            by + &skipped,
        ]
    };
    display::table(
        ["Phase", "Edge", "Next", "Decided by"],
        routes.iter().map(row),
    );
    let ending = cut_short.map_or_else(
        || format!("it ends at {}", list(phases.last())),
        |it| it.reason,
    );
    display::line(&format!("\nResult: {result}; {ending}."));
    display::call_bounds(&bounds);
    Ok(Status::Done)
}

fn read(path: &Path) -> Result<BTreeMap<String, Words>, Diagnostic> {
    let hint = r#"Give `--outcomes` a file such as {"development_analysis": ["request_changes", "completed"]}."#;
    let text = read_text(path)?
        .ok_or_else(|| Diagnostic::new(format!("there is no file `{}`", path.display()), hint))?;
    let read = match text.trim_start().starts_with('{') {
        true => serde_json::from_str(&text).map_err(|it| it.to_string()),
        false => toml::from_str(&text).map_err(|it| it.to_string()),
    };
    read.map_err(|error| {
        Diagnostic::new(
            format!("`{}` cannot be read: {}", path.display(), error.trim_end()),
            hint,
        )
    })
}

fn script(workflow: &Workflow, words: BTreeMap<String, Words>) -> Result<Script, Diagnostic> {
    let mut outcomes = BTreeMap::new();
    for (name, words) in words {
        let Some(work) = workflow.phases.get(&name).map(Phase::work) else {
            let known = || workflow.phases.keys().map(String::as_str);
            let hint = nearest(&name, known()).map_or_else(
                || format!("Its phases are {}.", list(known())),
                |it| format!("Did you mean `{it}`?"),
            );
            return Err(Diagnostic::new(
                format!(
                    "the outcomes name the phase `{}`, which the policy does not have",
                    headline(&name, 80)
                ),
                hint,
            ));
        };
        let words = match words {
            Words::One(word) => vec![word],
            Words::Several(words) => words,
        };
        let Some(work) = work else { continue };
        let known = |word: &String| {
            outcome(work, word.trim()).ok_or_else(|| {
                let own = work.edges.iter().filter_map(|it| {
                    it.label
                        .strip_prefix("decision:")
                        .or((it.label == "loopback" && !it.is_idle).then_some("has_issues"))
                });
                let words =
                    std::collections::BTreeSet::from_iter(own.chain(["success", "failure"]));
                Diagnostic::new(
                    format!("`{name}` cannot end as `{}`", headline(word, 80)),
                    format!("Use one of {}.", list(words)),
                )
            })
        };
        outcomes.insert(
            name.clone(),
            words.iter().map(known).collect::<Result<_, _>>()?,
        );
    }
    let otherwise = workflow
        .phases
        .iter()
        .filter_map(|(name, it)| Some((name.clone(), outcome(it.work()?, "success")?)))
        .collect();
    Ok(Script {
        outcomes,
        otherwise,
    })
}

/// What the phase's policy would give.
fn outcome(work: &WorkPhase, word: &str) -> Option<Outcome> {
    let decisions = || {
        work.edges
            .iter()
            .filter_map(|it| Some((it.label.strip_prefix("decision:")?, it)))
    };
    let declared = decisions()
        .find(|(it, _)| it.eq_ignore_ascii_case(word))
        .map(|(it, _)| it);
    let (role, on_success) = (work.role.as_deref(), &work.edges.first()?.target);
    let (succeeded, decision) = match word.to_lowercase().as_str() {
        "failed" if role == Some("verification") => (false, Some("failed")),
        _ if declared.is_some() => (true, declared),
        "failure" => (false, None),
        // An analysis always answers with a word.
        "success" => {
            let accepting =
                decisions().filter(|(_, it)| role == Some("analysis") && it.target == *on_success);
            (
                true,
                accepting
                    .min_by_key(|(word, _)| *word != "completed")
                    .map(|(word, _)| word),
            )
        }
        "has_issues" | "loopback"
            if role == Some("review") || work.edges.iter().any(|it| it.label == "loopback") =>
        {
            (true, Some("loopback"))
        }
        "noop" if role == Some("execution") => (true, Some("noop")),
        // A plugin in the role's place may know any word.
        _ if work.questions.is_none() || work.is_skipped => (true, Some(word)),
        _ => return None,
    };
    Some(Outcome {
        succeeded,
        decision: decision.map(String::from),
        summary: word.to_owned(),
        feedback: None,
    })
}
