//! Works out from a journal what the run had delivered to the user at each of its steps.

use std::collections::BTreeSet;
use std::io;

use ralph_journal::RunDir;
use ralph_model::{CommitId, Diagnostic, Record, Step};
use ralph_workspace::Deliveries;

use crate::checkout::Target;

/// A change that a run has made to the user's checkout.
#[derive(PartialEq)]
enum Change {
    /// A commit.
    Commit(CommitId),
    /// A patch of uncommitted work, by its id.
    Patch(String),
    /// The run's own update of the backlog, as the digests of its content before and after.
    Backlog([String; 2]),
    /// An undo, back to the step with this number.
    Undo(u64),
}

/// The changes that one run has made to the user's checkout.
pub(super) struct DeliveryLog {
    /// Each change, with the number of its step.
    changes: Vec<(u64, Change)>,
    /// The commits that have reached the user's branch. Others wait on the run's.
    delivered: BTreeSet<CommitId>,
}

impl DeliveryLog {
    pub(super) fn read(run: &RunDir) -> Result<Self, Diagnostic> {
        let mut changes = Vec::new();
        let mut delivered = BTreeSet::new();
        let mut waiting = Vec::new();
        let mut backlog = None;
        run.read(|Record { seq, step, .. }| match step {
            Step::Committed { commits } => {
                for commit in commits {
                    waiting.push(commit.id.clone());
                    changes.push((seq, Change::Commit(commit.id)));
                }
            }
            Step::Delivered { .. } => delivered.extend(waiting.drain(..)),
            Step::ChangesDelivered { patch } => changes.push((seq, Change::Patch(patch))),
            // The content that is read next is the user's doing, and no change of the run's.
            Step::BacklogEdited { .. } => backlog = None,
            Step::BacklogRead { blob } => {
                if let Some(before) = backlog.replace(blob.clone()) {
                    changes.push((seq, Change::Backlog([before, blob])));
                }
            }
            Step::Undone { to, .. } => changes.push((seq, Change::Undo(to))),
            _ => {}
        })?;
        // In format 1, commits were made on the branch itself.
        if !Target::is_saved_in(run) {
            delivered.extend(waiting);
        }
        Ok(Self { changes, delivered })
    }

    /// What has to be removed, and then what added, to get from one step to another.
    pub(super) fn between(&self, from: u64, to: u64) -> [Deliveries; 2] {
        self.differing(from, to).map(|changes| {
            let mut deliveries = Deliveries::default();
            for change in changes {
                match change {
                    Change::Commit(id) => deliveries
                        .commits
                        .push((id.clone(), self.delivered.contains(id))),
                    Change::Patch(id) => deliveries.patches.push(id.clone()),
                    Change::Backlog(_) | Change::Undo(_) => {}
                }
            }
            deliveries
        })
    }

    /// The edits of the backlog that lead from one step to another, each as its content before and
    /// after. Edits in a row are joined, so there is a gap only where the user has made one.
    pub(super) fn backlog_edits(
        &self,
        run: &RunDir,
        from: u64,
        to: u64,
    ) -> io::Result<Vec<[Vec<u8>; 2]>> {
        let [removed, added] = self.differing(from, to);
        let backward = removed
            .into_iter()
            .rev()
            .filter_map(Change::backlog)
            .map(|[old, new]| [new, old]);
        let mut edits: Vec<[&String; 2]> = Vec::new();
        for [before, after] in backward.chain(added.into_iter().filter_map(Change::backlog)) {
            match edits.last_mut() {
                Some([_, end]) if *end == before => *end = after,
                _ => edits.push([before, after]),
            }
        }
        let load = |[before, after]: [&String; 2]| Ok([run.blob(before)?, run.blob(after)?]);
        edits.into_iter().map(load).collect()
    }

    /// The changes that are in force only at the step `from`, and those only at `to`.
    fn differing(&self, from: u64, to: u64) -> [Vec<&Change>; 2] {
        let [from, to] = [from, to].map(|step| self.in_force(step));
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        [from, to].map(|mut changes| changes.split_off(shared))
    }

    /// The changes up to a step that no undo had taken back by then, oldest first.
    fn in_force(&self, mut step: u64) -> Vec<&Change> {
        let mut changes = Vec::new();
        for (at, change) in self.changes.iter().rev() {
            match change {
                _ if *at > step => {}
                Change::Undo(to) => step = *to,
                _ => changes.push(change),
            }
        }
        changes.reverse();
        changes
    }
}

impl Change {
    fn backlog(&self) -> Option<[&String; 2]> {
        match self {
            Self::Backlog(digests) => Some(digests.each_ref()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undoing_an_undo_brings_its_changes_back() {
        let patch = |id: &str| Change::Patch(id.to_owned());
        let log = DeliveryLog {
            changes: vec![(2, patch("a")), (4, patch("b")), (7, Change::Undo(3))],
            delivered: BTreeSet::new(),
        };
        let patches = |from, to| log.between(from, to).map(|it| it.patches.join(" "));
        assert_eq!(patches(5, 1), ["a b", ""]);
        assert_eq!(patches(7, 1), ["a", ""]);
        assert_eq!(patches(7, 6), ["", "b"]);
    }
}
