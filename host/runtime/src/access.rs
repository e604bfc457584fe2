//! An adapter's grants, in the sandbox's terms.

use std::path::PathBuf;

use ralph_model::{Host, text};
use ralph_process::{Access, Part, Protected, Sandbox, expand, select_keys};
use serde_json::Value;

use crate::Catalog;

impl Catalog {
    /// Hides each agent's state and protects its settings, whichever agents a run uses.
    pub fn keeping_agents_apart(&self, sandbox: Sandbox) -> Sandbox {
        self.plugins()
            .chain(self.set_aside.iter().map(AsRef::as_ref))
            .map(|it| &it.manifest.grants)
            .fold(sandbox, |sandbox, grants| {
                sandbox
                    .hiding(grants.state.iter().filter_map(|it| granted_path(it)))
                    .protecting(protected(&grants.settings))
            })
    }

    /// What the programs of these adapters get. Their folders are made now, since a rule needs
    /// something to hold on to.
    pub fn access<'a>(&self, adapters: impl IntoIterator<Item = &'a str>) -> Access {
        let mut access = Access::default();
        let of = |name: &str| self.get(name).map(|it| &it.manifest.grants);
        for grants in adapters
            .into_iter()
            .filter_map(of)
            .flat_map(|own| own.borrows.iter().filter_map(|it| of(it)).chain([own]))
        {
            let is_there = |granted: &str, path: &PathBuf| {
                !granted.ends_with('/') || std::fs::create_dir_all(path).is_ok()
            };
            access.state.extend(
                grants
                    .state
                    .iter()
                    .filter_map(|it| granted_path(it).filter(|path| is_there(it, path))),
            );
            access.variables.extend(grants.secrets.iter().cloned());
            access
                .transient
                .extend(protected(&grants.transient).into_iter().map(Protected::transient));
            access.hosts.extend(grants.hosts.iter().flat_map(|it| hosts(it)));
        }
        access
    }
}

fn granted_path(granted: &str) -> Option<PathBuf> {
    let is_sound =
        granted.starts_with('$') || granted.strip_prefix("~/").is_some_and(|rest| !rest.is_empty());
    expand(granted.as_ref()).filter(|_| is_sound)
}

fn protected(settings: &[String]) -> Vec<Protected> {
    let (mut whole, mut keyed) =
        (Vec::new(), std::collections::BTreeMap::<PathBuf, Vec<String>>::new());
    for granted in settings {
        match granted.split_once('#') {
            Some((folder, name)) if name.starts_with('!') => whole.extend(
                granted_path(folder)
                    .map(|it| Protected::new(it).only(Part::AllBut(name[1..].to_owned()))),
            ),
            Some((file, keys)) => granted_path(file)
                .into_iter()
                .for_each(|it| keyed.entry(it).or_default().push(keys.to_owned())),
            None => whole.extend(granted_path(granted).map(|it| Protected::new(it).frozen(true))),
        }
    }
    whole.extend(keyed.into_iter().map(|(path, keys)| Protected::new(path).only(Part::Keys(keys))));
    whole
}

fn hosts(granted: &str) -> Vec<Host> {
    let texts = match (granted.split_once('#'), granted.strip_prefix('$')) {
        (Some((file, keys)), _) => {
            let document = read_document(file).unwrap_or_default();
            select_keys(&document, keys)
                .iter()
                .filter_map(|(_, value)| value.as_str().map(String::from))
                .collect()
        }
        (None, Some(variable)) => Vec::from_iter(std::env::var(variable)),
        (None, None) => vec![granted.to_owned()],
    };
    texts.iter().flat_map(|it| it.parse()).collect()
}

fn read_document(granted: &str) -> Option<Value> {
    let path = granted_path(granted).filter(|it| it.is_file())?;
    let text = text::decode(&std::fs::read(path).ok()?);
    if granted.ends_with(".toml") {
        toml::from_str(&text).ok()
    } else {
        serde_json::from_str(&text).ok()
    }
}
