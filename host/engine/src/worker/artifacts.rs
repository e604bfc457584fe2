//! Accepts, stores and clears artifacts: the JSON documents that agents hand in. An accepted one is
//! kept in the journal, and written to its files.

use std::path::Path;

use ralph_model::{
    Contract, DOCUMENT_LIMIT, Diagnostic, Halt, Step, Submission, WorkPhase, WorkerId, text,
};
use serde_json::Value;

use super::Worker;

/// Returns the latest accepted artifact of a type, from the journal, which no agent can edit.
pub(crate) fn latest(worker: &Worker, kind: &str) -> Result<Option<Value>, Halt> {
    let stored = worker.state.artifact(kind);
    stored.map(|stored| worker.load(stored)).transpose()
}

/// Removes the files that an earlier run has left.
pub(crate) fn clear_all(worker: &Worker) -> Result<(), Halt> {
    for contract in worker.workflow.contracts() {
        remove(worker, contract, contract.files())?;
    }
    Ok(())
}

/// Removes what a phase must not find on entry.
pub(super) fn clear_stale(worker: &mut Worker, work: &WorkPhase) -> Result<(), Halt> {
    let loops_back = worker.state().path.loops_back;
    if let Some(contract) = &work.artifact {
        remove(worker, contract, contract.files())?;
        if !loops_back && contract.history.as_ref().is_some_and(|it| it.clears) {
            let versions = earlier_versions(worker, contract);
            remove(worker, contract, versions.iter().map(String::as_str))?;
        }
    }
    let mut kinds = work.clears.clone();
    kinds.retain(|kind| !loops_back && worker.state().artifact(kind).is_some());
    if kinds.is_empty() {
        return Ok(());
    }
    for contract in worker.workflow.contracts() {
        if kinds.contains(&contract.kind) {
            remove(worker, contract, contract.files())?;
        }
    }
    worker.record(Step::ArtifactsCleared { kinds })
}

/// Returns the files that hold an artifact's earlier versions, oldest first.
pub(super) fn earlier_versions(worker: &Worker, contract: &Contract) -> Vec<String> {
    let Some(history) = &contract.history else {
        return Vec::new();
    };
    let names = worker.files().list(&history.directory);
    let path = |name| history.directory.join(name).display().to_string();
    names.into_iter().map(path).collect()
}

/// Removes some of a contract's files. A deliverable in the user's checkout is theirs, and stays.
pub(super) fn remove<'a>(
    worker: &Worker,
    contract: &Contract,
    paths: impl IntoIterator<Item = &'a str>,
) -> Result<(), Halt> {
    let in_the_way = |error| {
        Diagnostic::new(
            format!("failed to clear the way for an artifact: {error}"),
            "Remove what is in the way. No link may lead out of the project.",
        )
    };
    for path in paths.into_iter().map(Path::new) {
        worker.files().clear(path).map_err(in_the_way)?;
        if !contract.is_deliverable && is_mirrored(worker, path) {
            let users = &worker.context.project_files;
            users.clear(path).map_err(in_the_way)?;
        }
    }
    Ok(())
}

/// Reads and accepts the file that the agent was told to write.
pub(super) fn collect(worker: &mut Worker, contract: &Contract) -> Result<Submission, Halt> {
    match worker.files().read(contract.path.as_ref(), DOCUMENT_LIMIT) {
        Ok(Some(bytes)) => accept(worker, contract, &text::decode(&bytes)),
        Ok(None) => Ok(Submission::Missing(format!(
            "The `{}` artifact is missing.\n\n\
             Write it to `{}`, as JSON that fits this schema:\n\n{}",
            contract.kind,
            worker.files().absolute(contract.path.as_ref()).display(),
            contract.schema,
        ))),
        Err(error) => Ok(invalid(worker, contract, &[error.to_string()])),
    }
}

/// Validates an artifact and, if it is sound, keeps it.
pub(super) fn accept(
    worker: &mut Worker,
    contract: &Contract,
    text: &str,
) -> Result<Submission, Halt> {
    let content = match ralph_artifact::read(contract, &(worker.context().mask)(text)) {
        Ok(content) => content,
        Err(errors) => return Ok(invalid(worker, contract, &errors)),
    };
    write(worker, contract, &content)?;
    let stored = worker.store(&content)?;
    worker.record(Step::ArtifactAccepted {
        kind: contract.kind.clone(),
        content: stored,
    })?;
    Ok(Submission::Accepted(content))
}

/// Makes the submission that tells the agent what to correct.
fn invalid(worker: &Worker, contract: &Contract, errors: &[String]) -> Submission {
    Submission::Invalid(format!(
        "The `{}` artifact is not valid: {}.\n\nCorrect `{}`, keeping what was right.",
        contract.kind,
        errors.join(";\n"),
        worker.files().absolute(contract.path.as_ref()).display(),
    ))
}

/// Writes an accepted artifact's files: the JSON, any handoff and any version for the history.
fn write(worker: &Worker, contract: &Contract, content: &Value) -> Result<(), Halt> {
    let context = &worker.context;
    let mut files = ralph_artifact::files(contract, content, context.clock.now());
    if let Some(history) = &contract.history {
        let name = format!("{}-{:04}.json", context.run, worker.state.progress.attempt);
        let path = history.directory.join(name).display().to_string();
        files.push((path, files[0].1.clone()));
    }
    for (name, text) in &files {
        let path = Path::new(name);
        worker.files().write(path, text.as_bytes())?;
        if !is_mirrored(worker, path) {
            continue;
        }
        // A deliverable must not replace a file that the user has made meanwhile.
        if contract.is_deliverable
            && let Some(users) = context.project_files.read(path, DOCUMENT_LIMIT)?
            && users != text.as_bytes()
        {
            let message = format!("`{name}` was made while the agent was writing it");
            return Err(Diagnostic::new(message, "Move it away, and use `ralph resume`.").into());
        }
        context.project_files.write(path, text.as_bytes())?;
    }
    Ok(())
}

/// Whether the user's checkout is to have this artifact's file, as well as the worker's copy.
fn is_mirrored(worker: &Worker, path: &Path) -> bool {
    worker.id == WorkerId::Lead
        && !worker.workflow().keeps_artifacts
        && worker.env.tree.has_copy_of(path)
}
