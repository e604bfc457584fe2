//! Commits the run's changes, and accepts or withdraws what is on the branch.

use ralph_model::checkout::{CommitRequest, Proposal};
use ralph_model::text::{headline, list};
use ralph_model::{Commit, Diagnostic};

use crate::destination::tip_reference;
use crate::git::{Difference, GitEntry, text};
use crate::ledger::{DigestAlias, RunChanges};
use crate::merge::merge_text;
use crate::store::Content;
use crate::{Result, Workspace, hooks};

/// Marks a commit as one step's, so that a resumed run can tell that the step was done.
const TRAILER: &str = "Ralph-Step";
const STORY_TRAILER: &str = "Ralph-Story";
const MESSAGE_FILE: &str = "COMMIT_EDITMSG";

impl Workspace {
    pub(crate) fn propose(&mut self, request: &CommitRequest<'_>) -> Result<Proposal> {
        let CommitRequest { label, message, .. } = *request;
        self.refresh()?;
        let trailer = format!("{TRAILER}: {}/{label}", self.run);
        let before = self.scan.head.clone();
        let has_pending = before != self.ledger.accepted;
        // A story that was sent back still lands as one commit of Ralph's.
        let search = format!("--grep=^{TRAILER}: {}/", self.run);
        let amends = has_pending
            && !self
                .repository
                .git
                .run(&["rev-list", &search, "HEAD^!"])?
                .is_empty();
        let stage = self.stage(&self.run_changes()?)?;
        if stage
            .git
            .differences(before.as_deref(), Some(&stage.tree))?
            .is_empty()
        {
            if amends {
                return Ok(Proposal::Made);
            } else if !request.allow_empty {
                return Ok(Proposal::NothingToCommit);
            }
        }
        if message.trim().is_empty() {
            return Ok(Proposal::Refused("The commit needs a message.".to_owned()));
        }
        if let Some(operation) = self.repository.operation_in_progress() {
            return Ok(Proposal::Refused(format!(
                "A {operation} is in progress, so nothing can be committed. Finish or abort it."
            )));
        }

        let story = request
            .story
            .map(|id| format!("{STORY_TRAILER}: {}", headline(id, 80)));
        let trailers = story
            .iter()
            .chain([&trailer])
            .flat_map(|it| ["--trailer", it]);
        let message = stage.git.feed(
            &Vec::from_iter(
                ["interpret-trailers", "--no-divider"]
                    .into_iter()
                    .chain(trailers),
            ),
            format!("{}\n", message.replace('\0', "").trim()).as_bytes(),
        )?;
        let command = stage.git.with_hooks(&[
            "commit",
            "--quiet",
            "--allow-empty",
            "--cleanup=whitespace",
            "--file=-",
        ]);
        let command = command.args(amends.then_some("--amend")).stdin(message);
        // Git writes this only once the `pre-commit` hook has passed.
        self.git_files.remove(MESSAGE_FILE.as_ref())?;
        let refusal = hooks::commit(self, &stage.git, command, request.time_limit)?;
        self.rescan()?;
        if let Some(said) = refusal.filter(|_| self.scan.head == before) {
            let reason = format!(
                "Git refused the commit.\n\n    {}\n\nFix the cause, in the files or in the message. \
                 Do not change or bypass a hook.",
                said.replace('\n', "\n    "),
            );
            let is_about_message = self.git_files.dir.exists(MESSAGE_FILE);
            return Ok(if is_about_message {
                Proposal::MessageRefused(reason)
            } else {
                Proposal::Refused(reason)
            });
        }
        self.ledger.hooked.clone_from(&self.scan.head);

        let by_hooks = stage
            .git
            .differences(Some(&stage.tree), self.scan.head.as_deref())?;
        let users = by_hooks
            .iter()
            .filter(|it| self.ledger.user_edits.contains_key(&it.path));
        let users: Vec<_> = users.map(|it| self.shown(&it.path)).collect();
        if !users.is_empty() {
            self.move_back(self.origin.is_none().then_some(label), before.as_deref())?;
            return Err(Diagnostic::new(
                format!(
                    "a git hook added your uncommitted work to the commit: {}",
                    list(users)
                ),
                "The commit was undone. Commit or stash those files yourself.",
            )
            .into());
        }
        Ok(Proposal::Made)
    }

