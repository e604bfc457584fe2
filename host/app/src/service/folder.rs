//! A work source's folder: the one part of the user's checkout that it can read and change.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use ralph_model::Diagnostic;
use ralph_model::ports::ProjectFiles;
use ralph_model::text::{FileEncoding, headline};
use ralph_process::real_path;
use ralph_workspace::ConfinedFiles;

use crate::checkout::UserCheckout;

/// The most bytes in one file.
const SIZE_LIMIT: u64 = 32 << 20;

/// A directory in the project, out of which no `..` or link leads.
///
/// It is opened anew for each call, since git may remove it and make it again.
pub(super) struct Folder {
    /// Its path from the project.
    name: String,
    /// Its real path.
    path: PathBuf,
    /// The real paths of ralph's configuration and git's hooks, in lower case.
    protected: Vec<PathBuf>,
}

impl Folder {
    /// Checks that `path`, from the project, is a directory that a plugin may be given.
    pub(super) fn open(checkout: &UserCheckout, path: &Path) -> Result<Self, Diagnostic> {
        let refuse = |why: &str| {
            let message = format!("`{}` cannot be a backlog's folder: {why}", path.display());
            let hint = "Keep the backlog in a folder of its own, inside the project.";
            Err(Diagnostic::new(message, hint))
        };
        let real = real_path(&checkout.project.join(path));
        let Ok(inside) = real.strip_prefix(&checkout.project) else {
            return refuse("it lies outside the project");
        };
        let protected = checkout.sandbox.paths_to_protect();
        let folder = Self {
            name: inside.to_string_lossy().into_owned(),
            protected: protected.iter().map(|it| lower_case(it)).collect(),
            path: real.clone(),
        };
        if folder.name.is_empty() {
            refuse("it is the whole project")
        } else if folder.is_protected(&real, inside) {
            refuse("it belongs to git or to ralph's configuration")
        } else if !real.is_dir() {
            refuse("there is no such folder")
        } else {
            Ok(folder)
        }
    }

    /// Returns its path from the project.
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Returns its real path, unless a link has taken its place.
    pub(super) fn top(&self) -> io::Result<&Path> {
        self.locate("").map(|_| self.path.as_path())
    }

    /// Returns the names of the files in one of its directories, in order.
    pub(super) fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let directory = Path::new(".").join(self.locate(directory)?);
        let files = ConfinedFiles::open(&self.path)?;
        let entries = match files.dir().read_dir(&directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut names = Vec::new();
        for entry in entries {
            let name = entry?.file_name();
            // Editors lock a file with a broken link. Any other error is for `read` to report.
            let is_file = match files.dir().metadata(directory.join(&name)) {
                Ok(metadata) => !metadata.is_dir(),
                Err(error) => error.kind() != ErrorKind::NotFound,
            };
            if is_file && !is_git(&name) {
                names.push(name.into_string().map_err(|name| {
                    io::Error::other(format!("the name of the file {name:?} is not UTF-8"))
                })?);
            }
        }
        names.sort();
        Ok(names)
    }

    /// Returns a file's text with its own line endings, or `None` if it is missing.
    pub(super) fn read(&self, path: &str) -> io::Result<Option<String>> {
        let path = self.locate(path)?;
        let bytes = ConfinedFiles::open(&self.path)?.read(&path, SIZE_LIMIT)?;
        Ok(bytes.map(|bytes| FileEncoding::of(&bytes).decode(&bytes)))
    }

    /// Replaces a file atomically, in the encoding that it has. A new one is UTF-8.
    pub(super) fn write(&self, path: &str, content: &str) -> io::Result<()> {
        let path = self.locate(path)?;
        let files = ConfinedFiles::open(&self.path)?;
        let old = files.read(&path, SIZE_LIMIT)?.unwrap_or_default();
        let new = FileEncoding::of(&old).encode(content);
        if new.len() as u64 > SIZE_LIMIT {
            let limit = SIZE_LIMIT >> 20;
            let message = format!(
                "`{}` would be over the limit of {limit} MiB",
                path.display()
            );
            return Err(io::Error::other(message));
        }
        files.write(&path, &new)
    }

    /// Follows the links in a plugin's path, and returns where in the folder it leads.
    fn locate(&self, path: &str) -> io::Result<PathBuf> {
        let refusal = |why: &str| {
            let shown = format!("{}/{}", self.name, headline(path, 200));
            io::Error::new(ErrorKind::PermissionDenied, format!("`{shown}` {why}"))
        };
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let real = real_path(&self.path.join(path));
        match real.strip_prefix(&self.path) {
            Ok(inside) if self.is_protected(&real, inside) => Err(refusal("is protected")),
            // A link that leads nowhere stays in a real path, so its target has not been checked.
            Ok(_) if real.ancestors().any(Path::is_symlink) => Err(refusal("is a broken link")),
            Ok(inside) if Path::new(path).components().all(is_plain) => Ok(inside.to_owned()),
            _ => Err(refusal("leads out of the backlog's folder")),
        }
    }

    /// Whether the path `real`, which ends in `inside`, is protected or is one of git's own.
    fn is_protected(&self, real: &Path, inside: &Path) -> bool {
        let real = lower_case(real);
        inside.iter().any(is_git) || self.protected.iter().any(|it| real.starts_with(it))
    }
}

fn is_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

/// Some file systems take a name in any case for the same file.
fn lower_case(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}
