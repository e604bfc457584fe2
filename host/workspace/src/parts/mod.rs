//! Sorts a run's work into its code, its new tests and its changes to how it is judged.
//!
//! Sorting decides only what a trial takes out. Whether the checks depend on that is found by
//! running them, so taking too much for a check costs a run, and rarely a false alarm.

mod doctest;
mod manifest;
mod names;
mod rust;
mod scripts;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ralph_model::ports::ProjectFiles;
use ralph_model::{DOCUMENT_LIMIT, Part, Since, WorkParts};

use self::scripts::Reached;
use crate::git::{Difference, GitEntry};
use crate::path::RepoPath;
use crate::scan::Files;
use crate::store::Content;
use crate::{Result, Workspace};

/// What a changed file is to the checks.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Role {
    Code,
    Check,
    /// A test, or a test's helper or data, that is new or has only gained lines.
    NewTest,
    /// Rust source, which may hold both code and tests.
    Rust,
    /// A package's manifest. Its new dependencies go with the code, and the rest with the checks.
    Manifest,
}

/// The run's work since some point, file by file.
pub(crate) struct Work {
    files: BTreeMap<RepoPath, (Role, Difference)>,
    /// Whether the checks run Python's doctests.
    has_doctests: bool,
}

impl Work {
    pub(crate) fn since(tree: &Workspace, since: Since) -> Result<Self> {
        let mut differences = tree.run_differences(since)?;
        differences.retain(|it| !it.old.is_submodule() && !it.new.is_submodule());
        differences.extend(over_users_edits(tree, since)?);
        if differences.is_empty() {
            return Ok(Self {
                files: BTreeMap::new(),
                has_doctests: false,
            });
        }
        let by_path: BTreeMap<_, _> = differences
            .iter()
            .map(|it| (it.path.as_path(), it))
            .collect();
        // What a script called before the work counts as much as what it calls now.
        let read = |path: &Path| {
            let now = tree.files.read(path, DOCUMENT_LIMIT).ok().flatten();
            let before = by_path
                .get(path)
                .and_then(|it| text_of(tree, &old_content(tree, it).ok()?));
            let now = now.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            Vec::from_iter(before.into_iter().chain(now))
        };
        let reached = Reached::from_commands(&tree.check_commands, tree.prefix.as_path(), &read);
        let settings = doctest::SETTINGS
            .iter()
            .flat_map(|name| read(tree.prefix.join(name).as_path()));
        let mut texts = settings.chain(reached.words().map(String::from));
        let has_doctests = texts.any(|text| text.contains("doctest"));
        let files = differences
            .into_iter()
            .map(|it| (it.path.clone(), (role(tree, &reached, &it), it)));
        Ok(Self {
            files: files.collect(),
            has_doctests,
        })
    }

    pub(crate) fn describe(&self, tree: &mut Workspace) -> Result<WorkParts> {
        let mut parts = WorkParts::default();
        let mut kept_tests = BTreeSet::new();
        let mut deleted_tests = Vec::new();
        for (path, (role, difference)) in &self.files {
            let name = tree.shown(path);
            let mut add = |list: fn(&mut WorkParts) -> &mut Vec<String>, is_due: bool| {
                list(&mut parts).extend(is_due.then(|| name.clone()));
            };
            if *role == Role::Code
                && !(self.has_doctests && doctest::may_hold_examples(path.as_path()))
            {
                add(|it| &mut it.code, true);
                continue;
            }
            let old = text_of(tree, &old_content(tree, difference)?).unwrap_or_default();
            let now = tree.store.capture(&tree.files, path)?;
            let new = text_of(tree, &now).unwrap_or_default();
            let is_rust = path.as_path().extension().is_some_and(|it| it == "rs");
            kept_tests.extend(
                is_rust
                    .then(|| rust::test_names(&new))
                    .into_iter()
                    .flatten(),
            );
            match role {
                Role::Code => {
                    add(|it| &mut it.code, true);
                    add(
                        |it| &mut it.lost_tests,
                        doctest::has_lost_examples(&old, &new),
                    );
                }
                Role::NewTest => {
                    add(|it| &mut it.new_tests, true);
                    add(
                        |it| &mut it.added_tests,
                        names::is_test_file(path.as_path()),
                    );
                }
                Role::Check => {
                    add(|it| &mut it.check_changes, true);
                    let has_grown = new.lines().count() > old.lines().count();
                    add(
                        |it| &mut it.added_tests,
                        has_grown && names::is_test_file(path.as_path()),
                    );
                }
                Role::Manifest => {
                    let judged_by = manifest::with_new_dependencies(path.as_path(), &old, &new);
                    let is_same = manifest::is_same(path.as_path(), &judged_by, &new);
                    add(|it| &mut it.check_changes, !is_same);
                    add(|it| &mut it.code, is_same);
                }
                Role::Rust => {
                    let [old_source, new_source] = [&old, &new].map(|it| rust::Source::split(it));
                    let has_other_tests = old_source.tests != new_source.tests;
                    add(
                        |it| &mut it.code,
                        old_source.code.trim() != new_source.code.trim(),
                    );
                    add(
                        |it| &mut it.check_changes,
                        has_other_tests && difference.new.exists(),
                    );
                    add(
                        |it| &mut it.lost_tests,
                        rust::has_lost_examples(&old, &new) && difference.new.exists(),
                    );
                    let [before, after] = [&old, &new].map(|it| rust::test_names(it));
                    add(|it| &mut it.added_tests, !after.is_subset(&before));
                    deleted_tests.extend((!difference.new.exists()).then_some((name, before)));
                }
            }
        }
        // Putting a deleted module back would not bring it into the build again.
        let lost = deleted_tests
            .into_iter()
            .filter(|(_, tests)| !tests.is_subset(&kept_tests));
        parts.lost_tests.extend(lost.map(|(name, _)| name));
        Ok(parts)
    }

