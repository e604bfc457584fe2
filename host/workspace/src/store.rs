//! The snapshot store: a bare git repository, in a run's directory, with Ralph's own copies of
//! files. It borrows nothing from the user's `.git`, so it outlives whatever an agent does there.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt, Permissions, PermissionsExt};
use fs_err as fs;
use git2::{ObjectType, Oid};
use ralph_model::CommitId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::content::{Content, Mode, SIZE_LIMIT};
use crate::disk;
use crate::error::Result;
use crate::files::ConfinedFiles;
use crate::git::command::Git;
use crate::git::objects::GitEntry;
use crate::merge::merge_text;
use crate::path::RepoPath;

/// The store's file that names an earlier run, from whose store it takes hard links.
const EARLIER: &str = "earlier";
/// The store's directory that has, for each lost snapshot, a file that names its substitute.
const SUBSTITUTES: &str = "substitutes";
/// The size of the largest file that is read into memory to be saved.
const IN_MEMORY_LIMIT: u64 = 1 << 20;
/// A file that changed less long ago than this could change again without a new timestamp.
const RACY_SECONDS: i64 = 2;

/// One run's snapshot store.
pub(crate) struct Store {
    objects: git2::Repository,
    /// The directory of an earlier run's store.
    earlier: Option<PathBuf>,
    /// Each path's last stamp and content, so that an unchanged file is not read again.
    cache: BTreeMap<RepoPath, (String, Content)>,
}

impl Store {
    /// Opens a run's store, creating it if need be.
    pub(crate) fn open(run_dir: &Path) -> Result<Self> {
        let directory = store_dir(run_dir);
        let mut options = git2::RepositoryInitOptions::new();
        options.bare(true).external_template(false);
        // Workers open it side by side, and `init` would have each write its configuration.
        let objects = git2::Repository::open_bare(&directory)
            .or_else(|_| git2::Repository::init_opts(&directory, &options))?;
        let earlier = fs::read_to_string(directory.join(EARLIER)).ok();
        Ok(Self {
            objects,
            earlier: earlier.map(|run| store_dir(&run_dir.with_file_name(run))),
            cache: BTreeMap::new(),
        })
    }

    /// Lets a run's store take hard links to the objects of an earlier run's.
    pub(crate) fn share(run_dir: &Path, earlier_run_dir: &Path) -> Result<()> {
        let name = earlier_run_dir.file_name().unwrap_or_default();
        let file = Self::open(run_dir)?.objects.path().join(EARLIER);
        Ok(fs::write(file, name.as_bytes())?)
    }

