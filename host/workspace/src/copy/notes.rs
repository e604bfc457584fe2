//! Keeps the notes in a copy, such as `.ralph/progress.md`, in step with the user's.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use fs_err as fs;
use ralph_model::ports::ProjectFiles;
use ralph_model::{BACKLOG_LIMIT, digest};
use ralph_process::replace_dir;
use ralph_util::lock;

use crate::files::ConfinedFiles;
use crate::merge::merge_keeping_both;

/// Lets one worker sync at a time, since all add to the same notes of the user's.
static SYNC_LOCK: Mutex<()> = Mutex::new(());

/// Syncs the notes that lie in the project. Agents write the copy's, and the user reads and edits
/// their own.
pub struct NoteSync {
    /// The user's checkout.
    pub(super) users: ConfinedFiles,
    /// The copy.
    pub(super) copy: ConfinedFiles,
    /// The notes' paths from the top of the checkout.
    pub(super) paths: Vec<PathBuf>,
    /// The directory that has each note as it was when both sides were last the same.
    pub(super) bases: PathBuf,
}

impl NoteSync {
    /// Gives each side what the other has written.
    pub fn sync(&self) -> io::Result<()> {
        let _guard = lock(&SYNC_LOCK);
        fs::create_dir_all(&self.bases)?;
        self.paths.iter().try_for_each(|path| self.sync_note(path))
    }

    fn sync_note(&self, path: &Path) -> io::Result<()> {
        // A note that is no plain file, or is absurdly large, is left alone.
        let Ok(users) = self.users.read(path, BACKLOG_LIMIT) else {
            return Ok(());
        };
        let mut merged = users.unwrap_or_default();
        let copy = self.copy.read(path, BACKLOG_LIMIT).ok().flatten();
        // Where the copy is not mounted at the user's path, agents know files by the copy's.
        let copy = copy.map(|it| replace_dir(&it, self.copy.directory(), self.users.directory()));
        let base_file = self.bases.join(digest(path.as_os_str().as_encoded_bytes()));
        let base = fs::read(&base_file).ok();
        if let (Some(base), Some(copy)) = (&base, &copy)
            && base != copy
        {
            match copy.strip_prefix(&base[..]) {
                // The user's file has the addition already, as after a crash.
                _ if merged.starts_with(copy) && copy.len() > base.len() => {}
                // Ralph may be adding to the user's file at this moment, so it is not replaced.
                Some(added) => {
                    self.users.append(path)?.write_all(added)?;
                    merged.extend(added);
                }
                None => {
                    merged = merge_keeping_both(base, &merged, copy);
                    self.users.write(path, &merged)?;
                }
            }
        }
        if copy.unwrap_or_default() != merged {
            let file = self.copy.create(path, 0o666);
            // The agent may have put something in its way, and then does without.
            if let Err(error) = file.and_then(|mut file| file.write_all(&merged)) {
                tracing::debug!(%error, "cannot update a copy's note");
            }
        }
        if base.as_ref() != Some(&merged) {
            fs::write(base_file, merged)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_keep_what_either_has_written() {
        let [users, copy, bases] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let notes = NoteSync {
            users: ConfinedFiles::open(users.path()).unwrap(),
            copy: ConfinedFiles::open(copy.path()).unwrap(),
            paths: vec!["note".into()],
            bases: bases.path().to_owned(),
        };
        let sides = [&users, &copy].map(|it| it.path().join("note"));
        for (texts, expected) in [
            ([Some("a\n"), None], "a\n"),
            ([Some("a\nuser\n"), Some("a\nagent\n")], "a\nuser\nagent\n"),
            (
                [Some("a\nuser\nagent\nz\n"), Some("top\na\nuser\nagent\n")],
                "top\na\nuser\nagent\nz\n",
            ),
            ([Some("kept\n"), None], "kept\n"),
        ] {
            for (side, text) in sides.iter().zip(texts) {
                let _ =
                    text.map_or_else(|| std::fs::remove_file(side), |it| std::fs::write(side, it));
            }
            notes.sync().unwrap();
            assert_eq!(
                sides
                    .each_ref()
                    .map(|it| std::fs::read_to_string(it).unwrap()),
                [expected; 2]
            );
        }
    }
}
