//! `ralph stop` and `ralph remove`.

use fs_err as fs;
use ralph_app::{loops, runner_of, stop};
use ralph_compat::loop_dir::LoopDir;

use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

/// Stops the loop or run with this id, or else each of the project's runs.
pub(crate) fn stop(id: Option<&str>) -> CommandResult {
    let app = terminal::app_without_plugins()?;
    if let Some(dir) = app.find_loop(id)? {
        return remove(&dir.id, /* keep_files */ true);
    }
    let mut runs = match id {
        Some(_) => vec![app.find_run(id)?],
        None => app.project_runs().collect(),
    };
    runs.retain(|run| runner_of(run).is_some());
    for run in &runs {
        stop::run(run);
        let id = &run.id;
        display::line(&format!(
            "Run {id} is stopped. `ralph resume {id}` carries on."
        ));
    }
    if runs.is_empty() {
        display::note("No run is going on.");
    }
    if id.is_none() {
        display::note("A schedule goes on until you give its loop's id.");
    }
    Ok(Status::Done)
}

/// Stops a loop and, unless `keep_files` is set, deletes its directory.
pub(crate) fn remove(id: &str, keep_files: bool) -> CommandResult {
    let app = terminal::app_without_plugins()?;
    let dir = LoopDir::find(&app.home, id)?;
    loops::stop(&app, &dir)?;
    let id = &dir.id;
    if keep_files {
        let status = dir.state()?.status;
        let path = dir.path.display();
        display::line(&format!(
            "Loop `{id}` is {status}. Its files are in `{path}`."
        ));
    } else {
        fs::remove_dir_all(&dir.path)?;
        display::line(&format!("Removed loop `{id}`."));
    }
    Ok(Status::Done)
}
