//! Repairs a copy that an agent has damaged, or a crash has left half changed.

use std::collections::BTreeSet;
use std::path::Path;

use ralph_model::text::list;
use ralph_process::real_path;

use super::limit::is_build_output;
use super::renames;
use crate::path::RepoPath;
use crate::store::Content;
use crate::workspace::Snapshot;
use crate::{Repository, Result, Workspace};

impl super::Origin {
    /// Makes a copy's `.git` usable: without stale locks, or else anew at the accepted commit.
    /// Returns whether it had to be made anew.
    pub(crate) fn repair_git(&self, copy: &Repository, accepted: Option<&str>) -> Result<bool> {
        let Some(git_dir) = self.copies.git_dir(&self.slot, &copy.root) else {
            return Ok(false);
        };
        let is_sound = git_dir.is_sound();
        if is_sound {
            git_dir.unlock()?;
        } else {
            git_dir.build(git_dir.user, self.copies.branch.as_deref(), accepted)?;
            copy.exclude_paths(&self.copies.excluded)?;
        }
        if !copy.git_dir.join("index").exists() && accepted.is_some() {
            git_dir.restore_index()?;
            copy.git.run(&["reset", "--quiet", "--mixed"])?;
        }
        Ok(!is_sound)
    }
}

/// Gives a copy the commit, the files and the ledger of a snapshot. Ignored files stay as they are.
pub(crate) fn roll_back(copy: &mut Workspace, target: Snapshot) -> Result<()> {
    let git = copy.repository.git.clone();
    copy.repair_git(target.ledger.accepted.clone())?;
    let origin = copy.origin()?;
    copy.quit_operation()?;
    // The files of a pending commit that is lost are in the snapshot all the same.
    let mut head = target.ledger.accepted.clone();
    if let Some(commit) = &target.head
        && origin.copies.provide(&git, commit)?
    {
        head.clone_from(&target.head);
    }
    copy.ledger = target.ledger;
    copy.forget_lost_cycle_start()?;
    match head {
        Some(head) => git.run(&[
            "reset",
            "--quiet",
            "--hard",
            "--no-recurse-submodules",
            &head,
            "--",
        ])?,
        None => git
            .run(&["update-ref", "-d", "HEAD"])
            .and_then(|_| git.run(&["read-tree", "--empty"]))?,
    };
    copy.committed = Default::default();
    copy.rescan()?;
    let mut wanted = target.files;
    for path in copy.scan.dirty.keys().filter(|path| !copy.is_backlog(path)) {
        if !wanted.contains_key(path) {
            wanted.insert(path.clone(), copy.head_content(path)?);
        }
    }
    // Removals come first, since a file may have to take the place of a directory.
    let (removals, others): (Vec<_>, Vec<_>) =
        wanted.iter().partition(|it| *it.1 == Content::Absent);
    for (path, content) in removals.into_iter().chain(others) {
        let now = copy.store.capture(&copy.files, path)?;
        if now == *content || copy.store.restore(&copy.files, path, content)? {
            continue;
        }
        // A file too large to be saved is known by its inode, which is another in a new copy.
        if let Some(edit) = copy.ledger.user_edits.get_mut(path) {
            edit.with = now.clone();
            copy.ledger.synced.insert(path.clone(), now);
        }
    }
    copy.rescan()?;
    copy.restore_staging()
}

