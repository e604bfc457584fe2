//! A worker's own checkout.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::checkout::*;
use ralph_model::text::list;
use ralph_model::{
    ChangeKind, ChangedFile, Commit, CommitId, Fingerprint, Halt, Part, Patch, Shelf, Since,
    SnapshotId, TreeReport, WorkParts, WorkerId, digest,
};

use crate::machine::{Directory, Machine, MachineState};
use crate::repository::{CONFLICT_MARKER, Files, StoredCommit, apply, copy_file, differences};

/// A project that has this file has dependencies to install.
pub const LOCK_FILE: &str = "lock";
/// Installing copies the lock file here. Like a cache in the user's home, no snapshot notices it.
pub const INSTALLED: &str = "installed";

/// A file whose name begins so is part of the checks.
pub const CHECK_FILE: &str = "check";

/// One process's handle on a checkout.
pub(crate) struct Checkout {
    machine: Arc<Machine>,
    worker: WorkerId,
    ledger: Ledger,
}

/// What a process knows of a checkout. A kill loses all of it that no recorded snapshot has.
#[derive(Clone)]
struct Ledger {
    base: CommitId,
    accepted: CommitId,
    cycle_start: Files,
}

/// A saved state of a checkout.
#[derive(Clone)]
pub(crate) struct Snapshot {
    directory: Directory,
    ledger: Ledger,
}

impl Checkout {
    pub(crate) fn open(
        machine: Arc<Machine>,
        worker: WorkerId,
        start: &CheckoutStart,
    ) -> Result<Self, Halt> {
        let mut state = machine.live()?;
        let ledger = match start {
            CheckoutStart::Fresh(commit) => {
                let files = state.repository.files(commit).clone();
                let cycle_start = files.clone();
                state.checkouts.insert(
                    worker,
                    Directory {
                        files,
                        head: commit.clone(),
                    },
                );
                Ledger {
                    base: commit.clone(),
                    accepted: commit.clone(),
                    cycle_start,
                }
            }
            CheckoutStart::Resumed(snapshot) => {
                let Snapshot { directory, ledger } = load(&state, snapshot);
                state.checkouts.entry(worker).or_insert(directory);
                ledger
            }
        };
        drop(state);
        let mut checkout = Self {
            machine,
            worker,
            ledger,
        };
        checkout.end_trial().map(|()| checkout)
    }

    fn directory(&self) -> Result<Directory, Halt> {
        Ok(self.machine.live()?.checkout(self.worker).clone())
    }

    fn edit(&self, change: impl FnOnce(&mut Directory)) -> Result<(), Halt> {
        change(self.machine.live()?.checkout(self.worker));
        Ok(())
    }

    /// The tracked files as they are.
    fn work(&self) -> Result<Files, Halt> {
        Ok(self.machine.tracked(&self.directory()?.files))
    }

    /// The tracked files of a commit.
    fn files_at(&self, commit: &CommitId) -> Result<Files, Halt> {
        Ok(self
            .machine
            .tracked(self.machine.live()?.repository.files(commit)))
    }

    fn files_since(&self, since: Since) -> Result<Files, Halt> {
        match since {
            Since::LastCommit => self.files_at(&self.directory()?.head),
            Since::Accepted => self.files_at(&self.ledger.accepted),
            Since::Cycle => Ok(self.machine.tracked(&self.ledger.cycle_start)),
            Since::Run => self.files_at(&self.ledger.base),
        }
    }

    fn pending(&self) -> Result<Vec<CommitId>, Halt> {
        let head = self.directory()?.head;
        let history = self.machine.live()?.repository.history(&head);
        let accepted = history.iter().position(|id| *id == self.ledger.accepted);
        Ok(history[accepted.expect("HEAD lies on the accepted commit") + 1..].to_vec())
    }

    fn stored(&self, commit: &CommitId) -> Result<StoredCommit, Halt> {
        Ok(self.machine.live()?.repository.get(commit).clone())
    }

    /// Makes these the tracked files, with this HEAD.
    fn check_out(&self, head: &CommitId, files: &Files) -> Result<(), Halt> {
        let before = self.work()?;
        self.edit(|directory| {
            apply(&before, files, &mut directory.files);
            directory.head = head.clone();
        })
    }

