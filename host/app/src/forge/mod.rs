//! Finds the forge of a git remote, and connects to it.
//!
//! `site` decides which plugin speaks to a host and which token that gets, and `client` sends the
//! plugin's requests. The manifests describe the forges, so nothing here names one.

mod address;
mod cache;
mod client;
mod programs;
mod site;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ralph_config::{Configuration, ForgeSettings};
use ralph_model::forge::{Forge, RepoName};
use ralph_model::{Diagnostic, Interface};
use ralph_process::secrets;
use ralph_runtime::ForgeServer;
use ralph_util::env::text_variable;
use ralph_util::lock;
use ralph_workspace::{GitLogin, GitRemote, Remote, Repository};

use self::address::Address;
use self::cache::ResponseCache;
use self::client::Client;
use self::programs::Programs;
use self::site::{Finder, Site};
use crate::app::App;

/// The forges that the user can reach. Its connections share tokens, rate limits and one bounded
/// cache of responses, so a process needs only one.
pub struct Forges {
    app: App,
    settings: BTreeMap<String, ForgeSettings>,
    /// The plugin that the user has named with `--forge`.
    named: Option<String>,
    /// The variables to read in place of the environment's, if there are any.
    variables: Option<BTreeMap<String, String>>,
    cache: Arc<ResponseCache>,
    /// The servers so far, by the address of their API and then their host.
    servers: Mutex<BTreeMap<[String; 2], Server>>,
}

/// A forge's server with its token.
#[derive(Clone)]
struct Server {
    api: Arc<ForgeServer>,
    client: Arc<Client>,
    git_user: String,
}

/// One repository on a forge: its API, and its address for git.
#[derive(Clone)]
pub struct Connection {
    /// Its issues and requests.
    pub forge: Arc<dyn Forge>,
    /// Its name.
    pub name: RepoName,
    /// The server's host, with its port if that is not the usual one.
    pub host: String,
    git_url: String,
    server: Option<Server>,
    /// The origin to which git may give the token.
    git_origin: Option<String>,
}

/// Where a clone's branch is pushed, and where its request goes.
pub struct Route {
    /// The repository that is pushed to.
    pub head: Connection,
    /// The remote that is pushed to.
    pub remote: Remote,
    /// The repository that has the requests and the issues: `head`, or the one that it is a fork of.
    pub base: Connection,
    /// The remote of `base`.
    pub base_remote: Remote,
}

impl Forges {
    /// Takes the user's settings, and the plugin that they have `named` with `--forge`.
    pub fn new(app: &App, configuration: &Configuration, named: Option<&str>) -> Self {
        Self {
            app: app.clone(),
            settings: configuration.forges().clone(),
            named: named.map(String::from),
            variables: None,
            cache: Arc::default(),
            servers: Mutex::default(),
        }
    }

    /// Takes tokens and servers from these variables, and from none of the environment's.
    #[must_use]
    pub fn with_variables(mut self, variables: &[(&str, &str)]) -> Self {
        let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
        self.variables = Some(variables.iter().map(owned).collect());
        self
    }

    /// Connects to the repository at a git address. This sends no request.
    pub fn open(&self, address: &str) -> Result<Connection, Diagnostic> {
        self.connect(address, address)
    }

    /// Connects to the repository of a clone's remote. This sends no request.
    pub fn open_remote(&self, remote: &Remote) -> Result<Connection, Diagnostic> {
        // The user's settings may have git push to a mirror on disk.
        let has_host = Address::parse(&remote.url).is_ok();
        let address = if has_host {
            &remote.url
        } else {
            &remote.written_url
        };
        self.connect(address, &remote.url)
    }

    /// Connects to where a clone pushes `branch`, and to where that branch's request belongs.
    ///
    /// That is a fork's parent only if the clone has a remote for it, since not every fork's work is
    /// meant for the parent's eyes.
    pub fn of_clone(&self, repository: &Repository, branch: &str) -> Result<Route, Diagnostic> {
        let remote = push_remote(repository, branch)?;
        let mut route = Route::direct(self.open_remote(&remote)?, remote);
        let remotes = repository.remotes()?;
        if remotes.len() == 1 || repository.is_chosen_base(&route.remote)? {
            return Ok(route);
        }
        let Some(parent) = route.head.forge.repository()?.parent else {
            return Ok(route);
        };
        let is_parent = |remote: &Remote| {
            let address = Address::parse(&remote.written_url).or(Address::parse(&remote.url));
            address.is_ok_and(|address| address.ends_with(&parent))
        };
        if let Some(remote) = remotes.into_iter().find(is_parent) {
            tracing::debug!(%parent, "requests go to the fork's parent");
            route.base = route.head.sibling(&parent);
            route.base_remote = remote;
        }
        Ok(route)
    }

