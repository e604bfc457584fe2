//! A project's own file can tighten the sandbox. To loosen anything it needs `ralph trust`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::{Problem, SandboxMode, name_matches};
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::settings::{Notify, Settings};
use crate::{Project, SETTINGS_FILE, files};

/// The keys of a project's file that can ask for something.
pub(crate) const KEYS: [&str; 2] = ["sandbox", "notify"];
/// These give an adapter a host to talk to, and a key to send there.
const ENDPOINT_KEYS: [&str; 2] = ["base_url", "api_key_env"];
const FORMAT: u32 = 1;

/// One thing that a project asks for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub key: String,
    pub value: String,
}

impl Request {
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
    pub fn is_trusted_in_advance(&self, requests: &[Request]) -> bool {
        requests.iter().all(|Request { key, value }| {
            let mut patterns = self.trusted.get(key).into_iter().flatten();
            patterns.any(|it| it == value || (!value.contains("..") && name_matches(it, value)))
        })
    }
}

impl Trust {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let Some(text) = files::read_text(path)? else {
            return Ok(Self { format: FORMAT, projects: BTreeMap::new() });
        };
        let problem = |fault: &str, remedy: &str| {
            Problem::new(format!("`{}` {fault}", path.display()), remedy)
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

    pub fn covers(&self, project: &Path, requests: &[Request]) -> bool {
        self.projects.get(project).is_some_and(|it| it == requests)
    }

    /// With no requests, it forgets the project.
    pub fn set(&mut self, project: &Path, requests: &[Request]) {
        self.projects.insert(project.to_owned(), requests.into());
        self.projects.retain(|_, requests| !requests.is_empty());
    }
}

/// Takes them out of each of a layer's agents, and gives them by agent.
pub(crate) fn take_endpoints(layer: &mut Table) -> Table {
    let agents = layer.get_mut("agents").and_then(|it| it.as_table_mut()).into_iter().flatten();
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
    general.and_then(|it| it.remove_entry("in_place")).into_iter().collect()
}

/// Lays `asked`, from the project's file, over the user's settings. Its lists add to theirs.
pub(crate) fn apply(
    project: &Project,
    asked: Table,
    settings: &mut Settings,
    warnings: &mut Vec<String>,
) -> Result<(), Problem> {
    let mode_word = asked.get("sandbox").and_then(|it| it.get("mode")?.as_str()).map(String::from);
    let theirs: Settings = files::finish(asked)?;
    let in_place = theirs.general.in_place && !settings.general.in_place;
    let (targets, endpoints, theirs, ours) =
        (theirs.notify(), theirs.agents, theirs.sandbox, &mut settings.sandbox);
    let mut requests = Vec::new();
    let mut ask = |key: &str, values: Vec<String>| {
        requests.extend(values.into_iter().map(|value| Request { key: key.to_owned(), value }))
    };

    let weakens = mode_word.is_some() && strength(theirs.mode) < strength(ours.mode);
    if mode_word.is_some() && !weakens {
        ours.mode = theirs.mode;
    }
    ask("sandbox.mode", Vec::from_iter(mode_word.filter(|_| weakens)));
    ours.hide.extend(theirs.hide);
    for (key, paths) in [
        ("sandbox.write", &theirs.write),
        ("sandbox.read", &theirs.read),
        ("sandbox.sockets", &theirs.sockets),
    ] {
        ask(key, paths.iter().map(|it| it.display().to_string()).collect());
    }
    ask("sandbox.env", theirs.env.clone());
    // Any list is tighter than an open network.
    ours.network = ours.network.take().or(theirs.network.clone());
    let is_new =
        |host: &ralph_model::Host| !ours.network.iter().flatten().any(|it| it.covers(host));
    let hosts: Vec<_> = theirs.network.into_iter().flatten().filter(is_new).collect();
    ask("sandbox.network", hosts.iter().map(ToString::to_string).collect());
    ask("general.in_place", Vec::from_iter(in_place.then(|| "true".to_owned())));
    ask("notify", targets.clone());
    for (name, endpoint) in &endpoints {
        ask(&format!("agents.{name}.base_url"), Vec::from_iter(endpoint.base_url.clone()));
        ask(&format!("agents.{name}.api_key_env"), Vec::from_iter(endpoint.api_key_env.clone()));
    }

    let trust = project
        .trust_file
        .as_deref()
        .filter(|_| !requests.is_empty())
        .map(Trust::read)
        .transpose()?;
    let is_trusted = trust.is_some_and(|it| {
        it.covers(&project.root, &requests) || project.is_trusted_in_advance(&requests)
    });
    for (name, endpoint) in endpoints {
        let entry = settings.agents.entry(name).or_default();
        // It names its adapter either way, but an agent that awaits trust never runs.
        entry.base_url = endpoint.base_url.or(entry.base_url.take());
        entry.api_key_env = endpoint.api_key_env.or(entry.api_key_env.take());
        entry.awaits_trust = !is_trusted;
    }
    if is_trusted {
        settings.general.in_place |= in_place;
        ours.mode = if weakens { theirs.mode } else { ours.mode };
        ours.write.extend(theirs.write);
        ours.read.extend(theirs.read);
        ours.sockets.extend(theirs.sockets);
        ours.env.extend(theirs.env);
        ours.network.iter_mut().for_each(|it| it.extend(hosts.clone()));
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

fn strength(mode: SandboxMode) -> u8 {
    match mode {
        SandboxMode::Off => 0,
        SandboxMode::Landlock => 1,
        SandboxMode::Auto => 2,
        SandboxMode::Strict => 3,
    }
}
