//! Has trackers read and change a backlog's file.

use std::path::{Component, Path, PathBuf};

use ralph_engine::{locate_error, unreadable_backlog};
use ralph_model::ports::{BacklogReading, Plugins, ProjectFiles};
use ralph_model::text::FileEncoding;
use ralph_model::{BACKLOG_LIMIT, Backlog, BacklogFileSpec, Diagnostic, StoryUpdate};
use ralph_workspace::ConfinedFiles;
use serde_json::{Map, Value};

use super::formats::Format;
use crate::app::App;

/// The most bytes of a file that a tracker reads besides the backlog.
const COMPANION_LIMIT: u64 = 1 << 20;

/// Reads the bytes of a backlog's file.
pub(super) fn content(app: &App, path: &Path) -> Result<Vec<u8>, Diagnostic> {
    let hint = "Name a PRD of up to 64 MiB with `--prd PATH`.";
    match ConfinedFiles::open(&app.project.root)?.read(path, BACKLOG_LIMIT) {
        Ok(Some(bytes)) => Ok(bytes),
        Ok(None) => Err(Diagnostic::new(
            format!("there is no file `{}`", path.display()),
            "Correct the path, or have a PRD written with `ralph prd`.",
        )),
        Err(error) => Err(Diagnostic::new(error.to_string(), hint)),
    }
}

/// Gathers all that a tracker may know of the file at `path`, besides its text.
pub(super) fn spec(
    app: &App,
    format: Format<'_>,
    settings: Map<String, Value>,
    path: &Path,
) -> Result<BacklogFileSpec, Diagnostic> {
    let root = &app.project.root;
    let files = ConfinedFiles::open(root)?;
    let directory = path.parent().unwrap_or(path);
    let mut spec = BacklogFileSpec {
        relative_path: path.strip_prefix(root).ok().map(Path::to_owned),
        settings,
        documents: documents(root, directory, format),
        ..BacklogFileSpec::new(format.name, path)
    };
    for name in &format.declared.companions {
        let Some(companion) = beside(root, directory, name) else {
            continue;
        };
        let hint = format!("The tracker `{}` needs that file.", format.name);
        let read = files.read(&companion, COMPANION_LIMIT);
        if let Some(bytes) = read.map_err(|error| Diagnostic::new(error.to_string(), hint))? {
            let text = FileEncoding::of(&bytes).decode(&bytes);
            spec.companions.insert(name.clone(), text);
        }
    }
    Ok(spec)
}

/// Returns the paths of a format's documents, for a backlog in `directory`.
pub(super) fn documents(root: &Path, directory: &Path, format: Format<'_>) -> Vec<PathBuf> {
    let names = format.declared.documents.iter();
    names.filter_map(|it| beside(root, directory, it)).collect()
}

/// Resolves a manifest's path from a backlog's directory, and returns it from the project if it
/// lies there. It may not leave the project or, for a backlog elsewhere, that directory's parent.
fn beside(root: &Path, directory: &Path, name: &str) -> Option<PathBuf> {
    let mut path = directory.to_owned();
    for component in Path::new(name).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    if directory.starts_with(root) {
        return path.strip_prefix(root).ok().map(Path::to_owned);
    }
    path.starts_with(directory.parent()?).then_some(path)
}

/// Offers a file to its tracker. Returns `None` if it is not in that tracker's format.
pub(super) fn offer(
    app: &App,
    spec: &BacklogFileSpec,
    is_chosen: bool,
    bytes: &[u8],
) -> Result<Option<Backlog>, Diagnostic> {
    let text = FileEncoding::of(bytes).decode(bytes);
    let backlog = match app.runtime.read_backlog(spec, is_chosen, &text)? {
        BacklogReading::Backlog(backlog) => backlog,
        BacklogReading::OtherFormat => return Ok(None),
        BacklogReading::Invalid(why) => return Err(unreadable_backlog(spec, &why)),
    };
    let Some(defect) = backlog.defect() else {
        return Ok(Some(backlog));
    };
    let hint = "A PRD needs from 1 to 100,000 stories, each with an id of its own.";
    Err(Diagnostic::new(locate_error(&spec.path, &defect), hint))
}

/// Has the tracker that was chosen for a file read it.
pub(super) fn parse(
    app: &App,
    spec: &BacklogFileSpec,
    bytes: &[u8],
) -> Result<Backlog, Diagnostic> {
    offer(app, spec, true, bytes)?.ok_or_else(|| {
        let why = format!("it is not in the format of the tracker `{}`", spec.tracker);
        let hint = "Name another tracker with `--tracker NAME`, or another file with `--prd PATH`.";
        Diagnostic::new(locate_error(&spec.path, &why), hint)
    })
}

/// Changes one story's status. No other byte of the file changes.
pub(super) fn update(
    app: &App,
    spec: &BacklogFileSpec,
    story: &str,
    update: StoryUpdate,
) -> Result<(), Diagnostic> {
    let bytes = content(app, &spec.path)?;
    let encoding = FileEncoding::of(&bytes);
    let text = encoding.decode(&bytes);
    let changed = encoding.encode(&app.runtime.update_story(spec, &text, story, update)?);
    parse(app, spec, &changed)?;
    if content(app, &spec.path)? != bytes {
        let message = "the backlog was changed just now";
        return Err(Diagnostic::new(message, "Try again."));
    }
    Ok(ConfinedFiles::open(&app.project.root)?.write(&spec.path, &changed)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifests_path_stays_near_the_backlog() {
        for (directory, name, expected) in [
            ("/p/a/tasks", "../state.json", Some("a/state.json")),
            ("/p/a", "./docs/", Some("a/docs")),
            ("/p", "../secret", None),
            ("/p/a", "/p/a/x", None),
            ("/q/a/tasks", "../state.json", Some("/q/a/state.json")),
            ("/q/a/tasks", "../../secret", None),
        ] {
            let found = beside(Path::new("/p"), Path::new(directory), name);
            assert_eq!(found, expected.map(PathBuf::from), "{directory} {name}");
        }
    }
}
