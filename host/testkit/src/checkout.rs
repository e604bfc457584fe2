//! A worker's own checkout, in memory. It stands in for `ralph-workspace`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::checkout::{
    CheckoutStart, CommitRequest, Commits, IgnoreRule, Isolation, OpenAttempt, PatchDelivery,
    Proposal, Reconciled, Shelves, Snapshots, Trials, Uncommittable, Undelivered,
};
use ralph_model::text::list;
use ralph_model::{
    ChangeKind, ChangedFile, Commit, CommitId, Fingerprint, Halt, Part, Patch, Shelf, Since,
    SnapshotId, TreeReport, WorkParts, WorkerId, digest,
};

use crate::machine::{Baselines, Directory, Machine, MachineState, ShelfContent, Snapshot};
use crate::paths::{CHECK_FILE, INSTALLED, LOCK_FILE, TEST_FILE, is_in_project};
use crate::repository::{CONFLICT_MARKER, Files, StoredCommit, apply, copy_file, differences};

/// A handle on a checkout, which lasts as long as one process of the run.
pub(crate) struct Checkout {
    machine: Arc<Machine>,
    worker: WorkerId,
    baselines: Baselines,
}

impl Checkout {
    /// Opens a worker's checkout, and ends any trial that a kill has left it in.
    pub(crate) fn open(
        machine: Arc<Machine>,
        worker: WorkerId,
        start: &CheckoutStart,
    ) -> Result<Self, Halt> {
        let mut state = machine.live()?;
        let baselines = match start {
            CheckoutStart::Fresh(commit) => {
                let files = state.repository.files(commit).clone();
                let cycle_start = files.clone();
                let directory = Directory {
                    files,
                    head: commit.clone(),
                    last_write: None,
                };
                state.checkouts.insert(worker, directory);
                Baselines {
                    base: commit.clone(),
                    accepted: commit.clone(),
                    cycle_start,
                    delivered: None,
                }
            }
            CheckoutStart::Resumed(snapshot) => {
                let Snapshot {
                    directory,
                    baselines,
                } = load_snapshot(&state, snapshot);
                state.checkouts.entry(worker).or_insert(directory);
                baselines
            }
        };
        drop(state);
        let mut checkout = Self {
            machine,
            worker,
            baselines,
        };
        checkout.end_trial()?;
        Ok(checkout)
    }

    fn directory(&self) -> Result<Directory, Halt> {
        Ok(self.machine.live()?.checkout(self.worker).clone())
    }

    fn edit(&self, change: impl FnOnce(&mut Directory)) -> Result<(), Halt> {
        change(self.machine.live()?.checkout(self.worker));
        Ok(())
    }

    /// Returns the tracked files in the checkout.
    fn work(&self) -> Result<Files, Halt> {
        Ok(self.machine.tracked(&self.directory()?.files))
    }

    /// Returns the tracked files of a commit.
    fn files_at(&self, commit: &CommitId) -> Result<Files, Halt> {
        Ok(self
            .machine
            .tracked(self.machine.live()?.repository.files(commit)))
    }

    /// Returns the tracked files as they were at the point from which changes are counted.
    fn files_since(&self, since: Since) -> Result<Files, Halt> {
        match since {
            Since::LastCommit => self.files_at(&self.directory()?.head),
            Since::Accepted => self.files_at(&self.baselines.accepted),
            Since::Cycle => Ok(self.machine.tracked(&self.baselines.cycle_start)),
            Since::Run => self.files_at(&self.baselines.base),
        }
    }

    /// Returns the commits after the accepted one, oldest first.
    fn pending(&self) -> Result<Vec<CommitId>, Halt> {
        let head = self.directory()?.head;
        let history = self.machine.live()?.repository.history(&head);
        let accepted = history.iter().position(|id| *id == self.baselines.accepted);
        Ok(history[accepted.expect("HEAD lies on the accepted commit") + 1..].to_vec())
    }

    fn stored(&self, commit: &CommitId) -> Result<StoredCommit, Halt> {
        Ok(self.machine.live()?.repository.get(commit).clone())
    }

