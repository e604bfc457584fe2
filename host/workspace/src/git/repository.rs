//! The repository that a project lies in: finding and protecting it, and its branches.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ralph_model::text::headline;
use ralph_model::{CommitId, Diagnostic, Identity, Workflow};
use ralph_process::{Protected, Sandbox, Tier, find_program};
use ralph_util::atomic::DRAFT_EXTENSION;

use super::command::Git;
use super::dirs::{KnownDirs, Layout};
use super::objects::{fields, text};
use super::protection::{self, Programs};
use super::{disable_hooks, exclude, stand_in};
use crate::error::{RepositoryError, Result};
use crate::path::RepoPath;

/// The files that git keeps in its directory while an operation waits for the user, each with the
/// operation's subcommand.
const OPERATIONS: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];
/// The age at which `index.lock` counts as left behind. An editor's `git status` holds that lock
/// too, but only for a moment.
const STALE_LOCK_AGE: Duration = Duration::from_secs(10);
/// Lists the full names of the references that match its arguments.
const LIST_REFS: &str = "for-each-ref --format=%(refname)";

/// A git repository with a work tree, and the sandbox in which to work on it.
#[derive(Debug, Clone)]
pub struct Repository {
    /// The top of the work tree.
    pub root: PathBuf,
    /// The project's directory, at or below `root`.
    pub project: PathBuf,
    /// The sandbox that the repository was found with, now allowing the work tree and git's
    /// directories.
    pub sandbox: Sandbox,
    pub(crate) git_dir: PathBuf,
    /// The git directory that all worktrees share. It differs from `git_dir` in a linked worktree.
    pub(crate) common_dir: PathBuf,
    pub(crate) git: Git,
    /// Whether this is Ralph's own repository for a project that is not in git.
    pub(crate) is_stand_in: bool,
    /// Every directory of the work tree that has a `.git`, if that is known without asking git.
    pub(crate) work_dirs: Option<Vec<PathBuf>>,
}

/// Finding and creating repositories.
impl Repository {
    /// Finds the repository that `project` lies in. It is an error if there is none.
    pub fn require(project: &Path, sandbox: &Sandbox) -> Result<Self> {
        let found = Self::discover(project, sandbox)?;
        Ok(found.ok_or_else(|| RepositoryError::NotFound(project.to_owned()))?)
    }

    /// Finds the repository that `project` lies in, if there is one.
    pub fn discover(project: &Path, sandbox: &Sandbox) -> Result<Option<Self>> {
        find_program("git", project).ok_or(RepositoryError::NoGit)?;
        let git = Git::new(sandbox.clone(), project);
        let words = "rev-parse --path-format=absolute --show-toplevel --git-dir --git-common-dir";
        let output = git.command(words).in_english().output()?;
        let lines = output.stdout.split(|byte| *byte == b'\n');
        let paths = lines.filter(|line| !line.is_empty()).map(OsStr::from_bytes);
        match Vec::from_iter(paths.map(Path::new))[..] {
            [root, git_dir, common_dir] if output.succeeded() => {
                let project = fs_err::canonicalize(project)?;
                let sandbox = sandbox.working_in(root).allowing([git_dir, common_dir]);
                Ok(Some(Self {
                    git_dir: git_dir.to_owned(),
                    common_dir: common_dir.to_owned(),
                    ..Self::at(root, project, sandbox)
                }))
            }
            _ if text(&output.stderr).contains("not a git repository") => Ok(None),
            _ => Err(RepositoryError::Unusable(project.to_owned(), text(&output.stderr)).into()),
        }
    }

    /// Describes a repository whose git directory is `root/.git`, without asking git.
    pub(crate) fn at(root: &Path, project: PathBuf, sandbox: Sandbox) -> Self {
        Self {
            root: root.to_owned(),
            project,
            git_dir: root.join(".git"),
            common_dir: root.join(".git"),
            git: Git::new(sandbox.clone(), root),
            sandbox,
            is_stand_in: false,
            work_dirs: None,
        }
    }

