//! Git bundles: files that carry commits to a place with no access to a remote.

use std::path::Path;

use ralph_model::CommitId;
use ralph_process::Sandbox;

use super::command::Git;
use super::history::checked;
use super::repository::Repository;
use crate::error::Result;

/// The branch of a repository that has been made from a bundle.
const BRANCH: &str = "ralph/base";

/// Bundles.
impl Repository {
    /// Writes a bundle of `tips`, for a repository that has the commits `known`.
    pub fn write_bundle(&self, file: &Path, tips: &[&CommitId], known: &[&CommitId]) -> Result<()> {
        // A bundle can only have what a reference names.
        let prefix = format!("refs/ralph/bundled/{:016x}", fastrand::u64(..));
        let names = Vec::from_iter((0..tips.len()).map(|index| format!("{prefix}-{index}")));
        let mut revisions = names.clone();
        for commit in known {
            revisions.push(format!("^{}", checked(commit)?));
        }
        for (name, tip) in names.iter().zip(tips) {
            self.git.run("update-ref", &[name, checked(tip)?])?;
        }
        let file = std::path::absolute(file)?;
        let git = self
            .git
            .nested(&self.sandbox.allowing(file.parent()), &self.root);
        let command = git.command("bundle create --quiet").args([&file]);
        let written = command.args(revisions).runs_users_programs(false).run();
        for name in &names {
            self.git.run("update-ref -d", &[name])?;
        }
        written.map(drop)
    }

    /// Takes in a bundle's commits, and none of its references.
    pub fn read_bundle(&self, file: &Path) -> Result<()> {
        let command = self.git.command("bundle unbundle");
        let command = command.args([std::path::absolute(file)?]);
        command.runs_users_programs(false).run().map(drop)
    }

    /// Takes a bundle into the repository at `directory`, which it makes if there is none. One that
    /// it has made, now or before, gets `commit` checked out.
    pub fn fill_from_bundle(
        directory: &Path,
        file: &Path,
        commit: &CommitId,
        sandbox: &Sandbox,
    ) -> Result<()> {
        if !directory.join(".git/objects").exists() {
            let git = Git::new(sandbox.allowing([directory]), directory);
            git.run("init --quiet --template= --initial-branch", &[BRANCH])?;
        }
        let repository = Self::require(directory, sandbox)?;
        repository.read_bundle(file)?;
        if repository.branch()?.as_deref() == Some(BRANCH) {
            repository.git.reset("--hard", checked(commit)?)?;
        }
        Ok(())
    }
}
