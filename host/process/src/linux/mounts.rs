//! A policy as bubblewrap's mounts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::landlock::DEVICES;
use crate::real_path;
use crate::sandbox::View;
use crate::sandbox::policy::Policy;
use crate::sandbox::shared_tmp::TMP;

/// What is mounted at a place, with the path that it comes from.
#[derive(Clone)]
enum Mount {
    Writable(PathBuf),
    ReadOnly(PathBuf),
    /// An empty directory, or an empty file.
    Hidden {
        is_dir: bool,
    },
}

/// In order of path, so that an inner one is laid over an outer.
type Mounts = BTreeMap<PathBuf, Mount>;

/// Bubblewrap's arguments for the mounts.
pub(super) fn arguments(policy: &Policy) -> Vec<OsString> {
    let mut mounts = of_own_paths(policy);
    for stand_in in &policy.stand_ins {
        let source = stand_in.source.clone();
        let mount = if stand_in.is_writable {
            Mount::Writable(source)
        } else {
            Mount::ReadOnly(source)
        };
        mounts.insert(stand_in.place.clone(), mount);
    }
    if let Some(view) = policy.view.as_ref().filter(|_| policy.mounts_copy) {
        show_copy_as_original(&mut mounts, policy, view);
    }
    let is_missing = |link: &&PathBuf| {
        policy.hides_parent_of(link) && link.parent() != Some(&TMP) && !mounts.contains_key(*link)
    };
    let links = Vec::from_iter(policy.links.iter().filter(is_missing));
    keep_out_of_tmp(&mut mounts, &links);

    let mut words: Vec<OsString> = Vec::new();
    for (place, mount) in &mounts {
        match mount {
            Mount::Writable(source) if source.starts_with("/dev") => {
                words.extend(["--dev-bind".into(), source.into()])
            }
            Mount::Writable(source) => words.extend(["--bind".into(), source.into()]),
            Mount::ReadOnly(source) => words.extend(["--ro-bind".into(), source.into()]),
            Mount::Hidden { is_dir: true } => words.push("--tmpfs".into()),
            Mount::Hidden { is_dir: false } => {
                words.extend(["--ro-bind".into(), "/dev/null".into()])
            }
        }
        words.push(place.into());
    }
    for link in links {
        words.extend(["--symlink".into(), real_path(link).into(), link.into()]);
    }
    for (place, _) in mounts
        .iter()
        .filter(|it| matches!(it.1, Mount::Hidden { is_dir: true }))
    {
        words.extend(["--remount-ro".into(), place.into()]);
    }
    words
}

/// The mounts that leave each file at its own path. Each takes time, and a file that is a mount
/// cannot be replaced, so there are no more than are needed.
fn of_own_paths(policy: &Policy) -> Mounts {
    let mut mounts = Mounts::new();
    let shown = policy
        .readable
        .iter()
        .chain(&policy.sockets)
        .filter(|it| policy.hides_parent_of(it));
    mounts.extend(shown.map(|it| (it.clone(), Mount::ReadOnly(it.clone()))));
    let is_needed = |path: &&PathBuf| {
        let is_device = DEVICES.iter().any(|it| *path == Path::new(it));
        !is_device
            && (policy.hides_parent_of(path)
                || path.parent().is_none_or(|it| !policy.may_write(it)))
    };
    let writable = policy.writable.iter().filter(is_needed);
    mounts.extend(writable.map(|it| (it.clone(), Mount::Writable(it.clone()))));
    let hidden = policy
        .concealable()
        .filter(|it| !policy.hides_parent_of(it));
    mounts.extend(hidden.map(|it| {
        (
            it.clone(),
            Mount::Hidden {
                is_dir: it.is_dir(),
            },
        )
    }));
    // A mount over a missing path would leave a file behind. A mount point cannot be renamed.
    for path in policy.frozen().filter(|it| it.exists() && !it.is_symlink()) {
        for directory in policy.movable_above(path) {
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
fn show_copy_as_original(mounts: &mut Mounts, policy: &Policy, view: &View) {
    mounts.retain(|place, _| !place.starts_with(&view.original));
    let copy = view.copy.clone();
    let own = if policy.may_write(&copy) {
        Mount::Writable(copy)
    } else {
        Mount::ReadOnly(copy)
    };
    mounts.insert(view.copy.clone(), own);
    for path in &view.shared {
        let place = view.copy.join(path);
        // An agent could have put a link on the way.
        if real_path(&place) == place && view.original.join(path).exists() {
            mounts.insert(place, Mount::ReadOnly(view.original.join(path)));
        }
    }
    let in_copy = mounts
        .iter()
        .filter(|(place, _)| place.starts_with(&view.copy));
    let twins = Vec::from_iter(in_copy.map(|(place, it)| (view.in_original(place), it.clone())));
    mounts.extend(twins);
}

/// Earlier processes have written the private `/tmp`, and bubblewrap would follow their links as it
/// makes mount points. So below its top, those are made in an empty directory.
fn keep_out_of_tmp(mounts: &mut Mounts, links: &[&PathBuf]) {
    let Some(Mount::Writable(private)) = mounts.get(&*TMP).cloned() else {
        return;
    };
    let places = mounts.keys().chain(links.iter().copied());
    let names =
        places.filter_map(|it| Some(it.strip_prefix(&*TMP).ok()?.iter().next()?.to_owned()));
    for name in Vec::from_iter(names)
        .into_iter()
        .filter(|_| private != *TMP)
    {
        if private.join(&name).is_symlink() {
            let _ = std::fs::remove_file(private.join(&name));
        }
        mounts
            .entry(TMP.join(name))
            .or_insert(Mount::Hidden { is_dir: true });
    }
}
