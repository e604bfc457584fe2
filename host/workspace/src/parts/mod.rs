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
use ralph_model::{CommitId, DOCUMENT_LIMIT, Part, Since, WorkParts};

use self::scripts::CheckInputs;
use crate::checkout::changes;
use crate::checkout::state::Checkout;
use crate::content::{Content, Files};
use crate::conventions::{has_extension, is_among};
use crate::disk;
use crate::error::Result;
use crate::git::objects::GitEntry;
use crate::path::RepoPath;

/// What a changed file is to the checks.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Role {
    /// The product itself.
    Code,
    /// An existing test, a check's script or a tool's configuration.
    Check,
    /// A test, or a test's helper or data, that is new or has only gained lines.
    NewTest,
    /// Rust source, which may hold both code and tests.
    Rust,
    /// A package's manifest. Its new dependencies go with the code, and the rest with the checks.
    Manifest,
}

/// A file that the run has changed.
struct ChangedPath {
    path: RepoPath,
    /// Git's entry from before the work.
    old: GitEntry,
    is_deleted: bool,
}

/// The run's work since some point, file by file.
#[derive(Default)]
pub(crate) struct Work {
    /// The changed files, in the order of their paths.
    files: Vec<(Role, ChangedPath)>,
    /// Whether the checks run Python's doctests.
    has_doctests: bool,
}

impl Work {
    /// Finds the role of each file that the run has changed.
    pub(crate) fn since(checkout: &Checkout, since: Since) -> Result<Self> {
        let changed = changed_paths(checkout, since)?;
        if changed.is_empty() {
            return Ok(Self::default());
        }
        // What a script called before the work counts as much as what it calls now.
        let read = |path: &Path| {
            let old = changed.get(&RepoPath::of(path));
            let before = old.and_then(|file| old_text(checkout, file));
            Vec::from_iter(before.into_iter().chain(read_text(checkout, path)))
        };
        let inputs = CheckInputs::find(&checkout.check_commands, &checkout.prefix, &read);
        let settings = doctest::SETTINGS.map(|name| read(&checkout.prefix.join(name)));
        let mut texts = settings.iter().flatten().chain(&inputs.words);
        let has_doctests = texts.any(|text| text.contains("doctest"));
        let with_role = |file| (role(checkout, &inputs, &file), file);
        Ok(Self {
            files: changed.into_values().map(with_role).collect(),
            has_doctests,
        })
    }

    /// Lists the files in each part of the work.
    pub(crate) fn describe(&self, checkout: &mut Checkout) -> Result<WorkParts> {
        let mut parts = WorkParts::default();
        let mut kept_tests = BTreeSet::new();
        let mut deleted_modules = Vec::new();
        for (role, file) in &self.files {
            let path = &file.path;
            let name = checkout.shown(path);
            let add_if =
                |is_due: bool, list: &mut Vec<String>| list.extend(is_due.then(|| name.clone()));
            if *role == Role::Code && !(self.has_doctests && doctest::may_hold_examples(path)) {
                parts.code.push(name);
                continue;
            }
            let old = checkout
                .store
                .text_of(&old_content(checkout, file)?)
                .unwrap_or_default();
            let now = checkout.capture(path)?;
            let new = checkout.store.text_of(&now).unwrap_or_default();
            if has_extension(path, "rs") {
                kept_tests.extend(rust::test_names(&new));
            }
            match role {
                Role::Code => {
                    add_if(
                        doctest::has_lost_examples(&old, &new),
                        &mut parts.lost_tests,
                    );
                    parts.code.push(name);
                }
                Role::NewTest => {
                    add_if(names::is_test_file(path), &mut parts.added_tests);
                    parts.new_tests.push(name);
                }
                Role::Check => {
                    let has_grown = new.lines().count() > old.lines().count();
                    add_if(
                        has_grown && names::is_test_file(path),
                        &mut parts.added_tests,
                    );
                    parts.check_changes.push(name);
                }
                Role::Manifest => {
                    let with_dependencies = manifest::with_new_dependencies(path, &old, &new);
                    if manifest::is_same(path, &with_dependencies, &new) {
                        parts.code.push(name);
                    } else {
                        parts.check_changes.push(name);
                    }
                }
                Role::Rust => {
                    let before = rust::Source::split(&old);
                    let after = rust::Source::split(&new);
                    let old_tests = rust::test_names(&old);
                    add_if(before.code.trim() != after.code.trim(), &mut parts.code);
                    add_if(
                        !rust::test_names(&new).is_subset(&old_tests),
                        &mut parts.added_tests,
                    );
                    if file.is_deleted {
                        deleted_modules.push((name, old_tests));
                    } else {
                        add_if(before.tests != after.tests, &mut parts.check_changes);
                        add_if(rust::has_lost_examples(&old, &new), &mut parts.lost_tests);
                    }
                }
            }
        }
        // Putting a deleted module back would not bring it into the build again.
        deleted_modules.retain(|(_, tests)| !tests.is_subset(&kept_tests));
        parts
            .lost_tests
            .extend(deleted_modules.into_iter().map(|(name, _)| name));
        Ok(parts)
    }

