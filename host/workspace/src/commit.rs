//! Commits the run's changes, and accepts or withdraws what is on the branch.

use ralph_model::ports::Proposal;
use ralph_model::{Commit, Problem, text::list};

use crate::git::{Difference, GitEntry, range, text};
use crate::store::{Content, merge_text};
use crate::{Result, Workspace};

/// Marks a commit as one step's, so that a resumed run can tell that the step was done.
const TRAILER: &str = "Ralph-Step";

impl Workspace {
    pub(crate) fn propose(
        &mut self,
        label: &str,
        message: &str,
        backlog: Option<&[u8]>,
    ) -> Result<Proposal> {
        self.refresh()?;
        let trailer = format!("{TRAILER}: {}/{label}", self.run);
        let before = self.scan.head.clone();
        if let Some(range) = range(self.ledger.accepted.as_deref(), before.as_deref()) {
            let search = format!("--grep=^{trailer}$");
            if !self.repository.git.run(&["rev-list", &search, &range])?.is_empty() {
                return Ok(Proposal::Made);
            }
        }
        let mut changes = self.run_changes()?;
        if let (Some(path), Some(bytes), true) =
            (&self.backlog, backlog, self.ledger.commits_backlog)
        {
            let executable =
                matches!(self.scan.files.get(path), Some(Content::File { executable: true, .. }));
            changes
                .merged
                .insert(path.clone(), Content::File { blob: self.store.put(bytes)?, executable });
        }
        let stage = self.stage(&changes)?;
        if stage.git.differences(before.as_deref(), Some(&stage.tree))?.is_empty() {
            return Ok(Proposal::NothingToCommit);
        }
        if message.trim().is_empty() {
            return Ok(Proposal::Refused("The commit needs a message.".to_owned()));
        }
        if let Some(operation) = self.repository.operation_in_progress() {
            return Ok(Proposal::Refused(format!(
                "A {operation} is in progress, so nothing can be committed. Finish or abort it."
            )));
        }

        let message = stage.git.feed(
            &["interpret-trailers", "--no-divider", "--trailer", &trailer],
            format!("{}\n", message.replace('\0', "").trim()).as_bytes(),
        )?;
        let command =
            stage.git.with_hooks(&["commit", "--quiet", "--cleanup=whitespace", "--file=-"]);
        let output = stage.git.output(&command.stdin(message).interruptible(true).plumbing(false));
        self.disarm_new_repositories()?;
        let output = output?;
        self.rescan()?;
        if self.scan.head == before {
            let said = text(&[output.stdout, output.stderr].concat());
            return Ok(Proposal::Refused(format!(
                "Git refused the commit.\n\n    {}\n\nFix the cause, in the files or in the message. \
                 Do not change or bypass a hook.",
                ralph_model::text::tail(&said, 6000).replace('\n', "\n    "),
            )));
        }

        let by_hooks = stage.git.differences(Some(&stage.tree), self.scan.head.as_deref())?;
        let users = by_hooks.iter().filter(|it| self.ledger.user_edits.contains_key(&it.path));
        let users: Vec<_> = users.map(|it| self.shown(&it.path)).collect();
        if !users.is_empty() {
            self.move_back(label, before.as_deref())?;
            return Err(Problem::new(
                format!("a git hook added your uncommitted work to the commit: {}", list(users)),
                "The commit was undone. Commit or stash those files yourself.",
            )
            .into());
        }
        Ok(Proposal::Made)
    }

