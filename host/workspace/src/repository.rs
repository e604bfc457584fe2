//! Finds the repository that a project lies in, and says whether a run can work there.

use std::ffi::OsStr;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ralph_model::{Diagnostic, Identity, Workflow};
use ralph_process::{Sandbox, find_program};

use crate::git::{Git, text};
use crate::path::RepoPath;

/// What git keeps in its directory while an operation waits for the user.
const OPERATIONS: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

#[derive(Debug, Clone)]
pub struct Repository {
    /// The top of the work tree.
    pub root: PathBuf,
    pub project: PathBuf,
    pub(crate) git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    pub(crate) common_dir: PathBuf,
    pub(crate) git: Git,
    /// The sandbox that it was found with, now allowing the work tree and git's directories.
    pub sandbox: Sandbox,
    pub(crate) is_stand_in: bool,
    /// Every directory in it that has a `.git`, if that is known without asking git.
    pub(crate) work_dirs: Option<Vec<PathBuf>>,
}

impl Repository {
    pub fn require(project: &Path, sandbox: &Sandbox) -> Result<Self, Diagnostic> {
        Self::discover(project, sandbox)?.ok_or_else(|| {
            Diagnostic::new(
                format!("`{}` is not in a git repository", project.display()),
                "Run `git init` here, or change to your project's folder.",
            )
        })
    }

    pub fn discover(project: &Path, sandbox: &Sandbox) -> Result<Option<Self>, Diagnostic> {
        if find_program("git", project).is_none() {
            return Err(Diagnostic::new(
                "`git` is not on PATH",
                "Install git 2.34 or later.",
            ));
        }
        let git = Git::new(sandbox.clone(), project);
        let question = [
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
        ];
        let output = git.output(
            &git.command(&["rev-parse"])
                .args(question)
                .env("LC_ALL", "C"),
        )?;
        let lines = output
            .stdout
            .split(|byte| *byte == b'\n')
            .filter(|line| !line.is_empty());
        let directories: Vec<_> = lines
            .map(|line| PathBuf::from(OsStr::from_bytes(line)))
            .collect();
        let (true, Ok([root, git_dir, common_dir])) =
            (output.succeeded(), <[_; 3]>::try_from(directories))
        else {
            let git_says = text(&output.stderr);
            if git_says.contains("not a git repository") {
                return Ok(None);
            }
            let message = format!("git cannot work in `{}`: {git_says}", project.display());
            return Err(Diagnostic::new(
                message,
                "Run `ralph` in a checkout where `git status` works.",
            ));
        };
        let (project, sandbox) = (
            fs_err::canonicalize(project)?,
            sandbox.working_in(&root).allowing([&git_dir, &common_dir]),
        );
        let git = Git::new(sandbox.clone(), &root);
        Ok(Some(Self {
            project,
            root,
            git_dir,
            common_dir,
            git,
            sandbox,
            is_stand_in: false,
            work_dirs: None,
        }))
    }

    /// A copy's repository. Nobody else is using its index, so `git status` may keep that up to date.
    pub(crate) fn at(root: PathBuf, project: PathBuf, sandbox: Sandbox) -> Self {
        let git_dir = root.join(".git");
        let git = Git::new(sandbox.clone(), &root).with_env("GIT_OPTIONAL_LOCKS", "1");
        Self {
            project,
            root,
            common_dir: git_dir.clone(),
            git_dir,
            git,
            sandbox,
            is_stand_in: false,
            work_dirs: None,
        }
    }

    /// Where a file of the project's is in the work tree, if it is there.
    pub(crate) fn locate(&self, path: &Path) -> Option<RepoPath> {
        let mut full = PathBuf::new();
        for part in self.sandbox.host_path(&self.project.join(path)).iter() {
            if part == ".." {
                _ = full.pop()
            } else {
                full.push(part)
            }
        }
        full.strip_prefix(&self.root)
            .ok()
            .map(|inside| RepoPath::default().join(inside))
    }

    /// The outermost files and directories that git does not track.
    pub(crate) fn untracked(&self) -> crate::Result<Vec<PathBuf>> {
        self.list_others(&[])
    }

    pub(crate) fn list_others(&self, options: &[&str]) -> crate::Result<Vec<PathBuf>> {
        let command = self
            .git
            .command(&["ls-files", "-z", "--others", "--directory"])
            .args(options);
        let listed = self.git.output(&command.runs_users_programs(false))?.stdout;
        Ok(crate::git::fields(&listed)
            .map(|it| RepoPath::new(it).as_path().to_owned())
            .collect())
    }

    /// Git is told to ignore what Ralph writes, so a file that it still sees is the user's.
    pub(crate) fn refuse_to_overwrite(&self, workflow: &Workflow) -> Result<(), Diagnostic> {
        let files = workflow
            .contracts()
            .filter(|it| !it.is_deliverable)
            .flat_map(|it| it.files());
        let outside = Vec::from_iter(
            files
                .map(PathBuf::from)
                .filter(|it| !it.starts_with(".agent")),
        );
        match &self.listed("--cached", &outside)?[..] {
            [] => Ok(()),
            files => Err(Diagnostic::new(
                format!(
                    "an artifact would take the place of your {}",
                    ralph_model::text::list(files)
                ),
                "Give it a path under `.agent/` in `artifacts.toml`, or move the file away.",
            )),
        }
    }

    /// Refuses a repository in which a commit would fail, or would finish something of the user's.
    pub fn check_ready(&self) -> Result<(), Diagnostic> {
        if let Some(operation) = self.operation_in_progress() {
            return Err(Diagnostic::new(
                format!("a {operation} is in progress in `{}`", self.root.display()),
                format!("Finish it, or run `git {operation} --abort`."),
            ));
        }
        self.check_index()
    }