    /// Whether it changes a manifest or a lock file, so that new packages are to be expected.
    pub(crate) fn changes_dependencies(&self) -> bool {
        self.files
            .keys()
            .any(|path| names::lists_dependencies(path.as_path()))
    }

    /// What files hold once these parts are left out, where that may differ from what they hold now.
    pub(crate) fn without(&self, tree: &mut Workspace, parts: &[Part]) -> Result<Files> {
        let has = |part| parts.contains(&part);
        let mut targets = if has(Part::UsersFiles) {
            without_users_edits(tree)?
        } else {
            Files::new()
        };
        for (path, (role, difference)) in &self.files {
            let is_left_out = match role {
                Role::Code => has(Part::Code),
                Role::Check | Role::Manifest => has(Part::CheckChanges),
                Role::NewTest => has(Part::NewTests),
                Role::Rust => has(Part::Code) || has(Part::CheckChanges),
            };
            if !is_left_out {
                continue;
            }
            let old = if has(Part::UsersFiles) {
                tree.store
                    .put_entry(&tree.repository.git, path, &difference.old)?
            } else {
                old_content(tree, difference)?
            };
            let now = match targets.get(path) {
                Some(content) => content.clone(),
                None => tree.store.capture(&tree.files, path)?,
            };
            let old_text = text_of(tree, &old);
            let mixed = match (role, &old_text, text_of(tree, &now)) {
                (Role::Manifest, Some(old), Some(new)) => {
                    Some(manifest::with_new_dependencies(path.as_path(), old, &new))
                }
                (Role::Rust, Some(old), Some(new)) if has(Part::Code) => Some(rust::mix(old, &new)),
                (Role::Rust, _, None) if !has(Part::Code) => continue,
                (Role::Rust, old, Some(new)) if !has(Part::Code) => {
                    Some(rust::mix(&new, old.as_deref().unwrap_or_default()))
                }
                _ => None,
            };
            let content = match mixed {
                Some(text) => Content::file(tree.store.put(text.as_bytes())?, false),
                None => old,
            };
            targets.insert(path.clone(), content);
        }
        targets.retain(|path, _| !is_gits_own(path));
        Ok(targets)
    }
}

/// Such a file stays in every trial. Without it, git would take ignored files for the checks' output.
fn is_gits_own(path: &RepoPath) -> bool {
    [".gitignore", ".gitattributes", ".gitmodules"]
        .iter()
        .any(|name| path.as_path().ends_with(name))
}

/// The words, in lower case, in the manifests and lock files at the top of the project.
pub(crate) fn declared_packages(tree: &Workspace) -> BTreeSet<String> {
    let paths = tree
        .repository
        .project
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let paths = paths.map(|entry| tree.prefix.join(entry.file_name()));
    let lists = paths.filter(|path| names::lists_dependencies(path.as_path()));
    let texts = lists.filter_map(|path| tree.files.read(path.as_path(), DOCUMENT_LIMIT).ok()?);
    let words = |bytes: Vec<u8>| {
        let text = String::from_utf8_lossy(&bytes).to_lowercase();
        Vec::from_iter(
            text.split(|it: char| !it.is_alphanumeric())
                .map(String::from),
        )
    };
    texts.flat_map(words).collect()
}

