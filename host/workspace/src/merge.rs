//! Moves a worktree's work onto the branch's tip, and the checkout on to a worktree's commit.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use ralph_model::ports::{Merger, ProjectFiles};
use ralph_model::text::{headline, list};
use ralph_model::{Commit, DOCUMENT_LIMIT, Halt, Landing, Problem, Rebase, Shelf};

use crate::git::{Difference, fields, text};
use crate::ledger::UserEdit;
use crate::path::RepoPath;
use crate::scan::Files;
use crate::store::Content;
use crate::{ConfinedFiles, Result, Workspace};

/// An editor's `git status` holds the index for a moment.
const LOCKED_TRIES: u32 = 20;
const LOCKED_PAUSE: Duration = Duration::from_millis(100);
/// More than this is what a build or an installer has made.
const IGNORED_LIMIT: u64 = 32 << 20;

impl Merger for Workspace {
    fn rebase(&mut self, label: &str, tip: &str, message: &str) -> Result<Rebase, Halt> {
        let mut rebase =
            Rebase { has_moved: self.ledger.base.as_deref() != Some(tip), ..Rebase::default() };
        if rebase.has_moved || self.scan.head != self.ledger.base {
            let conflicts;
            (conflicts, rebase.work) = self.move_onto(label, tip, message)?;
            let as_left = |path: RepoPath| (path.clone(), self.scan.files.get(&path).cloned());
            self.ledger.conflicts.extend(conflicts.into_iter().map(as_left));
        }
        let has_markers = |path: &RepoPath| {
            let bytes =
                self.files.read(path.as_path(), DOCUMENT_LIMIT).ok().flatten().unwrap_or_default();
            bytes.split(|it| *it == b'\n').any(|it| {
                it.starts_with(b"<<<<<<< this story") || it.starts_with(b">>>>>>> landed")
            })
        };
        // A binary file gets no markers, and nor does one that either side has deleted.
        let mut conflicts = self.ledger.conflicts.clone();
        conflicts
            .retain(|path, left| self.scan.files.get(path) == left.as_ref() || has_markers(path));
        rebase.conflicts = self.shown_all(conflicts.keys());
        self.ledger.conflicts = conflicts;
        Ok(rebase)
    }

    fn pin_head(&mut self, label: &str) -> Result<(), Halt> {
        let own = self.scan.head.as_ref().filter(|it| Some(*it) != self.ledger.base.as_ref());
        Ok(own.map(|it| self.keep_commit(label, it)).transpose().map(drop)?)
    }

    fn stranded(&self) -> Vec<String> {
        self.run_changes().map(|it| self.shown_all(&it.stranded)).unwrap_or_default()
    }

    fn new_ignored(&self) -> Result<Vec<String>, Halt> {
        Ok(self.shown_all(&self.newly_ignored()?))
    }

    fn shelve_ignored(&mut self, label: &str, paths: &[String]) -> Result<Option<Shelf>, Halt> {
        let folder = self.shelves.join(label);
        let mut kept = Vec::new();
        for path in paths
            .iter()
            .filter(|it| fits(&self.repository.project.join(it), &mut { IGNORED_LIMIT }))
        {
            let name = self.prefix.join(path);
            fs_err::create_dir_all(&folder)?;
            let shelf = ConfinedFiles::open(&folder)?;
            shelf.free(name.as_path())?;
            if self.files.dir.rename(name.as_path(), &shelf.dir, name.as_path()).is_ok() {
                kept.push(path.clone());
            }
        }
        Ok((!kept.is_empty()).then(|| Shelf { name: label.to_owned(), folder, paths: kept }))
    }

