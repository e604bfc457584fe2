//! Handing in.

use std::path::PathBuf;

use ralph_artifact as artifact;
use ralph_model::ports::ProjectFiles;
use ralph_model::{Contract, DOCUMENT_LIMIT, text};
use ralph_process::secrets;
use serde_json::Value;

use crate::Toolbox;
use crate::arguments::Arguments;
use crate::reply::Answer;

/// What can be handed in, and where.
pub struct Desk {
    pub contracts: Vec<Contract>,
    /// In a run, the engine takes an artifact from its file and stores it.
    pub is_in_run: bool,
    /// The run's last accepted plan.
    pub plan: Option<Value>,
    /// The file of the plan's draft.
    pub draft: PathBuf,
    /// `analysis_decision` stands for this drain's.
    pub drain: String,
}

impl Desk {
    pub(crate) fn takes_plan(&self) -> bool {
        self.contract("plan").is_some()
    }

    pub(crate) fn contract(&self, kind: &str) -> Option<&Contract> {
        self.contracts.iter().find(|it| it.kind == kind)
    }

    pub(crate) fn awaited(&self) -> Option<&Contract> {
        self.contracts.first().filter(|_| self.is_in_run)
    }

    fn find(&self, kind: &str) -> Answer<&Contract> {
        let by_alias = || match kind {
            "" => self.awaited(),
            "commit" | "skip" => self.contract("commit_message"),
            "analysis_decision" => self
                .awaited()
                .or(self.contract(&format!("{}_decision", self.drain))),
            _ => None,
        };
        let kinds = || text::list(self.contracts.iter().map(|it| &it.kind));
        self.contract(kind)
            .or_else(by_alias)
            .ok_or_else(|| format!("`artifact_type` must be among {}.", kinds()).into())
    }
}

impl Toolbox {
    pub(crate) fn submit(&self, arguments: &Arguments) -> Answer {
        self.hand_in(
            self.desk.find(arguments.text("artifact_type")?)?,
            &arguments.0["content"],
        )
    }

    pub(crate) fn hand_in(&self, contract: &Contract, content: &Value) -> Answer {
        let (kind, written) = (
            &contract.kind,
            content
                .as_str()
                .map_or_else(|| content.to_string(), String::from),
        );
        let content = artifact::read(contract, &secrets::mask(&written)).map_err(|faults| {
            format!("The `{kind}` artifact is not valid: {}.\n\nCorrect it, and hand it in again. Its schema:\n{}", faults.join(";\n"), contract.schema)
        })?;
        let files = match self.desk.is_in_run {
            true => vec![(contract.path.clone(), format!("{content:#}\n"))],
            false => artifact::files(contract, &content, jiff::Timestamp::now()),
        };
        let _editing = crate::lock(&self.state.editing);
        for (path, text) in files {
            self.locate_own(path.as_ref())?.write(text.as_bytes())?;
        }
        Ok(format!("Artifact submitted: {kind}").into())
    }

    /// What is in its file, if that is valid.
    pub(crate) fn submitted(&self, contract: &Contract) -> Option<Value> {
        let place = self.locate_own(contract.path.as_ref()).ok()?;
        artifact::read(
            contract,
            &text::decode(&place.files.read(&place.path, DOCUMENT_LIMIT).ok()??),
        )
        .ok()
    }
}
