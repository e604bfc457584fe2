//! Builds a copy's `.git`. It is a repository of its own, with the user's settings, hooks and
//! references, so nothing that an agent does in it reaches theirs.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::ports::ProjectFiles;
use ralph_model::{CommitId, DOCUMENT_LIMIT, name_matches};
use ralph_process::{real_path, replace_dir, without_credentials};

use super::pool::Pool;
use super::slot::{LAST_PASS, Slot};
use crate::disk::{self, list, remove_all};
use crate::error::Result;
use crate::files::ConfinedFiles;
use crate::git::command::Git;
use crate::git::dirs::GitDir;
use crate::git::objects::{fields, split_setting, text};
use crate::git::repository::Repository;
use crate::tree_sync::TreeSync;

/// The directories that a new `.git` starts with.
const SKELETON: &str = "objects/info objects/pack refs/heads refs/tags info hooks";
/// What is copied from the git directory that the user's worktrees share.
const COMMON_FILES: &str = "hooks info/attributes info/exclude shallow git-crypt";
/// What is copied from the git directory of the user's own worktree.
const WORKTREE_FILES: &str = "info/sparse-checkout git-crypt";
const ALTERNATES: &str = "objects/info/alternates";
/// Settings that describe the user's own `.git`, and not a copy's.
const DROPPED: &str = "include.* includeif.* core.worktree core.bare core.fsmonitor \
    core.splitindex extensions.worktreeconfig extensions.refstorage extensions.relativeworktrees \
    lfs.storage";
/// Global settings that an `includeIf` may give only to the user's own path.
const CONDITIONAL: &str = "user.* author.* committer.* commit.* gpg.* core.* filter.* merge.*";
const OWN_SETTINGS: &str = "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

/// The slot's file with the copy's index, as the host last refreshed it.
const SAVED_INDEX: &str = "index";
/// The slot's file with the listing of that index's entries.
const SAVED_ENTRIES: &str = "index-entries";

/// The HEAD and the index of the checkout that is being copied, as they were at that time.
pub(super) struct SourceState<'a> {
    pub repository: &'a Repository,
    pub head: Option<CommitId>,
    /// The index, as lines of `TAG MODE ID STAGE\tPATH`.
    entries: Vec<u8>,
}

impl<'a> SourceState<'a> {
    pub(super) fn read(repository: &'a Repository) -> Result<Self> {
        Ok(Self {
            repository,
            head: repository.git.head()?,
            entries: repository.git.run("ls-files -z --stage -v", &[])?,
        })
    }
}

/// Builds and repairs the `.git` of one copy.
pub(crate) struct GitDirBuilder<'a> {
    pub(super) user: &'a Repository,
    pub(super) pool: &'a Pool,
    pub(super) slot: &'a Slot,
    /// The top of the copy.
    pub(super) root: PathBuf,
}

