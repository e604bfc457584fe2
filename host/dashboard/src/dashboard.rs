//! The state that all requests share.

use std::path::{Path, PathBuf};

use crate::backend::Backend;
use crate::backlogs::Backlogs;
use crate::error::Error;
use crate::project_list::ProjectList;
use crate::run_index::RunIndex;

/// The directories in which Ralph, or a tool that it replaces, keeps a project's files.
const PROJECT_MARKERS: [&str; 3] = [".ralph", ".agent", ".agents"];

/// The projects and runs that a [`Server`](crate::Server) shows.
pub struct Dashboard {
    /// Ralph's own directory.
    pub(crate) home: PathBuf,
    pub(crate) projects: ProjectList,
    pub(crate) runs: RunIndex,
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) backlogs: Backlogs,
}

impl Dashboard {
    /// Opens the dashboard of Ralph's `home`. It fails if the list of projects cannot be read.
    pub fn open(home: &Path, backend: impl Backend + 'static) -> Result<Self, Error> {
        let projects = ProjectList(home.join("dashboard.json"));
        projects.all()?;
        Ok(Self {
            home: home.to_owned(),
            projects,
            runs: RunIndex::new(home),
            backend: Box::new(backend),
            backlogs: Backlogs::default(),
        })
    }

    /// Whether Ralph, or a tool that it replaces, has been set up or run in a directory.
    pub fn is_project(&self, directory: &Path) -> bool {
        let markers = PROJECT_MARKERS.map(|name| directory.join(name));
        markers.iter().any(|it| it.is_dir() && *it != self.home) || self.runs.has_any(directory)
    }

    /// Whether a directory may be added to the list: a project, or any git repository.
    pub(crate) fn can_add(&self, directory: &Path) -> bool {
        directory.join(".git").exists() || self.is_project(directory)
    }

    /// Adds a directory to the list of projects unless it is there already, and returns its name.
    pub fn add_project(&self, directory: &Path) -> Result<String, Error> {
        let resolved = directory.canonicalize().ok().filter(|it| it.is_dir());
        let resolved = resolved.ok_or_else(|| Error::NotADirectory(directory.to_owned()))?;
        self.runs.refresh();
        if !self.can_add(&resolved) {
            return Err(Error::NotAProject(directory.to_owned()));
        }
        self.projects.add(resolved)
    }
}