    /// Makes a repository of `directory`, and commits what is there as `author`, which is a name
    /// and an email address.
    pub fn create(directory: &Path, author: (&str, &str), sandbox: &Sandbox) -> Result<()> {
        let git = Git::new(sandbox.allowing([directory]), directory);
        git.run("init --quiet --initial-branch=main --template=", &[])?;
        git.run("config user.name", &[author.0])?;
        git.run("config user.email", &[author.1])?;
        git.run("config commit.gpgsign false", &[])?;
        git.run("config core.hooksPath .git/hooks", &[])?;
        git.run("add --all --force", &[])?;
        git.run("commit --quiet", &["--message=Start the project"])?;
        Ok(())
    }

    /// Whether a run began outside a repository, whatever the project has become since.
    pub fn has_stand_in(run_dir: &Path) -> bool {
        stand_in::git_dir(run_dir).exists()
    }

    /// Opens a run's *stand-in*: a repository, in the run's directory, for a project that is not in
    /// git. A new one gets a commit of the project as it is.
    pub fn stand_in(project: &Path, run_dir: &Path, sandbox: Sandbox) -> Result<Self> {
        Self::stand_in_without(project, run_dir, sandbox, &[])
    }

    /// Opens a run's stand-in, which is to ignore the paths in `excluded`.
    pub(crate) fn stand_in_without(
        project: &Path,
        run_dir: &Path,
        sandbox: Sandbox,
        excluded: &[RepoPath],
    ) -> Result<Self> {
        let project = fs_err::canonicalize(project)?;
        let git_dir = stand_in::git_dir(run_dir);
        fs_err::create_dir_all(&git_dir)?;
        let git = Git::new(sandbox.allowing([&git_dir]), &project)
            .with_env("GIT_DIR", &git_dir)
            .with_env("GIT_WORK_TREE", &project)
            .without_global_config();
        let repository = Self {
            common_dir: git_dir.clone(),
            git_dir,
            git,
            is_stand_in: true,
            ..Self::at(&project, project.clone(), sandbox)
        };
        repository.exclude_paths(excluded)?;
        if repository.git.head()?.is_none() {
            stand_in::commit_everything(&repository.git)?;
        }
        Ok(repository)
    }
}

/// Getting ready for a run.
impl Repository {
    /// Refuses a repository in which a commit would fail, or would finish something of the user's.
    pub fn check_ready(&self) -> Result<()> {
        if let Some(operation) = self.operation_in_progress() {
            let root = self.root.clone();
            return Err(RepositoryError::OperationInProgress { operation, root }.into());
        }
        self.check_index()
    }

    /// Refuses a repository whose index a dead git command has left locked.
    pub fn check_index(&self) -> Result<()> {
        let lock = self.git_dir.join("index.lock");
        let written = lock.metadata().and_then(|it| it.modified()).ok();
        if written.and_then(|it| it.elapsed().ok()) >= Some(STALE_LOCK_AGE) {
            return Err(RepositoryError::IndexLocked(lock).into());
        }
        Ok(())
    }