    /// Makes `paths` what they are in `target`, and keeps what they were under the label.
    fn take_out(
        &self,
        label: &str,
        paths: &[String],
        target: &Files,
    ) -> Result<Option<Shelf>, Halt> {
        let work = self.work()?;
        let state = &mut *self.machine.live()?;
        for path in differences(&work, target)
            .iter()
            .filter(|path| paths.contains(path))
        {
            let [shelved, left] = state.shelves.entry(label.to_owned()).or_default();
            copy_file(&work, path, shelved);
            copy_file(target, path, left);
            copy_file(target, path, &mut state.checkout(self.worker).files);
        }
        Ok(state.shelves.get(label).map(|[shelved, left]| Shelf {
            name: label.to_owned(),
            directory: Path::new("/shelves").join(label),
            paths: differences(shelved, left),
        }))
    }
}

fn load(state: &MachineState, snapshot: &SnapshotId) -> Snapshot {
    let index: usize = snapshot
        .as_str()
        .parse()
        .expect("a snapshot's id is its index");
    state.snapshots[index].clone()
}

fn patches(before: &Files, after: &Files) -> Vec<Patch> {
    let patch = |path: String| {
        let kind = match (before.get(&path), after.get(&path)) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let old: Vec<_> = before
            .get(&path)
            .into_iter()
            .flat_map(|it| it.lines())
            .collect();
        let new: Vec<_> = after
            .get(&path)
            .into_iter()
            .flat_map(|it| it.lines())
            .collect();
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
            ledger: self.ledger.clone(),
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
        self.ledger.cycle_start = self.work()?;
        Ok(())
    }

    fn reconcile(&mut self, label: &str, attempt: &OpenAttempt) -> Result<Reconciled, Halt> {
        if attempt.may_edit {
            return Ok(Reconciled::default());
        }
        let before = load(&*self.machine.live()?, &attempt.snapshot_before).directory;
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
        Some(self.ledger.base.clone())
    }

    fn accepted_commit(&self) -> Option<CommitId> {
        Some(self.ledger.accepted.clone())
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
        let Directory { files, head } = self.directory()?;
        let parent = self.stored(&head)?.files;
        let files = self.machine.staged(&files, &parent);
        if files == parent && !request.allow_empty {
            return Ok(Proposal::NothingToCommit);
        }
        let subject = request
            .message
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned();
        let commit = StoredCommit {
            parent: Some(head),
            subject,
            files,
            label,
        };
        let id = self.machine.live()?.repository.add(commit);
        self.edit(|directory| directory.head = id)
            .map(|()| Proposal::Made)
    }

    fn replay_through_hooks(&mut self, _: Duration) -> Result<Option<String>, Halt> {
        Ok(None)
    }

    fn keep_work(&mut self, label: &str) -> Result<Option<(String, CommitId)>, Halt> {
        let Directory { files, mut head } = self.directory()?;
        let parent = self.stored(&head)?.files;
        let files = self.machine.staged(&files, &parent);
        let mut state = self.machine.live()?;
        if files != parent {
            head = state.repository.commit(&head, label, files);
        }
        let reference = format!("refs/ralph/{label}");
        state.branches.insert(reference.clone(), head.clone());
        Ok(Some((reference, head)))
    }

    fn adopt(&mut self, commit: &CommitId) -> Result<(), Halt> {
        self.check_out(commit, &self.files_at(commit)?)
    }

    fn amend_backlog(&mut self, content: Option<&[u8]>) -> Result<(), Halt> {
        let Some(last) = self.pending()?.pop() else {
            return Ok(());
        };
        let mut commit = self.stored(&last)?;
        if let Some((path, content)) = self.machine.backlog.clone().zip(content) {
            commit
                .files
                .insert(path, String::from_utf8_lossy(content).into_owned());
        }
        let mut head = commit.parent.clone().unwrap_or_default();
        if commit.files != self.stored(&head)?.files {
            head = self.machine.live()?.repository.add(commit);
        }
        self.edit(|directory| directory.head = head)
    }

    fn accept_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        let commits = self.pending_commits()?;
        self.ledger.accepted = self.directory()?.head;
        Ok(commits)
    }

    fn withdraw_commits(&mut self, label: &str) -> Result<Option<String>, Halt> {
        let reference = self
            .pending()?
            .last()
            .map(|_| format!("refs/ralph/{label}"));
        self.edit(|directory| directory.head = self.ledger.accepted.clone())
            .map(|()| reference)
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
        if !apply(
            &self.files_since(Since::LastCommit)?,
            &self.work()?,
            &mut files,
        )
        .is_empty()
        {
            return Ok(false);
        }
        self.check_out(&head, &files)?;
        self.ledger.accepted = tip.clone();
        Ok(true)
    }

    fn rebase_with_markers(&mut self, label: &str, tip: &CommitId) -> Result<CommitId, Halt> {
        let accepted = &self.ledger.accepted;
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
        self.ledger.accepted = tip.clone();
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
        self.ledger.accepted = tip.clone();
        Ok(())
    }
}

