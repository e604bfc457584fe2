//! What routers and guards may read of a run. Their calls are not journalled; only their verdicts
//! are.

use std::path::{Component, Path};

use ralph_model::checkout::{FileReading, ReadRequest};
use ralph_model::ports::RunHost;
use ralph_model::{ChangedFile, Counter, Halt, Patch, PluginUse, Since, WorkItem};
use serde_json::{Value, json};

use super::checks::CheckRunner;
use super::{Worker, artifacts};

/// A worker, as one plugin sees it.
pub(super) struct RunView<'a> {
    pub worker: &'a mut Worker,
    plugin: &'a PluginUse,
}

impl<'a> RunView<'a> {
    pub(super) fn new(worker: &'a mut Worker, plugin: &'a PluginUse) -> Self {
        Self { worker, plugin }
    }

    /// Makes "since the run began" mean "since the story began", for a phase that is shown one
    /// story as a whole run.
    fn narrowed(&self, since: Since) -> Since {
        if since == Since::Run && self.worker.is_in_added_story_phase() {
            Since::Accepted
        } else {
            since
        }
    }
}

impl RunHost for RunView<'_> {
    fn id(&self) -> String {
        self.worker.context.run.to_string()
    }

    fn item(&self) -> Result<Option<WorkItem>, Halt> {
        if let Some(unit) = self.worker.state.unit() {
            return Ok(Some(WorkItem {
                id: unit.id.clone(),
                title: unit.description.clone(),
                details: json!({"folders": unit.directories, "depends_on": unit.needs}),
            }));
        }
        let Some((story, details)) = self.worker.state.story_with_details() else {
            self.worker.context.observer.no_item();
            return Ok(None);
        };
        let mut details: Value = self.worker.load(details)?;
        if details.is_object()
            && let Some(spec) = self.worker.workflow.backlog()
        {
            let path = spec
                .origin
                .path()
                .map(|it| self.worker.files().absolute(it));
            details["backlog"] = match path {
                Some(path) => path.to_string_lossy().into(),
                None => spec.origin.place("".as_ref()).into(),
            };
        }
        Ok(Some(WorkItem {
            id: story.id.to_string(),
            title: story.title.clone(),
            details,
        }))
    }

    fn task(&self) -> String {
        self.worker.task()
    }

    fn directory(&self) -> String {
        let project = self.worker.files().absolute("".as_ref());
        // Going through the components drops the trailing slash.
        project.components().as_path().display().to_string()
    }

    fn phase_name(&self) -> String {
        self.worker.phase_name().into()
    }

    fn settings(&self) -> Value {
        self.plugin.settings.clone()
    }

    fn counters(&self) -> Vec<Counter> {
        let specs = &self.worker.workflow.counters;
        self.worker.state.path.counters.with_caps(specs)
    }

    fn feedback(&self) -> Option<String> {
        self.worker.state.feedback.clone()
    }

    fn artifact(&mut self, kind: &str) -> Result<Option<Value>, Halt> {
        artifacts::latest(self.worker, kind)
    }

    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt> {
        let since = self.narrowed(since);
        self.worker.tree().changes(since)
    }

    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt> {
        let since = self.narrowed(since);
        self.worker.tree().patches(since)
    }

    fn pending_commits(&mut self) -> Result<u32, Halt> {
        Ok(u32::try_from(self.worker.tree().pending_commits()?.len()).unwrap_or(u32::MAX))
    }

    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt> {
        self.worker.tree().pending_patches()
    }

    fn checks_pass(&mut self) -> Result<bool, Halt> {
        CheckRunner::new(self.worker).have_passed()
    }

    fn read_file(&mut self, request: ReadRequest<'_>) -> Result<FileReading, Halt> {
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if request.path.is_empty() || !Path::new(request.path).components().all(is_plain) {
            return Ok(request.refusal("a path is from the project, and has no `..`"));
        }
        self.worker.env.plugin_files.read_text(request)
    }
}
