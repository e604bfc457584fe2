//! Tools that only acknowledge a call. The call itself is in the transcript, and is a sign of work.

use crate::arguments::Arguments;
use crate::artifacts::submitted;
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

/// `declare_complete`: acknowledges the end of the work, unless the artifact is still missing.
pub(crate) fn declare_complete(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let summary = arguments.text("summary")?;
    if let Some(contract) = toolbox.artifacts.awaited()
        && submitted(toolbox, contract).is_none()
    {
        let kind = &contract.kind;
        let advice = "`ralph_submit_artifact` does that.";
        return Err(format!("The `{kind}` has not been handed in. {advice}").into());
    }
    Ok(format!("Task declared complete: {summary}").into())
}

/// `report_progress`: acknowledges a status.
pub(crate) fn report_progress(_: &Toolbox, arguments: &Arguments) -> ToolResult {
    Ok(format!("Progress noted: {}", arguments.text("status")?).into())
}

/// `coordinate`: acknowledges an action on a work unit.
pub(crate) fn coordinate(_: &Toolbox, arguments: &Arguments) -> ToolResult {
    Ok(format!("Action noted: {}", arguments.text("action")?).into())
}