    /// Replaces the tracked files and HEAD.
    fn check_out(&self, head: &CommitId, files: &Files) -> Result<(), Halt> {
        let before = self.work()?;
        self.edit(|directory| {
            apply(&before, files, &mut directory.files);
            directory.head = head.clone();
        })
    }

    /// Resets `paths` to their content in `target`, and keeps the changes on the shelf `label`.
    fn take_out(
        &self,
        label: &str,
        paths: &[String],
        target: &Files,
    ) -> Result<Option<Shelf>, Halt> {
        let work = self.work()?;
        let state = &mut *self.machine.live()?;
        let mut changed = differences(&work, target);
        changed.retain(|path| paths.contains(path));
        for path in &changed {
            let shelf = state.shelves.entry(label.to_owned()).or_default();
            copy_file(&work, path, &mut shelf.shelved);
            copy_file(target, path, &mut shelf.left);
            copy_file(target, path, &mut state.checkout(self.worker).files);
        }
        Ok(state.shelves.get(label).map(|shelf| Shelf {
            name: label.to_owned(),
            directory: Path::new("/shelves").join(label),
            paths: differences(&shelf.shelved, &shelf.left),
        }))
    }

    /// Points a reference of the run's at a commit, and returns the reference's name.
    fn keep_reference(&self, label: &str, commit: CommitId) -> Result<String, Halt> {
        let name = format!("refs/ralph/{label}");
        self.machine.live()?.references.insert(name.clone(), commit);
        Ok(name)
    }
}

/// Returns the snapshot with this id.
fn load_snapshot(state: &MachineState, snapshot: &SnapshotId) -> Snapshot {
    let index: usize = snapshot
        .as_str()
        .parse()
        .expect("a snapshot's id is its index");
    state.snapshots[index].clone()
}

/// Returns a patch for each changed file. Each removes all the old lines, and adds all the new.
fn patches(before: &Files, after: &Files) -> Vec<Patch> {
    let patch = |path: String| {
        let kind = match (before.get(&path), after.get(&path)) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let old = Vec::from_iter(before.get(&path).map_or("", String::as_str).lines());
        let new = Vec::from_iter(after.get(&path).map_or("", String::as_str).lines());
        let mut hunks = format!("@@ -1,{} +1,{} @@\n", old.len(), new.len());
        hunks.extend(old.iter().map(|line| format!("-{line}\n")));
        hunks.extend(new.iter().map(|line| format!("+{line}\n")));
        Patch { path, kind, hunks }
    };
    differences(before, after).into_iter().map(patch).collect()
}

impl Snapshots for Checkout {
    fn snapshot(&mut self) -> Result<SnapshotId, Halt> {
        let snapshot = Snapshot {
            directory: self.directory()?,
            baselines: self.baselines.clone(),
        };
        let mut state = self.machine.live()?;
        state.snapshots.push(snapshot);
        Ok(SnapshotId::new((state.snapshots.len() - 1).to_string()))
    }

    fn fingerprint(&mut self) -> Result<Fingerprint, Halt> {
        Ok(Fingerprint::new(digest(format!("{:?}", self.work()?))))
    }

    fn ignored_files_changed(&mut self, _: Timestamp) -> Result<bool, Halt> {
        Ok(false)
    }

    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt> {
        let file = |Patch { path, kind, hunks }| {
            let count = |sign| hunks.lines().filter(|line| line.starts_with(sign)).count() as u32;
            ChangedFile {
                path,
                kind,
                lines_added: count('+'),
                lines_removed: count('-'),
            }
        };
        Ok(self.patches(since)?.into_iter().map(file).collect())
    }

    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt> {
        Ok(patches(&self.files_since(since)?, &self.work()?))
    }

    fn begin_cycle(&mut self) -> Result<(), Halt> {
        self.baselines.cycle_start = self.work()?;
        Ok(())
    }

    fn reconcile(&mut self, label: &str, attempt: &OpenAttempt) -> Result<Reconciled, Halt> {
        if attempt.may_edit {
            return Ok(Reconciled::default());
        }
        let before = load_snapshot(&*self.machine.live()?, &attempt.snapshot_before).directory;
        let files = self.machine.tracked(&before.files);
        self.edit(|directory| directory.head = before.head)?;
        let shelf = self.take_out(label, &differences(&files, &self.work()?), &files)?;
        Ok(Reconciled {
            remarks: Vec::new(),
            shelf,
        })
    }

