//! Takes what a run has delivered out of the user's checkout again, or puts it back, and leaves
//! the user's own work alone.

use std::path::Path;

use ralph_model::text::list;
use ralph_model::{CommitId, Diagnostic};

use crate::destination::{explain, move_checkout};
use crate::git::Git;
use crate::patch::{Change, Patch};
use crate::path::RepoPath;
use crate::store::{Content, Store};
use crate::{ConfinedFiles, Repository, Restored, Result, UndoPlan};

/// What a run has delivered between two of its steps.
#[derive(Debug, Default)]
pub struct Deliveries {
    /// Oldest first, each with whether it is known to have reached the branch.
    pub commits: Vec<(CommitId, bool)>,
    /// Oldest first.
    pub patches: Vec<String>,
}

/// What an undo is to do in the user's checkout.
pub struct RevertRequest<'a> {
    pub run_dir: &'a Path,
    /// Names the reference for the commits that leave the branch.
    pub label: &'a str,
    pub repository: Option<&'a Repository>,
    pub root: &'a Path,
    pub branch: Option<&'a str>,
    pub removed: Deliveries,
    pub added: Deliveries,
    /// The backlog's file, and the changes to make to it, each as its content before and after.
    pub backlog: Option<(&'a Path, Vec<[Vec<u8>; 2]>)>,
}

/// An undo that has been worked out, and has changed nothing yet.
pub struct Revert<'a> {
    request: RevertRequest<'a>,
    store: Store,
    files: ConfinedFiles,
    /// The branch's tip, and the commit that it is to go to.
    branch_move: Option<[Option<String>; 2]>,
    patch: Patch,
    too_large: Vec<String>,
    backlog: Option<RepoPath>,
}

impl<'a> Revert<'a> {
    pub fn plan(request: RevertRequest<'a>) -> Result<Self, Diagnostic> {
        let store = Store::open(request.run_dir)?;
        let files = ConfinedFiles::open(request.root)?;
        let inside = request
            .backlog
            .as_ref()
            .and_then(|(path, _)| path.strip_prefix(request.root).ok());
        let backlog = inside.map(|path| RepoPath::default().join(path));
        let mut revert = Self {
            request,
            store,
            files,
            branch_move: None,
            patch: Patch::default(),
            too_large: Vec::new(),
            backlog,
        };
        revert.branch_move = revert.plan_commits()?;
        revert.patch = revert.plan_files()?;
        Ok(revert)
    }

    pub fn summary(&self) -> Result<UndoPlan, Diagnostic> {
        let mut paths: std::collections::BTreeSet<_> = self.patch.changes.keys().cloned().collect();
        if let Some((repository, [old, new])) =
            self.request.repository.zip(self.branch_move.as_ref())
        {
            paths.extend(
                repository
                    .git
                    .differences(old.as_deref(), new.as_deref())?
                    .into_iter()
                    .map(|it| it.path),
            );
        }
        Ok(UndoPlan {
            branch: self.request.branch.map(String::from),
            head: self.branch_move.clone().and_then(|[_, new]| new),
            moves_head: self.branch_move.is_some(),
            paths: paths
                .iter()
                .map(|path| path.as_path().display().to_string())
                .collect(),
        })
    }

    pub fn apply(self) -> Result<Restored, Diagnostic> {
        let mut reference = None;
        if let Some((repository, [old, new])) =
            self.request.repository.zip(self.branch_move.as_ref())
        {
            let run = self
                .request
                .run_dir
                .file_name()
                .unwrap_or_default()
                .display();
            let name = format!("refs/ralph/{run}/{}", self.request.label);
            if let Some(old) = old {
                repository.git.run(&["update-ref", &name, old])?;
                reference = Some(name);
            }
            if let Some(refusal) = self.move_branch(repository, old.as_deref(), new.as_deref())? {
                let message = format!("nothing was undone, since {}", explain(&refusal));
                return Err(Diagnostic::new(
                    message,
                    "Commit or stash your changes, and try again.",
                ));
            }
        }
        self.patch.write(&self.store, &self.files, None)?;
        Ok(Restored {
            reference,
            shelf: None,
            not_restored: self.too_large,
        })
    }

