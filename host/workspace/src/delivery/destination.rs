//! The branch in the user's repository that gets a run's commits.

use std::path::Path;

use cap_std::fs::MetadataExt;
use jiff::Timestamp;
use ralph_model::checkout::{CommitDelivery, Destination};
use ralph_model::ports::ProjectFiles;
use ralph_model::{BACKLOG_LIMIT, Commit, CommitId, Halt};

use super::move_checkout::{explain, move_checkout};
use super::reverted::UsersWork;
use crate::error::Result;
use crate::files::ConfinedFiles;
use crate::git::command::Git;
use crate::git::objects::{TIP_LABEL, run_reference};
use crate::git::repository::Repository;
use crate::path::RepoPath;

/// The user's branch to which one run delivers.
pub struct UserBranch {
    /// The user's repository, or `None` outside git, where nothing is ever committed.
    repository: Option<Repository>,
    /// The branch's name, or `None` for a detached HEAD.
    name: Option<String>,
    run: String,
    backlog: Option<RepoPath>,
    /// When a delivery began that a kill may have cut short.
    cut_at: Option<Timestamp>,
}

impl UserBranch {
    /// Describes the branch `name` for the run with the id `run`. `backlog` is the file whose
    /// uncommitted statuses are never in the way of a delivery.
    pub fn new(
        repository: Option<Repository>,
        name: Option<String>,
        run: &str,
        backlog: Option<&Path>,
    ) -> Self {
        Self {
            backlog: backlog.and_then(|path| repository.as_ref()?.locate(path)),
            repository,
            name,
            run: run.to_owned(),
            cut_at: None,
        }
    }

    /// Notes that the run was killed with commits to deliver, perhaps while git was writing them.
    #[must_use]
    pub fn after_kill(self, cut_at: Option<Timestamp>) -> Self {
        Self { cut_at, ..self }
    }

    fn git(&self) -> Option<&Git> {
        self.repository.as_ref().map(|repository| &repository.git)
    }

    /// Fast-forwards the branch to `commit`, if nothing is in the way.
    fn try_delivery(&self, repository: &Repository, commit: &CommitId) -> Result<CommitDelivery> {
        let git = &repository.git;
        let name = self.name.as_deref().unwrap_or("HEAD");
        let obstructed = |reason: String| Ok(CommitDelivery::Obstructed(reason));
        let tip = repository.tip_of(self.name.as_deref())?;
        let shared = git.merge_base(tip.as_ref(), Some(commit))?;
        if shared.as_ref() == Some(commit) {
            return Ok(CommitDelivery::Delivered);
        }
        if let Some(operation) = repository.operation_in_progress() {
            return obstructed(format!("a {operation} is in progress in your checkout"));
        }
        if shared != tip {
            let reason =
                format!("`{name}` has commits that the run's work does not fit or pass on");
            return obstructed(reason);
        }
        let refusal = if repository.branch()? == self.name {
            if repository.git_dir.join("index.lock").exists() {
                return Ok(CommitDelivery::Locked);
            }
            self.remove_half_written(repository, &tip, commit)?;
            let words = "merge --quiet --ff-only --no-squash --no-autostash \
                --no-verify-signatures --no-overwrite-ignore";
            let merge = git.command(words).args([commit.as_str()]);
            move_checkout(repository, self.backlog.as_ref(), &tip, commit, merge)?
        } else if tip.is_none() {
            return obstructed(format!("your checkout has left `{name}`, which is gone"));
        } else {
            fast_forward(git, name, commit)?
        };
        match refusal {
            None => Ok(CommitDelivery::Delivered),
            Some(said) if said.contains(".lock'") => Ok(CommitDelivery::Locked),
            Some(said) => obstructed(explain(&said)),
        }
    }

    /// Removes the empty files that date from the seconds of a delivery which a kill cut short. A
    /// killed git leaves the file that it was writing empty, and the next would take that for the
    /// user's edit.
    fn remove_half_written(
        &self,
        repository: &Repository,
        tip: &Option<CommitId>,
        commit: &CommitId,
    ) -> Result<()> {
        let Some(time) = self.cut_at else {
            return Ok(());
        };
        let files = ConfinedFiles::open(&repository.root)?;
        let seconds = time.as_second() - 1..time.as_second() + 10;
        for path in repository.git.differing_paths(tip, commit)? {
            let empty = files
                .metadata(&path)
                .filter(|it| it.is_file() && it.len() == 0);
            if empty.is_some_and(|it| seconds.contains(&it.ctime())) {
                files.remove(&path)?;
            }
        }
        Ok(())
    }

    /// Removes the reference and the branch on which work has waited, now that `commit` has been
    /// delivered.
    fn remove_waiting_work(&self, git: &Git, commit: &CommitId) -> Result<()> {
        git.try_run("update-ref -d", &[&run_reference(&self.run, TIP_LABEL)])?;
        // The branch stays if the user has added to it, or has it checked out.
        let waiting = format!("ralph/{}", self.run);
        if let Some(tip) = git.resolve(&waiting)?
            && git.contains(commit, &tip)?
        {
            git.try_run("branch --quiet -D", &[&waiting])?;
        }
        Ok(())
    }
}

