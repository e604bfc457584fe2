//! Tools that only acknowledge. The call itself is in the transcript, and is a sign of work.

use crate::Toolbox;
use crate::arguments::Arguments;
use crate::reply::Answer;

impl Toolbox {
    pub(crate) fn declare_complete(&self, arguments: &Arguments) -> Answer {
        let summary = arguments.text("summary")?;
        match self.desk.awaited() {
            Some(contract) if self.submitted(contract).is_none() => Err(format!(
                "The `{}` has not been handed in. `ralph_submit_artifact` does that.",
                contract.kind
            )
            .into()),
            _ => Ok(format!("Task declared complete: {summary}").into()),
        }
    }

    pub(crate) fn report_progress(&self, arguments: &Arguments) -> Answer {
        Ok(format!("Progress noted: {}", arguments.text("status")?).into())
    }

    pub(crate) fn coordinate(&self, arguments: &Arguments) -> Answer {
        Ok(format!("Action noted: {}", arguments.text("action")?).into())
    }
}
