//! Notes on a remote: short texts, each at a reference of its own, that change only from the
//! version that the writer has seen. Processes on different machines can lock with them.

use ralph_model::CommitId;

use super::objects::text;
use super::remote::{GitRemote, PUSH, Transport, succeeded};
use super::repository::Repository;
use crate::error::Result;

/// A note on a remote.
#[derive(Debug, Clone, PartialEq)]
pub struct RemoteNote {
    /// The commit whose message it is.
    pub version: CommitId,
    /// Its text.
    pub text: String,
}

/// Notes on a remote.
impl Repository {
    /// Reads the note at a reference, and fetches the commit that it keeps.
    pub fn read_note(&self, remote: &GitRemote, reference: &str) -> Result<Option<RemoteNote>> {
        let Some(version) = self.fetch_reference(remote, reference)? else {
            return Ok(None);
        };
        let words = "rev-list -1 --no-commit-header --format=%B";
        let text = self.git.text(words, &[&version])?;
        Ok(Some(RemoteNote { version, text }))
    }

    /// Writes a note in place of the version `expected`, or of none. The remote also gets the
    /// commit `keeps`. Returns the new version, or `None` if the remote has another than was
    /// expected.
    pub fn write_note(
        &self,
        remote: &GitRemote,
        reference: &str,
        expected: Option<&CommitId>,
        note: &str,
        keeps: Option<&CommitId>,
    ) -> Result<Option<CommitId>> {
        let tree = text(&self.git.run_with_stdin("mktree", b"")?);
        let git = self.git.as_author("ralph", "ralph@localhost");
        let version = git.commit_tree(&tree, &Vec::from_iter(keeps), note)?;
        let transport = self.transport(remote);
        // A lock is released after an interruption too, but an upload may take long.
        let transport = transport.uninterrupted(keeps.is_none());
        let has_changed = self.swap(&transport, remote, reference, expected, Some(&version))?;
        Ok(has_changed.then_some(version))
    }

    /// Deletes a note if it has the version `expected`, and returns whether it had.
    pub fn delete_note(
        &self,
        remote: &GitRemote,
        reference: &str,
        expected: &CommitId,
    ) -> Result<bool> {
        let transport = self.transport(remote).uninterrupted(true);
        self.swap(&transport, remote, reference, Some(expected), None)
    }

    fn swap(
        &self,
        transport: &Transport<'_>,
        remote: &GitRemote,
        reference: &str,
        expected: Option<&CommitId>,
        new: Option<&CommitId>,
    ) -> Result<bool> {
        let lease = expected.map_or("", CommitId::as_str);
        let lease = format!("--force-with-lease={reference}:{lease}");
        let refspec = format!("{}:{reference}", new.map_or("", CommitId::as_str));
        let output = transport.run(PUSH, &[&lease, "--", &remote.url, &refspec])?;
        let said = text(&output.stdout);
        // Of two pushes at the same moment, it is the server that refuses one.
        if said.contains("\t[rejected]")
            || (said.contains("\t[remote rejected]")
                && self.fetch_reference(remote, reference)?.as_ref() != expected)
        {
            return Ok(false);
        }
        succeeded("push", &output).map(|()| true)
    }
}