    fn connect(&self, address: &str, git_url: &str) -> Result<Connection, Diagnostic> {
        let runtime = &self.app.runtime;
        let programs = Programs::new(&self.app)?;
        let mut plugins = Vec::from_iter(runtime.catalog().plugins());
        plugins.retain(|plugin| plugin.interfaces.contains(&Interface::Forge));
        // An installed plugin takes over a bundled one's hosts only when it is named.
        plugins.sort_by_key(|plugin| !plugin.is_bundled());
        let finder = Finder {
            manifests: plugins.iter().map(|plugin| &plugin.manifest).collect(),
            settings: &self.settings,
            named: self.named.as_deref(),
            variable: &|name| match &self.variables {
                Some(variables) => variables.get(name).cloned(),
                None => text_variable(name),
            },
            programs: &programs,
        };
        let site = finder.find(Address::parse(address)?)?;
        let server = self.server(&site, &finder, &programs)?;
        Ok(Connection {
            forge: server.api.repository(site.repository.clone()),
            name: site.repository,
            host: site.host,
            git_url: git_url.to_owned(),
            server: Some(server),
            git_origin: site.git_origin,
        })
    }

    /// Returns a site's server, whose token is looked for only once.
    fn server(
        &self,
        site: &Site<'_>,
        finder: &Finder<'_>,
        programs: &Programs,
    ) -> Result<Server, Diagnostic> {
        let mut servers = lock(&self.servers);
        let key = [site.api.clone(), site.host.clone()];
        if let Some(server) = servers.get(&key) {
            return Ok(server.clone());
        }
        let token = finder.token(site)?;
        let client = Client::new(&self.app, site, token, programs.clone(), &self.cache)?;
        let client = Arc::new(client);
        let mask = |text: &str| secrets::mask(text).into_owned();
        let server = Server {
            api: ForgeServer::new(Arc::clone(&self.app.runtime), client.clone(), mask),
            client,
            git_user: site.hosting.git_user.clone(),
        };
        servers.insert(key, server.clone());
        Ok(server)
    }
}

impl Route {
    fn direct(connection: Connection, remote: Remote) -> Self {
        Self {
            head: connection.clone(),
            base: connection,
            base_remote: remote.clone(),
            remote,
        }
    }
}

impl Connection {
    /// Joins any [`Forge`] to a git address that needs no token.
    pub fn new(forge: Arc<dyn Forge>, name: RepoName, git_url: &str) -> Self {
        Self {
            forge,
            name,
            host: "localhost".to_owned(),
            git_url: git_url.to_owned(),
            server: None,
            git_origin: None,
        }
    }

    /// Returns another repository on the same server, such as a request's fork.
    #[must_use]
    pub fn sibling(&self, name: &RepoName) -> Self {
        let mut sibling = self.clone();
        sibling.name = name.clone();
        if let Some(start) = self.git_url.rfind(self.name.as_str()) {
            let own_name = start..start + self.name.len();
            sibling.git_url.replace_range(own_name, name);
        }
        if let Some(server) = &self.server {
            sibling.forge = server.api.repository(name.clone());
        }
        sibling
    }

    /// Returns the repository's address for git, with the token as it is now.
    pub fn remote(&self) -> GitRemote {
        let login = self.server.as_ref().zip(self.git_origin.clone());
        GitRemote {
            url: self.git_url.clone(),
            login: login.map(|(server, origin)| GitLogin {
                origin,
                user: server.git_user.clone(),
                token: server.client.token(),
            }),
        }
    }
}

/// Returns the remote to which a clone pushes `branch`.
pub fn push_remote(repository: &Repository, branch: &str) -> Result<Remote, Diagnostic> {
    repository.remote_for(branch)?.ok_or(Diagnostic::new(
        "this repository has no remote to push to",
        "Add one named `origin`, with `git remote add`.",
    ))
}
