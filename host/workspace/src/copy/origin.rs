//! One copy's tie to the checkout that it was made from.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fs_err as fs;
use ralph_model::{Committer, WorkerId};
use ralph_process::View;

use super::export::export_head;
use super::git_dir::index_entries;
use super::limit::is_build_output;
use super::mirror::{Mirror, changed_at, link_siblings, remove_all};
use super::notes::Notes;
use super::slot::Slot;
use super::{Copies, LAST_PASS};
use crate::git::Difference;
use crate::{ConfinedFiles, Repository, Result};

/// In a slot: written just before the user's ignored files were last read.
const IGNORED_READ: &str = "ignored-read";
const NOTES: &str = "notes";
const TRIAL: &str = "trial";
/// Build directories that a variable puts outside the project. One that the user's checkout and a copy
/// shared would take either's output for the other's.
const BUILD_VARIABLES: [&str; 2] = ["CARGO_TARGET_DIR", "UV_PROJECT_ENVIRONMENT"];
/// How often the files are read again if a git command has changed them meanwhile.
const TRIES: u32 = 5;
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Origin {
    pub copies: Arc<Copies>,
    pub slot: Slot,
    pub worker: WorkerId,
    /// Whether the copy is from before a stop, and has not taken in the user's changes since.
    pub has_slept: bool,
    /// Whether it has only just been made, so that the user cannot have changed much.
    pub is_new: bool,
}

impl Origin {
    /// The top of the copy.
    pub(super) fn root(&self) -> PathBuf {
        self.slot.tree(&self.copies.root)
    }

    /// The branch that the copy has checked out.
    pub(crate) fn branch(&self) -> Option<&str> {
        self.copies.branch.as_deref()
    }

    pub(crate) fn view(&self) -> View {
        let shared = self.copies.left_out.shared.clone();
        View {
            original: self.copies.root.clone(),
            copy: self.root(),
            shared,
        }
    }

    /// Whether uncommitted changes pass between this copy and the user's files.
    pub(super) fn exchanges_files(&self) -> bool {
        self.worker == WorkerId::Lead && !self.copies.is_apart
    }

    /// While a run commits, what the user is typing is no part of what it has to check.
    pub(super) fn follows_files(&self) -> bool {
        self.exchanges_files()
            && (self.has_slept || self.copies.workflow.committer != Committer::Ralph)
    }

    /// The copy as a repository, in a sandbox that shows it in place of the user's checkout.
    pub(super) fn repository(&self) -> Result<Repository> {
        let copies = &self.copies;
        let root = self.root();
        let view = self.view();
        let mut sandbox = copies.sandbox.viewing(view.clone());
        if let Some(number) = self.worker.number() {
            sandbox = sandbox
                .for_worker(&format!("{}-{number}", copies.run))
                .map_err(ralph_model::Diagnostic::from)?;
        }
        for variable in self.build_variables() {
            sandbox = sandbox.redirecting(variable, self.slot.file(&variable.to_lowercase()));
        }
        sandbox = sandbox.showing(copies.pool.iter().map(|pool| &pool.directory));
        sandbox = sandbox.showing(root.parent().filter(|_| !sandbox.mounts_copies()));
        let project = view.in_copy(&copies.project);
        let files = copies
            .workflow
            .config_files
            .iter()
            .map(|file| view.in_copy(&project.join(file)));
        let files = std::collections::BTreeSet::from_iter(files).into_iter();
        sandbox = sandbox.protecting(files.map(ralph_process::Protected::new).collect());
        fs::create_dir_all(&project)?;
        let mut repository = match copies.user {
            Some(_) => Repository::at(root, project, sandbox),
            None => {
                Repository::stand_in_without(&project, &copies.run_dir, sandbox, &copies.excluded)?
            }
        };
        repository.commit_as(&copies.identity);
        Ok(repository)
    }

