//! A repository of Ralph's own for a project that has none, so that snapshots, shelves and guards
//! work there as anywhere. Nothing is added to the project.

use std::path::{Path, PathBuf};

use ralph_model::Diagnostic;
use ralph_process::Sandbox;

use crate::git::{Git, fields, path_list};
use crate::path::RepoPath;
use crate::store::SIZE_LIMIT;
use crate::{Repository, Result};

impl Repository {
    /// Whether the run began outside a repository, whatever the project has become since.
    pub fn has_stand_in(run_dir: &Path) -> bool {
        directory(run_dir).exists()
    }

    /// Opens the run's stand-in. A new one gets a commit of the project as it is.
    pub fn stand_in(project: &Path, run_dir: &Path, sandbox: Sandbox) -> Result<Self, Diagnostic> {
        Self::stand_in_without(project, run_dir, sandbox, &[])
    }

    pub(crate) fn stand_in_without(
        project: &Path,
        run_dir: &Path,
        sandbox: Sandbox,
        excluded: &[RepoPath],
    ) -> Result<Self, Diagnostic> {
        let (project, git_dir) = (fs_err::canonicalize(project)?, directory(run_dir));
        fs_err::create_dir_all(&git_dir)?;
        let git = Git::new(sandbox.allowing([&git_dir]), &project)
            .with_env("GIT_DIR", &git_dir)
            .with_env("GIT_WORK_TREE", &project)
            .with_env("GIT_CONFIG_GLOBAL", "/dev/null")
            .with_env("GIT_CONFIG_SYSTEM", "/dev/null");
        let root = project.clone();
        let repository = Self {
            root,
            project,
            common_dir: git_dir.clone(),
            git_dir,
            git,
            sandbox,
            is_stand_in: true,
            work_dirs: None,
        };
        repository.exclude_paths(excluded)?;
        if repository.git.head()?.is_none() {
            commit_everything(&repository.git, &repository.root)?;
        }
        Ok(repository)
    }
}

fn directory(run_dir: &Path) -> PathBuf {
    run_dir.join("project.git")
}

fn commit_everything(git: &Git, project: &Path) -> Result<()> {
    git.run(&["init", "--quiet", "--template="])?;
    let is_savable = |path: &RepoPath| {
        let full = project.join(path.as_path());
        let is_small = |it: std::fs::Metadata| it.is_file() && it.len() <= SIZE_LIMIT;
        full.is_symlink()
            || (full.metadata().is_ok_and(is_small) && std::fs::File::open(full).is_ok())
    };
    let listed = git.run(&["ls-files", "-z", "--others", "--exclude-standard"])?;
    let paths: Vec<_> = fields(&listed)
        .map(RepoPath::new)
        .filter(is_savable)
        .collect();
    git.feed(
        &["update-index", "--add", "--remove", "-z", "--stdin"],
        &path_list(&paths),
    )?;
    let identity = [
        "-c",
        "user.name=ralph",
        "-c",
        "user.email=ralph@ralph.invalid",
    ];
    git.run(
        &[
            &identity[..],
            &["commit", "--quiet", "--allow-empty", "--message=start"],
        ]
        .concat(),
    )?;
    Ok(())
}