    /// Returns the subcommand of a merge or the like that is waiting to be finished.
    pub(crate) fn operation_in_progress(&self) -> Option<&'static str> {
        let is_there = |(file, _): &(&str, &str)| self.git_dir.join(file).exists();
        Some(OPERATIONS.into_iter().find(is_there)?.1)
    }

    /// Refuses a workflow whose artifacts would overwrite a file of the user's. Git is told to
    /// ignore what Ralph writes, so a file that it still sees is theirs.
    pub(crate) fn refuse_to_overwrite(&self, workflow: &Workflow) -> Result<()> {
        let contracts = workflow.contracts().filter(|it| !it.is_deliverable);
        let files = contracts.flat_map(|it| it.files()).map(PathBuf::from);
        let outside = Vec::from_iter(files.filter(|file| !file.starts_with(".agent")));
        let in_the_way = self.list_files("--cached", &outside)?;
        if !in_the_way.is_empty() {
            return Err(RepositoryError::ArtifactInTheWay(in_the_way).into());
        }
        Ok(())
    }

    /// Uses what `identity` has for the author and the committer of later commits.
    pub fn commit_as(&mut self, identity: &Identity) {
        for (part, value) in [("NAME", &identity.name), ("EMAIL", &identity.email)] {
            if let Some(value) = value {
                let git = self.git.with_env(format!("GIT_AUTHOR_{part}"), value);
                self.git = git.with_env(format!("GIT_COMMITTER_{part}"), value);
            }
        }
    }

    /// Fills in what `identity` lacks, if git does not know who is committing. Returns a warning if
    /// a name or an address had to be made up.
    pub fn complete_identity(&self, identity: &mut Identity) -> Result<Option<Diagnostic>> {
        let mut identified = self.clone();
        identified.commit_as(identity);
        let author = identified.git.try_run("var GIT_AUTHOR_IDENT", &[])?;
        let committer = identified.git.try_run("var GIT_COMMITTER_IDENT", &[])?;
        if author.is_some() && committer.is_some() {
            return Ok(None);
        }
        // Git prints `NAME <EMAIL> TIME`.
        let either = author.or(committer).unwrap_or_default();
        if let Some((name, email)) = either.split_once('>').and_then(|it| it.0.split_once(" <")) {
            identity.name = Some(name.to_owned());
            identity.email = Some(email.to_owned());
            return Ok(None);
        }
        let setting = |key, default: &str| -> Result<String> {
            let value = self.git.try_run("config", &[key])?;
            Ok(value
                .filter(|it| !it.is_empty())
                .unwrap_or(default.to_owned()))
        };
        let name = identity.name.get_or_insert(setting("user.name", "ralph")?);
        let email = setting("user.email", "ralph@localhost")?;
        let email = identity.email.get_or_insert(email);
        Ok(Some(Diagnostic::new(
            format!("git does not know who you are, so commits are by `{name} <{email}>`"),
            "To have them be yours, set `user.name` and `user.email` with `git config --global`.",
        )))
    }

    /// Has the sandbox protect the hooks and settings from here on. Returns the git directories
    /// that the work tree has now.
    pub fn protect(&mut self) -> Result<KnownDirs> {
        // This comes first, lest what another run's agent has planted be read as the user's.
        let is_strict = self.sandbox.is_strict();
        let common = protection::hooks_and_settings(&self.common_dir, true, is_strict);
        self.protect_group(common);
        self.sandbox.restore_protected()?;

        let work_dirs = self.work_dirs.take();
        let directories = protection::find_git_dirs(&self.layout(), work_dirs)?;
        let mut others = protection::protected_in(&self.layout(), &directories);
        self.git.has_filters = directories.iter().any(protection::defines_filter);
        let programs = Programs::read(&self.git, &self.root)?;
        self.git.has_filters |= programs.has_filters;
        others.extend(programs.paths.into_iter().map(Protected::new));
        self.protect_group(others);
        let names = directories.iter().map(|it| it.name_from(&self.root));
        Ok(KnownDirs(names.collect()))
    }

    /// Keeps agents, checks and hooks from leaving these files changed.
    pub fn protect_group(&mut self, group: Vec<Protected>) {
        self.sandbox = self.sandbox.protecting(group.clone());
        self.git.sandbox = self.git.sandbox.protecting(group);
    }

    /// Finds out whether git would run programs of the user's unasked, and so needs confining.
    pub fn note_filters(&mut self) -> Result<()> {
        self.git.has_filters |= Programs::read(&self.git, &self.root)?.has_filters;
        Ok(())
    }

    /// Takes whatever would run a program out of each git directory that is not `known`, and
    /// reports that. Without a sandbox it does nothing.
    pub fn disable_hooks_except(&self, known: &KnownDirs) -> Result<()> {
        if *self.sandbox.tier() == Tier::Off {
            return Ok(());
        }
        disable_hooks::disable_hooks_except(&self.layout(), known)
    }

    fn layout(&self) -> Layout<'_> {
        Layout {
            root: &self.root,
            git_dir: &self.git_dir,
            common_dir: &self.common_dir,
            git: &self.git,
            sandbox: &self.sandbox,
        }
    }
}

/// Files and commits.
impl Repository {
    /// Returns where the project lies in the work tree.
    pub(crate) fn prefix(&self) -> RepoPath {
        RepoPath::inside(&self.root, &self.project).unwrap_or_default()
    }

