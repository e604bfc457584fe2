//! The tools that stage whole sections of the draft, and those that show, check or finish it.

use ralph_model::ports::ProjectFiles;
use ralph_model::{Contract, text};
use serde_json::{Value, json};

use super::draft::Draft;
use crate::arguments::Arguments;
use crate::artifacts::hand_in;
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

/// The sections that hold one value.
const OBJECTS: [&str; 5] = [
    "summary",
    "skills_mcp",
    "critical_files",
    "constraints",
    "design",
];
/// The sections that hold a list, and so can be appended to.
const LISTS: [&str; 5] = [
    "steps",
    "risks_mitigations",
    "verification_strategy",
    "parallel_plan",
    "work_units",
];
const NO_DRAFT: &str = "There is no draft.";
const BAD_MODE: &str = "`mode` must be `replace` or, for a section that is a list, `append`.";

/// `ralph_submit_plan_section`: puts one section into the draft.
pub(crate) fn stage_one(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    Draft::update(toolbox, |draft| {
        let mode = stage(draft, arguments)?;
        Ok(json!({
            "submitted": true,
            "section": arguments.text("section")?,
            "mode": mode,
            "staged_sections": draft.section_names(),
        }))
    })
}

/// `ralph_submit_plan_sections`: puts several sections into the draft, or none if one is refused.
pub(crate) fn stage_many(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    Draft::update(toolbox, |draft| {
        let mut names = Vec::new();
        for entry in arguments.items("entries") {
            let entry = Arguments(entry.as_object().cloned().unwrap_or_default());
            stage(draft, &entry)?;
            names.push(entry.text("section")?.to_owned());
        }
        Ok(json!({
            "submitted": names,
            "staged_sections": draft.section_names(),
            "total_bytes": json!(draft.sections).to_string().len(),
        }))
    })
}

/// `ralph_get_plan_draft`: returns the draft or, if there is none, the last plan.
pub(crate) fn show_draft(toolbox: &Toolbox, _: &Arguments) -> ToolResult {
    let Some(draft) = Draft::load(toolbox)? else {
        return Ok(json!({"staged_sections": []}).into());
    };
    let result = json!({
        "staged_sections": draft.section_names(),
        "started_at": draft.started_at,
        "updated_at": draft.updated_at,
        "draft": draft.sections,
        "source": if draft.updated_at.is_some() { "draft" } else { "finalized_plan" },
    });
    Ok(result.into())
}

/// `ralph_validate_draft`: returns what keeps the draft from being a plan.
pub(crate) fn validate_draft(toolbox: &Toolbox, _: &Arguments) -> ToolResult {
    let draft = Draft::load(toolbox)?.ok_or(NO_DRAFT)?;
    let errors = draft.errors(toolbox).into_iter();
    let errors = Vec::from_iter(errors.map(|it| json!({"message": it, "type": "schema"})));
    let names = draft.section_names();
    Ok(json!({"valid": errors.is_empty(), "errors": errors, "staged_sections": names}).into())
}

/// `ralph_finalize_plan`: hands in the draft as the plan, and then discards it.
pub(crate) fn finalize(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let draft = Draft::load(toolbox)?.ok_or(NO_DRAFT)?;
    let contract = toolbox.artifacts.contract(Contract::PLAN).ok_or(NO_DRAFT)?;
    let reply = hand_in(toolbox, contract, &draft.sections.into())?;
    discard_draft(toolbox, arguments)?;
    Ok(reply)
}

/// `ralph_discard_plan_draft`: deletes the draft.
pub(crate) fn discard_draft(toolbox: &Toolbox, _: &Arguments) -> ToolResult {
    let file = Draft::file(toolbox)?;
    file.files.clear(&file.path)?;
    Ok("The draft is discarded.".to_owned().into())
}

/// Puts an entry's `content` into its `section` of the draft. Returns the mode that was used.
fn stage(draft: &mut Draft, entry: &Arguments) -> ToolResult<&'static str> {
    let name = entry.text("section")?;
    let is_list = LISTS.contains(&name);
    if !is_list && !OBJECTS.contains(&name) {
        let known = text::list(OBJECTS.into_iter().chain(LISTS));
        return Err(format!("`section` must be among {known}.").into());
    }
    let content = entry.get("content").ok_or("Each entry needs `content`.")?;
    let content = parse_content(name, content)?;
    let (content, mode) = match entry.text("mode")? {
        "" | "replace" if is_list => (into_items(content).into(), "replace"),
        "" | "replace" => (content, "replace"),
        "append" if is_list => {
            let old = draft.sections.get(name).cloned();
            let items = old.into_iter().chain([content]).flat_map(into_items);
            (items.collect(), "append")
        }
        _ => return Err(BAD_MODE.into()),
    };
    draft.sections.insert(name.to_owned(), content);
    Ok(mode)
}

/// Reads a section's content, which is JSON or a string that holds it. A summary may be prose.
fn parse_content(section: &str, content: &Value) -> ToolResult<Value> {
    let Value::String(text) = content else {
        return Ok(content.clone());
    };
    match ralph_artifact::parse(text) {
        Ok(json) => Ok(json),
        Err(_) if section == "summary" && !text.trim_start().starts_with('{') => {
            Ok(content.clone())
        }
        Err(error) => Err(format!("The `content` of `{section}` is not JSON: {error}.").into()),
    }
}

/// Returns a list's items. Any other value is taken as a list's only item.
fn into_items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        item => vec![item],
    }
}
