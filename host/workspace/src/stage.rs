//! Builds the tree that a commit of the run's changes would have, in an index of Ralph's own,
//! so that the user's index is never disturbed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::git::{Git, GitEntry, path_list, text};
use crate::ledger::RunChanges;
use crate::path::RepoPath;
use crate::store::Content;
use crate::{Result, Workspace};

/// A git whose index holds HEAD and the run's changes.
pub(crate) struct Stage {
    pub git: Git,
    pub tree: String,
}

impl Workspace {
    /// A git with a private index that holds `commit`. Making another one replaces it.
    pub(crate) fn private_index(&self, commit: Option<&str>) -> Result<Git> {
        let git = self.copy_of_index()?;
        git.run(&["read-tree", "--reset", "-i", &git.tree_ish(commit)?])?;
        Ok(git)
    }

    fn copy_of_index(&self) -> Result<Git> {
        let private = self.scratch.path().join("index");
        self.scratch_files.remove("index".as_ref())?;
        // Starting from the real one keeps what git knows of each file, and so spares it reading them all.
        if let Ok(mut source) = self.git_files.open_file("index".as_ref()) {
            let mut copy = self
                .scratch_files
                .create("index".as_ref(), 0o600)?
                .into_std();
            std::io::copy(&mut source, &mut copy)?;
            copy.set_modified(source.metadata()?.modified()?.into_std())?;
        }
        let mut git = self.repository.git.with_env("GIT_INDEX_FILE", private);
        git.sandbox = git.sandbox.allowing([self.scratch.path()]);
        Ok(git)
    }

    pub(crate) fn stage(&self, changes: &RunChanges) -> Result<Stage> {
        self.stage_in(self.private_index(self.scan.head.as_deref())?, changes)
    }

    fn stage_in(&self, git: Git, changes: &RunChanges) -> Result<Stage> {
        let (gone, present): (Vec<_>, Vec<_>) = changes
            .whole
            .iter()
            .partition(|path| self.scan.files[path] == Content::Absent);
        let (mut gone, mut entries) = (gone, Vec::new());
        for (path, content) in &changes.merged {
            match self.write_object(path, content)? {
                Some(entry) => entries.push((path, entry)),
                None if *content == Content::Absent => gone.push(path),
                None => {}
            }
        }
        for (paths, action) in [(gone, "--force-remove"), (present, "--add")] {
            if !paths.is_empty() {
                git.feed(
                    &["update-index", action, "--replace", "-z", "--stdin"],
                    &path_list(paths),
                )?;
            }
        }
        git.set_index_entries(entries.iter().map(|(path, entry)| (*path, entry)))?;
        Ok(Stage {
            tree: git.line(&["write-tree"])?,
            git,
        })
    }

    /// Writes `content` to the user's repository, through the filters that `path` has.
    fn write_object(&self, path: &RepoPath, content: &Content) -> Result<Option<GitEntry>> {
        let filtered = [b"--path=", path.bytes()].concat();
        let (blob, mode, option) = match content {
            Content::File {
                blob,
                executable: true,
                ..
            } => (blob, "100755", &filtered[..]),
            Content::File {
                blob,
                executable: false,
                ..
            } => (blob, "100644", &filtered[..]),
            Content::Link { blob } => (blob, "120000", &b"--no-filters"[..]),
            _ => return Ok(None),
        };
        let args = [&b"hash-object"[..], b"-w", b"--stdin", option].map(OsStr::from_bytes);
        let id = self.repository.git.feed(&args, &self.store.get(blob)?)?;
        Ok(Some(GitEntry {
            mode: mode.to_owned(),
            id: text(&id),
        }))
    }

    /// HEAD with the run's uncommitted changes, as something that git can compare.
    pub(crate) fn run_tree(&self) -> Result<String> {
        let changes = self.run_changes()?;
        if changes.whole.is_empty() && changes.merged.is_empty() {
            return self.repository.git.tree_ish(self.scan.head.as_deref());
        }
        if let Some((_, tree)) = self
            .scan
            .run_tree
            .borrow()
            .as_ref()
            .filter(|it| it.0 == changes)
        {
            return Ok(tree.clone());
        }
        // Never for a commit, which would get whatever a person has staged since the scan.
        let tree = if self.scan.has_staged {
            self.stage(&changes)?
        } else {
            self.stage_in(self.copy_of_index()?, &changes)?
        }
        .tree;
        self.scan.run_tree.replace(Some((changes, tree.clone())));
        Ok(tree)
    }
}
