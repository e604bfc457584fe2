//! The tool that hands in an artifact, which is validated at once so that the agent can correct it.

use ralph_model::{Contract, DOCUMENT_LIMIT, text};
use ralph_process::secrets;
use ralph_util::lock;
use serde_json::Value;

use crate::arguments::Arguments;
use crate::files::paths::ConfinedPath;
use crate::reply::ToolResult;
use crate::toolbox::{ArtifactContext, Toolbox};

/// `ralph_submit_artifact`: validates an artifact, and writes it to its file.
pub(crate) fn submit(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let contract = find_contract(&toolbox.artifacts, arguments.text("artifact_type")?)?;
    hand_in(toolbox, contract, &arguments.0["content"])
}

/// Validates `content`, which is JSON or a string that holds it, and writes the artifact's files.
pub(crate) fn hand_in(toolbox: &Toolbox, contract: &Contract, content: &Value) -> ToolResult {
    let kind = &contract.kind;
    let written = match content {
        Value::String(text) => text,
        json => &json.to_string(),
    };
    let content = ralph_artifact::read(contract, &secrets::mask(written)).map_err(|errors| {
        format!(
            "The `{kind}` artifact is not valid: {}.\n\n\
             Correct it, and hand it in again. Its schema:\n{}",
            errors.join(";\n"),
            contract.schema
        )
    })?;
    let files = if toolbox.artifacts.is_in_run {
        vec![(contract.path.clone(), format!("{content:#}\n"))]
    } else {
        ralph_artifact::files(contract, &content, jiff::Timestamp::now())
    };
    let _editing = lock(&toolbox.state.editing);
    for (path, text) in files {
        ConfinedPath::named_by_host(toolbox, path.as_ref())?.write(text.as_bytes())?;
    }
    Ok(format!("Artifact submitted: {kind}").into())
}

/// Returns the artifact that is in the contract's file, if there is a valid one.
pub(crate) fn submitted(toolbox: &Toolbox, contract: &Contract) -> Option<Value> {
    let file = ConfinedPath::named_by_host(toolbox, contract.path.as_ref()).ok()?;
    let bytes = file.read(DOCUMENT_LIMIT).ok()??;
    ralph_artifact::read(contract, &text::decode(&bytes)).ok()
}

/// Finds the contract for a type of artifact, which may be named by an alias or, in a run, not at
/// all.
fn find_contract<'a>(artifacts: &'a ArtifactContext, kind: &str) -> ToolResult<&'a Contract> {
    let found = artifacts.contract(kind).or_else(|| match kind {
        "" => artifacts.awaited(),
        "commit" | "skip" => artifacts.contract("commit_message"),
        "analysis_decision" => {
            let drains_own = artifacts.contract(&format!("{}_decision", artifacts.drain));
            artifacts.awaited().or(drains_own)
        }
        _ => None,
    });
    found.ok_or_else(|| {
        let kinds = text::list(artifacts.contracts.iter().map(|it| &it.kind));
        format!("`artifact_type` must be among {kinds}.").into()
    })
}
