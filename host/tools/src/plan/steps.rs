//! Edits to a draft's steps. After each they are numbered from 1, and references to them follow.

use std::collections::{BTreeMap, BTreeSet};

use ralph_artifact as artifact;
use serde_json::{Map, Value, json};

use crate::Toolbox;
use crate::arguments::{Arguments, number};
use crate::reply::Answer;

/// Each with the number that it had, unless it is new.
type Steps = Vec<(Option<u64>, Map<String, Value>)>;

impl Toolbox {
    pub(crate) fn insert_step(&self, arguments: &Arguments) -> Answer {
        self.edit_steps("insert", |steps| {
            let at = position(arguments, "index", steps.len() + 1)?;
            steps.insert(at, (None, step(arguments)?));
            Ok(json!({"new_step_number": at + 1, "index": at + 1}))
        })
    }

    pub(crate) fn replace_step(&self, arguments: &Arguments) -> Answer {
        self.edit_steps("replace", |steps| {
            let at = find(steps, arguments, "step_number")?;
            steps[at].1 = step(arguments)?;
            Ok(json!({"step_number": at + 1}))
        })
    }

    pub(crate) fn patch_step(&self, arguments: &Arguments) -> Answer {
        self.edit_steps("patch", |steps| {
            let at = find(steps, arguments, "step_number")?;
            steps[at].1.extend(step(arguments)?);
            Ok(json!({"step_number": at + 1}))
        })
    }

    pub(crate) fn remove_step(&self, arguments: &Arguments) -> Answer {
        self.edit_steps("remove", |steps| Ok(json!({"removed_step_number": steps.remove(find(steps, arguments, "step_number")?).0})))
    }

    pub(crate) fn move_step(&self, arguments: &Arguments) -> Answer {
        self.edit_steps("move", |steps| {
            let moved = steps.remove(find(steps, arguments, "from_step_number")?);
            let (from, to) = (moved.0, position(arguments, "to_index", steps.len() + 1)?);
            steps.insert(to, moved);
            Ok(json!({"from_step_number": from, "to_index": to + 1}))
        })
    }

    fn edit_steps(&self, action: &str, edit: impl FnOnce(&mut Steps) -> Answer<Value>) -> Answer {
        self.change_draft(|draft| {
            let listed = draft.sections.get("steps").and_then(Value::as_array).into_iter().flatten().zip(1..);
            let mut steps: Steps = listed.map(|(it, place)| (number(&it["number"]).or(Some(place)), it.as_object().cloned().unwrap_or_default())).collect();
            let mut gone = BTreeSet::from_iter(steps.iter().filter_map(|it| it.0));
let mut result = edit(&mut steps)?;
            let numbers: BTreeMap<_, _> = steps.iter().zip(1..).filter_map(|(it, new)| Some((it.0?, new))).collect();

            gone.retain(|it| !numbers.contains_key(it));

let (mut dependents, mut rewritten, mut dropped) = (Vec::new(), Vec::new(), Vec::new());
            for ((_, step), new) in steps.iter_mut().zip(1u64..) {
                step.insert("number".to_owned(), new.into());
                dependents.extend(follow(step.get_mut("depends_on"), &numbers, &gone).map(|_| new));
            }
            let criteria = draft.sections.get_mut("design").and_then(|it| it.pointer_mut("/acceptance_criteria/criteria")?.as_array_mut());
            for criterion in criteria.into_iter().flatten() {
                match follow(criterion.get_mut("satisfied_by_steps"), &numbers, &gone) {
                    Some(Followed::Renumbered) => rewritten.push(criterion["id"].clone()),
                    Some(Followed::Lost) => dropped.push(criterion["id"].clone()),
                    None => {}
                }
            }
            let summary = json!({
                "action": action, "reindex_map": numbers, "rewritten_depends_on": dependents, "rewritten_ac_satisfied_by_steps": rewritten,
                "dropped_ac_satisfied_by_steps": dropped, "total_steps": steps.len(),
            });
            summary.as_object().into_iter().flatten().for_each(|(key, value)| result[key] = value.clone());
            draft.sections.insert("steps".to_owned(), steps.into_iter().map(|it| Value::Object(it.1)).collect());
            Ok(result)
        })
    }
}

enum Followed {
    Renumbered,
    /// One led to a step that is no more.
    Lost,
}

/// `None` if the references stay as they are. One to a step that is yet to come does.
fn follow(
    references: Option<&mut Value>,
    numbers: &BTreeMap<u64, u64>,
    gone: &BTreeSet<u64>,
) -> Option<Followed> {
    let references = references?.as_array_mut()?;
    let kept = references
        .iter()
        .filter(|it| number(it).is_none_or(|it| !gone.contains(&it)));
    let new = kept
        .map(|it| {
            number(it)
                .and_then(|it| numbers.get(&it))
                .map_or(it.clone(), |it| json!(it))
        })
        .collect();
    let old = std::mem::replace(references, new);
    (old != *references).then_some(if old.len() == references.len() {
        Followed::Renumbered
    } else {
        Followed::Lost
    })
}

/// From `step`, or else from the other arguments.
fn step(arguments: &Arguments) -> Answer<Map<String, Value>> {
    let step = match arguments.get("step") {
        Some(Value::String(text)) => artifact::parse(text).unwrap_or_default(),
        Some(step) => step.clone(),
        None => arguments
            .0
            .iter()
            .filter(|(key, _)| !["index", "step_number"].contains(&key.as_str()))
            .map(|(key, it)| (key, it.clone()))
            .collect(),
    };
    step.as_object()
        .filter(|it| !it.is_empty())
        .cloned()
        .ok_or_else(|| "`step` must be an object, with the step's fields.".into())
}

fn find(steps: &Steps, arguments: &Arguments, name: &str) -> Answer<usize> {
    let wanted = arguments.number(name)?;
    steps.iter().position(|it| it.0 == wanted).ok_or_else(|| {
        format!(
            "`{name}` is the number of no step. There are {}.",
            steps.len()
        )
        .into()
    })
}

fn position(arguments: &Arguments, name: &str, last: usize) -> Answer<usize> {
    let given = arguments.count(name)?.filter(|it| (1..=last).contains(it));
    given
        .map(|it| it - 1)
        .ok_or_else(|| format!("`{name}` must be from 1 to {last}.").into())
}
