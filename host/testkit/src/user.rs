//! The simulated user: what they do to their checkout and to the run, and how the run delivers
//! work to them.

use std::sync::Arc;
use std::time::Duration;

use ralph_model::checkout::{CommitDelivery, Destination};
use ralph_model::ports::Inbox;
use ralph_model::text::list;
use ralph_model::{Commit, CommitId, Halt, Message};

use crate::machine::Machine;
use crate::repository::{Files, StoredCommit, apply, copy_file};

/// The person who started the run. They may act at any time, also from within a script.
#[derive(Clone)]
pub struct User(pub(crate) Arc<Machine>);

impl User {
    /// Saves a file, and leaves it uncommitted.
    pub fn write(&self, path: &str, text: &str) {
        let files = &mut self.0.state().user.files;
        files.insert(path.to_owned(), text.to_owned());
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

    /// Saves a file and commits it alone, with the subject `user: PATH`.
    pub fn commit(&self, path: &str, text: &str) {
        let file = Files::from([(path.to_owned(), text.to_owned())]);
        self.commit_files(&format!("user: {path}"), file);
    }

    /// Saves some files and commits only those.
    pub fn commit_files(&self, subject: &str, changed: Files) {
        let state = &mut *self.0.state();
        let mut files = state.repository.files(&state.user.head).clone();
        files.extend(changed.clone());
        state.user.files.extend(changed);
        state.user.head = state.repository.commit(&state.user.head, subject, files);
    }

    /// Starts a git command that holds the index's lock for this long.
    pub fn hold_lock(&self, length: Duration) {
        let mut state = self.0.state();
        state.locked_until = state.now + length;
    }

    /// Lets time pass. A script calls this to be slow.
    pub fn wait(&self, length: Duration) {
        self.0.state().now += length;
    }

    /// Sends the run a message, as `ralph steer` and `ralph answer` do.
    pub fn send(&self, message: Message) {
        self.0.state().inbox.push(message);
    }

    /// Asks the run to stop, as Ctrl-C does.
    pub fn interrupt(&self) {
        self.0.state().is_interrupted = true;
        self.0.changed.notify_all();
    }

    /// Kills the run's process.
    pub fn kill(&self) {
        self.0.state().is_killed = true;
        self.0.changed.notify_all();
    }

    /// Returns the files in the user's checkout.
    pub fn files(&self) -> Files {
        self.0.state().user.files.clone()
    }

    /// Returns the commits on the user's branch, oldest first, without the empty one at its root.
    pub fn log(&self) -> Vec<StoredCommit> {
        let head = self.0.state().user.head.clone();
        self.log_to(&head)
    }

    /// Returns the commits on a branch or other reference that the run has made, like
    /// [`Self::log`].
    pub fn log_of(&self, reference: &str) -> Option<Vec<StoredCommit>> {
        let tip = self.0.state().references.get(reference).cloned()?;
        Some(self.log_to(&tip))
    }

    /// Returns whether the run has a backlog, and the user's latest commit holds it.
    pub(crate) fn has_committed_backlog(&self) -> bool {
        let state = self.0.state();
        let files = state.repository.files(&state.user.head);
        let backlog = self.0.backlog.as_ref();
        backlog.is_some_and(|path| files.contains_key(path))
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

impl Inbox for User {
    fn messages(&self) -> Vec<(String, Message)> {
        let ids = (1_u32..).map(|number| number.to_string());
        ids.zip(self.0.state().inbox.clone()).collect()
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

    /// Fast-forwards the user's branch and files, except the backlog, which the engine writes.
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
        if state.now < state.locked_until {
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
        let name = match label {
            Some(label) => format!("ralph/run-{label}"),
            None => "ralph/run".to_owned(),
        };
        self.0
            .live()?
            .references
            .insert(name.clone(), commit.clone());
        Ok(name)
    }

    fn has_branch(&mut self, name: &str) -> Result<bool, Halt> {
        Ok(self.0.live()?.references.contains_key(name))
    }

    /// Goes by the commits' ids alone, since this user never rewrites history.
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
        let Some(path) = &self.0.backlog else {
            return Ok(None);
        };
        let text = state.repository.files(commit).get(path);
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
