//! Disables the hooks and the program settings of the git directories that an agent has made.
//!
//! Git runs what a submodule's configuration names even for a `git status` above it, and any other
//! repository's for whoever changes into its directory. Both would be outside the sandbox.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic, name_matches};

use super::command::Git;
use super::dirs::{CONFIG_FILES, GitDir, KnownDirs, Layout};
use super::objects::{fields, split_setting};
use crate::error::Result;
use crate::files::ConfinedFiles;

/// The settings that `git init`, `clone`, `worktree` and `submodule` write. None names a program.
const HARMLESS: &str = "core.repositoryformatversion core.filemode core.bare \
    core.logallrefupdates core.ignorecase core.symlinks core.precomposeunicode \
    core.sparsecheckout* index.sparse extensions.* remote.*.url remote.*.fetch remote.*.promisor \
    remote.*.partialclonefilter remote.*.tagopt branch.*.remote branch.*.merge submodule.*.url \
    submodule.*active user.name user.email lfs.repositoryformatversion";

/// Takes whatever would run a program out of each git directory that is not `known`, and reports
/// that as an incident.
pub(super) fn disable_hooks_except(layout: &Layout<'_>, known: &KnownDirs) -> Result<()> {
    let mut done = BTreeSet::new();
    layout.visit_git_dirs(Vec::new(), /* asks_git */ true, |directory: GitDir| {
        let name = directory.name_from(layout.root);
        if known.0.contains(&name) {
            return Ok(());
        }
        let GitDir { path, pointer } = &directory;
        if layout.contains(path) {
            if done.insert(name) {
                report(layout, path, &disable_hooks(layout, path)?);
            }
        } else if let Some(pointer) = pointer.as_ref().filter(|it| layout.contains(it)) {
            // A directory that lies elsewhere could be changed unseen, so it is cut off.
            fs_err::remove_file(pointer)?;
            report(layout, pointer, &[format!("gitdir: {}", path.display())]);
        }
        Ok(())
    })
}

fn report(layout: &Layout<'_>, place: &Path, removed: &[String]) {
    if removed.is_empty() {
        return;
    }
    let removed = list(removed);
    let place = place.display();
    layout.sandbox.report(&Diagnostic::new(
        format!("the sandbox took {removed} out of the new repository at `{place}`"),
        "Git would have run that outside the sandbox. Each file is kept there as it was, as \
         `NAME.disabled`.",
    ));
}

/// Makes one git directory harmless. Returns the files and settings that it has taken out.
fn disable_hooks(layout: &Layout<'_>, directory: &Path) -> Result<Vec<String>> {
    let files = ConfinedFiles::open(directory)?;
    let rename = |name: &str| {
        files
            .dir
            .rename(name, &files.dir, format!("{name}.disabled"))
    };
    let metadata = |name: &str| files.metadata(name.as_ref());
    let mut removed = Vec::new();
    for name in CONFIG_FILES.into_iter().chain(["hooks"]) {
        // A link, for one, could lead to something that is changed later.
        if metadata(name).is_some_and(|it| !it.is_file() && !it.is_dir()) {
            files.remove(name.as_ref())?;
            removed.push(name.to_owned());
        }
    }
    for name in CONFIG_FILES {
        if !metadata(name).is_some_and(|it| it.is_file()) {
            continue;
        }
        match unset_harmful_keys(layout, &files, name) {
            Ok(keys) => removed.extend(keys),
            // A lock file is enough to keep git from changing it.
            Err(error) => {
                tracing::debug!(%error, "disabling a whole configuration file");
                rename(name)?;
                removed.push(name.to_owned());
            }
        }
    }
    if files.is_plain_dir("hooks".as_ref()) {
        fs_err::set_permissions(directory.join("hooks"), PermissionsExt::from_mode(0o755))?;
    }
    // No hook has a dot in its name.
    for name in files
        .list("hooks".as_ref())
        .iter()
        .filter(|it| !it.contains('.'))
    {
        let hook = format!("hooks/{name}");
        rename(&hook).or_else(|_| files.remove(hook.as_ref()))?;
        removed.push(hook);
    }
    Ok(removed)
}

/// Unsets the harmful keys of the configuration file `name`, after saving a copy of it. Returns
/// those keys.
fn unset_harmful_keys(
    layout: &Layout<'_>,
    files: &ConfinedFiles,
    name: &str,
) -> Result<Vec<String>> {
    // Outside any repository, git reads no other file that an agent has written.
    let git = Git::new(layout.sandbox.clone(), "/".as_ref());
    let config = || {
        git.command("config --file")
            .args([files.directory().join(name)])
    };
    let settings = config().args(["--list", "-z"]).run()?;
    let mut keys = BTreeSet::new();
    for (key, value) in fields(&settings).map(split_setting) {
        let is_harmless = if key == b"core.worktree" {
            // A work tree anywhere else would be where the next run may write.
            let work_tree = files
                .directory()
                .join(OsStr::from_bytes(value.unwrap_or_default()));
            work_tree
                .canonicalize()
                .is_ok_and(|it| it.starts_with(layout.root))
        } else {
            let key = String::from_utf8_lossy(key);
            HARMLESS
                .split_whitespace()
                .any(|pattern| name_matches(pattern, &key))
        };
        if !is_harmless {
            keys.insert(OsStr::from_bytes(key));
        }
    }
    if let Some(original) = files.read(name.as_ref(), DOCUMENT_LIMIT)?
        && !keys.is_empty()
    {
        files.write(format!("{name}.disabled").as_ref(), &original)?;
    }
    for key in &keys {
        config().args(["--unset-all", "--"]).args([key]).run()?;
    }
    Ok(keys.iter().map(|key| key.display().to_string()).collect())
}
