//! What one process may do, in terms that every tier can enforce.

use std::path::{Path, PathBuf};

use ralph_model::Host;
use serde::{Deserialize, Serialize};

pub(crate) use super::paths::is_under;
use super::paths::{links_towards, place, real};
use super::{Part, Protected};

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
    /// `None` leaves the network open.
    pub hosts: Option<Vec<Host>>,
}

impl Policy {
    /// With the real paths, of only what exists now. A protected path need not exist.
    pub(super) fn resolved(&self) -> Self {
        let existing = |paths: &[PathBuf]| -> Vec<(PathBuf, PathBuf)> {
            paths
                .iter()
                .filter(|it| it.exists())
                .filter_map(|it| Some((it.clone(), it.canonicalize().ok()?)))
                .collect()
        };
        let suspect: Vec<_> = existing(&self.writable).into_iter().map(|(_, real)| real).collect();
        // A link that an agent could have made must not decide what it is granted.
        let granted = |paths: &[PathBuf]| {
            let is_sound = |(path, real): &(PathBuf, PathBuf)| {
                path == real || !links_towards(path).iter().any(|it| is_under(it, &suspect))
            };
            sorted(existing(paths).into_iter().filter(is_sound).map(|(_, real)| real))
        };
        let (writable, readable) = (granted(&self.writable), granted(&self.readable));
        let hidden = existing(&self.hidden).into_iter().map(|(_, real)| real);
        let hidden = sorted(hidden.filter(|it| {
            !writable.contains(it) && !readable.contains(it) && it.parent().is_some()
        }));
        let mut resolved = Self {
            sockets: granted(&self.sockets),
            writable,
            readable,
            hidden,
            hosts: self.hosts.clone(),
            work_tree: self.work_tree.as_deref().map(real),
            ..Self::default()
        };
        // A file of which only keys are protected has to be named to be written at all.
        let is_lifted = |it: &&Protected| {
            !matches!(it.part, Part::Keys(_))
                && self.unprotected.iter().any(|path| place(path) == place(&it.path))
        };
        resolved.unprotected =
            sorted(self.protected.iter().flatten().filter(is_lifted).map(|it| it.path.clone()));
        let groups = self.protected.iter().map(|group| {
            group
                .iter()
                .filter(|it| !is_lifted(it))
                .flat_map(at_real_places)
                .filter(|it| resolved.may_write(&it.path) && it.path.to_str().is_some())
                .collect()
        });
        resolved.protected = groups.filter(|group: &Vec<_>| !group.is_empty()).collect();
        resolved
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
fn at_real_places(protected: &Protected) -> Vec<Protected> {
    let children = protected.path.read_dir().into_iter().flatten().flatten();
    let linked = children
        .filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()))
        .map(|it| real(&it.path()));
    let others = sorted(links_towards(&protected.path).into_iter().chain(linked)).into_iter();
    let own = Protected { path: real(&protected.path), ..protected.clone() };
    others
        .filter(|it| !it.starts_with(&own.path))
        .map(Protected::new)
        .chain([own.clone()])
        .collect()
}

fn sorted(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    std::collections::BTreeSet::from_iter(paths).into_iter().collect()
}