    pub(crate) fn accept(&mut self) -> Result<Vec<Commit>> {
        self.refresh()?;
        let (accepted, git) = (self.ledger.accepted.clone(), self.repository.git.clone());
        if accepted == self.scan.head {
            return Ok(Vec::new());
        }
        let differences = git.differences(accepted.as_deref(), self.scan.head.as_deref())?;
        self.update_index(&differences)?;
        if let (Some(signer), Some(tip)) = (&self.signer, &self.scan.head)
            && let commits = self.unaccepted_commits()?
            && !commits.is_empty()
        {
            let signed = signer.sign(&git, &commits)?;
            git.run(&["update-ref", "-m", "ralph: sign", "HEAD", &signed, tip])?;
        }
        self.rescan()?;
        for Difference { path, .. } in differences {
            // The run's part is in HEAD now, so what is left over HEAD is the user's.
            if let Some(edit) = self.ledger.user_edits.get_mut(&path) {
                edit.without = None;
                edit.with = self.store.capture(&self.files, &path)?;
                edit.staged = self.scan.dirty.get(&path).and_then(|dirty| dirty.staged.clone());
            }
            self.ledger.committed.insert(path);
        }
        self.ledger.accepted.clone_from(&self.scan.head);
        self.own_commits(accepted.as_deref())
    }

    /// Brings the user's index up to the new HEAD, keeping what they had staged.
    fn update_index(&self, differences: &[Difference]) -> Result<()> {
        let mut entries = Vec::new();
        for Difference { path, old, new } in differences {
            let entry = match self.ledger.user_edits.get(path).and_then(|edit| edit.staged.as_ref())
            {
                Some(staged) => {
                    self.merge_entries(old, staged, new)?.unwrap_or_else(|| staged.clone())
                }
                None => new.clone(),
            };
            entries.push((path, entry));
        }
        self.repository
            .git
            .set_index_entries(entries.iter().map(|(path, entry)| (*path, entry)))?;
        self.refresh_index()
    }

    /// Without this, git would read each file that was given a new entry at every `status`.
    pub(crate) fn refresh_index(&self) -> Result<()> {
        self.repository.git.ask(&["update-index", "-q", "--unmerged", "--refresh"]).map(drop)
    }

    fn merge_entries(
        &self,
        base: &GitEntry,
        ours: &GitEntry,
        theirs: &GitEntry,
    ) -> Result<Option<GitEntry>> {
        if ![base, ours, theirs].iter().all(|entry| entry.mode.starts_with("100")) {
            return Ok(None);
        }
        let git = &self.repository.git;
        let read = |entry: &GitEntry| git.run(&["cat-file", "blob", &entry.id]);
        let Some(merged) = merge_text(&read(base)?, &read(ours)?, &read(theirs)?) else {
            return Ok(None);
        };
        let id = git.feed(&["hash-object", "-w", "--stdin", "--no-filters"], &merged)?;
        Ok(Some(GitEntry { mode: ours.mode.clone(), id: text(&id) }))
    }

    /// Moves the branch to `target`, keeping the files. Gives the reference that holds the old tip.
    pub(crate) fn move_back(
        &mut self,
        label: &str,
        target: Option<&str>,
    ) -> Result<Option<String>> {
        let Some(tip) = self.scan.head.clone().filter(|tip| Some(tip.as_str()) != target) else {
            return Ok(None);
        };
        let (reference, git) = (self.keep_commit(label, &tip)?, &self.repository.git);
        // The index goes first: after a crash in between, the commits are still there to be found.
        let differences = git.differences(Some(&tip), target)?;
        git.set_index_entries(differences.iter().map(|it| (&it.path, &it.new)))?;
        match target {
            Some(target) => {
                git.run(&["update-ref", "-m", "ralph: withdraw", "HEAD", target, &tip])?
            }
            None => git.run(&["update-ref", "-d", "HEAD", &tip])?,
        };
        self.refresh_index()?;
        self.rescan()?;
        self.restore_staging()?;
        Ok(Some(reference))
    }

    /// Gives a commit a reference, so that git keeps it.
    pub(crate) fn keep_commit(&self, label: &str, commit: &str) -> Result<String> {
        let reference = format!("refs/ralph/{}/{label}", self.run);
        self.repository.git.run(&["update-ref", &reference, commit])?;
        Ok(reference)
    }
}
