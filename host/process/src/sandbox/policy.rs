//! What one process may do, in terms that every tier can enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ralph_model::Host;
use serde::{Deserialize, Serialize};

pub(crate) use super::paths::is_under;
use super::paths::{Resolved, Resolver, lies_in};
use super::{Part, Protected, View};

/// Everything can be read, but for `hidden`. Of two nested paths the inner one decides.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Directories that are hidden but for what is `needed`, such as the user's home. Once resolved,
    /// they are in `hidden` too.
    pub closed: Vec<PathBuf>,
    /// What can be read in a closed directory, unless it is hidden for another reason. Once resolved,
    /// it has joined `readable`.
    pub needed: Vec<PathBuf>,
    /// Once resolved: the links in hidden directories that lead to what can be used.
    pub links: BTreeSet<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub protected: Vec<Vec<Protected>>,
    /// Agents' settings. A process may change only a copy of them.
    pub settings: Vec<Protected>,
    /// Files that a process sees with this content in place of their own.
    pub copies: BTreeMap<PathBuf, String>,
    pub stand_ins: Vec<StandIn>,
    /// What the user has named as writable, and so is not protected. Once resolved, only what else would be.
    pub unprotected: Vec<PathBuf>,
    /// Set if the process gets a home directory of its own in place of this one.
    pub user_home: Option<PathBuf>,
    pub work_tree: Option<PathBuf>,
    /// Set if the work tree is a copy of the user's.
    pub view: Option<View>,
    /// Whether that copy is mounted at the original's path.
    pub mounts_copy: bool,
    /// `None` leaves the network open.
    pub hosts: Option<Vec<Host>>,
}

/// A file or a directory that a process finds at another path: by a mount, or by a link in its home.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StandIn {
    pub place: PathBuf,
    pub source: PathBuf,
    pub is_writable: bool,
}

impl Policy {
    /// With the real paths, of only what exists now. A protected path need not exist.
    pub(super) fn resolved(&self) -> Self {
        let mut resolver = Resolver::default();
        let [writable, readable, sockets, hidden, closed] = [
            &self.writable,
            &self.readable,
            &self.sockets,
            &self.hidden,
            &self.closed,
        ]
        .map(|paths| {
            Vec::from_iter(
                paths
                    .iter()
                    .map(|it| resolver.resolve(it))
                    .filter(|it| it.exists),
            )
        });
        let suspect: Vec<_> = writable.iter().map(|it| it.real.clone()).collect();
        let mut links = BTreeSet::new();
        let [writable, readable, sockets] = [writable, readable, sockets].map(|mut paths| {
            paths.retain(|it| is_sound(it, &suspect));
            links.extend(paths.iter().flat_map(|it| it.links.clone()));
            sorted(paths.into_iter().map(|it| it.real))
        });
        let [hidden, closed] = [hidden, closed].map(|paths| {
            let is_allowed = |it: &PathBuf| writable.contains(it) || readable.contains(it);
            let paths = paths.into_iter().map(|it| it.real);
            sorted(paths.filter(|it| !is_allowed(it) && it.parent().is_some()))
        });
        let mut resolved = Self {
            hidden: sorted(hidden.iter().chain(&closed).cloned()),
            closed: closed
                .into_iter()
                .filter(|it| !hidden.contains(it))
                .collect(),
            sockets,
            writable,
            readable,
            links,
            copies: self
                .copies
                .iter()
                .map(|(it, text)| (resolver.place(it), text.clone()))
                .collect(),
            user_home: self.user_home.clone(),
            hosts: self.hosts.clone(),
            view: self.view.clone(),
            mounts_copy: self.mounts_copy,
            work_tree: self
                .work_tree
                .as_deref()
                .map(|it| resolver.resolve(it).real),
            ..Self::default()
        };
        resolved.show_needed(&mut resolver, &self.needed);
        resolved.protect(&mut resolver, self);
        // Only in a closed directory can a place be made for one.
        let stand_ins = self
            .stand_ins
            .iter()
            .filter(|it| resolved.hiding(&it.place).is_some());
        resolved.stand_ins = stand_ins.cloned().collect();
        resolved
    }

    /// Makes paths readable that lie in a closed directory.
    pub(super) fn show_needed(&mut self, resolver: &mut Resolver, paths: &[PathBuf]) {
        let mut shown = Vec::new();
        for path in paths
            .iter()
            .map(|it| resolver.resolve(it))
            .filter(|it| it.exists)
        {
            let hiding = self.hiding(&path.real);
            let is_in_closed = |it: &PathBuf| self.closed.contains(it) && *it != path.real;
            if is_sound(&path, &self.writable) && hiding.is_none_or(is_in_closed) {
                shown.extend(hiding.map(|_| path.real));
                self.links.extend(path.links);
            }
        }
        self.readable = sorted(shown.into_iter().chain(std::mem::take(&mut self.readable)));
    }

