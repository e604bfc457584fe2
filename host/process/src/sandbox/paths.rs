//! Paths as people write them, and as they really are.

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
    base.is_absolute().then(|| base.components().chain(components).collect())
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
pub(super) fn real(path: &Path) -> PathBuf {
    let existing = path.ancestors().find(|it| it.exists()).unwrap_or(path);
    let rest = path.strip_prefix(existing).unwrap_or(Path::new(""));
    existing
        .canonicalize()
        .map_or_else(|_| path.to_owned(), |it| it.components().chain(rest.components()).collect())
}

/// Where `path` itself is, even if it is a link.
pub(super) fn place(path: &Path) -> PathBuf {
    path.parent()
        .zip(path.file_name())
        .map_or_else(|| path.to_owned(), |(folder, name)| real(folder).join(name))
}

/// The place of each link that is followed on the way to `path`.
pub(super) fn links_towards(path: &Path) -> Vec<PathBuf> {
    /// As many as Linux follows.
    const MOST: usize = 40;
    let (mut links, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = pending.pop().filter(|_| links.len() < MOST) {
        for step in path.ancestors() {
            if let Ok(target) = step.read_link()
                && let link = place(step)
                && !links.contains(&link)
            {
                pending.extend(link.parent().map(|folder| folder.join(target)));
                links.push(link);
            }
        }
    }
    links
}

pub(crate) fn is_under(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}