    /// Whether the work changes a manifest or a lock file, so that new packages are to be expected.
    pub(crate) fn changes_dependencies(&self) -> bool {
        self.files
            .iter()
            .any(|(_, it)| names::lists_dependencies(&it.path))
    }

    /// Returns what files hold once these parts are left out, where that may differ from now.
    pub(crate) fn without(&self, checkout: &mut Checkout, parts: &[Part]) -> Result<Files> {
        let drops = |part| parts.contains(&part);
        let mut targets = Files::new();
        if drops(Part::UsersFiles) {
            targets = without_user_edits(checkout)?;
        }
        for (role, file) in &self.files {
            let path = &file.path;
            let is_left_out = match role {
                Role::Code => drops(Part::Code),
                Role::Check | Role::Manifest => drops(Part::CheckChanges),
                Role::NewTest => drops(Part::NewTests),
                Role::Rust => drops(Part::Code) || drops(Part::CheckChanges),
            };
            if !is_left_out {
                continue;
            }
            let old = if drops(Part::UsersFiles) {
                checkout.store.put_entry(checkout.git(), path, &file.old)?
            } else {
                old_content(checkout, file)?
            };
            let now = match targets.get(path) {
                Some(content) => content.clone(),
                None => checkout.capture(path)?,
            };
            // A file that belongs to two parts gets some of each version.
            let store = &checkout.store;
            let keeps_code = !drops(Part::Code);
            let mixed = match (role, store.text_of(&old), store.text_of(&now)) {
                (Role::Manifest, Some(old), Some(new)) => {
                    Some(manifest::with_new_dependencies(path, &old, &new))
                }
                (Role::Rust, _, None) if keeps_code => continue,
                (Role::Rust, old, Some(new)) if keeps_code => {
                    Some(rust::mix(&new, &old.unwrap_or_default()))
                }
                (Role::Rust, Some(old), Some(new)) => Some(rust::mix(&old, &new)),
                _ => None,
            };
            let content = match mixed {
                Some(text) => Content::file(store.put(text.as_bytes())?, false),
                None => old,
            };
            targets.insert(path.clone(), content);
        }
        targets.retain(|path, _| !is_gits_own(path));
        Ok(targets)
    }
}

/// Whether a file is one of git's settings. Those stay in every trial, since git would otherwise
/// take ignored files for the checks' output.
fn is_gits_own(path: &Path) -> bool {
    is_among(
        ".gitignore .gitattributes .gitmodules",
        &disk::file_name(path),
    )
}

/// Returns the words, in lower case, in the manifests and lock files at the top of the project.
pub(crate) fn declared_packages(checkout: &Checkout) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for entry in disk::entries(&checkout.repository.project) {
        let path = checkout.prefix.join(entry.file_name());
        if names::lists_dependencies(&path)
            && let Some(text) = read_text(checkout, &path)
        {
            let is_separator = |letter: char| !letter.is_alphanumeric();
            words.extend(text.to_lowercase().split(is_separator).map(String::from));
        }
    }
    words
}

/// Returns the files with uncommitted edits of the user's, as a commit of the run's work has them.
pub(crate) fn without_user_edits(checkout: &Checkout) -> Result<Files> {
    let mut changes = checkout.run_changes()?;
    let mut targets = Files::new();
    for (path, dirty) in &checkout.scan.dirty {
        let is_plain = !dirty.is_nested && !checkout.scan.files[path].is_repository();
        let is_ralphs = checkout.is_backlog(path) || checkout.is_protected(path);
        if is_plain && !is_ralphs && checkout.has_user_edit(path) {
            let content = match changes.merged.remove(path) {
                Some(runs_part) => runs_part,
                None => checkout.head_content(path)?,
            };
            targets.insert(path.clone(), content);
        }
    }
    targets.retain(|path, content| checkout.scan.files[path] != *content && !is_gits_own(path));
    Ok(targets)
}