/// Creates or fast-forwards a branch that is not checked out. Returns git's words if it refuses.
fn fast_forward(git: &Git, branch: &str, commit: &CommitId) -> Result<Option<String>> {
    let refspec = format!("{commit}:refs/heads/{branch}");
    git.fetch(".".as_ref(), &refspec).refusal()
}

impl Destination for UserBranch {
    fn tip(&mut self) -> Result<Option<CommitId>, Halt> {
        match &self.repository {
            Some(repository) => Ok(repository.tip_of(self.name.as_deref())?),
            None => Ok(None),
        }
    }

    fn contains(&mut self, commit: &CommitId, ancestor: &CommitId) -> Result<bool, Halt> {
        match self.git() {
            Some(git) => Ok(git.contains(commit, ancestor)?),
            None => Ok(false),
        }
    }

    fn find(&mut self, commit: &CommitId) -> Result<Option<Commit>, Halt> {
        match (self.tip()?, self.git()) {
            (Some(tip), Some(git)) if git.contains(&tip, commit)? => {
                let words = "rev-list -1 --no-commit-header --format=%s";
                let subject = git.text(words, &[commit.as_str()])?;
                let id = commit.clone();
                Ok(Some(Commit { id, subject }))
            }
            _ => Ok(None),
        }
    }

    fn deliver(&mut self, commit: &CommitId) -> Result<CommitDelivery, Halt> {
        let Some(repository) = &self.repository else {
            return Ok(CommitDelivery::Delivered);
        };
        let delivery = self.try_delivery(repository, commit)?;
        tracing::debug!(%commit, ?delivery, "tried to deliver");
        if delivery != CommitDelivery::Locked {
            self.cut_at = None;
        }
        if delivery == CommitDelivery::Delivered {
            self.remove_waiting_work(&repository.git, commit)?;
        }
        Ok(delivery)
    }

    fn keep_branch(&mut self, label: Option<&str>, commit: &CommitId) -> Result<String, Halt> {
        let mut name = format!("ralph/{}", self.run);
        if let Some(label) = label {
            let is_unsafe = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
            name += &format!("-{}", label.replace(is_unsafe, "-"));
        }
        let Some(git) = self.git() else {
            return Ok(name);
        };
        // The user may be trying the waiting work out, or have added to it. The run then goes on
        // beside it.
        for name in [name.clone(), format!("{name}-{}", &commit.as_str()[..8])] {
            if fast_forward(git, &name, commit)?.is_none() {
                return Ok(name);
            }
        }
        // A branch named `ralph` leaves no room for others below it.
        let name = name.replace('/', "-");
        git.run(
            "update-ref",
            &[&format!("refs/heads/{name}"), commit.as_str()],
        )?;
        Ok(name)
    }

    fn has_branch(&mut self, name: &str) -> Result<bool, Halt> {
        match &self.repository {
            Some(repository) => Ok(repository.has_branch(name)?),
            None => Ok(false),
        }
    }

    fn taken_back(&mut self, commits: &[CommitId]) -> Result<Vec<CommitId>, Halt> {
        let Some(tip) = self.tip()?.filter(|tip| Some(tip) != commits.last()) else {
            return Ok(Vec::new());
        };
        let is_checked_out = self.is_checked_out()?;
        let Some(git) = self.git() else {
            return Ok(Vec::new());
        };
        let work = UsersWork {
            git,
            tip,
            is_checked_out,
            backlog: self.backlog.as_ref(),
        };
        // The user may have pruned them too, and then nothing is left to compare.
        let reverted = work.reverted(commits);
        let reverted = reverted.inspect_err(|error| tracing::debug!(%error, "cannot compare"));
        Ok(reverted.unwrap_or_default())
    }

    fn is_checked_out(&mut self) -> Result<bool, Halt> {
        match &self.repository {
            Some(repository) => Ok(repository.why_not_on(self.name.as_deref())?.is_none()),
            None => Ok(true),
        }
    }

    fn backlog_at(&mut self, commit: &CommitId) -> Result<Option<Vec<u8>>, Halt> {
        let (Some(git), Some(path)) = (self.git(), &self.backlog) else {
            return Ok(None);
        };
        Ok(read_committed(git, commit, path))
    }

    fn reset_backlog(&mut self) -> Result<(), Halt> {
        if let (Some(repository), Some(path)) = (&self.repository, &self.backlog)
            && let Some(head) = repository.git.head()?
            && let Some(committed) = read_committed(&repository.git, &head, path)
        {
            let files = ConfinedFiles::open(&repository.root)?;
            if files.read(path, BACKLOG_LIMIT)?.as_ref() != Some(&committed) {
                files.write(path, &committed)?;
            }
        }
        Ok(())
    }
}

/// Returns a file as a checkout of `commit` would write it, if the commit has it.
fn read_committed(git: &Git, commit: &CommitId, path: &RepoPath) -> Option<Vec<u8>> {
    let name = format!("{commit}:{}", path.display());
    git.run_cached("cat-file --filters", &[name]).ok()
}
