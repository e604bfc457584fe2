//! The clone from which a repository's pieces take their commits, settings and checks.

use std::path::PathBuf;
use std::sync::Mutex;

use fs_err as fs;
use ralph_app::forge::Connection;
use ralph_app::{App, shell_word};
use ralph_config::{Flags, TrustRequest};
use ralph_model::text::list;
use ralph_model::{Diagnostic, digest};
use ralph_process::Sandbox;
use ralph_util::lock;
use ralph_workspace::Repository;

use crate::store;

/// A repository's clone on this machine.
pub(crate) enum LocalClone {
    /// The one in which the user has started the service.
    Users(Box<Repository>),
    /// One that the service makes and keeps.
    Managed(Box<ManagedClone>),
}

/// A clone under `$RALPH_HOME/serve/clones`, which is made when it is first needed.
pub(crate) struct ManagedClone {
    app: App,
    flags: Flags,
    sandbox: Sandbox,
    connection: Connection,
    directory: PathBuf,
    /// Where it is made, so that a kill leaves no half clone in its place.
    draft: PathBuf,
    /// The untrusted requests that were last warned of. Its lock keeps threads apart in the clone.
    warned_of: Mutex<Vec<TrustRequest>>,
}

impl LocalClone {
    /// Opens the clone, and first makes it if need be.
    pub(crate) fn open(&self) -> Result<Repository, Diagnostic> {
        match self {
            Self::Users(repository) => Ok((**repository).clone()),
            Self::Managed(clone) => {
                let _alone = lock(&clone.warned_of);
                clone.open()
            }
        }
    }

    /// Opens the clone for a piece. A managed one is moved to its default branch's tip.
    pub(crate) fn up_to_date(&self) -> Result<Repository, Diagnostic> {
        match self {
            Self::Users(_) => self.open(),
            Self::Managed(clone) => clone.up_to_date(),
        }
    }
}

impl ManagedClone {
    /// `name` is the repository's host and name, which has no `..` in it.
    pub(crate) fn new(
        app: &App,
        flags: &Flags,
        sandbox: &Sandbox,
        name: &str,
        connection: Connection,
    ) -> Self {
        Self {
            // A port's colon would split a list of paths, such as `PATH`.
            directory: store::path(&app.home, "clones").join(name.replace(':', "_")),
            draft: store::path(&app.home, "drafts").join(&digest(name)[..16]),
            app: app.clone(),
            flags: flags.clone(),
            sandbox: sandbox.clone(),
            connection,
            warned_of: Mutex::default(),
        }
    }

    fn open(&self) -> Result<Repository, Diagnostic> {
        if !self.directory.join(".git").exists() {
            store::remove_dir(&self.draft)?;
            Repository::clone_from(&self.connection.remote(), &self.draft, &self.sandbox)?;
            fs::create_dir_all(&self.directory)?;
            fs::rename(&self.draft, &self.directory)?;
        }
        Ok(Repository::require(&self.directory, &self.sandbox)?)
    }

    fn up_to_date(&self) -> Result<Repository, Diagnostic> {
        let mut warned_of = lock(&self.warned_of);
        let repository = self.open()?;
        let branch = self.connection.forge.repository()?.default_branch;
        if let Some(tip) = repository.fetch_branch(&self.connection.remote(), &branch)? {
            repository.force_checkout(&branch, &tip)?;
        }
        // The piece reports an error in the project's settings itself.
        let requests = self.untrusted_requests().unwrap_or_default();
        if !requests.is_empty() && requests != *warned_of {
            self.app.warn(format!(
                "`{}` asks for more than you have allowed ({}), which has no effect until you have \
                 run `cd {} && ralph trust` with this `RALPH_HOME`",
                self.connection.name,
                list(requests.iter().map(|request| &request.key)),
                shell_word(&self.directory.to_string_lossy()),
            ));
        }
        *warned_of = requests;
        Ok(repository)
    }

    fn untrusted_requests(&self) -> Result<Vec<TrustRequest>, Diagnostic> {
        let app = self.app.for_project(&self.directory)?;
        let configuration = app.configuration(&self.flags)?;
        let requests = app.story_settings()?.requests(&configuration, &app)?;
        let is_allowed = app.project.allows(&requests)?;
        Ok(if is_allowed { Vec::new() } else { requests })
    }
}