impl Shelves for Checkout {
    fn shelve(&mut self, label: &str, paths: &[String]) -> Result<Option<Shelf>, Halt> {
        self.take_out(label, paths, &self.files_since(Since::LastCommit)?)
    }

    fn shelve_since(&mut self, label: &str, snapshot: &SnapshotId) -> Result<Option<Shelf>, Halt> {
        let before = load(&*self.machine.live()?, snapshot).directory.files;
        self.shelve(label, &differences(&before, &self.work()?))
    }

    fn shelve_uncommittable(&mut self, _: &str) -> Result<Option<Uncommittable>, Halt> {
        Ok(None)
    }

    fn unshelve(&mut self, shelf: &str) -> Result<bool, Halt> {
        let found = self.machine.live()?.shelves.get(shelf).cloned();
        let Some([shelved, left]) = found else {
            return Ok(false);
        };
        self.edit(|directory| drop(apply(&left, &shelved, &mut directory.files)))
            .map(|()| true)
    }
}

impl Trials for Checkout {
    fn parts(&mut self, since: Since) -> Result<WorkParts, Halt> {
        let changed = differences(&self.files_since(since)?, &self.work()?);
        let (check_changes, code) = changed
            .into_iter()
            .partition(|it| it.starts_with(CHECK_FILE));
        Ok(WorkParts {
            check_changes,
            code,
            ..WorkParts::default()
        })
    }

    fn ignored_version(&self) -> u32 {
        0
    }

    fn undone_build_output(&self) -> Vec<String> {
        Vec::new()
    }

    fn begin_trial(&mut self, since: Since, without: &[Part]) -> Result<(), Halt> {
        let mut paths = self.parts(since)?.check_changes;
        paths.retain(|_| without.contains(&Part::CheckChanges));
        let before = self.files_since(since)?;
        let directory = self.directory()?;
        self.machine.live()?.trials.insert(self.worker, directory);
        self.edit(|directory| {
            paths
                .iter()
                .for_each(|path| copy_file(&before, path, &mut directory.files))
        })
    }

    fn end_trial(&mut self) -> Result<(), Halt> {
        let mut state = self.machine.live()?;
        let saved = state.trials.remove(&self.worker);
        state
            .checkouts
            .extend(saved.map(|directory| (self.worker, directory)));
        Ok(())
    }
}

impl Isolation for Checkout {
    fn is_in_place(&self) -> bool {
        false
    }

    fn has_copy_of(&self, _: &Path) -> bool {
        true
    }

    fn is_behind_user(&mut self) -> Result<bool, Halt> {
        Ok(self.machine.live()?.user.head != self.ledger.accepted)
    }

    fn follow_user(&mut self, _: &SnapshotId) -> Result<Option<String>, Halt> {
        let tip = self.machine.live()?.user.head.clone();
        Ok((!self.try_rebase(&tip)?)
            .then(|| "Your commits conflict with the run's work.".to_owned()))
    }

    fn roll_back(&mut self, snapshot: &SnapshotId) -> Result<(), Halt> {
        let Snapshot { directory, ledger } = load(&*self.machine.live()?, snapshot);
        self.ledger = ledger;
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
        self.edit(|directory| drop(directory.files.insert(INSTALLED.to_owned(), packages)))
            .map(|()| true)
    }

    fn deliver_changes(&mut self) -> Result<PatchDelivery, Halt> {
        let before = self.files_since(Since::LastCommit)?;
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
