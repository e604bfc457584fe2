//! A project's own files can tighten the sandbox. To loosen anything, or to have a program of their
//! choice started with the user's keys, they need `ralph trust`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::{Diagnostic, SandboxMode, name_matches};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::agent_entry::ALIAS_ADAPTER;
use crate::settings::{Notify, Settings};
use crate::{Project, SCRIPT_ADAPTER, SETTINGS_FILE, files};

/// The keys of a project's file that can ask for something.
pub(crate) const KEYS: [&str; 2] = ["sandbox", "notify"];
/// These give an adapter a host to talk to, and a key to send there.
const ENDPOINT_KEYS: [&str; 2] = ["base_url", "api_key_env"];
/// The keys of an agent that cannot change what is run. Any other can, as `cmd` and flags do.
const HARMLESS_AGENT_KEYS: [&str; 14] = [
    "api_retries",
    "can_commit",
    "checks",
    "display_name",
    "json_parser",
    "mcp",
    "model",
    "overage",
    "plugin",
    "prints_at_end",
    "prompt",
    "request",
    "timeout",
    "transport",
];
pub(crate) const AGENT_SCRIPT: &str = "general.agent_cmd";
const FORMAT: u32 = 1;

/// One thing that a project asks for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub key: String,
    pub value: String,
}

impl Request {
    pub fn new(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
        }
    }

    /// Whether it loosens a setting. Those count only all together, and any other counts by itself.
    fn is_permission(&self) -> bool {
        let key = &self.key;
        let is_endpoint = key.starts_with("agents.")
            && ENDPOINT_KEYS
                .iter()
                .any(|it| key.ends_with(&format!(".{it}")));
        is_endpoint
            || key.starts_with("sandbox.")
            || ["notify", "general.in_place"].contains(&key.as_str())
    }

    /// Completes "It asks to ...". The value is quoted, so that it cannot pass for other lines.
    pub fn in_words(&self) -> String {
        let action = match self.key.as_str() {
            "sandbox.mode" => "weaken the sandbox to the mode",
            "sandbox.write" => "let agents write",
            "sandbox.read" => "let agents read the secrets in",
            "sandbox.env" => "give agents the secret variables named",
            "sandbox.sockets" => {
                "let agents use, and so perhaps leave the sandbox through, the socket"
            }
            "sandbox.network" => "let agents reach",
            "general.in_place" => {
                return "let agents work in your checkout, and not in a copy".to_owned();
            }
            key if key.starts_with("mcp_servers.") => {
                return format!(
                    "give agents the MCP server {:?}: {:?}",
                    &key["mcp_servers.".len()..],
                    self.value
                );
            }
            key if key.starts_with("web_") => {
                return format!(
                    "let the web tools reach private addresses: {key:?} = {:?}",
                    self.value
                );
            }
            key if !self.is_permission() => {
                return format!(
                    "choose what runs as an agent, with your keys: {key:?} = {:?}",
                    self.value
                );
            }
            key if key.starts_with("agents.") => {
                return format!(
                    "set where an agent's requests go, or with which key: {key:?} = {:?}",
                    self.value
                );
            }
            _ if self.value.starts_with("http://") || self.value.starts_with("https://") => {
                "send news of each run to"
            }
            _ => "run, outside the sandbox and in your home folder, the command",
        };
        format!("{action} {:?}", self.value)
    }
}

/// What the user has agreed to, by project.
#[derive(Debug, Serialize, Deserialize)]
pub struct Trust {
    format: u32,
    projects: BTreeMap<PathBuf, Vec<Request>>,
}

impl Project {
    /// Whether the user, or the rules, have agreed to all of these.
    pub fn allows(&self, requests: &[Request]) -> Result<bool, Diagnostic> {
        let is_in_rules = |Request { key, value }: &Request| {
            let mut patterns = self.trusted.get(key).into_iter().flatten();
            patterns.any(|it| it == value || (!value.contains("..") && name_matches(it, value)))
        };
        let (permissions, others): (Vec<_>, Vec<_>) =
            requests.iter().partition(|it| it.is_permission());
        if requests.iter().all(is_in_rules) {
            return Ok(true);
        }
        let trust = self.trust_file.as_deref().map(Trust::read).transpose()?;
        let agreed = trust
            .and_then(|mut it| it.projects.remove(&self.root))
            .unwrap_or_default();
        let has_permissions = permissions.iter().all(|it| is_in_rules(it))
            || agreed
                .iter()
                .filter(|it| it.is_permission())
                .eq(permissions);
        Ok(has_permissions
            && others
                .into_iter()
                .all(|it| agreed.contains(it) || is_in_rules(it)))
    }
}