    /// Returns where a file of the project's is in the work tree, if it is inside that.
    pub(crate) fn locate(&self, path: &Path) -> Option<RepoPath> {
        let mut full = PathBuf::new();
        for part in &self.sandbox.host_path(&self.project.join(path)) {
            if part == ".." {
                full.pop();
            } else {
                full.push(part);
            }
        }
        RepoPath::inside(&self.root, &full)
    }

    /// Returns a git for the repository at `directory`, which is inside this one.
    pub(crate) fn git_in(&self, directory: &Path) -> Git {
        self.git.nested(&self.sandbox, directory)
    }

    /// Lists the outermost files and directories that git does not track. `options` are those of
    /// `git ls-files`; without any, ignored files are listed too.
    pub(crate) fn untracked(&self, options: &[&str]) -> Result<Vec<PathBuf>> {
        let command = self.git.command("ls-files -z --others --directory");
        let listed = command.args(options).runs_users_programs(false).output()?;
        let paths = fields(&listed.stdout).map(RepoPath::new);
        Ok(paths.map(|path| path.to_path_buf()).collect())
    }

    /// Lists those of the project's `paths` that are new or changed.
    pub fn uncommitted(&self, paths: &[PathBuf]) -> Result<Vec<String>> {
        self.list_files("--modified", paths)
    }

    /// Lists those of the project's `paths` that `git ls-files` selects with `option`, or that are
    /// untracked and not ignored.
    fn list_files(&self, option: &str, paths: &[PathBuf]) -> Result<Vec<String>> {
        let mut inside = Vec::from_iter(paths.iter().map(|path| self.project.join(path)));
        inside.retain(|path| path.starts_with(&self.root) && path.exists());
        if inside.is_empty() {
            return Ok(Vec::new());
        }
        let command = self.git.command("ls-files -z --others --exclude-standard");
        let listed = command.args([option, "--"]).args(inside).run()?;
        Ok(fields(&listed).map(text).collect())
    }

    /// Whether git tracks this file of the project's.
    pub fn tracks(&self, path: &Path) -> bool {
        let command = self.git.command("ls-files --error-unmatch --");
        command.args([self.project.join(path)]).run().is_ok()
    }

    /// Lists the tracked files that differ from HEAD.
    pub fn changed_files(&self) -> Result<Vec<String>> {
        let words = "diff -z --name-only --no-ext-diff HEAD --";
        let listed = self.git.try_run(words, &[])?.unwrap_or_default();
        Ok(fields(listed.as_bytes()).map(text).collect())
    }

    /// Has git ignore these paths of Ralph's own files, and any draft of one that a kill leaves
    /// behind, without touching a file that is committed.
    pub(crate) fn exclude_paths(&self, paths: &[RepoPath]) -> Result<()> {
        let mut patterns = Vec::from_iter(paths.iter().map(exclude::exact_pattern));
        if !patterns.is_empty() {
            patterns.push(format!(".*.{DRAFT_EXTENSION}"));
        }
        self.exclude(&patterns)
    }

    /// Has git ignore these patterns, without touching a file that is committed.
    pub(crate) fn exclude(&self, patterns: &[String]) -> Result<()> {
        exclude::add_patterns(&self.common_dir, "info/exclude", patterns)?;
        Ok(())
    }

    /// Returns up to `limit` bytes of a commit's diff, or `None` if there is no such commit.
    pub fn diff_of(&self, commit: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let words = "show --format= --no-color --no-ext-diff --no-textconv --no-show-signature \
            --diff-merges=first-parent --end-of-options";
        let command = self.git.command(words).args([commit, "--"]);
        command.stdout_up_to(limit)
    }
}

/// Branches and linked worktrees.
impl Repository {
    /// Returns the branch that is checked out, or `None` if HEAD is detached.
    pub fn branch(&self) -> Result<Option<String>> {
        let reference = self.git.try_run("symbolic-ref --quiet HEAD", &[])?;
        Ok(reference.and_then(|it| it.strip_prefix("refs/heads/").map(String::from)))
    }

    /// Returns the tip of a branch or, for `None`, of a HEAD that is detached.
    pub(crate) fn tip_of(&self, branch: Option<&str>) -> Result<Option<CommitId>> {
        match branch {
            Some(name) => self.git.resolve(&format!("refs/heads/{name}")),
            None if self.branch()?.is_none() => self.git.head(),
            None => Ok(None),
        }
    }

