//! Puts a policy's prompt to a chain other than its phase's own, and leaves that one's conversation
//! and artifact as they were.

use std::path::Path;

use ralph_model::text::{headline, list};
use ralph_model::{Answer, Contract, DOCUMENT_LIMIT, Diagnostic, Halt, Step, WorkPhase};

use super::Worker;
use super::chain::AgentChain;

/// The class of work whose tools an agent gets if it may only read.
const READING_CLASS: &str = "review";

/// Returns the phase as the agents of the chain `name` are to see it.
pub(super) fn phase_for(work: &WorkPhase, name: &str, read_only: bool) -> Result<WorkPhase, Halt> {
    let refuse = |why: &str, hint: String| {
        let policy = &work.policy.name;
        let name = headline(name, 80);
        let message = format!("plugin `{policy}` asked the chain `{name}`, {why}");
        let hint = format!("{hint} Then use `ralph resume --reload`.");
        Err(Diagnostic::new(message, hint).into())
    };
    let Some(chain) = work.other_chains.get(name) else {
        let why = match list(work.other_chains.keys()).as_str() {
            "" => "and no chain is declared".to_owned(),
            known => format!("which is not declared; the chains are {known}"),
        };
        let hint = "Add it under `[agent_chains]`, or correct the plugin's settings.";
        return refuse(&why, hint.to_owned());
    };
    if chain.agents.is_empty() {
        let hint = "`ralph doctor` says what its agents lack.";
        return refuse("none of whose agents can run", hint.to_owned());
    }
    let may_edit = work.may_edit && !read_only;
    Ok(WorkPhase {
        chain: chain.clone(),
        artifact: None,
        may_edit,
        class: if may_edit { &work.class } else { READING_CLASS }.to_owned(),
        ..work.clone()
    })
}

/// Asks the chain `name`, for which [`phase_for`] has made `phase`.
pub(super) fn ask(
    worker: &mut Worker,
    phase: &WorkPhase,
    name: &str,
    prompt: &str,
) -> Result<Answer, Halt> {
    // After a crash this may have been recorded already.
    if worker.state().progress.other_chain().is_none() {
        worker.record(Step::ChainAsked {
            chain: name.to_owned(),
            may_edit: phase.may_edit,
        })?;
    }
    AgentChain::new(worker, phase).ask(prompt)
}

/// Stores the artifact's file as a blob, and returns its digest. Git ignores that file, so no
/// snapshot has it. One that cannot be read counts as missing.
pub(super) fn save_artifact(worker: &Worker, contract: &Contract) -> Result<Option<String>, Halt> {
    let content = worker.files().read(contract.path.as_ref(), DOCUMENT_LIMIT);
    let store = |content: Vec<u8>| worker.context.journal.put_blob(&content);
    Ok(content.unwrap_or_default().map(store).transpose()?)
}

/// Makes the artifact's file what it was when [`save_artifact`] returned `saved`.
pub(super) fn restore_artifact(
    worker: &Worker,
    contract: &Contract,
    saved: Option<&str>,
) -> Result<(), Halt> {
    let path = Path::new(&contract.path);
    let load = |blob| worker.context.journal.blob(blob);
    let before = saved.map(load).transpose()?;
    let now = worker.files().read(path, DOCUMENT_LIMIT);
    match before {
        _ if now.is_ok_and(|now| now == before) => Ok(()),
        Some(content) => Ok(worker.files().write(path, &content)?),
        None => Ok(worker.files().clear(path)?),
    }
}
