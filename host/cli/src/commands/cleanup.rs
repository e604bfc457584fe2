//! `ralph cleanup`: removes what parallel workers have left.

use ralph_config::Mode;
use ralph_model::text::count;
use ralph_model::{Problem, SandboxSettings};

use crate::args::CleanupArgs;
use crate::exit::Status;
use crate::machine::{Machine, resolve};
use crate::site::Site;
use crate::{ask, display};

const FOLDER: &str = ".agent/workers";

pub(crate) fn run(args: &CleanupArgs) -> Result<Status, Problem> {
    let machine = Machine::here()?;
    let folder = machine.project.root.join(FOLDER);
    if resolve(&folder) != folder {
        return Err(Problem::new(format!("a link leads `{FOLDER}` elsewhere"), "Remove the link."));
    }
    let mut left: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
    left.sort_by_key(|it| it.file_name());
    left.iter().for_each(|it| display::line(&format!("{FOLDER}/{}", it.file_name().display())));
    if left.is_empty() || args.dry_run {
        display::note(&format!("{} would be removed.", count(left.len(), "folder")));
        return Ok(Status::Done);
    }
    let _lock = Site::within(&machine, &machine.sandbox(&SandboxSettings::default())?, &[], false)?
        .lock(&machine, &Mode::Pipeline)?;
    if !args.force && !ask::agrees("Remove them?") {
        return Err(Problem::new(
            "nothing was removed",
            "Confirm at a terminal, or give `--force`.",
        ));
    }
    for entry in &left {
        if entry.file_type()?.is_dir() {
            fs_err::remove_dir_all(entry.path())
        } else {
            fs_err::remove_file(entry.path())
        }?;
    }
    display::note(&format!("Removed {}.", count(left.len(), "folder")));
    Ok(Status::Done)
}
