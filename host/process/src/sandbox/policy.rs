//! What one process may do, in terms that every tier can enforce.

use std::path::{Path, PathBuf};

use ralph_model::Host;
use serde::{Deserialize, Serialize};

pub(crate) use super::paths::is_under;
use super::paths::{Resolved, Resolver};
use super::{Part, Protected, View};

/// Everything can be read, but for `hidden`. Of two nested paths the inner one decides.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub protected: Vec<Vec<Protected>>,
    /// What the user has named as writable, and so is not protected. Once resolved, only what else would be.
    pub unprotected: Vec<PathBuf>,
    pub work_tree: Option<PathBuf>,
    /// Set if the work tree is a copy of the user's.
    pub view: Option<View>,
    /// Whether that copy is mounted at the original's path.
    pub mounts_copy: bool,
    /// `None` leaves the network open.
    pub hosts: Option<Vec<Host>>,
}

impl Policy {
    /// With the real paths, of only what exists now. A protected path need not exist.
    pub(super) fn resolved(&self) -> Self {
        let mut resolver = Resolver::default();
        let [writable, readable, sockets, hidden] =
            [&self.writable, &self.readable, &self.sockets, &self.hidden].map(|paths| {
                Vec::from_iter(paths.iter().map(|it| resolver.resolve(it)).filter(|it| it.exists))
            });
        let suspect: Vec<_> = writable.iter().map(|it| it.real.clone()).collect();
        // A link that an agent could have made must not decide what it is granted.
        let is_sound = |path: &Resolved| !path.links.iter().any(|it| is_under(it, &suspect));
        let [writable, readable, sockets] = [writable, readable, sockets]
            .map(|paths| sorted(paths.into_iter().filter(is_sound).map(|it| it.real)));
        let hidden = hidden.into_iter().map(|it| it.real);
        let hidden = sorted(hidden.filter(|it| {
            !writable.contains(it) && !readable.contains(it) && it.parent().is_some()
        }));
        let mut resolved = Self {
            sockets,
            writable,
            readable,
            hidden,
            hosts: self.hosts.clone(),
            view: self.view.clone(),
            mounts_copy: self.mounts_copy,
            work_tree: self.work_tree.as_deref().map(|it| resolver.resolve(it).real),
            ..Self::default()
        };
        let unprotected = Vec::from_iter(self.unprotected.iter().map(|it| resolver.place(it)));
        for group in &self.protected {
            // A file of which only keys are protected has to be named to be written at all.
            let (lifted, kept): (Vec<_>, Vec<_>) = group.iter().partition(|it| {
                !matches!(it.part, Part::Keys(_)) && unprotected.contains(&resolver.place(&it.path))
            });
            resolved.unprotected.extend(lifted.into_iter().map(|it| it.path.clone()));
            let places = kept.into_iter().flat_map(|it| at_real_places(&mut resolver, it));
            let group = Vec::from_iter(
                places.filter(|it| resolved.may_write(&it.path) && it.path.to_str().is_some()),
            );
            resolved.protected.extend((!group.is_empty()).then_some(group));
        }
        Self { unprotected: sorted(resolved.unprotected.into_iter()), ..resolved }
    }

    pub(crate) fn may_write(&self, path: &Path) -> bool {
        is_under(path, &self.writable)
    }

    /// The hidden path that keeps `path` from being read, if there is one.
    pub(crate) fn hiding(&self, path: &Path) -> Option<&PathBuf> {
        let hidden = self.hidden.iter().rfind(|it| path.starts_with(it))?;
        let mut shown = self.writable.iter().chain(&self.readable);
        (!shown.any(|it| it.starts_with(hidden) && path.starts_with(it))).then_some(hidden)
    }

    /// The hidden paths that can be hidden without upsetting git.
    pub(crate) fn concealable(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden.iter().filter(|it| !is_under(it, self.work_tree.as_slice()))
    }

    pub(crate) fn frozen(&self) -> impl Iterator<Item = &Path> {
        self.protected.iter().flatten().filter(|it| it.is_frozen).map(|it| it.path.as_path())
    }

    /// The folders above `path` that could be renamed, outermost first.
    pub(crate) fn movable_above<'a>(&self, path: &'a Path) -> Vec<&'a Path> {
        let mut folders: Vec<_> = path
            .ancestors()
            .skip(1)
            .filter(|it| it.parent().is_some_and(|it| self.may_write(it)))
            .collect();
        folders.reverse();
        folders
    }

    /// The ports of this machine that the list of hosts names.
    pub(crate) fn loopback_ports(&self) -> Vec<u16> {
        self.hosts.iter().flatten().filter(|it| it.is_loopback()).filter_map(|it| it.port).collect()
    }
}

/// What it is, and each link that leads to it or, from a folder of hooks, out of it.
fn at_real_places(resolver: &mut Resolver, protected: &Protected) -> Vec<Protected> {
    let Resolved { real, exists, links } = resolver.resolve(&protected.path);
    let children = exists.then(|| real.read_dir()).into_iter().flatten().flatten().flatten();
    let linked = children
        .filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()))
        .map(|it| resolver.resolve(&it.path()).real);
    let others = sorted(links.into_iter().chain(linked)).into_iter();
    let own = Protected { path: real, ..protected.clone() };
    others
        .filter(|it| !it.starts_with(&own.path))
        .map(Protected::new)
        .chain([own.clone()])
        .collect()
}

fn sorted(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    std::collections::BTreeSet::from_iter(paths).into_iter().collect()
}