    fn mark_check_output(&mut self, _: &SnapshotId) -> Result<(), Halt> {
        Ok(())
    }

    fn ignore(&mut self, _: &IgnoreRule<'_>) -> Result<Option<String>, Halt> {
        Ok(Some("this checkout has no ignore rules".to_owned()))
    }

    fn report(&mut self) -> Result<TreeReport, Halt> {
        Ok(TreeReport {
            changed: self.changes(Since::Run)?,
            uncommitted: differences(&self.files_since(Since::LastCommit)?, &self.work()?),
            unchecked_commits: self.pending_commits()?,
            ..TreeReport::default()
        })
    }
}

impl Commits for Checkout {
    fn head(&self) -> Option<CommitId> {
        self.directory().ok().map(|directory| directory.head)
    }

    fn base_commit(&self) -> Option<CommitId> {
        Some(self.baselines.base.clone())
    }

    fn accepted_commit(&self) -> Option<CommitId> {
        Some(self.baselines.accepted.clone())
    }

    fn obstacle(&mut self) -> Result<Option<String>, Halt> {
        Ok(None)
    }

    fn pending_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        let pending = self.pending()?;
        let state = self.machine.live()?;
        Ok(pending
            .iter()
            .map(|id| state.repository.describe(id))
            .collect())
    }

    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt> {
        let mut all = Vec::new();
        for id in self.pending()? {
            let parent = self.stored(&id)?.parent.unwrap_or_default();
            all.extend(patches(&self.files_at(&parent)?, &self.files_at(&id)?));
        }
        Ok(all)
    }

    fn propose_commit(&mut self, request: &CommitRequest<'_>) -> Result<Proposal, Halt> {
        let label = Some(request.label.to_owned());
        for id in self.pending()? {
            if self.stored(&id)?.label == label {
                return Ok(Proposal::Made);
            }
        }
        let Directory { files, head, .. } = self.directory()?;
        let last = self.stored(&head)?;
        let files = self.machine.staged(&files, &last.files);
        // A story that was sent back still lands as one commit of the engine's.
        let amends = last.label.is_some() && head != self.baselines.accepted;
        if files == last.files && amends {
            return Ok(Proposal::Made);
        }
        if files == last.files && !request.allow_empty {
            return Ok(Proposal::NothingToCommit);
        }
        let message = request.message;
        let (subject, body) = message.split_once('\n').unwrap_or((message, ""));
        let commit = StoredCommit {
            parent: if amends { last.parent } else { Some(head) },
            subject: subject.to_owned(),
            body: body.trim().to_owned(),
            files,
            label,
        };
        let id = self.machine.live()?.repository.add(commit);
        self.edit(|directory| directory.head = id)?;
        Ok(Proposal::Made)
    }

    fn replay_through_hooks(&mut self, _: Duration) -> Result<Option<String>, Halt> {
        Ok(None)
    }

    fn keep_work(&mut self, label: &str) -> Result<Option<(String, CommitId)>, Halt> {
        let Directory {
            files, mut head, ..
        } = self.directory()?;
        let parent = self.stored(&head)?.files;
        let files = self.machine.staged(&files, &parent);
        if files != parent {
            head = self.machine.live()?.repository.commit(&head, label, files);
        }
        Ok(Some((self.keep_reference(label, head.clone())?, head)))
    }

    fn adopt(&mut self, commit: &CommitId) -> Result<(), Halt> {
        self.check_out(commit, &self.files_at(commit)?)
    }

    fn amend_backlog(&mut self, content: Option<&[u8]>) -> Result<(), Halt> {
        let Some(last) = self.pending()?.pop() else {
            return Ok(());
        };
        let mut commit = self.stored(&last)?;
        if let Some(path) = &self.machine.backlog
            && let Some(content) = content
        {
            let text = String::from_utf8_lossy(content).into_owned();
            commit.files.insert(path.clone(), text);
        }
        let mut head = commit.parent.clone().unwrap_or_default();
        if commit.files != self.stored(&head)?.files {
            head = self.machine.live()?.repository.add(commit);
        }
        self.edit(|directory| directory.head = head)
    }

    fn accept_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        let commits = self.pending_commits()?;
        self.baselines.accepted = self.directory()?.head;
        if !commits.is_empty() {
            self.baselines.delivered = None;
        }
        Ok(commits)
    }

    fn withdraw_commits(&mut self, label: &str) -> Result<Option<String>, Halt> {
        let Some(tip) = self.pending()?.pop() else {
            return Ok(None);
        };
        self.edit(|directory| directory.head = self.baselines.accepted.clone())?;
        self.keep_reference(label, tip).map(Some)
    }

    fn try_rebase(&mut self, tip: &CommitId) -> Result<bool, Halt> {
        let mut head = tip.clone();
        for id in self.pending()? {
            let commit = self.stored(&id)?;
            let before = self.files_at(&commit.parent.clone().unwrap_or_default())?;
            let mut files = self.stored(&head)?.files;
            if !apply(&before, &self.files_at(&id)?, &mut files).is_empty() {
                return Ok(false);
            }
            let moved = StoredCommit {
                parent: Some(head),
                files,
                ..commit
            };
            head = self.machine.live()?.repository.add(moved);
        }
        let mut files = self.files_at(&head)?;
        let committed = self.files_since(Since::LastCommit)?;
        if !apply(&committed, &self.work()?, &mut files).is_empty() {
            return Ok(false);
        }
        self.check_out(&head, &files)?;
        self.baselines.accepted = tip.clone();
        Ok(true)
    }

    fn rebase_with_markers(&mut self, label: &str, tip: &CommitId) -> Result<CommitId, Halt> {
        let accepted = &self.baselines.accepted;
        let work = self.work()?;
        let staged = self.machine.staged(&work, &self.stored(accepted)?.files);
        let kept = self
            .machine
            .live()?
            .repository
            .commit(accepted, label, staged);
        let mut files = self.files_at(tip)?;
        apply(&self.files_at(accepted)?, &work, &mut files);
        self.check_out(tip, &files)?;
        self.baselines.accepted = tip.clone();
        Ok(kept)
    }

    fn unresolved_conflicts(&mut self) -> Result<Vec<String>, Halt> {
        let marked = self
            .work()?
            .into_iter()
            .filter(|(_, text)| text.contains(CONFLICT_MARKER));
        Ok(marked.map(|(path, _)| path).collect())
    }

    fn advance(&mut self, tip: &CommitId, _: &[CommitId]) -> Result<(), Halt> {
        self.check_out(tip, &self.files_at(tip)?)?;
        self.baselines.accepted = tip.clone();
        Ok(())
    }
}