    /// Makes the copy like `source`, which is the user's checkout or the lead's, and returns it.
    pub(super) fn fill<'a>(&self, source: Option<&'a Repository>) -> Result<Repository> {
        let copies = &self.copies;
        let root = self.root();
        self.slot.set_holder(None)?;
        remove_all(&self.slot.file(NOTES))?;
        remove_all(&self.trial_dir())?;
        fs::write(self.slot.file(IGNORED_READ), "\n")?;
        let mut skipped = copies.left_out.all();
        skipped.extend(source.map(|_| ".git".into()));
        let keeps_output =
            !copies.left_out.rebuilt.is_empty() || self.build_variables().next().is_some();
        let from = source.map_or(&copies.root, |source| &source.root);
        let is_mounted = copies.sandbox.mounts_copies();
        let untracked = match source {
            Some(source) if *from != copies.root && !is_mounted => source.untracked()?,
            _ => copies.untracked.clone(),
        };
        let relocated = if is_mounted { &[] } else { &untracked[..] };
        let (sender, found) = std::sync::mpsc::channel();
        let mut mirror = Mirror {
            repositories: Some(&sender),
            skipped: &skipped,
            relocated,
            touches: keeps_output,
            ..Mirror::new(from, &root)
        };
        let mut read = None;
        for _ in 0..TRIES {
            let before = source.map(git_activity);
            mirror.last_pass = self.slot.time_of(LAST_PASS);
            // Git is started from this thread, since a process ends with the thread that started it.
            let look = |it: &'a Repository| {
                Ok::<_, crate::Error>((it, it.git.head()?, index_entries(&it.git)?))
            };
            read = std::thread::scope(|scope| {
                let copying = scope.spawn(|| mirror.copy("".as_ref()));
                let read = source.map(look).transpose();
                copying
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                read
            })?;
            fs::write(self.slot.file(LAST_PASS), "\n")?;
            if before == source.map(git_activity) && before.is_none_or(|[lock, ..]| lock.is_none())
            {
                break;
            }
            std::thread::sleep(PAUSE);
        }
        copies
            .left_out
            .shared
            .iter()
            .try_for_each(|path| self.share(path))?;
        if !is_mounted {
            link_siblings(&copies.root, &root)?;
        }
        let git_dir = copies.git_dir(&self.slot, &root);
        let read = read.zip(git_dir);
        read.iter().try_for_each(|((source, head, _), git_dir)| {
            git_dir.build(source, self.branch(), head.as_deref())
        })?;
        let mut repository = self.repository()?;
        repository.work_dirs = Some(found.try_iter().collect());
        repository.git.has_filters = copies.has_filters;
        repository.exclude_paths(&copies.excluded)?;
        read.iter()
            .try_for_each(|((source, _, entries), git_dir)| {
                git_dir.copy_index(source, entries, &repository.git)
            })?;
        Ok(repository)
    }

    /// Where a trial keeps what it has taken out of the copy.
    pub(crate) fn trial_dir(&self) -> PathBuf {
        self.slot.file(TRIAL)
    }

    /// Whether the user's checkout has something at this path that the copy would get.
    pub(crate) fn has_original(&self, path: &Path) -> bool {
        !self
            .copies
            .left_out
            .all()
            .iter()
            .any(|it| path.starts_with(it))
            && self.copies.root.join(path).symlink_metadata().is_ok()
    }

    /// Copies one of the user's ignored files or directories again. Returns whether there is any.
    pub(crate) fn copy_again(&self, path: &Path) -> Result<bool> {
        let copies = &self.copies;
        if copies.left_out.shared.iter().any(|it| it == path) {
            return self.share(path).map(|()| true);
        }
        let skipped = copies.left_out.all();
        let root = self.root();
        let mirror = self.mirror_of_user(&root, &skipped);
        Ok(self.has_original(path) && mirror.copy(path)?)
    }

    /// Copies the ignored files that the user has changed since they were last read. Returns
    /// whether there were any.
    pub(super) fn update_ignored(&self) -> Result<bool> {
        let copies = &self.copies;
        let Some((user, since)) = copies.user.as_ref().zip(self.slot.time_of(IGNORED_READ)) else {
            return Ok(false);
        };
        fs::write(self.slot.file(IGNORED_READ), "\n")?;
        let skipped: Vec<_> = copies
            .excluded
            .iter()
            .map(|it| it.as_path().to_owned())
            .collect();
        let root = self.root();
        let mirror = Mirror {
            changed_since: Some(since),
            ..self.mirror_of_user(&root, &skipped)
        };
        let mut has_copied = false;
        for path in user.list_others(&["--ignored", "--exclude-standard"])? {
            let parent = root
                .join(path.parent().unwrap_or(&path))
                .components()
                .collect::<PathBuf>();
            let is_skipped =
                is_build_output(&path) || skipped.iter().any(|it| path.starts_with(it));
            if !is_skipped && ralph_process::real_path(&parent) == parent {
                has_copied |= mirror.copy(&path)?;
            }
        }
        Ok(has_copied)
    }

    /// Copies single paths of the user's checkout into the copy at `root`.
    fn mirror_of_user<'a>(&'a self, root: &'a Path, skipped: &'a [PathBuf]) -> Mirror<'a> {
        let copies = &self.copies;
        let relocated = if copies.sandbox.mounts_copies() {
            &[]
        } else {
            &copies.untracked[..]
        };
        Mirror {
            skipped,
            relocated,
            ..Mirror::new(&copies.root, root)
        }
    }

    /// Stores the copy's HEAD in the user's repository as `reference`.
    pub(crate) fn export(
        &self,
        copy: &Repository,
        reference: &str,
        differences: &[Difference],
    ) -> Result<()> {
        self.copies
            .user
            .iter()
            .try_for_each(|user| export_head(copy, user, reference, differences))
    }

    pub(crate) fn notes(&self) -> Result<Notes> {
        let copies = &self.copies;
        let paths = copies
            .workflow
            .notes
            .values()
            .map(|note| copies.project.join(&note.path));
        Ok(Notes {
            users: ConfinedFiles::open(&copies.root)?,
            copy: ConfinedFiles::open(&self.root())?,
            paths: paths
                .filter_map(|it| Some(it.strip_prefix(&copies.root).ok()?.to_owned()))
                .collect(),
            bases: self.slot.file(NOTES),
        })
    }

    /// Puts a mount point, or else a link, where the copy lacks data that agents may read.
    fn share(&self, path: &Path) -> Result<()> {
        let [original, place] = [&self.copies.root, &self.root()].map(|top| top.join(path));
        remove_all(&place)?;
        match (self.copies.sandbox.mounts_copies(), original.is_dir()) {
            (false, _) => fs::os::unix::fs::symlink(original, place)?,
            (true, true) => fs::create_dir(place)?,
            (true, false) => fs::write(place, "")?,
        }
        Ok(())
    }

    fn build_variables(&self) -> impl Iterator<Item = &'static str> {
        let is_outside = |path: &Path| path.is_absolute() && !path.starts_with(&self.copies.root);
        let is_set =
            move |name: &&str| std::env::var_os(name).is_some_and(|it| is_outside(it.as_ref()));
        BUILD_VARIABLES.into_iter().filter(is_set)
    }
}

/// Changes whenever a git command changes the checkout's files.
fn git_activity(repository: &Repository) -> [Option<std::time::SystemTime>; 3] {
    let time = |name| {
        repository
            .git_dir
            .join(name)
            .metadata()
            .ok()
            .map(|it| changed_at(&it))
    };
    ["index.lock", "index", "HEAD"].map(time)
}
