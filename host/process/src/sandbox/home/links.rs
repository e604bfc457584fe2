//! Fills a private home with links to the user's files, where they cannot be mounted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::layout::Layout;
use crate::files::list_dir;
use crate::paths::{is_under, real_path};
use crate::sandbox::environment::{EnvChange, set};
use crate::sandbox::rules::SandboxRules;

/// Adds the links, and returns the variables that lead a process to them. `private` has the paths
/// that have a copy already, and `changes` the launch's variables so far.
pub(super) fn add(
    rules: &SandboxRules,
    layout: &Layout,
    private: &[PathBuf],
    changes: &[EnvChange],
) -> io::Result<Vec<EnvChange>> {
    let home = &layout.user_home;
    for mapping in &rules.mappings {
        make(
            &mapping.source,
            &layout.prepare_counterpart(&mapping.place)?,
        )?;
    }
    let redirected = redirected_variables(layout, private, changes);
    let mut linked: Vec<_> = [&rules.writable[..], &rules.readable].concat();
    let is_mapped = |path: &Path| rules.mappings.iter().any(|it| path.starts_with(&it.place));
    linked.retain(|it| it.starts_with(home) && !is_mapped(it));
    if rules.hiding(home).is_none() {
        linked.push(home.clone());
    }
    let outside_home = redirected.values().filter(|it| !it.starts_with(home));
    linked.extend(outside_home.cloned());
    let is_inside_linked = |path: &Path| path.parent().is_some_and(|it| is_under(it, &linked));
    for path in linked.iter().filter(|it| !is_inside_linked(it)) {
        link_around(layout, private, path)?;
    }
    let is_missing = |link: &&PathBuf| link.starts_with(home) && !is_inside_linked(link);
    for link in rules.links.iter().filter(is_missing) {
        let mut target = real_path(link);
        if private.iter().any(|it| it.starts_with(&target)) {
            target = layout.counterpart(&target);
        }
        make(&target, &layout.prepare_counterpart(link)?)?;
    }
    let mut variables = vec![set("HOME", layout.counterpart(home))];
    for (name, path) in redirected {
        variables.push(set(name, layout.counterpart(&path)));
    }
    variables.extend(java_variables(rules, layout));
    Ok(variables)
}

/// Returns the variables that name one of the user's XDG directories, or lead to a path that has a
/// copy, each with that path.
fn redirected_variables(
    layout: &Layout,
    private: &[PathBuf],
    changes: &[EnvChange],
) -> BTreeMap<OsString, PathBuf> {
    let home = &layout.user_home;
    let mut variables = BTreeMap::from_iter(std::env::vars_os().map(|it| (it.0, Some(it.1))));
    variables.extend(changes.iter().cloned());
    let paths = variables.into_iter().filter_map(|(name, value)| {
        let path = PathBuf::from(value?);
        (path.is_absolute() && name != "PWD").then(|| (name, real_path(&path)))
    });
    let is_redirected = |(name, path): &(OsString, PathBuf)| {
        let is_standard = name.as_encoded_bytes().starts_with(b"XDG_") && path.starts_with(home);
        !home.starts_with(path) && (is_standard || private.iter().any(|it| it.starts_with(path)))
    };
    paths.filter(is_redirected).collect()
}

/// Points Maven and Gradle at the private home. Java takes the home directory from the password
/// database, and not from `HOME`.
fn java_variables(rules: &SandboxRules, layout: &Layout) -> Vec<EnvChange> {
    let home = layout.counterpart(&layout.user_home);
    let mut maven = std::env::var_os("MAVEN_OPTS").unwrap_or_default();
    maven.extend([" -Duser.home=".as_ref(), home.as_os_str()]);
    let gradle = layout.user_home.join(".gradle");
    let has_gradle = std::env::var_os("GRADLE_USER_HOME").is_some() || rules.may_write(&gradle);
    let mut variables = vec![set("MAVEN_OPTS", maven)];
    if !has_gradle {
        variables.push(set("GRADLE_USER_HOME", layout.counterpart(&gradle)));
    }
    variables
}

/// Links to `path` or, if something in it has a counterpart already, to all the rest of it.
fn link_around(layout: &Layout, private: &[PathBuf], path: &Path) -> io::Result<()> {
    let place = layout.prepare_counterpart(path)?;
    match place.symlink_metadata() {
        Err(_) => make(path, &place),
        Ok(found) if found.is_dir() && !private.iter().any(|it| it == path) => {
            list_dir(path).try_for_each(|it| link_around(layout, private, &it.path()))
        }
        Ok(_) => Ok(()),
    }
}

/// Makes a link, unless something has that place already.
pub(super) fn make(target: &Path, place: &Path) -> io::Result<()> {
    match fs::os::unix::fs::symlink(target, place) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

/// Saves each writable file whose link the process has replaced, as `sed -i` does.
pub(super) fn write_back_replaced(rules: &SandboxRules, layout: &Layout) {
    let is_own = |it: &&PathBuf| it.starts_with(&layout.user_home) && rules.hides_parent_of(it);
    for path in rules
        .writable
        .iter()
        .filter(|it| is_own(it) && it.is_file())
    {
        write_back(&layout.counterpart(path), path);
    }
}

/// Writes the user's file at `path`, if the process has put a file where the link to it was.
pub(super) fn write_back(place: &Path, path: &Path) {
    // An empty file is only a mount point, and must not replace the user's.
    let metadata = place.symlink_metadata();
    let has_content = metadata.is_ok_and(|it| it.is_file() && it.len() > 0);
    if has_content && real_path(place) == place {
        let _ = fs::read(place).and_then(|bytes| fs::write(path, bytes));
    }
}
