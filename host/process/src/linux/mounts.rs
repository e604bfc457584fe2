//! Translates sandbox rules into bubblewrap's mounts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::landlock::DEVICES;
use crate::paths::{TMP, real_path};
use crate::sandbox::rules::SandboxRules;
use crate::sandbox::view::View;

/// What is mounted at a place, with the path that it comes from.
#[derive(Clone)]
enum Mount {
    /// A writable bind mount.
    Writable(PathBuf),
    /// A read-only bind mount.
    ReadOnly(PathBuf),
    /// An empty directory that covers a hidden one.
    EmptyDir,
    /// An empty file that covers a hidden one.
    EmptyFile,
}

impl Mount {
    /// Returns a bind mount of `source`.
    fn bind(source: &Path, is_writable: bool) -> Self {
        if is_writable {
            Self::Writable(source.to_owned())
        } else {
            Self::ReadOnly(source.to_owned())
        }
    }
}

/// Mounts by their places. They are in order of path, so that an inner one is laid over an outer.
type Mounts = BTreeMap<PathBuf, Mount>;

/// Returns bubblewrap's arguments for the mounts that enforce `rules`.
pub(super) fn arguments(rules: &SandboxRules) -> Vec<OsString> {
    let mut mounts = of_own_paths(rules);
    for mapping in &rules.mappings {
        let mount = Mount::bind(&mapping.source, mapping.is_writable);
        mounts.insert(mapping.place.clone(), mount);
    }
    if let Some(view) = rules.view.as_ref().filter(|_| rules.mounts_copy) {
        show_copy_as_original(&mut mounts, rules, view);
    }
    // A link in a hidden directory has to be made again, for the paths that lead through it.
    let is_missing = |link: &&PathBuf| {
        rules.hides_parent_of(link) && link.parent() != Some(&TMP) && !mounts.contains_key(*link)
    };
    let links = Vec::from_iter(rules.links.iter().filter(is_missing));
    keep_out_of_tmp(&mut mounts, &links);

    let mut words: Vec<OsString> = Vec::new();
    for (place, mount) in &mounts {
        match mount {
            Mount::Writable(source) if source.starts_with("/dev") => {
                words.extend(["--dev-bind".into(), source.into()])
            }
            Mount::Writable(source) => words.extend(["--bind".into(), source.into()]),
            Mount::ReadOnly(source) => words.extend(["--ro-bind".into(), source.into()]),
            Mount::EmptyDir => words.push("--tmpfs".into()),
            Mount::EmptyFile => words.extend(["--ro-bind".into(), "/dev/null".into()]),
        }
        words.push(place.into());
    }
    for link in links {
        words.extend(["--symlink".into(), real_path(link).into(), link.into()]);
    }
    // The empty directories become read-only last, once the mount points in them are made.
    for (place, mount) in &mounts {
        if let Mount::EmptyDir = mount {
            words.extend(["--remount-ro".into(), place.into()]);
        }
    }
    words
}

/// Returns the mounts that leave each file at its own path. Each takes time, and a file that is a
/// mount cannot be replaced, so there are no more than are needed.
fn of_own_paths(rules: &SandboxRules) -> Mounts {
    let mut mounts = Mounts::new();
    for path in rules.readable.iter().chain(&rules.sockets) {
        if rules.hides_parent_of(path) {
            mounts.insert(path.clone(), Mount::ReadOnly(path.clone()));
        }
    }
    for path in &rules.writable {
        let is_device = DEVICES.iter().any(|it| path == Path::new(it));
        let has_writable_parent = path.parent().is_some_and(|it| rules.may_write(it));
        if !is_device && (rules.hides_parent_of(path) || !has_writable_parent) {
            mounts.insert(path.clone(), Mount::Writable(path.clone()));
        }
    }
    for path in rules.concealable().filter(|it| !rules.hides_parent_of(it)) {
        let cover = if path.is_dir() {
            Mount::EmptyDir
        } else {
            Mount::EmptyFile
        };
        mounts.insert(path.clone(), cover);
    }
    // A mount over a missing path would leave a file behind. The directories above a frozen path
    // are made mount points, since those cannot be renamed.
    for path in rules.frozen().filter(|it| it.exists() && !it.is_symlink()) {
        for directory in rules.movable_above(path) {
            mounts
                .entry(directory.to_owned())
                .or_insert(Mount::Writable(directory.to_owned()));
        }
        mounts
            .entry(path.to_owned())
            .or_insert(Mount::ReadOnly(path.to_owned()));
    }
    mounts
}

/// Repeats the mounts of a run's copy at the path of the user's checkout.
fn show_copy_as_original(mounts: &mut Mounts, rules: &SandboxRules, view: &View) {
    mounts.retain(|place, _| !place.starts_with(&view.original));
    let copy_mount = Mount::bind(&view.copy, rules.may_write(&view.copy));
    mounts.insert(view.copy.clone(), copy_mount);
    for path in &view.shared {
        let place = view.copy.join(path);
        // An agent could have put a link on the way.
        if real_path(&place) == place && view.original.join(path).exists() {
            mounts.insert(place, Mount::ReadOnly(view.original.join(path)));
        }
    }
    let in_copy = mounts.iter().filter(|it| it.0.starts_with(&view.copy));
    let twins = Vec::from_iter(in_copy.map(|(place, it)| (view.in_original(place), it.clone())));
    mounts.extend(twins);
}

/// Keeps mount points out of the private `/tmp`, by covering each directory at its top that would
/// hold one. Earlier processes have written there, and bubblewrap would follow their links.
fn keep_out_of_tmp(mounts: &mut Mounts, links: &[&PathBuf]) {
    let Some(Mount::Writable(private)) = mounts.get(&*TMP).cloned() else {
        return;
    };
    if private == *TMP {
        return;
    }
    let places = mounts.keys().chain(links.iter().copied());
    let names =
        places.filter_map(|it| Some(it.strip_prefix(&*TMP).ok()?.iter().next()?.to_owned()));
    for name in Vec::from_iter(names) {
        if private.join(&name).is_symlink() {
            let _ = std::fs::remove_file(private.join(&name));
        }
        mounts.entry(TMP.join(name)).or_insert(Mount::EmptyDir);
    }
}
