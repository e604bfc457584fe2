//! Ralph's own copies of files. The store borrows nothing from the user's `.git`, so it outlives
//! whatever an agent does there.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt};
use git2::{MergeFileInput, Oid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::files::{ConfinedFiles, is_absent};
use crate::path::RepoPath;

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

pub(crate) struct Store {
    objects: git2::Repository,
    /// Spares reading a file again while its stamp is the same.
    known: BTreeMap<RepoPath, (String, Content)>,
}

impl Store {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let mut options = git2::RepositoryInitOptions::new();
        // Workers open it side by side, and `init` would have each write its configuration.
        let objects = git2::Repository::open_bare(folder).or_else(|_| {
            git2::Repository::init_opts(folder, options.bare(true).external_template(false))
        })?;
        Ok(Self { objects, known: BTreeMap::new() })
    }

    pub(crate) fn put(&self, bytes: &[u8]) -> Result<String> {
        Ok(self.objects.blob(bytes)?.to_string())
    }

    pub(crate) fn get(&self, blob: &str) -> Result<Vec<u8>> {
        Ok(self.objects.odb()?.read(blob.parse::<Oid>()?)?.data().to_vec())
    }

    pub(crate) fn is_binary(&self, content: &Content) -> bool {
        let Content::File { blob, .. } = content else {
            return matches!(content, Content::Unsaved { .. });
        };
        blob.parse().and_then(|id| self.objects.find_blob(id)).is_ok_and(|it| it.is_binary())
    }

    pub(crate) fn put_json(&self, value: &impl Serialize) -> Result<String> {
        self.put(&serde_json::to_vec(value)?)
    }

    pub(crate) fn get_json<T: DeserializeOwned>(&self, blob: &str) -> Result<T> {
        Ok(serde_json::from_slice(&self.get(blob)?)?)
    }

    /// Saves what is at `path`. A folder counts as absent: its files have paths of their own.
    pub(crate) fn capture(&mut self, files: &ConfinedFiles, path: &RepoPath) -> Result<Content> {
        let metadata = match files.dir.symlink_metadata(path.as_path()) {
            Ok(metadata) => metadata,
            // Refused if a link has taken the place of one of its folders.
            Err(error)
                if is_absent(&error) || error.kind() == std::io::ErrorKind::PermissionDenied =>
            {
                return Ok(Content::Absent);
            }
            Err(error) => return Err(error.into()),
        };
        let stamp = stamp(&metadata);
        if let Some((_, content)) = self.known.get(path).filter(|(known, _)| *known == stamp) {
            return Ok(content.clone());
        }
        let content = if metadata.is_symlink() {
            let target = files.dir.read_link_contents(path.as_path())?;
            Content::Link { blob: self.put(target.as_os_str().as_bytes())? }
        } else if !metadata.is_file() {
            Content::Absent
        } else if let Some(bytes) = read_within_limit(files, path, &metadata) {
            Content::File { blob: self.put(&bytes)?, executable: metadata.mode() & 0o100 != 0 }
        } else {
            Content::Unsaved { stamp: stamp.clone() }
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
                // As git does, leave no empty folders behind.
                path.ancestors().skip(1).find(|folder| files.dir.remove_dir(folder).is_err());
            }
            Content::File { blob, executable } => {
                let bytes = self.get(blob)?;
                files.create(path, if *executable { 0o777 } else { 0o666 })?.write_all(&bytes)?;
            }
            Content::Link { blob } => {
                let target = self.get(blob)?;
                files.free(path)?;
                files.dir.symlink_contents(std::ffi::OsStr::from_bytes(&target), path)?;
            }
            Content::Unsaved { .. } | Content::Repository { .. } => return Ok(false),
        }
        Ok(true)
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
            Content::File { blob, executable } => Some((blob.clone(), *executable)),
            _ => None,
        };
        let (Some(base), Some(ours), Some(theirs)) = (file(base), file(ours), file(theirs)) else {
            return Ok(None);
        };
        let executable = if theirs.1 == base.1 { ours.1 } else { theirs.1 };
        let merged = merge_text(&self.get(&base.0)?, &self.get(&ours.0)?, &self.get(&theirs.0)?);
        merged.map(|bytes| Ok(Content::File { blob: self.put(&bytes)?, executable })).transpose()
    }
}

/// `None` on a conflict, or for binary data.
pub(crate) fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let [base, ours, theirs] = [base, ours, theirs].map(|bytes| {
        let mut input = MergeFileInput::new();
        input.content(bytes);
        input
    });
    let merged = git2::merge_file(&base, &ours, &theirs, None).ok()?;
    merged.is_automergeable().then(|| merged.content().to_vec())
}

fn read_within_limit(
    files: &ConfinedFiles,
    path: &RepoPath,
    metadata: &Metadata,
) -> Option<Vec<u8>> {
    let file = (metadata.len() <= SIZE_LIMIT).then(|| files.open_file(path.as_path()))?.ok()?;
    let mut bytes = Vec::new();
    file.take(SIZE_LIMIT).read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn stamp(metadata: &Metadata) -> String {
    let (size, inode) = (metadata.len(), metadata.ino());
    format!("{size} {inode} {}.{}", metadata.ctime(), metadata.ctime_nsec())
}
