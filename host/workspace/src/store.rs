//! Ralph's own copies of files. The store borrows nothing from the user's `.git`, so it outlives
//! whatever an agent does there.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt, Permissions, PermissionsExt};
use fs_err as fs;
use git2::{ObjectType, Oid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::files::{ConfinedFiles, is_absent};
use crate::git::{Git, GitEntry};
use crate::merge::merge_text;
use crate::path::RepoPath;

/// In the store: names an earlier run's, from which it takes hard links to the same content.
const EARLIER: &str = "earlier";
/// In the store: for each lost snapshot, a file that names the one that stands in for it.
const SUBSTITUTES: &str = "substitutes";
/// Larger files are not saved.
pub(crate) const SIZE_LIMIT: u64 = 32 << 20;
/// A file changed less long ago than this could change again without a new timestamp.
const SETTLED_SECONDS: i64 = 2;

/// What is at a path in the work tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Content {
    Absent,
    File {
        blob: String,
        executable: bool,
        #[serde(default, skip_serializing_if = "Mode::is_usual")]
        mode: Mode,
    },
    Link {
        blob: String,
    },
    /// Too large or not readable, so known only by its size and time.
    Unsaved {
        stamp: String,
    },
    /// A submodule, or another repository inside this one.
    Repository {
        head: Option<String>,
    },
}

/// A file's permissions, if they are not git's usual ones. They are restored, and never compared.
#[derive(Debug, Clone, Copy, Default, Eq, Serialize, Deserialize)]
pub(crate) struct Mode(Option<u32>);

impl Mode {
    fn of(metadata: &Metadata) -> Self {
        Self(Some(metadata.mode() & 0o777).filter(|mode| ![0o644, 0o755].contains(mode)))
    }

    fn is_usual(&self) -> bool {
        self.0.is_none()
    }
}

impl PartialEq for Mode {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Content {
    pub(crate) fn file(blob: String, executable: bool) -> Self {
        Self::File {
            blob,
            executable,
            mode: Mode::default(),
        }
    }

    pub(crate) fn is_executable(&self) -> bool {
        matches!(
            self,
            Self::File {
                executable: true,
                ..
            }
        )
    }

    /// Whether the store can restore it.
    pub(crate) fn is_saved(&self) -> bool {
        !matches!(self, Self::Unsaved { .. } | Self::Repository { .. })
    }

    /// This file with the other's permissions. `None` unless those are unusual.
    pub(crate) fn with_permissions_of(self, other: &Self) -> Option<Self> {
        match (self, other) {
            (
                Self::File {
                    blob, executable, ..
                },
                Self::File { mode, .. },
            ) if !mode.is_usual() => Some(Self::File {
                blob,
                executable,
                mode: *mode,
            }),
            _ => None,
        }
    }
}

pub(crate) struct Store {
    objects: git2::Repository,
    earlier: Option<PathBuf>,
    /// Spares reading a file again while its stamp is the same.
    known: BTreeMap<RepoPath, (String, Content)>,
}

impl Store {
    pub(crate) fn directory(run_dir: &Path) -> PathBuf {
        run_dir.join("snapshots")
    }

    pub(crate) fn open(run_dir: &Path) -> Result<Self> {
        let directory = Self::directory(run_dir);
        let mut options = git2::RepositoryInitOptions::new();
        // Workers open it side by side, and `init` would have each write its configuration.
        let objects = git2::Repository::open_bare(&directory).or_else(|_| {
            git2::Repository::init_opts(&directory, options.bare(true).external_template(false))
        })?;
        let earlier = fs::read_to_string(directory.join(EARLIER)).ok();
        let earlier = earlier.map(|run| Self::directory(&run_dir.with_file_name(run)));
        Ok(Self {
            objects,
            earlier,
            known: BTreeMap::new(),
        })
    }

    pub(crate) fn share(run_dir: &Path, earlier_run_dir: &Path) -> Result<()> {
        let name = earlier_run_dir.file_name().unwrap_or_default();
        Ok(fs::write(
            Self::open(run_dir)?.objects.path().join(EARLIER),
            name.as_bytes(),
        )?)
    }

    pub(crate) fn put(&self, bytes: &[u8]) -> Result<String> {
        Ok(self.objects.blob(bytes)?.to_string())
    }