/// Brings back what an agent has discarded of the user's uncommitted edits and ignored files, which
/// the checks may need. Returns what a reviewer should be told.
pub(crate) fn restore_baseline(copy: &mut Workspace) -> Result<Option<String>> {
    renames::follow(copy)?;
    let mut restored = BTreeSet::new();
    for (path, edit) in copy.ledger.user_edits.clone() {
        let now = copy.store.capture(&copy.files, &path)?;
        if copy.is_backlog(&path)
            || now == edit.with
            || matches!(edit.with, Content::Repository { .. })
        {
            continue;
        }
        let wanted = if copy.scan.dirty.contains_key(&path) && now != Content::Absent {
            copy.store
                .merge(&copy.start_of(&path, &edit)?, &now, &edit.with)?
        } else {
            Some(edit.with)
        };
        // After a conflict the agent has changed those very lines, which may be its task.
        let Some(wanted) = wanted.filter(|wanted| *wanted != now) else {
            continue;
        };
        if copy
            .store
            .restore(&copy.files, &path, &wanted)
            .unwrap_or(false)
        {
            restored.insert(path);
        } else {
            copy.ledger.user_edits.remove(&path);
            copy.ledger.synced.remove(&path);
        }
    }
    let origin = copy.origin()?;
    for path in &copy.ledger.ignored {
        let place = copy.repository.root.join(path.as_path());
        let is_gone = place.symlink_metadata().is_err() && real_path(&place) == place;
        if is_gone && !is_build_output(path.as_path()) && origin.copy_again(path.as_path())? {
            restored.insert(path.clone());
        }
    }
    if restored.is_empty() {
        return Ok(None);
    }
    copy.rescan()?;
    Ok(Some(format!(
        "The agent discarded its copy of your uncommitted or ignored {}, and got that back. Yours \
         was not touched.",
        list(copy.shown_all(&restored))
    )))
}

/// What to tell the agent if its work has a link or a file that may never be delivered.
pub(crate) fn undeliverable(copy: &Workspace) -> Result<Option<String>> {
    let original = &copy.origin()?.copies.root;
    let is_users = |path: &RepoPath, content: &Content| {
        copy.ledger
            .user_edits
            .get(path)
            .is_some_and(|edit| edit.with == *content)
    };
    for (path, content) in &copy.scan.files {
        let is_present = matches!(content, Content::File { .. } | Content::Link { .. });
        if !is_present || is_users(path, content) || copy.is_build_artifact(path) {
            continue;
        }
        let name = copy.shown(path);
        let mut ignored = copy
            .ledger
            .ignored
            .range(path..)
            .take_while(|it| it.bytes().starts_with(path.bytes()));
        if ignored.any(|it| it.as_path().starts_with(path.as_path()))
            && original
                .join(path.as_path())
                .symlink_metadata()
                .is_ok_and(|it| it.is_dir())
        {
            return Ok(Some(format!(
                "`{name}` takes the place of a folder that git ignores, which would destroy the \
                 user's files. Remove it."
            )));
        }
        if matches!(content, Content::Link { .. })
            && leads_out(&copy.repository.root, path.as_path())
        {
            return Ok(Some(format!(
                "`{name}` is a link that is absolute or leads out of the project, and cannot be \
                 delivered. Remove it, or make it a relative link to a file of the project's."
            )));
        }
    }
    Ok(None)
}

fn leads_out(root: &Path, link: &Path) -> bool {
    let link = root.join(link);
    let Ok(target) = link.read_link() else {
        return false;
    };
    let end = real_path(&link.parent().unwrap_or(root).join(&target));
    // Through the copy's own name, a path could leave the project and come back.
    let depth = link.iter().count() - root.iter().count() - 1;
    let climbs_out = target
        .iter()
        .try_fold(depth, |depth, part| match part.as_encoded_bytes() {
            b".." => depth.checked_sub(1),
            b"." => Some(depth),
            _ => Some(depth + 1),
        });
    target.is_absolute()
        || climbs_out.is_none()
        || !end.starts_with(root)
        || end.starts_with(root.join(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_out_by_its_text_or_through_another_link() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap().join("shop");
        std::fs::create_dir_all(root.join("docs")).unwrap();
        for (link, target, expected) in [
            ("docs/a", "../README.md", false),
            ("docs/top", "..", false),
            ("docs/b", "../../shop/README.md", true),
            ("docs/c", "top/../secret", true),
            ("docs/d", "/etc/passwd", true),
            ("docs/e", "../.git/config", true),
        ] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
            assert_eq!(leads_out(&root, link.as_ref()), expected, "{target}");
        }
    }
}