impl Shelves for Checkout {
    fn shelve(&mut self, label: &str, paths: &[String]) -> Result<Option<Shelf>, Halt> {
        self.take_out(label, paths, &self.files_since(Since::LastCommit)?)
    }

    fn shelve_since(&mut self, label: &str, snapshot: &SnapshotId) -> Result<Option<Shelf>, Halt> {
        let before = load_snapshot(&*self.machine.live()?, snapshot).directory;
        let files = self.machine.tracked(&before.files);
        let changed = differences(&files, &self.work()?);
        // After a rebase, the snapshot lacks what other workers have landed.
        if before.head != self.directory()?.head {
            return self.shelve(label, &changed);
        }
        self.take_out(label, &changed, &files)
    }

    fn shelve_uncommittable(&mut self, _: &str) -> Result<Option<Uncommittable>, Halt> {
        Ok(None)
    }

    fn unshelve(&mut self, shelf: &str) -> Result<bool, Halt> {
        let found = self.machine.live()?.shelves.get(shelf).cloned();
        let Some(ShelfContent { shelved, left }) = found else {
            return Ok(false);
        };
        self.edit(|directory| drop(apply(&left, &shelved, &mut directory.files)))?;
        Ok(true)
    }
}

impl Trials for Checkout {
    /// Sorts the changed files by their names: see [`CHECK_FILE`] and [`TEST_FILE`].
    fn parts(&mut self, since: Since) -> Result<WorkParts, Halt> {
        let before = self.files_since(since)?;
        let mut parts = WorkParts::default();
        for path in differences(&before, &self.work()?) {
            let is_test = path.starts_with(TEST_FILE);
            if is_test && !before.contains_key(&path) {
                parts.added_tests.push(path.clone());
                parts.new_tests.push(path);
            } else if is_test || path.starts_with(CHECK_FILE) {
                parts.check_changes.push(path);
            } else {
                parts.code.push(path);
            }
        }
        Ok(parts)
    }

