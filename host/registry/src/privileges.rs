//! All that a manifest asks for, as a flat list, to show to the user and to compare with a ceiling.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ralph_model::text::headline;
use ralph_model::{ForgeHosting, Host, Login, Manifest, name_matches};
use serde::{Deserialize, Serialize};

/// The kinds of privilege: each one's key in a manifest, and the words that follow "It may".
const KINDS: [(&str, &str); 22] = [
    ("actions", ""),
    ("programs", "start the program"),
    ("env", "set or withhold the variable"),
    ("secrets", "give its programs the secret variable"),
    ("state", "let its programs read and write"),
    ("settings", "keep agents from changing"),
    ("transient", "drop what its programs change in"),
    ("hosts", "let its programs reach"),
    ("borrows", "use the logins, secrets and hosts of the agent"),
    ("logs", "read the log"),
    ("lends", "put into the project, during an attempt, the file"),
    ("keys", "make requests with your key, as HOST=VARIABLE:"),
    (
        "logins",
        "have ralph fetch, outside the sandbox, your login:",
    ),
    ("temp", "have the temporary folder named in the variable"),
    ("project_files", "hide from git and from guards"),
    ("locations", "find, read and change a backlog at"),
    ("companions", "read, beside a backlog, the file"),
    ("forge", "act as a forge, with"),
    ("skills", "have ralph's skills written to"),
    ("aliases", "also answer to the name"),
    ("stock_lines", "take the place of the command line"),
    ("rank", "be chosen when you name no agent, in place"),
];
/// The words for each value of the kind `actions`.
const ACTIONS: &[(&str, &str)] = &[
    (
        "use-folder",
        "read and change the files in its backlog's folder",
    ),
    ("ask-agent", "prompt your agents, which costs money"),
    (
        "ask-chain",
        "prompt any of your chains of agents, which costs money",
    ),
    (
        "read-ignored",
        "read the project's files that git ignores, such as `.env`",
    ),
    ("run-checks", "run your checks"),
    ("commit", "commit work that has passed the checks"),
    (
        "shelve",
        "take the run's changes out of the work tree, keeping a copy",
    ),
    ("ignore", "add patterns to git's ignore rules"),
    (
        "use-tools",
        "read and change the project and run commands there, in the sandbox",
    ),
];

/// One thing that a plugin asks to be allowed, such as starting one program.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Privilege {
    /// The manifest's key that asks for it, such as `programs`.
    pub kind: &'static str,
    /// One of that key's values, such as a program's name.
    pub value: String,
}

/// Lists all that a manifest and its presets ask for.
pub fn privileges(manifest: &Manifest) -> Vec<Privilege> {
    let mut all = own_privileges(manifest);
    let presets = manifest.preset_manifests();
    for privilege in presets.flat_map(|preset| own_privileges(&preset)) {
        if !all.contains(&privilege) {
            all.push(privilege);
        }
    }
    all
}

/// Lists what a manifest asks for, leaving its presets aside.
fn own_privileges(manifest: &Manifest) -> Vec<Privilege> {
    let grants = &manifest.grants;
    let keys = grants.keys.iter();
    let backlog = manifest.backlog.clone().unwrap_or_default();
    let logins = grants.logins.iter().filter_map(Login::privilege);
    let forge_login = manifest.forge.iter().filter(|it| !it.login.is_empty());
    let forge_login = forge_login.map(|it| format!("command {}", it.login.join(" ")));
    // These are in the order of `KINDS`.
    let values: [Vec<String>; KINDS.len()] = [
        grants.actions.iter().map(ToString::to_string).collect(),
        grants.programs.clone(),
        grants.env.clone(),
        grants.secrets.clone(),
        grants.state.clone(),
        grants.settings.clone(),
        grants.transient.clone(),
        grants.hosts.clone(),
        grants.borrows.clone(),
        grants.logs.clone(),
        grants.lends.clone(),
        keys.map(|(host, name)| format!("{host}={name}")).collect(),
        logins.chain(forge_login).collect(),
        grants.temp.clone(),
        manifest.project_files.clone(),
        backlog.locations,
        backlog.companions,
        manifest.forge.iter().flat_map(forge_needs).collect(),
        manifest.skills.iter().flatten().cloned().collect(),
        manifest.aliases.clone(),
        manifest.stock_lines.clone(),
        manifest.rank.iter().map(ToString::to_string).collect(),
    ];
    let mut all = Vec::new();
    for ((kind, _), values) in KINDS.iter().zip(values) {
        all.extend(values.into_iter().map(|value| Privilege { kind, value }));
    }
    all.dedup();
    all
}

