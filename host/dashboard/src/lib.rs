//! The web server of `ralph dashboard`. `web/src/api-types.ts` describes what it answers.
//!
//! **Invariant:** it keeps nothing but the list of projects. All that it shows is read from journals
//! and the projects' own files, and all that it does is done by its [`Backend`].

mod files;
mod gate;
mod imported;
mod live;
mod metrics;
mod paging;
mod project;
mod project_list;
mod routes;
mod run;
mod run_index;
mod server;
mod spend;
mod stories;
mod summary;
mod timeline;

use std::path::{Path, PathBuf};

use ralph_journal::RunDir;
use ralph_model::{Backlog, Diagnostic, Message};

use self::project_list::ProjectList;
use self::run_index::RunIndex;
pub use self::server::Server;

/// What needs plugins, git or other processes. Each action gives a sentence for the user.
pub trait Backend: Send + Sync {
    fn is_running(&self, run: &RunDir) -> bool;
    /// Each with its story's id.
    fn open_questions(&self, run: &RunDir) -> Result<Vec<(Option<String>, String)>, Diagnostic>;
    fn read_backlog(&self, project: &Path, file: &Path) -> Result<Backlog, Diagnostic>;
    /// Up to `limit` bytes of it. `None` if git no longer has the commit.
    fn diff(
        &self,
        project: &Path,
        commit: &str,
        limit: usize,
    ) -> Result<Option<Vec<u8>>, Diagnostic>;
    fn stop(&self, run: &RunDir) -> Result<String, Diagnostic>;
    fn send(&self, run: &RunDir, message: Message) -> Result<String, Diagnostic>;
    fn reopen(&self, project: &Path, file: &Path, story: &str) -> Result<String, Diagnostic>;
}

pub struct Dashboard {
    /// Ralph's own directory.
    home: PathBuf,
    projects: ProjectList,
    runs: RunIndex,
    backend: Box<dyn Backend>,
}

impl Dashboard {
    /// It is an error if the list of projects cannot be read.
    pub fn open(home: &Path, backend: impl Backend + 'static) -> Result<Self, Diagnostic> {
        let projects = ProjectList::at(home.join("dashboard.json"));
        projects.all()?;
        Ok(Self {
            home: home.to_owned(),
            projects,
            runs: RunIndex::new(home),
            backend: Box::new(backend),
        })
    }

    /// Whether this tool, or another of its name, has been set up or run there.
    pub fn is_project(&self, directory: &Path) -> bool {
        let has = |name: &&str| directory.join(name).is_dir() && directory.join(name) != self.home;
        [".ralph", ".agent", ".agents"].iter().any(has) || self.runs.has_any(directory)
    }

    /// Gives its name.
    pub fn add_project(&self, directory: &Path) -> Result<String, Diagnostic> {
        let refuse = |fault: &str| {
            Diagnostic::new(
                format!("`{}` {fault}", directory.display()),
                "Name a git repository, or a folder in which ralph has run.",
            )
        };
        let whole = directory
            .canonicalize()
            .ok()
            .filter(|it| it.is_dir())
            .ok_or_else(|| refuse("is no folder"))?;
        self.runs.refresh();
        if !self.is_project(&whole) && !whole.join(".git").exists() {
            return Err(refuse("is no project"));
        }
        self.projects.add(whole)
    }
}

fn random_hex<const BYTES: usize>() -> Result<String, Diagnostic> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| Diagnostic {
        message: error.to_string(),
        hint: None,
    })?;
    Ok(hex::encode(bytes))
}
