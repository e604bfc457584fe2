//! Walks a directory in order of names, following no link.
//!
//! The `ignore` crate's own walk would open whatever is named as an ignore file, even a named pipe.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ralph_model::ports::ProjectFiles;
use ralph_model::text;
use ralph_workspace::ConfinedFiles;

/// Of several in one directory, a later one has the say.
const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
const IGNORE_FILE_LIMIT: u64 = 256 << 10;

pub(super) struct Entry {
    pub path: PathBuf,
    /// 0 for the start.
    pub depth: usize,
    pub is_dir: bool,
    pub is_file: bool,
}

pub(super) struct Walk<F> {
    files: ConfinedFiles,
    project: PathBuf,
    /// The next is the last.
    left: Vec<Entry>,
    /// From the outermost to that of the directory being listed. `None` shows what is ignored too.
    rules: Option<Vec<Gitignore>>,
    rules_above: usize,
    max_depth: usize,
    is_excluded: F,
}

impl<F: Fn(&Entry) -> bool> Walk<F> {
    /// With a `max_depth` of 1 it is a plain listing, which leaves nothing out.
    pub(super) fn new(
        project: &Path,
        start: &Path,
        max_depth: usize,
        is_excluded: F,
    ) -> std::io::Result<Self> {
        let top = project
            .ancestors()
            .find(|it| it.join(".git").exists())
            .unwrap_or(project);
        let mut above = Vec::from_iter(
            start
                .ancestors()
                .skip(1)
                .take_while(|it| it.starts_with(top))
                .map(rules_in),
        );
        above.push(GitignoreBuilder::new(top).build_global().0);
        above.reverse();
        Ok(Self {
            files: ConfinedFiles::open(project)?,
            project: project.to_owned(),
            left: vec![Entry {
                path: start.to_owned(),
                depth: 0,
                is_dir: start.is_dir(),
                is_file: start.is_file(),
            }],
            rules_above: above.len(),
            rules: (max_depth > 1).then_some(above),
            max_depth,
            is_excluded,
        })
    }

    fn open(&mut self, directory: &Entry) {
        if let Some(rules) = &mut self.rules {
            rules.truncate(self.rules_above + directory.depth);
            rules.push(rules_in(&directory.path));
        }
        let inside = Path::new(".").join(
            directory
                .path
                .strip_prefix(&self.project)
                .unwrap_or(&directory.path),
        );
        let children = self
            .files
            .dir()
            .read_dir(inside)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|it| {
                let kind = it.file_type().ok().filter(|_| it.file_name() != ".git")?;
                Some(Entry {
                    path: directory.path.join(it.file_name()),
                    depth: directory.depth + 1,
                    is_dir: kind.is_dir(),
                    is_file: kind.is_file(),
                })
            });
        let is_ignored = |entry: &Entry| {
            let mut verdicts = self
                .rules
                .iter()
                .flatten()
                .rev()
                .map(|it| it.matched(&entry.path, entry.is_dir));
            verdicts
                .find(|it| !it.is_none())
                .is_some_and(|it| it.is_ignore())
        };
        let mut children =
            Vec::from_iter(children.filter(|it| !is_ignored(it) && !(self.is_excluded)(it)));
        children.sort_by(|one, other| other.path.cmp(&one.path));
        self.left.extend(children);
    }
}

impl<F: Fn(&Entry) -> bool> Iterator for Walk<F> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        let entry = self.left.pop()?;
        if entry.is_dir && entry.depth < self.max_depth {
            self.open(&entry);
        }
        Some(entry)
    }
}

fn rules_in(directory: &Path) -> Gitignore {
    let (mut rules, files) = (
        GitignoreBuilder::new(directory),
        ConfinedFiles::open(directory).ok(),
    );
    for bytes in IGNORE_FILES
        .iter()
        .filter_map(|it| files.as_ref()?.read(it.as_ref(), IGNORE_FILE_LIMIT).ok()?)
    {
        text::decode(&bytes)
            .lines()
            .for_each(|line| _ = rules.add_line(None, line));
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}
