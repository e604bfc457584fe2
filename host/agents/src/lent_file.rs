//! A file that lies in the project, unseen by git, for as long as an attempt needs it.
//!
//! Some agents can be given an MCP server only through a settings file in the project. A
//! `.gitignore` beside the file hides both, and marks them as the host's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use ralph_model::ports::ProjectFiles;
use ralph_util::lock;
use ralph_workspace::ConfinedFiles;

const IGNORE_FILE: &str = ".gitignore";
/// The first line of that file, by which the host knows what a crash has left behind as its own.
const MARK: &str = "# ralph has put this here for the length of one attempt.";

/// The files that are lent, by absolute path. Workers in one checkout share a file.
static LENT: Mutex<BTreeMap<PathBuf, Weak<LentFile>>> = Mutex::new(BTreeMap::new());

/// A file at `DIRECTORY/NAME` in the project, which is removed when its last user drops it.
pub(crate) struct LentFile {
    files: ConfinedFiles,
    path: PathBuf,
    content: String,
    /// Whether the host made the file's directory, and so should remove it.
    owns_directory: bool,
}

impl LentFile {
    /// Puts the file in place. Returns `None` if it, or the `.gitignore` beside it, is the user's.
    pub(crate) fn place(files: ConfinedFiles, path: &Path, content: &str) -> Option<Arc<Self>> {
        let mut all = lock(&LENT);
        let absolute = files.absolute(path);
        if let Some(shared) = all.get(&absolute).and_then(Weak::upgrade) {
            return Some(shared);
        }
        let directory = path.parent()?;
        let is_allowed = directory.components().count() == 1 && directory != ".git";
        if !is_allowed || files.absolute(directory).is_symlink() {
            return None;
        }
        let exists = |path: &Path| files.dir().symlink_metadata(path).is_ok();
        let ignore_file = path.with_file_name(IGNORE_FILE);
        let old_rules = files.excerpt(&ignore_file, 1024).unwrap_or_default();
        let is_left_over = old_rules.starts_with(MARK);
        if exists(&ignore_file) && !is_left_over {
            return None;
        }
        let is_ours = is_left_over && has_content(&files, path, content);
        if exists(path) && !is_ours {
            // A left-over `.gitignore` would hide the user's file from git.
            let _ = files.dir().remove_file(&ignore_file);
            return None;
        }
        let owns_directory = files.dir().create_dir(directory).is_ok() || is_left_over;
        let rules = format!("{MARK}\n/{IGNORE_FILE}\n/{}\n", path.file_name()?.display());
        files
            .write(&ignore_file, rules.as_bytes())
            .and_then(|()| files.write(path, content.as_bytes()))
            .inspect_err(|error| tracing::warn!(%error, "failed to lend a file"))
            .ok()?;
        let lent = Arc::new(Self {
            files,
            path: path.to_owned(),
            content: content.to_owned(),
            owns_directory,
        });
        all.insert(absolute, Arc::downgrade(&lent));
        Some(lent)
    }
}

impl Drop for LentFile {
    fn drop(&mut self) {
        let mut all = lock(&LENT);
        all.retain(|_, lent| lent.strong_count() > 0);
        // Another worker may have placed the file anew since the last reference went.
        if all.contains_key(&self.files.absolute(&self.path)) {
            return;
        }
        let project = self.files.dir();
        // A file that has been changed is somebody's work. It stays, and so does its directory.
        if has_content(&self.files, &self.path, &self.content) {
            let _ = project.remove_file(&self.path);
        }
        let _ = project.remove_file(self.path.with_file_name(IGNORE_FILE));
        if self.owns_directory
            && let Some(directory) = self.path.parent()
        {
            let _ = project.remove_dir(directory);
        }
    }
}

fn has_content(files: &ConfinedFiles, path: &Path, content: &str) -> bool {
    let found = files.read(path, content.len() as u64);
    found.is_ok_and(|bytes| bytes.as_deref() == Some(content.as_bytes()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const PATH: &str = ".tool/settings.json";

    fn lend(project: &Path) -> Option<Arc<LentFile>> {
        LentFile::place(ConfinedFiles::open(project).unwrap(), PATH.as_ref(), "ours")
    }

    /// Returns a project as a crash during an attempt leaves it.
    fn after_a_crash() -> tempfile::TempDir {
        let project = tempfile::tempdir().unwrap();
        fs::create_dir(project.path().join(".tool")).unwrap();
        fs::write(project.path().join(".tool/.gitignore"), MARK).unwrap();
        fs::write(project.path().join(PATH), "ours").unwrap();
        project
    }

    #[track_caller]
    fn assert_only_file(project: &Path, content: &str) {
        assert_eq!(fs::read_to_string(project.join(PATH)).unwrap(), content);
        assert_eq!(project.join(".tool").read_dir().unwrap().count(), 1);
    }

    #[test]
    fn nothing_is_left_after_the_last_user_even_of_an_earlier_crash() {
        for project in [tempfile::tempdir().unwrap(), after_a_crash()] {
            let first = lend(project.path()).unwrap();
            let second = lend(project.path()).unwrap();
            drop(first);
            assert!(project.path().join(PATH).exists());
            drop(second);
            assert!(!project.path().join(".tool").exists());
        }
    }

    #[test]
    fn a_file_that_the_agent_has_written_stays() {
        let project = tempfile::tempdir().unwrap();
        let lent = lend(project.path()).unwrap();
        fs::write(project.path().join(PATH), "agent").unwrap();
        drop(lent);
        assert_only_file(project.path(), "agent");
    }

    #[test]
    fn a_file_that_the_user_has_written_after_a_crash_is_theirs() {
        let project = after_a_crash();
        fs::write(project.path().join(PATH), "mine").unwrap();
        assert!(lend(project.path()).is_none());
        assert_only_file(project.path(), "mine");
    }
}
