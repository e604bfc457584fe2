//! The *sandbox rules*: what one process may do, in terms that every tier can enforce.
//!
//! A process can read everything but what is *hidden*, and write only what is *writable*. Of two
//! nested paths the inner one decides. A *closed* directory, such as the user's home, is hidden but
//! for what is *needed* from it. A *protected* path lies in a writable one, and is restored after
//! the process; if it is *frozen*, it is also read-only where the tier can make it so.
//!
//! Rules are collected with paths as people write them, and are *resolved* to real paths at each
//! launch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ralph_model::Host;
use serde::{Deserialize, Serialize};

use super::protect::parts::Part;
use super::protect::protected::Protected;
use super::view::View;
use crate::files::links_in;
use crate::paths::{Resolved, Resolver, is_under, lies_in};

/// The paths and hosts that a process may use.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct SandboxRules {
    /// Paths that can be read and written.
    pub writable: Vec<PathBuf>,
    /// Paths that can be read, though they lie in a hidden directory.
    pub readable: Vec<PathBuf>,
    /// Paths that cannot be read.
    pub hidden: Vec<PathBuf>,
    /// Directories that are hidden but for what is `needed`, such as the user's home. Once
    /// resolved, they are in `hidden` too.
    pub closed: Vec<PathBuf>,
    /// Paths that can be read in a closed directory, unless they are hidden for another reason.
    /// Resolving moves them to `readable`.
    pub needed: Vec<PathBuf>,
    /// The links on the way to what can be used, which may lie in hidden directories. Resolving
    /// fills this in.
    pub links: BTreeSet<PathBuf>,
    /// The user's Unix sockets that can be used, or directories of them.
    pub sockets: Vec<PathBuf>,
    /// The groups of paths that are restored after the process. Each group has one baseline.
    pub protected: Vec<Vec<Protected>>,
    /// Agents' settings. A process may change only a copy of them.
    pub settings: Vec<Protected>,
    /// Files that a process sees with this content in place of their own.
    pub copies: BTreeMap<PathBuf, String>,
    /// Paths that appear at another place.
    #[serde(rename = "stand_ins")]
    pub mappings: Vec<PathMapping>,
    /// What the user has named as writable, and so is not protected. Resolving keeps only what
    /// would be protected otherwise.
    pub unprotected: Vec<PathBuf>,
    /// The user's home directory, if the process gets a private home in place of it.
    pub user_home: Option<PathBuf>,
    /// The top of the checkout that the process works in.
    pub work_tree: Option<PathBuf>,
    /// How the work tree relates to the user's checkout, if it is a copy.
    pub view: Option<View>,
    /// Whether that copy is mounted at the original's path.
    pub mounts_copy: bool,
    /// The only hosts that can be reached. `None` leaves the network open.
    pub hosts: Option<Vec<Host>>,
}

/// A file or a directory that a process finds at another path: by a mount, or by a link in its
/// home.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PathMapping {
    /// Where the process finds it.
    pub place: PathBuf,
    /// Where it really is.
    pub source: PathBuf,
    /// Whether the process can write it.
    pub is_writable: bool,
}

impl PathMapping {
    /// Returns a mapping through which `source` can be written at `place`.
    pub(crate) fn writable(place: PathBuf, source: PathBuf) -> Self {
        Self {
            place,
            source,
            is_writable: true,
        }
    }
}

