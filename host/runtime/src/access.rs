//! An adapter's grants, in the sandbox's terms.

use std::path::PathBuf;

use ralph_model::{Grants, Host};
use ralph_process::{Access, Part, Protected, Sandbox};

use crate::Catalog;
use crate::sources::{granted_path, values};

impl Catalog {
    /// Hides each agent's state and guards its settings, whichever agents a run uses.
    pub fn keeping_agents_apart(&self, sandbox: Sandbox) -> Sandbox {
        self.plugins()
            .chain(self.set_aside.iter().map(AsRef::as_ref))
            .flat_map(|it| it.manifest.all_grants())
            .fold(sandbox, |sandbox, grants| {
                sandbox
                    .hiding(grants.state.iter().filter_map(|it| granted_path(it)))
                    .guarding_settings(protected(&grants.settings))
            })
    }

    /// What the programs of these adapters get.
    pub fn access<'a>(&self, adapters: impl IntoIterator<Item = &'a str>) -> Access {
        let mut access = Access::default();
        self.grants_of(adapters)
            .for_each(|it| add_grants(&mut access, it));
        access
    }

    /// The grants of these adapters, and of those that they borrow from.
    pub(crate) fn grants_of<'a>(
        &self,
        adapters: impl IntoIterator<Item = &'a str>,
    ) -> impl Iterator<Item = &Grants> {
        let of = |name: &str| self.get(name).map(|it| &it.manifest.grants);
        let mut names = Vec::from_iter(adapters);
        names.dedup();
        let own = Vec::from_iter(names.into_iter().filter_map(of));
        own.into_iter()
            .flat_map(move |own| own.borrows.iter().filter_map(move |it| of(it)).chain([own]))
    }
}

/// The directories of its state are made now, since a rule needs something to hold on to.
pub(crate) fn add_grants(access: &mut Access, grants: &Grants) {
    for granted in &grants.state {
        let is_there =
            |path: &PathBuf| !granted.ends_with('/') || std::fs::create_dir_all(path).is_ok();
        access.state.extend(granted_path(granted).filter(is_there));
    }
    access.variables.extend(grants.secrets.iter().cloned());
    access.transient.extend(
        protected(&grants.transient)
            .into_iter()
            .map(Protected::transient),
    );
    access.temp_variables.extend(grants.temp.iter().cloned());
    access
        .hosts
        .extend(grants.hosts.iter().flat_map(|it| hosts(it)));
}

fn protected(settings: &[String]) -> Vec<Protected> {
    let (mut whole, mut keyed) = (
        Vec::new(),
        std::collections::BTreeMap::<PathBuf, Vec<String>>::new(),
    );
    for granted in settings {
        match granted.split_once('#') {
            Some((directory, name)) if name.starts_with('!') => whole.extend(
                granted_path(directory)
                    .map(|it| Protected::new(it).only(Part::AllBut(name[1..].to_owned()))),
            ),
            Some((file, keys)) => granted_path(file)
                .into_iter()
                .for_each(|it| keyed.entry(it).or_default().push(keys.to_owned())),
            None => whole.extend(granted_path(granted).map(Protected::new)),
        }
    }
    whole.extend(
        keyed
            .into_iter()
            .map(|(path, keys)| Protected::new(path).only(Part::Keys(keys))),
    );
    whole
}

fn hosts(granted: &str) -> Vec<Host> {
    let is_source = granted.contains('#') || granted.starts_with('$');
    let texts = if is_source {
        values(granted)
    } else {
        vec![granted.to_owned()]
    };
    texts.iter().flat_map(|it| it.parse()).collect()
}