/// Lists the files that the run has changed, other than submodules.
fn changed_paths(checkout: &Checkout, since: Since) -> Result<BTreeMap<RepoPath, ChangedPath>> {
    let mut changed = BTreeMap::new();
    let mut add = |path: RepoPath, old, is_deleted| {
        let key = path.clone();
        changed.insert(
            key,
            ChangedPath {
                path,
                old,
                is_deleted,
            },
        );
    };
    for (difference, _) in changes::run_differences(checkout, since)? {
        if !difference.old.is_submodule() && !difference.new.is_submodule() {
            add(difference.path, difference.old, !difference.new.exists());
        }
    }
    // No tree of the run's has its changes to lines that the user has not committed, such as a test
    // that they have just written.
    let earlier = &checkout.ledger.uncommittable_at_cycle_start;
    for (path, now) in checkout.uncommittable_files()? {
        let dirty = &checkout.scan.dirty[&path];
        let is_earlier = since == Since::Cycle && earlier.get(&path) == Some(&now);
        if !dirty.is_nested && !is_earlier {
            let old = dirty.in_head.clone().unwrap_or(GitEntry::absent_like(""));
            add(path, old, now.is_absent());
        }
    }
    Ok(changed)
}

fn role(checkout: &Checkout, inputs: &CheckInputs, file: &ChangedPath) -> Role {
    let path = &*file.path;
    let is_new = !file.old.exists() && !checkout.has_user_edit(&file.path);
    let in_project = path.strip_prefix(&checkout.prefix).unwrap_or(path);
    // A script that a check starts is the check itself, whatever its name.
    let is_input = inputs.files.contains(path);
    let is_tests =
        names::is_test_file(in_project) || (names::belongs_to_tests(in_project) && !is_input);
    let is_case = !is_new && names::is_data(in_project) && inputs.picks(path);
    let is_run = |word: &str| inputs.words.contains(word);
    let shadows = || is_new && names::shadows(&checkout.repository.root, path, is_run);
    if is_tests && (is_new || has_only_grown(checkout, file)) {
        Role::NewTest
    } else if names::is_manifest(path) && !is_new {
        Role::Manifest
    } else if names::is_manifest(path) && is_new_package(checkout, path, in_project) {
        Role::Code
    } else if names::is_check_file(in_project) || is_case || is_input || shadows() {
        Role::Check
    } else if has_extension(path, "rs") {
        Role::Rust
    } else {
        Role::Code
    }
}

/// Whether a file still has all its earlier lines, in their order.
fn has_only_grown(checkout: &Checkout, file: &ChangedPath) -> bool {
    let now = checkout.scan.files.get(&file.path);
    let new = now.and_then(|content| checkout.store.text_of(content));
    let (Some(old), Some(new)) = (old_text(checkout, file), new) else {
        return false;
    };
    let mut remaining = new.lines();
    old.lines().all(|line| remaining.any(|found| found == line))
}

/// Whether a manifest lies in a new directory, where it configures only new code.
fn is_new_package(checkout: &Checkout, path: &Path, in_project: &Path) -> bool {
    let accepted = checkout
        .ledger
        .accepted
        .as_ref()
        .map_or("HEAD", CommitId::as_str);
    let directory = format!("{accepted}:{}", path.parent().unwrap_or(path).display());
    !names::is_check_file(in_project.parent().unwrap_or(in_project))
        && matches!(checkout.git().has_object(&directory), Ok(false))
}

/// Returns a file as it was before the work, with any uncommitted edit of the user's.
fn old_content(
    checkout: &Checkout,
    ChangedPath { path, old, .. }: &ChangedPath,
) -> Result<Content> {
    let committed = checkout.store.put_entry(checkout.git(), path, old)?;
    match checkout.ledger.user_edits.get(path) {
        Some(edit) => Ok(checkout
            .with_edit(path, edit, &committed)?
            .unwrap_or(committed)),
        None => Ok(committed),
    }
}

fn old_text(checkout: &Checkout, file: &ChangedPath) -> Option<String> {
    checkout.store.text_of(&old_content(checkout, file).ok()?)
}

/// Reads a file of the work tree, if it is there and is not too large.
fn read_text(checkout: &Checkout, path: &Path) -> Option<String> {
    let bytes = checkout.files.read(path, DOCUMENT_LIMIT).ok()??;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