impl SandboxRules {
    /// Returns the rules with real paths, sorted, and with only what exists now. A protected path
    /// need not exist.
    pub(super) fn resolved(&self) -> Self {
        let mut resolver = Resolver::default();
        let writable = resolver.existing(&self.writable);
        let readable = resolver.existing(&self.readable);
        let sockets = resolver.existing(&self.sockets);
        let suspect = Vec::from_iter(writable.iter().map(|it| it.real.clone()));
        let mut links = BTreeSet::new();
        let [writable, readable, sockets] = [writable, readable, sockets].map(|mut paths| {
            paths.retain(|it| is_trusted(it, &suspect));
            links.extend(paths.iter().flat_map(|it| it.links.clone()));
            sorted(paths.into_iter().map(|it| it.real))
        });
        let [hidden, mut closed] = [&self.hidden, &self.closed].map(|paths| {
            let is_allowed = |it: &PathBuf| writable.contains(it) || readable.contains(it);
            let paths = resolver.existing(paths).into_iter().map(|it| it.real);
            sorted(paths.filter(|it| !is_allowed(it) && it.parent().is_some()))
        });
        // A directory that is hidden outright shows nothing that is needed.
        closed.retain(|it| !hidden.contains(it));
        let work_tree = self.work_tree.as_ref().map(|it| resolver.resolve(it).real);
        let mut resolved = Self {
            hidden: sorted(hidden.iter().chain(&closed).cloned()),
            closed,
            sockets,
            writable,
            readable,
            links,
            user_home: self.user_home.clone(),
            hosts: self.hosts.clone(),
            view: self.view.clone(),
            mounts_copy: self.mounts_copy,
            work_tree,
            ..Self::default()
        };
        for (path, text) in &self.copies {
            let path = resolver.resolve_parent(path);
            resolved.copies.insert(path, text.clone());
        }
        resolved.show_needed(&mut resolver, &self.needed);
        resolved.protect(&mut resolver, self);
        for mapping in &self.mappings {
            // Only in a closed directory can a place be made for a mapping.
            if resolved.hiding(&mapping.place).is_some() {
                resolved.mappings.push(mapping.clone());
            }
        }
        resolved
    }

    /// Makes paths readable that lie in a closed directory.
    pub(super) fn show_needed(&mut self, resolver: &mut Resolver, paths: &[PathBuf]) {
        let mut shown = Vec::new();
        for path in resolver.existing(paths) {
            let hiding = self.hiding(&path.real);
            let is_in_closed = |it: &PathBuf| self.closed.contains(it) && *it != path.real;
            if is_trusted(&path, &self.writable) && hiding.is_none_or(is_in_closed) {
                shown.extend(hiding.map(|_| path.real));
                self.links.extend(path.links);
            }
        }
        self.readable = sorted(shown.into_iter().chain(std::mem::take(&mut self.readable)));
    }

    /// Takes over the protected paths and settings of the unresolved rules `wanted` that could be
    /// written. Those that the user has exempted go to `unprotected`.
    fn protect(&mut self, resolver: &mut Resolver, wanted: &Self) {
        let named = Vec::from_iter(
            wanted
                .unprotected
                .iter()
                .map(|it| resolver.resolve_parent(it)),
        );
        // A file of which only keys are protected has to be named to be written at all, so naming
        // it does not exempt it.
        let is_exempt = |resolver: &mut Resolver, it: &Protected| {
            !matches!(it.part, Part::Keys(_)) && named.contains(&resolver.resolve_parent(&it.path))
        };
        for group in &wanted.protected {
            let (exempt, kept): (Vec<_>, Vec<_>) =
                group.iter().partition(|it| is_exempt(resolver, it));
            self.unprotected
                .extend(exempt.into_iter().map(|it| it.path.clone()));
            let places = kept.into_iter().flat_map(|it| at_real_places(resolver, it));
            let is_at_risk =
                |it: &Protected| self.may_write(&it.path) && it.path.to_str().is_some();
            let group = Vec::from_iter(places.filter(is_at_risk));
            if !group.is_empty() {
                self.protected.push(group);
            }
        }
        for setting in &wanted.settings {
            let target = resolver.resolve(&setting.path);
            let is_writable = self.may_write(&target.real);
            // Most settings are other agents', which cannot be written anyway.
            if !is_writable && !target.links.iter().any(|it| self.may_write(it)) {
                continue;
            }
            let place = resolver.resolve_parent(&setting.path);
            if !self.may_write(&place) && !is_writable {
                continue;
            }
            // No copy can stand in for a part of the project, or of a home that is writable as a
            // whole.
            let is_exposed = self.user_home.is_none() || self.is_in_work_tree(&target.real);
            if is_exempt(resolver, setting) || (is_exposed && is_writable) {
                if target.exists || !is_exposed {
                    self.unprotected.push(place);
                }
            } else {
                self.settings.push(Protected {
                    path: place,
                    ..setting.clone()
                });
            }
        }
        self.unprotected = sorted(std::mem::take(&mut self.unprotected).into_iter());
    }

