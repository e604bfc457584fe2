//! The user's checkout: what they do in it, and how the run delivers to it.

use std::sync::Arc;
use std::time::Duration;

use ralph_model::checkout::{CommitDelivery, Destination};
use ralph_model::text::list;
use ralph_model::{Commit, CommitId, Halt};

use crate::machine::Machine;
use crate::repository::{Files, StoredCommit, apply, copy_file};

/// The user, who may act at any time.
#[derive(Clone)]
pub struct User(pub(crate) Arc<Machine>);

impl User {
    /// Saves a file, and leaves it uncommitted.
    pub fn write(&self, path: &str, text: &str) {
        self.0
            .state()
            .user
            .files
            .insert(path.to_owned(), text.to_owned());
    }

    /// Discards the uncommitted edit of a file.
    pub fn restore(&self, path: &str) {
        let state = &mut *self.0.state();
        copy_file(
            state.repository.files(&state.user.head),
            path,
            &mut state.user.files,
        );
    }

    /// Saves a file and commits it alone, as `user: PATH`.
    pub fn commit(&self, path: &str, text: &str) {
        let state = &mut *self.0.state();
        let mut files = state.repository.files(&state.user.head).clone();
        files.insert(path.to_owned(), text.to_owned());
        copy_file(&files, path, &mut state.user.files);
        state.user.head =
            state
                .repository
                .commit(&state.user.head, &format!("user: {path}"), files);
    }

    /// Runs a git command that holds the index's lock for so long.
    pub fn hold_lock(&self, length: Duration) {
        let mut state = self.0.state();
        state.locked_until = state.now() + length;
    }

    /// The files in their checkout.
    pub fn files(&self) -> Files {
        self.0.state().user.files.clone()
    }

    /// The commits on their branch, oldest first, without the empty one at its root.
    pub fn log(&self) -> Vec<StoredCommit> {
        let head = self.0.state().user.head.clone();
        self.log_to(&head)
    }

    /// The same for a branch that the run has made.
    pub fn log_of(&self, branch: &str) -> Option<Vec<StoredCommit>> {
        let tip = self.0.state().branches.get(branch).cloned();
        tip.map(|tip| self.log_to(&tip))
    }

    fn log_to(&self, tip: &CommitId) -> Vec<StoredCommit> {
        let repository = &self.0.state().repository;
        repository
            .history(tip)
            .iter()
            .skip(1)
            .map(|id| repository.get(id).clone())
            .collect()
    }
}

impl Destination for User {
    fn tip(&mut self) -> Result<Option<CommitId>, Halt> {
        Ok(Some(self.0.live()?.user.head.clone()))
    }

    fn contains(&mut self, commit: &CommitId, ancestor: &CommitId) -> Result<bool, Halt> {
        Ok(self.0.live()?.repository.contains(commit, ancestor))
    }

    fn find(&mut self, commit: &CommitId) -> Result<Option<Commit>, Halt> {
        let state = self.0.live()?;
        let is_there = state.repository.contains(&state.user.head, commit);
        Ok(is_there.then(|| state.repository.describe(commit)))
    }

    /// It leaves the backlog's file alone, which the engine writes itself.
    fn deliver(&mut self, commit: &CommitId) -> Result<CommitDelivery, Halt> {
        let state = &mut *self.0.live()?;
        if state.repository.contains(&state.user.head, commit) {
            return Ok(CommitDelivery::Delivered);
        }
        if !state.repository.contains(commit, &state.user.head) {
            return Ok(CommitDelivery::Obstructed(
                "your branch has other commits".to_owned(),
            ));
        }
        if state.now() < state.locked_until {
            return Ok(CommitDelivery::Locked);
        }
        let before = self.0.tracked(state.repository.files(&state.user.head));
        let after = self.0.tracked(state.repository.files(commit));
        let mut files = state.user.files.clone();
        let conflicts = apply(&before, &after, &mut files);
        if !conflicts.is_empty() {
            return Ok(CommitDelivery::Obstructed(format!(
                "you have changed {}",
                list(conflicts)
            )));
        }
        state.user.files = files;
        state.user.head = commit.clone();
        Ok(CommitDelivery::Delivered)
    }

    fn keep_branch(&mut self, label: Option<&str>, commit: &CommitId) -> Result<String, Halt> {
        let name = label.map_or_else(
            || "ralph/run".to_owned(),
            |label| format!("ralph/run-{label}"),
        );
        self.0.live()?.branches.insert(name.clone(), commit.clone());
        Ok(name)
    }

    fn has_branch(&mut self, name: &str) -> Result<bool, Halt> {
        Ok(self.0.live()?.branches.contains_key(name))
    }

    /// This user never rewrites history, so it goes by the commits' ids.
    fn taken_back(&mut self, commits: &[CommitId]) -> Result<Vec<CommitId>, Halt> {
        let state = self.0.live()?;
        let is_gone = |commit: &&CommitId| !state.repository.contains(&state.user.head, commit);
        Ok(commits.iter().filter(is_gone).cloned().collect())
    }

    fn is_checked_out(&mut self) -> Result<bool, Halt> {
        Ok(true)
    }

    fn backlog_at(&mut self, commit: &CommitId) -> Result<Option<Vec<u8>>, Halt> {
        let state = self.0.live()?;
        let text = self
            .0
            .backlog
            .as_ref()
            .and_then(|path| state.repository.files(commit).get(path));
        Ok(text.cloned().map(String::into_bytes))
    }

    fn reset_backlog(&mut self) -> Result<(), Halt> {
        let state = &mut *self.0.live()?;
        if let Some(path) = &self.0.backlog {
            copy_file(
                state.repository.files(&state.user.head),
                path,
                &mut state.user.files,
            );
        }
        Ok(())
    }
}
