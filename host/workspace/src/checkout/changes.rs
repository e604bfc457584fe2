//! Lists what the run has changed, by file or by line.

use std::collections::BTreeSet;

use ralph_model::{ChangeKind, ChangedFile, Patch, Since, TreeReport};

use super::state::Checkout;
use super::{history, ignore, stage};
use crate::content::Content;
use crate::error::Result;
use crate::git::objects::{Difference, TreeId, fields, text};
use crate::path::RepoPath;

/// Whatever the user's configuration says, a patch has just the changed lines.
const PATCH_OPTIONS: [&str; 4] = ["-p", "-U0", "--no-ext-diff", "--no-textconv"];

/// Lists the files that the run has changed.
pub(crate) fn changed_files(checkout: &Checkout, since: Since) -> Result<Vec<ChangedFile>> {
    let mut changed = Vec::new();
    for (difference, counts) in run_differences(checkout, since)? {
        // A binary file has dashes for numbers.
        let mut numbers = counts.split('\t').map(|number| number.parse().unwrap_or(0));
        changed.push(ChangedFile {
            path: checkout.shown(&difference.path),
            kind: kind(&difference),
            lines_added: numbers.next().unwrap_or(0),
            lines_removed: numbers.next().unwrap_or(0),
        });
    }
    // Work that cannot be told from the user's is no part of any tree, but it is work.
    if since == Since::Cycle {
        for (path, now) in checkout.uncommittable_files()? {
            if checkout.ledger.uncommittable_at_cycle_start.get(&path) != Some(&now) {
                changed.push(ChangedFile {
                    path: checkout.shown(&path),
                    kind: ChangeKind::Modified,
                    lines_added: 0,
                    lines_removed: 0,
                });
            }
        }
    }
    Ok(changed)
}

/// Lists how the run's tree differs from what was there before, each difference with its line of
/// `git diff --numstat`.
pub(crate) fn run_differences(
    checkout: &Checkout,
    since: Since,
) -> Result<Vec<(Difference, String)>> {
    let Some([start, end]) = trees_to_compare(checkout, since)? else {
        return Ok(Vec::new());
    };
    let is_runs = run_path_filter(checkout)?;
    let output = checkout.git().diff_trees(&["--numstat"], &start, &end)?;
    let (differences, counts) = Difference::parse_all(&output);
    let pairs = differences.into_iter().zip(fields(counts).map(text));
    Ok(pairs.filter(|(it, _)| is_runs(&it.path)).collect())
}

/// Lists the lines that the run has changed.
pub(crate) fn patches(checkout: &Checkout, since: Since) -> Result<Vec<Patch>> {
    let mut patches = match trees_to_compare(checkout, since)? {
        Some([start, end]) => patches_between(checkout, &start, &end, run_path_filter(checkout)?)?,
        None => Vec::new(),
    };
    patches.extend(backlog_additions(checkout)?);
    Ok(patches)
}

/// Returns the new lines of a backlog that goes into commits, which a guard has to see too.
fn backlog_additions(checkout: &Checkout) -> Result<Option<Patch>> {
    let ledger = &checkout.ledger;
    let Some(path) = checkout.backlog.as_ref().filter(|_| ledger.commits_backlog) else {
        return Ok(None);
    };
    let Some(blob) = checkout.scan.files.get(path).and_then(Content::file_blob) else {
        return Ok(None);
    };
    let mut old = String::new();
    if let Some(accepted) = &ledger.accepted {
        let name = format!("{accepted}:{}", path.display());
        old = text(
            &checkout
                .git()
                .run_cached("cat-file blob", &[name])
                .unwrap_or_default(),
        );
    }
    let old = BTreeSet::from_iter(old.lines());
    let new = text(&checkout.store.get(blob)?);
    let added = (1..).zip(new.lines()).filter(|it| !old.contains(it.1));
    let hunk = |(number, line): (u32, &str)| format!("@@ -0,0 +{number} @@\n+{line}\n");
    Ok(Some(Patch {
        path: checkout.shown(path),
        kind: ChangeKind::Modified,
        hunks: added.map(hunk).collect(),
    }))
}