    /// Saves a file without holding it in memory. `None` if it cannot be read, or is changing.
    fn put_file(
        &self,
        files: &ConfinedFiles,
        path: &RepoPath,
        size: u64,
    ) -> Result<Option<String>> {
        const SMALL: u64 = 1 << 20;
        let open = || {
            files
                .open_file(path.as_path())
                .ok()
                .filter(|_| size <= SIZE_LIMIT)
        };
        let Some(mut file) = open() else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        if size <= SMALL && file.read_to_end(&mut bytes).is_ok() {
            let id = Oid::hash_object(ObjectType::Blob, &bytes)?.to_string();
            return if self.has_or_shares(&id) {
                Ok(Some(id))
            } else {
                self.put(&bytes).map(Some)
            };
        }
        // The store is out of every agent's reach, so this copy cannot change while it is read twice.
        let mut copy = tempfile::NamedTempFile::new_in(self.objects.path())?;
        io::copy(&mut file.take(SIZE_LIMIT), &mut copy)?;
        let id = Oid::hash_file(ObjectType::Blob, copy.path())?.to_string();
        if !self.has_or_shares(&id) {
            self.objects.blob_path(copy.path())?;
        }
        Ok(Some(id))
    }

    /// Saves the file that a checkout of this entry of git's would write.
    pub(crate) fn put_entry(
        &self,
        git: &Git,
        path: &RepoPath,
        entry: &GitEntry,
    ) -> Result<Content> {
        let GitEntry { mode, id } = entry;
        Ok(match mode.as_str() {
            _ if !entry.exists() => Content::Absent,
            _ if entry.is_submodule() => Content::Repository {
                head: Some(id.clone()),
            },
            "120000" => Content::Link {
                blob: self.put(&git.recall(&["cat-file", "blob", id])?)?,
            },
            _ => {
                let option = [b"--path=", path.bytes()].concat();
                let args = [b"cat-file", &b"--filters"[..], &option, id.as_bytes()];
                Content::file(
                    self.put(&git.recall(&args.map(OsStr::from_bytes))?)?,
                    mode == "100755",
                )
            }
        })
    }

    pub(crate) fn has(&self, blob: &str) -> bool {
        object_file(self.objects.path(), blob).exists() || self.substitute_file(blob).exists()
    }

    fn has_or_shares(&self, blob: &str) -> bool {
        let own = object_file(self.objects.path(), blob);
        let is_whole = |file: &PathBuf| file.metadata().is_ok_and(|it| it.len() > 0);
        let earlier = || {
            self.earlier
                .as_ref()
                .map(|store| object_file(store, blob))
                .filter(is_whole)
        };
        let link = |file| {
            own.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::hard_link(file, &own))
        };
        is_whole(&own) || earlier().is_some_and(|file| link(file).is_ok())
    }

    /// Has `get_json` answer for a lost object with another.
    pub(crate) fn substitute(&self, lost: &str, other: &str) -> Result<()> {
        fs::create_dir_all(self.objects.path().join(SUBSTITUTES))?;
        Ok(fs::write(self.substitute_file(lost), other)?)
    }

    fn substitute_file(&self, lost: &str) -> PathBuf {
        self.objects.path().join(SUBSTITUTES).join(lost)
    }

    pub(crate) fn get(&self, blob: &str) -> Result<Vec<u8>> {
        Ok(self
            .objects
            .odb()?
            .read(blob.parse::<Oid>()?)?
            .data()
            .to_vec())
    }

    pub(crate) fn is_binary(&self, content: &Content) -> bool {
        let Content::File { blob, .. } = content else {
            return matches!(content, Content::Unsaved { .. });
        };
        blob.parse()
            .and_then(|id| self.objects.find_blob(id))
            .is_ok_and(|it| it.is_binary())
    }

    pub(crate) fn put_json(&self, value: &impl Serialize) -> Result<String> {
        self.put(&serde_json::to_vec(value)?)
    }

    pub(crate) fn get_json<T: DeserializeOwned>(&self, blob: &str) -> Result<T> {
        let other = || {
            self.get(&fs::read_to_string(self.substitute_file(blob)).ok()?)
                .ok()
        };
        Ok(serde_json::from_slice(
            &self.get(blob).or_else(|error| other().ok_or(error))?,
        )?)
    }

