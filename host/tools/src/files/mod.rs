//! Which files a tool may touch.

mod read;
mod search;
mod walk;
mod write;

use std::io;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;

use crate::Toolbox;
use crate::reply::Answer;

/// A path under an open directory, out of which nothing leads even if a link is made meanwhile.
pub(crate) struct Place {
    pub files: ConfinedFiles,
    pub path: PathBuf,
}

impl Place {
    pub(crate) fn dir(&self) -> &Dir {
        self.files.dir()
    }

    pub(crate) fn open(&self) -> Answer<cap_std::fs::File> {
        if self.dir().is_dir(&self.path) {
            return Err("That is a folder. `list_directory` lists it.".into());
        }
        Ok(self.files.open_file(&self.path)?)
    }

    pub(crate) fn write(&self, content: &[u8]) -> io::Result<()> {
        self.files.write(&self.path, content)
    }

    fn exists(&self) -> bool {
        self.dir().symlink_metadata(&self.path).is_ok()
    }
}

impl Toolbox {
    pub(crate) fn locate(&self, path: &str) -> Answer<Place> {
        self.place(&self.real(path.as_ref())?)
    }

    /// For a file that is to be written.
    pub(crate) fn locate_to_write(&self, path: &str) -> Answer<Place> {
        let place = self.place_to_change(&self.real(path.as_ref())?)?;
        if path.ends_with('/') || place.dir().is_dir(&place.path) {
            return Err("That is a folder.".into());
        }
        Ok(place)
    }

    /// For a file that the host has named.
    pub(crate) fn locate_own(&self, path: &Path) -> Answer<Place> {
        let path = &self.sandbox.host_path(path);
        if path.is_absolute() && !path.starts_with(&self.project) {
            return self.place(path);
        }
        let real = self.real(path)?;
        self.refuse_protected(&real)
            .and_then(|()| self.place(&real))
    }

    pub(crate) fn is_outside(&self, path: &Path) -> bool {
        self.real(path).is_err()
    }

    /// With its links followed, so that a link is no way round what is said of a path.
    fn real(&self, path: &Path) -> Answer<PathBuf> {
        let path = self.sandbox.host_path(&self.project.join(path));
        if self.notes.contains(&path) && !path.starts_with(&self.project) {
            return Ok(path);
        }
        // A `..` is left only where the path does not exist.
        Some(ralph_process::real_path(&path))
            .filter(|it| {
                it.starts_with(&self.project)
                    && !it.components().any(|it| it == Component::ParentDir)
            })
            .ok_or_else(|| "That is outside the project.".into())
    }

    /// If it is a link, the link itself.
    fn entry(&self, path: &str) -> Answer<PathBuf> {
        // Without any `/` at its end, which would have the link followed.
        let path = PathBuf::from_iter(
            self.sandbox
                .host_path(&self.project.join(path))
                .components(),
        );
        match path
            .parent()
            .zip(path.file_name())
            .filter(|_| path.is_symlink())
        {
            Some((directory, name)) => Ok(self.real(directory)?.join(name)),
            None => self.real(&path),
        }
    }

    fn place(&self, real: &Path) -> Answer<Place> {
        let directory = if real.starts_with(&self.project) {
            &self.project
        } else {
            real.parent().unwrap_or(real)
        };
        let inside = real
            .strip_prefix(directory)
            .ok()
            .filter(|it| !it.as_os_str().is_empty());
        Ok(Place {
            files: ConfinedFiles::open(directory)?,
            path: inside.unwrap_or(".".as_ref()).to_owned(),
        })
    }

    fn place_to_change(&self, real: &Path) -> Answer<Place> {
        self.refuse_protected(real)?;
        let roots = &self.access.roots;
        if !roots.is_empty() && !roots.iter().any(|it| real.starts_with(it)) {
            return Err("That is outside the folders that `list_allowed_roots` gives.".into());
        }
        self.place(real)
    }

    fn refuse_protected(&self, real: &Path) -> Answer<()> {
        let inside = real.strip_prefix(&self.project).unwrap_or(Path::new(""));
        // Some file systems take no notice of case.
        let lower = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
        let touches =
            |it: &PathBuf| lower(real).starts_with(lower(it)) || lower(it).starts_with(lower(real));
        if real == self.project
            || inside.iter().any(|it| it.eq_ignore_ascii_case(".git"))
            || self.sandbox.protected_paths().iter().any(touches)
        {
            return Err("That is protected, or holds something that is.".into());
        }
        Ok(())
    }

    fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.project)
            .unwrap_or(path)
            .display()
            .to_string()
    }
}