    fn move_branch(
        &self,
        repository: &Repository,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<Option<String>> {
        let git = &repository.git;
        let name = self.request.branch;
        if repository.branch()?.as_deref() != name {
            return git.refusal(&[
                "branch",
                "--quiet",
                "--force",
                name.unwrap_or_default(),
                new.unwrap_or_default(),
            ]);
        }
        let tree = git.tree_ish(new)?;
        let command = match (name, new) {
            (Some(name), Some(new)) => {
                vec![
                    "checkout",
                    "--quiet",
                    "--no-overwrite-ignore",
                    "-B",
                    name,
                    new,
                ]
            }
            (None, Some(new)) => {
                vec![
                    "checkout",
                    "--quiet",
                    "--no-overwrite-ignore",
                    "--detach",
                    new,
                ]
            }
            (_, None) => vec!["read-tree", "-m", "-u", "HEAD", &tree],
        };
        git.ask(&["update-index", "-q", "--refresh"])?;
        let refusal = move_checkout(repository, self.backlog.as_ref(), old, &tree, &command)?;
        if refusal.is_none() && new.is_none() {
            git.run(&["update-ref", "-d", "HEAD"])?;
        }
        Ok(refusal)
    }

    /// If the run's commits are at the branch's tip, the branch moves. If the user has committed
    /// since, it gets a commit that reverts them.
    fn plan_commits(&self) -> Result<Option<[Option<String>; 2]>> {
        let RevertRequest {
            repository: Some(repository),
            branch,
            removed,
            added,
            ..
        } = &self.request
        else {
            return Ok(None);
        };
        let git = &repository.git;
        let old = repository.tip_of(*branch)?;
        let mut tip = old.clone();
        let mut to_apply = Vec::new();
        for (commit, is_delivered) in removed.commits.iter().rev() {
            let commit = commit.as_str();
            let parents = git
                .ask(&["rev-parse", &format!("{commit}^@")])?
                .unwrap_or_default();
            if to_apply.is_empty() && tip.as_deref() == Some(commit) {
                tip = parents.lines().next().map(String::from);
            } else if *is_delivered
                || tip
                    .as_ref()
                    .map_or(Ok(false), |tip| git.contains(tip, commit))?
            {
                to_apply.push((commit, true));
            }
        }
        for (commit, is_delivered) in &added.commits {
            let commit = commit.as_str();
            if to_apply.is_empty() && *is_delivered && git.resolve(&format!("{commit}^"))? == tip {
                tip = Some(commit.to_owned());
            } else if *is_delivered {
                to_apply.push((commit, false));
            }
        }
        if let Some(parent) = tip.clone().filter(|_| !to_apply.is_empty()) {
            tip = Some(self.commit_on(git, &parent, &to_apply)?);
        }
        Ok((tip != old).then_some([old, tip]))
    }

    /// Commits the changes of these commits, each forwards or in reverse, on top of `parent`.
    fn commit_on(&self, git: &Git, parent: &str, commits: &[(&str, bool)]) -> Result<String> {
        let scratch = git.sandbox.scratch()?;
        let git = git.with_index(scratch.path(), "index", parent)?;
        for (commit, is_reversed) in commits {
            let before = git.tree_ish(git.resolve(&format!("{commit}^"))?.as_deref())?;
            let [from, to] = if *is_reversed {
                [*commit, &before]
            } else {
                [&before, *commit]
            };
            let diff = git.patch(from, to, None)?;
            // The user may have dropped the commit, and not just rebased it.
            let is_absent = || {
                git.feed(&["apply", "--cached", "--check", "--reverse"], &diff)
                    .is_ok()
            };
            if *is_reversed && !git.contains(parent, commit)? && is_absent() {
                continue;
            }
            if !diff.is_empty()
                && git
                    .feed(
                        &["apply", "--cached", "--3way", "--whitespace=nowarn"],
                        &diff,
                    )
                    .is_err()
            {
                return Err(Diagnostic::new(
                    format!("nothing was undone, since your later commits conflict with undoing {commit}"),
                    "Use `git revert` on the commits that `ralph receipt` lists.",
                )
                .into());
            }
        }
        let tree = git.line(&["write-tree"])?;
        if git.differences(Some(parent), Some(&tree))?.is_empty() {
            return Ok(parent.to_owned());
        }
        let verb = if commits.iter().any(|(_, is_reversed)| *is_reversed) {
            "Revert"
        } else {
            "Reapply"
        };
        let run = self
            .request
            .run_dir
            .file_name()
            .unwrap_or_default()
            .display();
        git.line(&[
            "commit-tree",
            "-p",
            parent,
            "-m",
            &format!("{verb} the work of run {run}"),
            &tree,
        ])
    }

    fn plan_files(&mut self) -> Result<Patch> {
        let load = |id: &String| self.store.get_json::<Patch>(id);
        let removed = self
            .request
            .removed
            .patches
            .iter()
            .rev()
            .map(|id| load(id).map(Patch::reversed));
        let mut whole = Patch::default();
        let mut conflicts = Vec::new();
        for patch in removed
            .chain(self.request.added.patches.iter().map(load))
            .collect::<Result<Vec<_>>>()?
        {
            for (path, Change { before, after }) in patch.changes {
                let now = self.store.capture(&self.files, &path)?;
                let change = whole.changes.entry(path.clone()).or_insert(Change {
                    before: now.clone(),
                    after: now,
                });
                // A file too large for the store cannot be brought back, so it is not taken away.
                match self.store.merge(&before, &change.after, &after)? {
                    _ if !before.is_saved() || !after.is_saved() => {
                        self.too_large.push(path.as_path().display().to_string());
                    }
                    Some(merged) => change.after = merged,
                    None => conflicts.push(path.as_path().display().to_string()),
                }
            }
        }
        if !conflicts.is_empty() {
            return Err(Diagnostic::new(
                format!(
                    "nothing was undone, since you have changed the run's lines in {}",
                    list(conflicts)
                ),
                "Put those lines back as the run left them, or undo the changes by hand.",
            )
            .into());
        }
        whole
            .changes
            .retain(|_, change| change.before != change.after);
        if let Some((path, (_, changes))) = self.backlog.clone().zip(self.request.backlog.as_ref())
        {
            let now = self.store.capture(&self.files, &path)?;
            let file = |bytes| {
                Ok::<_, crate::Error>(Content::file(self.store.put(bytes)?, now.is_executable()))
            };
            let mut after = now.clone();
            for [from, to] in changes {
                // The user's own edits of the backlog count for more than the statuses.
                after = self
                    .store
                    .merge(&file(from)?, &after, &file(to)?)?
                    .unwrap_or(after);
            }
            if after != now {
                whole.changes.insert(path, Change { before: now, after });
            }
        }
        Ok(whole)
    }
}
