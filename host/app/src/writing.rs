//! Short runs in which an agent writes one text for the user: a PRD, a task or a commit message.

use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_compat::loop_dir::slug;
use ralph_config::{Flags, Mode};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic, RunResult};
use ralph_workspace::ConfinedFiles;
use serde_json::Value;

use crate::app::App;
use crate::run::{FinishedRun, PreparedRun, RunDisplay, RunSpec};
use crate::setup::back_up;
use crate::stored_run::StoredRun;

/// Where a commit message is kept, relative to the project.
pub const COMMIT_MESSAGE_FILE: &str = ".agent/tmp/commit-message.txt";

/// Chooses the path of a new PRD, given a file or a directory. It is never a file that exists.
pub fn new_prd_path(out: &Path, request: &str) -> Result<PathBuf, Diagnostic> {
    let is_free = |path: &Path| path.symlink_metadata().is_err();
    let is_json = out
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("json"));
    let path = if is_json || out.is_file() {
        out.to_owned()
    } else if is_free(&out.join("prd.json")) {
        out.join("prd.json")
    } else {
        let name = slug(request, 6).unwrap_or("new".to_owned());
        out.join(format!("prd-{name}.json"))
    };
    if is_free(&path) {
        return Ok(path);
    }
    let message = format!("`{}` already exists", path.display());
    Err(Diagnostic::new(
        message,
        "Move it away, or name another file with `--out`.",
    ))
}

/// Has an agent write the PRD at `path`, for the request that is the task of `flags`.
pub fn write_prd(
    app: &App,
    mut flags: Flags,
    path: &Path,
    display: &dyn RunDisplay,
) -> Result<RunResult, Diagnostic> {
    flags.mode = Mode::Prd(path.to_owned());
    crate::agents::choice::ask_on_first_use(app, &flags)?;
    let prepared = PreparedRun::new(app, RunSpec::load(app, flags)?)?;
    // The sandbox can allow only a directory that exists.
    if let Some(directory) = path
        .parent()
        .filter(|it| !it.starts_with(&app.project.root))
    {
        fs::create_dir_all(directory)?;
    }
    Ok(prepared.run(display)?.result)
}

/// The end of a run that was to write a text.
pub struct Written {
    /// How the run ended.
    pub result: RunResult,
    /// The text, if the run has succeeded and saved one.
    pub text: Option<String>,
}

/// Has an agent turn the task of `flags`, which is only an idea, into the project's task file.
/// With `should_back_up`, it backs that file up first.
pub fn write_task(
    app: &App,
    mut flags: Flags,
    should_back_up: bool,
    display: &dyn RunDisplay,
) -> Result<Written, Diagnostic> {
    flags.mode = Mode::Spec;
    let path = flags.task_file().to_owned();
    let spec = RunSpec::load(app, flags)?;
    let contract = spec.workflow.contracts().next().cloned();
    let finished = PreparedRun::new(app, spec)?.run(display)?;
    let artifact = accepted_artifact(&finished, "product_spec")?;
    let text = contract
        .zip(artifact)
        .map(|(contract, it)| ralph_artifact::templates::handoff(&contract, &it));
    if let Some(text) = &text {
        let files = ConfinedFiles::open(&app.project.root)?;
        if should_back_up {
            let backup = back_up(&files, &path)?;
            app.note(format!(
                "Your `{}` is kept as `{}`.",
                path.display(),
                backup.display()
            ));
        }
        files.write(&path, format!("{text}\n").as_bytes())?;
    }
    let result = finished.result;
    Ok(Written { result, text })
}

/// Has an agent write a message for the user's own changes. With `should_commit` the run commits
/// them, and otherwise the message is saved in [`COMMIT_MESSAGE_FILE`].
pub fn write_commit_message(
    app: &App,
    mut flags: Flags,
    should_commit: bool,
    display: &dyn RunDisplay,
) -> Result<Written, Diagnostic> {
    flags.mode = Mode::Message {
        commits: should_commit,
    };
    let mut spec = RunSpec::load(app, flags)?;
    let workflow = &mut spec.workflow;
    let own_files = [".agent/tmp", ".agent/checkpoint.json"];
    workflow.own_files.extend(own_files.map(Into::into));
    if !spec.flags.checks.is_empty() {
        app.warn("`--check` has no effect here: your own changes are committed as they are");
    }
    let left_out = list(
        app.repository(&workflow.sandbox)?
            .uncommitted(&workflow.config_files)?,
    );
    if should_commit && !left_out.is_empty() {
        app.warn(format!(
            "ralph's own configuration is left for you to commit: {left_out}"
        ));
    }
    let finished = PreparedRun::new(app, spec)?.run(display)?;
    let artifact = accepted_artifact(&finished, "commit_message")?;
    let to_save = artifact.filter(|_| !should_commit);
    let text = to_save.map(|it| message_text(&it));
    let files = ConfinedFiles::open(&app.project.root)?;
    if finished.result == RunResult::Success {
        files.clear(COMMIT_MESSAGE_FILE.as_ref())?;
    }
    if let Some(text) = &text {
        files.write(COMMIT_MESSAGE_FILE.as_ref(), format!("{text}\n").as_bytes())?;
    }
    let result = finished.result;
    Ok(Written { result, text })
}

/// Reads the message that [`write_commit_message`] has saved.
pub fn saved_commit_message(app: &App) -> Result<String, Diagnostic> {
    let files = ConfinedFiles::open(&app.project.root)?;
    let hint = "`ralph --generate-commit-msg` writes one.";
    let bytes = files.read(COMMIT_MESSAGE_FILE.as_ref(), DOCUMENT_LIMIT)?;
    let bytes = bytes.ok_or(Diagnostic::new("there is no commit message", hint))?;
    Ok(ralph_model::text::decode(&bytes))
}

fn message_text(artifact: &Value) -> String {
    if artifact["type"] == "skip"
        && let Some(reason) = artifact["reason"].as_str()
    {
        return format!("SKIP: {reason}");
    }
    let keys = "subject body body_summary body_details body_footer".split(' ');
    Vec::from_iter(keys.filter_map(|key| artifact[key].as_str()).map(str::trim)).join("\n\n")
}

/// The artifact of one kind that a run has accepted, if the run has succeeded.
fn accepted_artifact(run: &FinishedRun, kind: &str) -> Result<Option<Value>, Diagnostic> {
    match &run.dir {
        Some(dir) if run.result == RunResult::Success => {
            Ok(StoredRun::read(dir.clone())?.artifact(kind)?)
        }
        _ => Ok(None),
    }
}