    /// Puts the backlog into the last pending commit, without running the hooks again.
    pub(crate) fn amend(&mut self, backlog: Option<&[u8]>) -> Result<()> {
        self.refresh()?;
        let Some(head) = self
            .scan
            .head
            .clone()
            .filter(|it| Some(it) != self.ledger.accepted.as_ref())
        else {
            return Ok(());
        };
        let mut changes = RunChanges::default();
        if let Some((path, bytes)) = self.backlog.as_ref().zip(backlog) {
            let executable = self
                .scan
                .files
                .get(path)
                .is_some_and(Content::is_executable);
            changes.merged.insert(
                path.clone(),
                Content::file(self.store.put(bytes)?, executable),
            );
        }
        let git = self.repository.git.clone();
        let stage = (!changes.merged.is_empty())
            .then(|| self.stage(&changes))
            .transpose()?;
        let tree = stage.as_ref().map_or(&head, |stage| &stage.tree);
        let parent = git.resolve("HEAD^")?;
        if git.differences(parent.as_deref(), Some(tree))?.is_empty() {
            return self.move_back(None, parent.as_deref()).map(drop);
        }
        let Some(stage) = stage else { return Ok(()) };
        stage.git.run(&[
            "commit",
            "--quiet",
            "--amend",
            "--allow-empty",
            "--no-edit",
            "--cleanup=verbatim",
        ])?;
        self.rescan()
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
        if let Some(origin) = &self.origin {
            origin.export(&self.repository, &tip_reference(&self.run), &differences)?;
        }
        let earlier = self.digest_of_files()?;
        self.rescan()?;
        for Difference { path, .. } in differences {
            // The commit, and no patch, brings the user this change.
            if self.ledger.synced.remove(&path).is_some() && self.scan.dirty.contains_key(&path) {
                self.ledger
                    .synced
                    .insert(path.clone(), self.scan.files[&path].clone());
            }
            // The run's part is in HEAD now, so what is left over HEAD is the user's.
            if let Some(edit) = self.ledger.user_edits.get_mut(&path) {
                edit.without = None;
                edit.with = self.store.capture(&self.files, &path)?;
                edit.staged = self
                    .scan
                    .dirty
                    .get(&path)
                    .and_then(|dirty| dirty.staged.clone());
            }
            self.ledger.committed.insert(path);
        }
        self.ledger.accepted.clone_from(&self.scan.head);
        self.ledger.writes.dependencies.clear();
        self.ledger.writes.stale.clear();
        self.ledger.writes.accepted_at = jiff::Timestamp::now();
        // In place, `ralph undo` compares any two snapshots, so all have the same anchor.
        if self.origin.is_some() {
            self.set_anchor()?;
            self.ledger.digest_alias = Some(DigestAlias {
                found: self.digest_of_files()?,
                earlier,
            });
        }
        self.own_commits(accepted.as_deref())
    }

    /// Brings the user's index up to the new HEAD, keeping what they had staged.
    fn update_index(&self, differences: &[Difference]) -> Result<()> {
        let mut entries = Vec::new();
        for Difference { path, old, new } in differences {
            let entry = match self
                .ledger
                .user_edits
                .get(path)
                .and_then(|edit| edit.staged.as_ref())
            {
                Some(staged) => self
                    .merge_entries(old, staged, new)?
                    .unwrap_or_else(|| staged.clone()),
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
        self.repository
            .git
            .ask(&["update-index", "-q", "--unmerged", "--refresh"])
            .map(drop)
    }

    fn merge_entries(
        &self,
        base: &GitEntry,
        ours: &GitEntry,
        theirs: &GitEntry,
    ) -> Result<Option<GitEntry>> {
        if ![base, ours, theirs]
            .iter()
            .all(|entry| entry.mode.starts_with("100"))
        {
            return Ok(None);
        }
        let git = &self.repository.git;
        let read = |entry: &GitEntry| git.run(&["cat-file", "blob", &entry.id]);
        let Some(merged) = merge_text(&read(base)?, &read(ours)?, &read(theirs)?) else {
            return Ok(None);
        };
        let id = git.feed(&["hash-object", "-w", "--stdin", "--no-filters"], &merged)?;
        Ok(Some(GitEntry {
            mode: ours.mode.clone(),
            id: text(&id),
        }))
    }

    /// Moves the branch to `target`, keeping the files. With a label, it keeps the old tip, and
    /// returns the reference to that.
    pub(crate) fn move_back(
        &mut self,
        label: Option<&str>,
        target: Option<&str>,
    ) -> Result<Option<String>> {
        let tip = self.scan.head.clone();
        if tip.as_deref() == target {
            return Ok(None);
        }
        let reference = label
            .zip(tip.as_ref())
            .map(|(label, tip)| self.keep_commit(label, tip))
            .transpose()?;
        let git = &self.repository.git;
        // The index goes first: after a crash in between, the commits are still there to be found.
        let differences = git.differences(tip.as_deref(), target)?;
        git.set_index_entries(differences.iter().map(|it| (&it.path, &it.new)))?;
        let expected = tip.unwrap_or_default();
        match target {
            Some(target) => git.run(&[
                "update-ref",
                "-m",
                "ralph: withdraw",
                "HEAD",
                target,
                &expected,
            ])?,
            None => git.run(&["update-ref", "-d", "HEAD", &expected])?,
        };
        self.refresh_index()?;
        self.rescan()?;
        self.restore_staging()?;
        Ok(reference)
    }

    /// Gives a commit a reference in the user's repository, so that git keeps it. In a copy, the
    /// commit has to be HEAD.
    pub(crate) fn keep_commit(&self, label: &str, commit: &str) -> Result<String> {
        let reference = format!("refs/ralph/{}/{label}", self.run);
        match &self.origin {
            Some(origin) => origin.export(&self.repository, &reference, &[])?,
            None => {
                _ = self
                    .repository
                    .git
                    .run(&["update-ref", &reference, commit])?
            }
        }
        Ok(reference)
    }
}
