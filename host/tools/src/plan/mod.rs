//! A plan's draft, which is put together a section at a time.

mod steps;

use jiff::Timestamp;
use ralph_artifact as artifact;
use ralph_model::ports::ProjectFiles;
use ralph_model::{DOCUMENT_LIMIT, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::arguments::Arguments;
use crate::reply::Answer;
use crate::{Toolbox, lock};

const OBJECTS: [&str; 5] = [
    "summary",
    "skills_mcp",
    "critical_files",
    "constraints",
    "design",
];
const LISTS: [&str; 5] = [
    "steps",
    "risks_mitigations",
    "verification_strategy",
    "parallel_plan",
    "work_units",
];
const FORMAT: u32 = 1;
const PLAN_LIMIT: usize = 4_000_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Draft {
    format: u32,
    started_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
    sections: Map<String, Value>,
}

impl Draft {
    fn names(&self) -> Vec<&String> {
        self.sections.keys().collect()
    }

    fn stage(&mut self, entry: &Arguments) -> Answer<(String, &'static str)> {
        let name = entry.text("section")?;
        if !OBJECTS.contains(&name) && !LISTS.contains(&name) {
            return Err(format!(
                "`section` must be among {}.",
                text::list(OBJECTS.into_iter().chain(LISTS))
            )
            .into());
        }
        let content = match entry.get("content").ok_or("Each entry needs `content`.")? {
            Value::String(text) => match artifact::parse(text) {
                Err(_) if name == "summary" && !text.trim_start().starts_with('{') => {
                    text.as_str().into()
                }
                parsed => parsed
                    .map_err(|error| format!("The `content` of `{name}` is not JSON: {error}."))?,
            },
            other => other.clone(),
        };
        let items = |value: Value| {
            if let Value::Array(items) = value {
                items
            } else {
                vec![value]
            }
        };
        let (content, mode) = match (entry.text("mode")?, LISTS.contains(&name)) {
            ("" | "replace", false) => (content, "replace"),
            ("" | "replace", true) => (items(content).into(), "replace"),
            ("append", true) => (
                self.sections
                    .get(name)
                    .cloned()
                    .into_iter()
                    .chain([content])
                    .flat_map(items)
                    .collect(),
                "append",
            ),
            _ => {
                return Err(
                    "`mode` must be `replace` or, for a section that is a list, `append`.".into(),
                );
            }
        };
        self.sections.insert(name.to_owned(), content);
        Ok((name.to_owned(), mode))
    }
}

impl Toolbox {
    pub(crate) fn stage_section(&self, arguments: &Arguments) -> Answer {
        self.change_draft(|draft| {
            let (section, mode) = draft.stage(arguments)?;
            Ok(json!({"submitted": true, "section": section, "mode": mode, "staged_sections": draft.names()}))
        })
    }

    pub(crate) fn stage_sections(&self, arguments: &Arguments) -> Answer {
        self.change_draft(|draft| {
            let entries = arguments.items("entries").into_iter().map(|it| Arguments(it.as_object().cloned().unwrap_or_default()));
            let names = entries.map(|it| Ok(draft.stage(&it)?.0)).collect::<Answer<Vec<_>>>()?;
            Ok(json!({"submitted": names, "staged_sections": draft.names(), "total_bytes": json!(draft.sections).to_string().len()}))
        })
    }

    pub(crate) fn show_draft(&self, _: &Arguments) -> Answer {
        Ok(match self.draft()? {
            None => json!({"staged_sections": []}),
            Some(it) => json!({
                "staged_sections": it.names(), "started_at": it.started_at, "updated_at": it.updated_at, "draft": it.sections,
                "source": if it.updated_at.is_some() { "draft" } else { "finalized_plan" },
            }),
        }
        .into())
    }

    pub(crate) fn validate_draft(&self, _: &Arguments) -> Answer {
        let draft = self.draft()?.ok_or("There is no draft.")?;
        let errors = Vec::from_iter(
            self.faults_of(&draft)
                .into_iter()
                .map(|it| json!({"message": it, "type": "schema"})),
        );
        Ok(
            json!({"valid": errors.is_empty(), "errors": errors, "staged_sections": draft.names()})
                .into(),
        )
    }

    pub(crate) fn finalize_plan(&self, arguments: &Arguments) -> Answer {
        let (draft, contract) = self
            .draft()?
            .zip(self.desk.contract("plan"))
            .ok_or("There is no draft.")?;
        let reply = self.hand_in(contract, &draft.sections.into())?;
        self.discard_draft(arguments).map(|_| reply)
    }

    pub(crate) fn discard_draft(&self, _: &Arguments) -> Answer {
        let place = self.locate_own(&self.desk.draft)?;
        place.files.clear(&place.path)?;
        Ok("The draft is discarded.".to_owned().into())
    }

    /// If there is none, the last plan.
    fn draft(&self) -> Answer<Option<Draft>> {
        let place = self.locate_own(&self.desk.draft)?;
        let Some(bytes) = place.files.read(&place.path, DOCUMENT_LIMIT)? else {
            let plan = self
                .desk
                .contract("plan")
                .and_then(|it| self.submitted(it))
                .or(self.desk.plan.clone());
            return Ok(plan.and_then(|it| {
                Some(Draft {
                    sections: it.as_object()?.clone(),
                    ..Draft::default()
                })
            }));
        };
        let draft = serde_json::from_slice(&bytes)
            .ok()
            .filter(|it: &Draft| it.format <= FORMAT);
        Ok(Some(draft.ok_or(
            "The draft's file cannot be read. `ralph_discard_plan_draft` starts anew.",
        )?))
    }

    /// Nothing is kept of a change that fails.
    fn change_draft(&self, change: impl FnOnce(&mut Draft) -> Answer<Value>) -> Answer {
        let (_editing, now) = (lock(&self.state.editing), Timestamp::now());
        let mut draft = self.draft()?.unwrap_or_default();
        let mut result = change(&mut draft)?;
        result["validation_warnings"] = self.faults_of(&draft).into();
        let text = json!(Draft {
            format: FORMAT,
            started_at: draft.started_at.or(Some(now)),
            updated_at: Some(now),
            ..draft
        })
        .to_string();
        if text.len() > PLAN_LIMIT {
            return Err("A draft can have at most 4 MB.".into());
        }
        self.locate_own(&self.desk.draft)?.write(text.as_bytes())?;
        Ok(result.into())
    }

    fn faults_of(&self, draft: &Draft) -> Vec<String> {
        self.desk
            .contract("plan")
            .and_then(|it| artifact::read(it, &json!(draft.sections).to_string()).err())
            .unwrap_or_default()
    }
}