impl GitDirBuilder<'_> {
    fn directory(&self) -> PathBuf {
        self.root.join(".git")
    }

    /// Whether an agent has left enough of the `.git` to go on with.
    pub(super) fn is_sound(&self) -> bool {
        let directory = self.directory();
        let read = |files: ConfinedFiles| files.read(ALTERNATES.as_ref(), DOCUMENT_LIMIT);
        let alternates = ConfinedFiles::open(&directory)
            .and_then(read)
            .ok()
            .flatten();
        let has = |name| directory.join(name).exists();
        disk::is_plain_dir(&directory)
            && ["HEAD", "config", "refs"].into_iter().all(has)
            && alternates.unwrap_or_default() == self.pool.alternates().as_bytes()
    }

    /// Removes the locks of a git that was killed. No process is running in the copy.
    pub(super) fn unlock(&self) -> Result<()> {
        let mut directories = vec![self.directory()];
        while let Some(directory) = directories.pop() {
            // Locks are at the top, and anywhere under `refs`.
            let is_under_refs = directory != self.directory();
            for (name, metadata) in list(&directory)? {
                if metadata.is_dir() && (name == "refs" || is_under_refs) {
                    directories.push(directory.join(name));
                } else if name.as_bytes().ends_with(b".lock") {
                    remove_all(&directory.join(name))?;
                }
            }
        }
        Ok(())
    }

    /// Makes the `.git` anew, with `branch` checked out at `head`, and the submodules of `source`.
    pub(super) fn build(
        &self,
        source: &Repository,
        branch: Option<&str>,
        head: Option<&CommitId>,
    ) -> Result<()> {
        let directory = self.directory();
        if !disk::is_plain_dir(&directory) {
            remove_all(&directory)?;
            fs::create_dir(&directory)?;
        }
        // The submodules' repositories are large, so they are synced and not made anew.
        for (name, _) in list(&directory)?.iter().filter(|it| it.0 != "modules") {
            remove_all(&directory.join(name))?;
        }
        for name in SKELETON.split(' ') {
            fs::create_dir_all(directory.join(name))?;
        }
        let user = self.user;
        for (top, names) in [
            (&user.common_dir, COMMON_FILES),
            (&user.git_dir, WORKTREE_FILES),
        ] {
            for name in names.split(' ').filter(|name| top.join(name).exists()) {
                TreeSync::new(&real_path(&top.join(name)), &directory.join(name)).copy_all()?;
            }
        }
        let mut sync = TreeSync::new(&source.git_dir, &directory);
        sync.last_pass = self.slot.time_of(LAST_PASS);
        sync.copy("modules".as_ref())?;
        self.connect_submodules(source, "".as_ref())?;
        fs::write(directory.join("config"), self.configuration()?)?;
        self.write_refs(branch, head)?;
        self.pool.update()?;
        fs::write(
            directory.join(ALTERNATES),
            self.pool.alternates().as_bytes(),
        )?;
        Ok(())
    }

    /// Writes the user's branches and tags, but with `branch` at `head`, and then `HEAD`.
    fn write_refs(&self, branch: Option<&str>, head: Option<&CommitId>) -> Result<()> {
        let format = "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)";
        let args = [format, "refs/heads", "refs/remotes", "refs/tags"];
        let refs = self.user.git.run("for-each-ref", &args)?;
        let own_ref = branch.map(|name| format!("refs/heads/{name}"));
        let own_ending = own_ref.as_ref().map(|name| format!(" {name}\n"));
        let mut packed = Vec::new();
        for line in refs.split_inclusive(|byte| *byte == b'\n') {
            let is_own = own_ending
                .as_ref()
                .is_some_and(|it| line.ends_with(it.as_bytes()));
            // A symbolic reference has an empty line.
            if line.len() > 1 && !is_own {
                packed.extend(line);
            }
        }
        if let (Some(head), Some(name)) = (head, &own_ref) {
            writeln!(packed, "{head} {name}")?;
        }
        fs::write(self.directory().join("packed-refs"), packed)?;
        let target = match own_ref {
            Some(name) => format!("ref: {name}\n"),
            None => format!("{}\n", head.map_or("", CommitId::as_str)),
        };
        Ok(fs::write(self.directory().join("HEAD"), target)?)
    }

    /// Gives the copy, whose git is `git`, an index with the source's entries.
    ///
    /// The source's own would make git read every file, since their inodes differ. So where it can,
    /// this starts from the index that was saved at the slot's last use.
    pub(super) fn copy_index(&self, source: &SourceState<'_>, git: &Git) -> Result<()> {
        let saved_entries = self.slot.file(SAVED_ENTRIES);
        let saved = fs::File::open(&saved_entries).ok().map(BufReader::new);
        if let Some(changes) = saved.and_then(|saved| index_changes(saved, &source.entries))
            && self.restore_index()?
        {
            if changes.is_empty() {
                return Ok(());
            }
            remove_all(&saved_entries)?;
            git.run_with_stdin("update-index --add --replace -z --index-info", &changes)?;
        } else {
            remove_all(&saved_entries)?;
            let git_dir = &source.repository.git_dir;
            for (name, _) in list(git_dir)? {
                if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
                    TreeSync::new(git_dir, &self.directory()).copy(name.as_ref())?;
                }
            }
            git.try_run("update-index -q --unmerged --no-split-index --refresh", &[])?;
        }
        self.save_index()?;
        Ok(fs::write(saved_entries, &source.entries)?)
    }

    /// Saves the index for the slot's next use. Its entries must be those that it was given.
    pub(crate) fn save_index(&self) -> Result<()> {
        let index = self.directory().join("index");
        let saved = self.slot.file(SAVED_INDEX);
        // A link could lead to a file that is hidden from agents.
        if index.symlink_metadata().is_ok_and(|it| it.is_file()) {
            return Ok(disk::copy_atomically(&index, &saved)?);
        }
        Ok(remove_all(&saved)?)
    }

    /// Puts the saved index in place. Returns whether there is one.
    pub(super) fn restore_index(&self) -> Result<bool> {
        let saved = self.slot.file(SAVED_INDEX);
        Ok(TreeSync::new(&saved, &self.directory().join("index")).copy_all()?)
    }

    /// Points each submodule below `parent` and its git directory at each other. The source's paths
    /// would hold for the copy only if they were relative and the source were no linked worktree.
    fn connect_submodules(&self, source: &Repository, parent: &Path) -> Result<()> {
        let Ok(listed) = fs::read_to_string(source.root.join(parent).join(".gitmodules")) else {
            return Ok(());
        };
        let paths = listed
            .lines()
            .filter_map(|it| it.trim().strip_prefix("path = "));
        for path in paths.map(|path| parent.join(path)) {
            let tree = self.root.join(&path);
            let found = GitDir::of_work_dir(&source.root.join(&path));
            let name = found
                .as_ref()
                .and_then(|it| it.path.strip_prefix(&source.git_dir).ok());
            let Some(name) = name.filter(|_| disk::has_no_links(&tree) && tree.is_dir()) else {
                continue;
            };
            let way_up = |path: &Path| PathBuf::from_iter(path.iter().map(|_| ".."));
            let git_dir = way_up(&path).join(".git").join(name);
            let pointer = [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat();
            remove_all(&tree.join(".git"))?;
            fs::write(tree.join(".git"), pointer)?;
            let work_tree = way_up(name).join("..").join(&path);
            let config = self.directory().join(name).join("config");
            if let Ok(text) = fs::read_to_string(&config) {
                fs::write(&config, without_credentials(&text))?;
            }
            git2::Config::open(&config)?.set_str("core.worktree", &work_tree.to_string_lossy())?;
            self.connect_submodules(source, &path)?;
        }
        Ok(())
    }

    /// Returns the user's settings for their repository, in one file and without credentials.
    fn configuration(&self) -> Result<Vec<u8>> {
        let command = self
            .user
            .git
            .command_with_hooks("config --list --show-scope -z");
        let listed = command.output()?.stdout;
        let listed = Vec::from_iter(fields(&listed));
        let has_conditions = listed.iter().any(|it| it.starts_with(b"includeif."));
        let mut file = Vec::new();
        for [scope, setting] in listed.as_chunks().0 {
            let (key, value) = split_setting(setting);
            let key = text(key);
            let is_in = |keys: &str| keys.split_whitespace().any(|it| name_matches(it, &key));
            let is_wanted = match *scope {
                b"local" | b"worktree" => true,
                b"global" => has_conditions && is_in(CONDITIONAL),
                _ => false,
            };
            if is_wanted && !is_in(DROPPED) {
                let value = replace_dir(value.unwrap_or(b"true"), &self.user.root, &self.root);
                let setting = format_setting(&key, &value);
                // A CI job's checkout has its token there.
                match str::from_utf8(&setting) {
                    Ok(text) => file.extend(without_credentials(text).as_bytes()),
                    Err(_) => file.extend(setting),
                }
            }
        }
        file.extend(OWN_SETTINGS.as_bytes());
        Ok(file)
    }
}

