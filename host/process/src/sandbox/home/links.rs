//! Fills a private home with links to the user's files, where they cannot be mounted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::layout::Layout;
use crate::sandbox::environment::{Change, set};
use crate::sandbox::paths::real_path;
use crate::sandbox::policy::{Policy, is_under};

/// Adds the links, and gives the variables that lead a process to them. `private` has the paths that
/// have a copy already.
pub(super) fn add(
    policy: &Policy,
    layout: &Layout,
    private: &[PathBuf],
    changes: &[Change],
) -> io::Result<Vec<Change>> {
    let home = &layout.user_home;
    for stand_in in &policy.stand_ins {
        make(&stand_in.source, &layout.make_room_for(&stand_in.place)?)?;
    }
    let redirected = redirected_variables(layout, private, changes);
    let mut linked: Vec<_> = [&policy.writable[..], &policy.readable].concat();
    let has_stand_in = |path: &Path| {
        policy
            .stand_ins
            .iter()
            .any(|it| path.starts_with(&it.place))
    };
    linked.retain(|it| it.starts_with(home) && !has_stand_in(it));
    linked.extend(policy.hiding(home).is_none().then(|| home.clone()));
    linked.extend(
        redirected
            .values()
            .filter(|it| !it.starts_with(home))
            .cloned(),
    );
    let is_inside_linked = |path: &Path| path.parent().is_some_and(|it| is_under(it, &linked));
    for path in linked.iter().filter(|it| !is_inside_linked(it)) {
        link_around(layout, private, path)?;
    }
    for link in policy
        .links
        .iter()
        .filter(|it| it.starts_with(home) && !is_inside_linked(it))
    {
        let target = real_path(link);
        let has_copy = private.iter().any(|it| it.starts_with(&target));
        make(
            &if has_copy {
                layout.place_of(&target)
            } else {
                target
            },
            &layout.make_room_for(link)?,
        )?;
    }
    let mut variables = vec![set("HOME", layout.place_of(home))];
    variables.extend(
        redirected
            .into_iter()
            .map(|(name, it)| set(name, layout.place_of(&it))),
    );
    variables.extend(java_variables(policy, layout));
    Ok(variables)
}

/// Those that name one of the user's standard directories, or lead to a path that has a copy.
fn redirected_variables(
    layout: &Layout,
    private: &[PathBuf],
    changes: &[Change],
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

/// Java takes the home directory from the password database, and not from `HOME`.
fn java_variables(policy: &Policy, layout: &Layout) -> Vec<Change> {
    let home = layout.place_of(&layout.user_home);
    let mut maven = std::env::var_os("MAVEN_OPTS").unwrap_or_default();
    maven.extend([" -Duser.home=".as_ref(), home.as_os_str()]);
    let gradle = layout.user_home.join(".gradle");
    let has_gradle = std::env::var_os("GRADLE_USER_HOME").is_some() || policy.may_write(&gradle);
    let mut variables = vec![set("MAVEN_OPTS", maven)];
    variables.extend((!has_gradle).then(|| set("GRADLE_USER_HOME", layout.place_of(&gradle))));
    variables
}

/// Links to `path` or, if something in it has a counterpart already, to all the rest of it.
fn link_around(layout: &Layout, private: &[PathBuf], path: &Path) -> io::Result<()> {
    let place = layout.make_room_for(path)?;
    match place.symlink_metadata() {
        Err(_) => make(path, &place),
        Ok(found) if found.is_dir() && !private.iter().any(|it| it == path) => {
            let mut entries = path.read_dir().into_iter().flatten().flatten();
            entries.try_for_each(|it| link_around(layout, private, &it.path()))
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
pub(super) fn write_back_replaced(policy: &Policy, layout: &Layout) {
    let is_own = |it: &&PathBuf| it.starts_with(&layout.user_home) && policy.hides_parent_of(it);
    for path in policy
        .writable
        .iter()
        .filter(is_own)
        .filter(|it| it.is_file())
    {
        write_back(&layout.place_of(path), path);
    }
}

/// Writes the user's file at `path`, if the process has put a file where the link to it was.
pub(super) fn write_back(place: &Path, path: &Path) {
    // A mount point is empty.
    let has_content = place
        .symlink_metadata()
        .is_ok_and(|it| it.is_file() && it.len() > 0);
    if has_content && real_path(place) == place {
        let _ = fs::read(place).and_then(|bytes| fs::write(path, bytes));
    }
}
