//! Matches paths against what manifests say of backlogs' formats. No plugin is loaded here.

use std::path::{Path, PathBuf};

use ralph_model::{BacklogFormat, Interface};
use ralph_runtime::Plugin;

/// The format of a plugin whose manifest declares none.
static UNDECLARED: BacklogFormat = BacklogFormat {
    locations: Vec::new(),
    files: Vec::new(),
    fallback: false,
    companions: Vec::new(),
    documents: Vec::new(),
};

/// A plugin that reads backlogs.
#[derive(Clone, Copy)]
pub(super) struct Format<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub declared: &'a BacklogFormat,
    pub is_tracker: bool,
    pub is_source: bool,
    pub is_bundled: bool,
    /// Whether its manifest grants it any host.
    pub has_hosts: bool,
}

impl<'a> Format<'a> {
    pub(super) fn of(plugin: &'a Plugin) -> Self {
        Self {
            name: &plugin.manifest.name,
            description: &plugin.manifest.description,
            declared: plugin.manifest.backlog.as_ref().unwrap_or(&UNDECLARED),
            is_tracker: plugin.interfaces.contains(&Interface::Tracker),
            is_source: plugin.interfaces.contains(&Interface::WorkSource),
            is_bundled: plugin.is_bundled(),
            has_hosts: !plugin.manifest.grants.keys.is_empty(),
        }
    }

    /// Whether a path ends in one of the format's locations. The start is left open, so that the
    /// backlog of a project in a subdirectory is recognised too.
    pub(super) fn is_usual_place(&self, path: &Path) -> bool {
        self.declared.locations.iter().any(|location| {
            let mut names = path.iter().rev().map(|name| name.to_string_lossy());
            let mut globs = components(location).rev();
            globs.all(|glob| names.next().is_some_and(|name| matches(glob, &name)))
        })
    }

    /// Returns the work source's folder that is `path` or holds it, inside the project `root`.
    pub(super) fn folder_of<'p>(&self, root: &Path, path: &'p Path) -> Option<&'p Path> {
        let inside = path
            .ancestors()
            .take_while(|it| it.starts_with(root) && *it != root);
        inside
            .filter(|_| self.is_source)
            .find(|it| self.is_usual_place(it) && it.is_dir())
    }

    /// Whether the manifest allows that the plugin can read a file of this name.
    pub(super) fn may_read(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let globs = &self.declared.files;
        globs.is_empty() || globs.iter().any(|glob| matches(glob, &name))
    }

    /// Returns what exists at the format's locations in the project `root`.
    pub(super) fn places_in(&self, root: &Path) -> Vec<PathBuf> {
        let mut places = Vec::new();
        for location in &self.declared.locations {
            let mut found = vec![root.to_owned()];
            for glob in components(location) {
                let entries = found
                    .iter()
                    .flat_map(|it| it.read_dir())
                    .flatten()
                    .flatten();
                found = entries
                    .filter(|entry| matches(glob, &entry.file_name().to_string_lossy()))
                    .map(|entry| entry.path())
                    .collect();
            }
            places.extend(found.into_iter().filter(|place| place != root));
        }
        places
    }
}

/// Returns the trackers to which a file is offered, in order. The user's own come before the
/// bundled ones, so that a newly bundled format takes no file from them.
pub(super) fn offer_order<'a>(trackers: &[Format<'a>], path: &Path) -> Vec<Format<'a>> {
    let mut offered = trackers.to_vec();
    offered.retain(|format| format.is_tracker && format.may_read(path));
    offered.sort_by_key(|format| {
        let is_usual_place = format.is_usual_place(path);
        let is_fallback = format.declared.fallback;
        let waits = is_fallback && !is_usual_place;
        (waits, format.is_bundled, !is_usual_place, is_fallback)
    });
    offered
}

fn components(location: &str) -> impl DoubleEndedIterator<Item = &str> {
    location.split('/').filter(|it| !matches!(*it, "" | "."))
}

/// Whether a tracker is offered a file of this name when the user has not chosen it.
pub fn is_offered(tracker: &Plugin, file_name: &str) -> bool {
    Format::of(tracker).may_read(Path::new(file_name))
}

fn matches(glob: &str, name: &str) -> bool {
    glob_match::glob_match(&glob.to_lowercase(), &name.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn declared(locations: &[&str], files: &[&str], fallback: bool) -> BacklogFormat {
        BacklogFormat {
            locations: locations.iter().map(ToString::to_string).collect(),
            files: files.iter().map(ToString::to_string).collect(),
            fallback,
            ..BacklogFormat::default()
        }
    }

    fn format<'a>(name: &'a str, declared: &'a BacklogFormat) -> Format<'a> {
        Format {
            name,
            description: "",
            declared,
            is_tracker: true,
            is_source: false,
            is_bundled: !name.starts_with("users"),
            has_hosts: false,
        }
    }

    #[test]
    fn a_file_is_offered_by_place_then_by_name_and_never_to_a_tracker_that_excludes_it() {
        let all = [
            ("any-list", declared(&["todo.md"], &["*.{md,txt}"], true)),
            ("plans", declared(&["plans/*.md"], &["*.md"], false)),
            ("specs", declared(&["specs/*/tasks.md"], &["*.md"], false)),
            ("users-org", declared(&[], &["*.org"], false)),
        ];
        let mut trackers = Vec::from_iter(all.iter().map(|(name, it)| format(name, it)));
        let order = |trackers: &[Format<'_>], path: &str| {
            let offered = offer_order(trackers, Path::new(path));
            Vec::from_iter(offered.iter().map(|it| it.name)).join(" ")
        };
        for (path, expected) in [
            ("/p/specs/1/tasks.md", "specs plans any-list"),
            ("/p/app/Specs/1/TASKS.MD", "specs plans any-list"),
            ("/p/specs/1/2/tasks.md", "plans specs any-list"),
            ("/p/todo.md", "any-list plans specs"),
            ("/p/notes.txt", "any-list"),
            ("/p/a.org", "users-org"),
            ("/p/a.csv", ""),
        ] {
            assert_eq!(order(&trackers, path), expected, "{path}");
        }
        trackers.push(format("users-old", &UNDECLARED));
        let expected = "users-old specs plans any-list";
        assert_eq!(order(&trackers, "/p/specs/1/tasks.md"), expected);
    }

    #[test]
    fn a_location_finds_only_what_is_at_its_depth_in_the_project() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().join("project");
        for path in ["specs/a", "specs/archive/b", "../specs/c"] {
            fs_err::create_dir_all(root.join(path)).unwrap();
            fs_err::write(root.join(path).join("Tasks.md"), "").unwrap();
        }
        let locations = ["./specs/*/tasks.md", "../specs/*/tasks.md", ""];
        let declared = declared(&locations, &[], false);
        let found = format("specs", &declared).places_in(&root);
        assert_eq!(found, [root.join("specs/a/Tasks.md")]);
    }
}