/// Returns the input for `update-index --index-info` that turns one listing into another, or `None`
/// if an entry with a flag, such as a sparse checkout's, has changed. One without has the tag `H`.
fn index_changes(old: impl BufRead, new: &[u8]) -> Option<Vec<u8>> {
    // Both are in the order of their paths, which come after a tab.
    let tab = |line: &[u8]| line.iter().position(|byte| *byte == b'\t').unwrap_or(0);
    let mut changes = Vec::new();
    let mut additions = Vec::new();
    let mut new = fields(new).peekable();
    for line in old.split(0) {
        let line = line.ok()?;
        while let Some(added) = new.next_if(|next| next[tab(next)..] < line[tab(&line)..]) {
            additions.push(added);
        }
        if new.next_if_eq(&&line[..]).is_none() {
            // A mode of zero removes the entry.
            changes.extend([b"0", line.strip_prefix(b"H ")?.get(6..)?, b"\0"].concat());
        }
    }
    for line in additions.into_iter().chain(new) {
        changes.extend([line.strip_prefix(b"H ")?, b"\0"].concat());
    }
    Some(changes)
}

/// Formats one setting for a configuration file, with a section header of its own.
fn format_setting(key: &str, value: &[u8]) -> Vec<u8> {
    let (start, name) = key.rsplit_once('.').unwrap_or_default();
    let section = match start.split_once('.') {
        Some((section, inner)) => format!("{section} {}", text(&quote(inner.as_bytes()))),
        None => start.to_owned(),
    };
    [
        format!("[{section}]\n\t{name} = ").as_bytes(),
        &quote(value),
        b"\n",
    ]
    .concat()
}

fn quote(bytes: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in bytes {
        match byte {
            b'\n' => quoted.extend(b"\\n"),
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}
