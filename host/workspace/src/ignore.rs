//! Ignore rules, and the files that they hide.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;

use crate::git::fields;
use crate::ledger::UserEdit;
use crate::path::RepoPath;
use crate::scan::Files;
use crate::{ConfinedFiles, Repository, Result, Workspace};

const SIZE_LIMIT: u64 = 16 << 20;

impl Repository {
    /// Has git ignore these paths, without touching a file that is committed.
    pub(crate) fn exclude_paths(&self, paths: &[RepoPath]) -> Result<()> {
        self.exclude(&paths.iter().map(anchored).collect::<Vec<_>>())
    }

    pub(crate) fn exclude(&self, patterns: &[String]) -> Result<()> {
        Ok(add_lines(
            &ConfinedFiles::open(&self.common_dir)?,
            "info/exclude",
            patterns,
        )?)
    }
}

impl Workspace {
    pub(crate) fn add_ignore_pattern(
        &mut self,
        pattern: &str,
        shared: bool,
        keep: &[String],
    ) -> Result<Result<(), String>> {
        let is_plain = pattern.bytes().all(|byte| byte.is_ascii_graphic());
        if pattern.is_empty() || !is_plain || pattern.starts_with(['#', '!']) {
            return Ok(Err(format!("`{pattern}` is not a plain ignore pattern")));
        }
        // The pattern is meant from the project's directory, and git reads it from the top.
        let from_top = match pattern.trim_end_matches('/').contains('/') {
            true => format!(
                "{}/{}",
                anchored(&self.prefix).trim_end_matches('/'),
                pattern.trim_start_matches('/')
            ),
            false => pattern.to_owned(),
        };
        let stage = self.stage(&self.run_changes()?)?;
        let matched = stage.git.run(&[
            "ls-files",
            "-z",
            "--cached",
            "--ignored",
            "--exclude",
            &from_top,
        ])?;
        let is_new = |path: &RepoPath| {
            self.scan
                .dirty
                .get(path)
                .is_some_and(|it| it.in_head.is_none())
        };
        let hidden = fields(&matched)
            .map(RepoPath::new)
            .map(|path| (is_new(&path), self.shown(&path)));
        let hidden: Vec<_> = hidden
            .filter(|(is_new, name)| !is_new || keep.contains(name))
            .map(|it| it.1)
            .collect();
        if !hidden.is_empty() {
            return Ok(Err(format!("`{pattern}` would also hide {}", list(hidden))));
        }
        // In a `.gitignore` that the user is editing, the line could not be committed.
        if shared
            && !self
                .ledger
                .user_edits
                .contains_key(&self.prefix.join(".gitignore"))
        {
            add_lines(
                &ConfinedFiles::open(&self.repository.project)?,
                ".gitignore",
                &[pattern.to_owned()],
            )?;
        } else {
            let user = self.origin.iter().flat_map(|origin| &origin.copies.user);
            let patterns = [from_top];
            user.chain([&self.repository])
                .try_for_each(|it| it.exclude(&patterns))?;
        }
        self.rescan()?;
        Ok(Ok(()))
    }

    /// Leaves out a directory that git lists only because all in it is Ralph's.
    fn ignored_by_others(&self) -> impl Iterator<Item = &RepoPath> {
        self.scan
            .ignored
            .iter()
            .filter(|path| !self.holds_own_files(path))
    }

    pub(crate) fn newly_ignored(&self) -> Vec<RepoPath> {
        let is_new = |path: &&RepoPath| {
            !self.ledger.ignored.contains(path)
                && !is_cache(path.as_path())
                && !self.is_backlog(path)
        };
        self.ignored_by_others().filter(is_new).cloned().collect()
    }

    /// Names the user's ignored files and directories that have gone, each of them once.
    pub(crate) fn note_lost_ignored(&mut self) -> Option<String> {
        let is_gone = |path: &&RepoPath| {
            !self.scan.files.contains_key(path)
                && self.files.dir.symlink_metadata(path.as_path()).is_err()
        };
        let gone: BTreeSet<_> = self
            .ledger
            .ignored
            .iter()
            .filter(is_gone)
            .cloned()
            .collect();
        self.ledger.ignored.retain(|path| !gone.contains(path));
        let names = list(
            gone.iter()
                .filter(|it| !is_cache(it.as_path()))
                .map(|it| self.shown(it)),
        );
        (!names.is_empty()).then(|| {
            format!("The agent deleted {names}, which git ignores, so no snapshot has a copy.")
        })
    }

    pub(crate) fn note_ignored(&mut self) {
        self.ledger.ignored.clone_from(&self.scan.ignored);
        self.ledger.ignored_at = Timestamp::now();
    }

    /// The user's ignored files, such as `.env`, stay the user's when an agent drops the rule
    /// that hid them or adds them by force.
    pub(crate) fn claim_unignored(&mut self, before: &Files) {
        let ledger = &mut self.ledger;
        for (path, content) in self
            .scan
            .files
            .iter()
            .filter(|(path, _)| !before.contains_key(path))
        {
            let is_ignored = |it: &Path| ledger.ignored.contains(&RepoPath::default().join(it));
            let is_old = || {
                !has_newer(
                    &self.repository.root.join(path.as_path()),
                    ledger.ignored_at,
                )
            };
            if ledger.ignored.contains(path)
                || (path.as_path().ancestors().any(is_ignored) && is_old())
            {
                let edit = UserEdit::over_head(content.clone());
                ledger.user_edits.entry(path.clone()).or_insert(edit);
            }
        }
    }

    /// This walks ignored directories, so it is only for the rare claim that changed nothing else.
    pub(crate) fn has_newer_ignored_file(&self, time: Timestamp) -> bool {
        self.ignored_by_others()
            .any(|path| has_newer(&self.repository.root.join(path.as_path()), time))
    }
}

/// Such as `__pycache__` or `.eslintcache`, but not `cache_keys.env`.
pub(crate) fn is_cache(path: &Path) -> bool {
    path.file_name().is_some_and(|it| {
        it.to_string_lossy()
            .trim_end_matches(['_', 's'])
            .ends_with("cache")
    })
}

fn has_newer(path: &Path, time: Timestamp) -> bool {
    let Ok(metadata) = path.symlink_metadata() else {
        return false;
    };
    let changed = i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec());
    let entries = || path.read_dir().into_iter().flatten().flatten();
    changed > time.as_nanosecond()
        || (metadata.is_dir() && entries().any(|it| has_newer(&it.path(), time)))
}

/// A pattern that matches `path` and nothing else.
fn anchored(path: &RepoPath) -> String {
    let mut pattern = String::from("/");
    for character in path.as_path().to_string_lossy().chars() {
        if r"*?[\ ".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

/// Appends those of `lines` that the file lacks, with the line ending that it uses.
fn add_lines(files: &ConfinedFiles, path: &str, lines: &[String]) -> io::Result<()> {
    let old = files.read(path.as_ref(), SIZE_LIMIT)?.unwrap_or_default();
    let old = String::from_utf8_lossy(&old);
    let ending = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let missing = lines
        .iter()
        .filter(|line| !old.lines().any(|found| found == *line));
    let addition: String = missing.flat_map(|line| [line, ending]).collect();
    if addition.is_empty() {
        return Ok(());
    }
    let separator = if old.is_empty() || old.ends_with('\n') {
        ""
    } else {
        ending
    };
    files
        .append(path.as_ref())?
        .write_all([separator, &addition].concat().as_bytes())
}
