//! A file that lies in the project, unseen by git, for as long as an attempt needs it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;

const IGNORE_FILE: &str = ".gitignore";
/// By this, what a crash has left behind is known to be ours.
const MARK: &str = "# ralph has put this here for the length of one attempt.";

/// Workers in one checkout share a file, which goes with the last of them.
static LENT: Mutex<BTreeMap<PathBuf, Weak<LentFile>>> = Mutex::new(BTreeMap::new());

pub(crate) struct LentFile {
    files: ConfinedFiles,
    path: PathBuf,
    content: String,
    has_made_dir: bool,
}

impl LentFile {
    /// `None` if that file, or the `.gitignore` beside it, is the user's.
    pub(crate) fn place(files: ConfinedFiles, path: &Path, content: &str) -> Option<Arc<Self>> {
        let mut all = LENT.lock().unwrap_or_else(PoisonError::into_inner);
        let (place, marker) = (files.absolute(path), path.with_file_name(IGNORE_FILE));
        if let Some(shared) = all.get(&place).and_then(Weak::upgrade) {
            return Some(shared);
        }
        let directory = path
            .parent()
            .filter(|it| it.components().count() == 1 && *it != ".git")?;
        let is_there = |path: &Path| files.dir().symlink_metadata(path).is_ok();
        let is_left_over = files
            .excerpt(&marker, 1024)
            .is_ok_and(|it| it.starts_with(MARK));
        if files.absolute(directory).is_symlink() || (is_there(&marker) && !is_left_over) {
            return None;
        }
        if is_there(path) && !(is_left_over && holds(&files, path, content)) {
            // It would hide the user's file from git.
            let _ = files.dir().remove_file(&marker);
            return None;
        }
        let has_made_dir = files.dir().create_dir(directory).is_ok() || is_left_over;
        let rules = format!("{MARK}\n/{IGNORE_FILE}\n/{}\n", path.file_name()?.display());
        files
            .write(&marker, rules.as_bytes())
            .and_then(|()| files.write(path, content.as_bytes()))
            .ok()?;
        let lent = Arc::new(Self {
            files,
            path: path.to_owned(),
            content: content.to_owned(),
            has_made_dir,
        });
        all.insert(place, Arc::downgrade(&lent));
        Some(lent)
    }
}

impl Drop for LentFile {
    fn drop(&mut self) {
        let (mut all, dir) = (
            LENT.lock().unwrap_or_else(PoisonError::into_inner),
            self.files.dir(),
        );
        all.retain(|_, it| it.strong_count() > 0);
        if all.contains_key(&self.files.absolute(&self.path)) {
            return;
        }
        // One that has been written since is somebody's work.
        let _ = holds(&self.files, &self.path, &self.content).then(|| dir.remove_file(&self.path));
        let _ = dir.remove_file(self.path.with_file_name(IGNORE_FILE));
        self.path
            .parent()
            .filter(|_| self.has_made_dir)
            .map(|it| dir.remove_dir(it));
    }
}

fn holds(files: &ConfinedFiles, path: &Path, content: &str) -> bool {
    files
        .read(path, content.len() as u64)
        .is_ok_and(|it| it.as_deref() == Some(content.as_bytes()))
}
