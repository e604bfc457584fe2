//! Translates the grants in adapters' manifests into the sandbox's terms.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ralph_model::{Grants, Host};
use ralph_process::{Access, Part, Protected, Sandbox};
use ralph_runtime::Catalog;

use crate::sources::{granted_path, values};

/// What the grants of a [`Catalog`]'s adapters mean for a sandbox.
pub trait AgentGrants {
    /// Hides every agent's state and guards its settings, whichever agents a run uses.
    fn keeping_agents_apart(&self, sandbox: Sandbox) -> Sandbox;

    /// Returns what the programs of these adapters get beyond any other process.
    fn access<'a>(&self, adapters: impl IntoIterator<Item = &'a str>) -> Access;
}

impl AgentGrants for Catalog {
    fn keeping_agents_apart(&self, sandbox: Sandbox) -> Sandbox {
        self.all_grants().fold(sandbox, |sandbox, grants| {
            sandbox
                .hiding(grants.state.iter().filter_map(|it| granted_path(it)))
                .guarding_settings(protected(&grants.settings))
        })
    }

    fn access<'a>(&self, adapters: impl IntoIterator<Item = &'a str>) -> Access {
        let mut access = Access::default();
        for grants in self.grants_of(adapters) {
            add_grants(&mut access, grants);
        }
        access
    }
}

/// Adds one agent's grants to `access`. This makes the directories of its state, since the sandbox
/// can allow only a path that exists.
pub(crate) fn add_grants(access: &mut Access, grants: &Grants) {
    for granted in &grants.state {
        let Some(path) = granted_path(granted) else {
            continue;
        };
        if granted.ends_with('/')
            && let Err(error) = fs_err::create_dir_all(&path)
        {
            tracing::warn!(%error, "the agent goes without a directory of its state");
            continue;
        }
        access.state.push(path);
    }
    let transient = protected(&grants.transient).into_iter();
    access.transient.extend(transient.map(Protected::transient));
    access.variables.extend_from_slice(&grants.secrets);
    access.temp_variables.extend_from_slice(&grants.temp);
    let granted_hosts = grants.hosts.iter().flat_map(|it| hosts(it));
    access.hosts.extend(granted_hosts);
}

/// Resolves a manifest's list of settings. Each is `PATH` for all of it, `FILE#/key` for some keys
/// of a JSON file, or `DIRECTORY#!NAME` for all but one entry.
fn protected(settings: &[String]) -> Vec<Protected> {
    let mut all = Vec::new();
    let mut keys_by_file = BTreeMap::<PathBuf, Vec<String>>::new();
    for granted in settings {
        let Some((path, part)) = granted.split_once('#') else {
            all.extend(granted_path(granted).map(Protected::new));
            continue;
        };
        let Some(path) = granted_path(path) else {
            continue;
        };
        match part.strip_prefix('!') {
            Some(name) => all.push(Protected::new(path).only(Part::AllBut(name.to_owned()))),
            None => keys_by_file.entry(path).or_default().push(part.to_owned()),
        }
    }
    for (path, keys) in keys_by_file {
        all.push(Protected::new(path).only(Part::Keys(keys)));
    }
    all
}

/// Resolves one of a manifest's hosts: a host itself, or a source that holds URLs.
fn hosts(granted: &str) -> Vec<Host> {
    if granted.contains('#') || granted.starts_with('$') {
        values(granted).iter().flat_map(|url| url.parse()).collect()
    } else {
        Vec::from_iter(granted.parse())
    }
}
