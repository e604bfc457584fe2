//! What routers and guards may read. They are not replayed; only their verdicts are kept.

use ralph_model::ports::RunHost;
use ralph_model::{ChangedFile, Counter, Halt, Patch, PluginUse, Since, WorkItem};
use serde_json::{Value, json};

use super::checks::CheckRunner;
use super::{Worker, artifacts};

/// A worker, as one plugin sees it.
pub(super) struct RunView<'a> {
    worker: &'a mut Worker,
    plugin: &'a PluginUse,
}

impl<'a> RunView<'a> {
    pub(super) fn new(worker: &'a mut Worker, plugin: &'a PluginUse) -> Self {
        Self { worker, plugin }
    }

    fn narrowed(&self, since: Since) -> Since {
        if since == Since::Run && self.worker.is_in_added_story_phase() {
            Since::Accepted
        } else {
            since
        }
    }

    pub(super) fn worker(&mut self) -> &mut Worker {
        self.worker
    }
}

impl RunHost for RunView<'_> {
    fn id(&self) -> String {
        self.worker.context().run.clone()
    }

    fn item(&self) -> Result<Option<WorkItem>, Halt> {
        let state = self.worker.state();
        if let Some(unit) = state.unit() {
            let details = json!({"folders": unit.directories, "depends_on": unit.needs});
            let title = unit.description.clone();
            return Ok(Some(WorkItem {
                id: unit.id.clone(),
                title,
                details,
            }));
        }
        let details = state
            .iteration()
            .and_then(|iteration| iteration.details.as_ref());
        let Some((story, details)) = state.story().zip(details) else {
            return Ok(None);
        };
        let mut details: Value = self.worker.load(details)?;
        if let Some((details, spec)) = details
            .as_object_mut()
            .zip(self.worker.workflow().backlog())
        {
            let path = self.worker.files().absolute(&spec.path);
            details.insert("backlog".to_owned(), path.to_string_lossy().into());
        }
        Ok(Some(WorkItem {
            id: story.id.clone(),
            title: story.title.clone(),
            details,
        }))
    }

    fn task(&self) -> String {
        self.worker.task()
    }

    fn directory(&self) -> String {
        self.worker
            .files()
            .absolute("".as_ref())
            .components()
            .as_path()
            .display()
            .to_string()
    }

    fn phase_name(&self) -> String {
        self.worker.phase_name()
    }

    fn settings(&self) -> Value {
        self.plugin.settings.clone()
    }

    fn counters(&self) -> Vec<Counter> {
        self.worker
            .state()
            .path()
            .counters()
            .with_caps(&self.worker.workflow().counters)
    }

    fn feedback(&self) -> Option<String> {
        self.worker.state().feedback().map(String::from)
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
}
