//! Lists what the run has changed, by file or by line.

use std::collections::BTreeSet;

use ralph_model::{ChangeKind, ChangedFile, Patch, Since};

use crate::git::{Difference, fields, text};
use crate::path::RepoPath;
use crate::store::Content;
use crate::{Result, Workspace};

/// Whatever the user's configuration says, a patch has just the changed lines.
const PATCH: [&str; 4] = ["-p", "-U0", "--no-ext-diff", "--no-textconv"];

impl Workspace {
    pub(crate) fn list_changes(&self, since: Since) -> Result<Vec<ChangedFile>> {
        let mut changed = self.list_separable_changes(since)?;
        // Work that cannot be told from the user's is no part of any tree, but it is work.
        if since == Since::Cycle {
            let uncommittable = self
                .uncommittable_files()?
                .into_iter()
                .filter(|(path, now)| {
                    self.ledger.uncommittable_at_cycle_start.get(path) != Some(now)
                });
            changed.extend(uncommittable.map(|(path, _)| ChangedFile {
                path: self.shown(&path),
                kind: ChangeKind::Modified,
                lines_added: 0,
                lines_removed: 0,
            }));
        }
        Ok(changed)
    }

    fn list_separable_changes(&self, since: Since) -> Result<Vec<ChangedFile>> {
        let Some((start, end)) = self.span(since)? else {
            return Ok(Vec::new());
        };
        let (git, is_runs) = (&self.repository.git, self.is_runs_path()?);
        let (differences, counts) = git.differences_with(&["--numstat"], &start, &end)?;
        let file = |(difference, counts): (&Difference, &[u8])| {
            // A binary file has dashes for numbers.
            let mut numbers = counts
                .split(|byte| *byte == b'\t')
                .map(|it| text(it).parse().ok());
            let mut next = || numbers.next().flatten().unwrap_or(0);
            ChangedFile {
                path: self.shown(&difference.path),
                kind: kind(difference),
                lines_added: next(),
                lines_removed: next(),
            }
        };
        Ok(differences
            .iter()
            .zip(fields(&counts))
            .filter(|(it, _)| is_runs(&it.path))
            .map(file)
            .collect())
    }

    /// How the run's work differs from what was there before it, without the user's edits.
    pub(crate) fn run_differences(&self, since: Since) -> Result<Vec<Difference>> {
        let Some((start, end)) = self.span(since)? else {
            return Ok(Vec::new());
        };
        let is_runs = self.is_runs_path()?;
        let mut differences = self
            .repository
            .git
            .differences_with(&["--numstat"], &start, &end)?
            .0;
        differences.retain(|it| is_runs(&it.path));
        Ok(differences)
    }

    pub(crate) fn list_patches(&self, since: Since) -> Result<Vec<Patch>> {
        let mut patches = match self.span(since)? {
            Some((start, end)) => self.patches_between(&start, &end, self.is_runs_path()?)?,
            None => Vec::new(),
        };
        patches.extend(self.backlog_additions()?);
        Ok(patches)
    }

    /// A backlog that goes into commits can hold what a guard would refuse.
    fn backlog_additions(&self) -> Result<Option<Patch>> {
        let Some(path) = self
            .backlog
            .as_ref()
            .filter(|_| self.ledger.commits_backlog)
        else {
            return Ok(None);
        };
        let Some(Content::File { blob, .. }) = self.scan.files.get(path) else {
            return Ok(None);
        };
        let accepted = self
            .ledger
            .accepted
            .iter()
            .map(|it| format!("{it}:{}", path.as_path().display()));
        let old = accepted
            .flat_map(|it| self.repository.git.recall(&["cat-file", "blob", &it]))
            .next();
        let (old, new) = (text(&old.unwrap_or_default()), text(&self.store.get(blob)?));
        let old: BTreeSet<_> = old.lines().collect();
        let added: String = new
            .lines()
            .filter(|line| !old.contains(line))
            .flat_map(|line| ["+", line, "\n"])
            .collect();
        Ok(Some(Patch {
            path: self.shown(path),
            kind: ChangeKind::Modified,
            hunks: format!("@@ @@\n{added}"),
        }))
    }

    pub(crate) fn list_pending_patches(&self) -> Result<Vec<Patch>> {
        let (git, mut patches) = (&self.repository.git, Vec::new());
        for commit in self.unaccepted_commits()? {
            let parents = git.line(&["rev-parse", &format!("{}^@", commit.id)])?;
            // What a merge brings in is in other commits, or is not the agent's.
            if parents.lines().count() < 2 {
                let parent = git.tree_ish(parents.lines().next())?;
                patches.extend(
                    self.patches_between(&parent, commit.id.as_str(), |it| !self.is_backlog(it))?,
                );
            }
        }
        Ok(patches)
    }

    /// The trees to compare, unless they are plainly the same.
    fn span(&self, since: Since) -> Result<Option<(String, String)>> {
        let ledger = &self.ledger;
        let start = match since {
            Since::LastCommit => &self.scan.head,
            Since::Accepted => &ledger.accepted,
            Since::Cycle if ledger.cycle_start.is_some() => &ledger.cycle_start,
            Since::Cycle | Since::Run => &ledger.base,
        };
        let (start, end) = (
            self.repository.git.tree_ish(start.as_deref())?,
            self.run_tree()?,
        );
        Ok((start != end).then_some((start, end)))
    }

    /// The user may have committed between a stop and a resumption.
    fn is_runs_path(&self) -> Result<impl Fn(&RepoPath) -> bool> {
        let (ledger, scan) = (&self.ledger, &self.scan);
        let unaccepted = self
            .repository
            .git
            .differences(ledger.accepted.as_deref(), scan.head.as_deref())?;
        let unaccepted: BTreeSet<_> = unaccepted.into_iter().map(|it| it.path).collect();
        Ok(move |path: &RepoPath| {
            !self.is_backlog(path)
                && (scan.dirty.contains_key(path)
                    || ledger.committed.contains(path)
                    || unaccepted.contains(path))
        })
    }

    fn patches_between(
        &self,
        start: &str,
        end: &str,
        is_wanted: impl Fn(&RepoPath) -> bool,
    ) -> Result<Vec<Patch>> {
        let (differences, output) = self.repository.git.differences_with(&PATCH, start, end)?;
        // The sections come in the order of the differences, which spares unquoting their paths.
        // No line of a hunk begins with a letter. A file that changes its type has two sections.
        let (mut sections, mut header) = (Vec::<String>::new(), "");
        let output = String::from_utf8_lossy(&output);
        for line in output.split_inclusive('\n') {
            match sections.last_mut() {
                _ if line.starts_with("diff --git ") && line != header => {
                    header = line;
                    sections.push(String::new());
                }
                Some(hunks) if line.starts_with("@@") || !hunks.is_empty() => hunks.push_str(line),
                _ => {}
            }
        }
        let patch = |(difference, hunks): (Difference, String)| Patch {
            path: self.shown(&difference.path),
            kind: kind(&difference),
            hunks,
        };
        let pairs = differences.into_iter().zip(sections);
        Ok(pairs
            .filter(|(it, _)| is_wanted(&it.path))
            .map(patch)
            .collect())
    }
}

fn kind(difference: &Difference) -> ChangeKind {
    match (difference.old.exists(), difference.new.exists()) {
        (false, _) => ChangeKind::Added,
        (_, false) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    }
}
