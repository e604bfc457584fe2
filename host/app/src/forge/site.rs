//! Decides which forge a host is, where its API is, and which token it may get.
//!
//! **Invariant:** a remote's address never earns a token by itself. The host has to be one that a
//! manifest names, one that the user has named, or one that they have logged in to.

use std::collections::BTreeMap;

use ralph_config::ForgeSettings;
use ralph_model::forge::RepoName;
use ralph_model::text::{headline, list};
use ralph_model::{Diagnostic, ForgeHosting, Manifest};

use super::address::Address;

/// A host that cannot exist. A login that is offered for it is not any one host's.
const NO_HOST: &str = "ralph.invalid";

/// The user's programs that know about hosts.
pub(super) trait UserPrograms {
    /// Returns the token that a forge's own program has for a host.
    fn login(&self, hosting: &ForgeHosting, host: &str) -> Option<String>;
    /// Returns the host that a name stands for in the user's settings for SSH.
    fn ssh_host(&self, name: &str) -> Option<String>;
}

/// All that decides where a token goes.
pub(super) struct Finder<'a> {
    /// The forges' manifests, in order of precedence.
    pub manifests: Vec<&'a Manifest>,
    pub settings: &'a BTreeMap<String, ForgeSettings>,
    /// The plugin that `--forge` names.
    pub named: Option<&'a str>,
    /// Reads an environment variable.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub programs: &'a dyn UserPrograms,
}

/// A repository on a forge's server.
#[derive(Debug)]
pub(super) struct Site<'a> {
    pub manifest: &'a Manifest,
    pub hosting: &'a ForgeHosting,
    /// The host, with its port if that is not the usual one.
    pub host: String,
    /// The address of the API.
    pub api: String,
    pub repository: RepoName,
    /// The origin to which git may give the token, if the remote is one for HTTP.
    pub git_origin: Option<String>,
    /// Whether the host is one of the manifest's.
    pub is_own: bool,
    /// The variables whose token may go there, in order.
    variables: Vec<String>,
    /// Whether the user has named the variable, so that no other token will do.
    has_named_variable: bool,
}

/// A token, and where it came from.
pub(super) struct Token {
    pub value: String,
    /// The variable that holds it, unless it is a login's.
    pub variable: Option<String>,
}

/// A forge's plugin.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    manifest: &'a Manifest,
    hosting: &'a ForgeHosting,
}

impl<'a> Finder<'a> {
    /// Finds the site of a remote's address.
    pub(super) fn find(&self, mut address: Address) -> Result<Site<'a>, Diagnostic> {
        self.resolve_aliases(&mut address);
        let entry = self.entry(&address);
        let settings = entry.as_ref().map(|(_, settings)| *settings);
        let named = self.named.or(settings.and_then(|it| it.plugin.as_deref()));
        let Candidate { manifest, hosting } = self.choose(&address, named)?;
        let own_api = hosting.api_of(&address.authority());
        let servers = self.servers(hosting);
        let named_server = servers.iter().find(|server| address.is_on(server));
        let base_url = settings.and_then(|it| it.base_url.as_deref());
        let base_url = base_url.map(|url| url.trim_end_matches('/'));

        // The address of the forge's first page, which may have a path.
        let stated = base_url.and_then(|url| url.strip_suffix(&hosting.api_path));
        let stated = stated
            .and_then(Address::of_server)
            .or(named_server.cloned());
        let mut root = stated.unwrap_or_else(|| {
            let is_web = address.scheme.is_some();
            let known = entry.as_ref().filter(|_| !is_web).map(|(server, _)| server);
            let mut root = known.unwrap_or(&address).clone();
            let has_prefix = is_web && !hosting.has_subgroups && own_api.is_none();
            let prefix = if has_prefix {
                root.path.len().saturating_sub(2)
            } else {
                0
            };
            root.path.truncate(prefix);
            root
        });
        let repository = repository_name(&address, &root, hosting)?;
        // An address for SSH does not have the port of the forge's pages.
        let takes_port = address.scheme.is_none() && root.host == address.host;
        let host = if takes_port { &root } else { &address }.authority();
        root.path.insert(0, root.origin());
        let usual_api = format!("{}{}", root.path.join("/"), hosting.api_path);
        let api = base_url.map(String::from).or(own_api.clone());
        let api = api.unwrap_or(usual_api);
        if !Address::of_server(&api).is_some_and(|it| it.is_secure()) {
            return Err(Diagnostic::new(
                format!("a token for `{host}` would go over plain HTTP"),
                format!("Use an `https` remote, or set `base_url` under `[forges.\"{host}\"]`."),
            ));
        }

