//! Walks a directory in order of names, following no link and leaving out what git ignores.
//!
//! The `ignore` crate's own walk would open whatever is named as an ignore file, even a named pipe.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::overrides::{Override, OverrideBuilder};
use ralph_model::ports::ProjectFiles;
use ralph_model::text;
use ralph_workspace::ConfinedFiles;

use super::paths::resolve;
use crate::arguments::Arguments;
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

/// The files that hold a directory's ignore rules. A later one overrides an earlier.
const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
const IGNORE_FILE_LIMIT: u64 = 256 << 10;

/// A file, directory or link that a walk has come to.
pub(super) struct Entry {
    /// The absolute path.
    pub path: PathBuf,
    /// How far below the walk's start it lies: 0 for the start itself.
    pub depth: usize,
    pub is_dir: bool,
    pub is_file: bool,
}

/// A depth-first walk, which ends early if the toolbox is closed.
pub(super) struct Walk<'a> {
    toolbox: &'a Toolbox,
    files: ConfinedFiles,
    /// The entries that are still to come, with the next one last.
    pending: Vec<Entry>,
    /// The ignore rules of each directory, from the outermost to the one being listed. With `None`,
    /// nothing is ignored.
    rules: Option<Vec<Gitignore>>,
    /// How many of those rules come from above the start.
    rules_above: usize,
    max_depth: usize,
    excluded: Globs,
}

impl<'a> Walk<'a> {
    /// Begins a walk that leaves out what fits the globs in `excluded`. With a `max_depth` of 1 it
    /// is a plain listing, which also shows what git ignores.
    pub(super) fn new(
        toolbox: &'a Toolbox,
        start: &Path,
        excluded: &[String],
        max_depth: usize,
    ) -> ToolResult<Self> {
        let project = &toolbox.project;
        let repository = project.ancestors().find(|it| it.join(".git").exists());
        let top = repository.unwrap_or(project);
        let parents = start.ancestors().skip(1);
        let mut rules = Vec::from_iter(parents.take_while(|it| it.starts_with(top)).map(rules_in));
        let (users_rules, _) = GitignoreBuilder::new(top).build_global();
        rules.push(users_rules);
        rules.reverse();
        Ok(Self {
            toolbox,
            excluded: Globs::new(toolbox, start, excluded)?,
            files: ConfinedFiles::open(project)?,
            pending: vec![Entry {
                path: start.to_owned(),
                depth: 0,
                is_dir: start.is_dir(),
                is_file: start.is_file(),
            }],
            rules_above: rules.len(),
            rules: (max_depth > 1).then_some(rules),
            max_depth,
        })
    }

    /// Puts a directory's entries next in line.
    fn enter(&mut self, directory: &Entry) {
        if let Some(rules) = &mut self.rules {
            rules.truncate(self.rules_above + directory.depth);
            rules.push(rules_in(&directory.path));
        }
        let inside = Path::new(".").join(relative(&directory.path, &self.toolbox.project));
        let Ok(listing) = self.files.dir().read_dir(inside) else {
            return;
        };
        let entries = listing.flatten().filter_map(|child| {
            let kind = child.file_type().ok()?;
            Some(Entry {
                path: directory.path.join(child.file_name()),
                depth: directory.depth + 1,
                is_dir: kind.is_dir(),
                is_file: kind.is_file(),
            })
        });
        let mut children = Vec::from_iter(entries.filter(|child| !self.is_left_out(child)));
        children.sort_by(|one, other| other.path.cmp(&one.path));
        self.pending.extend(children);
    }

    fn is_left_out(&self, entry: &Entry) -> bool {
        // The innermost rule that mentions the entry decides.
        let rules = self.rules.iter().flatten().rev();
        let mut verdicts = rules.map(|rules| rules.matched(&entry.path, entry.is_dir));
        let verdict = verdicts.find(|verdict| !verdict.is_none());
        let is_ignored = verdict.is_some_and(|verdict| verdict.is_ignore());
        is_ignored || entry.path.ends_with(".git") || self.excluded.selects(entry)
    }
}

impl Iterator for Walk<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        if self.toolbox.state.activity.is_closed() {
            return None;
        }
        let entry = self.pending.pop()?;
        if entry.is_dir && entry.depth < self.max_depth {
            self.enter(&entry);
        }
        Some(entry)
    }
}

/// A caller's globs. Each may be from the walk's start or, as results are shown, from the project.
pub(super) struct Globs([Override; 2]);

impl Globs {
    /// Compiles globs, which have the syntax of `.gitignore` but for comments.
    pub(super) fn new(toolbox: &Toolbox, start: &Path, patterns: &[String]) -> ToolResult<Self> {
        let compile = |base: &Path| {
            let mut globs = OverrideBuilder::new(base);
            for pattern in patterns {
                globs.add(&pattern.trim_start_matches("./").replace('#', "\\#"))?;
            }
            globs.build()
        };
        match (compile(start), compile(&toolbox.project)) {
            (Ok(from_start), Ok(from_project)) => Ok(Self([from_start, from_project])),
            (Err(error), _) | (_, Err(error)) => {
                Err(format!("A glob cannot be used: {error}.").into())
            }
        }
    }

    /// Whether the entry fits one of the globs. With no globs, it does not.
    fn selects(&self, entry: &Entry) -> bool {
        let fits = |globs: &Override| globs.matched(&entry.path, entry.is_dir).is_whitelist();
        self.0.iter().any(fits)
    }

    /// Whether the file passes the globs as a filter. With no globs, it does.
    pub(super) fn allows(&self, file: &Path) -> bool {
        let passes = |globs: &Override| !globs.matched(file, /* is_dir */ false).is_ignore();
        self.0.iter().any(passes)
    }
}

/// Resolves the `path` at which a call's walk starts, which has to exist.
pub(super) fn start(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult<PathBuf> {
    let start = resolve(toolbox, arguments.text("path")?)?;
    start.metadata()?;
    Ok(start)
}

/// Returns a path as seen from `base`, or all of it if it lies elsewhere.
pub(super) fn relative<'a>(path: &'a Path, base: &Path) -> &'a Path {
    path.strip_prefix(base).unwrap_or(path)
}

/// Reads a directory's ignore rules, passing over any file or line that cannot be used.
fn rules_in(directory: &Path) -> Gitignore {
    let mut rules = GitignoreBuilder::new(directory);
    if let Ok(files) = ConfinedFiles::open(directory) {
        let read = |name: &&str| files.read(name.as_ref(), IGNORE_FILE_LIMIT).ok()?;
        for bytes in IGNORE_FILES.iter().filter_map(read) {
            for line in text::decode(&bytes).lines() {
                let _ = rules.add_line(None, line);
            }
        }
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}
