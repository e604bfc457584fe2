//! Paths as people write them, and as they really are.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

/// Fills in a leading `~` or `$VARIABLE`. `None` if that is not set to an absolute path.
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

/// Where a path such as `~/.config/git` may be: in the directory that its XDG variable names, and as written.
pub(super) fn usual_places(written: &str) -> Vec<PathBuf> {
    let standard = [
        ("~/.config/", "$XDG_CONFIG_HOME/"),
        ("~/.cache/", "$XDG_CACHE_HOME/"),
        ("~/.local/share/", "$XDG_DATA_HOME/"),
        ("~/.local/state/", "$XDG_STATE_HOME/"),
    ];
    let moved = standard
        .iter()
        .find_map(|(usual, variable)| Some(format!("{variable}{}", written.strip_prefix(usual)?)));
    let mut places = Vec::from_iter(
        moved
            .as_deref()
            .into_iter()
            .chain([written])
            .filter_map(|it| expand(it.as_ref())),
    );
    places.dedup();
    places
}

/// Takes `..` as the name says, whatever links there are.
pub(super) fn join(base: &Path, path: &Path) -> PathBuf {
    let mut joined = PathBuf::new();
    for component in base.join(path).components() {
        match component {
            Component::ParentDir => _ = joined.pop(),
            other => joined.push(other),
        }
    }
    joined
}

/// `path` with its links followed, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    Resolver::default().resolve(path).real
}

/// Follows links. It asks the system about each place once, and so is for one moment's use.
#[derive(Default)]
pub(super) struct Resolver(HashMap<OsString, Result<PathBuf, ErrorKind>>);

pub(super) struct Resolved {
    /// With its links followed, as far as it exists.
    pub real: PathBuf,
    pub exists: bool,
    /// The place of each link that is followed on the way.
    pub links: Vec<PathBuf>,
}

impl Resolver {
    pub(super) fn resolve(&mut self, path: &Path) -> Resolved {
        let mut resolved = Resolved {
            real: PathBuf::new(),
            exists: true,
            links: Vec::new(),
        };
        self.walk(
            &mut resolved,
            std::path::absolute(path).as_deref().unwrap_or(path),
        );
        resolved
    }

    /// Where `path` itself is, even if it is a link.
    pub(super) fn place(&mut self, path: &Path) -> PathBuf {
        path.parent().zip(path.file_name()).map_or_else(
            || path.to_owned(),
            |(directory, name)| self.resolve(directory).real.join(name),
        )
    }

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

    fn follow(&mut self, at: &mut Resolved) {
        /// As many as Linux follows.
        const MOST_LINKS: usize = 40;
        let target = self
            .0
            .entry(at.real.clone().into())
            .or_insert_with_key(|it| Path::new(it).read_link().map_err(|error| error.kind()));
        match target.clone() {
            // That is how the system says that it is no link.
            Err(kind) => at.exists = kind == ErrorKind::InvalidInput,
            Ok(_) if at.links.len() == MOST_LINKS => at.exists = false,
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

pub(crate) fn is_under(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| lies_in(path, root))
}

/// The same as `path.starts_with(root)`, but quicker. A launch asks that thousands of times.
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
        let root = directory.path().canonicalize().unwrap();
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
        let (names, mut resolver) = (
            [
                ".", "..", "a", "b", "down", "up", "far", "loop", "broken", "none",
            ],
            Resolver::default(),
        );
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