    pub fn check_index(&self) -> Result<(), Diagnostic> {
        // An editor's `git status` holds this lock too, but only for a moment.
        let lock = self.git_dir.join("index.lock");
        let age = lock
            .metadata()
            .and_then(|it| it.modified())
            .ok()
            .and_then(|it| it.elapsed().ok());
        if age.is_some_and(|age| age.as_secs() >= 10) {
            return Err(Diagnostic::new(
                format!("git's index is locked by `{}`", lock.display()),
                "If no git command is running, remove that file.",
            ));
        }
        Ok(())
    }

    pub fn commit_as(&mut self, Identity { name, email }: &Identity) {
        for (part, value) in [("NAME", name), ("EMAIL", email)] {
            for (who, value) in ["AUTHOR", "COMMITTER"]
                .into_iter()
                .zip(value.iter().cycle())
            {
                self.git = self.git.with_env(format!("GIT_{who}_{part}"), value);
            }
        }
    }

    /// Where git does not know who is committing, fills in what `identity` lacks. Gives what to tell the user.
    pub fn complete_identity(
        &self,
        identity: &mut Identity,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        let mut given = self.clone();
        given.commit_as(identity);
        let known = |who| given.git.ask(&["var", who]);
        let (author, committer) = (known("GIT_AUTHOR_IDENT")?, known("GIT_COMMITTER_IDENT")?);
        if author.is_some() && committer.is_some() {
            return Ok(None);
        }
        let either = author.or(committer).unwrap_or_default();
        if let Some((name, email)) = either.split_once('>').and_then(|it| it.0.split_once(" <")) {
            *identity = Identity {
                name: Some(name.to_owned()),
                email: Some(email.to_owned()),
            };
            return Ok(None);
        }
        let configured = |key| {
            self.git
                .ask(&["config", key])
                .map(|it| it.filter(|it| !it.is_empty()))
        };
        let name = identity
            .name
            .get_or_insert(configured("user.name")?.unwrap_or("ralph".to_owned()));
        let email = identity
            .email
            .get_or_insert(configured("user.email")?.unwrap_or("ralph@localhost".to_owned()));
        Ok(Some(Diagnostic::new(
            format!("git does not know who you are, so commits are by `{name} <{email}>`"),
            "To have them be yours, set `user.name` and `user.email` with `git config --global`.",
        )))
    }

    /// Those of the project's `paths` that are new or changed.
    pub fn uncommitted(&self, paths: &[PathBuf]) -> Result<Vec<String>, Diagnostic> {
        self.listed("--modified", paths)
    }

    /// Whether git tracks this file of the project's.
    pub fn tracks(&self, path: &Path) -> bool {
        let path = self.project.join(path);
        self.git
            .run(&[
                "ls-files".as_ref(),
                "--error-unmatch".as_ref(),
                "--".as_ref(),
                path.as_os_str(),
            ])
            .is_ok()
    }

    /// The tracked files that differ from HEAD.
    pub fn changed_files(&self) -> Result<Vec<String>, Diagnostic> {
        let listed = self
            .git
            .ask(&["diff", "-z", "--name-only", "--no-ext-diff", "HEAD", "--"])?
            .unwrap_or_default();
        Ok(crate::git::fields(listed.as_bytes()).map(text).collect())
    }

    /// Those of `paths` that are of this `kind`, or are untracked and not ignored.
    pub(crate) fn listed(&self, kind: &str, paths: &[PathBuf]) -> Result<Vec<String>, Diagnostic> {
        let inside = paths
            .iter()
            .map(|it| self.project.join(it))
            .filter(|it| it.starts_with(&self.root) && it.exists());
        let (inside, start) = (
            Vec::from_iter(inside),
            [
                "ls-files",
                "-z",
                kind,
                "--others",
                "--exclude-standard",
                "--",
            ],
        );
        if inside.is_empty() {
            return Ok(Vec::new());
        }
        let listed = self.git.run(&Vec::from_iter(
            start.into_iter().map(PathBuf::from).chain(inside),
        ))?;
        Ok(crate::git::fields(&listed).map(crate::git::text).collect())
    }

    pub(crate) fn operation_in_progress(&self) -> Option<&'static str> {
        let found = OPERATIONS
            .into_iter()
            .find(|(name, _)| self.git_dir.join(name).exists());
        found.map(|(_, operation)| operation)
    }

    /// Makes a repository of `folder`, and commits what is there under an identity of its own.
    pub fn create(
        directory: &Path,
        author: (&str, &str),
        sandbox: &Sandbox,
    ) -> Result<(), Diagnostic> {
        let git = Git::new(sandbox.allowing([directory]), directory);
        git.run(&["init", "--quiet", "--initial-branch=main", "--template="])?;
        let (name, email) = author;
        let settings = [("user.name", name), ("user.email", email)];
        let plain = [
            ("commit.gpgsign", "false"),
            ("core.hooksPath", ".git/hooks"),
        ];
        for (key, value) in settings.into_iter().chain(plain) {
            git.run(&["config", key, value])?;
        }
        git.run(&["add", "--all", "--force"])?;
        git.run(&["commit", "--quiet", "--message=Start the project"])?;
        Ok(())
    }

    /// For a repository inside this one.
    pub(crate) fn git_in(&self, directory: &Path) -> Git {
        let mut git = Git::new(self.sandbox.clone(), directory);
        git.has_filters = self.git.has_filters;
        git
    }

    /// Where the project lies in the work tree.
    pub(crate) fn prefix(&self) -> RepoPath {
        RepoPath::default().join(
            self.project
                .strip_prefix(&self.root)
                .unwrap_or(Path::new("")),
        )
    }
}
