//! Gives a work source's items the statuses that go with an undo.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_journal::RunDir;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Record, Status, Step, Story, StoryId, StoryUpdate, Workflow};

use crate::app::App;
use crate::prd::source;

/// What a run has told its work source, and its undos.
#[derive(Default)]
struct ItemLog {
    /// Each story as it was before it was last claimed.
    stories: BTreeMap<StoryId, Story>,
    /// Whether each update has marked its item done, by the item and then by its step.
    updates: BTreeMap<StoryId, BTreeMap<u64, bool>>,
    /// The step that each undo went back to, by its own.
    undos: BTreeMap<u64, u64>,
}

impl ItemLog {
    fn add(&mut self, Record { seq, step, .. }: Record) {
        match step {
            Step::ClaimStarted { story } => _ = self.stories.insert(story.id.clone(), story),
            Step::UpdateDue { id, change } => {
                let is_done = change.update.status == Status::Done;
                self.updates.entry(id).or_default().insert(seq, is_done);
            }
            Step::Undone { to, .. } => _ = self.undos.insert(seq, to),
            _ => {}
        }
    }

    /// Whether the run had an item marked as done at a step.
    fn is_done_at(&self, id: &StoryId, mut step: u64) -> bool {
        let Some(updates) = self.updates.get(id) else {
            return false;
        };
        loop {
            let update = updates.range(..=step).next_back();
            match self.undos.range(..=step).next_back() {
                Some((undo, to)) if update.is_none_or(|(seq, _)| seq < undo) => step = *to,
                _ => return update.is_some_and(|(_, is_done)| *is_done),
            }
        }
    }
}

/// Reopens the items whose work has been taken out by going from the step `from` to `to`, and marks
/// as done those whose work is back. The files have been restored, so a failure is only a warning.
pub(super) fn follow(
    app: &App,
    run: &RunDir,
    workflow: &Workflow,
    [from, to]: [u64; 2],
) -> Result<(), Diagnostic> {
    let Some(spec) = workflow.work_source() else {
        return Ok(());
    };
    let mut log = ItemLog::default();
    run.read(|record| log.add(record))?;
    for (id, story) in &log.stories {
        let now = Timestamp::now();
        let (update, state) = match [from, to].map(|step| log.is_done_at(id, step)) {
            [true, false] => (StoryUpdate::reopening(story, now), "open"),
            [false, true] => (StoryUpdate::new(Status::Done, now), "done"),
            _ => continue,
        };
        if let Err(error) = source::update(app, spec, &workflow.sandbox, id, update) {
            let id = headline(id, 100);
            app.warn(format!(
                "{}. Mark `{id}` as {state} yourself",
                error.message
            ));
        }
    }
    Ok(())
}
