//! What a plugin says about itself, and what it is granted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A plugin's description of itself. It is stored as JSON in a custom section of the component,
/// where it can be read without compiling.
///
/// The fields from `install` to `skills` apply only to an agent's adapter.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of the manifest's format.
    pub format: u32,
    /// The plugin's name, which must satisfy [`Self::is_name`].
    pub name: String,
    /// The plugin's own version.
    pub version: String,
    /// What the plugin does, in one line.
    pub description: String,
    /// How to install the agent's program.
    pub install: Option<String>,
    /// What the agent reports of its usage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<Measure>,
    /// The model whose list price applies when the price of the model in use is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priced_as: Option<String>,
    /// The agent's other names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// The agent's place among the installed ones, when the user names none. An agent with no rank
    /// runs only when named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// Shell lines that other tools write to start the agent. This adapter is used for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stock_lines: Vec<String>,
    /// Files and directories that the agent keeps in the project, which count as nobody's change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub project_files: Vec<String>,
    /// How long an attempt may take, unless the user sets a `timeout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u32>,
    /// The directories in which the agent looks for skills: in a project, and in the user's home.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skills: Option<[String; 2]>,
    /// The keys of the plugin's settings, so that the host can warn of any other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
    /// Where a tracker's or a work source's backlogs are, and what belongs to them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backlog: Option<BacklogFormat>,
    /// Which hosts a forge's plugin speaks to, and where their tokens are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forge: Option<ForgeHosting>,
    /// What the plugin may do.
    #[serde(default)]
    pub grants: Grants,
    /// The plugin's own Jinja templates, by name.
    #[serde(default)]
    pub templates: BTreeMap<String, String>,
    /// The programs of an adapter that serves many. Each is the agent `ADAPTER/NAME`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub presets: BTreeMap<String, Preset>,
    /// The program and its fixed arguments, if this manifest was made from a preset.
    #[serde(skip)]
    pub command: Vec<String>,
}

/// What the host knows of a tracker's or a work source's format without loading the plugin.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BacklogFormat {
    /// Globs, from the top of the project, of the places where such backlogs usually are. A
    /// tracker's are files, and a work source's are directories.
    pub locations: Vec<String>,
    /// Globs of the names of the files that a tracker can read. It is not loaded for any other.
    pub files: Vec<String>,
    /// Whether the tracker is offered a file only after all others, because its format is loose.
    pub fallback: bool,
    /// Files that a tracker may read besides the backlog, by their paths from its directory.
    pub companions: Vec<String>,
    /// Documents that the prompt points to if they exist, by their paths from the same directory.
    pub documents: Vec<String>,
}

/// What the host knows of a forge without loading its plugin.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeHosting {
    /// The hosts that are always this forge, each with the address of its API. A `*` in a host
    /// matches any text, and `{host}` in an address stands for the host.
    pub hosts: BTreeMap<String, String>,
    /// Other names of those hosts, such as one for SSH.
    pub aliases: BTreeMap<String, String>,
    /// The path of the API on a self-hosted server.
    pub api_path: String,
    /// Whether a repository's name can have more than two parts.
    pub has_subgroups: bool,
    /// The variables that may hold the token for `hosts`, in order.
    pub tokens: Vec<String>,
    /// The variables that may hold the token for a self-hosted server which the user has named.
    pub self_hosted_tokens: Vec<String>,
    /// Variables that name a server of this forge. If one is set, `tokens` are for that alone.
    pub server_variables: Vec<String>,
    /// The command that prints the user's token for `{host}`. It may be a credential helper of
    /// git's, since it gets the host as its input too.
    pub login: Vec<String>,
    /// The user's name with which git sends a token.
    pub git_user: String,
}

impl ForgeHosting {
    /// Returns the address of the API, if a host is one of `hosts`.
    pub fn api_of(&self, host: &str) -> Option<String> {
        let mut hosts = self.hosts.iter();
        let (_, api) = hosts.find(|(pattern, _)| crate::name_matches(pattern, host))?;
        Some(api.replace("{host}", host))
    }

    /// Returns every variable that may hold a token.
    pub fn token_variables(&self) -> impl Iterator<Item = &str> {
        let names = self.tokens.iter().chain(&self.self_hosted_tokens);
        names.map(String::as_str)
    }
}

/// One of the programs that an adapter knows. Only that program gets the preset's grants.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    /// What the program is, in one line.
    pub description: String,
    /// The program and its fixed arguments.
    pub command: Vec<String>,
    /// How to install the program.
    pub install: Option<String>,
    /// What the program reports of its usage.
    #[serde(default)]
    pub reports: Vec<Measure>,
    /// The model whose list price applies when the price of the model in use is not known.
    pub priced_as: Option<String>,
    /// What the program may do.
    #[serde(default)]
    pub grants: Grants,
}

impl Manifest {
    /// The name of the component's custom section that holds the manifest.
    pub const SECTION: &str = "ralph-manifest";
    /// The version of the manifest's format that this host reads.
    pub const FORMAT: u32 = 1;

    /// Returns the plugin's own grants, and then those of each preset.
    pub fn all_grants(&self) -> impl Iterator<Item = &Grants> {
        let of_presets = self.presets.values().map(|preset| &preset.grants);
        std::iter::once(&self.grants).chain(of_presets)
    }

