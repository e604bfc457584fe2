//! Expands the paths that people write, follows links, and compares paths.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

/// The real path of `/tmp`, which on macOS is a link.
pub(crate) static TMP: LazyLock<PathBuf> = LazyLock::new(|| real_path("/tmp".as_ref()));

/// Expands a leading `~` or `$VARIABLE`. Returns `None` if that is not set to an absolute path.
pub fn expand(path: &Path) -> Option<PathBuf> {
    let mut components = path.components();
    let base = match components.next().and_then(|it| it.as_os_str().to_str()) {
        Some("~") => std::env::home_dir()?,
        Some(first) if first.starts_with('$') => {
            std::env::var_os(first[1..].trim_matches(['{', '}']))?.into()
        }
        _ => return Some(path.to_owned()),
    };
    base.is_absolute()
        .then(|| base.components().chain(components).collect())
}

/// Returns where a path such as `~/.config/git` may be: in the directory that its XDG variable
/// names, and as written.
pub(crate) fn usual_places(written: &str) -> Vec<PathBuf> {
    let standard = [
        ("~/.config/", "$XDG_CONFIG_HOME/"),
        ("~/.cache/", "$XDG_CACHE_HOME/"),
        ("~/.local/share/", "$XDG_DATA_HOME/"),
        ("~/.local/state/", "$XDG_STATE_HOME/"),
    ];
    let moved = standard
        .iter()
        .find_map(|(usual, variable)| Some(format!("{variable}{}", written.strip_prefix(usual)?)));
    let spellings = moved.as_deref().into_iter().chain([written]);
    let mut places = Vec::from_iter(spellings.filter_map(|it| expand(it.as_ref())));
    places.dedup();
    places
}

/// Joins two paths, and resolves `..` lexically, whatever links there are.
pub(crate) fn join(base: &Path, path: &Path) -> PathBuf {
    let mut joined = PathBuf::new();
    for component in base.join(path).components() {
        match component {
            Component::ParentDir => _ = joined.pop(),
            other => joined.push(other),
        }
    }
    joined
}

/// Returns `path` with its links followed, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    Resolver::default().resolve(path).real
}

/// A follower of links. It caches each `readlink`, so it must not be kept while files may change.
#[derive(Default)]
pub(crate) struct Resolver(HashMap<OsString, Result<PathBuf, ErrorKind>>);

/// A path after its links have been followed.
pub(crate) struct Resolved {
    /// The path with no links in it, as far as it exists.
    pub real: PathBuf,
    /// Whether all of the path exists.
    pub exists: bool,
    /// The location of each link that was followed on the way.
    pub links: Vec<PathBuf>,
}

impl Resolver {
    /// Follows the links in `path`, as far as it exists.
    pub(crate) fn resolve(&mut self, path: &Path) -> Resolved {
        let mut resolved = Resolved {
            real: PathBuf::new(),
            exists: true,
            links: Vec::new(),
        };
        let absolute = std::path::absolute(path);
        self.walk(&mut resolved, absolute.as_deref().unwrap_or(path));
        resolved
    }

    /// Resolves the directories above `path`, but not `path` itself if that is a link.
    pub(crate) fn resolve_parent(&mut self, path: &Path) -> PathBuf {
        match (path.parent(), path.file_name()) {
            (Some(directory), Some(name)) => self.resolve(directory).real.join(name),
            _ => path.to_owned(),
        }
    }

    /// Resolves `paths`, and leaves out those that do not exist.
    pub(crate) fn existing(&mut self, paths: &[PathBuf]) -> Vec<Resolved> {
        let resolved = paths.iter().map(|path| self.resolve(path));
        resolved.filter(|it| it.exists).collect()
    }

    /// Appends the components of `path` to `at`, following each link.
    fn walk(&mut self, at: &mut Resolved, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if at.exists => _ = at.real.pop(),
                _ => {
                    at.real.push(component);
                    if at.exists {
                        self.follow(at);
                    }
                }
            }
        }
    }

    /// Replaces the last component of `at` with its target, if it is a link.
    fn follow(&mut self, at: &mut Resolved) {
        /// The most links that Linux follows in one path.
        const MAX_LINKS: usize = 40;
        let target = self
            .0
            .entry(at.real.clone().into())
            .or_insert_with_key(|it| Path::new(it).read_link().map_err(|error| error.kind()));
        match target.clone() {
            // `readlink` fails with `EINVAL` for a file that exists and is no link.
            Err(kind) => at.exists = kind == ErrorKind::InvalidInput,
            Ok(_) if at.links.len() == MAX_LINKS => at.exists = false,
            Ok(target) => {
                let link = at.real.clone();
                at.links.push(link.clone());
                at.real.pop();
                self.walk(at, &target);
                if !at.exists {
                    at.real = link;
                }
            }
        }
    }
}

/// Returns the path below `to` that corresponds to `path` below `from`. Any other path stays as it
/// is.
pub(crate) fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(rest) => to.iter().chain(rest).collect(),
        Err(_) => path.to_owned(),
    }
}

/// Whether a directory holds the user's files in general, and not one tool's. The home directory
/// and `~/.config` do.
pub(crate) fn is_too_wide(directory: &Path) -> bool {
    let home = std::env::home_dir().unwrap_or_default();
    [".config", ".cache", ".local/share", "Library"]
        .iter()
        .any(|it| home.join(it).starts_with(directory))
}

/// Whether `path` is one of `roots`, or lies in one.
pub(crate) fn is_under(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| lies_in(path, root))
}

/// Whether `path` starts with `root`. It is quicker than `Path::starts_with` alone, and a launch
/// asks thousands of times.
pub(crate) fn lies_in(path: &Path, root: &Path) -> bool {
    let pairs = std::iter::zip(
        path.as_os_str().as_encoded_bytes(),
        root.as_os_str().as_encoded_bytes(),
    );
    let first_difference = pairs.into_iter().find(|(ours, theirs)| ours != theirs);
    // Only a slash or a dot can spell one path in two ways.
    let differs_in_name =
        first_difference.is_some_and(|(a, b)| !b"/.".contains(a) && !b"/.".contains(b));
    !differs_in_name && path.starts_with(root)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_resolve_as_the_system_resolves_them() {
        let directory = tempfile::tempdir().unwrap();
        // It is nested, so that no `..` reaches files that others make and remove.
        let root = directory.path().canonicalize().unwrap().join("x/y/z");
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        let absolute = root.join("up/b");
        for (link, target) in [
            ("down", "a/b"),
            ("up", "down/.."),
            ("a/far", absolute.to_str().unwrap()),
            ("loop", "loop"),
            ("broken", "a/none"),
        ] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let names = [
            ".", "..", "a", "b", "down", "up", "far", "loop", "broken", "none",
        ];
        let mut resolver = Resolver::default();
        for path in names
            .iter()
            .flat_map(|one| {
                names.map(|two| names.map(|three| root.join(one).join(two).join(three)))
            })
            .flatten()
        {
            let resolved = resolver.resolve(&path);
            assert_eq!(
                resolved.exists.then_some(resolved.real),
                path.canonicalize().ok(),
                "{}",
                path.display()
            );
        }
        let missing = resolver.resolve(&root.join("a/far/none/more"));
        assert_eq!(
            (missing.real, missing.links),
            (
                root.join("a/b/none/more"),
                ["a/far", "up", "down"].map(|it| root.join(it)).into()
            )
        );
    }
}
