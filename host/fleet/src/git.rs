//! What coordination needs of git, and the clone that provides it.

use std::sync::Mutex;

use ralph_app::forge::Connection;
use ralph_model::{CommitId, Diagnostic};
use ralph_util::lock;
use ralph_workspace::{Pushed, RemoteNote, Repository};

use crate::error::Result;

/// One of the two repositories of a request. They are the same unless it comes from a fork.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Side {
    /// The one that has the issues and the requests.
    Base,
    /// The one that is pushed to.
    Head,
}

/// A clone and its remotes. Pushes and notes go to [`Side::Head`].
pub(crate) trait Git: Send + Sync {
    /// Fetches a branch, and returns its tip if it exists.
    fn fetch(&self, side: Side, branch: &str) -> Result<Option<CommitId>>;
    /// Whether merging two commits that have been fetched would leave conflicts.
    fn conflicts(&self, head: &CommitId, base: &CommitId) -> Result<bool>;
    /// Fast-forwards a branch that is at `expected`. One that has the commit already counts as
    /// done.
    fn push(&self, commit: &CommitId, branch: &str, expected: Option<&CommitId>) -> Result<Pushed>;
    /// Reads the note at a reference, and fetches the commit that it keeps.
    fn read_note(&self, reference: &str) -> Result<Option<RemoteNote>>;
    /// Replaces the note of the version `expected`. Returns the new version, or `None` if somebody
    /// else has been quicker.
    fn write_note(
        &self,
        reference: &str,
        expected: Option<&CommitId>,
        text: &str,
        keeps: Option<&CommitId>,
    ) -> Result<Option<CommitId>>;
    /// Deletes a note if it has the version `expected`, and returns whether it had.
    fn delete_note(&self, reference: &str, expected: &CommitId) -> Result<bool>;
    /// Deletes one of the clone's own branches, if it exists.
    fn delete_local_branch(&self, branch: &str) -> Result<()>;
}

/// Opens or makes a clone.
pub(crate) type OpenClone = Box<dyn Fn() -> Result<Repository, Diagnostic> + Send + Sync>;

/// A clone that is opened when it is first needed, since most steps need none.
pub(crate) struct LazyClone {
    pub open: OpenClone,
    pub opened: Mutex<Option<Repository>>,
    pub base: Connection,
    pub head: Connection,
}

impl LazyClone {
    fn repository(&self) -> Result<Repository> {
        let mut opened = lock(&self.opened);
        let repository = opened.take().map_or_else(|| (self.open)(), Ok)?;
        Ok(opened.insert(repository).clone())
    }
}

impl Git for LazyClone {
    fn fetch(&self, side: Side, branch: &str) -> Result<Option<CommitId>> {
        let remote = match side {
            Side::Base => self.base.remote(),
            Side::Head => self.head.remote(),
        };
        Ok(self.repository()?.fetch_branch(&remote, branch)?)
    }

    fn conflicts(&self, head: &CommitId, base: &CommitId) -> Result<bool> {
        Ok(self.repository()?.would_conflict(head, base)?)
    }

    fn push(&self, commit: &CommitId, branch: &str, expected: Option<&CommitId>) -> Result<Pushed> {
        let repository = self.repository()?;
        let pushed = repository.push_commit(&self.head.remote(), commit, branch, expected)?;
        // Somebody may have built on an earlier push of ours, whose answer was lost.
        if matches!(pushed, Pushed::BranchMoved)
            && let Some(tip) = repository.fetch_branch(&self.head.remote(), branch)?
            && repository.descends_from(&tip, commit)?
        {
            return Ok(Pushed::Done);
        }
        Ok(pushed)
    }

    fn read_note(&self, reference: &str) -> Result<Option<RemoteNote>> {
        Ok(self
            .repository()?
            .read_note(&self.head.remote(), reference)?)
    }

    fn write_note(
        &self,
        reference: &str,
        expected: Option<&CommitId>,
        text: &str,
        keeps: Option<&CommitId>,
    ) -> Result<Option<CommitId>> {
        let repository = self.repository()?;
        Ok(repository.write_note(&self.head.remote(), reference, expected, text, keeps)?)
    }

    fn delete_note(&self, reference: &str, expected: &CommitId) -> Result<bool> {
        let repository = self.repository()?;
        Ok(repository.delete_note(&self.head.remote(), reference, expected)?)
    }

    fn delete_local_branch(&self, branch: &str) -> Result<()> {
        Ok(self.repository()?.set_own_branch(branch, None)?)
    }
}