    /// Returns the top of the user's checkout, if the work tree is a copy of it.
    pub(super) fn original(&self) -> Option<&PathBuf> {
        self.view.as_ref().map(|view| &view.original)
    }

    /// Returns the user's checkout, if there is a copy of it, and the work tree.
    pub(super) fn checkouts(&self) -> impl Iterator<Item = &PathBuf> {
        self.original().into_iter().chain(&self.work_tree)
    }

    /// Returns the view, if its copy is not mounted, so that paths have to be rewritten.
    pub(super) fn unmounted_view(&self) -> Option<&View> {
        self.view.as_ref().filter(|_| !self.mounts_copy)
    }

    /// Whether `path` lies in the work tree.
    pub(super) fn is_in_work_tree(&self, path: &Path) -> bool {
        is_under(path, self.work_tree.as_slice())
    }

    /// Whether `path` lies in a writable one.
    pub(crate) fn may_write(&self, path: &Path) -> bool {
        is_under(path, &self.writable)
    }

    /// Returns the hidden path that keeps `path` from being read, if there is one.
    pub(crate) fn hiding(&self, path: &Path) -> Option<&PathBuf> {
        let hidden = self.hidden.iter().rfind(|it| lies_in(path, it))?;
        let mut shown = self.writable.iter().chain(&self.readable);
        (!shown.any(|it| lies_in(path, it) && lies_in(it, hidden))).then_some(hidden)
    }

    /// Whether the directory that holds `path` is hidden.
    pub(crate) fn hides_parent_of(&self, path: &Path) -> bool {
        path.parent().is_some_and(|it| self.hiding(it).is_some())
    }

    /// Returns the hidden paths outside the writable work tree. Git would take one inside it for
    /// deleted.
    pub(crate) fn concealable(&self) -> impl Iterator<Item = &PathBuf> {
        let is_in_tree = |it: &Path| self.is_in_work_tree(it) && self.may_write(it);
        self.hidden.iter().filter(move |it| !is_in_tree(it))
    }

    /// Returns the paths that a tier makes read-only, if it can.
    pub(crate) fn frozen(&self) -> impl Iterator<Item = &Path> {
        let protected = self.protected.iter().flatten().filter(|it| it.is_frozen);
        protected.chain(&self.settings).map(|it| it.path.as_path())
    }

    /// Returns the directories above `path` that a process could rename, outermost first.
    pub(crate) fn movable_above<'a>(&self, path: &'a Path) -> Vec<&'a Path> {
        let is_movable =
            |directory: &&Path| directory.parent().is_some_and(|it| self.may_write(it));
        let mut directories = Vec::from_iter(path.ancestors().skip(1).filter(is_movable));
        directories.reverse();
        directories
    }

    /// Returns the ports of this machine that the list of hosts names.
    #[cfg(target_os = "linux")]
    pub(crate) fn loopback_ports(&self) -> Vec<u16> {
        let loopback = self.hosts.iter().flatten().filter(|it| it.is_loopback());
        loopback.filter_map(|it| it.port).collect()
    }
}

/// Whether no link on the way to `path` is writable. A link that an agent could have made must not
/// decide what it is granted.
fn is_trusted(path: &Resolved, writable: &[PathBuf]) -> bool {
    !path.links.iter().any(|it| is_under(it, writable))
}

/// Returns `protected` at its real path, after each link that leads to it or, as from a directory
/// of hooks, out of it. Those are protected too.
fn at_real_places(resolver: &mut Resolver, protected: &Protected) -> Vec<Protected> {
    let target = resolver.resolve(&protected.path);
    let mut others = BTreeSet::from_iter(target.links);
    if target.exists {
        others.extend(links_in(&target.real).map(|it| resolver.resolve(&it).real));
    }
    others.retain(|it| !it.starts_with(&target.real));
    let target_rule = Protected {
        path: target.real,
        ..protected.clone()
    };
    Vec::from_iter(others.into_iter().map(Protected::new).chain([target_rule]))
}

/// Sorts paths, and drops repeats.
fn sorted(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    BTreeSet::from_iter(paths).into_iter().collect()
}
