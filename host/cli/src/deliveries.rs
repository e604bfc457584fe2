//! What a run had delivered to the user at each of its steps, for `ralph undo`.

use std::collections::BTreeSet;

use ralph_journal::RunDir;
use ralph_model::{CommitId, Diagnostic, Step};
use ralph_workspace::Deliveries;

use crate::target::Target;

#[derive(PartialEq)]
enum Event {
    Commit(CommitId),
    Patch(String),
    /// The digests of the backlog before and after an update of the run's own.
    Backlog([String; 2]),
    /// An undo back to this step.
    Undo(u64),
}

/// The events of one run's journal that changed the user's checkout, each with its step.
pub(crate) struct DeliveryLog {
    events: Vec<(u64, Event)>,
    /// The commits that have reached the user's branch.
    delivered: BTreeSet<CommitId>,
}

impl DeliveryLog {
    pub(crate) fn read(dir: &RunDir) -> Result<Self, Diagnostic> {
        let mut events = Vec::new();
        let mut delivered = BTreeSet::new();
        let mut waiting = Vec::new();
        let mut backlog = None;
        dir.read(|record| match record.step {
            Step::Committed { commits } => {
                for id in commits.into_iter().map(|commit| commit.id) {
                    events.push((record.seq, Event::Commit(id.clone())));
                    waiting.push(id);
                }
            }
            Step::Delivered { .. } => delivered.extend(waiting.drain(..)),
            Step::ChangesDelivered { patch } => events.push((record.seq, Event::Patch(patch))),
            // The content that is read next is the user's doing.
            Step::BacklogEdited { .. } => backlog = None,
            Step::BacklogRead { blob } => {
                let before = backlog.replace(blob.clone());
                events.extend(before.map(|before| (record.seq, Event::Backlog([before, blob]))));
            }
            Step::Undone { to, .. } => events.push((record.seq, Event::Undo(to))),
            _ => {}
        })?;
        // In format 1, commits were made on the branch itself.
        delivered.extend(waiting.into_iter().filter(|_| !Target::is_saved_in(dir)));
        Ok(Self { events, delivered })
    }

    /// What has to be removed, and what added, to get from one step to another.
    pub(crate) fn between(&self, from: u64, to: u64) -> [Deliveries; 2] {
        self.differing(from, to).map(|events| {
            let mut deliveries = Deliveries::default();
            for event in events {
                match event {
                    Event::Commit(id) => deliveries
                        .commits
                        .push((id.clone(), self.delivered.contains(id))),
                    Event::Patch(id) => deliveries.patches.push(id.clone()),
                    Event::Backlog(_) | Event::Undo(_) => {}
                }
            }
            deliveries
        })
    }

    /// The changes to the backlog that lead from one step to another, each as its content before
    /// and after. They leave out the user's own edits.
    pub(crate) fn backlog_changes(
        &self,
        dir: &RunDir,
        from: u64,
        to: u64,
    ) -> Result<Vec<[Vec<u8>; 2]>, Diagnostic> {
        let [removed, added] = self.differing(from, to);
        let events = removed
            .into_iter()
            .rev()
            .map(|it| (it, true))
            .chain(added.into_iter().map(|it| (it, false)));
        let mut changes: Vec<[&String; 2]> = Vec::new();
        for (event, is_reversed) in events {
            let Event::Backlog([old, new]) = event else {
                continue;
            };
            let [before, after] = if is_reversed { [new, old] } else { [old, new] };
            match changes.last_mut() {
                Some([_, end]) if *end == before => *end = after,
                _ => changes.push([before, after]),
            }
        }
        changes
            .into_iter()
            .map(|[before, after]| Ok([dir.blob(before)?, dir.blob(after)?]))
            .collect()
    }

    /// The events that are in force only at the first step, and only at the second.
    fn differing(&self, from: u64, to: u64) -> [Vec<&Event>; 2] {
        let [from, to] = [from, to].map(|step| self.in_force(step));
        let shared = from
            .iter()
            .zip(&to)
            .take_while(|(one, other)| one == other)
            .count();
        [from, to].map(|mut events| events.split_off(shared))
    }

    /// The events up to a step that no undo had taken back by then.
    fn in_force(&self, step: u64) -> Vec<&Event> {
        let mut limit = step;
        let mut events = Vec::new();
        for (at, event) in self.events.iter().rev() {
            match event {
                _ if *at > limit => {}
                Event::Undo(to) => limit = *to,
                _ => events.push(event),
            }
        }
        events.reverse();
        events
    }
}
