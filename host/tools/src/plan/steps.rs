//! The tools that edit the draft's steps. After each edit the steps are numbered from 1 again, and
//! references to them follow.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::draft::Draft;
use crate::arguments::{Arguments, number};
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

/// Where the acceptance criteria are in the section `design`. They refer to steps.
const CRITERIA: &str = "/acceptance_criteria/criteria";

/// A step during an edit.
struct Step {
    /// The number that it had before the edit, or `None` if it is new.
    old_number: Option<u64>,
    fields: Map<String, Value>,
}

/// `ralph_insert_plan_step`: inserts a step, so that it gets the number `index`.
pub(crate) fn insert(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    edit_steps(toolbox, "insert", |steps| {
        let at = position(arguments, "index", steps.len() + 1)?;
        let step = Step {
            old_number: None,
            fields: given_fields(arguments)?,
        };
        steps.insert(at, step);
        Ok(json!({"new_step_number": at + 1, "index": at + 1}))
    })
}

/// `ralph_replace_plan_step`: replaces all the fields of a step.
pub(crate) fn replace(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    edit_steps(toolbox, "replace", |steps| {
        let at = find(steps, arguments, "step_number")?;
        steps[at].fields = given_fields(arguments)?;
        Ok(json!({"step_number": at + 1}))
    })
}

/// `ralph_patch_step`: changes some fields of a step.
pub(crate) fn patch(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    edit_steps(toolbox, "patch", |steps| {
        let at = find(steps, arguments, "step_number")?;
        steps[at].fields.extend(given_fields(arguments)?);
        Ok(json!({"step_number": at + 1}))
    })
}

/// `ralph_remove_plan_step`: removes a step, and the references to it.
pub(crate) fn remove(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    edit_steps(toolbox, "remove", |steps| {
        let removed = steps.remove(find(steps, arguments, "step_number")?);
        Ok(json!({"removed_step_number": removed.old_number}))
    })
}

/// `ralph_move_plan_step`: moves a step, so that it gets the number `to_index`.
pub(crate) fn reorder(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    edit_steps(toolbox, "move", |steps| {
        let moved = steps.remove(find(steps, arguments, "from_step_number")?);
        let from = moved.old_number;
        let to = position(arguments, "to_index", steps.len() + 1)?;
        steps.insert(to, moved);
        Ok(json!({"from_step_number": from, "to_index": to + 1}))
    })
}

/// Applies `edit` to the draft's steps and renumbers them. The reply is the object that `edit`
/// returns, with an account of the renumbering.
fn edit_steps(
    toolbox: &Toolbox,
    action: &str,
    edit: impl FnOnce(&mut Vec<Step>) -> ToolResult<Value>,
) -> ToolResult {
    Draft::update(toolbox, |draft| {
        let listed = draft.sections.get("steps").and_then(Value::as_array);
        let mut steps = Vec::new();
        for (step, place) in listed.into_iter().flatten().zip(1..) {
            steps.push(Step {
                old_number: number(&step["number"]).or(Some(place)),
                fields: step.as_object().cloned().unwrap_or_default(),
            });
        }
        let old_numbers = steps.iter().filter_map(|step| step.old_number).collect();
        let mut result = edit(&mut steps)?;
        let renumbering = Renumbering::new(old_numbers, &steps);

        let mut dependents = Vec::new();
        for (step, new_number) in steps.iter_mut().zip(1_u64..) {
            step.fields.insert("number".to_owned(), new_number.into());
            if renumbering.apply(step.fields.get_mut("depends_on")) != Effect::Unchanged {
                dependents.push(new_number);
            }
        }
        let design = draft.sections.get_mut("design");
        let criteria = design.and_then(|design| design.pointer_mut(CRITERIA)?.as_array_mut());
        let mut rewritten = Vec::new();
        let mut dropped = Vec::new();
        for criterion in criteria.into_iter().flatten() {
            match renumbering.apply(criterion.get_mut("satisfied_by_steps")) {
                Effect::Unchanged => {}
                Effect::Renumbered => rewritten.push(criterion["id"].clone()),
                Effect::Dropped => dropped.push(criterion["id"].clone()),
            }
        }

        result["action"] = action.into();
        result["reindex_map"] = json!(renumbering.new_numbers);
        result["rewritten_depends_on"] = dependents.into();
        result["rewritten_ac_satisfied_by_steps"] = rewritten.into();
        result["dropped_ac_satisfied_by_steps"] = dropped.into();
        result["total_steps"] = steps.len().into();
        let steps = steps.into_iter().map(|step| step.fields).collect();
        draft.sections.insert("steps".to_owned(), steps);
        Ok(result)
    })
}

/// What an edit has done to the steps' numbers.
struct Renumbering {
    /// The new number for each old one.
    new_numbers: BTreeMap<u64, u64>,
    /// The old numbers of the steps that were removed.
    removed: BTreeSet<u64>,
}

/// What a renumbering has done to one list of references.
#[derive(PartialEq)]
enum Effect {
    Unchanged,
    Renumbered,
    /// At least one reference was to a removed step, and has been dropped.
    Dropped,
}

impl Renumbering {
    fn new(mut old_numbers: BTreeSet<u64>, steps: &[Step]) -> Self {
        let numbered = steps.iter().zip(1..);
        let pairs = numbered.filter_map(|(step, new)| Some((step.old_number?, new)));
        let new_numbers = BTreeMap::from_iter(pairs);
        old_numbers.retain(|old| !new_numbers.contains_key(old));
        Self {
            new_numbers,
            removed: old_numbers,
        }
    }

    /// Updates a list of references to steps. One to a step that is yet to be added stays as it is.
    fn apply(&self, references: Option<&mut Value>) -> Effect {
        let Some(Value::Array(references)) = references else {
            return Effect::Unchanged;
        };
        let before = references.clone();
        references
            .retain(|reference| number(reference).is_none_or(|old| !self.removed.contains(&old)));
        for reference in references.iter_mut() {
            if let Some(new) = number(reference).and_then(|old| self.new_numbers.get(&old)) {
                *reference = json!(new);
            }
        }
        if references.len() < before.len() {
            Effect::Dropped
        } else if *references != before {
            Effect::Renumbered
        } else {
            Effect::Unchanged
        }
    }
}

/// Returns a step's fields from the argument `step` or, without that, from the other arguments.
fn given_fields(arguments: &Arguments) -> ToolResult<Map<String, Value>> {
    let step = match arguments.get("step") {
        Some(Value::String(text)) => ralph_artifact::parse(text).unwrap_or_default(),
        Some(step) => step.clone(),
        None => {
            let mut fields = arguments.0.clone();
            fields.retain(|name, _| name != "index" && name != "step_number");
            fields.into()
        }
    };
    match step {
        Value::Object(fields) if !fields.is_empty() => Ok(fields),
        _ => Err("`step` must be an object, with the step's fields.".into()),
    }
}

/// Returns the index of the step whose number is in the argument `name`.
fn find(steps: &[Step], arguments: &Arguments, name: &str) -> ToolResult<usize> {
    let wanted = arguments.number(name)?;
    let count = steps.len();
    let found = steps.iter().position(|step| step.old_number == wanted);
    found.ok_or_else(|| format!("`{name}` is the number of no step. There are {count}.").into())
}

/// Returns the index for the position in the argument `name`, which counts from 1 to `last`.
fn position(arguments: &Arguments, name: &str, last: usize) -> ToolResult<usize> {
    match arguments.count(name)? {
        Some(position) if (1..=last).contains(&position) => Ok(position - 1),
        _ => Err(format!("`{name}` must be from 1 to {last}.").into()),
    }
}
