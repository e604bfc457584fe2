//! `ralph undo`: takes a run's work back out of the user's checkout, or lists the steps to go to.

use jiff::tz::TimeZone;
use ralph_app::undo;
use ralph_app::undo::{UndoPoint, UndoPreview};
use ralph_model::Diagnostic;
use ralph_model::text::{count, head, list};
use serde_json::json;

use crate::args::UndoArgs;
use crate::exit::{CommandResult, Status};
use crate::{ask, display, terminal};

pub(crate) fn run(args: &UndoArgs) -> CommandResult {
    let app = terminal::app()?;
    ralph_app::follow_move(&app)?;
    let run = app.find_run(args.subject.id.as_deref())?;
    let format = args.subject.format;
    if args.list {
        let row = |point: UndoPoint| {
            let at = point.at.to_zoned_datetime(TimeZone::system());
            let time = at.strftime("%d %b %H:%M:%S").to_string();
            [point.step.to_string(), time, point.description]
        };
        let headings = ["Step", "Time", "The work tree at"];
        format.table(headings, undo::points(&run)?, row);
        return Ok(Status::Done);
    }
    let id = &run.id;
    let ask = |preview: UndoPreview<'_>| confirm(id, &preview);
    let (point, restored) = undo::undo(&app, &run, args.to, (!args.yes).then_some(&ask))?;
    let not_restored = &restored.not_restored;
    if !not_restored.is_empty() {
        display::warning(&format!(
            "too large for a snapshot, or in a repository of its own, so not put back: {}. What an \
             undo has taken away is under `{}`",
            list(not_restored),
            run.path.join("shelves").display()
        ));
    }
    let json = json!({
        "run": id, "step": point.step, "reference": restored.reference, "shelf": restored.shelf,
        "not_restored": not_restored,
    });
    format.json_or_else(&json, || {
        let point = describe(id, &point);
        display::line(&format!("The run's work is as it was at {point}."));
        if let Some(reference) = &restored.reference {
            display::line(&format!(
                "The commits that were checked out are at `{reference}`."
            ));
        }
        if let Some(shelf) = &restored.shelf {
            let path = shelf.directory.display();
            display::line(&format!("The files that were replaced are in `{path}`."));
        }
        display::line(&format!("`ralph undo {id}` takes this back."));
    });
    Ok(if not_restored.is_empty() {
        Status::Done
    } else {
        Status::WorkLeft
    })
}

fn describe(run: &str, point: &UndoPoint) -> String {
    format!("step {} of run {run}: {}", point.step, point.description)
}

/// Says what an undo would change, and asks whether to go on.
fn confirm(run: &str, preview: &UndoPreview<'_>) -> Result<(), Diagnostic> {
    let plan = &preview.plan;
    display::note(&format!(
        "This goes back to {}.",
        describe(run, preview.point)
    ));
    if plan.moves_head {
        let branch = plan.branch.as_deref().unwrap_or("HEAD");
        let commit = plan
            .head
            .as_ref()
            .map_or("no commit", |id| head(id.as_str(), 7));
        display::note(&format!("`{branch}` goes to {commit}."));
    }
    let effect = if preview.is_in_place {
        "whoever last changed them"
    } else {
        "and keeps what you have changed since"
    };
    let files = count(plan.paths.len(), "file");
    display::note(&format!(
        "It changes {files}, {effect}: {}",
        list(&plan.paths)
    ));
    if ask::agrees("Go on? Another `ralph undo` takes it back.") {
        return Ok(());
    }
    let hint = "To undo without being asked, add `--yes`.";
    Err(Diagnostic::new("nothing was undone", hint))
}
