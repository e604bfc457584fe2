//! A plan's draft, and its file.

use jiff::Timestamp;
use ralph_model::{Contract, DOCUMENT_LIMIT};
use ralph_util::lock;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::artifacts::submitted;
use crate::files::paths::ConfinedPath;
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

/// The version of the file's format.
const FORMAT: u32 = 1;
/// The most bytes of the file.
const SIZE_LIMIT: usize = 4_000_000;

/// A plan that need not be valid yet.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    format: u32,
    pub started_at: Option<Timestamp>,
    /// When the draft was last changed, or `None` if it is only a copy of the last plan.
    pub updated_at: Option<Timestamp>,
    /// The plan's top-level fields.
    pub sections: Map<String, Value>,
}

impl Draft {
    /// Returns the draft's file.
    pub(super) fn file(toolbox: &Toolbox) -> ToolResult<ConfinedPath> {
        ConfinedPath::named_by_host(toolbox, &toolbox.artifacts.draft)
    }

    /// Reads the draft or, if there is none, makes one of the last plan.
    pub(super) fn load(toolbox: &Toolbox) -> ToolResult<Option<Self>> {
        let Some(bytes) = Self::file(toolbox)?.read(DOCUMENT_LIMIT)? else {
            let contract = toolbox.artifacts.contract(Contract::PLAN);
            let handed_in = contract.and_then(|contract| submitted(toolbox, contract));
            return Ok(match handed_in.or_else(|| toolbox.artifacts.plan.clone()) {
                Some(Value::Object(sections)) => Some(Self {
                    sections,
                    ..Self::default()
                }),
                _ => None,
            });
        };
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(draft) if draft.format <= FORMAT => Ok(Some(draft)),
            _ => Err(
                "The draft's file cannot be read. `ralph_discard_plan_draft` starts anew.".into(),
            ),
        }
    }

    /// Changes the draft and saves it, unless `change` fails. The reply is the object that `change`
    /// returns, with what still keeps the draft from being a plan.
    pub(super) fn update(
        toolbox: &Toolbox,
        change: impl FnOnce(&mut Self) -> ToolResult<Value>,
    ) -> ToolResult {
        let _editing = lock(&toolbox.state.editing);
        let mut draft = Self::load(toolbox)?.unwrap_or_default();
        let mut result = change(&mut draft)?;
        result["validation_warnings"] = draft.errors(toolbox).into();
        draft.format = FORMAT;
        draft.updated_at = Some(Timestamp::now());
        draft.started_at = draft.started_at.or(draft.updated_at);
        let text = json!(draft).to_string();
        if text.len() > SIZE_LIMIT {
            return Err("A draft can have at most 4 MB.".into());
        }
        Self::file(toolbox)?.write(text.as_bytes())?;
        Ok(result.into())
    }

    /// Returns the names of the sections that the draft has.
    pub(super) fn section_names(&self) -> Vec<&String> {
        self.sections.keys().collect()
    }

    /// Returns what keeps the draft from being a valid plan.
    pub(super) fn errors(&self, toolbox: &Toolbox) -> Vec<String> {
        let text = json!(self.sections).to_string();
        let contract = toolbox.artifacts.contract(Contract::PLAN);
        let errors = contract.and_then(|contract| ralph_artifact::read(contract, &text).err());
        errors.unwrap_or_default()
    }
}
