//! A project's notes and logs: which there are, and which file each name stands for.

use std::fs::File;
use std::path::{Path, PathBuf};

use ralph_config::Mode;
use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;
use serde_json::{Value, json};

use crate::project::Project;

const NOTE_LIMIT: u64 = 1 << 20;
const ATTEMPTS_LISTED: usize = 100;
const ATTEMPT_FILES: [(&str, &str); 3] = [
    ("stdout", "output"),
    ("stderr", "errors"),
    ("prompt.md", "prompt"),
];

impl Project<'_> {
    pub(crate) fn note(&self, name: &str) -> Value {
        let of_stories = self.paths.as_ref().and_then(|it| match name {
            "progress" => Some(&it.progress),
            "guardrails" => Some(&it.guardrails),
            _ => None,
        });
        let of_stories = of_stories.and_then(|path| Some((path.clone(), self.files_for(path)?)));
        let memory = self
            .recent_runs()
            .first()
            .filter(|_| name == "progress")
            .and_then(|it| match &it.summary.facts.flags.mode {
                Mode::Loop(flags) => Some((
                    flags.memory.clone(),
                    ConfinedFiles::open(flags.memory.parent()?).ok()?,
                )),
                _ => None,
            });
        let read = |(path, files): (PathBuf, ConfinedFiles)| {
            let text = files
                .excerpt(&path, NOTE_LIMIT)
                .ok()
                .filter(|it| !it.is_empty())?;
            Some(json!({"path": self.shown(&path), "text": text}))
        };
        memory
            .into_iter()
            .chain(of_stories)
            .find_map(read)
            .unwrap_or_default()
    }

    pub(crate) fn logs(&self, run: Option<&str>) -> Value {
        let mut logs = vec![
            ("activity".to_owned(), "Activity".to_owned()),
            ("errors".to_owned(), "Errors".to_owned()),
        ];
        let (recent, imported) = (self.recent_runs(), self.imported_runs());
        let id = run
            .or(recent.first().map(|it| it.dir.id.as_str()))
            .or(imported.last().map(|it| it.id.as_str()))
            .unwrap_or_default();
        let own = self
            .runs
            .iter()
            .find(|it| it.dir.id == id)
            .and_then(|it| self.run(it).ok());
        for entry in own
            .iter()
            .flat_map(|it| it.summary.facts.timeline.iter().rev())
            .filter(|it| it.attempt.is_some())
            .take(ATTEMPTS_LISTED)
        {
            logs.extend(ATTEMPT_FILES.map(|(file, label)| {
                (
                    format!("run/{id}/{}/{file}", entry.attempt.unwrap_or(0)),
                    format!("{}: {label}", entry.title),
                )
            }));
        }
        let iterations = imported
            .iter()
            .filter(|it| it.id == id)
            .flat_map(|it| it.timeline().into_iter().rev());
        logs.extend(
            iterations
                .filter_map(|it| Some((it.log?, it.title)))
                .take(ATTEMPTS_LISTED),
        );
        let listed = |(name, label): (String, String)| {
            let size = self.open_log(&name)?.metadata().ok()?.len();
            (size > 0).then(|| json!({"name": name, "label": label, "size": size}))
        };
        logs.into_iter().filter_map(listed).collect()
    }

    pub(crate) fn open_log(&self, name: &str) -> Option<File> {
        let in_project = |path: &Path| {
            self.files_for(path)?
                .open_file(path.strip_prefix(&self.root).unwrap_or(path))
                .ok()
                .map(|it| it.into_std())
        };
        match Vec::from_iter(name.split('/'))[..] {
            ["activity"] => in_project(&self.paths.as_ref()?.activity),
            ["errors"] => in_project(&self.paths.as_ref()?.errors),
            ["iteration", file] if file.starts_with("run-") && file.ends_with(".log") => {
                in_project(&self.paths.as_ref()?.runs.join(file))
            }
            ["run", id, number, file] if ATTEMPT_FILES.iter().any(|it| it.0 == file) => File::open(
                self.runs
                    .iter()
                    .find(|it| it.dir.id == id)?
                    .dir
                    .attempt(number.parse().ok()?)
                    .join(file),
            )
            .ok(),
            _ => None,
        }
    }

    /// A project's settings could name any file of the user's, so only one inside it is read.
    pub(crate) fn files_for(&self, path: &Path) -> Option<ConfinedFiles> {
        let is_inside =
            self.root.join(path).starts_with(&self.root) && path.iter().all(|it| it != "..");
        ConfinedFiles::open(&self.root).ok().filter(|_| is_inside)
    }
}
