//! What agents hand in: JSON that is validated, kept in the journal, and written out as Markdown.

use std::path::Path;
use std::sync::Arc;

use ralph_model::ports::ProjectFiles;
use ralph_model::{
    Contract, DOCUMENT_LIMIT, Diagnostic, Halt, History, Step, Submission, WorkPhase, WorkerId,
    text,
};
use serde_json::Value;

use super::Worker;

/// The latest accepted artifact of a type. It comes from the journal, which no agent can edit.
pub(crate) fn latest(worker: &Worker, kind: &str) -> Result<Option<Value>, Halt> {
    worker
        .state()
        .artifact(kind)
        .map(|stored| worker.load(stored))
        .transpose()
}

/// Removes the files that an earlier run has left.
pub(crate) fn clear_all(worker: &Worker) -> Result<(), Halt> {
    worker
        .workflow()
        .contracts()
        .try_for_each(|it| remove(worker, it, it.files()))
}

/// Removes what a phase must not find on entry.
pub(super) fn clear_stale(worker: &mut Worker, work: &WorkPhase) -> Result<(), Halt> {
    let loops_back = worker.state().path().loops_back();
    if let Some(contract) = &work.artifact {
        remove(worker, contract, contract.files())?;
        if contract
            .history
            .as_ref()
            .is_some_and(|history| history.clears)
            && !loops_back
        {
            let versions = earlier_versions(worker, contract);
            remove(worker, contract, versions.iter().map(String::as_str))?;
        }
    }
    let mut kinds = work.clears.clone();
    kinds.retain(|kind| !loops_back && worker.state().artifact(kind).is_some());
    if kinds.is_empty() {
        return Ok(());
    }
    for contract in worker
        .workflow()
        .contracts()
        .filter(|it| kinds.contains(&it.kind))
    {
        remove(worker, contract, contract.files())?;
    }
    worker.record(Step::ArtifactsCleared { kinds })
}

/// The files that hold earlier versions, oldest first.
pub(super) fn earlier_versions(worker: &Worker, contract: &Contract) -> Vec<String> {
    let Some(History { directory, .. }) = &contract.history else {
        return Vec::new();
    };
    worker
        .files()
        .list(directory)
        .iter()
        .map(|name| directory.join(name).display().to_string())
        .collect()
}

/// Removes some of a contract's files. A deliverable in the user's checkout is theirs, and stays.
pub(super) fn remove<'a>(
    worker: &Worker,
    contract: &Contract,
    paths: impl IntoIterator<Item = &'a str>,
) -> Result<(), Halt> {
    for path in paths.into_iter().map(Path::new) {
        let mirror = mirror(worker, path).filter(|_| !contract.is_deliverable);
        let removed = worker.files().clear(path);
        removed
            .and_then(|()| mirror.map_or(Ok(()), |files| files.clear(path)))
            .map_err(|error| {
                Diagnostic::new(
                    format!("failed to clear the way for an artifact: {error}"),
                    "Remove what is in the way. No link may lead out of the project.",
                )
            })?;
    }
    Ok(())
}

/// Reads and accepts the file that the agent was told to write.
pub(super) fn collect(worker: &mut Worker, contract: &Contract) -> Result<Submission, Halt> {
    match worker.files().read(contract.path.as_ref(), DOCUMENT_LIMIT) {
        Ok(Some(bytes)) => accept(worker, contract, &text::decode(&bytes)),
        Ok(None) => Ok(Submission::Missing(format!(
            "The `{}` artifact is missing.\n\nWrite it to `{}`, as JSON that fits this schema:\n\n{}",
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
        Err(faults) => return Ok(invalid(worker, contract, &faults)),
    };
    write(worker, contract, &content)?;
    let stored = worker.store(&content)?;
    worker.record(Step::ArtifactAccepted {
        kind: contract.kind.clone(),
        content: stored,
    })?;
    Ok(Submission::Accepted(content))
}

fn invalid(worker: &Worker, contract: &Contract, faults: &[String]) -> Submission {
    Submission::Invalid(format!(
        "The `{}` artifact is not valid: {}.\n\nCorrect `{}`, keeping what was right.",
        contract.kind,
        faults.join(";\n"),
        worker.files().absolute(contract.path.as_ref()).display(),
    ))
}

fn write(worker: &Worker, contract: &Contract, content: &Value) -> Result<(), Halt> {
    let context = worker.context();
    let mut files = ralph_artifact::files(contract, content, context.clock.now());
    if let Some(History { directory, .. }) = &contract.history {
        let name = format!(
            "{}-{:04}.json",
            context.run,
            worker.state().progress().attempt()
        );
        files.push((
            directory.join(name).display().to_string(),
            files[0].1.clone(),
        ));
    }
    for (path, text) in &files {
        let path = Path::new(path);
        worker.files().write(path, text.as_bytes())?;
        let Some(users) = mirror(worker, path) else {
            continue;
        };
        let earlier = contract
            .is_deliverable
            .then(|| users.read(path, DOCUMENT_LIMIT));
        if earlier
            .transpose()?
            .flatten()
            .is_some_and(|earlier| earlier != text.as_bytes())
        {
            let message = format!(
                "`{}` was made while the agent was writing it",
                path.display()
            );
            return Err(Diagnostic::new(message, "Move it away, and use `ralph resume`.").into());
        }
        users.write(path, text.as_bytes())?;
    }
    Ok(())
}

/// The user's files, if they are to show this artifact as well as the worker's own checkout.
fn mirror(worker: &Worker, path: &Path) -> Option<Arc<dyn ProjectFiles>> {
    let is_shown = worker.id() == WorkerId::Lead && worker.env().tree.has_copy_of(path);
    is_shown.then(|| Arc::clone(&worker.context().project_files))
}
