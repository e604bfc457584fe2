//! All that a manifest asks for, as a flat list: to be shown, and held against a ceiling.

use std::collections::BTreeMap;
use std::fmt;

use ralph_model::text::{headline, list};
use ralph_model::{Host, Login, Manifest, name_matches};
use serde::{Deserialize, Serialize};

/// Each by its key in a manifest, with the words that follow "It may".
const KINDS: [(&str, &str); 19] = [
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
    ("skills", "have ralph's skills written to"),
    ("aliases", "also answer to the name"),
    ("stock_lines", "take the place of the command line"),
    ("rank", "be chosen when you name no agent, in place"),
];
const ACTIONS: [(&str, &str); 6] = [
    ("ask-agent", "prompt your agents, which costs money"),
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Privilege {
    pub kind: &'static str,
    pub value: String,
}

pub fn privileges(manifest: &Manifest) -> Vec<Privilege> {
    let mut all = own_privileges(manifest);
    for privilege in manifest
        .preset_manifests()
        .flat_map(|it| own_privileges(&it))
    {
        if !all.contains(&privilege) {
            all.push(privilege);
        }
    }
    all
}

fn own_privileges(manifest: &Manifest) -> Vec<Privilege> {
    let grants = &manifest.grants;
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
        grants
            .keys
            .iter()
            .map(|(host, variable)| format!("{host}={variable}"))
            .collect(),
        grants.logins.iter().filter_map(Login::privilege).collect(),
        grants.temp.clone(),
        manifest.project_files.clone(),
        manifest.skills.iter().flatten().cloned().collect(),
        manifest.aliases.clone(),
        manifest.stock_lines.clone(),
        manifest.rank.iter().map(ToString::to_string).collect(),
    ];
    let mut all =
        Vec::from_iter(KINDS.iter().zip(values).flat_map(|((kind, _), values)| {
            values.into_iter().map(|value| Privilege { kind, value })
        }));
    all.dedup();
    all
}

/// Follows "It may". The value is quoted, so that it cannot pass for other lines.
impl fmt::Display for Privilege {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |table: &[(&str, &'static str)], key: &str| {
            table.iter().find(|it| it.0 == key).map_or("", |it| it.1)
        };
        match self.kind {
            "actions" => formatter.write_str(words(&ACTIONS, &self.value)),
            kind => write!(formatter, "{} {:?}", words(&KINDS, kind), self.value),
        }
    }
}

/// By kind, the patterns that a privilege must match. One `*` in a pattern stands for any text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ceiling(pub BTreeMap<String, Vec<String>>);

impl Ceiling {
    /// One that allows just these.
    pub fn of(privileges: &[Privilege]) -> Self {
        let mut ceiling = Self::default();
        privileges.iter().for_each(|it| {
            ceiling
                .0
                .entry(it.kind.to_owned())
                .or_default()
                .push(it.value.clone())
        });
        ceiling
    }

    pub fn allows(&self, privilege: &Privilege) -> bool {
        let (value, mut patterns) = (
            &privilege.value,
            self.0.get(privilege.kind).into_iter().flatten(),
        );
        patterns.any(|it| {
            it == value
                || it == "*"
                || if privilege.kind == "hosts" {
                    covers_host(it, value)
                } else {
                    name_matches(it, value)
                }
        })
    }

    /// A slip in a kind's name would cap nothing.
    pub fn fault(&self) -> Option<String> {
        let unknown = self
            .0
            .keys()
            .find(|kind| KINDS.iter().all(|it| it.0 != *kind))?;
        let known = KINDS.map(|it| it.0).join(", ");
        Some(format!(
            "{} is no kind of grant; those are {known}",
            list([headline(unknown, 60)])
        ))
    }
}

/// By the host that it stands for, since a URL can end in any name. A variable or a file's key can
/// stand for any host, so only a pattern of its own form covers that.
fn covers_host(pattern: &str, value: &str) -> bool {
    let form = |text: &str| (text.contains('#'), text.starts_with('$'));
    match form(value) {
        (false, false) => value
            .parse::<Host>()
            .is_ok_and(|it| name_matches(pattern, &it.name)),
        indirect => form(pattern) == indirect && name_matches(pattern, value),
    }
}
