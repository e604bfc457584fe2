//! `--branch`, `--worktree` and `--pr`: chooses the branch that a run is to work on.

use ralph_config::{Configuration, Delivery, Flags, Mode};
use ralph_model::text::list;
use ralph_model::{Diagnostic, digest};
use ralph_workspace::Repository;

use crate::args::BranchArgs;
use crate::machine::AppContext;
use crate::pull_request::Forge;
use crate::site::RunCheckout;
use crate::{display, target};

const PREFIX: &str = "ralph/";

/// It comes before the run's files are read, since the branch may have others.
/// `of_backlog` gives the PRD's own branch.
pub(crate) fn enter(
    machine: &AppContext,
    args: &BranchArgs,
    flags: &Flags,
    of_backlog: impl FnOnce() -> Result<Option<String>, Diagnostic>,
) -> Result<Option<Delivery>, Diagnostic> {
    if !args.is_given() {
        return Ok(None);
    }
    let sandbox = machine.sandbox(&Configuration::read(&machine.project, flags)?.sandbox())?;
    let site = RunCheckout::within(machine, &sandbox, &[], true)?;
    let Some(repository) = &site.repository else {
        unreachable!("`within` has required one")
    };
    let _lock = (!args.worktree)
        .then(|| site.claim(machine, &Mode::Pipeline))
        .transpose()?;
    let current = repository.branch()?;
    let named = args
        .branch
        .clone()
        .flatten()
        .map_or_else(of_backlog, |it| Ok(Some(it)))?;
    let branch = match (named, &current) {
        (Some(name), _) => name,
        // Several may begin in one second.
        (None, _) if args.worktree => format!("{}-{:04x}", new_name(), fastrand::u16(..)),
        (None, Some(it))
            if it.starts_with(PREFIX) || (args.branch.is_none() && !repository.is_trunk(it)?) =>
        {
            it.clone()
        }
        (None, _) => new_name(),
    };
    if args.pr {
        Forge::find(repository, &branch)?;
    }
    let is_elsewhere = current.as_ref() != Some(&branch);
    let name = digest(
        [
            site.root.as_os_str().as_encoded_bytes(),
            b"\0",
            branch.as_bytes(),
        ]
        .concat(),
    );
    let worktree = args
        .worktree
        .then(|| target::worktree_path(machine, &name[..12]));
    match (args.worktree, is_elsewhere) {
        (true, false) => {
            return Err(Diagnostic::new(
                format!("your checkout is on `{branch}`, which `--worktree` would change"),
                "Leave out `--worktree`, or name another branch with `--branch`.",
            ));
        }
        (true, true) => warn_of_uncommitted(repository)?,
        (false, true) => {
            repository.switch_to(&branch)?;
            display::note(&format!("The checkout is now on the branch `{branch}`."));
        }
        (false, false) => {}
    }
    Ok(Some(Delivery {
        branch,
        base: current.filter(|_| is_elsewhere),
        opens_request: args.pr,
        worktree,
    }))
}

fn new_name() -> String {
    format!(
        "{PREFIX}{}",
        jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")
    )
}

fn warn_of_uncommitted(repository: &Repository) -> Result<(), Diagnostic> {
    let paths = repository.changed_files()?;
    if !paths.is_empty() {
        display::warning(&format!(
            "with `--worktree` the run will not have your uncommitted changes to {}",
            list(paths)
        ));
    }
    Ok(())
}

/// Refuses to go on in a checkout that has left the run's branch.
pub(crate) fn check(
    repository: &Repository,
    Delivery { branch, .. }: &Delivery,
) -> Result<(), Diagnostic> {
    if repository.branch()?.as_ref() == Some(branch) {
        return Ok(());
    }
    Err(Diagnostic::new(
        format!("this run works on the branch `{branch}`, and the checkout has left it"),
        "Go back to it with `git switch`.",
    ))
}