/// Lists the lines that each pending commit changes.
pub(crate) fn pending_patches(checkout: &Checkout) -> Result<Vec<Patch>> {
    let git = checkout.git();
    let mut patches = Vec::new();
    for commit in history::pending_commits(checkout)? {
        let parents = git.text("rev-parse", &[&format!("{}^@", commit.id)])?;
        // What a merge brings in is in other commits, or is not the agent's.
        if parents.lines().count() < 2 {
            let parent = git.tree_id(&parents.lines().next().map(|id| TreeId(id.to_owned())))?;
            let is_wanted = |path: &RepoPath| !checkout.is_backlog(path);
            patches.extend(patches_between(
                checkout,
                &parent,
                &(&commit.id).into(),
                is_wanted,
            )?);
        }
    }
    Ok(patches)
}

/// Describes the checkout for the receipt.
pub(crate) fn report(checkout: &Checkout) -> Result<TreeReport> {
    let ledger = &checkout.ledger;
    let uncommitted = changed_files(checkout, Since::LastCommit)?;
    let is_users = |path: &&RepoPath| checkout.is_dirty(path) && !checkout.is_backlog(path);
    let is_artifact = |path: &&RepoPath| checkout.is_build_artifact(path);
    Ok(TreeReport {
        changed: changed_files(checkout, Since::Run)?,
        uncommitted: uncommitted.into_iter().map(|file| file.path).collect(),
        uncommittable: checkout.shown_all(&checkout.run_changes()?.uncommittable),
        user_files: checkout.shown_all(ledger.user_edits.keys().filter(is_users)),
        build_artifacts: checkout.shown_all(ledger.build_artifacts.keys().filter(is_artifact)),
        new_ignored: checkout.shown_all(ignore::newly_ignored(checkout)),
        unchecked_commits: history::pending_commits(checkout)?,
    })
}

/// Returns the tree at `since` and the run's tree, unless they are plainly the same.
fn trees_to_compare(checkout: &Checkout, since: Since) -> Result<Option<[TreeId; 2]>> {
    let git = checkout.git();
    let ledger = &checkout.ledger;
    let start = match (since, &ledger.cycle_start) {
        (Since::LastCommit, _) => git.tree_id(&checkout.scan.head)?,
        (Since::Accepted, _) => git.tree_id(&ledger.accepted)?,
        (Since::Cycle, Some(tree)) => tree.clone(),
        (Since::Cycle | Since::Run, _) => git.tree_id(&ledger.base)?,
    };
    let end = stage::run_tree(checkout)?;
    Ok((start != end).then_some([start, end]))
}

/// Returns a test for the paths that the run has changed. Others can differ between two trees too,
/// since the user may have committed between a stop and a resumption.
fn run_path_filter(checkout: &Checkout) -> Result<impl Fn(&RepoPath) -> bool> {
    let ledger = &checkout.ledger;
    let pending = checkout
        .git()
        .differing_paths(&ledger.accepted, &checkout.scan.head)?;
    Ok(move |path: &RepoPath| {
        let is_committed = ledger.committed.contains(path) || pending.contains(path);
        !checkout.is_backlog(path) && (checkout.is_dirty(path) || is_committed)
    })
}

fn patches_between(
    checkout: &Checkout,
    start: &TreeId,
    end: &TreeId,
    is_wanted: impl Fn(&RepoPath) -> bool,
) -> Result<Vec<Patch>> {
    let output = checkout.git().diff_trees(&PATCH_OPTIONS, start, end)?;
    let (differences, diff) = Difference::parse_all(&output);
    // The sections come in the order of the differences, which spares unquoting their paths.
    // No line of a hunk begins with a letter. A file that changes its type has its header twice.
    let mut sections: Vec<String> = Vec::new();
    let mut header = "";
    let diff = String::from_utf8_lossy(diff);
    for line in diff.split_inclusive('\n') {
        if line.starts_with("diff --git ") && line != header {
            header = line;
            sections.push(String::new());
        } else if let Some(hunks) = sections.last_mut()
            && (line.starts_with("@@") || !hunks.is_empty())
        {
            hunks.push_str(line);
        }
    }
    let patch = |(difference, hunks): (Difference, String)| Patch {
        path: checkout.shown(&difference.path),
        kind: kind(&difference),
        hunks,
    };
    let pairs = differences.into_iter().zip(sections);
    Ok(pairs
        .filter(|(it, _)| is_wanted(&it.path))
        .map(patch)
        .collect())
}

fn kind(difference: &Difference) -> ChangeKind {
    match (difference.old.exists(), difference.new.exists()) {
        (false, _) => ChangeKind::Added,
        (_, false) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    }
}
