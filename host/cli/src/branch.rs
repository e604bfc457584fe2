//! `--branch`: puts the checkout on the branch that a run is to work on.

use ralph_config::{Configuration, Delivery, Flags, Mode};
use ralph_model::Problem;
use ralph_workspace::Repository;

use crate::args::BranchArgs;
use crate::display;
use crate::machine::Machine;
use crate::pull_request::Forge;
use crate::site::Site;

const PREFIX: &str = "ralph/";

/// It comes before the run's files are read, since the branch may have others.
/// `of_backlog` gives the PRD's own branch.
pub(crate) fn enter(
    machine: &Machine,
    args: &BranchArgs,
    flags: &Flags,
    of_backlog: impl FnOnce() -> Result<Option<String>, Problem>,
) -> Result<Option<Delivery>, Problem> {
    if args.branch.is_none() && !args.pr {
        return Ok(None);
    }
    let sandbox = machine.sandbox(&Configuration::read(&machine.project, flags)?.sandbox())?;
    let site = Site::within(machine, &sandbox, &[], true)?;
    let Some(repository) = &site.repository else { unreachable!("`within` has required one") };
    let (_lock, current) = (site.claim(machine, &Mode::Pipeline)?, repository.branch()?);
    let named = args.branch.clone().flatten().map_or_else(of_backlog, |it| Ok(Some(it)))?;
    let branch = match (named, &current) {
        (Some(name), _) => name,
        (None, Some(it))
            if it.starts_with(PREFIX) || (args.branch.is_none() && !repository.is_trunk(it)?) =>
        {
            it.clone()
        }
        (None, _) => format!("{PREFIX}{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")),
    };
    if args.pr {
        Forge::find(repository, &branch)?;
    }
    let is_elsewhere = current.as_ref() != Some(&branch);
    if is_elsewhere {
        repository.switch_to(&branch)?;
        display::note(&format!("The checkout is now on the branch `{branch}`."));
    }
    Ok(Some(Delivery { branch, base: current.filter(|_| is_elsewhere), opens_request: args.pr }))
}

/// For a run that is taken up again.
pub(crate) fn check(
    repository: &Repository,
    Delivery { branch, .. }: &Delivery,
) -> Result<(), Problem> {
    if repository.branch()?.as_ref() == Some(branch) {
        return Ok(());
    }
    Err(Problem::new(
        format!("this run works on the branch `{branch}`, and the checkout has left it"),
        "Go back to it with `git switch`.",
    ))
}
