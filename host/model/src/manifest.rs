//! What a plugin says about itself.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Stored as JSON in a custom section of the component, where it can be read without compiling.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub name: String,
    pub version: String,
    pub description: String,
    /// For an agent: how to get its program.
    pub install: Option<String>,
    /// For an agent: what it tells of its usage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<Measure>,
    /// For an agent: the model whose list price holds, where that of the model in use is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priced_as: Option<String>,
    /// For an agent: its other names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// For an agent: its place among the installed ones, where the user names none. Without one, it
    /// runs only when named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// For an agent: shell lines that other tools write to start it. For these, this adapter is used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stock_lines: Vec<String>,
    /// For an agent: the files and directories that it keeps in the project, which are nobody's change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub project_files: Vec<String>,
    /// For an agent: how long an attempt may take, unless the user gives it a `timeout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u32>,
    /// For an agent: the directories in which it looks for skills, in a project and in the home directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skills: Option<[String; 2]>,
    /// The keys of its settings, so that the host can warn of any other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
    #[serde(default)]
    pub grants: Grants,
    #[serde(default)]
    pub templates: BTreeMap<String, String>,
    /// For an adapter that serves many programs: each of them, as the agent `ADAPTER/NAME`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub presets: BTreeMap<String, Preset>,
    /// Set for a preset: its program and fixed arguments.
    #[serde(skip)]
    pub command: Vec<String>,
}

/// One of the programs that an adapter knows. Only its own programs get its grants.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub description: String,
    pub command: Vec<String>,
    pub install: Option<String>,
    #[serde(default)]
    pub reports: Vec<Measure>,
    pub priced_as: Option<String>,
    #[serde(default)]
    pub grants: Grants,
}

impl Manifest {
    pub const SECTION: &str = "ralph-manifest";
    pub const FORMAT: u32 = 1;

    /// Its own grants, and then those of each preset.
    pub fn all_grants(&self) -> impl Iterator<Item = &Grants> {
        [&self.grants]
            .into_iter()
            .chain(self.presets.values().map(|it| &it.grants))
    }

    /// Each preset as the manifest of an agent. It may also set the adapter's own variables.
    pub fn preset_manifests(&self) -> impl Iterator<Item = Self> {
        self.presets.iter().map(|(name, preset)| {
            let Preset {
                description,
                command,
                install,
                reports,
                priced_as,
                mut grants,
            } = preset.clone();
            grants.env.extend(self.grants.env.iter().cloned());
            Self {
                format: self.format,
                name: format!("{}/{name}", self.name),
                version: self.version.clone(),
                options: self.options.clone(),
                description,
                command,
                install,
                reports,
                priced_as,
                grants,
                ..Self::default()
            }
        })
    }

    /// Of a plugin or a registry. Such a name is safe as part of a path or a command.
    pub fn is_name(text: &str) -> bool {
        let is_plain =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        (1..=64).contains(&text.len()) && !text.starts_with('-') && text.bytes().all(is_plain)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    Tokens,
    Cost,
}

/// All that a plugin may do beyond reading its inputs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// Programs that an adapter may start, by name.
    pub programs: Vec<String>,
    /// Variables that it may set or withhold. A `*` matches any text.
    pub env: Vec<String>,
    /// Variables that its programs get though they look like secrets.
    pub secrets: Vec<String>,
    /// Paths that its programs may write and others may not read, each starting with `~/` or
    /// `$VARIABLE`. A trailing `/` marks a directory, which is made if it is missing.
    pub state: Vec<String>,
    /// Paths in its state of which its programs may change only a copy. `FILE#/a/*/b` names keys of a JSON file,
    /// and `FOLDER#!NAME` leaves one entry out.
    pub settings: Vec<String>,
    /// Like `settings`, for what its own program changes as it runs. That is not kept, nor reported.
    pub transient: Vec<String>,
    /// Its model's provider: a host, a `$VARIABLE` with a URL, or `FILE#/key` in JSON or TOML.
    pub hosts: Vec<String>,
    /// Adapters whose programs its own start, and whose state, secrets and hosts those need.
    pub borrows: Vec<String>,
    /// Files in its state. What a program adds to one is given to the parser, as standard error.
    pub logs: Vec<String>,
    /// Files, each `FOLDER/NAME`, that it may put in the project for the length of an attempt.
    pub lends: Vec<String>,
    /// For its own requests: each host, with the variable whose value the host sends there as a key.
    pub keys: BTreeMap<String, String>,
    pub actions: Vec<Action>,
    /// Its logins that lie outside its state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub logins: Vec<crate::Login>,
    /// Variables by which its programs find a temporary directory, if they do not heed `TMPDIR`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub temp: Vec<String>,
}

impl Grants {
    pub fn allows_variable(&self, name: &str) -> bool {
        self.env
            .iter()
            .any(|granted| crate::name_matches(granted, name))
    }
}

/// What a policy can be granted or, with `UseTools`, an adapter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    AskAgent,
    RunChecks,
    Commit,
    Shelve,
    Ignore,
    UseTools,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interface {
    Adapter,
    Parser,
    Policy,
    Router,
    Guard,
    Tracker,
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A plugin that is loaded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginInfo {
    pub name: String,
    pub version: String,
    /// Read from the component's exports, so not a mere claim.
    pub interfaces: Vec<Interface>,
    pub digest: String,
    /// `bundled`, or where it was installed from.
    pub source: String,
    /// It has taken the place of a bundled plugin.
    #[serde(default)]
    pub replaces_bundled: bool,
}
