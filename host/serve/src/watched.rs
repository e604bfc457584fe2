//! The repositories that a service watches.

use std::sync::Arc;

use ralph_app::App;
use ralph_app::forge::{Connection, Forges};
use ralph_config::Flags;
use ralph_fleet::Coordinator;
use ralph_model::Diagnostic;
use ralph_model::forge::Forge;
use ralph_process::without_credentials;
use ralph_workspace::Repository;

use crate::clone::{LocalClone, ManagedClone};
use crate::service::Options;

/// One repository, with its forge and its clone.
pub struct Watched {
    /// Its host and its name in lower case, such as `github.com/acme/app`.
    pub name: String,
    pub(crate) host: String,
    pub(crate) forge: Arc<dyn Forge>,
    pub(crate) coordinator: Coordinator,
    pub(crate) clone: Arc<LocalClone>,
}

impl Watched {
    /// Watches `base` from a clone of the user's, whose files are left alone. `head` is pushed to.
    pub fn in_clone(
        options: &Options,
        base: Connection,
        head: Connection,
        clone: Repository,
    ) -> Result<Self, Diagnostic> {
        Self::new(options, base, head, LocalClone::Users(Box::new(clone)))
    }

    /// Watches the repositories at git addresses, each once. Nothing is sent or cloned yet.
    pub fn at_addresses(
        options: &Options,
        app: &App,
        flags: &Flags,
        forges: &Forges,
        addresses: &[String],
    ) -> Result<Vec<Self>, Diagnostic> {
        let sandbox = app.sandbox_for_git()?;
        let mut all: Vec<Self> = Vec::new();
        for address in addresses {
            let connection = forges.open(address.trim()).map_err(|mut error| {
                let shown = without_credentials(address);
                error.message = format!("cannot serve `{}`: {}", shown.trim(), error.message);
                error
            })?;
            let name = name_of(&connection);
            if all.iter().all(|other| other.name != name) {
                let clone = ManagedClone::new(app, flags, &sandbox, &name, connection.clone());
                let clone = LocalClone::Managed(Box::new(clone));
                all.push(Self::new(options, connection.clone(), connection, clone)?);
            }
        }
        Ok(all)
    }

    fn new(
        options: &Options,
        base: Connection,
        head: Connection,
        clone: LocalClone,
    ) -> Result<Self, Diagnostic> {
        let clone = Arc::new(clone);
        let lazy = Arc::clone(&clone);
        let open = move || lazy.open();
        let settings = options.issues.clone();
        let coordinator = Coordinator::new(&options.home, base.clone(), head, settings, open)?;
        Ok(Self {
            name: name_of(&base),
            host: base.host,
            forge: base.forge,
            coordinator,
            clone,
        })
    }
}

fn name_of(connection: &Connection) -> String {
    format!("{}/{}", connection.host, connection.name).to_lowercase()
}
