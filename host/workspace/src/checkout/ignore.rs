//! Adds ignore rules for an agent, and reports on the files that git ignores.

use std::collections::BTreeSet;

use jiff::Timestamp;
use ralph_model::checkout::IgnoreRule;
use ralph_model::text::list;

use super::stage;
use super::state::Checkout;
use crate::conventions::is_cache;
use crate::disk;
use crate::error::Result;
use crate::git::exclude::{add_patterns, exact_pattern};
use crate::git::objects::fields;
use crate::path::RepoPath;

/// Adds an ignore pattern, or returns why it may not be added.
pub(crate) fn add_rule(checkout: &mut Checkout, rule: &IgnoreRule<'_>) -> Result<Option<String>> {
    let pattern = rule.pattern;
    let is_plain = pattern.bytes().all(|byte| byte.is_ascii_graphic());
    if pattern.is_empty() || !is_plain || pattern.starts_with(['#', '!']) {
        return Ok(Some(format!("`{pattern}` is not a plain ignore pattern")));
    }
    // The pattern is meant from the project's directory, and git reads it from the top.
    let mut from_top = pattern.to_owned();
    if pattern.trim_end_matches('/').contains('/') {
        let prefix = exact_pattern(&checkout.prefix);
        from_top = [
            prefix.trim_end_matches('/'),
            pattern.trim_start_matches('/'),
        ]
        .join("/");
    }
    let git = stage::stage(checkout, &checkout.run_changes()?)?.git;
    let matched = git.run("ls-files -z --cached --ignored --exclude", &[&from_top])?;
    let mut hidden = Vec::new();
    for path in fields(&matched).map(RepoPath::new) {
        let dirty = checkout.scan.dirty.get(&path);
        let is_new = dirty.is_some_and(|dirty| dirty.in_head.is_none());
        let name = checkout.shown(&path);
        if !is_new || rule.keep.contains(&name) {
            hidden.push(name);
        }
    }
    if !hidden.is_empty() {
        return Ok(Some(format!(
            "`{pattern}` would also hide {}",
            list(hidden)
        )));
    }
    // In a `.gitignore` that the user is editing, the line could not be committed.
    if rule.is_shared && !checkout.has_user_edit(&checkout.prefix.join(".gitignore")) {
        add_patterns(
            &checkout.repository.project,
            ".gitignore",
            &[pattern.to_owned()],
        )?;
    } else {
        let patterns = [from_top];
        if let Some(user) = checkout
            .copy
            .as_ref()
            .and_then(|it| it.source.user.as_ref())
        {
            user.exclude(&patterns)?;
        }
        checkout.repository.exclude(&patterns)?;
    }
    checkout.rescan()?;
    Ok(None)
}

/// Yields what git ignores, less any directory that it lists only because all in it is Ralph's.
fn ignored_by_others(checkout: &Checkout) -> impl Iterator<Item = &RepoPath> {
    let ignored = checkout.scan.ignored.iter();
    ignored.filter(|path| !checkout.holds_own_files(path))
}

/// Yields the ignored files and directories, other than caches, that the run has made.
pub(crate) fn newly_ignored(checkout: &Checkout) -> impl Iterator<Item = &RepoPath> {
    ignored_by_others(checkout).filter(|path| {
        !checkout.ledger.ignored.contains(path) && !is_cache(path) && !checkout.is_backlog(path)
    })
}

/// Whether an ignored file has changed since `time`. This walks the ignored directories, so it is
/// only for the rare attempt that has changed nothing else.
pub(crate) fn has_changed_ignored_file(checkout: &Checkout, time: Timestamp) -> bool {
    ignored_by_others(checkout).any(|path| disk::has_changed(&checkout.full_path(path), time))
}

/// Forgets the user's ignored files and directories that have gone. Returns what a reviewer should
/// be told, which thus names each of them once.
pub(crate) fn note_lost_ignored(checkout: &mut Checkout) -> Option<String> {
    let is_gone =
        |path: &RepoPath| !checkout.scan.files.contains_key(path) && !checkout.files.has(path);
    let gone = BTreeSet::from_iter(checkout.ledger.ignored.extract_if(.., is_gone));
    let names = list(checkout.shown_all(gone.iter().filter(|path| !is_cache(path))));
    (!names.is_empty()).then(|| {
        format!("The agent deleted {names}, which git ignores, so no snapshot has a copy.")
    })
}