    /// Takes over those of `wanted`'s protected paths and settings that could be written.
    fn protect(&mut self, resolver: &mut Resolver, wanted: &Self) {
        let named = Vec::from_iter(wanted.unprotected.iter().map(|it| resolver.place(it)));
        // A file of which only keys are protected has to be named to be written at all.
        let is_lifted = |resolver: &mut Resolver, it: &Protected| {
            !matches!(it.part, Part::Keys(_)) && named.contains(&resolver.place(&it.path))
        };
        for group in &wanted.protected {
            let (unconfined, kept): (Vec<_>, Vec<_>) =
                group.iter().partition(|it| is_lifted(resolver, it));
            self.unprotected
                .extend(unconfined.into_iter().map(|it| it.path.clone()));
            let places = kept.into_iter().flat_map(|it| at_real_places(resolver, it));
            let group = Vec::from_iter(
                places.filter(|it| self.may_write(&it.path) && it.path.to_str().is_some()),
            );
            self.protected.extend((!group.is_empty()).then_some(group));
        }
        for setting in &wanted.settings {
            let Resolved {
                real,
                exists,
                links,
            } = resolver.resolve(&setting.path);
            // Most are other agents', and are passed over here.
            if !self.may_write(&real) && !links.iter().any(|it| self.may_write(it)) {
                continue;
            }
            let place = resolver.place(&setting.path);
            if !self.may_write(&place) && !self.may_write(&real) {
                continue;
            }
            // No copy can stand in for a part of the project, or of a home that is writable as a whole.
            let is_exposed = self.user_home.is_none() || is_under(&real, self.work_tree.as_slice());
            if is_lifted(resolver, setting) || (is_exposed && self.may_write(&real)) {
                self.unprotected
                    .extend((exists || !is_exposed).then_some(place));
            } else {
                self.settings.push(Protected {
                    path: place,
                    ..setting.clone()
                });
            }
        }
        self.unprotected = sorted(std::mem::take(&mut self.unprotected).into_iter());
    }

    pub(crate) fn may_write(&self, path: &Path) -> bool {
        is_under(path, &self.writable)
    }

    /// The hidden path that keeps `path` from being read, if there is one.
    pub(crate) fn hiding(&self, path: &Path) -> Option<&PathBuf> {
        let hidden = self.hidden.iter().rfind(|it| lies_in(path, it))?;
        let mut shown = self.writable.iter().chain(&self.readable);
        (!shown.any(|it| lies_in(path, it) && lies_in(it, hidden))).then_some(hidden)
    }

    /// Whether the directory that holds `path` is hidden.
    pub(crate) fn hides_parent_of(&self, path: &Path) -> bool {
        path.parent().is_some_and(|it| self.hiding(it).is_some())
    }

    /// The hidden paths that can be hidden without upsetting git.
    pub(crate) fn concealable(&self) -> impl Iterator<Item = &PathBuf> {
        let is_in_tree = |it: &Path| is_under(it, self.work_tree.as_slice()) && self.may_write(it);
        self.hidden.iter().filter(move |it| !is_in_tree(it))
    }

    /// What a tier makes read-only, if it can.
    pub(crate) fn frozen(&self) -> impl Iterator<Item = &Path> {
        let protected = self.protected.iter().flatten().filter(|it| it.is_frozen);
        protected.chain(&self.settings).map(|it| it.path.as_path())
    }

    /// The directories above `path` that could be renamed, outermost first.
    pub(crate) fn movable_above<'a>(&self, path: &'a Path) -> Vec<&'a Path> {
        let mut directories: Vec<_> = path
            .ancestors()
            .skip(1)
            .filter(|it| it.parent().is_some_and(|it| self.may_write(it)))
            .collect();
        directories.reverse();
        directories
    }

    /// The ports of this machine that the list of hosts names.
    #[cfg(target_os = "linux")]
    pub(crate) fn loopback_ports(&self) -> Vec<u16> {
        self.hosts
            .iter()
            .flatten()
            .filter(|it| it.is_loopback())
            .filter_map(|it| it.port)
            .collect()
    }
}

/// A link that an agent could have made must not decide what it is granted.
fn is_sound(path: &Resolved, writable: &[PathBuf]) -> bool {
    !path.links.iter().any(|it| is_under(it, writable))
}

/// What it is, and each link that leads to it or, from a directory of hooks, out of it.
fn at_real_places(resolver: &mut Resolver, protected: &Protected) -> Vec<Protected> {
    let Resolved {
        real,
        exists,
        links,
    } = resolver.resolve(&protected.path);
    let children = exists
        .then(|| real.read_dir())
        .into_iter()
        .flatten()
        .flatten()
        .flatten();
    let linked = children
        .filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()))
        .map(|it| resolver.resolve(&it.path()).real);
    let others = sorted(links.into_iter().chain(linked)).into_iter();
    let own = Protected {
        path: real,
        ..protected.clone()
    };
    others
        .filter(|it| !it.starts_with(&own.path))
        .map(Protected::new)
        .chain([own.clone()])
        .collect()
}

fn sorted(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    BTreeSet::from_iter(paths).into_iter().collect()
}
