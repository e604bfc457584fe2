//! Decides which files a tool may touch: those in the project, and a run's notes.

use std::io;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, File};
use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;

use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

/// A path under an open directory, out of which nothing leads even if a link is made meanwhile.
pub(crate) struct ConfinedPath {
    /// The open directory.
    pub files: ConfinedFiles,
    /// The path from that directory.
    pub path: PathBuf,
}

impl ConfinedPath {
    /// Checks a caller's path for a file that is to be read.
    pub(crate) fn to_read(toolbox: &Toolbox, path: &str) -> ToolResult<Self> {
        Self::new(toolbox, &resolve(toolbox, path)?)
    }

    /// Checks a caller's path for a file that is to be written.
    pub(crate) fn to_write(toolbox: &Toolbox, path: &str) -> ToolResult<Self> {
        let file = Self::to_change(toolbox, &resolve(toolbox, path)?)?;
        if path.ends_with('/') || file.dir().is_dir(&file.path) {
            return Err("That is a folder.".into());
        }
        Ok(file)
    }

    /// Checks a caller's path for an entry that is to be moved, replaced or deleted. If the entry
    /// is a link, the link itself is meant.
    pub(super) fn to_replace(toolbox: &Toolbox, path: &str) -> ToolResult<Self> {
        let path = toolbox.sandbox.host_path(&toolbox.project.join(path));
        // This drops any `/` at the end, which would have the link followed.
        let path = PathBuf::from_iter(path.components());
        let real = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if path.is_symlink() => resolve(toolbox, parent)?.join(name),
            _ => resolve(toolbox, &path)?,
        };
        Self::to_change(toolbox, &real)
    }

    /// Checks that a resolved path may be changed.
    pub(super) fn to_change(toolbox: &Toolbox, real: &Path) -> ToolResult<Self> {
        refuse_protected(toolbox, real)?;
        let roots = &toolbox.access.roots;
        if !roots.is_empty() && !roots.iter().any(|root| real.starts_with(root)) {
            return Err("That is outside the folders that `list_allowed_roots` gives.".into());
        }
        Self::new(toolbox, real)
    }

    /// Checks the path of one of the host's own files, such as an artifact's. It may lie outside
    /// the project, and outside the caller's roots.
    pub(crate) fn named_by_host(toolbox: &Toolbox, path: &Path) -> ToolResult<Self> {
        let path = toolbox.sandbox.host_path(path);
        if path.is_absolute() && !path.starts_with(&toolbox.project) {
            return Self::new(toolbox, &path);
        }
        let real = resolve(toolbox, &path)?;
        refuse_protected(toolbox, &real)?;
        Self::new(toolbox, &real)
    }

    /// Confines a resolved path to the project or, if it lies outside, to its own directory.
    pub(super) fn new(toolbox: &Toolbox, real: &Path) -> ToolResult<Self> {
        let directory = if real.starts_with(&toolbox.project) {
            &toolbox.project
        } else {
            real.parent().unwrap_or(real)
        };
        let inside = real.strip_prefix(directory).ok().filter(|it| *it != "");
        Ok(Self {
            files: ConfinedFiles::open(directory)?,
            path: inside.unwrap_or(".".as_ref()).to_owned(),
        })
    }

    /// Returns the open directory, on which `path` is to be used.
    pub(crate) fn dir(&self) -> &Dir {
        self.files.dir()
    }

    /// Opens a plain file for reading.
    pub(crate) fn open(&self) -> ToolResult<File> {
        if self.dir().is_dir(&self.path) {
            return Err("That is a folder. `list_directory` lists it.".into());
        }
        Ok(self.files.open_file(&self.path)?)
    }

    /// Reads a file of at most `limit` bytes. Returns `None` if there is no such file.
    pub(crate) fn read(&self, limit: u64) -> io::Result<Option<Vec<u8>>> {
        self.files.read(&self.path, limit)
    }

    /// Replaces the file atomically.
    pub(crate) fn write(&self, content: &[u8]) -> io::Result<()> {
        self.files.write(&self.path, content)
    }

    /// Whether anything is at the path, even a broken link.
    pub(super) fn exists(&self) -> bool {
        self.dir().symlink_metadata(&self.path).is_ok()
    }

    /// Makes the directories above the path.
    pub(super) fn create_parents(&self) -> io::Result<()> {
        let path = Path::new(".").join(&self.path);
        let parent = path.parent().unwrap_or(".".as_ref());
        self.dir().create_dir_all(parent)
    }
}

/// Makes a caller's path absolute and follows its links, so that a link is no way round a rule.
/// Fails if that leads out of the project, to anything but one of the run's notes.
pub(crate) fn resolve(toolbox: &Toolbox, path: impl AsRef<Path>) -> ToolResult<PathBuf> {
    let project = &toolbox.project;
    let path = toolbox.sandbox.host_path(&project.join(path));
    if toolbox.notes.contains(&path) && !path.starts_with(project) {
        return Ok(path);
    }
    let real = ralph_process::real_path(&path);
    // A `..` is left only where the path does not exist, and could lead anywhere.
    let has_dots = real.components().any(|part| part == Component::ParentDir);
    if has_dots || !real.starts_with(project) {
        return Err("That is outside the project.".into());
    }
    Ok(real)
}

/// Fails for the project's directory itself, anything in `.git`, and any path that is, holds or
/// lies in one that the sandbox protects.
fn refuse_protected(toolbox: &Toolbox, real: &Path) -> ToolResult<()> {
    let inside = real.strip_prefix(&toolbox.project).unwrap_or("".as_ref());
    // Some file systems take no notice of case.
    let is_in_git = inside.iter().any(|part| part.eq_ignore_ascii_case(".git"));
    let lower = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
    let overlaps = |protected: &PathBuf| {
        lower(real).starts_with(lower(protected)) || lower(protected).starts_with(lower(real))
    };
    let is_protected = toolbox.sandbox.protected_paths().iter().any(overlaps);
    if real == toolbox.project || is_in_git || is_protected {
        return Err("That is protected, or holds something that is.".into());
    }
    Ok(())
}