/// The files with uncommitted edits of the user's, as a commit of the run's work has them.
pub(crate) fn without_users_edits(tree: &Workspace) -> Result<Files> {
    let mut changes = tree.run_changes()?;
    let mut targets = Files::new();
    for (path, dirty) in &tree.scan.dirty {
        let is_plain =
            !dirty.is_nested && !matches!(tree.scan.files[path], Content::Repository { .. });
        let is_ralphs = tree.is_backlog(path) || tree.is_protected(path);
        if is_plain && !is_ralphs && tree.ledger.user_edits.contains_key(path) {
            let content = changes
                .merged
                .remove(path)
                .map_or_else(|| tree.head_content(path), Ok)?;
            targets.insert(path.clone(), content);
        }
    }
    targets.retain(|path, content| tree.scan.files[path] != *content && !is_gits_own(path));
    Ok(targets)
}

fn role(tree: &Workspace, reached: &Reached, difference: &Difference) -> Role {
    let path = difference.path.as_path();
    let is_new = !difference.old.exists() && !tree.ledger.user_edits.contains_key(&difference.path);
    let in_project = path.strip_prefix(tree.prefix.as_path()).unwrap_or(path);
    // A script that a check starts is the check itself, whatever its name.
    let is_tests = names::is_test_file(in_project)
        || (names::belongs_to_tests(in_project) && !reached.has_file(path));
    if is_tests && (is_new || has_only_grown(tree, difference)) {
        Role::NewTest
    } else if manifest::is_manifest(path) && !is_new {
        Role::Manifest
    } else if manifest::is_manifest(path) && is_new_package(tree, path, in_project) {
        Role::Code
    } else if names::is_check_file(in_project)
        || (!is_new && names::is_data(in_project) && reached.picks(path))
        || reached.has_file(path)
        || (is_new && names::shadows(&tree.repository.root, path, |word| reached.runs(word)))
    {
        Role::Check
    } else if path.extension().is_some_and(|it| it == "rs") {
        Role::Rust
    } else {
        Role::Code
    }
}

/// Whether a file still has all its earlier lines, in their order.
fn has_only_grown(tree: &Workspace, difference: &Difference) -> bool {
    let old = old_content(tree, difference)
        .ok()
        .and_then(|it| text_of(tree, &it));
    let new = tree
        .scan
        .files
        .get(&difference.path)
        .and_then(|it| text_of(tree, it));
    old.zip(new).is_some_and(|(old, new)| {
        let mut lines = new.lines();
        old.lines().all(|line| lines.any(|it| it == line))
    })
}

/// The run's changes to lines that the user has not committed, such as a test that they have just
/// written. No tree of the run's has those.
fn over_users_edits(tree: &Workspace, since: Since) -> Result<Vec<Difference>> {
    let mut differences = Vec::new();
    for (path, now) in tree.uncommittable_files()? {
        let dirty = &tree.scan.dirty[&path];
        let is_earlier = since == Since::Cycle
            && tree.ledger.uncommittable_at_cycle_start.get(&path) == Some(&now);
        if !dirty.is_nested && !is_earlier {
            let old = dirty
                .in_head
                .clone()
                .unwrap_or_else(|| GitEntry::absent_like(""));
            // Only whether the new entry exists is ever asked.
            let mode = if now == Content::Absent {
                b"000000"
            } else {
                b"100644"
            };
            differences.push(Difference {
                path,
                old,
                new: GitEntry::new(mode, b""),
            });
        }
    }
    Ok(differences)
}

/// Whether a manifest lies in a new directory, where it configures only new code.
fn is_new_package(tree: &Workspace, path: &Path, in_project: &Path) -> bool {
    let directory = path.parent().unwrap_or(path);
    let name = format!(
        "{}:{}",
        tree.ledger.accepted.as_deref().unwrap_or("HEAD"),
        directory.display()
    );
    !names::is_check_file(in_project.parent().unwrap_or(in_project))
        && tree
            .repository
            .git
            .has_object(&name)
            .is_ok_and(|was_there| !was_there)
}

/// A file as it was before the work, with any uncommitted edit of the user's.
fn old_content(tree: &Workspace, Difference { path, old, .. }: &Difference) -> Result<Content> {
    let committed = tree.store.put_entry(&tree.repository.git, path, old)?;
    let Some(edit) = tree.ledger.user_edits.get(path) else {
        return Ok(committed);
    };
    Ok(tree
        .store
        .merge(&tree.start_of(path, edit)?, &committed, &edit.with)?
        .unwrap_or(committed))
}

fn text_of(tree: &Workspace, content: &Content) -> Option<String> {
    let Content::File { blob, .. } = content else {
        return None;
    };
    String::from_utf8(tree.store.get(blob).ok()?).ok()
}
