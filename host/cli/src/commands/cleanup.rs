//! `ralph cleanup`: removes the checkouts and the workers' directories that runs have left.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_config::Mode;
use ralph_model::text::count;
use ralph_model::{Diagnostic, WORKERS_DIR};
use ralph_process::real_path;
use ralph_workspace::{Slot, WorkTreeLock};

use crate::args::CleanupArgs;
use crate::exit::Status;
use crate::machine::AppContext;
use crate::site::RunCheckout;
use crate::{ask, display, target};

pub(crate) fn run(args: &CleanupArgs) -> Result<Status, Diagnostic> {
    let machine = AppContext::here()?;
    let site = RunCheckout::within(&machine, &machine.sandbox_for_git()?, &[], false)?;
    let directories = workers_dirs(&machine.project.root)?;
    let of_repository = |it: &PathBuf| {
        site.repository
            .as_ref()
            .is_some_and(|repository| repository.has_worktree(it))
    };
    let unused = |it: PathBuf| Some((WorkTreeLock::exclusive(&it).ok()??, it));
    let worktrees = Vec::from_iter(
        target::linked_worktrees(&machine, "")
            .into_iter()
            .map(|it| it.0)
            .filter(of_repository)
            .filter_map(unused),
    );
    let slots = Slot::unused(&machine.home, &site.root);
    let all = directories
        .iter()
        .chain(worktrees.iter().map(|it| &it.1))
        .map(AsRef::as_ref);
    let all = Vec::from_iter(
        all.chain(slots.iter().map(Slot::directory))
            .map(Path::to_owned),
    );
    for run in BTreeSet::from_iter(slots.iter().filter_map(Slot::run_with_unsaved_work)) {
        display::warning(&format!(
            "run {run} has unfinished work there, and would go back to its last snapshot"
        ));
    }
    all.iter().for_each(|it| {
        display::line(
            &it.strip_prefix(&machine.project.root)
                .unwrap_or(it)
                .to_string_lossy(),
        )
    });
    if all.is_empty() || args.dry_run {
        display::note(&format!("{} would be removed.", count(all.len(), "folder")));
        return Ok(Status::Done);
    }
    let _lock = (!directories.is_empty())
        .then(|| site.lock(&machine, &Mode::Pipeline))
        .transpose()?;
    if !args.force
        && !ask::agrees("Remove them, with all that is uncommitted in them? Branches stay.")
    {
        return Err(Diagnostic::new(
            "nothing was removed",
            "Confirm at a terminal, or give `--force`.",
        ));
    }
    for path in &directories {
        if path.symlink_metadata()?.is_dir() {
            fs::remove_dir_all(path)
        } else {
            fs::remove_file(path)
        }?;
    }
    for (_, directory) in &worktrees {
        fs::remove_dir_all(directory)?;
        site.repository
            .iter()
            .try_for_each(|it| it.forget_worktree(directory))?;
    }
    slots.into_iter().try_for_each(Slot::remove)?;
    display::note(&format!("Removed {}.", count(all.len(), "folder")));
    Ok(Status::Done)
}

fn workers_dirs(project: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let directory = project.join(WORKERS_DIR);
    if real_path(&directory) != directory {
        return Err(Diagnostic::new(
            format!("a link leads `{WORKERS_DIR}` elsewhere"),
            "Remove the link.",
        ));
    }
    let mut left = Vec::from_iter(
        directory
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path()),
    );
    left.sort();
    Ok(left)
}