    fn ignored_version(&self) -> u32 {
        0
    }

    fn undone_build_output(&self) -> Vec<String> {
        Vec::new()
    }

    fn begin_trial(&mut self, since: Since, without: &[Part]) -> Result<(), Halt> {
        let parts = self.parts(since)?;
        let left_out = without.iter().flat_map(|part| match part {
            Part::CheckChanges => &parts.check_changes,
            Part::NewTests => &parts.new_tests,
            Part::Code => &parts.code,
            Part::IgnoredFiles => &parts.ignored_files,
            Part::UsersFiles => &parts.users_files,
        });
        let before = self.files_since(since)?;
        let directory = self.directory()?;
        self.machine.live()?.trials.insert(self.worker, directory);
        self.edit(|directory| {
            for path in left_out {
                copy_file(&before, path, &mut directory.files);
            }
        })
    }

    fn end_trial(&mut self) -> Result<(), Halt> {
        let mut state = self.machine.live()?;
        if let Some(directory) = state.trials.remove(&self.worker) {
            state.checkouts.insert(self.worker, directory);
        }
        Ok(())
    }
}

impl Isolation for Checkout {
    fn is_in_place(&self) -> bool {
        false
    }

    fn has_copy_of(&self, path: &Path) -> bool {
        is_in_project(path)
    }

    fn is_behind_user(&mut self) -> Result<bool, Halt> {
        Ok(self.machine.live()?.user.head != self.baselines.accepted)
    }

    fn follow_user(&mut self, _: &SnapshotId) -> Result<Option<String>, Halt> {
        let tip = self.machine.live()?.user.head.clone();
        if self.try_rebase(&tip)? {
            return Ok(None);
        }
        let remark = "Your commits conflict with the run's work.";
        Ok(Some(remark.to_owned()))
    }

    fn roll_back(&mut self, snapshot: &SnapshotId) -> Result<(), Halt> {
        let Snapshot {
            directory,
            baselines,
        } = load_snapshot(&*self.machine.live()?, snapshot);
        self.baselines = baselines;
        self.check_out(&directory.head, &self.machine.tracked(&directory.files))
    }

    fn lacks_dependencies(&mut self) -> Result<bool, Halt> {
        let files = self.directory()?.files;
        Ok(files.contains_key(LOCK_FILE) && !files.contains_key(INSTALLED))
    }

    fn install_dependencies(&mut self) -> Result<bool, Halt> {
        let Some(packages) = self.work()?.remove(LOCK_FILE) else {
            return Ok(false);
        };
        self.edit(|directory| drop(directory.files.insert(INSTALLED.to_owned(), packages)))?;
        Ok(true)
    }

    fn deliver_changes(&mut self) -> Result<PatchDelivery, Halt> {
        let before = match self.baselines.delivered.clone() {
            Some(files) => files,
            None => self.files_since(Since::LastCommit)?,
        };
        let work = self.work()?;
        let mut state = self.machine.live()?;
        let mut files = state.user.files.clone();
        let conflicts = apply(&before, &work, &mut files);
        if !conflicts.is_empty() {
            return Ok(PatchDelivery::Obstructed(format!(
                "you have changed {}",
                list(conflicts)
            )));
        }
        self.baselines.delivered = Some(work.clone());
        if files == state.user.files {
            return Ok(PatchDelivery::NothingToDeliver);
        }
        state.user.files = files;
        Ok(PatchDelivery::Delivered {
            patch: digest(format!("{work:?}")),
            replaced: None,
        })
    }

    fn changes_taken_back(&mut self) -> Result<Vec<String>, Halt> {
        Ok(Vec::new())
    }

    fn keep_undelivered(&mut self, _: &str) -> Result<Undelivered, Halt> {
        Ok(Undelivered::default())
    }
}