        let named_variable = settings.and_then(|it| it.api_key_env.clone());
        let is_vouched_for = named.is_some() || settings.is_some() || named_server.is_some();
        // Variables that name a server say where the usual tokens belong.
        let gets_usual = if servers.is_empty() {
            own_api.is_some() || (is_vouched_for && address.is_loopback())
        } else {
            named_server.is_some()
        };
        let usual = hosting.tokens.iter().filter(|_| gets_usual);
        let self_hosted = hosting.self_hosted_tokens.iter().filter(|name| {
            let is_usual_elsewhere = !servers.is_empty() && hosting.tokens.contains(name);
            is_vouched_for && own_api.is_none() && !is_usual_elsewhere
        });
        let mut variables = Vec::new();
        for name in self_hosted.chain(usual) {
            let names_it = |it: &ForgeSettings| it.api_key_env.as_ref() == Some(name);
            if !variables.contains(name) && !self.settings.values().any(names_it) {
                variables.push(name.clone());
            }
        }
        tracing::debug!(plugin = manifest.name, host, api, "found the forge");
        Ok(Site {
            manifest,
            hosting,
            host,
            api,
            repository,
            git_origin: (address.scheme.is_some() && address.is_secure()).then(|| address.origin()),
            is_own: own_api.is_some(),
            has_named_variable: named_variable.is_some(),
            variables: named_variable.map_or(variables, |name| vec![name]),
        })
    }

    /// Finds a site's token: in a variable, or else in the user's login.
    pub(super) fn token(&self, site: &Site<'_>) -> Result<Token, Diagnostic> {
        for name in &site.variables {
            if let Some(value) = (self.variable)(name) {
                let variable = Some(name.clone());
                return Ok(Token { value, variable });
            }
        }
        let login = site.hosting.login.first();
        let login = login.filter(|_| !site.has_named_variable);
        let value = login.and_then(|_| login_at(self.programs, site.hosting, &site.host));
        if let Some(value) = value {
            let variable = None;
            return Ok(Token { value, variable });
        }
        let host = &site.host;
        let variables = Vec::from_iter(site.variables.iter().map(|name| format!("`{name}`")));
        let set = match variables[..] {
            [] => format!("Name its variable as `api_key_env` under `[forges.\"{host}\"]`"),
            _ => format!("Set {}", variables.join(" or ")),
        };
        let log_in = login.map(|program| format!(", or log in there with `{program}`"));
        Err(Diagnostic::new(
            format!("there is no token for `{host}`"),
            format!("{set}{}.", log_in.unwrap_or_default()),
        ))
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate<'a>> {
        self.manifests.iter().filter_map(|&manifest| {
            let hosting = manifest.forge.as_ref()?;
            Some(Candidate { manifest, hosting })
        })
    }

    /// Puts the host's own name in place of one that stands for it.
    fn resolve_aliases(&self, address: &mut Address) {
        let is_known = self.entry(address).is_some() || self.owner(address).is_some();
        if address.scheme.is_none()
            && !is_known
            && let Some(host) = self.programs.ssh_host(&address.host)
            && let Some(server) = Address::of_server(&host)
        {
            // A name with a domain may stand for a tunnel, and still be that of the forge's pages.
            let is_known = self.entry(&server).is_some() || self.owner(&server).is_some();
            let is_alias = self
                .candidates()
                .any(|it| it.hosting.aliases.contains_key(&host));
            if is_known || is_alias || !address.host.contains('.') {
                address.host = server.host;
            }
        }
        let mut candidates = self.candidates();
        if let Some(host) = candidates.find_map(|it| it.hosting.aliases.get(&address.host)) {
            address.host.clone_from(host);
        }
    }

    /// Returns the user's table for an address, with the server that its name gives.
    fn entry(&self, address: &Address) -> Option<(Address, &'a ForgeSettings)> {
        self.settings.iter().find_map(|(name, settings)| {
            let server = Address::of_server(name).filter(|it| address.is_on(it))?;
            Some((server, settings))
        })
    }

    /// Returns the plugin whose manifest names the address's host.
    fn owner(&self, address: &Address) -> Option<Candidate<'a>> {
        let host = address.authority();
        self.candidates()
            .find(|it| it.hosting.api_of(&host).is_some())
    }

    /// Returns the servers that a forge's variables name.
    fn servers(&self, hosting: &ForgeHosting) -> Vec<Address> {
        let values = hosting.server_variables.iter();
        let values = values.filter_map(|name| (self.variable)(name));
        values.filter_map(|it| Address::of_server(&it)).collect()
    }

    /// Chooses the plugin for an address.
    fn choose(&self, address: &Address, named: Option<&str>) -> Result<Candidate<'a>, Diagnostic> {
        let host = address.authority();
        let names = list(self.candidates().map(|it| &it.manifest.name));
        let Some(name) = named else {
            let is_named = |it: &Candidate<'_>| {
                let servers = self.servers(it.hosting);
                servers.iter().any(|server| address.is_on(server))
            };
            let has_login =
                |it: &Candidate<'_>| login_at(self.programs, it.hosting, &host).is_some();
            let found = self.owner(address);
            let found = found.or_else(|| self.candidates().find(is_named));
            let found = found.or_else(|| self.candidates().find(has_login));
            return found.ok_or(Diagnostic::new(
                format!("ralph cannot tell which forge `{host}` is"),
                format!(
                    "Name one of {names} with `--forge`, or as `plugin` under \
                     `[forges.\"{host}\"]` in your own `ralph-workflow.toml`."
                ),
            ));
        };
        let chosen = self.candidates().find(|it| it.manifest.name == name);
        let chosen = chosen.ok_or(Diagnostic::new(
            format!("there is no forge named `{}`", headline(name, 60)),
            format!("Name one of {names}."),
        ))?;
        match self.owner(address) {
            Some(owner) if chosen.hosting.api_of(&host).is_none() => Err(Diagnostic::new(
                format!("`{host}` is `{}`, not `{name}`", owner.manifest.name),
                "Leave out `--forge`, and `plugin` for that host.",
            )),
            _ => Ok(chosen),
        }
    }
}

/// Returns the token of the user's login at this very host.
pub(super) fn login_at(
    programs: &dyn UserPrograms,
    hosting: &ForgeHosting,
    host: &str,
) -> Option<String> {
    let token = programs.login(hosting, host)?;
    let is_own = hosting.api_of(host).is_some();
    (is_own || programs.login(hosting, NO_HOST).as_ref() != Some(&token)).then_some(token)
}

/// Returns the part of an address's path that names the repository.
fn repository_name(
    address: &Address,
    root: &Address,
    hosting: &ForgeHosting,
) -> Result<RepoName, Diagnostic> {
    let below_root = address.path.strip_prefix(root.path.as_slice());
    let path = below_root.filter(|_| address.scheme.is_some());
    let path = path.unwrap_or(&address.path);
    if path.len() == 2 || (path.len() > 2 && hosting.has_subgroups) {
        return Ok(path.join("/").into());
    }
    Err(Diagnostic::new(
        format!(
            "`{}` on `{}` does not name a repository",
            headline(&address.path.join("/"), 100),
            address.host
        ),
        "Set the remote's address to one that ends in `OWNER/NAME`.",
    ))
}
