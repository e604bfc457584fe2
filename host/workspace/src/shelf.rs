//! Takes changes out of the work tree without losing them.

use std::collections::BTreeSet;
use std::io::Write;

use fs_err as fs;
use ralph_model::Shelf;

use crate::git::{GitEntry, path_list};
use crate::path::RepoPath;
use crate::scan::Files;
use crate::store::Content;
use crate::workspace::Snapshot;
use crate::{ConfinedFiles, Result, Workspace};

impl Workspace {
    /// Shelves the run's changes to the files that are shown by these names.
    pub(crate) fn shelve_named(&mut self, label: &str, names: &[String]) -> Result<Option<Shelf>> {
        self.rescan()?;
        let (names, changes): (BTreeSet<_>, _) = (names.iter().collect(), self.run_changes()?);
        let paths = changes.whole.into_iter().chain(changes.merged.into_keys());
        let paths = paths
            .filter(|path| names.contains(&self.shown(path)))
            .collect();
        let users = self.ledger.user_edits.iter();
        let targets = users
            .map(|(path, edit)| (path.clone(), edit.with.clone()))
            .collect();
        self.shelve_paths(label, paths, &targets)
    }

    /// Shelves every uncommitted change since a snapshot. What has been committed since stays.
    pub(crate) fn shelve_changes_since(
        &mut self,
        label: &str,
        before: &Snapshot,
    ) -> Result<Option<Shelf>> {
        self.rescan()?;
        let committed = self.committed_since(before)?;
        let mut targets = before.files.clone();
        targets.retain(|path, _| !committed.contains(path));
        // They are the user's again, even if the agent had discarded them.
        let users = before
            .ledger
            .user_edits
            .iter()
            .filter(|(path, _)| targets.contains_key(path));
        self.ledger
            .user_edits
            .extend(users.map(|(path, edit)| (path.clone(), edit.clone())));
        let mut paths = self.changed_since(&targets);
        paths.retain(|path| {
            targets.contains_key(path) || !self.ledger.user_edits.contains_key(path)
        });

        // An agent that only ran the tests has edited nothing.
        let (rewritten, now) = (&mut self.ledger.build_artifacts, &self.scan.files);
        rewritten.retain(|path, content| {
            paths.remove(path);
            now.get(path)
                .inspect(|now| content.clone_from(now))
                .is_some()
        });
        self.shelve_paths(label, paths, &targets)
    }

    /// Gives each path the content in `targets`, or else that in HEAD.
    pub(crate) fn shelve_paths(
        &mut self,
        label: &str,
        mut paths: BTreeSet<RepoPath>,
        targets: &Files,
    ) -> Result<Option<Shelf>> {
        let cannot_restore =
            |it: &Content| matches!(it, Content::Unsaved { .. } | Content::Repository { .. });
        paths.retain(
            |path| match (targets.get(path), self.scan.dirty.get(path)) {
                (Some(target), _) => !cannot_restore(target),
                (None, Some(dirty)) => {
                    !dirty.is_nested && !matches!(self.scan.files[path], Content::Repository { .. })
                }
                (None, None) => false,
            },
        );
        let mut contents = Files::new();
        for path in &paths {
            contents.insert(path.clone(), self.store.capture(&self.files, path)?);
        }
        let shelf = self.save_shelf(label, &contents)?;

        let (mut from_head, mut to_write, mut unstage) = (Vec::new(), Vec::new(), Vec::new());
        for path in &paths {
            let dirty = self.scan.dirty.get(path).cloned().unwrap_or_default();
            match (targets.get(path), &dirty.in_head) {
                (Some(Content::Absent), _) | (None, None) => {
                    self.store.restore(&self.files, path, &Content::Absent)?;
                }
                (Some(content), _) => to_write.push((path, content)),
                (None, Some(_)) => from_head.push(path),
            }
            if let Some(staged) = dirty.staged {
                unstage.push((
                    path,
                    dirty
                        .in_head
                        .unwrap_or_else(|| GitEntry::absent_like(&staged.id)),
                ));
            }
        }
        // Removals came first, since a file may have to take the place of a directory.
        for (path, content) in to_write {
            self.store.restore(&self.files, path, content)?;
        }
        if !from_head.is_empty() {
            let git = self.private_index(self.scan.head.as_deref())?;
            git.feed(
                &["checkout-index", "--force", "-z", "--stdin"],
                &path_list(from_head.clone()),
            )?;
            // Git knows of no permissions but that to execute.
            for path in from_head {
                let now = self.store.capture(&self.files, path)?;
                now.with_permissions_of(&contents[path])
                    .map(|it| self.store.restore(&self.files, path, &it))
                    .transpose()?;
            }
        }
        self.repository
            .git
            .set_index_entries(unstage.iter().map(|(path, entry)| (*path, entry)))?;
        if !paths.is_empty() {
            self.rescan()?;
            self.restore_staging()?;
        }
        Ok(shelf)
    }

    /// Writes the files out plainly, so that getting one back takes only `cp`. What a shelf of
    /// this name already holds stays: it is from before a crash cut the shelving short.
    pub(crate) fn save_shelf(&self, name: &str, contents: &Files) -> Result<Option<Shelf>> {
        let mut saved = self.read_shelf(name)?.unwrap_or_default();
        if saved.is_empty() && contents.is_empty() {
            return Ok(None);
        }
        let directory = self.shelves.join(name);
        fs::create_dir_all(&directory)?;
        let shelf_files = ConfinedFiles::open(&directory)?;
        for (path, content) in contents {
            if !saved.contains_key(path) && *content != Content::Absent {
                self.store
                    .restore_or_copy(&shelf_files, path, content, &self.files)?;
            }
            saved.entry(path.clone()).or_insert_with(|| content.clone());
        }
        let mut list = tempfile::NamedTempFile::new_in(&self.shelves)?;
        list.write_all(&serde_json::to_vec(&saved)?)?;
        list.as_file().sync_data()?;
        list.persist(self.shelves.join(format!("{name}.json")))
            .map_err(|it| it.error)?;
        let paths = saved.keys().map(|path| self.shown(path)).collect();
        Ok(Some(Shelf {
            name: name.to_owned(),
            directory,
            paths,
        }))
    }

    pub(crate) fn put_back(&mut self, name: &str) -> Result<bool> {
        let Some(saved) = self.read_shelf(name)? else {
            return Ok(false);
        };
        let shelf_files = ConfinedFiles::open(&self.shelves.join(name))?;
        let (removals, others): (Vec<_>, Vec<_>) =
            saved.iter().partition(|(_, it)| **it == Content::Absent);
        for (path, content) in removals.into_iter().chain(others) {
            self.store
                .restore_or_copy(&self.files, path, content, &shelf_files)?;
        }
        self.rescan()?;
        Ok(true)
    }

    fn read_shelf(&self, name: &str) -> Result<Option<Files>> {
        let path = self.shelves.join(format!("{name}.json"));
        if name.contains('/') || !path.is_file() {
            return Ok(None);
        }
        Ok(Some(serde_json::from_slice(&fs::read(path)?)?))
    }
}