    fn tip(&mut self) -> Result<String, Halt> {
        let lines =
            self.repository.git.ask(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"])?;
        let Some((tip, name)) = lines.as_deref().and_then(|it| it.split_once('\n')) else {
            return Err(Problem::new(
                "the repository has no commit to make a worktree from",
                "Make a first commit, or leave out `--jobs`.",
            )
            .into());
        };
        if name.strip_prefix("refs/heads/") != self.target.as_deref() {
            return Err(Problem::new(
                format!(
                    "the checkout has left `{}`, on which stories were landing",
                    self.target.as_deref().unwrap_or("HEAD")
                ),
                "Go back to it. With `--worktree` a run needs nothing of your checkout.",
            )
            .into());
        }
        // The user has committed.
        if self.scan.head.as_deref() != Some(tip) {
            self.rescan()?;
        }
        Ok(tip.to_owned())
    }

    fn land(&mut self, parent: &str, commit: &str) -> Result<Landing, Halt> {
        if self.tip()? != parent {
            return Ok(Landing::Overtaken);
        }
        let differences = self.repository.git.differences(Some(parent), Some(commit))?;
        let (backlog, others): (Vec<_>, Vec<_>) =
            differences.iter().partition(|it| self.is_backlog(&it.path));
        let dirty = others.iter().map(|it| &it.path).filter(|it| self.scan.dirty.contains_key(it));
        let (by_products, users): (Vec<_>, Vec<_>) = dirty.partition(|it| self.is_by_product(it));
        if !users.is_empty() {
            return Ok(Landing::Obstructed(format!(
                "your uncommitted changes to {} are in the way",
                list(self.shown_all(users))
            )));
        }
        by_products.iter().try_for_each(|it| self.files.remove(it.as_path()))?;
        let Some(refusal) = self.fast_forward(commit, &backlog)? else {
            return Ok(self.note_landed(differences).map(|()| Landing::Landed)?);
        };
        self.repository.git.set_index_entries(backlog.iter().map(|it| (&it.path, &it.old)))?;
        self.rescan()?;
        if self.scan.head.as_deref() != Some(parent) {
            return Ok(Landing::Overtaken);
        }
        if refusal.contains("overwritten") || refusal.contains("untracked") {
            return Ok(Landing::Obstructed(format!(
                "git says \"{}\"",
                headline(&refusal.replace('\n', " "), 300)
            )));
        }
        Err(Problem::new(
            format!("git cannot land a story in the checkout: {refusal}"),
            "Mend that. The story's work is kept.",
        )
        .into())
    }

    fn mend_landing(
        &mut self,
        label: &str,
        before: &str,
        commit: &str,
    ) -> Result<Option<Commit>, Halt> {
        let (git, before) = (self.repository.git.clone(), self.load(before)?);
        let differences = git.differences(before.head.as_deref(), Some(commit))?;
        if git.ask(&["merge-base", "--is-ancestor", commit, "HEAD"])?.is_some() {
            self.note_landed(differences)?;
            return Ok(git.commits(before.head.as_deref(), Some(commit), &[])?.pop());
        }
        self.rescan()?;
        if self.scan.head != before.head {
            return Ok(None);
        }
        let paths = BTreeSet::from_iter(differences.iter().map(|it| &it.path));
        let was_clean = |path: &RepoPath| {
            paths.contains(path)
                && !before.run_paths.contains(path)
                && !before.ledger.user_edits.contains_key(path)
        };
        git.set_index_entries(
            differences.iter().filter(|it| self.is_backlog(&it.path)).map(|it| (&it.path, &it.old)),
        )?;
        if let Some(shelf) = self.shelve_changes_since(label, &before, was_clean)? {
            self.repository.sandbox.report(&Problem::new(
                format!(
                    "a story was cut short while landing, so {} went back to the last commit",
                    list(&shelf.paths)
                ),
                format!(
                    "If you have edited them since, your versions are in `{}`.",
                    shelf.folder.display()
                ),
            ));
        }
        Ok(None)
    }

    fn keep_branch(&mut self, label: &str, commit: &str) -> Result<String, Halt> {
        let label = label.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-");
        let branch = format!("ralph/{}-{label}", self.run);
        self.repository.git.run(&["update-ref", &format!("refs/heads/{branch}"), commit])?;
        Ok(branch)
    }
}

impl Workspace {
    /// Gives the paths in conflict and, if there are any, a commit with the work as it was.
    fn move_onto(
        &mut self,
        label: &str,
        tip: &str,
        message: &str,
    ) -> Result<(BTreeSet<RepoPath>, Option<String>)> {
        let (git, base) =
            (self.repository.git.clone(), self.ledger.base.clone().unwrap_or_default());
        let mut result = (BTreeSet::new(), None);
        // Git carries changes over by itself, where they are in other files than what has landed.
        // But a deleted file it would write anew.
        let is_plain = self.scan.head.as_ref() == Some(&base);
        let has_deleted = self.scan.files.values().any(|it| *it == Content::Absent);
        if !is_plain
            || has_deleted
            || git
                .ask(&["checkout", "--quiet", "--detach", "--no-recurse-submodules", tip])?
                .is_none()
        {
            if let Some(head) = self.scan.head.as_ref().filter(|_| !is_plain) {
                self.keep_commit(label, head)?;
            }
            let tree = git.line(&["rev-parse", &format!("{}^{{tree}}", self.run_tree()?)])?;
            let work = text(&git.feed(
                &["commit-tree", "-p", &base, &tree],
                message.replace('\0', "").as_bytes(),
            )?);
            self.ledger
                .by_products
                .keys()
                .filter(|it| self.is_by_product(it))
                .try_for_each(|it| self.files.remove(it.as_path()))?;
            self.ledger.by_products.clear();
            // The agent may have gone onto a branch, which must stay where it is.
            git.run(&["update-ref", "--no-deref", "HEAD", &work])?;
            git.run(&["reset", "--quiet", "--hard", "--no-recurse-submodules"])?;
            result.0 = self.merge(&base, &work, tip)?;
            git.run(&["reset", "--quiet", "--mixed", tip])?;
            if !result.0.is_empty() {
                self.keep_commit(&format!("{label}-conflict"), &work)?;
                result.1 = Some(work);
            }
        }
        let (ledger, tip) = (&mut self.ledger, Some(tip.to_owned()));
        (ledger.base, ledger.accepted, ledger.cycle_start) = (tip.clone(), tip.clone(), None);
        ledger.committed.clear();
        self.committed = (tip, Default::default());
        self.rescan()?;
        Ok(result)
    }