    /// Saves what is at `path`. A directory counts as absent: its files have paths of their own.
    pub(crate) fn capture(&mut self, files: &ConfinedFiles, path: &RepoPath) -> Result<Content> {
        let metadata = match files.dir.symlink_metadata(path.as_path()) {
            Ok(metadata) => metadata,
            // Refused if a link has taken the place of one of its directories.
            Err(error)
                if is_absent(&error) || error.kind() == std::io::ErrorKind::PermissionDenied =>
            {
                return Ok(Content::Absent);
            }
            Err(error) => return Err(error.into()),
        };
        // To git, what lies behind a link is not at this path.
        let is_link = |directory: &Path| {
            files
                .dir
                .symlink_metadata(directory)
                .is_ok_and(|it| it.is_symlink())
        };
        if path.as_path().ancestors().skip(1).any(is_link) {
            return Ok(Content::Absent);
        }
        let stamp = stamp(&metadata);
        if let Some((_, content)) = self.known.get(path).filter(|(known, _)| *known == stamp) {
            return Ok(content.clone());
        }
        let content = if metadata.is_symlink() {
            let target = files.dir.read_link_contents(path.as_path())?;
            Content::Link {
                blob: self.put(target.as_os_str().as_bytes())?,
            }
        } else if !metadata.is_file() {
            Content::Absent
        } else if let Some(blob) = self.put_file(files, path, metadata.len())? {
            Content::File {
                blob,
                executable: metadata.mode() & 0o100 != 0,
                mode: Mode::of(&metadata),
            }
        } else {
            Content::Unsaved {
                stamp: stamp.clone(),
            }
        };
        if metadata.ctime() + SETTLED_SECONDS < jiff::Timestamp::now().as_second() {
            self.known.insert(path.clone(), (stamp, content.clone()));
        }
        Ok(content)
    }

    /// Puts `content` at `path`, and says whether it could.
    pub(crate) fn restore(
        &self,
        files: &ConfinedFiles,
        path: &RepoPath,
        content: &Content,
    ) -> Result<bool> {
        let path = path.as_path();
        match content {
            Content::Absent => {
                files.remove(path)?;
                // As git does, leave no empty directories behind.
                path.ancestors()
                    .skip(1)
                    .find(|directory| files.dir.remove_dir(directory).is_err());
            }
            Content::File { blob, .. } | Content::Link { blob } if !self.has(blob) => {
                return Ok(false);
            }
            Content::File {
                blob,
                executable,
                mode,
            } => {
                let bytes = self.get(blob)?;
                let present = files
                    .dir
                    .symlink_metadata(path)
                    .ok()
                    .filter(Metadata::is_file);
                let kept = mode.0.or(present.and_then(|it| Mode::of(&it).0));
                files.replace(
                    path,
                    kept.unwrap_or(if *executable { 0o777 } else { 0o666 }),
                    |file| {
                        if let Some(mode) = kept.map(|mode| mode & 0o666) {
                            let execute = if *executable { (mode & 0o444) >> 2 } else { 0 };
                            file.set_permissions(Permissions::from_mode(mode | execute))?;
                        }
                        file.write_all(&bytes)
                    },
                )?;
            }
            Content::Link { blob } => {
                let target = self.get(blob)?;
                files.free(path)?;
                files
                    .dir
                    .symlink_contents(std::ffi::OsStr::from_bytes(&target), path)?;
            }
            Content::Unsaved { .. } | Content::Repository { .. } => return Ok(false),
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
            && let Ok(mut file) = source.open_file(path.as_path())
        {
            files.replace(path.as_path(), file.metadata()?.mode(), |copy| {
                io::copy(&mut file, copy).map(drop)
            })?;
        }
        Ok(())
    }

    /// Applies the change from `base` to `theirs` to `ours`. `None` on a conflict.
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
        let file = |content: &Content| match content {
            Content::File {
                blob, executable, ..
            } if self.has(blob) => Some((blob.clone(), *executable)),
            _ => None,
        };
        let (Some(base), Some(ours), Some(theirs)) = (file(base), file(ours), file(theirs)) else {
            return Ok(None);
        };
        let executable = if theirs.1 == base.1 { ours.1 } else { theirs.1 };
        let merged = merge_text(
            &self.get(&base.0)?,
            &self.get(&ours.0)?,
            &self.get(&theirs.0)?,
        );
        merged
            .map(|bytes| Ok(Content::file(self.put(&bytes)?, executable)))
            .transpose()
    }
}

fn object_file(store: &Path, blob: &str) -> PathBuf {
    let (directory, name) = blob.split_at_checked(2).unwrap_or_default();
    store.join("objects").join(directory).join(name)
}

fn stamp(metadata: &Metadata) -> String {
    let (size, inode) = (metadata.len(), metadata.ino());
    format!(
        "{size} {inode} {}.{}",
        metadata.ctime(),
        metadata.ctime_nsec()
    )
}