/// Lists the hosts and the variables that decide which token a forge's plugin uses, and where.
fn forge_needs(forge: &ForgeHosting) -> Vec<String> {
    let hosts = forge.hosts.iter().chain(&forge.aliases);
    let mut needs = Vec::from_iter(hosts.map(|(host, target)| format!("host {host} at {target}")));
    let servers = forge.server_variables.iter();
    needs.extend(servers.map(|name| format!("the host in {name}")));
    let tokens = BTreeSet::from_iter(forge.token_variables());
    needs.extend(tokens.iter().map(|name| format!("the token in {name}")));
    needs
}

/// Writes the words that follow "It may". The value is quoted, so that it cannot forge other lines.
impl fmt::Display for Privilege {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |table: &[(&str, &'static str)], key: &str| {
            table.iter().find(|it| it.0 == key).map_or("", |it| it.1)
        };
        if let ("keys", Some(host)) = (self.kind, self.value.strip_suffix('=')) {
            return write!(formatter, "make requests, with no key, to {host:?}");
        }
        match self.kind {
            "actions" => formatter.write_str(words(ACTIONS, &self.value)),
            kind => write!(formatter, "{} {:?}", words(&KINDS, kind), self.value),
        }
    }
}

/// The most that a plugin may ask for: by kind, the patterns that a privilege's value must match.
/// One `*` in a pattern stands for any text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ceiling(BTreeMap<String, Vec<String>>);

/// The error for a ceiling with a key that is no kind of privilege.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is no kind of grant; those are {known}", known = KINDS.map(|it| it.0).join(", "))]
pub struct UnknownGrantKind(String);

impl Ceiling {
    /// Makes a ceiling that allows exactly these privileges.
    pub fn of(privileges: &[Privilege]) -> Self {
        let mut ceiling = Self::default();
        for privilege in privileges {
            ceiling.allow(privilege.kind, &privilege.value);
        }
        ceiling
    }

    /// Adds a pattern for one kind of privilege.
    pub fn allow(&mut self, kind: &str, pattern: &str) {
        self.0.entry(kind.into()).or_default().push(pattern.into());
    }

    /// Whether a pattern matches the privilege.
    pub fn allows(&self, Privilege { kind, value }: &Privilege) -> bool {
        let covers = |pattern: &str| match *kind {
            "hosts" => covers_host(pattern, value),
            _ => name_matches(pattern, value),
        };
        let mut patterns = self.0.get(*kind).into_iter().flatten();
        patterns.any(|pattern| pattern == value || pattern == "*" || covers(pattern))
    }

    /// Whether this lists the privilege's kind and does not allow it. Rules use this, since they
    /// leave a kind that they do not list uncapped.
    pub(crate) fn caps(&self, privilege: &Privilege) -> bool {
        self.0.contains_key(privilege.kind) && !self.allows(privilege)
    }

    /// Checks that every key is a kind of privilege, since a misspelt one would cap nothing.
    pub fn check_kinds(&self) -> Result<(), UnknownGrantKind> {
        let is_known = |key: &str| KINDS.iter().any(|(kind, _)| *kind == key);
        match self.0.keys().find(|key| !is_known(key)) {
            Some(key) => Err(UnknownGrantKind(headline(key, 60))),
            None => Ok(()),
        }
    }
}

/// Whether a pattern covers a value of the kind `hosts`.
///
/// A plain value is compared by its host, since a URL can end in any name. A `$VARIABLE` or a
/// `FILE#KEY` can stand for any host, so only a pattern of the same form covers it.
fn covers_host(pattern: &str, value: &str) -> bool {
    let form = |text: &str| (text.contains('#'), text.starts_with('$'));
    match form(value) {
        (false, false) => value
            .parse()
            .is_ok_and(|host: Host| name_matches(pattern, &host.name)),
        indirect => form(pattern) == indirect && name_matches(pattern, value),
    }
}