    /// Leaves the result in the files, and gives the paths in conflict.
    fn merge(&self, base: &str, work: &str, tip: &str) -> Result<BTreeSet<RepoPath>> {
        let git = self
            .repository
            .git
            .with_env(format!("GITHEAD_{work}"), "this story")
            .with_env(format!("GITHEAD_{tip}"), "landed");
        // A merge driver is one of the user's programs.
        let output = git.output(
            &git.command(&["merge-recursive", base, "--", work, tip]).runs_users_programs(true),
        )?;
        let unmerged =
            git.run(&["diff", "-z", "--name-only", "--diff-filter=U", "--no-ext-diff"])?;
        let conflicts = BTreeSet::from_iter(fields(&unmerged).map(RepoPath::new));
        if !output.succeeded() && conflicts.is_empty() {
            return Err(Problem::new(
                format!(
                    "git cannot merge a story with what has landed: {}",
                    text(&[output.stdout, output.stderr].concat())
                ),
                "Have git ignore what `setup` and `copy` under `[worktree]` put there.",
            )
            .into());
        }
        Ok(conflicts)
    }

    /// Gives git's words, if it refuses.
    fn fast_forward(&self, commit: &str, backlog: &[&Difference]) -> Result<Option<String>> {
        let git = self.repository.git.with_env("LC_ALL", "C");
        let command = git.command(&[
            "merge",
            "--quiet",
            "--ff-only",
            "--no-squash",
            "--no-autostash",
            "--no-verify-signatures",
            "--no-overwrite-ignore",
            commit,
        ]);
        let mut refusal = String::new();
        for _ in 0..LOCKED_TRIES {
            // The backlog's file is ahead of the commit. Git leaves it alone, once the index has the commit's.
            let staged = git.set_index_entries(backlog.iter().map(|it| (&it.path, &it.new)));
            refusal = match staged.and_then(|()| git.output(&command)) {
                Ok(output) if output.succeeded() => return Ok(None),
                Ok(output) => text(&output.stderr),
                Err(error) => error.to_string(),
            };
            if !refusal.contains("index.lock") {
                break;
            }
            std::thread::sleep(LOCKED_PAUSE);
        }
        Ok(Some(refusal))
    }

    /// No agent works in this checkout, so all that is uncommitted here is the user's.
    fn note_landed(&mut self, differences: Vec<Difference>) -> Result<()> {
        self.rescan()?;
        self.ledger.accepted.clone_from(&self.scan.head);
        self.ledger.committed.extend(differences.into_iter().map(|it| it.path));
        if let Some(edit) = self.backlog.as_ref().and_then(|it| self.ledger.user_edits.get_mut(it))
        {
            *edit = UserEdit::over_head(edit.with.clone());
        }
        let users = self.scan.dirty.keys().chain(self.ledger.user_edits.keys());
        let users = users.filter(|it| !self.is_by_product(it) && !self.is_backlog(it));
        self.give_to_user(users.cloned().collect(), &Files::new())
    }
}

/// Takes the path's size off `room`, and stops walking once there is none.
fn fits(path: &Path, room: &mut u64) -> bool {
    let Ok(metadata) = path.symlink_metadata() else { return false };
    let Some(left) = room.checked_sub(metadata.len()) else { return false };
    *room = left;
    !metadata.is_dir()
        || path.read_dir().into_iter().flatten().flatten().all(|it| fits(&it.path(), room))
}