impl Trust {
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let Some(text) = files::read_text(path)? else {
            return Ok(Self {
                format: FORMAT,
                projects: BTreeMap::new(),
            });
        };
        let problem = |fault: &str, hint: &str| {
            Diagnostic::new(format!("`{}` {fault}", path.display()), hint)
        };
        match serde_json::from_str::<Self>(&text) {
            Ok(trust) if trust.format <= FORMAT => Ok(trust),
            Ok(_) => Err(problem("was written by a newer ralph", "Upgrade ralph.")),
            Err(error) => Err(problem(
                &format!("cannot be read: {error}"),
                "Remove it, and use `ralph trust` again.",
            )),
        }
    }

    /// Agrees to one more request, in place of any with its key.
    pub fn add(&mut self, project: &Path, request: Request) {
        let agreed = self.projects.entry(project.to_owned()).or_default();
        agreed.retain(|it| it.key != request.key);
        agreed.push(request);
    }

    /// With no requests, it forgets the project.
    pub fn set(&mut self, project: &Path, requests: &[Request]) {
        self.projects.insert(project.to_owned(), requests.into());
        self.projects.retain(|_, requests| !requests.is_empty());
    }
}

/// Takes them out of each of a layer's agents, and gives them by agent.
pub(crate) fn take_endpoints(layer: &mut Table) -> Table {
    let agents = layer
        .get_mut("agents")
        .and_then(|it| it.as_table_mut())
        .into_iter()
        .flatten();
    let taken = agents.filter_map(|(name, agent)| {
        let endpoint: Table = ENDPOINT_KEYS
            .into_iter()
            .filter_map(|key| agent.as_table_mut()?.remove_entry(key))
            .collect();
        (!endpoint.is_empty()).then(|| (name.clone(), endpoint.into()))
    });
    taken.collect()
}

/// Takes `in_place = true` out of a layer, and gives the `[general]` table that asks for it.
pub(crate) fn take_in_place(layer: &mut Table) -> Table {
    let general = layer.get_mut("general").and_then(|it| it.as_table_mut());
    let general = general.filter(|it| it.get("in_place") == Some(&true.into()));
    general
        .and_then(|it| it.remove_entry("in_place"))
        .into_iter()
        .collect()
}