    /// Returns each preset as the manifest of an agent, which may also set the adapter's variables.
    pub fn preset_manifests(&self) -> impl Iterator<Item = Self> {
        self.presets.clone().into_iter().map(|(name, mut preset)| {
            preset.grants.env.extend(self.grants.env.iter().cloned());
            Self {
                format: self.format,
                name: format!("{}/{name}", self.name),
                version: self.version.clone(),
                options: self.options.clone(),
                description: preset.description,
                command: preset.command,
                install: preset.install,
                reports: preset.reports,
                priced_as: preset.priced_as,
                grants: preset.grants,
                ..Self::default()
            }
        })
    }

    /// Whether `text` may name a plugin or a registry. Such a name is safe in a path or a command.
    pub fn is_name(text: &str) -> bool {
        let is_plain =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        (1..=64).contains(&text.len()) && !text.starts_with('-') && text.bytes().all(is_plain)
    }
}

/// Something that an agent can report of its usage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// Counts of tokens.
    Tokens,
    /// The cost in US dollars.
    Cost,
}

/// All that a plugin may do beyond reading its inputs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// Programs that an adapter or a work source may start, by name.
    pub programs: Vec<String>,
    /// Variables that the adapter may set or withhold. A `*` matches any text.
    pub env: Vec<String>,
    /// Variables that its programs get though they look like secrets.
    pub secrets: Vec<String>,
    /// Paths that its programs may write and others may not read, each starting with `~/` or
    /// `$VARIABLE`. A trailing `/` marks a directory, which is made if it is missing.
    pub state: Vec<String>,
    /// Paths in its state of which its programs may change only a copy. `FILE#/a/*/b` names keys of
    /// a JSON file, and `DIRECTORY#!NAME` leaves one entry out.
    pub settings: Vec<String>,
    /// Paths like those in `settings`, but which its program changes routinely as it runs. Such
    /// changes are neither kept nor reported.
    pub transient: Vec<String>,
    /// The hosts of its model's provider. Each is a host, a `$VARIABLE` with a URL, or `FILE#/key`
    /// in JSON or TOML.
    pub hosts: Vec<String>,
    /// Other adapters whose programs its own start, so that it needs their state, secrets and
    /// hosts.
    pub borrows: Vec<String>,
    /// Log files in its state. What a program adds to one goes to the parser, as standard error.
    pub logs: Vec<String>,
    /// Files, each `DIRECTORY/NAME`, that it may put in the project for the length of an attempt.
    pub lends: Vec<String>,
    /// The hosts that the plugin may send requests to, each with the variable that holds its key.
    /// An empty name stands for no key.
    pub keys: BTreeMap<String, String>,
    /// The host calls that the plugin may make.
    pub actions: Vec<Action>,
    /// The agent's logins that lie outside its state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub logins: Vec<crate::Login>,
    /// Variables by which its programs find a temporary directory, if they do not heed `TMPDIR`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub temp: Vec<String>,
}

impl Grants {
    /// Returns the variables that hold the keys of the granted hosts.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let names = self.keys.values().map(String::as_str);
        names.filter(|name| !name.is_empty())
    }

    /// Whether the adapter may set or withhold this variable.
    pub fn allows_variable(&self, name: &str) -> bool {
        self.env
            .iter()
            .any(|granted| crate::name_matches(granted, name))
    }
}

/// A host call that needs a grant. `UseTools` is for adapters, `UseFolder` for work sources, and
/// the others for policies. `ReadIgnored` is for routers and guards too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Prompting the phase's agents.
    AskAgent,
    /// Prompting any of the user's chains.
    AskChain,
    /// Reading the project's files that git ignores.
    ReadIgnored,
    /// Running the user's checks.
    RunChecks,
    /// Committing the run's changes.
    Commit,
    /// Taking changes out of the checkout, and putting them back.
    Shelve,
    /// Adding a pattern for git to ignore.
    Ignore,
    /// Calling the host's tools.
    UseTools,
    /// Reading and writing the files in the work source's folder.
    UseFolder,
}

/// A kind of plugin. One component may be of several kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interface {
    /// Starts an agent.
    Adapter,
    /// Turns an agent's output into events.
    Parser,
    /// Carries out a phase.
    Policy,
    /// Chooses the next phase, and how to recover from a failed attempt.
    Router,
    /// Inspects the run's changes, and may object.
    Guard,
    /// Reads and edits one format of backlog.
    Tracker,
    /// Lists, claims and updates the items of a backlog that is not one file.
    WorkSource,
    /// Is told what happens in a run.
    Observer,
    /// Speaks to a site that hosts repositories, with their issues and pull requests.
    Forge,
}

display_as_serialized!(Action, Interface);

/// A plugin that is loaded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginInfo {
    /// The name in the plugin's manifest.
    pub name: String,
    /// The version in the plugin's manifest.
    pub version: String,
    /// The kinds of plugin that it is. They are read from its exports, so are no mere claim.
    pub interfaces: Vec<Interface>,
    /// The digest of the component.
    pub digest: String,
    /// Where the plugin was installed from, or `bundled`.
    pub source: String,
    /// Whether it has taken the place of a bundled plugin.
    #[serde(default)]
    pub replaces_bundled: bool,
}