    /// Removes the objects that a power cut has left empty in a run's store.
    pub(crate) fn remove_empty_objects(run_dir: &Path) -> Result<()> {
        for (file, metadata) in disk::files_at(&store_dir(run_dir).join("objects")) {
            if metadata.is_file() && metadata.len() == 0 {
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }

    /// Saves bytes, and returns their blob's id.
    pub(crate) fn put(&self, bytes: &[u8]) -> Result<String> {
        Ok(self.objects.blob(bytes)?.to_string())
    }

    /// Saves a file, without holding a large one in memory. Returns `None` if it is too large or
    /// cannot be opened.
    fn put_file(&self, files: &ConfinedFiles, path: &Path, size: u64) -> Result<Option<String>> {
        let Some(mut file) = files.open_file(path).ok().filter(|_| size <= SIZE_LIMIT) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        if size <= IN_MEMORY_LIMIT && file.read_to_end(&mut bytes).is_ok() {
            let id = Oid::hash_object(ObjectType::Blob, &bytes)?.to_string();
            if !self.has_or_shares(&id) {
                self.put(&bytes)?;
            }
            return Ok(Some(id));
        }
        // The store is out of every agent's reach, so this copy cannot change between two reads.
        let mut copy = tempfile::NamedTempFile::new_in(self.objects.path())?;
        io::copy(&mut file.take(SIZE_LIMIT), &mut copy)?;
        let id = Oid::hash_file(ObjectType::Blob, copy.path())?.to_string();
        if !self.has_or_shares(&id) {
            self.objects.blob_path(copy.path())?;
        }
        Ok(Some(id))
    }

    /// Saves the file that git would write if it checked `entry` out at `path`.
    pub(crate) fn put_entry(
        &self,
        git: &Git,
        path: &RepoPath,
        entry: &GitEntry,
    ) -> Result<Content> {
        let GitEntry { mode, id } = entry;
        if !entry.exists() {
            return Ok(Content::Absent);
        }
        if entry.is_submodule() {
            let head = Some(CommitId::new(id));
            return Ok(Content::Repository { head });
        }
        if mode == GitEntry::LINK {
            let blob = self.put(&git.run_cached("cat-file blob", &[id])?)?;
            return Ok(Content::Link { blob });
        }
        let bytes = git.run_cached("cat-file --filters", &[path.as_option(), id.into()])?;
        Ok(Content::file(
            self.put(&bytes)?,
            mode == GitEntry::EXECUTABLE,
        ))
    }

    /// Whether the store has a blob, or a substitute for it.
    pub(crate) fn has(&self, blob: &str) -> bool {
        object_file(self.objects.path(), blob).exists() || self.substitute_file(blob).exists()
    }

    /// Whether the store has a blob, if need be after linking to the earlier store's.
    fn has_or_shares(&self, blob: &str) -> bool {
        let is_whole = |file: &Path| file.metadata().is_ok_and(|it| it.len() > 0);
        let own_file = object_file(self.objects.path(), blob);
        if is_whole(&own_file) {
            return true;
        }
        let (Some(earlier), Some(directory)) = (&self.earlier, own_file.parent()) else {
            return false;
        };
        let shared = object_file(earlier, blob);
        is_whole(&shared)
            && fs::create_dir_all(directory).is_ok()
            && fs::hard_link(shared, &own_file).is_ok()
    }

    /// Makes [`Self::get_json`] return the object `other` when it is asked for `lost`.
    pub(crate) fn substitute(&self, lost: &str, other: &str) -> Result<()> {
        fs::create_dir_all(self.objects.path().join(SUBSTITUTES))?;
        Ok(fs::write(self.substitute_file(lost), other)?)
    }

    fn substitute_file(&self, lost: &str) -> PathBuf {
        self.objects.path().join(SUBSTITUTES).join(lost)
    }

    /// Returns a blob's bytes.
    pub(crate) fn get(&self, blob: &str) -> Result<Vec<u8>> {
        Ok(self.objects.odb()?.read(blob.parse()?)?.data().to_vec())
    }

    /// Returns the text of a plain file, if it is UTF-8.
    pub(crate) fn text_of(&self, content: &Content) -> Option<String> {
        String::from_utf8(self.get(content.file_blob()?).ok()?).ok()
    }

    /// Whether content is a binary file. One that was not saved counts as binary.
    pub(crate) fn is_binary(&self, content: &Content) -> bool {
        let Some(blob) = content.file_blob() else {
            return matches!(content, Content::Unsaved { .. });
        };
        let blob = blob.parse().and_then(|id| self.objects.find_blob(id));
        blob.is_ok_and(|it| it.is_binary())
    }

    /// Saves a value as JSON, and returns its blob's id.
    pub(crate) fn put_json(&self, value: &impl Serialize) -> Result<String> {
        self.put(&serde_json::to_vec(value)?)
    }

    /// Reads a value that [`Self::put_json`] has saved or, if that is lost, its substitute.
    pub(crate) fn get_json<T: DeserializeOwned>(&self, blob: &str) -> Result<T> {
        let substitute = || {
            let other = fs::read_to_string(self.substitute_file(blob)).ok()?;
            self.get(&other).ok()
        };
        let bytes = self.get(blob).or_else(|error| substitute().ok_or(error))?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    /// Saves what is at `path`, and describes it.
    pub(crate) fn capture(&mut self, files: &ConfinedFiles, path: &RepoPath) -> Result<Content> {
        let metadata = match files.dir.symlink_metadata(path) {
            Ok(metadata) => metadata,
            // Access is refused if a link has taken the place of one of its directories.
            Err(error) if disk::is_unreachable(&error) => return Ok(Content::Absent),
            Err(error) => return Err(error.into()),
        };
        // To git, what lies behind a link is not at this path.
        let is_link = |directory| files.metadata(directory).is_some_and(|it| it.is_symlink());
        if path.parents().any(is_link) {
            return Ok(Content::Absent);
        }
        let stamp = stamp(&metadata);
        if let Some((_, content)) = self.cache.get(path).filter(|(known, _)| *known == stamp) {
            return Ok(content.clone());
        }
        let content = if metadata.is_symlink() {
            let target = files.dir.read_link_contents(path)?;
            let blob = self.put(target.as_os_str().as_bytes())?;
            Content::Link { blob }
        } else if !metadata.is_file() {
            Content::Absent
        } else if let Some(blob) = self.put_file(files, path, metadata.len())? {
            Content::File {
                blob,
                executable: metadata.mode() & 0o100 != 0,
                mode: Mode::new(metadata.mode()),
            }
        } else {
            let stamp = stamp.clone();
            Content::Unsaved { stamp }
        };
        if metadata.ctime() + RACY_SECONDS < jiff::Timestamp::now().as_second() {
            self.cache.insert(path.clone(), (stamp, content.clone()));
        }
        Ok(content)
    }

    /// Puts `content` at `path`. Returns false if the store does not have it.
    pub(crate) fn restore(
        &self,
        files: &ConfinedFiles,
        path: &RepoPath,
        content: &Content,
    ) -> Result<bool> {
        match content {
            Content::Absent => {
                files.remove(path)?;
                // As git does, leave no empty directories behind.
                files.remove_while_empty(path.parents());
            }
            Content::File { blob, mode, .. } if self.has(blob) => {
                write_file(
                    files,
                    path,
                    &self.get(blob)?,
                    content.is_executable(),
                    *mode,
                )?;
            }
            Content::Link { blob } if self.has(blob) => {
                let target = self.get(blob)?;
                files.make_room(path)?;
                files
                    .dir
                    .symlink_contents(OsStr::from_bytes(&target), path)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Puts `content` at `path`, from `source` if it was too large for the store.
    pub(crate) fn restore_or_copy(
        &self,
        files: &ConfinedFiles,
        path: &RepoPath,
        content: &Content,
        source: &ConfinedFiles,
    ) -> Result<()> {
        if !self.restore(files, path, content)?
            && let Ok(mut file) = source.open_file(path)
        {
            let mode = file.metadata()?.mode();
            files.replace(path, mode, |copy| io::copy(&mut file, copy).map(drop))?;
        }
        Ok(())
    }

    /// Applies the change from `base` to `theirs` to `ours`. Returns `None` on a conflict.
    pub(crate) fn merge(
        &self,
        base: &Content,
        ours: &Content,
        theirs: &Content,
    ) -> Result<Option<Content>> {
        if theirs == base || theirs == ours {
            return Ok(Some(ours.clone()));
        }
        if ours == base {
            return Ok(Some(theirs.clone()));
        }
        let is_mode_changed = theirs.is_executable() != base.is_executable();
        let executable = if is_mode_changed { theirs } else { ours }.is_executable();
        let blobs = [base, ours, theirs].map(|it| it.file_blob().filter(|blob| self.has(blob)));
        let [Some(base), Some(ours), Some(theirs)] = blobs else {
            return Ok(None);
        };
        match merge_text(&self.get(base)?, &self.get(ours)?, &self.get(theirs)?) {
            Some(merged) => Ok(Some(Content::file(self.put(&merged)?, executable))),
            None => Ok(None),
        }
    }
}

/// Writes a file with its unusual permissions, or else with those of the file that it replaces.
fn write_file(
    files: &ConfinedFiles,
    path: &Path,
    bytes: &[u8],
    executable: bool,
    mode: Mode,
) -> io::Result<()> {
    let replaced = files.metadata(path).filter(Metadata::is_file);
    let unusual = mode.0.or(replaced.and_then(|it| Mode::new(it.mode()).0));
    let default_mode = if executable { 0o777 } else { 0o666 };
    files.replace(path, unusual.unwrap_or(default_mode), |file| {
        if let Some(mode) = unusual {
            // Whoever may read an executable file may execute it.
            let execute = if executable { (mode & 0o444) >> 2 } else { 0 };
            file.set_permissions(Permissions::from_mode((mode & 0o666) | execute))?;
        }
        file.write_all(bytes)
    })
}

fn store_dir(run_dir: &Path) -> PathBuf {
    run_dir.join("snapshots")
}

fn object_file(store: &Path, blob: &str) -> PathBuf {
    let (directory, name) = blob.split_at_checked(2).unwrap_or_default();
    store.join("objects").join(directory).join(name)
}

/// Returns a text that changes whenever the file does.
fn stamp(metadata: &Metadata) -> String {
    let changed = format!("{}.{}", metadata.ctime(), metadata.ctime_nsec());
    format!("{} {} {changed}", metadata.len(), metadata.ino())
}