/// Lays `asked`, from the project's file, over the user's settings. Its lists add to theirs.
pub(crate) fn apply(
    project: &Project,
    asked: Table,
    settings: &mut Settings,
    warnings: &mut Vec<String>,
) -> Result<(), Diagnostic> {
    let mode_word = asked
        .get("sandbox")
        .and_then(|it| it.get("mode")?.as_str())
        .map(String::from);
    let theirs: Settings = files::finish(asked)?;
    let in_place = theirs.general.in_place && !settings.general.in_place;
    let (targets, endpoints, theirs, ours) = (
        theirs.notify(),
        theirs.agents,
        theirs.sandbox,
        &mut settings.sandbox,
    );
    let mut requests = Vec::new();
    let mut ask = |key: &str, values: Vec<String>| {
        requests.extend(values.into_iter().map(|value| Request {
            key: key.to_owned(),
            value,
        }))
    };

    let weakens = mode_word.is_some() && strength(theirs.mode) < strength(ours.mode);
    if mode_word.is_some() && !weakens {
        ours.mode = theirs.mode;
    }
    ask(
        "sandbox.mode",
        Vec::from_iter(mode_word.filter(|_| weakens)),
    );
    ours.hide.extend(theirs.hide);
    ours.secrets.extend(theirs.secrets);
    for (key, paths) in [
        ("sandbox.write", &theirs.write),
        ("sandbox.read", &theirs.read),
        ("sandbox.sockets", &theirs.sockets),
    ] {
        ask(
            key,
            paths.iter().map(|it| it.display().to_string()).collect(),
        );
    }
    ask("sandbox.env", theirs.env.clone());
    // Any list is tighter than an open network.
    ours.network = ours.network.take().or(theirs.network.clone());
    let is_new =
        |host: &ralph_model::Host| !ours.network.iter().flatten().any(|it| it.covers(host));
    let hosts: Vec<_> = theirs
        .network
        .into_iter()
        .flatten()
        .filter(is_new)
        .collect();
    ask(
        "sandbox.network",
        hosts.iter().map(ToString::to_string).collect(),
    );
    ask(
        "general.in_place",
        Vec::from_iter(in_place.then(|| "true".to_owned())),
    );
    ask("notify", targets.clone());
    for (name, endpoint) in &endpoints {
        ask(
            &format!("agents.{name}.base_url"),
            Vec::from_iter(endpoint.base_url.clone()),
        );
        ask(
            &format!("agents.{name}.api_key_env"),
            Vec::from_iter(endpoint.api_key_env.clone()),
        );
    }

    let is_trusted = project.allows(&requests)?;
    for (name, endpoint) in endpoints {
        settings
            .untrusted
            .extend((!is_trusted).then(|| (name.clone(), format!("agents.{name}.base_url"))));
        let entry = settings.agents.entry(name).or_default();
        // It names its adapter either way, but an agent that awaits trust never runs.
        entry.base_url = endpoint.base_url.or(entry.base_url.take());
        entry.api_key_env = endpoint.api_key_env.or(entry.api_key_env.take());
    }
    if is_trusted {
        settings.general.in_place |= in_place;
        ours.mode = if weakens { theirs.mode } else { ours.mode };
        ours.write.extend(theirs.write);
        ours.read.extend(theirs.read);
        ours.sockets.extend(theirs.sockets);
        ours.env.extend(theirs.env);
        ours.network
            .iter_mut()
            .for_each(|it| it.extend(hosts.clone()));
        settings.notify = Notify::Several([settings.notify(), targets].concat());
    } else if !requests.is_empty() {
        let keys = ralph_model::text::list(std::collections::BTreeSet::from_iter(
            requests.iter().map(|it| &it.key),
        ));
        warnings.push(format!("`{SETTINGS_FILE}` asks for more than you have allowed ({keys}), which has no effect until you have used `ralph trust`"));
    }
    (settings.requests, settings.is_trusted) = (requests, is_trusted);
    Ok(())
}

/// What a project's layer asks to have run, each with a pattern for the agents that it concerns.
pub(crate) fn agent_requests(layer: &Table) -> Vec<(String, Request)> {
    let table = |key: &str| {
        layer
            .get(key)
            .and_then(Value::as_table)
            .into_iter()
            .flatten()
    };
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    };
    let mut found = Vec::new();
    let mut add_entry = |agent: &str, prefix: &str, entry: &Value| {
        let Some(keys) = entry.as_table() else {
            return found.push((agent.to_owned(), Request::new(prefix, text(entry))));
        };
        let asked = keys
            .iter()
            .filter(|(key, _)| !HARMLESS_AGENT_KEYS.contains(&key.as_str()));
        found.extend(asked.map(|(key, it)| {
            (
                agent.to_owned(),
                Request::new(format!("{prefix}.{key}"), text(it)),
            )
        }));
    };
    table("agents").for_each(|(name, it)| add_entry(name, &format!("agents.{name}"), it));
    table("ccs_aliases").for_each(|(name, it)| {
        add_entry(
            &format!("{ALIAS_ADAPTER}/{name}"),
            &format!("ccs_aliases.{name}"),
            it,
        )
    });
    layer
        .get("ccs")
        .into_iter()
        .for_each(|it| add_entry(&format!("{ALIAS_ADAPTER}/*"), "ccs", it));
    table("general")
        .filter(|it| it.0 == "agent_cmd")
        .for_each(|(_, it)| add_entry(SCRIPT_ADAPTER, AGENT_SCRIPT, it));
    found
}

/// Keeps the agents that fit `pattern` from running, unless the user has agreed to the request.
pub(crate) fn require(
    project: &Project,
    settings: &mut Settings,
    pattern: &str,
    request: &Request,
) -> Result<(), Diagnostic> {
    if !project.allows(std::slice::from_ref(request))? {
        settings
            .untrusted
            .push((pattern.to_owned(), request.key.clone()));
    }
    Ok(())
}

fn strength(mode: SandboxMode) -> u8 {
    match mode {
        SandboxMode::Off => 0,
        SandboxMode::Landlock => 1,
        SandboxMode::Auto => 2,
        SandboxMode::Strict => 3,
    }
}
