//! `--generate-commit` and its kin: an agent's message for the user's own changes.

use ralph_config::{Flags, Mode};
use ralph_model::ports::ProjectFiles;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic, RunResult, text};
use ralph_workspace::ConfinedFiles;

use crate::args::Format;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::machine::AppContext;
use crate::session::Session;
use crate::{display, workflow};

const FILE: &str = ".agent/tmp/commit-message.txt";

pub(crate) fn run(flags: Flags, format: Format) -> Result<Status, Diagnostic> {
    let (machine, commits) = (
        AppContext::here()?,
        flags.mode == Mode::Message { commits: true },
    );
    let mut workflow = workflow::load(&machine, &flags, None)?;
    workflow
        .own_files
        .extend([".agent/tmp", ".agent/checkpoint.json"].map(Into::into));
    if !flags.checks.is_empty() {
        display::warning(
            "`--check` has no effect here: your own changes are committed as they are",
        );
    }
    let left_out = machine
        .repository(&workflow.sandbox)?
        .uncommitted(&workflow.config_files)?;
    if commits && !left_out.is_empty() {
        display::warning(&format!(
            "ralph's own configuration is left for you to commit: {}",
            text::list(left_out)
        ));
    }
    let result = Session::prepare(&machine, workflow, flags)?.start(format)?;
    if result != RunResult::Success {
        return Ok(result.into());
    }
    let (files, artifact) = (
        ConfinedFiles::open(&machine.project.root)?,
        StoredRun::read(machine.find_run(None)?)?.artifact("commit_message")?,
    );
    files.clear(FILE.as_ref())?;
    let Some(artifact) = artifact.filter(|_| !commits) else {
        return Ok(Status::Done);
    };
    let parts = [
        "subject",
        "body",
        "body_summary",
        "body_details",
        "body_footer",
    ]
    .into_iter()
    .filter_map(|it| artifact[it].as_str());
    let message = match artifact["reason"]
        .as_str()
        .filter(|_| artifact["type"] == "skip")
    {
        Some(reason) => format!("SKIP: {reason}"),
        None => parts.map(str::trim).collect::<Vec<_>>().join("\n\n"),
    };
    files.write(FILE.as_ref(), format!("{message}\n").as_bytes())?;
    if !format.json {
        display::line(&format!(
            "\n{message}\n\nIt is in `{FILE}`, for `git commit -F`."
        ));
    }
    Ok(Status::Done)
}

pub(crate) fn show() -> Result<Status, Diagnostic> {
    let message = ConfinedFiles::open(&AppContext::here()?.project.root)?
        .read(FILE.as_ref(), DOCUMENT_LIMIT)?;
    let message = message.ok_or_else(|| {
        Diagnostic::new(
            "there is no commit message",
            "`ralph --generate-commit-msg` writes one.",
        )
    })?;
    display::line(text::decode(&message).trim_end());
    Ok(Status::Done)
}
