//! Tells the run's commits from those that an agent has merged or fetched. Only the run's own are
//! ever signed, moved off the branch or reported.

use ralph_model::ports::ProjectFiles;
use ralph_model::{Commit, DOCUMENT_LIMIT, Diagnostic};

use crate::git::range;
use crate::{Result, Workspace};

impl Workspace {
    /// Notes the tips of all other branches, which an agent may merge but has not made.
    pub(crate) fn note_known_tips(&mut self) -> Result<()> {
        let format = "--format=%(if)%(HEAD)%(then)%(else)%(objectname)%(end)";
        let args = [
            "for-each-ref",
            format,
            "refs/heads",
            "refs/remotes",
            "refs/tags",
        ];
        self.ledger.known_tips = Some(self.store.put(&self.repository.git.run(&args)?)?);
        Ok(())
    }

    /// Keeps the starting commit, and what the user had staged, from an agent's `git gc`. The next
    /// run takes these references over.
    pub(crate) fn pin_start(&self) -> Result<()> {
        let git = &self.repository.git;
        if let Some(base) = &self.ledger.base {
            git.run(&["update-ref", "refs/ralph/start", base])?;
        }
        let staged = self
            .ledger
            .user_edits
            .iter()
            .filter(|(path, _)| self.scan.dirty.get(path).is_some_and(|it| !it.is_nested));
        let staged: Vec<_> = staged
            .filter_map(|(path, edit)| Some((path, edit.staged.as_ref()?)))
            .collect();
        if !staged.is_empty() {
            let index = self.private_index(None)?;
            index.set_index_entries(staged)?;
            git.run(&[
                "update-ref",
                "refs/ralph/staged",
                &index.line(&["write-tree"])?,
            ])?;
        }
        Ok(())
    }

    /// Without the starting commit nothing can be compared. What was uncommitted can still be saved.
    pub(crate) fn require_base(&self) -> Result<()> {
        let Some(base) = &self.ledger.base else {
            return Ok(());
        };
        if self
            .repository
            .git
            .ask(&["cat-file", "-e", base])?
            .is_some()
        {
            return Ok(());
        }
        let yours = self
            .ledger
            .user_edits
            .iter()
            .map(|(path, edit)| (path.clone(), edit.with.clone()));
        let saved = self.save_shelf("all-yours", &yours.collect())?.map(|it| {
            format!(
                " What you had not committed is in `{}`.",
                it.directory.display()
            )
        });
        let hint = format!(
            "Fetch it from a remote or a backup.{}",
            saved.unwrap_or_default()
        );
        Err(Diagnostic::new(
            format!("the repository has lost the commit {base}, on which the run began"),
            hint,
        )
        .into())
    }

    /// Forgets a merge or the like that an agent has left half done. The files stay as they are.
    pub(crate) fn quit_operation(&self) -> Result<()> {
        self.repository
            .operation_in_progress()
            .map_or(Ok(()), |it| {
                self.repository.git.run(&[it, "--quit"]).map(drop)
            })
    }

    /// The commits after `old` on the branch, less those that were there before or were fetched.
    pub(crate) fn own_commits(&self, old: Option<&str>) -> Result<Vec<Commit>> {
        if old == self.scan.head.as_deref() {
            return Ok(Vec::new());
        }
        let known = self
            .ledger
            .known_tips
            .as_ref()
            .map(|blob| self.store.get(blob))
            .transpose()?;
        let fetched = self
            .git_files
            .read("FETCH_HEAD".as_ref(), DOCUMENT_LIMIT)
            .ok()
            .flatten();
        let lines = known
            .iter()
            .chain(&fetched)
            .flat_map(|it| it.split(|byte| *byte == b'\n'));
        let ids = lines.filter_map(|line| line.split(|byte| !byte.is_ascii_hexdigit()).next());
        let excluded = ids
            .filter(|id| id.len() >= 40)
            .flat_map(|id| [b"^", id, b"\n"].concat());
        self.repository.git.commits(
            old,
            self.scan.head.as_deref(),
            &excluded.collect::<Vec<_>>(),
        )
    }

    pub(crate) fn unaccepted_commits(&self) -> Result<Vec<Commit>> {
        self.own_commits(self.ledger.accepted.as_deref())
    }

    /// The newest commit after `old`, along first parents, that the agent has not made.
    pub(crate) fn newest_foreign_commit(&self, old: Option<&str>) -> Result<Option<String>> {
        let Some(range) = range(old, self.scan.head.as_deref()) else {
            return Ok(None);
        };
        let own = self.own_commits(old)?;
        let line = self
            .repository
            .git
            .line(&["rev-list", "--first-parent", &range])?;
        Ok(line
            .lines()
            .find(|id| own.iter().all(|it| it.id.as_str() != *id))
            .map(String::from))
    }

    /// The tree at which a cycle began is in no commit, so an agent's `git gc` can remove it.
    pub(crate) fn forget_lost_cycle_start(&mut self) -> Result<()> {
        let ledger = &mut self.ledger;
        let tree = ledger
            .cycle_start
            .as_ref()
            .filter(|it| Some(*it) != ledger.accepted.as_ref());
        if !tree.map_or(Ok(true), |tree| self.repository.git.has_object(tree))? {
            ledger.cycle_start.clone_from(&ledger.accepted);
        }
        Ok(())
    }
}

impl crate::Repository {
    /// Up to `limit` bytes of what a commit changes. `None` if there is no such commit.
    pub fn diff_of(
        &self,
        commit: &str,
        limit: usize,
    ) -> Result<Option<Vec<u8>>, ralph_model::Diagnostic> {
        let args = [
            "show",
            "--format=",
            "--no-color",
            "--no-ext-diff",
            "--no-textconv",
            "--no-show-signature",
            "--diff-merges=first-parent",
            "--end-of-options",
            commit,
            "--",
        ];
        let mut diff = Vec::new();
        let ended = self
            .git
            .sandbox
            .run(&self.git.command(&args), &mut |channel, bytes: &[u8]| {
                diff.extend(
                    bytes
                        .iter()
                        .filter(|_| channel == ralph_model::Channel::Stdout)
                        .take(limit - diff.len()),
                );
                if diff.len() < limit {
                    Ok(())
                } else {
                    Err(ralph_model::Halt::Interrupted)
                }
            });
        match ended {
            _ if diff.len() == limit => Ok(Some(diff)),
            Ok(exit) => Ok((exit == ralph_model::Exit::Code(0)).then_some(diff)),
            Err(error) => Err(ralph_model::Diagnostic::from_error(&error)),
        }
    }
}
