//! The branch in the user's repository that gets a run's commits.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cap_std::fs::MetadataExt;
use jiff::Timestamp;
use ralph_model::checkout::{CommitDelivery, Destination};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::{headline, list};
use ralph_model::{BACKLOG_LIMIT, Commit, CommitId, Halt};

use crate::git::{Difference, Git, text};
use crate::path::RepoPath;
use crate::taken_back::UsersWork;
use crate::{ConfinedFiles, Repository, Result};

/// One run's destination.
pub struct UserBranch {
    /// `None` outside git, where nothing is ever committed.
    repository: Option<Repository>,
    /// `None` for a detached HEAD.
    name: Option<String>,
    run: String,
    backlog: Option<RepoPath>,
    /// When a delivery began that a kill may have cut short.
    cut_at: Option<Timestamp>,
}

impl UserBranch {
    pub fn new(
        repository: Option<Repository>,
        name: Option<String>,
        run: &str,
        backlog: Option<&Path>,
    ) -> Self {
        let backlog = repository
            .as_ref()
            .zip(backlog)
            .and_then(|(it, path)| it.locate(path));
        Self {
            repository,
            name,
            run: run.to_owned(),
            backlog,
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

    fn try_delivery(&self, repository: &Repository, commit: &str) -> Result<CommitDelivery> {
        let git = &repository.git;
        let name = self.name.as_deref().unwrap_or("HEAD");
        let obstructed = |reason: String| Ok(CommitDelivery::Obstructed(reason));
        let tip = repository.tip_of(self.name.as_deref())?;
        let shared = tip
            .as_ref()
            .map(|tip| git.ask(&["merge-base", tip, commit]))
            .transpose()?
            .flatten();
        if shared.as_deref() == Some(commit) {
            return Ok(CommitDelivery::Delivered);
        }
        if let Some(operation) = repository.operation_in_progress() {
            return obstructed(format!("a {operation} is in progress in your checkout"));
        }
        if shared != tip {
            return obstructed(format!(
                "`{name}` has commits that the run's work does not fit or pass on"
            ));
        }
        let is_checked_out = repository.branch()? == self.name;
        if !is_checked_out && tip.is_none() {
            return obstructed(format!("your checkout has left `{name}`, which is gone"));
        }
        if is_checked_out && repository.git_dir.join("index.lock").exists() {
            return Ok(CommitDelivery::Locked);
        }
        let refusal = if is_checked_out {
            if let Some(time) = self.cut_at {
                remove_half_written(
                    repository,
                    &git.differences(tip.as_deref(), Some(commit))?,
                    time,
                )?;
            }
            let merge = [
                "merge",
                "--quiet",
                "--ff-only",
                "--no-squash",
                "--no-autostash",
                "--no-verify-signatures",
            ];
            let merge = [&merge[..], &["--no-overwrite-ignore", commit]].concat();
            move_checkout(
                repository,
                self.backlog.as_ref(),
                tip.as_deref(),
                commit,
                &merge,
            )?
        } else {
            git.fetch(".".as_ref(), &format!("{commit}:refs/heads/{name}"))?
        };
        match refusal {
            None => Ok(CommitDelivery::Delivered),
            Some(said) if said.contains(".lock'") => Ok(CommitDelivery::Locked),
            Some(said) => obstructed(explain(&said)),
        }
    }
}

/// A git that is killed leaves the file that it was writing empty, and the next would take that for
/// the user's edit. This removes such a file if it is from the seconds after `time`.
fn remove_half_written(
    repository: &Repository,
    differences: &[Difference],
    time: Timestamp,
) -> Result<()> {
    let files = ConfinedFiles::open(&repository.root)?;
    let seconds = time.as_second() - 1..time.as_second() + 10;
    for path in differences.iter().map(|it| it.path.as_path()) {
        let found = files.dir.symlink_metadata(path);
        if found.is_ok_and(|it| it.is_file() && it.len() == 0 && seconds.contains(&it.ctime())) {
            files.remove(path)?;
        }
    }
    Ok(())
}

/// Has git move the user's checkout from `old` to `new` with `command`, which refuses to touch a
/// file that they have changed. Returns git's words if it does refuse.
///
/// The backlog's file, and one that already has its new content, are no obstacle: git leaves a file
/// alone once the index has its new entry.
pub(crate) fn move_checkout(
    repository: &Repository,
    backlog: Option<&RepoPath>,
    old: Option<&str>,
    new: &str,
    command: &[&str],
) -> Result<Option<String>> {
    let git = &repository.git;
    let differences = git.differences(old, Some(new))?;
    let is_file = |it: &&Difference| {
        let is_file = repository
            .root
            .join(it.path.as_path())
            .symlink_metadata()
            .is_ok_and(|it| it.is_file());
        is_file && !it.path.bytes().contains(&b'\n') && !it.path.bytes().starts_with(b"\"")
    };
    let present: Vec<_> = differences.iter().filter(is_file).collect();
    let paths: Vec<u8> = present
        .iter()
        .flat_map(|it| [it.path.bytes(), b"\n"].concat())
        .collect();
    let ids = if paths.is_empty() {
        paths
    } else {
        git.feed(&["hash-object", "--stdin-paths"], &paths)?
    };
    let is_spared = |(it, id): &(&Difference, &str)| {
        let is_executable = repository
            .root
            .join(it.path.as_path())
            .metadata()
            .is_ok_and(|it| it.permissions().mode() & 0o100 != 0);
        let has_mode = it.old.mode == it.new.mode || is_executable == (it.new.mode == "100755");
        (it.new.id == *id && has_mode) || (Some(&it.path) == backlog && it.old.id != *id)
    };
    let ids = text(&ids);
    let candidates: Vec<_> = present
        .into_iter()
        .zip(ids.lines())
        .filter(is_spared)
        .collect();
    let staged = if candidates.is_empty() {
        Vec::new()
    } else {
        git.staged(old)?
    };
    let mut spared = Vec::new();
    for (difference, id) in candidates {
        let entry = staged
            .iter()
            .find(|it| it.path == difference.path)
            .map(|it| &it.new);
        // A staged version that is not the file's exists nowhere else.
        if entry.is_none_or(|entry| entry.id == id) {
            spared.push((difference, entry.unwrap_or(&difference.old)));
        }
    }
    if let Err(error) = git.set_index_entries(spared.iter().map(|(it, _)| (&it.path, &it.new))) {
        return Ok(Some(error.to_string()));
    }
    let refusal = git.refusal(command)?;
    if refusal.is_some() {
        git.set_index_entries(spared.iter().map(|(it, before)| (&it.path, *before)))?;
    }
    Ok(refusal)
}

/// Git lists the files that are in its way on lines that begin with a tab.
pub(crate) fn explain(refusal: &str) -> String {
    let files: Vec<_> = refusal
        .lines()
        .filter_map(|line| line.strip_prefix('\t'))
        .collect();
    if files.is_empty() {
        format!(
            "git says \"{}\"",
            headline(&refusal.replace('\n', " "), 300)
        )
    } else {
        format!("your uncommitted changes to {} are in the way", list(files))
    }
}

impl Destination for UserBranch {
    fn tip(&mut self) -> Result<Option<CommitId>, Halt> {
        let tip = self
            .repository
            .as_ref()
            .map(|it| it.tip_of(self.name.as_deref()))
            .transpose()?;
        Ok(tip.flatten().map(CommitId::new))
    }

    fn contains(&mut self, commit: &CommitId, ancestor: &CommitId) -> Result<bool, Halt> {
        Ok(self.git().map_or(Ok(false), |git| {
            git.contains(commit.as_str(), ancestor.as_str())
        })?)
    }

    fn find(&mut self, commit: &CommitId) -> Result<Option<Commit>, Halt> {
        let Some(tip) = self.tip()? else {
            return Ok(None);
        };
        let has_it = self.contains(&tip, commit)?;
        let Some(git) = self.git().filter(|_| has_it) else {
            return Ok(None);
        };
        let subject = git.line(&[
            "rev-list",
            "-1",
            "--no-commit-header",
            "--format=%s",
            commit.as_str(),
        ])?;
        Ok(Some(Commit {
            id: commit.clone(),
            subject,
        }))
    }

    fn deliver(&mut self, commit: &CommitId) -> Result<CommitDelivery, Halt> {
        let Some(repository) = &self.repository else {
            return Ok(CommitDelivery::Delivered);
        };
        let delivery = self.try_delivery(repository, commit.as_str())?;
        self.cut_at.take_if(|_| delivery != CommitDelivery::Locked);
        if delivery == CommitDelivery::Delivered {
            let git = &repository.git;
            git.ask(&["update-ref", "-d", &tip_reference(&self.run)])?;
            // Git keeps it if the user has added to it, or has it checked out.
            let waiting = format!("ralph/{}", self.run);
            if git
                .resolve(&waiting)?
                .map_or(Ok(false), |tip| git.contains(commit.as_str(), &tip))?
            {
                git.ask(&["branch", "--quiet", "-D", &waiting])?;
            }
        }
        Ok(delivery)
    }

    fn keep_branch(&mut self, label: Option<&str>, commit: &CommitId) -> Result<String, Halt> {
        let plain =
            |label: &str| label.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-");
        let name = format!(
            "ralph/{}{}",
            self.run,
            label
                .map(|it| format!("-{}", plain(it)))
                .unwrap_or_default()
        );
        let Some(git) = self.git() else {
            return Ok(name);
        };
        // The user may be trying the waiting work out, or have added to it. The run then goes on beside it.
        for name in [name.clone(), format!("{name}-{}", &commit.as_str()[..8])] {
            if git
                .fetch(".".as_ref(), &format!("{commit}:refs/heads/{name}"))?
                .is_none()
            {
                return Ok(name);
            }
        }
        // A branch named `ralph` leaves no room for others below it.
        let name = name.replace('/', "-");
        git.run(&["update-ref", &format!("refs/heads/{name}"), commit.as_str()])?;
        Ok(name)
    }

    fn has_branch(&mut self, name: &str) -> Result<bool, Halt> {
        Ok(self
            .repository
            .as_ref()
            .map_or(Ok(false), |it| it.has_branch(name))?)
    }

    fn taken_back(&mut self, commits: &[CommitId]) -> Result<Vec<CommitId>, Halt> {
        let Some(tip) = self.tip()?.filter(|tip| Some(tip) != commits.last()) else {
            return Ok(Vec::new());
        };
        let is_checked_out = self.is_checked_out()?;
        let Some(repository) = &self.repository else {
            return Ok(Vec::new());
        };
        let backlog = self.backlog.as_ref();
        let work = UsersWork {
            repository,
            tip: tip.as_str(),
            is_checked_out,
            backlog,
        };
        // The user may have pruned them too, and then nothing is left to compare.
        Ok(work.lacks(commits).unwrap_or_default())
    }

    fn is_checked_out(&mut self) -> Result<bool, Halt> {
        let elsewhere = self
            .repository
            .as_ref()
            .map(|it| it.why_not_on(self.name.as_deref()));
        Ok(elsewhere.transpose()?.flatten().is_none())
    }

    fn backlog_at(&mut self, commit: &CommitId) -> Result<Option<Vec<u8>>, Halt> {
        let Some((git, path)) = self.git().zip(self.backlog.as_ref()) else {
            return Ok(None);
        };
        let name = format!("{commit}:{}", path.as_path().display());
        Ok(git.recall(&["cat-file", "--filters", &name]).ok())
    }

    fn reset_backlog(&mut self) -> Result<(), Halt> {
        let Some(head) = self.git().map(Git::head).transpose()?.flatten() else {
            return Ok(());
        };
        let committed = self.backlog_at(&CommitId::new(head))?;
        let (Some(repository), Some(path), Some(committed)) =
            (&self.repository, &self.backlog, committed)
        else {
            return Ok(());
        };
        let files = ConfinedFiles::open(&repository.root)?;
        if files.read(path.as_path(), BACKLOG_LIMIT)?.as_ref() != Some(&committed) {
            files.write(path.as_path(), &committed)?;
        }
        Ok(())
    }
}

/// The reference that keeps a run's commits in the user's repository until they are delivered.
pub(crate) fn tip_reference(run: &str) -> String {
    format!("refs/ralph/{run}/tip")
}