    /// Returns why the checkout does not have this branch's files at present, if it does not.
    pub(crate) fn why_not_on(&self, branch: Option<&str>) -> Result<Option<String>> {
        if let Some(operation) = self.operation_in_progress() {
            let reason = format!("a {operation} is in progress in your checkout");
            return Ok(Some(reason));
        }
        let left = || format!("your checkout has left `{}`", branch.unwrap_or("HEAD"));
        Ok((self.branch()?.as_deref() != branch).then(left))
    }

    /// Whether this clone or a remote has a branch. A name that no branch can have is an error.
    pub fn has_branch(&self, name: &str) -> Result<bool> {
        let local = format!("refs/heads/{name}");
        let is_reserved = name.starts_with('-') || name == "@";
        if is_reserved || self.git.try_run("check-ref-format", &[&local])?.is_none() {
            return Err(RepositoryError::BadBranchName(headline(name, 80)).into());
        }
        let remote = format!("refs/remotes/*/{name}");
        let listed = self.git.text(LIST_REFS, &[&local, &remote])?;
        Ok(listed.lines().any(|it| it.ends_with(&format!("/{name}"))))
    }

    /// Creates a branch at a remote's branch of that name, or else at HEAD. Returns false if this
    /// clone has it already.
    pub fn create_branch(&self, name: &str) -> Result<bool> {
        if self.has_branch(name)? && self.tip_of(Some(name))?.is_some() {
            return Ok(false);
        }
        let pattern = format!("refs/remotes/*/{name}");
        let on_remotes = self.git.text(LIST_REFS, &[&pattern])?;
        let start = on_remotes.lines().next().unwrap_or("HEAD");
        let command = self.git.command("branch --quiet").args([name, start]);
        match command.in_english().refusal()? {
            None => Ok(true),
            Some(said) => Err(RepositoryError::CannotCreateBranch(name.to_owned(), said).into()),
        }
    }

    /// Deletes a branch. It is an error if its commits would be lost.
    pub fn delete_merged_branch(&self, name: &str) -> Result<()> {
        self.git.run("branch --quiet --delete", &[name]).map(drop)
    }

    /// Checks a branch out, creating it if need be. Uncommitted changes come along.
    pub fn switch_to(&self, name: &str) -> Result<()> {
        let exists = self.has_branch(name)?;
        let how = if exists { "--guess" } else { "--create" };
        let command = self.git.command("switch --quiet --no-overwrite-ignore");
        match command.args([how, name]).refusal()? {
            None => Ok(()),
            Some(said) => Err(RepositoryError::CannotSwitch(name.to_owned(), said).into()),
        }
    }

    /// Puts a branch at `commit` and checks it out, over any changes. It is only for a clone that
    /// is ralph's own.
    pub fn force_checkout(&self, branch: &str, commit: &CommitId) -> Result<()> {
        let args = [branch, commit.as_str(), "--"];
        self.git.run("checkout --quiet --force -B", &args).map(drop)
    }

    /// Whether a directory is one of the linked worktrees, or was before it was deleted.
    pub fn has_worktree(&self, directory: &Path) -> bool {
        self.worktree_entry(directory).is_some()
    }

    /// Removes git's entry for a linked worktree, so that its branch is no longer checked out.
    pub fn forget_worktree(&self, directory: &Path) -> Result<()> {
        if let Some(entry) = self.worktree_entry(directory) {
            fs_err::remove_dir_all(entry)?;
        }
        Ok(())
    }

    fn worktree_entry(&self, directory: &Path) -> Option<PathBuf> {
        let entries = self.common_dir.join("worktrees");
        Some(entries.join(directory.file_name()?)).filter(|it| it.exists())
    }

    /// Whether a branch is one that pull requests lead to: `main`, `master` or a remote's default.
    pub fn is_trunk(&self, branch: &str) -> Result<bool> {
        let words = "for-each-ref --format=%(symref:lstrip=3) refs/remotes/*/HEAD";
        let defaults = self.git.text(words, &[])?;
        Ok(["main", "master"].contains(&branch) || defaults.lines().any(|it| it == branch))
    }
}
