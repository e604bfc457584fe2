//! `ralph cleanup`: removes the checkouts and the workers' directories that runs have left.

use ralph_app::cleanup::Leftovers;
use ralph_model::Diagnostic;
use ralph_model::text::count;

use crate::args::CleanupArgs;
use crate::exit::{CommandResult, Status};
use crate::{ask, display, terminal};

pub(crate) fn run(args: &CleanupArgs) -> CommandResult {
    let app = terminal::app()?;
    let leftovers = Leftovers::find(&app)?;
    let paths = leftovers.paths();
    for path in &paths {
        display::line(&app.relative(path));
    }
    let how_many = count(paths.len(), "folder");
    if paths.is_empty() || args.dry_run {
        display::note(&format!("{how_many} would be removed."));
        return Ok(Status::Done);
    }
    leftovers.remove(|| {
        let question = "Remove them, with all that is uncommitted in them? Branches stay.";
        if args.force || ask::agrees(question) {
            return Ok(());
        }
        let hint = "Confirm at a terminal, or give `--force`.";
        Err(Diagnostic::new("nothing was removed", hint))
    })?;
    display::note(&format!("Removed {how_many}."));
    Ok(Status::Done)
}
